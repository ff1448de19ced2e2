"""Opens compressed and binary containers, refusing those that would inflate far past their size."""

import contextlib
import gzip
import io
import json
import zlib
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from etils import epath

from hpejax.errors import require

MAX_TEXT_BYTES = 2**30

# Real keypoints and events shrink at most twentyfold. The allowance is for small files, such as a body's zeros.
_MAX_INFLATION = 30
_ARRAY_ALLOWANCE = 2**27
_TEXT_ALLOWANCE = 2**24  # Less, as parsed text takes some twenty times its size.


def require_inflatable(inflated: int, stored: int, allowance: int = _ARRAY_ALLOWANCE) -> None:
    """Refuses `stored` bytes that would inflate to implausibly many."""
    require(
        inflated <= allowance + _MAX_INFLATION * stored,
        f"its {stored / 1e6:.1f} MB would inflate to over {inflated / 1e6:.0f} MB, more than real data does. "
        "If it is sound, save it without compression.",
    )


def open_npz(file: IO[bytes]) -> np.lib.npyio.NpzFile:
    """Its arrays are read when they are asked for, and never unpickled."""
    stored = file.seek(0, io.SEEK_END)
    archive = np.lib.npyio.NpzFile(file)
    assert archive.zip is not None
    require_inflatable(sum(member.file_size for member in archive.zip.infolist()), stored)
    return archive


def inflate(content: bytes) -> bytes:
    """A zlib stream's content."""
    inflated = zlib.decompressobj().decompress(content, _ARRAY_ALLOWANCE + _MAX_INFLATION * len(content) + 1)
    require_inflatable(len(inflated), len(content))
    return inflated


class _BoundedGzip(gzip.GzipFile):
    """Checks as it goes, since a gzip file does not reliably state its size."""

    def __init__(self, file: IO[bytes], stored: int, allowance: int) -> None:
        super().__init__(fileobj=file)
        self._stored = stored
        self._allowance = allowance

    def read(self, size: int | None = -1) -> bytes:
        limit = self._allowance + _MAX_INFLATION * self._stored + 1
        return self._checked(super().read(limit if size is None or size < 0 else min(size, limit)))

    def read1(self, size: int = -1) -> bytes:
        return self._checked(super().read1(size))

    def _checked(self, content: bytes) -> bytes:
        require_inflatable(self.tell(), self._stored, self._allowance)
        return content


@contextlib.contextmanager
def open_binary(path: epath.Path, *, is_text: bool = False) -> Iterator[Any]:
    """The file's bytes, through gzip if its name ends in `.gz`."""
    with path.open("rb") as file:
        if path.suffix.lower() == ".gz":
            yield _BoundedGzip(file, path.stat().length, _TEXT_ALLOWANCE if is_text else _ARRAY_ALLOWANCE)
        else:
            yield file


def require_fits_in_memory(path: epath.Path) -> None:
    """Refuses a text file that is too large to parse."""
    require(path.stat().length <= MAX_TEXT_BYTES, "it is over the limit of 1 GB. Split the recording.")


def read_json(path: epath.Path) -> Any:
    """The content of a JSON file, which may be gzipped."""
    require_fits_in_memory(path)
    with open_binary(path, is_text=True) as file:
        return json.loads(file.read())


@contextlib.contextmanager
def open_hdf5(h5py: Any, path: epath.Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The root group, and every dataset by its path."""
    with path.open("rb") as file, h5py.File(file) as root:
        names: list[str] = []
        root.visit(names.append)
        datasets = {name: root[name] for name in names if isinstance(root[name], h5py.Dataset)}
        require(
            not any(dataset.external or dataset.is_virtual for dataset in datasets.values()),
            "it keeps its data in other files. Save it as one file.",
        )
        require_inflatable(sum(dataset.nbytes for dataset in datasets.values() if dataset.shape), path.stat().length)
        yield root, datasets
