"""What a joint's name says about a human body."""

import re
from collections.abc import Iterator, Sequence

SIDES = ("left", "right")
EXTREMITIES = ("left_knee", "right_knee", "left_elbow", "right_elbow")

# Typical lengths between joint centres, as shares of standing height.
PROPORTIONS = {
    ("{}_hip", "{}_knee"): 0.24,
    ("{}_knee", "{}_ankle"): 0.246,
    ("{}_hip", "{}_shoulder"): 0.295,
    ("{}_shoulder", "{}_elbow"): 0.16,
    ("{}_elbow", "{}_wrist"): 0.14,
}

_SYNONYMS = {"mid_hip": "pelvis", "hip": "pelvis", "hip_center": "pelvis"}
_SYNONYMS |= {f"{side}_foot_index": f"{side}_big_toe" for side in SIDES}

# A joint hangs from the first of these that the skeleton has.
_PARENTS = {
    "spine": ("pelvis",),
    "thorax": ("spine", "pelvis"),
    "neck": ("thorax", "spine", "pelvis"),
    "nose": ("neck", "thorax"),
    "head": ("nose", "neck", "thorax"),
    "head_top": ("head", "nose", "neck", "thorax"),
    "{}_eye": ("nose",),
    "{}_ear": ("{}_eye", "nose"),
    "{}_mouth": ("nose",),
    "{}_eye_inner": ("{}_eye",),
    "{}_eye_outer": ("{}_eye",),
    "{}_shoulder": ("thorax", "neck", "{}_hip"),
    "{}_elbow": ("{}_shoulder",),
    "{}_wrist": ("{}_elbow",),
    "{}_hand": ("{}_wrist", "{}_elbow"),
    "{}_thumb": ("{}_wrist",),
    "{}_index": ("{}_wrist",),
    "{}_pinky": ("{}_wrist",),
    "{}_hip": ("pelvis", "spine", "thorax", "neck"),
    "{}_knee": ("{}_hip",),
    "{}_ankle": ("{}_knee",),
    "{}_foot": ("{}_ankle", "{}_knee"),
    "{}_heel": ("{}_ankle",),
    "{}_big_toe": ("{}_ankle",),
    "{}_small_toe": ("{}_big_toe", "{}_ankle"),
}

# Where a skeleton lacks a joint, the mean of one of these groups stands in. Each can build on those before it.
STAND_INS = {
    "pelvis": (("root",), ("left_hip", "right_hip")),
    "thorax": (("left_shoulder", "right_shoulder"),),
    "spine": (("pelvis", "thorax"),),
    "head": (("head_top",),),
    **{f"{side}_ankle": ((f"{side}_foot",),) for side in SIDES},
    **{f"{side}_wrist": ((f"{side}_hand",),) for side in SIDES},
}

_KNOWN = {"pelvis", "root", *(pattern.format(side) for pattern in _PARENTS for side in SIDES)}


def standard_name(name: str) -> str:
    """`left_shoulder` for `LShoulder`, `Left Shoulder` or `shoulder_L`. A name of no human joint stays as it is."""
    spelled = _respell(name)
    return spelled if spelled in _KNOWN else name


def is_limb_joint(name: str) -> bool:
    """Whether this is a human hip, knee, ankle, shoulder, elbow or wrist, which every detector names alike."""
    return any(standard_name(name) == end.format(side) for ends in PROPORTIONS for end in ends for side in SIDES)


def _respell(name: str) -> str:
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[^\W_A-Z]+", name)]
    sides = {"l": "left", "left": "left", "r": "right", "right": "right"}
    for position in (0, -1):
        if len(words) > 1 and words[position] in sides:
            words.insert(0, sides[words.pop(position)])
            break
    joined = "_".join(words)
    return _SYNONYMS.get(joined, joined)


def limbs(joints: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The (parent, child) pairs among these joints, parents first."""
    for pattern, parents in _PARENTS.items():
        for side in SIDES if "{}" in pattern else ("",):
            present = [parent.format(side) for parent in parents if parent.format(side) in joints]
            if pattern.format(side) in joints and present:
                yield present[0], pattern.format(side)
    for joint in joints:
        if (parent := _whole_body_parent(joint)) in joints:
            yield parent, joint
    for middle, part in (({"pelvis", "spine"}, "hip"), ({"thorax", "neck"}, "shoulder")):
        if middle.isdisjoint(joints) and {f"left_{part}", f"right_{part}"} <= set(joints):
            yield f"left_{part}", f"right_{part}"


def _whole_body_parent(joint: str) -> str:
    """Of a point on the face or a hand, under COCO-WholeBody's names."""
    if match := re.fullmatch(r"(left|right)_(thumb|\w*finger)([1-4])", joint):
        side, finger, number = match.groups()
        return f"{side}_hand_root" if number == "1" else f"{side}_{finger}{int(number) - 1}"
    if joint.endswith("_hand_root"):
        return joint.replace("hand_root", "wrist")
    return "nose" if re.fullmatch(r"face-\d+", joint) else ""


def mirror_pairs(joints: Sequence[str]) -> list[tuple[str, str]]:
    """The (left, right) pairs; none if a joint lacks its twin, as such a skeleton cannot be flipped."""
    named = {_respell(joint): joint for joint in joints}
    left, right = ([j.removeprefix(f"{side}_") for j in named if j.startswith(f"{side}_")] for side in SIDES)
    return [(named[f"left_{part}"], named[f"right_{part}"]) for part in left] if set(left) == set(right) else []


def root(joints: Sequence[str]) -> tuple[str, ...]:
    """The pelvis, or the joints that stand in for it; none if it has neither."""
    options = (("pelvis",), *STAND_INS["pelvis"])
    return next((option for option in options if set(option) <= set(joints)), ())


def knee_cues(joints: Sequence[str]) -> Iterator[tuple[tuple[str, str], ...]]:
    """Knees bend backwards, so (thigh x shin) . (left hip - right hip) is positive unless mirrored."""
    for side in SIDES:
        hip, knee, ankle = (f"{side}_{part}" for part in ("hip", "knee", "ankle"))
        if {"left_hip", "right_hip", knee, ankle} <= set(joints):
            yield (hip, knee), (knee, ankle), ("right_hip", "left_hip")
