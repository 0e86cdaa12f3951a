"""How long a job will take, or how a budget is shared out, from the speed of a few updates."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from nc.errors import Error

log = logging.getLogger(__name__)

_FIXED_MINUTES = 0.2  # starting, preparing, loading and saving
_LEAST_FOR_TRAINING = 0.2  # of a budget
_MOST_MINUTES = 10**6


class TrainingCost(NamedTuple):
    label: str
    minutes: float  # if every run takes all its updates
    share: float  # of what a budget leaves for training, relative to the other trainings
    seconds_a_line: float


class DecodingCost(NamedTuple):
    label: str  # with {} for its lines
    lines: int  # that it would like
    fewest: int
    share: float  # of a budget, at most
    passes: float  # what a line costs, in lines of training. Measured on two CPU cores
    least_seconds: float  # for a line: the host takes them, however fast a GPU is


Cost = TrainingCost | DecodingCost


class Allowance(NamedTuple):
    """What a step gets."""

    label: str
    minutes: float
    lines: int | None = None  # None for a training


def planned(costs: Sequence[Cost], budget: float | None) -> list[Allowance]:
    trainings = {i: one for i, one in enumerate(costs) if isinstance(one, TrainingCost)}
    seconds_a_line, plan = trainings[max(trainings)].seconds_a_line, {}
    for i, one in enumerate(costs):
        if isinstance(one, DecodingCost):
            each = max(one.passes * seconds_a_line, one.least_seconds) / 60
            affordable = int(budget * one.share / each) if budget else one.lines
            lines = min(one.lines, max(affordable, one.fewest))
            minutes = lines * each + _FIXED_MINUTES * (i == len(costs) - 1)
            plan[i] = Allowance(one.label.format(f"{lines:,}"), minutes, lines)
    spent, shares = sum(one.minutes for one in plan.values()), [c.share for c in trainings.values()]
    left = budget and max(budget - spent, _LEAST_FOR_TRAINING * budget)
    for i, one in trainings.items():
        plan[i] = Allowance(one.label, left * one.share / sum(shares) if left else one.minutes)
    return [plan[i] for i in range(len(costs))]


def in_time(plan: Sequence[Allowance], number: int, elapsed: float) -> Allowance:
    """A step's allowance. The last training makes up for a late start, with half of its own."""
    own = plan[number]
    if own.lines is not None or any(one.lines is None for one in plan[number + 1 :]):
        return own
    late = max(0, elapsed - sum(one.minutes for one in plan[:number]))
    return own._replace(minutes=max(own.minutes / 2, own.minutes - late))


def announce(plan: Sequence[Allowance], has_budget: bool) -> None:
    total = duration(sum(one.minutes for one in plan))
    advice = "" if has_budget else " (--minutes sets another time)"
    rows = "".join(f"\n{duration(one.minutes):>9}  {one.label}" for one in plan)
    log.info("the plan takes about %s%s:%s", total, advice, rows)


def check_budget(minutes: float | None, has_steps: bool) -> None:
    if minutes is not None and not 0 < minutes < _MOST_MINUTES:
        raise Error("`minutes=` must be above 0")
    if minutes and has_steps:
        raise Error("give `minutes=` or `steps=`, and not both")


def duration(minutes: float) -> str:
    if minutes < 1.5:
        return f"{max(1, round(60 * minutes))} s"
    return f"{minutes:.0f} min" if minutes < 150 else f"{minutes / 60:.1f} h"
