"""Procedural motion as rotations on the SMPL joint tree, with the feet on the floor at y = 0."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from scipy.special import softmax

from hpejax.skeletons.body_trees import SMPL
from hpejax.synthetic.actions import ACTIONS
from hpejax.synthetic.figure import pose_figure

# In degrees: each angle's lower and upper limit, and the standard deviation by which a person strays from the action.
LIMITS = {
    "lean": (-20, 60, 2),
    "trunk_flexion": (-25, 60, 5),
    "trunk_side": (-30, 30, 3),
    "trunk_twist": (-45, 45, 6),
    "neck_flexion": (-40, 45, 10),
    "neck_twist": (-70, 70, 18),
    "hip_flexion": (-30, 125, 3),
    "hip_abduction": (-12, 55, 2),
    "hip_rotation": (-35, 40, 7),
    "knee": (0, 145, 3),
    "ankle": (-45, 35, 2),
    "shoulder_flexion": (-55, 175, 9),
    "shoulder_abduction": (6, 165, 9),
    "shoulder_rotation": (-70, 80, 14),
    "elbow": (0, 145, 12),
}

_SOLE_BELOW = {"left_ankle": 0.072, "left_foot": 0.025, "right_ankle": 0.072, "right_foot": 0.025}
_CONTACT_HEIGHT = 0.02  # Metres. Parts of the feet within about this height of the lowest share the load.


class ActorMotion(NamedTuple):
    """One person's motion on the SMPL joint tree, with y up."""

    poses: Float[np.ndarray, "T 24 3"]  # Axis-angle, each joint relative to its parent.
    translation: Float[np.ndarray, "T 3"]  # Metres, added to the posed figure.


MotionSource = Callable[[np.random.Generator, int, float], ActorMotion]  # Draws so many frames at a frame rate.


def make_motion(action: str, random: np.random.Generator, *, frames: int, fps: float) -> ActorMotion:
    """One person's way of doing one of the `ACTIONS`, from the origin, in a random direction."""
    time = np.arange(frames)[:, None] / fps
    wanted = ACTIONS[action](time, random)
    angles = {
        name: np.clip(wanted.get(name, 0) + std * _drift(time, random), lower, upper)
        for name, (lower, upper, std) in LIMITS.items()
    }
    heading = random.uniform(0, 360) + wanted.get("yaw", 0) + 4 * _drift(time, random)
    poses = _joint_rotations(angles, heading[:, 0])
    translation = _planted_path(poses)
    translation[:, 1:2] += wanted.get("height", 0)
    return ActorMotion(poses, translation)


def any_action(random: np.random.Generator, frames: int, fps: float) -> ActorMotion:
    """The built-in `MotionSource`."""
    return make_motion(random.choice(list(ACTIONS)), random, frames=frames, fps=fps)


def _drift(time: Float[np.ndarray, "T 1"], random: np.random.Generator) -> Float[np.ndarray, "T 2"]:
    """A habit plus a slow wander, for each side, with a standard deviation of about 1."""
    waves = np.sin(2 * np.pi * (time * random.uniform(0.1, 0.6, 2) + random.random(2)))
    return random.normal(0, 0.7, 2) + waves


def _joint_rotations(angles: dict[str, np.ndarray], heading: np.ndarray) -> Float[np.ndarray, "T 24 3"]:
    def euler(axes: str, *degrees: np.ndarray) -> Rotation:
        return Rotation.from_euler(axes, np.stack(degrees, axis=-1), degrees=True)

    poses = np.zeros((len(heading), len(SMPL.joints), 3), np.float32)
    a = {name: values[:, 0] for name, values in angles.items()}
    spine = euler("XZY", a["trunk_flexion"] / 3, a["trunk_side"] / 3, a["trunk_twist"] / 3)
    neck = euler("YX", a["neck_twist"] / 2, a["neck_flexion"] / 2)
    middle = {"pelvis": euler("YX", heading, a["lean"]), "neck": neck, "head": neck}
    for name, rotation in (middle | dict.fromkeys(("spine1", "spine2", "spine3"), spine)).items():
        poses[:, SMPL.joints.index(name)] = rotation.as_rotvec()

    arm_down = Rotation.from_euler("z", -90, degrees=True)
    for column, (side, mirror) in enumerate((("left", (1, 1, 1)), ("right", (1, -1, -1)))):
        a = {name: values[:, column] for name, values in angles.items()}
        shoulder = euler("XZY", -a["shoulder_flexion"], a["shoulder_abduction"], a["shoulder_rotation"])
        limbs = {
            "hip": euler("XZY", -a["hip_flexion"], a["hip_abduction"], a["hip_rotation"]),
            "knee": euler("X", a["knee"]),
            "ankle": euler("X", -a["ankle"]),
            "shoulder": shoulder * arm_down,
            "elbow": euler("Y", -a["elbow"]),
        }
        for name, rotation in limbs.items():
            poses[:, SMPL.joints.index(f"{side}_{name}")] = rotation.as_rotvec() * mirror
    return poses


def _planted_path(poses: Float[np.ndarray, "T 24 3"]) -> Float[np.ndarray, "T 3"]:
    """The translation that keeps the lowest part of the feet on the floor and stops it sliding."""
    feet = np.asarray(pose_figure(poses).joints)[:, [SMPL.joints.index(name) for name in _SOLE_BELOW]]
    heights = feet[..., 1] - list(_SOLE_BELOW.values())
    load = softmax(-(heights[1:] + heights[:-1]) / _CONTACT_HEIGHT, axis=-1)
    slide = np.sum(load[..., None] * np.diff(feet, axis=0), axis=1)
    path = np.cumsum(np.concatenate([np.zeros((1, 3)), -slide]), axis=0)
    path[:, 1] = -heights.min(axis=-1)
    return path.astype(np.float32)
