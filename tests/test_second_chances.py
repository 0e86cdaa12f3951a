"""No word gets lost: second chances, the weights that choose among them, and inflected terms."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
import toy

import nc
from nc.decoding.searcher import Searcher
from nc.decoding.second_chances import SecondChances
from nc.evaluation import tuning
from nc.evaluation.metrics import Metric
from nc.evaluation.trials import Trials, best_region
from nc.protection.inflection import Inflection, analogous
from nc.protection.layout import Part
from nc.protection.placeholders import Placeholder
from nc.protection.retries import Loss, Retries, Retry, has_other_items, word_key
from nc.protection.skeleton import Span
from nc.protection.spelling import Spelling
from nc.selection.features import FeatureSet
from nc.system.candidates import scored_lists
from nc.text.languages import Language

MENDED = [
    ("März, April, Mai, Juni, Juli, August", r"^March, April, May, June, July, August$"),
    ("Er wohnt in Oberpfaffenhofen.", r"^He lives in Oberpfaffenhofen\.$"),
    ("Torsten Winkelmann", r"^Torsten Winkelmann$"),
    ("Frau Schneidereit zahlt 19,99 € für {item}.", r"Schneidereit .*€19\.99 .*\{item\}"),
    ("Ich sehe <b>Brettschneider</b> morgen.", r"<b>Brettschneider</b> tomorrow"),
    ("Please restart your computer.", r"^Please restart your computer\.$"),
    ("Montag, Dienstag, Mittwoch, Donnerstag, Freitag, Samstag, Sonntag", r"^(\w+day(, |$)){7}$"),
]


@pytest.mark.parametrize(("line", "pattern"), MENDED)
def test_a_second_try_mends_what_the_first_lost(bundled, monkeypatch, line, pattern):
    [best] = bundled.translate([line], explain=True)
    assert re.search(pattern, best.text)
    monkeypatch.setattr(SecondChances, "added_to", lambda self, nbest, *others: nbest)
    assert not re.search(pattern, bundled.translate([line])[0].text)


def test_a_line_has_the_same_translation_alone_and_among_others(bundled):
    lines = [line for line, _ in MENDED] + ["", "Ich bin müde."]
    together = [one.text for one in bundled.translate(lines)]
    assert together == [bundled.translate([line])[0].text for line in lines]


def test_a_second_try_has_the_score_of_its_pair(bundled):
    [best] = bundled.translate([MENDED[1][0]])
    [reranked] = bundled.rerank([MENDED[1][0]], [[best.text]])
    assert (best.score, best.confidence) == pytest.approx(
        (reranked.score, reranked.confidence), abs=1e-3
    )


def test_explain_says_so_and_no_protect_turns_it_off(cli, tmp_path):
    flags = ["decode", "-i", toy.write_lines(tmp_path / "de", [MENDED[1][0]])]
    shown = cli(*flags, "--explain").out
    assert "a second try won: its names copied" in shown
    assert "lost because it lacks Oberpfaffenhofen" in shown
    assert "unaccounted" not in shown
    assert json.loads(cli(*flags, "--explain", "--format", "jsonl").out)["explanation"][
        "second_tries"
    ]
    assert "Oberpfaffenhofen" not in cli(*flags, "--no-protect").out


def test_a_line_that_is_accounted_for_is_searched_once(bundled, monkeypatch):
    search, searched = Searcher.search, []
    monkeypatch.setattr(Searcher, "search", lambda *given: searched.append(1) or search(*given))
    bundled.translate(["Ich weiß, dass du müde bist.", "Wo ist der Bahnhof?"])
    assert len(searched) == 1


def test_a_prefix_is_kept(bundled):
    [best] = bundled.translate([nc.Input(MENDED[1][0], prefix="This man")])
    assert best.text.startswith("This man")


def test_any_system_gets_them(monkeypatch):
    """This one has random weights, one vocabulary and no lexicon."""
    monkeypatch.setattr("nc.protection.retries._RAMBLING", 10)
    system = toy.random_system(toy.letters("abcdefghijklmnopqrstuvwxyzABC,▁"))
    [best] = system.translate(["abc Bcad, cab"], explain=True)
    assert "Bcad" in best.text
    assert best.explanation.second_tries


def test_a_split_keeps_signs_and_spans_and_gives_sentences_to_the_model():
    retries = toy.protector("de", "en").retries
    loss = Loss(Part(("Er sagte „nein“ (leise); Der Hund schläft.",)), "", {"nein"}, False)
    [pieces] = [one.pieces for one in retries.of(loss) if "split" in one.way]
    shown = [
        p if isinstance(p, str) else (p.part.source + p.part.added_stop, p.starts_small)
        for p in pieces
        if p
    ]
    assert shown == [
        ("Er sagte.", False),
        ' "',
        ("Nein.", True),
        '" (',
        ("Leise.", True),
        "); ",
        ("Der Hund schläft.", False),
    ]


def test_a_placeholder_that_the_source_lacks_is_a_fault():
    check = toy.protector("de", "en").checker.check
    assert check(Part(("Er kommt.",)), "He comes to ^.").fault == "it adds ^"


def test_tuning_prefers_the_whole_line_where_the_metric_is_indifferent(bundled):
    sources = ["Ich kaufe Brot und Käse.", "Er hat einen Hund und ein Pferd."]
    whole, short = (
        ["I buy bread and cheese.", "He has a dog and a horse."],
        ["I buy bread.", "He has a dog."],
    )
    features = FeatureSet.parse("CH+DIR+LM")
    offers = [list(map(nc.Candidate, pair)) for pair in zip(short, whole, strict=True)]
    lists = scored_lists(sources, offers, bundled.models.scorers(features), bundled.models)
    trials = Trials(lists, Metric("bleu", [["x", "y"]], "en"))
    base, ranges = bundled.config.weights_of(features), {"channel": (0, 1), "lm": (0, 30)}
    untuned = base.updated({name: np.mean(span) for name, span in ranges.items()})
    tuned = best_region([trials], base, ranges, tuning.TRIALS)
    assert [one.text for one in lists.translations(untuned, None)] == short
    assert [one.text for one in lists.translations(tuned, None)] == whole


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Wir kaufen Milch.", "We purchase milk."),
        ("Sie kauft ein Auto.", "She purchases a car."),
        ("Wir haben gestern Brot gekauft.", "We purchased bread yesterday."),
        ("Ich sehe den Hund.", "I see the hound."),
        ("Ich sehe die Hunde.", "I see the hounds."),
        ("Die Kinder spielen.", "The youngsters are playing."),
        ("Das Fenster ist offen.", "The Windows is open."),
    ],
)
def test_a_term_is_found_in_any_form_and_inflected(bundled, line, expected):
    glossary = {"kaufen": "purchase", "Hund": "hound", "Kind": "youngster", "Fenster": "Windows"}
    assert bundled.translate([line], glossary=glossary)[0].text == expected


@pytest.mark.parametrize(
    ("line", "glossary", "is_used"),
    [
        ("Ich mag die roten Autos.", {"rote Auto": "crimson motorcar"}, True),
        ("Kaufen Sie Brot!", {"kaufen": "purchase"}, True),
        ("Ich habe einen Hund.", {"Hunde": "hounds"}, False),
        ("ICH HABE ZWEI AUTOS.", {"Auto": "vehicle"}, True),
        ("Das Haus ist weiß.", {"wissen": "fathom"}, False),
        ("Ich weiß es.", {"wissen": "fathom"}, True),
        ("Die Ärzte arbeiten.", {"Arzt": "Arzt"}, False),
        ("Er isst Brot.", {"Essen": "victuals"}, False),
    ],
)
def test_which_forms_match_a_term(bundled, line, glossary, is_used):
    [target] = glossary.values()
    assert (
        target[:5].lower() in bundled.translate([line], glossary=glossary)[0].text.lower()
    ) == is_used


def test_forms_go_by_analogy_and_an_unknown_language_has_none():
    own, others = ("buy", "buys", "bought", "buying"), ("erase", "erased", "erases", "erasing")
    assert [analogous(form, own, others) for form in own] == [
        ("erase",),
        ("erases",),
        ("erased",),
        ("erasing",),
    ]
    unknown = Inflection(Language.named("dsb"))
    assert (unknown.lemma("psy"), unknown.forms("pjas")) == ("psy", ())


@pytest.mark.parametrize(
    ("source", "translation", "differs"),
    [
        ("Brot, Milch, Käse, Eier und Wein", "bread, cheese, eggs and wine", True),
        ("Brot, Milch, Käse, Eier und Wein", "bread, milk, cheese, eggs, and wine", False),
        ("Ja, ich weiß, dass du denkst, er kommt, oder?", "Yes, I know you think so.", False),
        (
            "Er bat uns am Abend noch sehr, ihm Brot, Milch, Käse, Wein aus der Stadt zu holen",
            "He asked for bread, milk, cheese, wine",
            False,
        ),
        ("Salz, Mehl, Öl, 1,5 Liter", "salt, flour, oil, 1.5 litres", False),
        ("apples, pears, plums, figs", "苹果、梨、李子、无花果", False),
    ],
)
def test_what_counts_as_a_list(source, translation, differs):
    assert has_other_items(source, translation) == differs


def test_a_name_is_found_in_a_script_without_spaces():
    loss = Loss(Part(("Ich sah Schmidt.",)), "", (), True, ["Schmidt"])
    assert (loss.faults("我见到Schmidt了"), loss.faults("I saw Schmidts.")) == (0, 1)


def test_inflected_terms_leave_a_list_distinct_and_a_prefix_alone(bundled):
    line, glossary = "Ich habe zwei Autos.", {"Auto": "vehicle"}
    texts = [one.text for one in bundled.translate([line], glossary=glossary, nbest=5)[0].nbest]
    assert len(set(texts)) == len(texts)
    prefixed = nc.Input(line, prefix="I have two vehicle and")
    assert bundled.translate([prefixed], glossary=glossary)[0].text.startswith(prefixed.prefix)


@pytest.mark.parametrize(
    ("line", "glossary", "pattern"),
    [
        ("Frau Müller kommt morgen.", {"Frau": "gentlewoman"}, r"(?i)^gentlewoman .*tomorrow\.$"),
        ("Hunde", {"Hund": "hound"}, r"(?i)^hounds$"),
        ("Handys sind teuer.", {"Handy": "iPhone"}, r"^iPhone"),
        ("Er schreibt einen Brief.", {"schreiben": "write down"}, r" writ\w+ down "),
        ("Ich habe zwei rote Autos.", {"rote Auto": "crimson motorcar"}, r"crimson motorcars"),
        ("Datei > Öffnen > PDF", {}, r"^\w+ > \w+ > PDF$"),
        ("Er sagte: »Ich gehe nach Hause.«", {}, r'^He said[:,] "I.* home\."$'),
        ("Warte …", {}, r"^Wait\W*$"),
    ],
)
def test_second_tries_and_terms_leave_the_rest_in_order(bundled, line, glossary, pattern):
    assert re.search(pattern, bundled.translate([line], glossary=glossary)[0].text)


@pytest.mark.parametrize(
    ("line", "is_offered"), [("Änderungen verwerfen?", False), ("Discard the changes?", True)]
)
def test_with_one_vocabulary_only_the_target_language_is_offered_as_it_is(line, is_offered):
    retries = toy.protector("de", "en").retries
    loss = Loss(Part((line,)), "", set(map(word_key, line.split())), True)
    ways = [
        one.way
        for one in replace(
            retries, target=Spelling(retries.source.vocabulary, Language.named("en"))
        ).of(loss)
    ]
    assert ("the text as it is" in ways) == is_offered


def test_a_placeholder_that_comes_out_twice_in_any_case_is_a_fault():
    placeholders = toy.protector("de", "en").placeholders
    part = Part(("Das ist ", "."), (Span("name", "Kiez", "Kiez"),))
    chosen = [Placeholder("Tom", "Tom", 0)]
    assert not placeholders.filled(part, chosen, "That is Tom tomorrow.").fault
    assert placeholders.filled(part, chosen, "That is Tom, a tom.").fault


def test_a_retry_that_rambles_is_dropped(bundled, monkeypatch):
    rambling = "He lives in Oberpfaffenhofen" + ", and he lives" * 5
    monkeypatch.setattr(Retries, "of", lambda self, loss: [Retry("rambling", [rambling])])
    assert bundled.translate([MENDED[1][0]])[0].text != rambling
