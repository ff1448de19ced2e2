"""What the data sets have in common: where images lie, how file names tell splits, and MATLAB's structs."""

import re
from typing import Any

from etils import epath

from hpejax.errors import UserError
from hpejax.runtime.files import folder_above


def image_folder(image: str, labels: epath.Path) -> epath.Path:
    """The folder in which a label file's images lie, given the name of one."""
    name = labels.name.partition(".")[0].removeprefix("person_keypoints_")
    roots = [labels.parent, folder_above(labels.parent)]
    folders = [root / part for root in roots for part in ("images", name, "")]
    folders += [root / "images" / name for root in roots]
    for folder in folders:
        if (folder / image).exists():
            return folder
    raise UserError(f"its image {image} is neither beside it, nor in images/ or {name}/ here or one folder up.")


def is_trainval(labels: epath.Path) -> bool:
    """Whether a label file is named as the union of the training and validation splits."""
    return bool(re.search(r"train[_+-]?val", labels.name.lower()))


def split_in_name(labels: epath.Path) -> str:
    """The split of a label file: "test" if it is named for validation or testing, and else "train"."""
    is_held_out = re.search(r"(?<![a-z])(val|valid|validation|test)(?![a-z])", labels.name.lower())
    return "test" if is_held_out and not is_trainval(labels) else "train"


def struct_list(structs: object) -> list[dict[str, Any]]:
    """A MATLAB struct array as a list. None, one and several structs are stored in three different ways."""
    if isinstance(structs, dict):
        return [structs]
    return list(structs) if isinstance(structs, list) else []
