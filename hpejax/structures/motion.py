"""The result of motion capture."""

import dataclasses

import numpy as np
from jaxtyping import Bool, Float, Int

from hpejax.skeletons import Skeleton
from hpejax.structures.camera import CameraRig


@dataclasses.dataclass(frozen=True, eq=False)
class Motion:
    """A scene: P people over T frames in one world, in metres with y up.

    Attributes:
        joints: NaN where a person is absent. The most prominent person is first.
        frame, time: each frame's number and seconds.
        fps: the mean frame rate.
        uncertainty: in metres. NaN where it is not known.
        cameras: those that filmed it.
        camera_used: false for a camera that had no part in the result.
        has_floor: the floor is at y = 0. Otherwise the axes are the first camera's, with y turned up.
    """

    joints: Float[np.ndarray, "T P J 3"]
    skeleton: Skeleton
    frame: Int[np.ndarray, " T"]
    time: Float[np.ndarray, " T"]
    fps: float
    uncertainty: Float[np.ndarray, "T P J"]
    cameras: CameraRig
    camera_used: Bool[np.ndarray, " V"]
    has_floor: bool

    @property
    def joint_names(self) -> tuple[str, ...]:
        return self.skeleton.joints

    @property
    def people(self) -> int:
        return self.joints.shape[1]

    def arrays(self) -> dict[str, np.ndarray]:
        """Those of `motion.npz`."""
        cameras = self.cameras
        return {
            "joints": self.joints,
            "joint_names": np.array(self.joint_names),
            "frame": self.frame,
            "time": self.time,
            "fps": np.array(self.fps),
            "uncertainty": self.uncertainty,
            "has_floor": np.array(self.has_floor),
            "camera_matrix": cameras.matrix,
            "camera_distortion": cameras.distortion,
            "camera_rotation": cameras.rotation,
            "camera_translation": cameras.translation,
            "time_offset": np.where(self.camera_used, cameras.time_offset, np.nan),
            "camera_used": self.camera_used,
        }
