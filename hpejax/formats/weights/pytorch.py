"""PyTorch's `.pth` files, read as weights only."""

import pickle
import zipfile
from typing import Any

import numpy as np

from hpejax.errors import UserError, import_extra, reading, require
from hpejax.runtime.files import PathLike, on_disk


def read_state_dict(path: PathLike) -> dict[str, np.ndarray]:
    """The tensors of a bare state dict or of a training checkpoint, by name."""
    torch = import_extra("torch", "torch")
    with reading(path, "PyTorch weights"):
        file = on_disk(path)
        # MMAction2 saves its logs beside the weights, as objects of its own classes.
        foreign = torch.serialization.get_unsafe_globals_in_checkpoint(file) if zipfile.is_zipfile(file) else []
        with torch.serialization.safe_globals([(_Ignored, name) for name in foreign]):
            try:
                content = torch.load(file, map_location="cpu", weights_only=True)
            except pickle.UnpicklingError as error:  # Its message advises running the file's code.
                raise UserError("it is no file of PyTorch weights, or holds more than tensors.") from error
        tensors = content.get("state_dict", content)
        require(tensors and all(map(torch.is_tensor, tensors.values())), "it holds no state dict.")
        return {name.removeprefix("module."): tensor.detach().float().numpy() for name, tensor in tensors.items()}


class _Ignored:
    """Takes the place of any class or function that a file names, and does nothing."""

    def __init__(self, *_: Any) -> None: ...

    def __setstate__(self, _: Any) -> None: ...
