"""Turning monolingual text into pairs with the channel model."""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from nc.backends import ranks
from nc.corpus.checks import HeldOut
from nc.corpus.prepare import Preparer, Vocabularies
from nc.corpus.prepared import Corpus
from nc.corpus.sources import Data, Parallel, Reader
from nc.storage.files import digest, file_digest
from nc.storage.journal import journal
from nc.system.api import System
from nc.text.lines import chunks, open_output, read_lines
from nc.workflows.workspace import Workspace

log = logging.getLogger(__name__)

_LINES_AT_ONCE = 4000
_ENOUGH_LINES = 40_000  # fewer are translated several times, by sampling
_MOST_VERSIONS = 3
_MOST_REPEATS = 4  # of the real pairs
_TAG = "¤ "  # lets the model tell the channel's text from real sources (Caswell et al. 2019)
_COPIED_EVERY = 9  # lines that are translated, for each one that is copied


def versions(lines: int) -> int:
    return max(1, min(_MOST_VERSIONS, round(_ENOUGH_LINES / max(lines, 1))))


def back_translated_corpus(
    work: Workspace,
    text: Preparer,
    reverse: Callable[[], System],
    channel: Path,
    vocabularies: Vocabularies,
    most_lines: int,
) -> Corpus:
    """The real pairs, and about `most_lines` made of monolingual lines."""
    available = sum(1 for _ in text.rows("mono"))
    lines, stride = min(available, most_lines), max(1, available / most_lines)
    count = min(versions(lines), round(most_lines / lines))
    job = digest((text.fingerprint, file_digest(channel), stride, count))
    folder = work.folder / f"back-translated-{job}"
    folder.mkdir(exist_ok=True)

    def targets() -> Iterator[str]:
        """Evenly spread over the text."""
        numbered = enumerate(text.rows("mono"))
        return (line for i, (line,) in numbered if i * lines % available < lines)

    for version in range(count):
        options = {"sample": True, "seed": version} if version else {"mode": "direct", "beam": 1}
        if not ranks.total((folder / f"{version}.txt").exists() and ranks.rank() == 0)[0]:
            decoder = reverse().decoder(**options)
            _translate(
                targets(), lines, decoder, folder / f"{version}.txt", f"{version + 1} of {count}"
            )

    def pairs() -> Iterator[tuple[str, ...]]:
        real = sum(1 for _ in text.rows("train"))
        for _ in range(max(1, min(_MOST_REPEATS, round(lines * count / max(real, 1))))):
            yield from text.rows("train")
        # Without many real pairs, the model would hardly see a source as users will give it.
        tag = _TAG * (real * _MOST_REPEATS >= lines * count / 2)
        for version in range(count):
            sources = (tag + line for line in read_lines(folder / f"{version}.txt"))
            yield from zip(sources, targets(), strict=True)
        # Copies teach the model to carry names over, which a small channel model garbles.
        copied = itertools.islice(targets(), 0, None, max(1, round(_COPIED_EVERY / count)))
        yield from ((line, line) for line in copied)

    files = {
        split: [folder / f"{split}.{side}" for side in ("source", "target")]
        for split in ("train", "valid")
    }
    if ranks.rank() == 0:
        for split, rows in (("train", pairs()), ("valid", text.rows("valid"))):
            if all(path.exists() for path in files[split]):
                continue
            with (
                open_output(files[split][0]) as sources,
                open_output(files[split][1]) as references,
            ):
                for source, target in rows:
                    print(source, file=sources)
                    print(target, file=references)
    ranks.total(0)
    splits = {
        split: Parallel(source=str(paths[0]), target=str(paths[1]))
        for split, paths in files.items()
    }
    data = Data.parse(
        text.reader.data.model_dump(include={"source_language", "target_language"}) | splits
    )
    return work.prepare(Preparer(Reader(data, folder), text.settings, vocabularies, HeldOut()))


def _translate(
    lines: Iterable[str], total: int, decoder: Callable, output: Path, label: str
) -> None:
    def translate(chunk: Sequence[tuple[int, str]]) -> list[str]:
        numbers, texts = [n for n, _ in chunk], [text for _, text in chunk]
        # A line's number picks its sample, so that neither a stop nor the ranks change it.
        return [one.text for one in decoder(texts, numbers)]

    if ranks.rank() != 0:
        list(ranks.sharded(translate, ()))
        return
    with journal(output, output.parent.name) as written:
        done = written.counts.get("lines", 0)
        numbered = itertools.islice(enumerate(lines), done, None)
        remaining = chunks(numbered, _LINES_AT_ONCE * ranks.count())
        for found in ranks.sharded(translate, remaining):
            written.append(found, {"lines": (done := done + len(found))})
            log.info("back-translation %s: %d of %d lines", label, done, total)
        with open_output(output) as file:
            written.copy_to(file)
