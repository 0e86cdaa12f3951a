"""Scorers for the exact search, which have to read each prefix from scratch."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nc.backends import Backend
from nc.models.network import Transformer
from nc.models.softmax import FullSoftmax
from nc.scoring.scorer import Scorer
from nc.text.batches import Padded
from nc.text.sentences import Pairs, Sentences
from nc.text.vocabulary import EOS, Vocabulary

_COMMON_SHARE = 8  # the commonest eighth of a vocabulary holds most of the probability
_ROUNDING = 0.01


class ChannelRescorer:
    """log p(x | prefix and EOS), by a channel model that reads the direct model's tokens."""

    def __init__(self, network: Transformer, sources: Padded, backend: Backend) -> None:
        self._network, self._sources, self._backend = network, sources.to(backend.device), backend

    def __call__(self, sentences: Tensor, prefixes: Tensor, floors: Tensor | None) -> Tensor:
        is_open = prefixes[:, -1:] != EOS
        mask = F.pad(is_open, (prefixes.shape[1], 0), value=True)
        closed = Padded(F.pad(prefixes, (0, 1), value=EOS), mask)
        longest = max(closed.ids.shape[1], self._sources.ids.shape[1])
        rows = max(1, self._backend.tokens_at_once // longest)
        totals = []
        for chunk in (slice(start, start + rows) for start in range(0, len(prefixes), rows)):
            read, source = closed.rows(chunk), self._sources.rows(sentences[chunk])
            if self._backend.ops.reads_values:
                totals.append(
                    self._frugally(read, source, None if floors is None else floors[chunk])
                )
            else:
                totals.append(self._backend.score(self._network, read, source).sum(1))
        return torch.cat(totals) if totals else prefixes.new_zeros(0, dtype=torch.float32)

    def _frugally(self, read: Padded, source: Padded, floors: Tensor | None) -> Tensor:
        """Without padding, and without the full softmax where a bound will do.

        Both make shapes depend on the data, which costs a CPU nothing and makes a GPU wait.
        """
        network, backend = self._network, self._backend
        longest = int(source.mask.sum(1).max())
        ids, mask = source.ids[:, :longest], source.mask[:, :longest]
        states = backend.call(network.forward, read, ids)
        hopeless = mask.new_zeros(len(ids))
        if floors is not None and isinstance(network.tokens, FullSoftmax):
            common = max(1, network.target_size // _COMMON_SHARE)
            flat = states.flatten(0, 1), ids.flatten()
            bounds = backend.call(network.tokens.pick_at_most, *flat, common)
            hopeless = bounds.view_as(ids).where(mask, 0).sum(1) < floors - _ROUNDING
        needed = mask & ~hopeless[:, None]
        log_probs = torch.zeros_like(ids, dtype=torch.float32)
        if needed.any():
            log_probs[needed] = backend.pick(network, states[needed], ids[needed])
        return log_probs.sum(1).masked_fill_(hopeless, -torch.inf)


class RetokenisingRescorer:
    """Makes any sentence scorer score prefixes, through their text."""

    def __init__(
        self, scorer: Scorer, sources: Sentences, batch: np.ndarray, vocabulary: Vocabulary
    ) -> None:
        self._scorer, self._vocabulary = scorer, vocabulary
        self._sources, self._batch = sources, batch

    def __call__(self, sentences: Tensor, prefixes: Tensor, floors: Tensor | None) -> Tensor:
        rows = prefixes.tolist()
        texts = Sentences(list(map(self._vocabulary.decode, rows)))
        owners = self._batch[sentences.tolist()]
        log_probs = self._scorer.token_log_probs(Pairs(self._sources, texts, owners))
        totals = log_probs.sums()
        if self._scorer.role != "channel":  # an open prefix has not ended
            totals -= log_probs.values[log_probs.starts[1:] - 1] * [r[-1] != EOS for r in rows]
        return torch.tensor(totals, dtype=torch.float32, device=prefixes.device)
