"""A lifter's result, row by row."""

import dataclasses
import functools

import numpy as np
from jaxtyping import Float

from hpejax import motion
from hpejax.datasets.takes import CameraTake
from hpejax.formats.timing import DEFAULT_FPS
from hpejax.motion.scenes import Y_UP
from hpejax.multiview import Reconstruction
from hpejax.runtime.files import PathLike
from hpejax.skeletons import Skeleton
from hpejax.structures import Poses
from hpejax.tasks.canonpose import outputs


@dataclasses.dataclass(frozen=True, eq=False)
class LiftedPoses:
    """The arrays of `predict`'s `.npz`, in millimetres. Unlike a `Motion`, it may hold many clips and unfused views."""

    reconstruction: Reconstruction
    take: CameraTake

    @functools.cached_property
    def joints_3d(self) -> Float[np.ndarray, "N V J 3"]:
        """Root-centred, in each camera's axes. NaN where a view has nobody."""
        return 1000 * self.reconstruction.in_camera

    @functools.cached_property
    def canonical(self) -> Float[np.ndarray, "N V J 3"]:
        """`joints_3d` is `canonical @ rotations.mT`."""
        return 1000 * self.reconstruction.canonical

    @functools.cached_property
    def world(self) -> Float[np.ndarray, "N J 3"] | None:
        """With y up and the floor at 0, if static cameras were fused."""
        return None if self.reconstruction.world is None else 1000 * self.reconstruction.world

    @property
    def rotations(self) -> Float[np.ndarray, "N V 3 3"]:
        return self.reconstruction.rotations

    @property
    def source(self) -> Poses:
        """The 2D poses that it came from."""
        return self.reconstruction.source

    @property
    def skeleton(self) -> Skeleton:
        return self.reconstruction.skeleton

    @property
    def joint_names(self) -> tuple[str, ...]:
        return self.skeleton.joints

    @property
    def fused(self) -> bool:
        return self.reconstruction.fused

    @property
    def fps(self) -> float:
        return self.source.fps or DEFAULT_FPS

    @property
    def frame(self) -> np.ndarray:
        return np.arange(len(self.source)) if self.source.frame is None else self.source.frame

    @property
    def time(self) -> Float[np.ndarray, " N"]:
        """In seconds."""
        return self.frame / self.fps if self.source.time is None else self.source.time

    def save(self, path: PathLike, *, angles: bool = False) -> None:
        """Writes `.npz`, `.csv`, `.trc`, `.bvh` or `.gif`, by the extension; the first two also with `angles`."""
        outputs.writer(path, angles=angles)(self, path)

    def to_motion(self) -> motion.CapturedMotion:
        """As a scene in metres, from its first frame to its last."""
        frames = self.source.frame_numbers()
        is_covered = (self.take.frames >= frames.min()) & (self.take.frames <= frames.max())
        take = self.take._replace(frames=self.take.frames[is_covered], time=self.take.time[is_covered])
        return motion.from_reconstruction(self.reconstruction, take)

    def trajectories(self) -> Float[np.ndarray, "N K J 3"]:
        """Joints with y up: in the world if there is one, else as the first camera or each unfused one saw them."""
        if self.world is not None:
            return self.world[:, None]
        return self.joints_3d[:, : 1 if self.fused else None] * Y_UP

    @functools.cached_property
    def fit(self) -> motion.BodyFit:
        """The open body, with a pose for each row and view of `trajectories`."""
        return motion.fit_body(self.trajectories().reshape(-1, len(self.skeleton), 3) / 1000, self.skeleton)

    def angles(self) -> dict[str, Float[np.ndarray, "N K"]]:
        """The fit's joint angles in degrees, by name."""
        return {name: angle.reshape(len(self.source), -1) for name, angle in self.fit.angles().items()}
