"""Nothing is dropped, invented or changed."""

import json
import re
from collections import Counter
from xml.etree import ElementTree

import pytest
import toy
from hypothesis import given, settings
from hypothesis import strategies as st

import nc
from nc.decoding.searcher import Searcher
from nc.system.config import SystemConfig
from nc.text.vocabulary import Vocabulary


def translated(system, line, **options):
    return system.translate([line], **options)[0].text


@pytest.fixture
def read(monkeypatch):
    """The sources that reach a search."""
    search, texts = Searcher.search, []

    def watched(self, sources, *demands):
        texts.extend(sources.texts())
        return search(self, sources, *demands)

    monkeypatch.setattr(Searcher, "search", watched)
    return texts


@pytest.mark.parametrize(
    ("line", "pattern"),
    [
        ("Der Zug hat 376 Fenster.", r"^\D*376\D*$"),
        ("Das Buch kostet 24,95 €.", r"^\D*€24\.95\D*$"),
        ("Die Stadt hat 2.407.316 Einwohner.", r"^\D*2,407,316\D*$"),
        ("Wir kommen am 07.11.2031 um 18:45 Uhr.", r"07\.11\.2031.*18:45|18:45.*07\.11\.2031"),
        ("Meine Nummer ist (040) 555 01 99.", r"number is \(040\) 555 01 99"),
        ("Der Code ist XK-7741-B.", r"is XK-7741-B"),
        ("Ich habe bericht_2.pdf gelesen.", r"read bericht_2\.pdf"),
        ("Schreib an eva.klein@example.org!", r"to eva\.klein@example\.org"),
        ("Ich war auf https://example.org/a?b=1&c=2.", r"https://example\.org/a\?b=1&c=2"),
        ("Ich kenne {{user}} nicht.", r"know \{\{user\}\}"),
        ("Du hast %d Bücher.", r"%d books"),
        ("Ich mag 北京 nicht.", r"like 北京"),
        ("Ich mag 👩🏽‍🚀 diesen Film.", r"like 👩🏽‍🚀 this movie"),
        ("Das Auto ist <i>rot</i>.", r"^The car is <i>red</i>\.$"),
        ("Ich habe <b>den Hund</b> gesehen.", r"^I saw <b>the dog</b>\.$"),
        (
            "<p>Ich bin <a x='1. A'>müde. Tom</a> ist hier.</p>",
            r"^<p>I'm <a x='1. A'>tired.*Tom</a> is here\.</p>$",
        ),
        ("Ich habe eine **kleine** Katze.", r"a \*\*(small|little)\*\* cat"),
        ("WO IST MEIN HUND, {name}?", r"^WHERE.*MY DOG.*\{name\}"),
        ("Das ist mein GROSSER Hund.", r"^Th\w+.* my BIG dog\.$"),
        ("  2) Ich bin müde.\t\t• Tom ist hier.", r"^  2\) I'm tired\.\t\t• Tom is here\.$"),
        ("Sie rief: »Es regnet. Tom ist krank.«", r'^She.*: "It\'s raining\. Tom is sick\."$'),
        ("[Es regnet. Tom ist krank.]", r"^\[It's raining\. Tom is sick\.\]$"),
        (
            "es regnet. tom ist krank. wo ist der hund?",
            r"^It's raining\. Tom is sick\. Where.* dog\?$",
        ),
        ("Er wohnt im 7. Stock.", r"^He lives on the (7th|seventh) floor\.$"),
        ("Sie kam am 23. Juni.", r"^[^.]*(23rd of June|June 23(rd)?)\.$"),
        ("Der Rechner 192.168.100.200 ist neu.", r"192\.168\.100\.200"),
        ("Es kostet 1.000-2.000 Euro.", r"1,000-2,000"),
        ("Tom\t1.000\tEr ist 1,80 m groß.", r"^Tom\t1,000\t.*1\.80 m"),
        ("Das ist sch&ouml;n &amp; gut.", r"^Th.* (beautiful|pretty).* &amp; "),
        (
            "Lies [das Buch](https://example.org/a_(b)).",
            r"\[the book\]\(https://example\.org/a_\(b\)\)",
        ),
        ("**Tom:** Das ist _sehr gut_.", r"^\*\*Tom.*\*\*.* _very good_\.$"),
        (
            "{n, plural, one {Es regnet.} other {Ich kenne {x}.}}",
            r"^\{n, plural, one \{It's raining\.\} other \{I know \{x\}\.\}\}$",
        ),
        (
            "{{#if a}}Es regnet.{{/if}}\\nGute Nacht!",
            r"^\{\{#if a\}\}It's raining\.\{\{/if\}\}\\nGood night",
        ),
        (
            "Ich mag <bpt i='1'>&lt;b&gt;</bpt>Hunde<ept i='1'>&lt;/b&gt;</ept>.",
            r"&gt;</bpt>dogs<ept i='1'>&lt;/b",
        ),
        ("Öffne docs/a.md und Foto.JPG.", r"docs/a\.md and Foto\.JPG"),
        ("Ich kenne www.x.de/y und QZXWVKJ.", r"www\.x\.de/y and QZXWVKJ"),
        ("Die Lehrer*innen sind hier.", r"^The teachers are here\.$"),
        ("Es ist der 23. Tag.", r"23rd|twenty-third"),
        ("3. Oktober war ein Montag.", r"^((The )?3rd (of )?October|October 3)"),
        ("Meine Bücher\t<b>Danke</b>", r"^My books\t<b>Thank( you|s)</b>$"),
        ("Es sind 12. Wir brauchen mehr.", r"(12|twelve)\. We need more\.$"),
    ],
)
def test_it_comes_through(bundled, line, pattern):
    assert re.search(pattern, translated(bundled, line))


@pytest.mark.parametrize(
    "line",
    [
        *("🎉", "- - -", "4711", "1,50", "Привет, мир!", "<br/> 12 <hr>", "   ¯\\_(ツ)_/¯"),
        *(
            "🎉" * 1000,
            "7" * 3000,
            "e" + "\u0308\u0323" * 99_000,
            "x" * 50_000,
            "1 " * 50_000 + "1",
        ),
    ],
    ids=lambda line: ascii(line[:12]),
)
def test_what_has_nothing_to_translate_reaches_no_model(bundled, read, line):
    [best] = bundled.translate([line])
    assert Counter(best.text[1:]) == pytest.approx(Counter(line[1:]), abs=1)
    assert (best.confidence, read) == (1, [])


@pytest.mark.parametrize("invisible", ["\xad", "\u200e", "\u200f", "\u202a", "\u2066", "\u2060"])
def test_invisible_characters_change_nothing(bundled, invisible):
    plain, marked = bundled.translate(
        ["Die Bibliothek ist zu.", f"Die Biblio{invisible}thek ist zu.{invisible}"]
    )
    assert marked == plain


def test_other_cases_are_read_as_the_ordinary_one(bundled, read):
    line = "Wir verbrachten den ganzen Abend damit, im Garten zusammen über die Frage zu reden."
    ordinary, lower, upper = (
        translated(bundled, one) for one in (line, line.lower(), line.upper())
    )
    assert read == [line] * 3
    assert (lower, upper) == (ordinary, ordinary.upper())


def test_a_sentence_that_is_already_right_is_left_alone(bundled, read):
    for line in ("Ich habe 3 Hunde.", "Er kommt um halb drei.", "Dr. Klein ist z. B. Arzt."):
        assert translated(bundled, line) == translated(bundled, line, protect=False)
        assert read[-2:] == [line, line]


def test_without_protection_the_model_gets_the_line_as_it_is(cli, read, tmp_path):
    line = "- WO IST <b>19,99 €</b>? Ja. 😴"
    cli("decode", "--no-protect", "-i", toy.write_lines(tmp_path / "de", [line]))
    assert read == [line]


def test_byte_pieces_that_spell_no_character_are_not_written(bundled):
    vocabulary = bundled.models.direct[0].target
    [ids] = vocabulary.encode(["a 你 b"])
    assert vocabulary.decode(ids[:3] + ids[4:]) == "a b"


SPANS = ["4711", "3,25", "12.05.1999", "AB-77", "a.b@example.org", "https://example.org/x?y=1"]
SPANS += ["{name}", "%s", "🎉", "👩🏽‍🚀", "Москва", "notes_1.txt", "<br/>", "<x id='1'/>"]
WORDS = st.sampled_from(
    ["eins", "zwei.", "Drei", "VIER", "fünf,", "„sechs", "acht“", "(neun)", "?", "\t"]
)
PHRASES = st.recursive(
    WORDS | st.sampled_from(SPANS),
    lambda inner: (
        st.lists(inner, max_size=5).map(" ".join)
        | st.builds("<{0}>{1}</{0}>".format, st.sampled_from(["b", "i", "g", "p"]), inner)
    ),
    max_leaves=14,
)


@pytest.fixture(scope="module", params=["letters", "pieces"])
def untrained(request):
    texts = [*toy.pairs(200)[0], "Tom 10 20 und 30"] * 2
    system = toy.random_system(Vocabulary.train(texts, 330) if request.param == "pieces" else None)
    return nc.System(SystemConfig(source_language="de", target_language="de"), system.models)


@settings(max_examples=40)
@given(
    PHRASES,
    st.sampled_from(
        [{"mode": "direct", "beam": 1}, {"nbest": 2}, {"mode": "rerank", "list_size": 2}]
    ),
)
def test_whatever_the_model_each_span_comes_out_once_and_tags_nest(untrained, line, options):
    def nesting(text):
        root = ElementTree.fromstring(f"<r>{text}</r>")
        return Counter((parent.tag, child.tag) for parent in root.iter() for child in parent)

    [best] = untrained.translate([line], **options)
    for one in best.nbest or [best]:
        assert [one.text.count(span) for span in SPANS] == [line.count(span) for span in SPANS]
        assert sorted(re.findall(r"\d", one.text)) == sorted(re.findall(r"\d", line))
        assert one.text.count("\t") == (line.count("\t") if line.strip() else 0)
        assert "\ufffd" not in one.text
        if "<" in line:
            assert nesting(one.text) == nesting(line)


def test_tags_nested_past_any_reason_stay_in_order(bundled):
    opening, closing = "<b>" * 3000, "</b>" * 3000
    assert (
        translated(bundled, f"{opening}Ich bin müde.{closing}") == f"{opening}I'm tired.{closing}"
    )


def test_the_exact_search_meets_demands_too(untrained):
    assert translated(untrained, "eins {a} zwei 77", exact=True, beam=2, k2=2).count("{a}") == 1


@pytest.mark.parametrize(
    ("line", "pattern"),
    [
        ("Der Hund schläft im Garten.", r"^The hound .* garden\.$"),
        ("Ich habe das rote Auto gestern gekauft.", r"^I bought the crimson motorcar yesterday\.$"),
        ("Hund und Katze schlafen.", r"^(The h|H)ound and"),
        ("Ich habe hundert Katzen.", r"^I have .*hundred cats\.$"),
        ("Hund", r"^hound$"),
        ("Ja. ich habe ein auto.", r"an automobile"),
    ],
)
def test_a_glossary_takes_whole_words_and_the_longest_term(bundled, line, pattern):
    glossary = {"Hund": "hound", "Auto": "automobile", "rote Auto": "crimson motorcar"}
    assert re.search(pattern, translated(bundled, line, glossary=glossary))


def test_a_glossary_file(cli, tmp_path):
    source = toy.write_lines(tmp_path / "de", ["Der Hund schläft."])
    flags = ["decode", "-i", source, "--glossary", tmp_path / "terms.tsv"]
    toy.write_lines(flags[-1], ["\ufeffeng\tdeu\r", "\t", "hound\tHund\r"])
    assert "The hound" in cli(*flags).out
    toy.write_lines(flags[-1], ["Hund\thound", "Hund\tcur"])
    assert "'Hund' is both 'hound' and 'cur'" in cli.refuses(*flags)


def test_equal_lines_with_different_demands_stay_apart(bundled):
    line = "Ich habe 481 Bücher. Tom ist müde."
    found = bundled.translate(
        [
            line,
            nc.Input(line, "I own 481"),
            nc.Input(line, "I've 481 books. Poor"),
            nc.Input(line, terms={"Bücher": "tomes"}),
        ]
    )
    starts = ["I have 481 books.", "I own 481 books.", "I've 481 books. Poor ", "I"]
    assert [one.text[: len(start)] for one, start in zip(found, starts, strict=True)] == starts
    assert "481 tomes" in found[3].text
    assert all("tired" in one.text for one in found)


@pytest.mark.parametrize(
    ("line", "prefix"),
    [
        ("- Der <b>Hund</b> ist da.", "- That <b>dog</b>"),
        ("ICH BIN MÜDE.", "I AM"),
        ("Hallo %s.", "Hello Tom and"),
    ],
)
def test_a_prefix_may_hold_what_is_put_back(bundled, line, prefix):
    assert translated(bundled, nc.Input(line, prefix)).startswith(f"{prefix} ")


def test_a_result_with_demands_does_not_depend_on_its_batch(bundled):
    lines = [
        "Ich habe {n} Bücher und 4711 Hefte.",
        "Wo ist %s?",
        "Ruf mich unter 0815 4711 an.",
        "Ja.",
    ]
    assert [one.text for one in bundled.translate(lines)] == [
        translated(bundled, one) for one in lines
    ]


def test_confidence_is_that_of_the_worst_part(bundled):
    good, bad = "Ich habe einen Hund.", "Die Quittung belegt den Vorsteuerabzug."
    first, second, both, long = bundled.translate([good, bad, f"{good} {bad}", f"{good} " * 9])
    assert 0 < both.confidence == second.confidence < 0.5 < 0.8 < first.confidence < 1
    assert long.confidence == first.confidence


def test_decode_rerank_and_score_give_one_confidence(cli, tmp_path):
    source = toy.write_lines(
        tmp_path / "de", ["Ich habe einen Hund.", "Die Quittung belegt den Vorsteuerabzug."]
    )
    result = cli("decode", "-i", source, "--format", "jsonl")
    decoded = list(map(json.loads, result.out.splitlines()))
    assert "1 of 2 lines are doubtful" in result.err.splitlines()[-1]
    target = toy.write_lines(tmp_path / "en", [one["text"] for one in decoded])
    reranking = [
        "rerank",
        "--system",
        toy.ROOT / "src/nc/bundled",
        "--format",
        "jsonl",
        "--candidates",
    ]
    for verb in (["score", "--target"], reranking):
        records = map(json.loads, cli(*verb, target, "--source", source).out.splitlines())
        assert [one["confidence"] for one in records] == pytest.approx(
            [one["confidence"] for one in decoded], abs=1e-4
        )


def test_a_line_whose_plain_beam_lacks_a_span_is_explained(bundled):
    [best] = bundled.translate(["Ich habe 64 Bücher."], explain=True)
    assert best.text == translated(bundled, "Ich habe 64 Bücher.")


def test_an_explanation_has_the_users_words_and_what_plain_beam_said(bundled):
    line = "Ich habe 4711 QUITTUNGEN für den Vorsteuerabzug von {name}"
    [best] = bundled.translate([line], explain=True)
    explanation = best.explanation
    assert explanation.unaccounted
    assert {word for word, _ in explanation.unaccounted} <= set(line.split()) - {"4711", "{name}"}
    assert "4711" not in explanation.direct_choice
    assert explanation.direct_choice_lost_because == "it lacks {name}"


def test_a_line_break_stays(bundled):
    first, second, both = bundled.translate(
        ["Ich bin müde.", "Es regnet.", "Ich bin müde.\r\nEs regnet."]
    )
    assert both.text == f"{first.text}\r\n{second.text}"


@pytest.mark.parametrize("line", ["Das Wetter war gestern seltsam.", "Das Wetter kostet {n} €."])
def test_equal_lines_get_different_samples_that_follow_the_seed(cli, bundled, tmp_path, line):
    first, again, other = (
        [one.text for one in bundled.translate([line] * 20, sample=True, seed=seed)]
        for seed in (1, 1, 2)
    )
    assert first == again != other
    assert len(set(first)) > 3
    assert all(text.count("{n}") == line.count("{n}") for text in first)
    source = toy.write_lines(tmp_path / "de", [line] * 20)
    assert cli("decode", "--sample", "-i", source).out.splitlines() == first


def test_the_other_direction_has_a_channel_model_too(cli, bundled, tmp_path):
    flags = ["decode", "-i", toy.write_lines(tmp_path / "en", ["I have a dog."]), "--explain"]
    result = cli(*flags, "--reverse", "--format", "jsonl")
    swapped = cli(
        *flags, "--source-language", "en", "--target-language", "deu", "--format", "jsonl"
    )
    assert result == swapped
    assert "untuned" not in result.err
    found = json.loads(result.out)
    [forward] = bundled.score([found["text"]], ["I have a dog."])
    assert found["log_probs"] == pytest.approx(
        {"direct": forward["channel"], "channel": forward["direct"]}, abs=1e-3
    )
    assert found["explanation"]["shares"].keys() == {"direct", "channel"}


@pytest.mark.parametrize(
    "span", ["1" * 1100, "1 " * 1100 + "1", "https://a.de/" + "x1" * 900], ids=len
)
def test_a_long_span_never_reaches_a_model(bundled, span):
    assert span in bundled.translate([f"Ich bin {span} müde."], explain=True)[0].text


@pytest.mark.parametrize(("number", "expected"), [("~1.250", "~1,250"), ("1.250+", "1,250+")])
def test_a_number_with_a_sign_keeps_both(bundled, number, expected):
    assert expected in translated(bundled, f"Es sind {number} Bücher.")
