from dataclasses import replace
from pathlib import Path

from nc.cli.flags import DataFlags
from nc.cli.train import KeptGlossary, Minutes, TrainingFlags, print_decode_command
from nc.system.config import SystemConfig, located
from nc.workflows import adapt as workflow


def adapt(
    *,
    out: Path,
    system: Path | None = None,
    minutes: Minutes = None,
    glossary: KeptGlossary = None,
    text: DataFlags = DataFlags(),
    training: TrainingFlags = TrainingFlags(),
) -> None:
    """Make a new system for a domain, of its --pairs, its --mono text, or both.

    It translates other text as the original does. The same command again does only what is left.

    Parameters
    ----------
    out
        The new system's folder.
    system
        The system to start from. By default, the bundled German to English one.
    """
    config = SystemConfig.read(original := located(system))
    text = replace(
        text, source_language=config.source_language, target_language=config.target_language
    )
    recipe = text.recipe(training.recipe)
    workflow.adapt(original, training.request(recipe, out, minutes, glossary))
    print_decode_command(out)
