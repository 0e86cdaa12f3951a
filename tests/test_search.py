import itertools
import math

import pytest
import torch
import toy

import nc
from nc.models.lexicon import Lexicon
from nc.search import beam, searcher
from nc.search.beam import BeamSearch, Rules, Scorers
from nc.search.hypothesis import Pair, Segment
from nc.search.objective import Objective
from nc.search.options import SearchOptions
from nc.search.steppers import LexiconScorer
from nc.text.batches import pad
from nc.text.vocabulary import EOS

MODES = [{"mode": "direct"}, {}, {"exact": True}, {"mode": "rerank", "nbest": 8}]
LINES = ["abc", "z", "hello world", "the quick brown fox jumps", "qq"]


def forced(system, role, source, ids):
    """A model's log-probability by one plain pass, with no cache and no tree."""
    model = system.lineup.direct[0] if role == "direct" else system.lineup.others[role].model
    ids = [*ids[-2::-1], EOS] if role == "r2l" else ids
    read, predicted = (ids, source) if role == "channel" else (source, ids)
    with torch.no_grad():
        rows = model.network.token_log_probs(
            None if role == "lm" else pad([read]), pad([predicted])
        )
    return float(rows.sum())


def test_the_objective_is_the_papers_formula():
    objective = Objective({"direct": 1, "channel": 0.3, "lm": 0.5, "r2l": 0.2}, lenpen=0.5)
    log_probs = {"direct": -8.0, "channel": -10.0, "lm": -20.0, "r2l": -6.0}
    expected = (-8 / 4 + (0.3 * -10 + 0.5 * -20) / 5 + 0.2 * -6 / 4) / 4**0.5
    assert objective.of_finished(log_probs, 5, 4) == pytest.approx(expected)
    summed = Objective(objective.weights, per_word=False)
    assert summed.of_finished(log_probs, 5, 4) == pytest.approx(-8 - 3 - 10 - 1.2)


@pytest.mark.parametrize("options", MODES)
def test_search_scores_equal_forced_scores_also_at_the_length_limit(options):
    system = toy.random_system()
    hypotheses = [
        one.parts[0]
        for best in system.translate(LINES[:3], **{"nbest": 5} | options)
        for one in best.nbest
    ]
    assert any(one.target_length == 2 * one.source_length + 11 for one in hypotheses)
    for one in hypotheses:
        source, target = one.pair
        expected = {role: forced(system, role, source.ids, target.ids) for role in one.log_probs}
        assert one.log_probs == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("options", MODES)
def test_trained_search_scores_equal_score(toy_system, options):
    sources = toy.pairs(12, 7)[0]
    found = toy_system.translate(sources, **options)
    for best, scored in zip(found, toy_system.score(sources, [b.text for b in found]), strict=True):
        assert best.log_probs == pytest.approx({k: scored[k] for k in best.log_probs}, abs=1e-3)


@pytest.mark.parametrize("options", MODES)
def test_batched_equals_one_at_a_time(bundled, options):
    lines = ["Ja.", "Wo ist der Bahnhof?", "Ich weiß nicht, ob er morgen mit uns ins Kino geht."]
    lines += [f"Ich habe {number} Bücher." for number in range(20)]
    together = bundled.translate(lines, **options)
    for line, best in list(zip(lines, together, strict=True))[:5]:
        [alone] = bundled.translate([line], **options)
        assert (alone.text, alone.score) == (best.text, pytest.approx(best.score, abs=1e-4))


@pytest.mark.parametrize("options", [*MODES[:3], {"mode": "rerank"}])
def test_a_beam_wider_than_the_vocabulary_equals_brute_force(monkeypatch, options):
    monkeypatch.setattr(beam, "length_limit", lambda source_length: 0 * source_length + 3)
    system = toy.random_system(toy.letters("abc"), seed=3)
    texts = ["".join(t) for n in (1, 2, 3) for t in itertools.product("abc", repeat=n)]
    [found] = system.translate(["cab"], nbest=60, lenpen=0.4, **options)
    weights = {"direct": 1, "channel": 0.3, "lm": 0.5, "r2l": 0.3}
    objective = Objective({name: weights[name] for name in found.log_probs}, lenpen=0.4)
    scores = {
        text: objective.of_finished(log_probs, 4, len(text) + 1)
        for text, log_probs in zip(texts, system.score(["cab"] * len(texts), texts), strict=True)
    }
    assert found.text == max(scores, key=scores.get)
    assert {one.text: one.score for one in found.nbest} == pytest.approx(scores, abs=1e-4)


def plain_exact_search(system, line, beams, k2):
    """The paper's search, one candidate at a time."""
    direct, lm = system.lineup.direct[0], system.lineup.others["lm"].model
    [source] = direct.source.encode([line])
    live, finished = [[]], []

    def score(ids):
        totals = [
            model.network.token_log_probs(read, pad([ids])).sum()
            for model, read in ((direct, pad([source])), (lm, None))
        ]
        channel = forced(system, "channel", source, ids if ids[-1] == EOS else [*ids, EOS])
        return float(totals[0] / len(ids) + (2 * channel + 0.5 * totals[1]) / len(source))

    while live and len(finished) < beams:
        candidates = []
        for ids in live:
            state = direct.network(pad([source]), torch.tensor([[*ids, EOS]]))[0, -1]
            ranking = direct.network.tokens.log_probs(state).argsort(descending=True).tolist()
            allowed = [token for token in ranking if token != 1 and (ids or token != EOS)]
            at_limit = len(ids) == 2 * len(source) + 10
            candidates += [[*ids, token] for token in ([EOS] if at_limit else allowed[:k2])]
        candidates.sort(key=score, reverse=True)
        finished += [ids for ids in candidates[:beams] if ids[-1] == EOS]
        live = [ids for ids in candidates if ids[-1] != EOS][:beams]
    return max(finished, key=lambda ids: score(ids) / len(ids) ** 0.2)


@pytest.mark.parametrize("seed", [0, 10, 20])
def test_exact_search_loses_nothing_by_its_bounds(seed):
    system = toy.random_system(toy.letters("abcdef"), seed)
    found = system.translate(["ab", "fed"], exact=True, beam=3, k2=4, channel_weight=2)
    for line, best in zip(["ab", "fed"], found, strict=True):
        assert best.parts[0].pair.target.ids == plain_exact_search(system, line, 3, 4)


class Scripted:
    """A direct model that prefers 2 to 3 as the first token, and then ends."""

    def __init__(self):
        self.has_begun = False

    def log_probs(self):
        probs = [0.98, 0, 0.01, 0.01] if self.has_begun else [0.0, 0, 0.6, 0.4]
        return torch.tensor([[probs]]).log()

    def advance(self, parents, tokens):
        self.has_begun = True

    def reserve(self, steps):
        pass


def test_the_channel_changes_which_prefix_survives():
    none = torch.tensor([], dtype=torch.long)
    rules = Rules(Objective({"direct": 1, "channel": 1}), 1, 2, 1, none, none)
    source = pad([[7, EOS]])
    lexicon = Lexicon(torch.tensor([[0], [0], [5], [7]]), torch.ones(4, 1))

    def only_finished(**scorers):
        tokens = BeamSearch(Scorers(Scripted(), **scorers), rules, source.mask).run().tokens
        return tokens[0, :, :2].tolist()

    def channel(sentences, prefixes, floors):
        return torch.where(prefixes[:, 0] == 3, -1.0, -9.0)

    # With one beam, the direct model's only hypothesis starts with 2: no reranking could give 3.
    assert only_finished() == [[2, EOS]]
    assert only_finished(costly={"channel": channel}) == [[3, EOS]]
    assert only_finished(cheap={"channel": LexiconScorer(lexicon, source, 8, 1)}) == [[3, EOS]]


@pytest.mark.parametrize("options", MODES)
@pytest.mark.parametrize("width", [1, 5])
def test_a_model_that_favours_eos_and_space_still_writes_text(options, width):
    letters = toy.letters()
    direct = toy.random_model("direct", letters, letters, output_bias=True)
    direct.network.tokens.bias.data[[EOS, *letters.blank]] = 30.0
    system = toy.system_of([direct], lm=toy.random_model("lm", letters, letters))
    assert all(best.text for best in system.translate(LINES, beam=width, **options))


def test_two_segmentations_of_one_string_are_one_entry(monkeypatch):
    monkeypatch.setattr(beam, "length_limit", lambda source_length: 0 * source_length + 2)
    [best] = toy.random_system(toy.letters(["a", "aa"])).translate(["a"], nbest=20)
    assert sorted(one.text for one in best.nbest) == ["a", "aa", "aaa", "aaaa"]


@pytest.mark.parametrize("options", MODES[1:])
def test_models_on_other_vocabularies_are_never_given_our_ids(options):
    ours, theirs = toy.letters("abcd"), toy.letters("dcba")
    system = toy.system_of(
        [toy.random_model("direct", ours, ours)],
        channel=toy.random_model("channel", theirs, theirs, 1),
        lm=toy.random_model("lm", theirs, theirs, 2),
    )
    [best] = system.translate(["ab"], **options)
    source, target = theirs.encode(["ab", best.text])
    for role in ("channel", "lm"):
        assert best.log_probs[role] == pytest.approx(forced(system, role, source, target), abs=1e-3)


def test_retokenising_prefixes_equals_reading_their_ids(monkeypatch):
    system = toy.random_system(toy.letters("abcdef"))
    expected = system.translate(["ab", "fed"], exact=True)
    monkeypatch.setattr(searcher.Searcher, "_on_our_tokens", lambda self, name: None)
    for a, b in zip(system.translate(["ab", "fed"], exact=True), expected, strict=True):
        assert (a.text, a.score) == (b.text, pytest.approx(b.score, abs=1e-4))


def test_an_ensemble_averages_probabilities():
    letters = toy.letters()
    members = [toy.random_model("direct", letters, letters, seed) for seed in (1, 2)]
    [best] = toy.system_of(members).translate(["abc"])
    each = [toy.system_of([m]).score_tokens(["abc"], [best.text])[0]["direct"] for m in members]
    means = [(math.exp(a) + math.exp(b)) / 2 for (_, a), (_, b) in zip(*each, strict=True)]
    assert best.log_probs["direct"] == pytest.approx(sum(map(math.log, means)), abs=1e-3)


@pytest.mark.parametrize("role", ["direct", "lm", "r2l"])
def test_shared_prefixes_and_duplicates_score_as_they_do_alone(role):
    system = toy.random_system()
    texts = ["abc", "ab", "abc", "", "abd", "b", "a" * 300, "a" * 299 + "b", "cbc"]
    scorer = system.lineup.scorers(system.lineup.configuration(None, "rerank"))[role]
    scored = scorer.token_log_probs([Pair(Segment("xy"), Segment(text)) for text in texts])
    source, *targets = toy.letters().encode(["xy", *texts])
    expected = [forced(system, role, source, target) for target in targets]
    assert list(map(sum, scored)) == pytest.approx(expected, abs=1e-2)


@pytest.mark.parametrize("options", MODES[1:])
@pytest.mark.parametrize("role", ["channel", "lm"])
def test_nan_names_its_model_and_weight_zero_leaves_it_out(role, options):
    system = toy.random_system()
    system.lineup.others[role].model.network.decoder.norm.weight.data[0] = torch.nan
    with pytest.raises(nc.Error, match=f"the {role} model gave NaN"):
        system.translate(["abc"], **options)
    [best] = system.translate(["abc"], **options, **{f"{role}_weight": 0})
    assert math.isfinite(best.score)
    assert role not in best.log_probs


def test_running_out_of_memory_shrinks_the_batch(toy_system, monkeypatch):
    sources = toy.pairs(20, 7)[0]
    expected = [best.text for best in toy_system.translate(sources)]
    search, most = searcher.Searcher._search_batch, 3

    def cramped(self, batch, may_replay):
        return torch.empty(1 << 50) if len(batch) > most else search(self, batch, may_replay)

    monkeypatch.setattr(searcher.Searcher, "_search_batch", cramped)
    assert [best.text for best in toy_system.translate(sources)] == expected
    most = 0
    with pytest.raises(nc.Error, match="out of memory"):
        toy_system.translate(sources)


def test_a_list_to_rerank_has_nbest_entries_even_under_a_wider_beam():
    system = toy.random_system()
    [plain] = system.translate(["hello"], mode="direct", nbest=5)
    [best] = system.translate(["hello"], mode="rerank", nbest=2, lambda_=9)
    assert {one.text for one in best.nbest} == {one.text for one in plain.nbest[:2]}


def test_heavy_weights_steer_as_their_tempered_ones_do_and_judge_in_full(bundled):
    line = "Der alte Mann hat gestern einen roten Apfel gefunden."
    options = SearchOptions()
    configuration = bundled.lineup.configuration(None, "online")

    def finished(channel, lm):
        objective = Objective({"direct": 1, "channel": channel, "lm": lm})
        [[hypotheses]] = bundled.search([line], configuration, objective, options)
        for one in hypotheses:
            lengths = one.source_length, one.target_length
            assert one.score == objective.of_finished(one.log_probs, *lengths)
        return {one.pair.target.text for one in hypotheses}

    assert finished(2, 4) == finished(0.25, 0.5) != finished(0.01, 0.02)
