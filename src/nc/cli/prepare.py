from pathlib import Path

from nc.cli.flags import DataFlags
from nc.corpus.prepare import Preparer
from nc.corpus.sources import Reader


def prepare(*, out: Path, recipe: Path | None = None, text: DataFlags = DataFlags()) -> None:
    """Turn text into a corpus for `train --corpus`, and report what was dropped.

    Parameters
    ----------
    out
        The corpus's folder.
    recipe
        A TOML file that names the data, or one of ours, such as train/multi30k.
    """
    settings = text.recipe(recipe)
    reader = Reader(settings.data, out.with_name(f"{out.name}-downloads"))
    print(Preparer(reader, settings.prepare).prepare(out).summary.report())
