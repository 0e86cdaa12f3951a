"""Translating much text into a file, on all ranks, so that a stopped job goes on where it was."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from nc.backends import ranks
from nc.storage.journal import journal
from nc.text.lines import open_output

Item = TypeVar("Item")

GREEDY = {"mode": "direct", "beam": 1}


def translate_into(
    output: Path,
    job: str,
    translate: Callable[[Sequence[Item]], list[str]],
    rounds: Callable[[Path, Counter[str]], Iterable[Sequence[Item]]],
) -> None:
    """Unless `output` is there already. `job` names all that it depends on.

    `rounds` gets the file of what is written so far, and counts that are stored with each round.
    They have the `lines` that are done, and whatever it keeps there itself.
    """
    if ranks.total(output.exists() and ranks.rank() == 0)[0]:
        return
    if ranks.rank() != 0:
        list(ranks.sharded(translate, ()))
    else:
        with journal(output, job) as written:
            counts = Counter(written.counts)
            for found in ranks.sharded(translate, rounds(written.path, counts)):
                counts["lines"] += len(found)
                written.append(found, dict(counts))
            with open_output(output) as file:
                written.copy_to(file)
    ranks.total(0)
