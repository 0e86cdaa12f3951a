"""Sentence scorers for our own models, and the way any sentence scorer is called."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from nc import limits
from nc.devices import tokens_at_once
from nc.errors import Error
from nc.models.model import Model
from nc.search.hypothesis import Hypothesis, Pair, Segment, segments
from nc.search.prefix_tree import Forest, score_as_trees
from nc.search.protocols import SentenceScorer
from nc.search.workers import Workers
from nc.text.batches import Padded, by_length, pad
from nc.text.vocabulary import Vocabulary

Ids = tuple[int, ...]


def not_a_number(name: str) -> Error:
    return Error(
        f"the {name} model gave NaN: its weights are broken, or on CUDA it needs "
        "--precision float32"
    )


def checked_log_probs(
    name: str, scorer: SentenceScorer, pairs: Sequence[Pair]
) -> list[list[float]]:
    scored = scorer.token_log_probs(pairs) if pairs else []
    if math.isnan(sum(map(sum, scored))):
        raise not_a_number(name)
    return scored


def judge(hypotheses: Sequence[Hypothesis], scorers: Mapping[str, SentenceScorer]) -> None:
    """Record each scorer's log-probability in each hypothesis."""
    pairs = [one.pair for one in hypotheses]
    for name, scorer in scorers.items():
        for one, scored in zip(hypotheses, checked_log_probs(name, scorer, pairs), strict=True):
            one.log_probs[name] = sum(scored)


def judge_lists(
    lists: Sequence[list[Hypothesis]], scorers: Mapping[str, SentenceScorer], workers: Workers
) -> None:
    """`judge` in batches. A list stays whole, so that its prefixes can be shared."""

    def work(batch: Sequence[list[Hypothesis]]) -> list[list[Hypothesis]]:
        judge([one for listed in batch for one in listed], scorers)
        return list(batch)

    workers.score(work, lists, [1 + sum(one.target_length for one in listed) for listed in lists])


def score_as_rows(
    read: Sequence[Ids],
    predicted: Sequence[Ids],
    tokens: int,
    score: Callable[[Padded, Padded], Tensor],
) -> list[list[float]]:
    """A value for each predicted token, from batches of about `tokens`."""
    lengths = np.array([list(map(len, read)), list(map(len, predicted))])
    batches = list(by_length(lengths.max(0), tokens, lengths.min(0)))
    # All batches are started before any is read, so that a GPU never waits for the host.
    results = [
        score(pad([read[i] for i in batch]), pad([predicted[i] for i in batch]))
        for batch in batches
    ]
    scored: list[list[float]] = [[]] * len(read)
    for batch, rows in zip(batches, results, strict=True):
        for i, row in zip(batch.tolist(), rows.tolist(), strict=True):
            scored[i] = row[: len(predicted[i])]
    return scored


class ModelScorer:
    """A model in any role. A channel model reads the target and predicts the source."""

    def __init__(self, model: Model, is_channel: bool = False) -> None:
        self.model = model
        self._is_channel = is_channel

    def token_log_probs(self, pairs: Sequence[Pair]) -> list[list[float]]:
        examples = list(zip(*self._ids(pairs), strict=True))
        distinct = list(dict.fromkeys(examples))
        if max(len(side) for example in distinct for side in example) > limits.SEQUENCE_TOKENS:
            raise Error(f"a sentence has more than the limit of {limits.SEQUENCE_TOKENS:,} tokens")
        read, predicted = zip(*distinct, strict=True)
        if self._is_channel:
            scored = self._as_rows(read, predicted)
        elif self.model.right_to_left:
            scored = list(map(_mirrored, self._as_trees(read, list(map(_mirrored, predicted)))))
        elif self.model.source:
            scored = self._as_trees(read, predicted)
        else:
            source_of = dict(zip(examples, (pair.source.text for pair in pairs), strict=True))
            scored = self._as_trees([source_of[example] for example in distinct], predicted)
        found = dict(zip(distinct, scored, strict=True))
        return [found[example] for example in examples]

    def tokens(self, pair: Pair) -> list[str]:
        _, [predicted] = self._ids([pair])
        return [self.model.target.pieces[i] for i in predicted]

    def lengths(self, pair: Pair) -> tuple[int, int]:
        [read], [predicted] = self._ids([pair])
        if self._is_channel:
            return len(predicted), len(read)
        return len(read or _ids_of([pair.source], self.model.target)[0]), len(predicted)

    def fits(self, pair: Pair) -> bool:
        return all(len(ids) <= limits.SEQUENCE_TOKENS for [ids] in self._ids([pair]))

    def _ids(self, pairs: Sequence[Pair]) -> tuple[list[Ids], list[Ids]]:
        """What the model reads and what it predicts."""
        read, predicted = zip(*pairs, strict=True)
        if self._is_channel:
            read, predicted = predicted, read
        nothing: list[Ids] = [()] * len(pairs)
        read_ids = _ids_of(read, self.model.source) if self.model.source else nothing
        return read_ids, _ids_of(predicted, self.model.target)

    def _as_rows(self, read: Sequence[Ids], predicted: Sequence[Ids]) -> list[list[float]]:
        network, device = self.model.network, self.model.network.device

        def score(source: Padded, target: Padded) -> Tensor:
            return network.token_log_probs(source.to(device), target.to(device))

        return score_as_rows(read, predicted, tokens_at_once(device), score)

    def _as_trees(self, groups: Sequence[Ids | str], predicted: Sequence[Ids]) -> list[list[float]]:
        """Translations of one source share their prefixes. `groups` are a translator's sources."""
        network, device = self.model.network, self.model.network.device

        def score(forest: Forest) -> Tensor:
            sources: list = [groups[next(iter(tree.paths))] for tree in forest.trees]
            memory = network.encode(pad(sources).to(device) if self.model.source else None)
            embedded, mask = network.tokens.embed(forest.tokens), network.additive(forest.visible)
            states = network.decoder(embedded, forest.depths, mask, memory)
            return network.pick(states.flatten(0, 1)[forest.edge_nodes], forest.edge_tokens)

        start = network.shape.start_id
        return score_as_trees(predicted, groups, start, tokens_at_once(device), device, score)


class EnsembleScorer(ModelScorer):
    """Direct models on one vocabulary, with their probabilities averaged token by token."""

    def __init__(self, models: Sequence[Model]) -> None:
        super().__init__(models[0])
        self._members = [ModelScorer(model) for model in models]

    def token_log_probs(self, pairs: Sequence[Pair]) -> list[list[float]]:
        scored = zip(*(member.token_log_probs(pairs) for member in self._members), strict=True)
        return [(np.logaddexp.reduce(rows) - math.log(len(rows))).tolist() for rows in scored]


def _ids_of(given: Sequence[Segment], vocabulary: Vocabulary) -> list[Ids]:
    """The ids that segments came with if they are this vocabulary's, and otherwise new ones."""
    foreign = [one.text for one in given if one.vocabulary != vocabulary]
    encoded = iter(segments(foreign, vocabulary))
    return [tuple((one if one.vocabulary == vocabulary else next(encoded)).ids) for one in given]


def _mirrored(sequence: Any) -> Any:
    """Backwards, but with EOS still last."""
    return sequence[-2::-1] + sequence[-1:]
