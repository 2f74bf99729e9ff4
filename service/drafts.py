"""Files and folders that must not outlast their command, even if it is killed.

Each is locked while it is in use. The system drops the lock however the process ends, so the next
command can tell what was abandoned, and removes it.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

_NAME = f".pennant-{'[0-9a-f]' * 32}"


def sweep(folder: Path, suffix: str = ".partial") -> list[Path]:
    """Remove the folder's abandoned drafts, and return those that are in use."""
    in_use = []
    for path in folder.glob(_NAME + suffix):
        with suppress(OSError):  # It has gone meanwhile, or is another user's.
            lock = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                _remove(path)
            except BlockingIOError:
                in_use.append(path)
            finally:
                os.close(lock)
    return in_use


@contextmanager
def draft(folder: Path, suffix: str = ".partial", is_folder: bool = False) -> Iterator[Path]:
    """A new, empty file or folder, which is removed afterwards unless it has been moved."""
    while True:  # Until it is locked, a sweep can take it.
        path = folder / f".pennant-{uuid4().hex}{suffix}"
        if is_folder:
            path.mkdir(0o700)
        else:
            path.touch(exist_ok=False)
        try:
            lock = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
        except FileNotFoundError:
            continue
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if path.exists():
                yield path
                return
        finally:
            _remove(path)
            os.close(lock)


@contextmanager
def temporary_folder() -> Iterator[Path]:
    sweep(parent := Path(tempfile.gettempdir()))
    with draft(parent, is_folder=True) as folder:
        yield folder


@contextmanager
def saving(path: Path) -> Iterator[BinaryIO]:
    """A file that replaces `path` once it is whole. Until then it has no name to leave behind."""
    if path.exists() and not path.is_file():  # Such as /dev/stdout.
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    sweep(path.parent)
    with tempfile.TemporaryFile(dir=path.parent) as content:
        yield content
        content.seek(0)
        with draft(path.parent) as whole:
            with whole.open("wb") as file:
                shutil.copyfileobj(content, file)
            if path.exists():
                shutil.copymode(path, whole)
            whole.replace(path)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()
