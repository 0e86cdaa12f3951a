"""Translation memories: exact matches, repaired ones, and near ones."""

import json
import re

import pytest
import toy

import nc
from nc.memory import index

SHOP = ("Der Laden ist am Montag geöffnet.", "The store is open on Monday.")
NODES = [
    ("Knoten hinzufügen", "Add Node"),
    ("Knoten löschen", "Delete Node"),
    ("Szene löschen", "Delete Scene"),
    ("Szene umbenennen", "Rename Scene"),
    ("Spur hinzufügen", "Add Track"),
    ("Spur umbenennen", "Rename Track"),
]


def one(system, line, memory, **options):
    return system.translate([line], memory=memory, **options)[0]


@pytest.mark.parametrize("options", [{}, {"mode": "direct"}, {"protect": False}, {"nbest": 3}])
def test_an_exact_match_comes_back_as_stored_and_the_latest_wins(bundled, options):
    memory = [("Ja. Nein!", "first"), SHOP, ("Ja. Nein!", "odd  <b>Text</b> … 5")]
    found = one(bundled, "Ja. Nein!", memory, **options)
    assert (found.text, found.match.similarity) == ("odd  <b>Text</b> … 5", 1)
    assert one(bundled, "Ich bin müde.", memory, **options).match is None


@pytest.mark.parametrize(
    ("unit", "line", "expected"),
    [
        (("Noch 12 Dateien", "12 files left"), "Noch 7 Dateien", "7 files left"),
        (("Von 3 bis 4", "Up to 4, from 3"), "Von 8 bis 9", "Up to 9, from 8"),
        (("Öffne %s jetzt", "Open %s now"), "Öffne {name} jetzt", "Open {name} now"),
        (("Sehr <b>gut</b>", "<b>Good</b> indeed"), "Sehr <i>gut</i>", "<i>Good</i> indeed"),
        (("Preis: 1,50 €", "Cost: €1.50"), "Preis: 2,75 €", "Cost: €2.75"),
        (("Seite 1 von 5", "Page 1 of 5"), "Seite 3 von 7", "Page 3 of 7"),
        (("Speichern unter", "Save as"), "Speichern unter…", "Save as…"),
        (SHOP, f"Danke. {SHOP[0]}", f"(Thanks|Thank you). {SHOP[1]}"),
    ],
)
def test_new_numbers_placeholders_and_tags_go_into_the_stored_text(bundled, unit, line, expected):
    found = one(bundled, line, [unit])
    assert re.fullmatch(expected, found.text) or found.text == expected
    assert found.match.similarity < 1


def test_a_number_that_needs_another_form_is_not_put_in(bundled):
    assert (
        " dogs" in one(bundled, "Ich habe 2 Hunde.", [("Ich habe 1 Hunde.", "I have 1 dog.")]).text
    )


def test_near_matches_teach_words_that_the_models_lack(bundled):
    lines = ["Szene hinzufügen", "Knoten umbenennen", "Spur löschen"]
    found = [one.text for one in bundled.translate(lines, memory=NODES)]
    assert found == ["Add Scene", "Rename Node", "Delete Track"]


@pytest.mark.parametrize("mode", ["online", "direct"])
@pytest.mark.parametrize(
    ("unit", "line", "wanted", "unwanted"),
    [
        (SHOP, "Der Laden ist am Montag geschlossen.", "closed", "open"),
        (SHOP, "Der Laden ist am Freitag geöffnet.", "Friday", "Monday"),
        (SHOP, "Der Laden ist am Montag nie geöffnet.", "never", "not"),
        (
            ("Ich kann heute nicht kommen.", "I am unable to come today."),
            "Ich kann heute kommen.",
            "come",
            "unable|not|n't",
        ),
        (
            ("Das ist möglich.", "That is possible."),
            "Das ist unmöglich.",
            "impossible",
            " possible",
        ),
        (
            ("Nimm zwei vor dem Essen.", "Take two prior to meals."),
            "Nimm zwei nach dem Essen.",
            "after",
            "prior",
        ),
    ],
)
def test_a_match_that_says_something_else_does_not_win(bundled, unit, line, wanted, unwanted, mode):
    for memory in ([unit], [*NODES, unit]):
        found = one(bundled, line, memory, mode=mode).text
        assert re.search(wanted, found)
        assert not re.search(unwanted, found)


def test_a_memory_of_another_domain_changes_nothing(bundled):
    lines = [row.split("\t")[0] for row in (toy.ROOT / "tests/fixtures/everyday.tsv").open()][:60]
    assert [x.text for x in bundled.translate(lines, memory=NODES)] == [
        x.text for x in bundled.translate(lines)
    ]


def test_a_glossary_and_an_explanation_go_with_a_near_match(bundled):
    found = one(bundled, "Szene hinzufügen", NODES, glossary={"Szene": "Stage"}, explain=True)
    assert "Stage" in found.text
    assert "memory" in found.explanation.shares


XLIFF = (
    '<xliff version="1.2"><file source-language="de" target-language="en" original="a"><body>'
    "{}</body></file></xliff>"
)
FILES = {
    "a.tsv": "Knoten\tNode\nSpur\tdraft\nSpur\tTrack\n",
    "a.po": 'msgid ""\nmsgstr "Language: en\\n"\n\nmsgid "Knoten"\nmsgstr "Node"\n\n'
    'msgid "Spur"\nmsgstr "Track"\n\n#, fuzzy\nmsgctxt "x"\nmsgid "Spur"\nmsgstr "draft"\n',
    "b.po": 'msgid ""\nmsgstr "Language: de\\n"\n\nmsgid "Node"\nmsgstr "Knoten"\n\n'
    'msgid "Track"\nmsgstr "Spur"\n',
    "a.xlf": XLIFF.format(
        "<trans-unit id='1'><source>Knoten</source><target>Node</target></trans-unit>"
        "<trans-unit id='2'><source>Spur</source><target state='final'>Track</target></trans-unit>"
        "<trans-unit id='3'><source>Spur</source><target state='new'>draft</target></trans-unit>"
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_decode_takes_the_finished_units_of_any_format(cli, tmp_path, name):
    (tmp_path / name).write_text(FILES[name], "utf-8")
    source = toy.write_lines(tmp_path / "in", ["Knoten", "Spur"])
    out = cli("decode", "-i", source, "--memory", tmp_path / name, "--format", "jsonl").out
    assert [json.loads(row)["match"] for row in out.splitlines()] == [
        {"source": "Knoten", "target": "Node", "similarity": 1},
        {"source": "Spur", "target": "Track", "similarity": 1},
    ]
    cli.refuses("decode", "-i", source, "--memory", tmp_path / name, "-o", tmp_path / name)
    assert (tmp_path / name).read_text("utf-8") == FILES[name]


def test_a_line_added_to_the_file_corrects_the_next_call(bundled, tmp_path):
    file = toy.write_lines(tmp_path / "a.tsv", ["Spur\tTrace"])
    assert one(bundled, "Spur", file).text == "Trace"
    toy.write_lines(file, ["Spur\tTrace", "Spur\tTrack"])
    assert one(bundled, "Spur", file).text == "Track"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.po", 'msgid "A < B"\nmsgstr ""\n'),
        ("a.xlf", XLIFF.format("<trans-unit id='1'><source>A &lt; B</source></trans-unit>")),
    ],
)
def test_xliff_and_po_note_a_match(bundled, tmp_path, name, content):
    (tmp_path / name).write_text(content, "utf-8")
    bundled.translate_file(
        tmp_path / name, out := tmp_path / f"new-{name}", memory=[("A < B", "C & D")]
    )
    written = out.read_text("utf-8").replace("&lt;", "<").replace("&amp;", "&")
    assert "Translation memory, 100% match: A < B" in written
    assert "C & D" in written
    assert ("C &amp; D" in out.read_text("utf-8")) == name.endswith("xlf")


def test_a_memory_in_reverse_and_a_wrong_one(bundled, tmp_path):
    file = toy.write_lines(tmp_path / "a.tsv", ["de\ten", "Spur\tTrack"])
    assert one(bundled.reversed(), "Track", file).text == "Spur"
    for wrong in (5, [("a", "b", "c")], [("a", 1)], tmp_path / "none.tmx"):
        with pytest.raises((nc.Error, OSError)):
            one(bundled, "Spur", wrong)


def test_a_thinned_index_still_finds_a_near_text(monkeypatch):
    monkeypatch.setattr(index, "_MOST_GRAMS", 20_000)
    texts = [*toy.pairs(2000)[0], "der schnelle braune fuchs springt"]
    [(row, similarity), *_] = index.NearIndex(texts, str).nearest(
        "der schnelle rote fuchs springt", 0.5
    )
    assert (row, round(similarity, 1)) == (2000, 0.9)


def test_a_repaired_match_stays_on_one_line(bundled):
    memory = [("Lösche 5 Dateien jetzt", "Delete 5 files\nnow")]
    assert one(bundled, "Lösche 7 Dateien jetzt", memory).text == "Delete 7 files now"


def test_two_equal_numbers_are_not_repaired_by_guessing(bundled):
    found = one(bundled, "Seite 3 von 7", [("Seite 2 von 2", "Of 2 pages, page 2")])
    assert "Of 3 pages" not in found.text


def test_a_match_is_not_taken_for_another_time_of_day_or_another_word(bundled):
    memory = [("Abfahrt 8:30", "Departs 8:30 AM"), ("Morgen", "Morning")]
    assert "18:30 AM" not in one(bundled, "Abfahrt 18:30", memory).text
    assert one(bundled, "morgen", memory).log_probs["direct"] < 0


@pytest.mark.parametrize(
    ("unit", "line"),
    [
        (
            ("Das Paket wird installiert.", "The package is being installed."),
            "Das Paket wird deinstalliert.",
        ),
        (("Sicherung aktivieren", "Enable backup"), "Sicherung deaktivieren"),
        (
            ("Von Berlin nach Bonn umbuchen", "Rebook from Berlin to Bonn"),
            "Von Bonn nach Berlin umbuchen",
        ),
    ],
)
def test_a_match_does_not_win_where_the_models_know_no_better(bundled, unit, line):
    assert one(bundled, line, [unit]).text != unit[1]


def test_a_catalogue_gets_its_own_plurals_and_accelerated_messages_back(bundled, tmp_path):
    entries = 'msgid "%d Datei"\nmsgid_plural "%d Dateien"\nmsgstr[0] "{}"\nmsgstr[1] "{}"\n\n'
    entries += 'msgid "_Speichern unter"\nmsgstr "{}"\n'
    stored = "%d document", "%d documents", "_Store as"
    (tmp_path / "old.po").write_text(entries.format(*stored))
    (tmp_path / "a.po").write_text(entries.format("", "", ""))
    bundled.translate_file(tmp_path / "a.po", tmp_path / "b.po", memory=tmp_path / "old.po")
    assert tuple(re.findall(r'msgstr\S* "(.+)"', (tmp_path / "b.po").read_text())) == stored


def test_a_line_without_its_tab_is_reported(bundled, tmp_path, caplog):
    bundled.memory(toy.write_lines(tmp_path / "a.tsv", ["Spur\tTrack", "Konto Account"]))
    assert "1 with one side" in caplog.text
