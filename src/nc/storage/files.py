"""Writing files so that a kill or a full disk never leaves half of one."""

import errno
import hashlib
import itertools
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from nc.errors import Error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a place to write a file or a folder, which becomes `path` once the block succeeds."""
    path = path.resolve()  # write through a link, not over it
    if not path.parent.is_dir():
        raise Error(f"cannot write {path}: there is no folder {path.parent}")
    draft = path.with_name(f".{path.name}.partial")
    with (
        named_in_errors(path),
        exclusive(draft.with_suffix(".lock"), f"another run is writing {path}"),
    ):
        _remove(draft)  # left by a run that was killed
        try:
            yield draft
            for file in draft.iterdir() if draft.is_dir() else [draft]:
                with file.open("rb+") as written:
                    os.fsync(written.fileno())
            if path.is_file():
                shutil.copymode(path, draft)
            elif path.is_dir() and draft.is_dir():  # an empty one, which Windows would not replace
                path.rmdir()
            draft.replace(path)
        finally:
            _remove(draft)


@contextmanager
def named_in_errors(output: Path) -> Iterator[None]:
    """A full disk names no file, and a read-only folder names one of our hidden ones."""
    try:
        yield
    except OSError as error:
        is_ours = error.filename is None or f".{output.name}." in str(error.filename)
        if is_ours and error.errno and error.errno != errno.EPIPE:
            raise OSError(error.errno, error.strerror, str(output)) from None
        raise


def write_atomically(path: Path, content: str | bytes) -> None:
    with atomic(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def digest(inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def refuse_existing(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise Error(f"{folder} already exists: choose another --out, or remove it")


def unused_name(path: Path) -> Path:
    """`path`, or if that is taken the first free one of `path-2`, `path-3` and so on."""
    numbered = (path.with_name(f"{path.name}-{number}") for number in itertools.count(2))
    return next(one for one in itertools.chain([path], numbered) if not one.exists())


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `path`, which must hold nothing yet."""
    refuse_existing(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as draft:
        draft.mkdir()
        yield draft


@contextmanager
def exclusive(lock_file: Path, refusal: str | None = None) -> Iterator[None]:
    """Hold a lock that dies with the process. With no `refusal` to raise, wait for it."""
    lock = filelock.FileLock(lock_file, blocking=refusal is None)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise Error(refusal) from None
    try:
        yield
    finally:
        if os.name == "posix":  # Windows can't remove an open file, and filelock does it later
            lock_file.unlink(missing_ok=True)
        lock.release()


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
