"""How long a job will take, or how a budget is shared out, from the speed of a few updates."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

from nc.errors import Error
from nc.workflows.schedule import duration

log = logging.getLogger(__name__)

# What a token costs in each job, in tokens of training. Measured on two CPU cores.
_BACK_TRANSLATING, _CHOOSING = 1.3, 90.0
_LEAST_SECONDS = 0.00025, 0.015  # for a line in each. The host takes them, however fast a GPU is
_MOST_FOR_BACK_TRANSLATING, _MOST_FOR_CHOOSING = 0.15, 0.25  # of a budget
_TUNING_LINES = 100, 3000
_FIXED_MINUTES = 0.2  # starting, preparing, loading and saving
_MOST_MINUTES = 10**6


@dataclass(frozen=True)
class Plan:
    minutes: dict[str, float]  # by stage
    valid_lines: int
    back_translated_lines: int
    is_budget: bool

    @classmethod
    def make(
        cls,
        training: Mapping[str, float],
        tokens_a_minute: float,
        tokens_a_line: float,
        valid_lines: int,
        synthetic_lines: int,
        budget: float | None,
    ) -> "Plan":
        """`training` has each phase's minutes, or with a `budget` its share of what is left."""
        to_translate, to_choose = (  # minutes a line
            max(cost * tokens_a_line / tokens_a_minute, least / 60)
            for cost, least in zip((_BACK_TRANSLATING, _CHOOSING), _LEAST_SECONDS, strict=True)
        )
        valid_lines = min(valid_lines, _TUNING_LINES[1])
        if budget:
            affordable = int(budget * _MOST_FOR_CHOOSING / to_choose)
            valid_lines = min(valid_lines, max(affordable, _TUNING_LINES[0]))
            affordable = int(budget * _MOST_FOR_BACK_TRANSLATING / to_translate)
            synthetic_lines = min(synthetic_lines, max(affordable, 1))
        translating, choosing = synthetic_lines * to_translate, valid_lines * to_choose
        if budget:
            if (left := budget - translating - choosing - _FIXED_MINUTES) < budget / 5:
                least = 1.6 * (choosing + _FIXED_MINUTES)
                raise Error(f"`minutes=` is too few for these models: give at least {least:.1f}")
            training = {
                name: left * share / sum(training.values()) for name, share in training.items()
            }
        minutes = dict(training)
        if synthetic_lines:
            *before, last = minutes.items()
            minutes = dict(
                [*before, (f"back-translate {synthetic_lines:,} lines", translating), last]
            )
        minutes[f"choose and tune on {valid_lines:,} pairs"] = choosing + _FIXED_MINUTES
        return cls(minutes, valid_lines, synthetic_lines, bool(budget))

    def of(self, phase: str, elapsed: float) -> float | None:
        """The minutes that a phase has to keep to, if any. The last makes up for a late start."""
        if not self.is_budget:
            return None
        *before, last, _ = self.minutes
        late = max(0, elapsed - sum(self.minutes[name] for name in before)) if phase == last else 0
        return max(self.minutes[phase] / 2, self.minutes[phase] - late)

    def announce(self) -> None:
        total = duration(sum(self.minutes.values()))
        advice = "" if self.is_budget else " (--minutes sets another time)"
        stages = "".join(f"\n{duration(m):>9}  {name}" for name, m in self.minutes.items())
        log.info("the plan takes about %s%s:%s", total, advice, stages)


def check_budget(minutes: float | None, has_steps: bool) -> None:
    if minutes is not None and not 0 < minutes < _MOST_MINUTES:
        raise Error("`minutes=` must be above 0")
    if minutes and has_steps:
        raise Error("give `minutes=` or `steps=`, and not both")
