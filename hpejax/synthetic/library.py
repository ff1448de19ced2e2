"""Stretches of recorded motion, drawn at random."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from hpejax.errors import require
from hpejax.formats import BodyMotion
from hpejax.skeletons.body_trees import BODY_JOINTS
from hpejax.synthetic.motion import ActorMotion

_TO_Y_UP = {"y": 0, "z": -90, "-y": 180}  # Degrees about x.


class MotionLibrary:
    """A `MotionSource` in which every stretch of the recordings is equally likely."""

    def __init__(self, recordings: Sequence[BodyMotion]) -> None:
        self._recordings = recordings
        self._seconds = np.array([(len(motion.pose) - 1) / motion.fps for motion in recordings])

    def __call__(self, random: np.random.Generator, frames: int, fps: float) -> ActorMotion:
        seconds = (frames - 1) / fps
        spare = self._seconds - seconds + 1e-6
        require(spare.max() > 0, f"No motion lasts the {seconds:.2g} s of a clip. Give longer ones, or shorten clips.")
        chosen = random.choice(len(spare), p=spare.clip(0) / spare.clip(0).sum())
        recording = self._recordings[chosen]
        positions = (random.uniform(0, spare[chosen]) + np.arange(frames) / fps) * recording.fps
        before = np.minimum(positions.astype(int), len(recording.pose) - 1)
        after = np.minimum(before + 1, len(recording.pose) - 1)
        share = (positions - before)[:, None]

        # Hands stay flat, as SMPL and SMPL-X do not share them.
        shared = recording.pose[:, :BODY_JOINTS]
        one, other = (Rotation.from_rotvec(shared[rows].reshape(-1, 3)) for rows in (before, after))
        between = one * Rotation.from_rotvec((one.inv() * other).as_rotvec() * np.repeat(share, BODY_JOINTS, axis=0))
        poses = np.pad(between.as_rotvec().reshape(frames, -1, 3), [(0, 0), (0, 2), (0, 0)])
        path = (1 - share) * recording.translation[before] + share * recording.translation[after]
        upright = Rotation.from_euler("x", _TO_Y_UP[recording.up], degrees=True)
        poses[:, 0] = (upright * Rotation.from_rotvec(poses[:, 0])).as_rotvec()
        return ActorMotion(poses.astype(np.float32), upright.apply(path).astype(np.float32))
