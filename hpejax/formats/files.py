"""Writing that either completes or leaves the old file as it was."""

import contextlib
import io
import json
import os
from collections.abc import Iterator, Mapping
from typing import IO, Any, TypeVar

import numpy as np
from etils import epath

from hpejax.errors import require

PathLike = str | os.PathLike[str]
Writer = TypeVar("Writer")


def choose_writer(output: PathLike, writers: Mapping[str, Writer]) -> Writer:
    """The one for --output's extension. Choose before any work is done, so that a wrong name is refused at once."""
    path = epath.Path(output)
    require(path.suffix.lower() in writers, f"--output={output}: the extension must be one of {', '.join(writers)}.")
    require(not path.is_dir(), f"--output={output} is a folder. Name a file.")
    return writers[path.suffix.lower()]


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file to write, which takes the path's place once it is complete."""
    target = epath.Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: PathLike, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def write_json(path: PathLike, content: Any) -> None:
    write_bytes(path, (json.dumps(content, indent=2) + "\n").encode())


def write_npz(path: PathLike, arrays: Mapping[str, Any]) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    write_bytes(path, buffer.getvalue())
