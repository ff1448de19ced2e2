"""Pretrained weights in the safetensors format, from the Hugging Face hub or a folder."""

import re
from pathlib import Path

import numpy as np
from etils import epath

from hpejax.errors import UserError, import_extra, reading, require
from hpejax.runtime.files import on_disk

_FILE = "model.safetensors"


def read_tensors(name: str) -> dict[str, np.ndarray]:
    """`name` is a `.safetensors` file, a folder with `model.safetensors`, or a model's OWNER/NAME on the hub."""
    path = epath.Path(name)
    file = path / _FILE if path.is_dir() else path if path.exists() else _download(name)
    safetensors = import_extra("safetensors.numpy", "hub")
    with reading(file, "safetensors"):
        return safetensors.load_file(on_disk(file))


def _download(name: str) -> Path:
    require(
        re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and not Path(name).parent.exists(),
        f"{name}: no such file or folder. Give a folder with {_FILE}, or a name such as facebook/dinov2-small.",
    )
    hub = import_extra("huggingface_hub", "hub")
    try:
        return Path(hub.hf_hub_download(name, _FILE))
    except Exception as error:  # The client raises the types of whichever HTTP library it uses.
        raise UserError(
            f"{name}: it is no folder, and the Hugging Face hub did not give its {_FILE} ({type(error).__name__}). "
            "Check the name and the connection, or download that file and give its folder."
        ) from error
