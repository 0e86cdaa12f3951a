"""One batched beam search: plain, with partial scorers, or the paper's exact two-step search."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from nc.backends.plain import Backend, Step
from nc.errors import not_a_number
from nc.models.ops import top_k
from nc.search.constraints import NEVER, Constraints
from nc.search.protocols import (
    FollowsBeams,
    FullScorer,
    PartialScorer,
    PrefixRescorer,
    SearchWeights,
)
from nc.search.sampling import Sampler
from nc.text.vocabulary import EOS


@dataclass(frozen=True)
class Rules:
    weights: SearchWeights
    beams: int  # k1
    fan_out: int  # k2
    finished: int  # the most hypotheses to finish: k1 or more
    never_emitted: Tensor
    blank: Tensor  # tokens that spell nothing
    tag: int | None = None  # the token that has to come first, to name the language


@dataclass(frozen=True)
class Scorers:
    direct: FullScorer
    partial: Mapping[str, PartialScorer] = field(default_factory=dict)
    rescorers: Mapping[str, PrefixRescorer] = field(default_factory=dict)
    constraints: Constraints | None = None
    sampler: Sampler | None = None

    @property
    def names(self) -> list[str]:
        return ["direct", *self.partial, *self.rescorers]

    @property
    def followers(self) -> list[FollowsBeams]:
        return [
            self.direct,
            *self.partial.values(),
            *filter(None, [self.constraints, self.sampler]),
        ]


class Finished(NamedTuple):
    """Each sentence's best ended hypotheses. Unused places have the score -inf."""

    scores: Tensor  # [B, n]
    tokens: Tensor  # [B, n, T], padded with EOS
    log_probs: Tensor  # [B, n, scorers]


class _Live(NamedTuple):
    """The sentences still in the batch. Steps change these tensors in place."""

    numbers: Tensor  # [B]
    source_lengths: Tensor  # [B, 1]
    limits: Tensor  # [B, 1]: the most tokens before EOS
    tokens: Tensor  # [B, K, T]
    log_probs: Tensor  # [B, K, scorers]. A dead beam's direct one is -inf.
    is_blank: Tensor  # [B, K]
    ended: Tensor  # [B]
    done: Tensor  # [B]


def length_limit(source_length: int | Tensor) -> int | Tensor:
    """The most tokens before EOS."""
    return 2 * source_length + 10


class BeamSearch:
    def __init__(
        self, scorers: Scorers, rules: Rules, source_mask: Tensor, backend: Backend
    ) -> None:
        self._scorers, self._rules, self._backend = scorers, rules, backend
        self._device = device = source_mask.device
        sentences, beams, names = len(source_mask), rules.beams, len(scorers.names)
        source_lengths = source_mask.sum(1, keepdim=True).float()
        given = scorers.constraints.prefix_lengths if scorers.constraints else 0
        self._max_steps = int(length_limit(source_mask.shape[1])) + 1
        self._max_steps += int(given.max()) if isinstance(given, Tensor) else 0
        self._position = torch.zeros(1, dtype=torch.long, device=device)
        self._saw_nan = torch.zeros(names, dtype=torch.bool, device=device)
        self._steps_taken = 0
        self._is_plain = names == 1 and not scorers.constraints

        log_probs = torch.zeros(sentences, beams, names, dtype=torch.float32, device=device)
        log_probs[:, 1:, 0] = NEVER  # all beams start alike, so only one is alive
        self._live = _Live(
            numbers=torch.arange(sentences, device=device),
            source_lengths=source_lengths,
            limits=torch.as_tensor(length_limit(source_lengths) + given),
            tokens=self._position.new_full((sentences, beams, self._max_steps), EOS),
            log_probs=log_probs,
            is_blank=source_mask.new_ones(sentences, beams),
            ended=self._position.new_zeros(sentences),
            done=source_mask.new_zeros(sentences),
        )
        kept = rules.finished
        self._finished = Finished(
            log_probs.new_full((sentences, kept), NEVER),
            self._position.new_full((sentences, kept, self._max_steps), EOS),
            log_probs.new_zeros(sentences, kept, names),
        )
        self._results = Finished(*map(torch.empty_like, self._finished))

    def run(self, record: Callable[[Step], Step] | None = None) -> Finished:
        """With `record`, one step is replayed, and finished sentences stay in the batch."""
        step, read = self._step, self._backend.reader()
        for taken in range(self._max_steps):
            self._steps_taken = taken
            if not record:
                self._reserve(1)
                step()
            elif taken == 0:
                self._reserve(self._max_steps)
                step = record(step)
            else:
                step()
            if (done := read(self._live.done)) is None:
                continue
            if (count := int(done.sum())) == len(done):
                break
            # Dropping copies the caches, so wait until it is worth it.
            if not record and count > (0 if self._scorers.rescorers else len(done) // 6):
                self._select((~done).nonzero()[:, 0].to(self._device, non_blocking=True))
                read = self._backend.reader()
        self._store_results()
        for name, saw_nan in zip(self._scorers.names, self._saw_nan.tolist(), strict=True):
            if saw_nan:
                raise not_a_number(name)
        return self._results

    def _step(self) -> None:
        live, beams = self._live, self._rules.beams
        parents, tokens, totals = self._candidates()  # each [B, n]
        length = (self._position + 1).float()
        if self._scorers.rescorers:
            totals |= self._rescored_totals(parents, tokens, totals, length)
        log_probs = torch.stack(list(totals.values()), dim=-1)
        self._saw_nan |= log_probs.isnan().flatten(0, 1).any(0)
        scores = self._rules.weights.prefix_score(totals, live.source_lengths, length)

        # Each beam offers EOS at most once, so the best 2K hold K candidates that go on.
        constraints = self._scorers.constraints
        priorities = constraints.priorities(scores, parents, tokens) if constraints else scores
        if not self._is_plain:  # the direct model's own come as just those, in order
            priorities, best = priorities.topk(min(2 * beams, scores.shape[1]))
            parents, tokens, log_probs = (_take(one, best) for one in (parents, tokens, log_probs))
            scores = _take(scores, best) if constraints else priorities
        ends = tokens == EOS
        if not self._backend.ops.reads_values or ends.any():
            ended = scores.where(ends, NEVER)[:, :beams]
            self._keep_ended(
                ended, _take(live.tokens, parents[:, :beams]), log_probs[:, :beams], length
            )

        priorities, best = priorities.masked_fill(ends, NEVER).topk(beams)
        self._advance(_take(parents, best), _take(tokens, best), _take(log_probs, best))
        live.log_probs[..., 0].masked_fill_(priorities == NEVER, NEVER)
        leader = scores.masked_fill(ends, NEVER).amax(1) if constraints else priorities[:, 0]
        live.done.logical_or_(self._is_done(leader, length))

    def _is_done(self, leader: Tensor, length: Tensor) -> Tensor:
        """More than K are worth a step only while the leading beam would be among the K best."""
        rules = self._rules
        to_beat = self._finished.scores[:, rules.beams - 1]
        may_place = leader / length**rules.weights.lenpen > to_beat
        return (self._live.ended >= rules.finished) | ~may_place

    def _candidates(self) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        """Parent beams, tokens, and the totals of the direct model and the partial scorers."""
        direct = self._extended_totals()
        sentences, beams, vocabulary_size = direct.shape
        if self._scorers.sampler:
            self._scorers.sampler.draw(direct)
        if self._is_plain:
            # Nothing will reorder the candidates, so only the best of all beams together matter.
            best, flat = top_k(direct.flatten(1), 2 * beams)
            return flat // vocabulary_size, flat % vocabulary_size, {"direct": best}
        if constraints := self._scorers.constraints:
            required = constraints.restrict(direct, self._live.limits - self._position)
            best, tokens = top_k(direct, self._rules.fan_out)
            best, tokens = (
                torch.cat([best, required], 2),
                torch.cat([tokens, constraints.required], 2),
            )
        else:
            best, tokens = top_k(direct, self._rules.fan_out)
        totals = {"direct": best.flatten(1)}
        for column, (name, scorer) in enumerate(self._scorers.partial.items(), 1):
            totals[name] = scorer.totals(tokens, self._live.log_probs[..., column]).flatten(1)
        parents = torch.arange(tokens[0].numel(), device=self._device) // tokens.shape[2]
        return parents.expand(sentences, -1), tokens.flatten(1), totals

    def _extended_totals(self) -> Tensor:
        """The direct model's total for each beam and next token, and -inf for what is barred."""
        live, rules = self._live, self._rules
        log_probs = self._scorers.direct.log_probs()
        so_far = live.log_probs[..., 0]
        tagged = None if rules.tag is None else log_probs[..., rules.tag] + so_far
        # EOS has to follow some text, and one token of space is enough to open with.
        ending = (log_probs[..., EOS] + so_far).masked_fill_(live.is_blank, NEVER)
        no_more_space = (live.is_blank & (self._position > (rules.tag is not None)))[..., None]
        log_probs[..., rules.blank] = log_probs[..., rules.blank].masked_fill_(no_more_space, NEVER)
        at_limit = self._position >= live.limits
        log_probs += so_far.masked_fill(at_limit, NEVER)[..., None]
        log_probs[..., EOS] = ending
        log_probs.index_fill_(-1, rules.never_emitted, NEVER)
        if tagged is not None:
            log_probs.masked_fill_(self._position == 0, NEVER)
            log_probs[..., rules.tag] = tagged.masked_fill_(self._position > 0, NEVER)
        return log_probs

    def _rescored_totals(
        self, parents: Tensor, tokens: Tensor, known: dict[str, Tensor], length: Tensor
    ) -> dict[str, Tensor]:
        """Totals for every candidate that could be kept, and -inf for the rest.

        Log-probabilities are at most 0, so a score without the rescorers' terms is an upper bound.
        Once K candidates that go on are scored, one whose bound is under them all can't matter.
        """
        live, weights = self._live, self._rules.weights
        bounds = weights.prefix_score(known, live.source_lengths, length)
        bounds = bounds.masked_fill(live.done[:, None], NEVER)
        totals = {name: torch.full_like(bounds, NEVER) for name in self._scorers.rescorers}

        def score(rows: Tensor, columns: Tensor, slack: Tensor | None = None) -> None:
            prefixes = live.tokens[rows, parents[rows, columns], : self._steps_taken + 1]
            prefixes[:, -1] = tokens[rows, columns]
            for name, scorer in self._scorers.rescorers.items():
                floors = None
                if slack is not None:
                    factor = weights.factor(name, live.source_lengths[rows, 0], length)
                    floors = -slack[rows, columns] / factor
                totals[name][rows, columns] = scorer(live.numbers[rows], prefixes, floors)

        if self._scorers.constraints:  # then a candidate may be kept however low its score
            score(*(bounds > NEVER).nonzero(as_tuple=True))
            return totals
        goes_on = tokens != EOS
        leaders = bounds.where(goes_on, NEVER).topk(self._rules.beams).indices
        rows = torch.arange(len(leaders), device=self._device)[:, None].expand_as(leaders)
        score(rows.flatten(), leaders.flatten())
        scores = weights.prefix_score(known | totals, live.source_lengths, length)
        worst = scores.where(goes_on, NEVER).gather(1, leaders).amin(1, keepdim=True)
        rows, columns = (bounds > worst).scatter_(1, leaders, False).nonzero(as_tuple=True)
        if len(rows):
            score(rows, columns, slack=bounds - worst)
        return totals

    def _keep_ended(
        self, scores: Tensor, tokens: Tensor, log_probs: Tensor, length: Tensor
    ) -> None:
        """Merge this step's ended candidates into the finished ones."""
        live, rules = self._live, self._rules
        scores = scores.masked_fill_(live.done[:, None], NEVER) / length**rules.weights.lenpen
        live.ended.add_((scores > NEVER).sum(1))
        pairs = zip(self._finished, (scores, tokens, log_probs), strict=True)
        merged = [torch.cat(pair, dim=1) for pair in pairs]
        best = merged[0].topk(rules.finished).indices
        for kept, candidates in zip(self._finished, merged, strict=True):
            kept.copy_(_take(candidates, best))

    def _advance(self, parents: Tensor, tokens: Tensor, log_probs: Tensor) -> None:
        live = self._live
        live.tokens.copy_(_take(live.tokens, parents))
        live.tokens.index_copy_(2, self._position, tokens[..., None])
        live.log_probs.copy_(log_probs)
        is_blank = (tokens[..., None] == self._rules.blank).any(-1)
        live.is_blank.copy_(_take(live.is_blank, parents) & is_blank)
        self._position += 1
        for follower in self._scorers.followers:
            follower.advance(parents, tokens)

    def _reserve(self, steps: int) -> None:
        for follower in self._scorers.followers:
            follower.reserve(steps)

    def _select(self, sentences: Tensor) -> None:
        self._store_results()
        self._live = _Live(*(state[sentences] for state in self._live))
        self._finished = Finished(*(state[sentences] for state in self._finished))
        for follower in self._scorers.followers:
            follower.select(sentences)

    def _store_results(self) -> None:
        for results, finished in zip(self._results, self._finished, strict=True):
            results[self._live.numbers] = finished


def _take(values: Tensor, places: Tensor) -> Tensor:
    """`values` [B, n] or [B, n, m] at each sentence's `places` [B, k]."""
    if values.dim() == 3:
        places = places[..., None].expand(-1, -1, values.shape[2])
    return values.gather(1, places)
