"""Scorers for the exact search that have to read each prefix from scratch."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from nc.devices import tokens_at_once
from nc.models.network import Transformer
from nc.models.softmax import FullSoftmax
from nc.search.hypothesis import Pair, Segment
from nc.search.protocols import SentenceScorer
from nc.text.batches import Padded
from nc.text.vocabulary import EOS, Vocabulary

_COMMON_SHARE = 8  # the commonest eighth of a vocabulary holds most of the probability
_ROUNDING = 0.01


class ChannelScorer:
    """log p(x | prefix and EOS), by a channel model that reads the direct model's tokens."""

    def __init__(self, network: Transformer, sources: Padded) -> None:
        self._network, self._sources = network, sources

    def __call__(self, sentences: Tensor, prefixes: Tensor, floors: Tensor | None) -> Tensor:
        is_open = prefixes[:, -1:] != EOS
        mask = F.pad(is_open, (prefixes.shape[1], 0), value=True)
        closed = Padded(F.pad(prefixes, (0, 1), value=EOS), mask)
        longest = max(closed.ids.shape[1], self._sources.ids.shape[1])
        rows = max(1, tokens_at_once(prefixes.device) // longest)
        totals = []
        for chunk in (slice(start, start + rows) for start in range(0, len(prefixes), rows)):
            read, source = closed.rows(chunk), self._sources.rows(sentences[chunk])
            if prefixes.is_cpu:
                totals.append(
                    self._frugally(read, source, None if floors is None else floors[chunk])
                )
            else:
                totals.append(self._network.token_log_probs(read, source).sum(1))
        return torch.cat(totals)

    def _frugally(self, read: Padded, source: Padded, floors: Tensor | None) -> Tensor:
        """Without padding, and without the full softmax where a bound will do.

        Both make shapes depend on the data, which costs a CPU nothing and makes a GPU wait.
        """
        network, longest = self._network, int(source.mask.sum(1).max())
        ids, mask = source.ids[:, :longest], source.mask[:, :longest]
        states = network(read, ids)
        hopeless = torch.zeros(len(ids), dtype=torch.bool)
        if floors is not None and isinstance(network.tokens, FullSoftmax):
            common = max(1, network.target_size // _COMMON_SHARE)
            bounds = network.tokens.pick_at_most(states.flatten(0, 1), ids.flatten(), common)
            hopeless = bounds.view_as(ids).where(mask, 0).sum(1) < floors - _ROUNDING
        needed = mask & ~hopeless[:, None]
        log_probs = torch.zeros(ids.shape)
        if needed.any():
            log_probs[needed] = network.pick(states[needed], ids[needed][:, None])[:, 0]
        return log_probs.sum(1).masked_fill_(hopeless, -torch.inf)


class RetokenisingScorer:
    """Makes any sentence scorer score prefixes, through their text."""

    def __init__(
        self,
        scorer: SentenceScorer,
        sources: Sequence[Segment],
        vocabulary: Vocabulary,
        predicts_target: bool,
    ) -> None:
        self._scorer, self._sources, self._vocabulary = scorer, sources, vocabulary
        self._predicts_target = predicts_target

    def __call__(self, sentences: Tensor, prefixes: Tensor, floors: Tensor | None) -> Tensor:
        rows = prefixes.tolist()
        pairs = [
            Pair(self._sources[sentence], Segment(self._vocabulary.decode(ids)))
            for sentence, ids in zip(sentences.tolist(), rows, strict=True)
        ]
        totals = [
            sum(log_probs[:-1] if self._predicts_target and ids[-1] != EOS else log_probs)
            for ids, log_probs in zip(rows, self._scorer.token_log_probs(pairs), strict=True)
        ]
        return torch.tensor(totals, dtype=torch.float32, device=prefixes.device)
