import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest
import sacrebleu
import torch
import toy

import nc
from nc.decoding import searcher
from nc.models.lexicon import Lexicon
from nc.scoring import prefixes
from nc.search import beam
from nc.search.beam import BeamSearch, Scorers
from nc.search.followers import LexiconScorer
from nc.search.logit_mask import LogitMask
from nc.search.rescoring import Rescoring
from nc.search.rules import Margins, Rules
from nc.search.running import finish
from nc.selection.weights import Weights
from nc.text.batches import pad
from nc.text.sentences import Pairs, Sentences
from nc.text.vocabulary import EOS

MODES = [{"mode": "direct"}, {}, {"exact": True}, {"mode": "rerank", "list_size": 8}]
EVERYDAY = toy.ROOT / "tests/fixtures/everyday.tsv"
LINES = ["abc", "z", "hello world", "the quick brown fox jumps", "qq"]


def forced(system, role, source, ids):
    """A model's log-probability by one plain pass, with no cache and no tree."""
    model = system.models.direct[0] if role == "direct" else system.models.others[role].model
    ids = [*ids[-2::-1], EOS] if role == "r2l" else ids
    read, predicted = (ids, source) if role == "channel" else (source, ids)
    with torch.no_grad():
        rows = toy.PLAIN.score(
            model.network, None if role == "lm" else pad([read]), pad([predicted])
        )
    return float(rows.sum())


def score_of(weights, log_probs, s, t):
    return sum(weights.shares(log_probs, s, t).values())


def test_the_score_is_the_papers_formula():
    weights = Weights(features={"direct": 1, "channel": 0.3, "lm": 0.5, "r2l": 0.2}, lenpen=0.5)
    log_probs = {"direct": -8.0, "channel": -10.0, "lm": -20.0, "r2l": -6.0}
    expected = (-8 / 4 + (0.3 * -10 + 0.5 * -20) / 5 + 0.2 * -6 / 4) / 4**0.5
    assert score_of(weights, log_probs, 5, 4) == pytest.approx(expected)
    summed = weights.updated({"lenpen": 0}).normalised(dict.fromkeys(log_probs, "sentence"))
    assert score_of(summed, log_probs, 5, 4) == pytest.approx(-8 - 3 - 10 - 1.2)


@pytest.mark.parametrize("options", MODES)
def test_search_scores_equal_forced_scores_also_at_the_length_limit(options):
    system, at_limit = toy.random_system(), 0
    found = toy.hypotheses(system, LINES[:3], **options)
    for source, hypotheses in zip(toy.letters().encode(LINES[:3]), found, strict=True):
        for one in hypotheses:
            at_limit += len(one.ids) == 2 * len(source) + 11
            expected = {role: forced(system, role, source, one.ids) for role in one.log_probs}
            assert one.log_probs == pytest.approx(expected, abs=1e-3)
    assert at_limit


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
    weights = system.decoder(lenpen=0.4, **options).weights
    scores = {
        text: score_of(weights, log_probs, 4, len(text) + 1)
        for text, log_probs in zip(texts, system.score(["cab"] * len(texts), texts), strict=True)
    }
    assert found.text == max(scores, key=scores.get)
    assert {one.text: one.score for one in found.nbest} == pytest.approx(scores, abs=1e-4)


@torch.no_grad()
def plain_search(system, line, beams, k2, channel, weights, finish):
    """The two-step search, one candidate at a time. `channel` scores a prefix."""
    direct, lm = system.models.direct[0], system.models.others["lm"].model
    [source] = direct.source.encode([line])
    live, finished = [[]], []

    def score(ids):
        own = toy.PLAIN.score(direct.network, pad([source]), pad([ids])).sum()
        prior = toy.PLAIN.score(lm.network, None, pad([ids])).sum()
        others = weights["channel"] * channel(source, ids) + weights["lm"] * prior
        return float(own / len(ids) + others / len(source))

    def penalised(ids):
        return score(ids) / len(ids) ** 0.2

    while live and len(finished) < finish:
        candidates = []
        for ids in live:
            state = direct.network(pad([source]), torch.tensor([[*ids, EOS]]))[0, -1]
            ranking = direct.network.tokens.log_probs(state).argsort(descending=True).tolist()
            barred = {*direct.target.never_emitted, *([] if ids else [EOS])}
            allowed = [token for token in ranking if token not in barred]
            at_limit = len(ids) == 2 * len(source) + 10
            candidates += [[*ids, token] for token in ([EOS] if at_limit else allowed[:k2])]
        candidates.sort(key=score, reverse=True)
        finished += [ids for ids in candidates[:beams] if ids[-1] == EOS]
        finished.sort(key=penalised, reverse=True)
        live = [ids for ids in candidates if ids[-1] != EOS][:beams]
        if live and finished[beams - 1 :] and penalised(live[0]) <= penalised(finished[beams - 1]):
            break
    return finished[:finish]


APPLE = "Der alte Mann hat gestern einen roten Apfel gefunden."


@pytest.mark.parametrize("weight", [0.05, 0.7])
def test_exact_search_loses_nothing_by_its_bounds(bundled, monkeypatch, weight):
    def channel(source, ids):
        return forced(bundled, "channel", source, ids if ids[-1] == EOS else [*ids, EOS])

    rescore, totals = prefixes.ChannelRescorer.__call__, []

    def counted(*arguments):
        totals.extend((found := rescore(*arguments)).tolist())
        return found

    monkeypatch.setattr(prefixes.ChannelRescorer, "__call__", counted)
    flags = {"channel_weight": weight, "lm_weight": 0.9, "lenpen": 0.2}
    [found] = toy.hypotheses(bundled, [APPLE], exact=True, beam=3, k2=6, **flags)
    expected = plain_search(bundled, APPLE, 3, 6, channel, {"channel": weight, "lm": 0.9}, 3)
    assert [one.ids for one in found] == expected
    if weight < 0.1:  # most candidates were never scored
        assert len(totals) < 3 * 6 * min(map(len, expected)) / 2
    else:  # some were given up before the full softmax
        assert -math.inf in totals


@pytest.mark.parametrize("line", [APPLE, "Mir ist es gleich, wer morgen kommt."])
def test_the_default_search_equals_a_plain_reference(bundled, line):
    table = bundled.models.direct[0].lexicon
    ids, probs = table.ids.tolist(), table.probs.tolist()

    def lexicon(source, prefix):
        words = [EOS, *(token for token in prefix if token != EOS)]
        links = [link for word in words for link in zip(ids[word], probs[word], strict=True)]
        sums = (0.02 + sum(p for other, p in links if other == token) for token in source)
        return sum(math.log(total / len(words)) for total in sums)

    finished = plain_search(bundled, line, 3, 6, lexicon, {"channel": 0.25, "lm": 0.5}, 6)
    [source] = bundled.models.direct[0].source.encode([line])

    def score(target):
        direct, channel, lm = (
            forced(bundled, role, source, target) for role in ("direct", "channel", "lm")
        )
        return (direct / len(target) + (channel + 2 * lm) / len(source)) / len(target) ** 0.2

    [found] = toy.hypotheses(
        bundled, [line], beam=3, nbest=2, k2=6, channel_weight=1, lm_weight=2, lenpen=0.2
    )
    assert [one.ids for one in found] == sorted(finished, key=score, reverse=True)
    assert found[0].score == pytest.approx(score(found[0].ids), abs=1e-4)


def test_the_noisy_channel_beats_plain_beam_search(bundled):
    rows = EVERYDAY.read_text("utf-8").splitlines()
    sources, references = zip(*(row.split("\t") for row in rows), strict=True)
    plain, noisy = (
        sacrebleu.corpus_bleu(
            [one.text for one in bundled.translate(sources, mode=mode)], [references]
        )
        for mode in ("direct", "online")
    )
    assert noisy.score > plain.score + 0.5


class Scripted(NamedTuple):
    """A direct model that prefers 2 to 3 as the first token, and then ends."""

    has_begun: bool = False

    def log_probs(self, packing):
        probs = [0.98, 0, 0.01, 0.01] if self.has_begun else [0.0, 0, 0.6, 0.4]
        return torch.tensor([probs]).log(), self

    def advance(self, parents, tokens):
        return Scripted(True)


def test_the_channel_changes_which_prefix_survives():
    logit_mask = LogitMask(toy.letters("ab"), torch.device("cpu"))
    rules = Rules(Weights(features={"direct": 1, "channel": 1}), 1, 2, 1, logit_mask)
    source = pad([[7, EOS]])
    lexicon = Lexicon(torch.tensor([[0], [0], [5], [7]]), torch.ones(4, 1))

    def only_finished(partial, rescoring=None):
        search = BeamSearch.start(rules, Scorers(Scripted(), partial, rescoring), source.mask, 3)
        return finish(search, toy.PLAIN)[0].tokens.tolist()

    def channel(sentences, prefixes, floors):
        return torch.where(prefixes[:, 0] == 3, -1.0, -9.0)

    # With one beam, the direct model's only hypothesis starts with 2: no reranking could give 3.
    assert only_finished({}) == [[[EOS, EOS, 2]]]
    assert only_finished({}, Rescoring.start({"channel": channel}, source.ids, 1)) == [
        [[EOS, EOS, 3]]
    ]
    assert only_finished({"channel": LexiconScorer.start(lexicon, source, 8, 1)}) == [
        [[EOS, EOS, 3]]
    ]


@pytest.mark.parametrize("mode", ["direct", "online"])
def test_pruning_spares_rows_and_keeps_nearly_every_winner(mode, monkeypatch):
    system, rows = nc.System.load(device="cpu", plain=True), []
    lines = [row.split("\t")[0] for row in EVERYDAY.read_text("utf-8").splitlines()]
    packing = system.models.backend.packing

    def counted(is_alive):
        rows[-1] += int(is_alive.sum())
        return packing(is_alive)

    def translate():
        rows.append(0)
        return [one.text for one in system.decoder(mode=mode)(lines)]

    monkeypatch.setattr(system.models.backend, "packing", counted)
    pruned = translate()
    monkeypatch.setattr(Margins, "suited", lambda *kind: None)
    assert sum(a == b for a, b in zip(pruned, translate(), strict=True)) >= 0.9 * len(lines)
    assert rows[0] < 0.8 * rows[1]


@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("Tom findet einen roten Hut im Park, weil es regnet.", "rain"),
        ("Unsere Lehrerin kauft ein neues Fahrrad im Park, sagt Maria.", "Mary"),
        ("Der alte Mann sucht einen roten Hut am Wochenende, sagt Maria.", "Mary"),
    ],
)
def test_a_hypothesis_that_ends_early_does_not_prune_the_whole_ones(bundled, line, word):
    assert word in bundled.translate([line])[0].text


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
    scorer = system.models.scorers(system.models.feature_set(None))[role]
    scored = scorer.token_log_probs(Pairs(Sentences(["xy"]), Sentences(texts), np.zeros(9, int)))
    source, *targets = toy.letters().encode(["xy", *texts])
    expected = [forced(system, role, source, target) for target in targets]
    assert scored.sums().tolist() == pytest.approx(expected, abs=1e-2)


@pytest.mark.parametrize("options", MODES[1:])
@pytest.mark.parametrize("role", ["channel", "lm"])
def test_nan_names_its_model_and_weight_zero_leaves_it_out(role, options):
    system = toy.random_system()
    system.models.others[role].model.network.decoder.norm.weight.data[0] = torch.nan
    with pytest.raises(nc.Error, match=f"the {role} model gave NaN"):
        system.translate(["abc"], **options)
    [best] = system.translate(["abc"], **options, **{f"{role}_weight": 0})
    assert math.isfinite(best.score)
    assert role not in best.log_probs


def test_running_out_of_memory_shrinks_the_batch(toy_system, monkeypatch):
    sources = toy.pairs(20, 7)[0]
    expected = [best.text for best in toy_system.translate(sources)]
    search, most = searcher.Searcher._search_batch, 3

    def cramped(*arguments):
        return torch.empty(1 << 50) if len(arguments[-1]) > most else search(*arguments)

    monkeypatch.setattr(searcher.Searcher, "_search_batch", cramped)
    assert [best.text for best in toy_system.translate(sources)] == expected
    most = 0
    with pytest.raises(nc.Error, match="out of memory"):
        toy_system.translate(sources)


def test_heavy_weights_rank_prefixes_as_lighter_ones_do(bundled):
    def finished(channel, lm):
        [found] = toy.hypotheses(bundled, [APPLE], nbest=2, channel_weight=channel, lm_weight=lm)
        return sorted(one.ids for one in found)

    assert finished(2, 4) == finished(0.25, 0.5) != finished(0.01, 0.02)
