from pathlib import Path

from nc.cli.flags import DataFlags
from nc.cli.train import TrainingFlags, print_decode_command
from nc.workflows import build as workflow


def build(
    *, out: Path, training: TrainingFlags = TrainingFlags(), text: DataFlags = DataFlags()
) -> None:
    """Prepare, train and tune a whole system. The same command again does only what is left.

    Parameters
    ----------
    out
        The system's folder.
    """
    backend, overrides = training.set_up()
    workflow.build(text.recipe(training.recipe), out, backend, overrides)
    print_decode_command(out)
