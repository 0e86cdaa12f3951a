from pathlib import Path

from nc.cli.flags import DataFlags
from nc.cli.train import KeptGlossary, Minutes, TrainingFlags, print_decode_command
from nc.workflows import build as workflow


def build(
    *,
    out: Path,
    minutes: Minutes = None,
    glossary: KeptGlossary = None,
    training: TrainingFlags = TrainingFlags(),
    text: DataFlags = DataFlags(),
) -> None:
    """Prepare, train, back-translate and tune. The same command again does only what is left.

    Parameters
    ----------
    out
        The system's folder.
    """
    workflow.build(training.request(text.recipe(training.recipe), out, minutes, glossary))
    print_decode_command(out)
