from pathlib import Path

from nc.cli.flags import DataFlags
from nc.cli.train import Minutes, TrainingFlags, print_decode_command, print_stages
from nc.workflows import build as workflow


def build(
    *,
    out: Path,
    minutes: Minutes = None,
    training: TrainingFlags = TrainingFlags(),
    text: DataFlags = DataFlags(),
) -> None:
    """Prepare, train, back-translate and tune. The same command again does only what is left.

    Parameters
    ----------
    out
        The system's folder.
    """
    backend, overrides = training.set_up()
    print_stages(workflow.build(text.recipe(training.recipe), out, backend, overrides, minutes))
    print_decode_command(out)
