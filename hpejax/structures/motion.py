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
        reprojection_error: each camera's median, in pixels. None without a floor.
        assumptions: sentences on what was taken for granted.
        warnings: sentences on what was repaired or left out, or is in doubt.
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
    reprojection_error: Float[np.ndarray, " V"] | None = None
    assumptions: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def joint_names(self) -> tuple[str, ...]:
        return self.skeleton.joints

    @property
    def people(self) -> int:
        return self.joints.shape[1]

    def arrays(self) -> dict[str, np.ndarray]:
        """Those of `motion.npz`."""
        cameras = self.cameras
        errors = self.reprojection_error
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
            "reprojection_error": np.full(len(cameras), np.nan) if errors is None else errors,
            "assumptions": np.array(self.assumptions, str),
            "warnings": np.array(self.warnings, str),
        }

    def summary(self) -> str:
        """A few lines on the people, the cameras and the assumptions."""
        used = self.camera_used
        people = "1 person" if self.people == 1 else f"{self.people} people"
        lines = [
            f"{people} in {len(self.time)} frames at {self.fps:.4g} fps, from {used.sum()} of {len(used)} cameras."
        ]
        for person in range(self.people):
            seconds = np.isfinite(self.joints[:, person]).any(axis=(1, 2)).sum() / self.fps
            known = self.uncertainty[:, person][np.isfinite(self.uncertainty[:, person])]
            within = f", joints typically within {1000 * np.median(known):.0f} mm" if len(known) else ""
            lines.append(f"  Person {person + 1}: {seconds:.1f} s in view{within}.")
        for view, name in enumerate(self.cameras.names):
            error = (
                ""
                if self.reprojection_error is None
                else f", reprojection error {self.reprojection_error[view]:.1f} px"
            )
            lines.append(
                f"  {name}: starts at {self.cameras.time_offset[view]:+.3f} s{error}."
                if used[view]
                else f"  {name}: left out."
            )
        return "\n".join([*lines, *(f"  Assumed: {text}" for text in self.assumptions)])
