from dataclasses import replace
from pathlib import Path

from nc.cli.flags import DataFlags
from nc.cli.train import Minutes, TrainingFlags, print_decode_command, print_stages
from nc.system.config import SystemConfig, located
from nc.workflows import build as workflow


def adapt(
    *,
    out: Path,
    system: Path | None = None,
    minutes: Minutes = None,
    text: DataFlags = DataFlags(),
    training: TrainingFlags = TrainingFlags(),
) -> None:
    """Make a new system for a domain, of its --mono text and a small validation set.

    Pairs of the domain help too, if there are any. The same command again does only what is left.

    Parameters
    ----------
    out
        The new system's folder.
    system
        The system to start from. By default, the bundled German to English one.
    """
    backend, overrides = training.set_up()
    config = SystemConfig.read(original := located(system))
    text = replace(
        text, source_language=config.source_language, target_language=config.target_language
    )
    recipe = text.recipe(training.recipe)
    print_stages(workflow.adapt(original, recipe, out, backend, overrides, minutes))
    print_decode_command(out)
