import logging
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import torch
from cyclopts import Parameter

from nc.backends import Backend, choose_backend, ranks
from nc.cli.flags import DataFlags, Device, Flat, Threads
from nc.corpus.formats import read_glossary
from nc.models.config import Preset
from nc.system.config import SystemConfig
from nc.training.recipe import Recipe
from nc.workflows import train as workflow
from nc.workflows.job import Request

log = logging.getLogger(__name__)

KeptGlossary = Annotated[
    Path | None, Parameter(help="A file of terms that the new system will always keep to.")
]
Minutes = Annotated[float | None, Parameter(help="The time for the whole job, tuning included.")]


@Flat
@dataclass(frozen=True)
class TrainingFlags:
    recipe: Path | None = None
    """A TOML file of data and settings, or one of ours, such as train/multi30k. Flags win."""
    steps: int | None = None
    """Updates for each model. The schedule scales to them."""
    preset: Preset | None = None
    """The models' size. By default, to suit the corpus and the device."""
    seed: int | None = None
    """For the first weights, the order of the data and dropout."""
    device: Device = "auto"
    threads: Threads = None

    def set_up(self) -> tuple[Backend, dict[str, Any]]:
        """The backend, and the settings that override the recipe's."""
        backend = choose_backend(self.device, self.threads, "float32")
        torch.set_num_threads(backend.threads)
        given = {"steps": self.steps, "preset": self.preset, "seed": self.seed}
        return backend, {k: v for k, v in given.items() if v is not None}

    def request(
        self, recipe: Recipe, out: Path, minutes: float | None, glossary: Path | None
    ) -> Request:
        data = recipe.data
        terms = read_glossary(glossary, data.sides, data.encoding) if glossary else {}
        return Request(recipe, out, *self.set_up(), minutes, terms)


def train(
    model: str,
    /,
    *,
    out: Path,
    corpus: Path | None = None,
    init_from: Path | None = None,
    restart: bool = False,
    training: TrainingFlags = TrainingFlags(),
    text: DataFlags = DataFlags(),
) -> None:
    """Train one model and add it to a system. The same command again resumes.

    Parameters
    ----------
    model
        direct, channel, lm or r2l. direct-2 is a second direct model, for an ensemble.
    out
        The system's folder.
    corpus
        A folder that `prepare` wrote, in place of the text.
    init_from
        A system or a model file to adapt, or bundled.
    restart
        Set an earlier run aside, and replace its model.
    """
    backend, overrides = training.set_up()
    recipe = text.recipe(training.recipe)
    workflow.train(model, recipe, out, backend, overrides, corpus, init_from, restart)
    log.info("a new model needs new weights: run `noisy-channel tune` once all are trained")
    print_decode_command(out)


def print_decode_command(system: Path) -> None:
    if ranks.rank() == 0:
        models = SystemConfig.read(system).models
        # The interpreter by its path, unless that is the one that `python` finds.
        python = (
            "python" if shutil.which("python") == sys.executable else shlex.quote(sys.executable)
        )
        command = f"{python} -m nc.decode --system {shlex.quote(str(system))}"
        if not models.direct:
            command += "  # once it has a direct model"
        elif models.r2l:
            command += " --mode rerank"
        log.info("to translate with it:")
        print(command)
