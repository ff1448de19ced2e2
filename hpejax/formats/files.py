"""Writing that either completes or leaves the old file as it was."""

import io
import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from etils import epath

PathLike = str | os.PathLike[str]


def write_bytes(path: PathLike, content: bytes) -> None:
    target = epath.Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: PathLike, content: Any) -> None:
    write_bytes(path, (json.dumps(content, indent=2) + "\n").encode())


def write_npz(path: PathLike, arrays: Mapping[str, Any]) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    write_bytes(path, buffer.getvalue())
