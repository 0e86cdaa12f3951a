"""A job: what its steps share, and carrying a list of them out. What is done is not done again."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from nc.backends import Backend, ranks
from nc.errors import Error
from nc.storage.files import exclusive
from nc.system.api import System
from nc.system.config import SystemConfig
from nc.training.recipe import Recipe
from nc.workflows.plan import Allowance, Cost, announce, check_budget, in_time, planned
from nc.workflows.texts import Texts
from nc.workflows.workspace import Workspace

log = logging.getLogger(__name__)


class Step(Protocol):
    def cost(self, job: "Job") -> Cost:
        """Asked before any step has run."""

    def run(self, job: "Job", allowance: Allowance) -> None: ...


@dataclass(frozen=True)
class Request:
    """What the user asked for."""

    recipe: Recipe
    out: Path
    backend: Backend
    overrides: Mapping[str, Any]  # of the recipe's settings
    minutes: float | None
    glossary: Mapping[str, str] = field(default_factory=dict)
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        check_budget(self.minutes, "steps" in self.overrides)

    def read_original(self, folder: Path) -> SystemConfig:
        """The system that a new one is made from, with full paths."""
        if self.out.resolve() == folder.resolve():
            raise Error("--out has to be another folder than --system, which stays as it is")
        if not (config := SystemConfig.read(folder).anywhere(folder)).models.direct:
            raise Error(f"{folder} has no direct model")
        return config

    def load(self, config: SystemConfig) -> System:
        return System.load(config, self.backend.device, threads=self.backend.threads)


@dataclass
class Job:
    request: Request
    work: Workspace
    texts: Texts
    config: SystemConfig  # the system that the results have to beat, with full paths
    # The models that each stage offers that system, by their roles.
    offers: dict[str, dict[str, Any]] = field(default_factory=dict)
    is_too_weak: bool = False  # to back-translate or tune with

    def carry_out(self, steps: Sequence[Step]) -> None:
        """All ranks share each step but the last, which chooses and publishes."""
        request, work = self.request, self.work
        inputs = self.texts.fingerprint, steps, request.recipe, request.overrides, request.minutes
        stored = work.remembered(
            "plan", inputs, lambda: planned([one.cost(self) for one in steps], request.minutes)
        )
        announce(plan := [Allowance(*one) for one in stored], bool(request.minutes))
        log.info("%s", self.texts.report())

        def run(number: int) -> None:
            elapsed = (time.monotonic() - request.started) / 60
            own = work.remembered("minutes", (plan, number), lambda: in_time(plan, number, elapsed))
            steps[number].run(self, Allowance(*own))

        turn = exclusive(work.folder / "job.lock", f"another run is making {work.system}")
        with turn if ranks.rank() == 0 else nullcontext():
            with ranks.connected(request.backend.device):
                for number in range(len(steps) - 1):
                    run(number)
            if ranks.rank() == 0:
                run(len(steps) - 1)
