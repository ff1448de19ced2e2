"""The one way pickles are opened: as plain data and NumPy arrays, never as code."""

import codecs
import collections
import io
import math
import pickle
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from hpejax.errors import require
from hpejax.formats.archives import inflate


class Inert:
    """Stands in for another library's class: it keeps the pickled state and runs none of that library's code."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.state = state


def _new_stand_in(kind: Any, *_: Any) -> Inert:
    require(isinstance(kind, type) and issubclass(kind, Inert), "this pickle holds an object that is not plain data.")
    return kind()


def _latin1_bytes(text: str, encoding: str) -> bytes:
    # Protocol 2 stores bytes this way. The real `codecs.encode` would import any codec that a file names.
    return codecs.latin_1_encode(text)[0]


# Asking NumPy how it rebuilds its objects avoids importing from its private, renamed modules.
_ALLOWED = {
    # An array may only be filled from the file's bytes. Its constructor would take any size, and any pointer.
    ("numpy", "ndarray"): None,
    ("numpy", "dtype"): np.dtype,
    ("numpy.core.multiarray", "_reconstruct"): lambda *_: np.zeros(0),
    ("numpy.core.multiarray", "scalar"): np.float64(0).__reduce__()[0],
    ("numpy.core.numeric", "_frombuffer"): np.zeros(1).__reduce_ex__(5)[0],
    ("collections", "OrderedDict"): collections.OrderedDict,
    ("_codecs", "encode"): _latin1_bytes,
    ("builtins", "bytes"): lambda: b"",  # And empty bytes this way.
    ("builtins", "set"): set,
    ("builtins", "object"): object,
    ("copyreg", "_reconstructor"): _new_stand_in,
}
_RENAMED = {"__builtin__": "builtins", "copy_reg": "copyreg"}


def load_pickle(file: IO[bytes], stand_ins: Mapping[tuple[str, str], type[Inert]] | None = None) -> Any:
    """The pickle's content. `stand_ins` take the place of the classes with these modules and names."""

    class DataUnpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            return _find(module, name, stand_ins or {})

    return DataUnpickler(file, encoding="latin1").load()


def pickled_member(archive: np.lib.npyio.NpzFile, name: str) -> Any:
    """A dict or a list that NumPy pickled into an `.npz`."""
    assert archive.zip is not None
    with archive.zip.open(f"{name}.npy") as file:
        np.lib.format.read_magic(file)
        np.lib.format.read_array_header_1_0(file)
        return load_pickle(file).item()


def load_joblib(content: bytes) -> Any:
    """What `joblib.dump` wrote, plainly or with its default compression."""
    file = io.BytesIO(inflate(content) if content.startswith(b"\x78") else content)

    # joblib puts an array's bytes into the stream after its description, which only this unpickler lets one follow.
    class JoblibUnpickler(pickle._Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            wrappers = [(f"{home}joblib.numpy_pickle", "NumpyArrayWrapper") for home in ("", "sklearn.externals.")]
            return _find(module, name, dict.fromkeys(wrappers, Inert))

        def load_build(self: Any) -> None:
            pickle._Unpickler.dispatch[pickle.BUILD[0]](self)
            if isinstance(self.stack[-1], Inert):
                self.stack.append(_inlined_array(self.stack.pop().state, file))

        dispatch = pickle._Unpickler.dispatch | {pickle.BUILD[0]: load_build}

    return JoblibUnpickler(file, encoding="latin1").load()


def _inlined_array(description: Mapping[str, Any], file: IO[bytes]) -> np.ndarray:
    if description.get("numpy_array_alignment_bytes"):
        file.read(file.read(1)[0])
    shape = description["shape"]
    dtype = np.dtype(description["dtype"])
    return np.frombuffer(file.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape, order=description["order"])


def _find(module: str, name: str, stand_ins: Mapping[tuple[str, str], type[Inert]]) -> Any:
    allowed = _ALLOWED | dict(stand_ins)
    key = (_RENAMED.get(module, module).replace("numpy._core", "numpy.core"), name)
    require(
        key in allowed,
        f"this pickle asks for {module}.{name}, which could run code. "
        "Save it again with only dicts, lists, numbers, strings and NumPy arrays.",
    )
    return allowed[key]
