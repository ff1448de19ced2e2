"""The one way pickles are opened: as plain data and NumPy arrays, never as code."""

import codecs
import collections
import pickle
from typing import IO, Any

import numpy as np

from hpejax.errors import UserError


def _latin1_bytes(text: str, encoding: str) -> bytes:
    # Protocol 2 stores bytes this way. The real `codecs.encode` would import any codec that a file names.
    return codecs.latin_1_encode(text)[0]


# Asking NumPy how it rebuilds its objects avoids importing from its private, renamed modules.
_ALLOWED = {
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("numpy.core.multiarray", "_reconstruct"): np.zeros(0).__reduce__()[0],
    ("numpy.core.multiarray", "scalar"): np.float64(0).__reduce__()[0],
    ("numpy.core.numeric", "_frombuffer"): np.zeros(1).__reduce_ex__(5)[0],
    ("collections", "OrderedDict"): collections.OrderedDict,
    ("_codecs", "encode"): _latin1_bytes,
}


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        key = (module.replace("numpy._core", "numpy.core"), name)
        if key not in _ALLOWED:
            raise UserError(
                f"this pickle asks for {module}.{name}, which could run code. "
                "Save it again with only dicts, lists, numbers, strings and NumPy arrays."
            )
        return _ALLOWED[key]


def load_pickle(file: IO[bytes]) -> Any:
    return _DataUnpickler(file, encoding="latin1").load()
