"""One step of beam search: plain, with partial scorers, or the paper's exact two-step search.

A step makes a new state of the last one and does nothing else, so a backend can compile it.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from nc.backends.plain import Backend
from nc.models.ops import take, top_k
from nc.models.packing import Packing
from nc.search.constraints import Constraints
from nc.search.logit_mask import NEVER, Phase
from nc.search.protocols import Candidates, FullScorer, PartialScorer
from nc.search.rescoring import Rescoring
from nc.search.rules import Rules
from nc.search.sampling import Sampler
from nc.text.vocabulary import EOS

_FEW_BEAMS = 12  # for more, finding each one's best tokens costs more than finding the best of all


class Scorers(NamedTuple):
    direct: FullScorer
    partial: dict[str, PartialScorer]
    rescoring: Rescoring | None = None
    constraints: Constraints | None = None
    sampler: Sampler | None = None

    @property
    def names(self) -> list[str]:
        return ["direct", *self.partial, *(self.rescoring.scorers if self.rescoring else ())]

    @property
    def is_plain(self) -> bool:
        return not (self.partial or self.rescoring or self.constraints)

    def advance(self, parents: Tensor, tokens: Tensor) -> Self:
        return self._replace(
            direct=self.direct.advance(parents, tokens),
            partial={name: one.advance(parents, tokens) for name, one in self.partial.items()},
            rescoring=self.rescoring and self.rescoring.advance(parents, tokens),
            constraints=self.constraints and self.constraints.advance(parents, tokens),
            sampler=self.sampler and self.sampler.advance(parents, tokens),
        )


class Finished(NamedTuple):
    """Each sentence's best ended hypotheses. Unused places have the score -inf."""

    scores: Tensor  # [B, n]
    tokens: Tensor  # [B, n, T]: without their EOS, and padded with EOS on the left
    log_probs: Tensor  # [B, n, scorers]


class BeamSearch(NamedTuple):
    """The sentences that are still in a batch."""

    rules: Rules
    scorers: Scorers
    numbers: Tensor  # [B]
    source_lengths: Tensor  # [B, 1]
    limits: Tensor  # [B, 1]: the most tokens before EOS
    length: Tensor  # [B, 1]: of the next step's candidates
    tokens: Tensor  # [B, K, T], padded with EOS on the left
    log_probs: Tensor  # [B, K, scorers]. A dead beam's direct one is -inf.
    phases: Tensor  # [B, K], in the logit mask
    finished: Finished
    ended: Tensor  # [B]
    goes_on: Tensor  # [B]
    checksums: Tensor  # [B, scorers]: NaN once a scorer has given one

    @classmethod
    def start(cls, rules: Rules, scorers: Scorers, source_mask: Tensor, steps: int) -> Self:
        sentences, beams, names = len(source_mask), rules.beams, len(scorers.names)
        source_lengths = source_mask.sum(1, keepdim=True).float()
        given = scorers.constraints.prefix_lengths if scorers.constraints else 0
        numbers = torch.arange(sentences, device=source_mask.device)
        log_probs = source_lengths.new_zeros(sentences, beams, names)
        log_probs[:, 1:, 0] = NEVER  # all beams start alike, so only one is alive
        return cls(
            rules,
            scorers,
            numbers,
            source_lengths,
            limits=torch.as_tensor(length_limit(source_lengths) + given),
            length=torch.ones_like(source_lengths),
            tokens=numbers.new_full((sentences, beams, steps), EOS),
            log_probs=log_probs,
            phases=numbers.new_full((sentences, beams), rules.logit_mask.first),
            finished=Finished(
                log_probs.new_full((sentences, rules.finished), NEVER),
                numbers.new_full((sentences, rules.finished, steps), EOS),
                log_probs.new_zeros(sentences, rules.finished, names),
            ),
            ended=torch.zeros_like(numbers),
            goes_on=source_mask.new_ones(sentences),
            checksums=log_probs.new_zeros(sentences, names),
        )

    def step(self, backend: Backend) -> Self:
        rules, beams, constraints = self.rules, self.rules.beams, self.scorers.constraints
        packing = backend.packing(self.log_probs[..., 0] != NEVER)
        candidates, scorers = self._candidates(packing)
        parents, tokens, totals = candidates
        if scorers.rescoring:  # under constraints, a candidate may be kept however low its score
            batch = self.source_lengths, not constraints
            totals = totals | scorers.rescoring.totals(candidates, rules.weights, *batch)
        log_probs = torch.cat([total[..., None] for total in totals.values()], -1)
        checksums = self.checksums + log_probs.sum(1)
        penalty = self.length**rules.weights.lenpen
        scores = rules.weights.prefix_score(totals, self.source_lengths, self.length) / penalty
        priorities = constraints.priorities(scores, parents, tokens) if constraints else scores

        ends = tokens == EOS
        best = priorities.topk(beams).indices
        ending = take(torch.where(ends, scores, NEVER), best)
        finished = self._with_ended(ending, take(parents, best), take(log_probs, best))
        ended = self.ended + (ending > NEVER).sum(1)

        scores = scores.masked_fill(ends, NEVER)
        best = (priorities.masked_fill(ends, NEVER) if constraints else scores).topk(beams).indices
        parents, tokens, scores = take(parents, best), take(tokens, best), take(scores, best)
        is_alive = self._survivors(scores, finished.scores, ended)
        return self._replace(
            scorers=scorers.advance(parents, tokens),
            length=self.length + 1,
            tokens=torch.cat([take(self.tokens, parents)[..., 1:], tokens[..., None]], -1),
            log_probs=torch.where(is_alive[..., None], take(log_probs, best), NEVER),
            phases=rules.logit_mask.after(take(self.phases, parents), tokens),
            finished=finished,
            ended=ended,
            goes_on=is_alive.any(1),
            checksums=checksums,
        )

    def _survivors(self, scores: Tensor, finished: Tensor, ended: Tensor) -> Tensor:
        """Which beams are worth a step."""
        rules, leader = self.rules, scores.amax(1)[:, None]
        # More than K are worth finishing only while the leading beam would be among the K best.
        goes_on = (leader > finished[:, rules.beams - 1, None]) & (ended < rules.finished)[:, None]
        if not rules.margins:
            return goes_on & (scores > NEVER)
        unit = rules.unit(self.source_lengths, self.length)
        goes_on = goes_on & (leader > finished[:, :1] - rules.margins.finished * unit)
        return goes_on & (scores > leader - rules.margins.beam * unit)

    def _candidates(self, packing: Packing) -> tuple[Candidates, Scorers]:
        """With the totals of the direct model and the partial scorers, which have now read on."""
        rules, scorers, so_far = self.rules, self.scorers, self.log_probs[..., :1]
        log_probs, direct = scorers.direct.log_probs(packing)
        phases = self.phases.masked_fill(self.length > self.limits, Phase.AT_LIMIT.value)
        phases = packing.pack(phases)
        if scorers.is_plain and rules.beams > _FEW_BEAMS:
            # Nothing will reorder the candidates. Each beam offers EOS once at most, so the best
            # 2K of all beams together hold K that go on.
            log_probs += rules.logit_mask.penalties(phases)
            best, flat = top_k((packing.unpack(log_probs) + so_far).flatten(1), 2 * rules.beams)
            size = rules.logit_mask.size
            found = Candidates(flat // size, flat % size, {"direct": best})
            return found, scorers._replace(direct=direct)
        best, tokens = map(packing.unpack, self._offers(log_probs, phases, packing))
        totals, partial = {"direct": best + so_far}, {}
        for column, (name, scorer) in enumerate(scorers.partial.items(), 1):
            totals[name], partial[name] = scorer.totals(
                packing, tokens, self.log_probs[..., column]
            )
        offered = tokens.flatten(1)
        parents = torch.arange(offered.shape[1], device=tokens.device) // tokens.shape[2]
        totals = {name: total.flatten(1) for name, total in totals.items()}
        found = Candidates(parents.expand_as(offered), offered, totals)
        return found, scorers._replace(direct=direct, partial=partial)

    def _offers(self, log_probs: Tensor, phases: Tensor, packing: Packing) -> tuple[Tensor, Tensor]:
        """Each beam's next tokens [R, n], after their log-probabilities."""
        rules, scorers = self.rules, self.scorers
        constraints = scorers.constraints
        if not (scorers.sampler or scorers.rescoring or constraints):
            count = rules.beams + 1 if scorers.is_plain else rules.fan_out
            return rules.logit_mask.best(log_probs, phases, count)
        log_probs += rules.logit_mask.penalties(phases)
        if not constraints:
            sampler = scorers.sampler
            return sampler.draw(log_probs, packing) if sampler else top_k(log_probs, rules.fan_out)
        steps_left = self.limits + 1 - self.length
        log_probs, of_required = constraints.restrict(log_probs, packing, steps_left)
        required = packing.pack(constraints.required)
        if scorers.sampler:
            return scorers.sampler.draw(log_probs.scatter(1, required, of_required), packing)
        best, tokens = top_k(log_probs, rules.fan_out)
        return torch.cat([best, of_required], 1), torch.cat([tokens, required], 1)

    def _with_ended(self, scores: Tensor, parents: Tensor, log_probs: Tensor) -> Finished:
        """The best of the finished hypotheses and this step's ended candidates."""
        pairs = zip(self.finished, (scores, take(self.tokens, parents), log_probs), strict=True)
        scores, tokens, log_probs = (torch.cat(pair, 1) for pair in pairs)
        scores, best = scores.topk(self.rules.finished)
        return Finished(scores, take(tokens, best), take(log_probs, best))


def length_limit(source_length: int | Tensor) -> int | Tensor:
    """The most tokens before EOS."""
    return 2 * source_length + 10
