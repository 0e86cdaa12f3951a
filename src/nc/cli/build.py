from pathlib import Path

from nc import pipeline
from nc.cli.flags import DataFlags
from nc.cli.train import TrainingFlags, print_decode_command


def build(
    *, out: Path, training: TrainingFlags = TrainingFlags(), text: DataFlags = DataFlags()
) -> None:
    """Prepare, train and tune a whole system. The same command again does only what is left.

    Parameters
    ----------
    out
        The system's folder.
    """
    device, overrides = training.set_up()
    pipeline.build(text.recipe(training.recipe), out, device, overrides)
    print_decode_command(out)
