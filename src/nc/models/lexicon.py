"""IBM Model 1: a sparse table of p(source token | target token), the channel's cheap substitute."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from nc.text.batches import Padded

_ENTRIES = 24
_PASSES = 8


@dataclass(frozen=True, eq=False)
class Lexicon:
    """The likeliest source tokens of each target token. EOS plays the model's NULL word."""

    ids: Tensor  # [V, entries]
    probs: Tensor  # [V, entries]

    def to(self, device: torch.device) -> "Lexicon":
        return Lexicon(self.ids.to(device), self.probs.to(device))

    @classmethod
    def fit(cls, batches: Sequence[tuple[Padded, Padded]], target_size: int) -> "Lexicon":
        """Expectation maximisation over batches of (source, target)."""
        keys, tokens, counted = [], [], 0
        for source, target in batches:
            # One link for each source token and each target token of its sentence.
            linked = source.mask[:, :, None] & target.mask[:, None, :]
            numbers = counted + torch.arange(source.ids.numel()).view_as(source.ids)
            keys.append((target.ids[:, None, :] << 32 | source.ids[:, :, None])[linked])
            tokens.append(numbers[:, :, None].expand_as(linked)[linked])
            counted += source.ids.numel()
        pairs, link_pair = torch.cat(keys).unique(return_inverse=True)
        link_token = torch.cat(tokens)
        pair_target = pairs >> 32

        probs = torch.ones(len(pairs), dtype=torch.float64)
        for _ in range(_PASSES):
            share = probs[link_pair]
            share /= link_token.bincount(share)[link_token]
            counts = link_pair.bincount(share)
            probs = counts / pair_target.bincount(counts)[pair_target]

        return cls._of_pairs(pair_target, pairs & 0xFFFFFFFF, probs, target_size)

    def inverted(self, source_size: int) -> "Lexicon":
        """The other direction's, by Bayes' rule. Ids are by frequency, which gives the prior."""
        ids, probs = self.ids.cpu(), self.probs.cpu()
        targets = torch.arange(len(ids))[:, None].expand_as(ids)
        sources, targets, joint = (one[probs > 0] for one in (ids, targets, probs / (targets + 2)))
        inverted = joint / sources.bincount(joint)[sources]
        return self._of_pairs(sources, targets, inverted, source_size).to(self.ids.device)

    @classmethod
    def _of_pairs(cls, targets: Tensor, sources: Tensor, probs: Tensor, size: int) -> "Lexicon":
        """The table of each target's likeliest pairs."""
        order = probs.argsort(descending=True, stable=True)
        order = order[targets[order].argsort(stable=True)]
        rank = torch.arange(len(order)) - torch.searchsorted(targets[order], targets[order])
        kept, place = order[rank < _ENTRIES], rank[rank < _ENTRIES]
        lexicon = cls(*(torch.zeros(size, _ENTRIES, dtype=t) for t in (torch.long, torch.float32)))
        lexicon.ids[targets[kept], place] = sources[kept]
        lexicon.probs[targets[kept], place] = probs[kept].float()
        return lexicon

    def blended(self, other: "Lexicon") -> "Lexicon":
        """The mean of the two, or just the one that knows a token."""
        ids = torch.cat([self.ids, other.ids], 1)
        probs = torch.cat([self.probs, other.probs], 1)
        probs /= (1 + (self.probs.any(1) & other.probs.any(1)))[:, None]
        same = ids[:, :, None] == ids[:, None]
        sums = (same * probs[:, None]).sum(2).masked_fill(same.tril(-1).any(2), 0)
        best, places = sums.topk(_ENTRIES)
        return Lexicon(ids.gather(1, places), best)
