"""Scorers for the exact search that have to read each prefix from scratch."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from nc.models.network import Transformer
from nc.search.hypothesis import Pair, Segment
from nc.search.protocols import SentenceScorer
from nc.search.scorers import tokens_at_once
from nc.text.batches import Padded
from nc.text.vocabulary import EOS, Vocabulary


class ChannelScorer:
    """log p(x | prefix and EOS), by a channel model that reads the direct model's tokens."""

    def __init__(self, network: Transformer, sources: Padded) -> None:
        self._network, self._sources = network, sources

    def __call__(self, sentences: Tensor, prefixes: Tensor) -> Tensor:
        is_open = prefixes[:, -1:] != EOS
        mask = F.pad(is_open, (prefixes.shape[1], 0), value=True)
        closed = Padded(F.pad(prefixes, (0, 1), value=EOS), mask)
        longest = max(closed.ids.shape[1], self._sources.ids.shape[1])
        rows = max(1, tokens_at_once(prefixes.device) // longest)
        chunks = [slice(start, start + rows) for start in range(0, len(prefixes), rows)]
        scored = (
            self._network.token_log_probs(closed.rows(chunk), self._sources.rows(sentences[chunk]))
            for chunk in chunks
        )
        return torch.cat([log_probs.sum(1) for log_probs in scored])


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

    def __call__(self, sentences: Tensor, prefixes: Tensor) -> Tensor:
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
