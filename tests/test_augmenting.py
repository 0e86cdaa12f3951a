"""What training makes of a corpus's pairs, to prepare a model for real text."""

import itertools
import re

import numpy as np
import pytest
import toy

from nc.errors import Error
from nc.text.batches import Ragged
from nc.training.augmenting import RATES, Augmenter, Side
from nc.training.recipe import Training
from nc.training.run import taught

NAMES = {"Tom": "Tom", "Maria": "Mary", "Hans": "John"}
VERBS = {"sieht": "sees", "sucht": "seeks", "malt": "paints", "mag": "likes"}
NOUNS = {"Hunde": "dogs", "Katzen": "cats", "Häuser": "houses", "Bäume": "trees", "Kühe": "cows"}
WORDS = NAMES | VERBS | NOUNS | {"Heute": "Today", "heute": "today"}
PAIRS = [
    (f"Heute {verb} {name} {noun}.", f"Today {NAMES[name]} {VERBS[verb]} {NOUNS[noun]}.")
    for name, verb, noun in itertools.product(NAMES, VERBS, NOUNS)
]


@pytest.fixture(scope="module")
def augmented(bundled):
    model = bundled.models.direct[0]

    def of(rates, pairs=PAIRS, seeds=3):
        vocabularies = (model.source, model.target)[-len(pairs[0]) :]
        columns = zip(vocabularies, zip(*pairs, strict=True), strict=True)
        augment = Augmenter([Side(v, Ragged.of(v.encode(texts))) for v, texts in columns], rates)
        return [
            tuple(v.decode(side[row]) for v, side in zip(vocabularies, batch, strict=True))
            for batch in (augment(np.arange(len(pairs)), seed) for seed in range(seeds))
            for row in range(len(batch[0]))
        ]

    return of


def words(text):
    return sorted(re.findall(r"\w+|[^\s\w„“]", text.replace("„", '"').replace("“", '"').lower()))


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [
        ("names", r"^Heute \w+ (?!Tom|Maria|Hans)\w+"),
        ("placeholders", r" [\^~`\\@#]\W"),
        ("loans", r"cats|dogs|houses|trees|cows"),
        ("phrases", r"^\w+$"),
        ("lists", r"\w, \w+, \w"),
        ("joined", r"; heute|; Heute"),
        ("brackets", r"\w \(\w.*\)"),
        ("quotes", r' "\w+"'),
    ],
)
def test_each_kind_gives_new_pairs_that_still_translate_each_other(augmented, kind, pattern):
    pairs = augmented({kind: 1})
    assert any(re.search(pattern, source) for source, _ in pairs)
    for source, target in pairs:
        translated = re.sub(
            r"\w+", lambda w: WORDS.get(w[0], WORDS.get(w[0].lower(), w[0])), source
        )
        assert words(translated) == words(target)


def test_names_are_new_each_time_and_the_same_for_a_seed(augmented):
    pairs = augmented({"names": 1})
    assert len({word for source, _ in pairs for word in source.split()}) > 50
    assert pairs == augmented({"names": 1})


def test_a_language_model_gets_the_kinds_that_have_one_side(augmented):
    targets = [pair[1:] for pair in PAIRS]
    assert any("(" in text for (text,) in augmented({"brackets": 1}, targets))
    assert set(augmented({"lower_case": 1}, targets)) == set(targets)


def test_numbers_change_on_both_sides_unless_they_have_an_ending(augmented):
    pair = "Am 3. und 11. ist Tom 35.", "On the 3rd and 11th Tom is 35."
    found = augmented({}, [pair], seeds=60)
    assert {(a[:-3], b[:-3]) for a, b in found} == {(pair[0][:-3], pair[1][:-3])}
    assert all(source[-3:] == target[-3:] for source, target in found)
    assert len(set(found)) > 5


def test_capitals_change_in_some_batches(augmented):
    found = augmented({"all_caps": 0.3, "lower_case": 0.3}, [("Tom ist da.", "Tom is here.")], 30)
    assert {(a[:7], b[:6]) for a, b in found} == {
        ("Tom ist", "Tom is"),
        ("TOM IST", "TOM IS"),
        ("tom ist", "Tom is"),
    }


def test_a_modified_batch_takes_no_more_room(bundled):
    vocabulary = bundled.models.direct[0].target
    side = Side(vocabulary, Ragged.of(vocabulary.encode([target for _, target in PAIRS])))
    [batch] = Augmenter([side], {"joined": 1})(np.arange(len(PAIRS)), 0)
    assert 1 < len(batch) <= len(PAIRS) * side.sentences.lengths().max() // batch.lengths().max()


def test_a_recipe_changes_the_rates():
    assert Training.parse({"augment": {"names": 0.3}}).rates == RATES | {"names": 0.3}
    with pytest.raises(Error, match="more than 1"):
        Training.parse({"augment": {"names": 0.95}})


def test_signs_count_as_taught_only_after_enough_batches(bundled):
    vocabulary = bundled.models.direct[0].target
    model = toy.random_model("direct", vocabulary, vocabulary)
    assert not taught(model, Training(), 100).signs
    assert not taught(model, Training(augment=False), 100_000).signs
    assert "(" in (learned := taught(model, Training(), 100_000)).signs
    assert taught(learned, Training(), 1).signs == learned.signs
    unable = toy.random_model("direct", toy.letters(), toy.letters())
    assert not taught(unable, Training(), 100_000).signs


def test_a_number_stays_if_it_is_a_time_or_one_side_spells_it_somewhere(augmented):
    pairs = [("Um 15:30 Uhr.", "At 3:30."), ("3 Hunde und 3 Katzen", "three dogs and 3 cats")]
    assert set(augmented({}, pairs, seeds=20)) == set(pairs)
