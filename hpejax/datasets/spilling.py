"""Arrays of any total size. Past a budget they lie in a temporary file, and the system reads what is in use."""

import mmap
import tempfile

import numpy as np

from hpejax.errors import writing
from hpejax.runtime import caches

MAX_BYTES_IN_MEMORY = 2**30

_SLAB_BYTES = 2**28  # A process may map only so many files.


class Spill:
    """Keeps arrays in memory up to a budget, and memory-maps the rest from temporary files.

    A file is deleted once no array uses it.
    """

    def __init__(self) -> None:
        self._in_memory = 0
        self._slab = memoryview(b"")

    def __call__(self, array: np.ndarray) -> np.ndarray:
        """The array itself while the budget lasts, and then a read-only copy on the disk."""
        if self._in_memory + array.nbytes <= MAX_BYTES_IN_MEMORY or not array.nbytes:
            self._in_memory += array.nbytes
            return array
        with writing(caches.folder()):
            if not self._slab or self._file.tell() + array.nbytes > len(self._slab):
                self._add_slab(max(array.nbytes, _SLAB_BYTES))
            start = self._file.tell()
            self._file.write(array.tobytes())  # Not through the map, where a full disk would be a crash.
            self._file.flush()
        return np.ndarray(array.shape, array.dtype, self._slab, start)

    def _add_slab(self, size: int) -> None:
        caches.folder().mkdir(parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(dir=caches.folder())  # noqa: SIM115
        self._file.truncate(size)
        self._slab = memoryview(mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ))
