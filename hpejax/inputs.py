"""Keeps track of the files that a command reads, so that it cannot write over one by any name."""

import contextlib
import contextvars
import os
from collections.abc import Hashable, Iterable, Iterator

_read: contextvars.ContextVar[dict[Hashable, str] | None] = contextvars.ContextVar("read", default=None)


@contextlib.contextmanager
def protected(paths: Iterable[object] = ()) -> Iterator[None]:
    """Inside, `matching` knows these paths, and all that are given to `note`."""
    token = _read.set(dict(_read.get() or {}))
    try:
        for path in paths:
            note(path)
        yield
    finally:
        _read.reset(token)


def note(path: object) -> None:
    known = _read.get()
    if known is not None and isinstance(path, str | os.PathLike) and (identity := _identity(path)):
        known.setdefault(identity, os.fspath(path))


def matching(path: str | os.PathLike[str]) -> str | None:
    """The input that this path leads to, if any."""
    known = _read.get()
    return known.get(_identity(path)) if known else None


def _identity(path: str | os.PathLike[str]) -> Hashable:
    """The same through links, and for another letter case where the disk ignores that. None if nothing is there."""
    if "://" in os.fspath(path):
        return os.path.normpath(path)
    try:
        status = os.stat(path)  # noqa: PTH116  # Building a Path would double the cost for a folder of frames.
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
