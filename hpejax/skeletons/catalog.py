"""The skeletons that detectors and data sets use. Limbs, pairs and roots follow from the names."""

import json

from etils import epath

from hpejax.errors import reading, require, suggestion
from hpejax.skeletons.skeleton import Skeleton

_COCO = """nose left_eye right_eye left_ear right_ear left_shoulder right_shoulder left_elbow right_elbow
    left_wrist right_wrist left_hip right_hip left_knee right_knee left_ankle right_ankle"""
_LEGS = "right_hip right_knee right_ankle left_hip left_knee left_ankle"
_LEFT_ARM = "left_shoulder left_elbow left_wrist"
_RIGHT_ARM = "right_shoulder right_elbow right_wrist"
_FACE = "right_eye left_eye right_ear left_ear"
_FEET = "left_big_toe left_small_toe left_heel right_big_toe right_small_toe right_heel"

# OpenPose's "neck" in COCO-18 and BODY_25 is the midpoint of the shoulders, which is `thorax` here.
_JOINTS = {
    "coco17": _COCO,
    "coco18": f"nose thorax {_RIGHT_ARM} {_LEFT_ARM} {_LEGS} {_FACE}",
    "body25": f"nose thorax {_RIGHT_ARM} {_LEFT_ARM} pelvis {_LEGS} {_FACE} {_FEET}",
    "body25b": f"{_COCO} neck head_top {_FEET}",
    "halpe26": f"""{_COCO} head_top neck pelvis left_big_toe right_big_toe left_small_toe right_small_toe
        left_heel right_heel""",
    "mediapipe33": """nose left_eye_inner left_eye left_eye_outer right_eye_inner right_eye right_eye_outer
        left_ear right_ear left_mouth right_mouth left_shoulder right_shoulder left_elbow right_elbow
        left_wrist right_wrist left_pinky right_pinky left_index right_index left_thumb right_thumb
        left_hip right_hip left_knee right_knee left_ankle right_ankle left_heel right_heel
        left_big_toe right_big_toe""",
    "h36m17": f"pelvis {_LEGS} spine thorax nose head {_LEFT_ARM} {_RIGHT_ARM}",
    "canonpose16": f"{_LEGS} pelvis thorax nose head {_RIGHT_ARM} {_LEFT_ARM}",
}

NAMES = tuple(_JOINTS)


def load(name_or_path: str) -> Skeleton:
    """A skeleton by its name in `NAMES`, or from a JSON file."""
    if name_or_path.lower().endswith(".json"):
        with reading(name_or_path, "a skeleton"):
            return Skeleton.from_json(json.loads(epath.Path(name_or_path).read_bytes()))
    name = name_or_path.lower().replace("_", "").replace("-", "")
    require(name in _JOINTS, f"There is no skeleton named {name_or_path}. {suggestion(name, NAMES)}")
    return Skeleton.from_names(_JOINTS[name].split())
