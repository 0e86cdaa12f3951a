"""Files inside zip and tar archives. They are read in place, and nothing is unpacked."""

import re
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from xopen import xopen

from nc import limits
from nc.errors import Error, first_line
from nc.text.lines import Readable, compression_of

_ARCHIVE = re.compile(r"(?i)\.(zip|tar|tgz|tar\.(gz|bz2|xz))$")
_NO_CORPUS = re.compile(
    r"(?i)(^|/)(\.[^/]|__MACOSX|_about|readme|licen[cs]e|info$)|\.(ids|md|pdf)$"
)


def split_path(path: Path) -> tuple[Path, str] | None:
    """The archive and the name in it, of `corpus.zip/train.tsv`. The name may be empty."""
    for archive in (path, *path.parents):
        if _ARCHIVE.search(archive.name) and archive.is_file():
            return archive, "" if archive == path else path.relative_to(archive).as_posix()
    return None


def members(archive: Path) -> dict[str, Readable]:
    """Those that may hold a corpus."""
    found, total = {}, 0
    most = max(limits.ARCHIVE_RATIO * archive.stat().st_size, 100 << 20)
    try:
        for count, (name, size) in enumerate(_entries(archive)):
            inner = PurePosixPath(name.replace("\\", "/"))
            if inner.is_absolute() or ".." in inner.parts:
                raise Error(f"{archive} is refused: its path {name[:80]} leads out of it")
            if (total := total + max(size or 0, 0)) > most or count > limits.ARCHIVE_FILES:
                raise Error(f"{archive} is refused: it would unpack to far more than any text does")
            if size is not None and not _NO_CORPUS.search(str(inner)):
                found[str(inner)] = Readable(f"{archive}/{inner}", partial(_opened, archive, name))
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, OSError) as error:
        raise Error(f"cannot read {archive}: {first_line(error)}") from None
    return found


def _entries(archive: Path) -> Iterator[tuple[str, int | None]]:
    """Each name, and its size if it is a plain file."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            yield from (
                (one.filename, None if one.is_dir() else one.file_size) for one in zipped.infolist()
            )
    else:
        with tarfile.open(archive) as tar:
            yield from ((one.name, one.size if one.isfile() else None) for one in tar)


@contextmanager
def _opened(archive: Path, name: str) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        if archive.suffix.lower() == ".zip":
            try:
                file: Any = stack.enter_context(zipfile.ZipFile(archive)).open(name)
            except (RuntimeError, zipfile.BadZipFile) as error:  # such as a password
                raise Error(f"cannot read {archive}/{name}: {first_line(error)[-80:]}") from None
        else:
            tar = stack.enter_context(tarfile.open(archive))
            file = tar.extractfile(next(one for one in tar if one.name == name))
        compression = compression_of(Path(name))
        yield stack.enter_context(
            xopen(file, "rb", threads=0, format=compression) if compression else file
        )
