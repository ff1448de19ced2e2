"""The skeletons that detectors and data sets use. Limbs, pairs and roots follow from the names."""

import functools
import json
from typing import Any

from etils import epath

from hpejax.errors import UserError, reading, suggestion
from hpejax.skeletons.anatomy import SIDES
from hpejax.skeletons.skeleton import Skeleton

_COCO = """nose left_eye right_eye left_ear right_ear left_shoulder right_shoulder left_elbow right_elbow
    left_wrist right_wrist left_hip right_hip left_knee right_knee left_ankle right_ankle"""
_LEGS = "right_hip right_knee right_ankle left_hip left_knee left_ankle"
_LEFT_ARM = "left_shoulder left_elbow left_wrist"
_RIGHT_ARM = "right_shoulder right_elbow right_wrist"
_FACE = "right_eye left_eye right_ear left_ear"
_FEET = "left_big_toe left_small_toe left_heel right_big_toe right_small_toe right_heel"
_HALPE = f"""{_COCO} head_top neck pelvis left_big_toe right_big_toe left_small_toe right_small_toe
    left_heel right_heel"""
# Under MMPose's names.
_FINGERS = ("thumb", "forefinger", "middle_finger", "ring_finger", "pinky_finger")
_HAND = ("hand_root", *(f"{finger}{number}" for finger in _FINGERS for number in range(1, 5)))
_FACE_AND_HANDS = " ".join([*(f"face-{n}" for n in range(68)), *(f"{side}_{part}" for side in SIDES for part in _HAND)])

# OpenPose's "neck" in COCO-18 and BODY_25 is the midpoint of the shoulders, which is `thorax` here.
_JOINTS = {
    "coco17": _COCO,
    "coco18": f"nose thorax {_RIGHT_ARM} {_LEFT_ARM} {_LEGS} {_FACE}",
    "body25": f"nose thorax {_RIGHT_ARM} {_LEFT_ARM} pelvis {_LEGS} {_FACE} {_FEET}",
    "body25b": f"{_COCO} neck head_top {_FEET}",
    "halpe26": _HALPE,
    "mediapipe33": """nose left_eye_inner left_eye left_eye_outer right_eye_inner right_eye right_eye_outer
        left_ear right_ear left_mouth right_mouth left_shoulder right_shoulder left_elbow right_elbow
        left_wrist right_wrist left_pinky right_pinky left_index right_index left_thumb right_thumb
        left_hip right_hip left_knee right_knee left_ankle right_ankle left_heel right_heel
        left_big_toe right_big_toe""",
    "h36m17": f"pelvis {_LEGS} spine thorax nose head {_LEFT_ARM} {_RIGHT_ARM}",
    "canonpose16": f"{_LEGS} pelvis thorax nose head {_RIGHT_ARM} {_LEFT_ARM}",
    "mpii16": f"""right_ankle right_knee right_hip left_hip left_knee left_ankle pelvis thorax neck head_top
        right_wrist right_elbow right_shoulder {_LEFT_ARM}""",
    "wholebody133": f"{_COCO} {_FEET} {_FACE_AND_HANDS}",
    "halpe136": f"{_HALPE} {_FACE_AND_HANDS}",
}
_ALIASES = {"coco133": "wholebody133", "cocowholebody": "wholebody133"}

NAMES = tuple(_JOINTS)

# The `full_human` model of DeepLabCut's zoo, which was trained on MPII and keeps its order.
DEEPLABCUT_HUMAN = {"chin": "neck", "forehead": "head_top"} | {
    f"{part}{number}": f"{side}_{part}"
    for part in ("ankle", "knee", "hip", "wrist", "elbow", "shoulder")
    for number, side in ((1, "right"), (2, "left"))
}


def load(name_or_path: str) -> Skeleton:
    """A skeleton by its name in `NAMES`, or from a JSON file.

    Example:
        >>> load("coco17").joints[:3]
        ('nose', 'left_eye', 'right_eye')
    """
    if _is_file(name_or_path):
        with reading(name_or_path, "a skeleton"):
            return Skeleton.from_json(_description(name_or_path))
    name = name_or_path.lower().replace("_", "").replace("-", "")
    name = _ALIASES.get(name, name)
    if name not in _JOINTS:
        raise UserError(f"There is no skeleton named {name_or_path}. {suggestion(name, NAMES)}")
    return _known(name)


def load_renames(name_or_path: str) -> dict[str, str]:
    """A skeleton file's new names for the joints of a keypoint file."""
    if not _is_file(name_or_path):
        return {}
    with reading(name_or_path, "a skeleton"):
        return dict(_description(name_or_path).get("rename", {}))


@functools.cache
def _known(name: str) -> Skeleton:
    return Skeleton.from_names(_JOINTS[name].split())


def _is_file(name_or_path: str) -> bool:
    return name_or_path.lower().endswith(".json")


def _description(path: str) -> dict[str, Any]:
    description = json.loads(epath.Path(path).read_bytes())
    if isinstance(description, list):
        return {"joints": description}
    if "rename" in description:
        return {"joints": list(description["rename"].values())} | description
    return description
