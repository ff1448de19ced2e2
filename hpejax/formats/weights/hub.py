"""Pretrained models' files, from the Hugging Face hub or a folder."""

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from etils import epath

from hpejax.errors import UserError, reading, require
from hpejax.runtime.files import on_disk

NAME = r"\w[\w.-]*/\w[\w.-]*"
WEIGHTS = "model.safetensors"


class NotFetchedError(UserError):
    """The hub did not give a file."""


class Release(NamedTuple):
    """A model's commit on the hub, and the SHA-256 of its weights."""

    commit: str
    sha256: str


def read_tensors(name: str, release: Release | None = None) -> dict[str, np.ndarray]:
    """`name` is a `.safetensors` file, a folder with `model.safetensors`, or a model's OWNER/NAME on the hub.

    A `release` that has been downloaded once needs no network.
    """
    path = epath.Path(name)
    file = path if path.exists() and not path.is_dir() else file_of(name, WEIGHTS, release)
    with reading(file, "safetensors"):
        if release:
            with file.open("rb") as content:
                is_whole = hashlib.file_digest(content, "sha256").hexdigest() == release.sha256
            require(is_whole, f"it is damaged, or not {name}. Delete {Path(file).resolve()}, and it is fetched again.")
        return safetensors.numpy.load_file(on_disk(file))


def file_of(name: str, file: str, release: Release | None = None) -> epath.Path:
    """One file of the model in this folder, or with this OWNER/NAME on the hub."""
    if epath.Path(name).is_dir():
        return epath.Path(name) / file
    require(
        re.fullmatch(NAME, name) and not Path(name).parent.exists(),
        f"{name}: no such file or folder. Give a folder with {WEIGHTS}, or a name such as facebook/dinov2-small.",
    )
    import huggingface_hub  # Late, as it is slow to import.

    try:
        return epath.Path(huggingface_hub.hf_hub_download(name, file, revision=release and release.commit))
    except Exception as error:  # The client raises the types of whichever HTTP library it uses.
        raise NotFetchedError(
            f"{name}: it is no folder, and the Hugging Face hub did not give its {file} ({type(error).__name__}). "
            "Check the name and the connection, or download that file and give its folder."
        ) from error
