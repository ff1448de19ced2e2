"""Paths, on a disk or in a bucket; and writing that either completes or leaves the old file as it was."""

import contextlib
import io
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, TypeVar

import fsspec
import numpy as np
from etils import epath

from hpejax import inputs
from hpejax.errors import require, writing

PathLike = str | os.PathLike[str]
Writer = TypeVar("Writer")


def is_remote(path: PathLike) -> bool:
    """Whether this is a URL, such as gs://bucket/file."""
    return "://" in os.fspath(path)


def on_disk(path: PathLike) -> Path:
    """For libraries that open only local files. One in a bucket is fetched into a temporary folder."""
    return Path(fsspec.open_local(f"simplecache::{path}") if is_remote(path) else path)


def folder_above(folder: epath.Path) -> epath.Path:
    """The parent folder, also of a relative path. That of a bucket's root is the root itself."""
    if not is_remote(folder):
        return folder / ".."
    return folder.parent if "/" in os.fspath(folder).partition("://")[2].strip("/") else folder


def existing(path: PathLike) -> epath.Path:
    """The path, which must exist."""
    require(epath.Path(path).exists(), f"{path}: no such file or folder. Check the path.")
    return epath.Path(path)


def one_or_many(paths: PathLike | Sequence[PathLike]) -> list[PathLike]:
    """A list, from one path or several."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def listed_paths(text: str) -> list[str]:
    """One path, or several with commas between them."""
    return [text] if "," in text and epath.Path(text).exists() else list(filter(None, map(str.strip, text.split(","))))


def natural_key(name: str) -> list[str]:
    """Sorts alphabetically, but `cam2` before `cam10`."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name.lower())]


def in_natural_order(paths: Iterable[epath.Path]) -> list[epath.Path]:
    """By name, with `cam2` before `cam10`, and a short word before a longer one."""
    return sorted(paths, key=lambda path: [part.zfill(20) for part in re.split(r"(\d+)", path.name.lower())])


def suffix_of(path: epath.Path) -> str:
    """In lower case, and without a `.gz` after it."""
    return "." + path.name.lower().removesuffix(".gz").rpartition(".")[2]


def resolved(path: PathLike) -> str:
    """Without links or `..`, also where the path does not exist yet."""
    return os.fspath(path).rstrip("/") if is_remote(path) else os.path.realpath(path)


def require_no_input(path: PathLike) -> None:
    """Refuses to write to a file that the command has read."""
    source = inputs.matching(resolved(path))
    require(not source, f"{path} would write over the input {source}. Choose another place.")


def choose_writer(output: PathLike, writers: Mapping[str, Writer]) -> Writer:
    """The one for `output=`'s extension. Choose before any work is done, so that a wrong name is refused at once."""
    path = epath.Path(output)
    require(path.suffix.lower() in writers, f"`output={output}`: the extension must be one of {', '.join(writers)}.")
    require(not path.is_dir(), f"`output={output}` is a folder. Name a file.")
    return writers[path.suffix.lower()]


def is_vacant(folder: epath.Path) -> bool:
    """Whether a folder can be filled there without mixing with anything."""
    return not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file to write, which takes the path's place once it is complete, and keeps its permissions."""
    require_no_input(path)
    target = epath.Path(path)
    if is_remote(target):  # An object appears only once it is whole, but its writer cannot seek.
        buffer = io.BytesIO()
        yield buffer
        with writing(target):
            target.write_bytes(buffer.getvalue())
        return
    real = Path(resolved(target))  # A link stays a link.
    partial = real.with_name(f".{real.name}.partial")
    with writing(target):
        real.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.unlink(missing_ok=True)
            with partial.open("xb") as file:
                if real.exists():
                    shutil.copymode(real, partial)
                yield file
            partial.replace(real)
        finally:
            partial.unlink(missing_ok=True)


def write_bytes(path: PathLike, content: bytes) -> None:
    """Writes atomically; see `replacing`."""
    with replacing(path) as file:
        file.write(content)


def write_json(path: PathLike, content: Any, indent: int | None = 2) -> None:
    """Writes plain data as JSON, atomically."""
    write_bytes(path, (json.dumps(content, indent=indent) + "\n").encode())


def write_npz(path: PathLike, arrays: Mapping[str, Any]) -> None:
    """Writes named arrays atomically, with no compression and no pickles."""
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    write_bytes(path, buffer.getvalue())
