"""Examples that are slow to make: written to disk once, then mapped into memory."""

import contextlib
import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import BinaryIO

import filelock
import numpy as np

from hpejax.datasets.rows import fingerprint
from hpejax.errors import reading, require, writing
from hpejax.runtime import caches
from hpejax.runtime.progress import tracked

_log = logging.getLogger(__name__)

_MAX_THREADS = 8

Row = Mapping[str, np.ndarray]


def cached(job: str, identity: str, count: int, rows: Iterable[Row], *, unit: str) -> dict[str, np.ndarray]:
    """The rows, stacked into one memory-mapped array for each key.

    Args:
        job, unit: name the work and its rows in the progress bar.
        identity: the cache's key. `rows` is consumed only if nothing is stored under it.
        count: the number of `rows`.
    """
    folder = caches.folder() / identity
    if not folder.exists():
        # Processes that share the cache wait for the first.
        with writing(folder.parent), filelock.FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                _write(folder, count, tracked(rows, job, count, unit=unit))
                _log.info("Cached in %s", folder)
    with reading(folder, "cached examples, which are safe to delete"):
        return {file.stem: np.asarray(np.load(file, mmap_mode="r")) for file in folder.glob("*.npy")}


def rendered(render: Callable[[int], Row], count: int, settings: str, *, unit: str) -> dict[str, np.ndarray]:
    """`cached` for a function of the row's number, which runs on several threads.

    The first row is part of the identity, so a changed renderer does not meet its predecessor's rows.
    """

    def rows() -> Iterator[Row]:
        with ThreadPool(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
            yield from pool.imap(render, range(count))

    return cached("render", fingerprint([np.array(f"{count} {settings}"), dict(render(0))]), count, rows(), unit=unit)


def _write(folder: Path, count: int, rows: Iterable[Row]) -> None:
    partial = folder.with_suffix(".partial")
    files: dict[str, BinaryIO] = {}
    partial.mkdir(exist_ok=True)  # A killed job leaves it behind.
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, partial, ignore_errors=True)
        for index, row in enumerate(rows):
            if not index:
                needed = count * sum(array.nbytes for array in row.values())
                require(
                    needed < shutil.disk_usage(partial).free,
                    f"{folder.parent} has no room for {needed / 1e9:.1f} GB of examples. "
                    "Empty it, or set HPEJAX_CACHE to another folder.",
                )
                for name, array in row.items():
                    files[name] = stack.enter_context((partial / f"{name}.npy").open("wb"))
                    header = {"descr": array.dtype.str, "fortran_order": False, "shape": (count, *array.shape)}
                    np.lib.format.write_array_header_1_0(files[name], header)
            for name, array in row.items():
                files[name].write(array.tobytes())
        for file in files.values():
            file.close()
        partial.rename(folder)
