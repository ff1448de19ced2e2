"""A lifter's result."""

import dataclasses
import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hpejax import body, skeletons
from hpejax.errors import require
from hpejax.formats.timing import DEFAULT_FPS
from hpejax.runtime.files import PathLike
from hpejax.skeletons import Skeleton
from hpejax.structures import Poses
from hpejax.tasks.canonpose import outputs

# From a camera's axes to x right, y up and z towards the camera.
_Y_UP = np.array([1, -1, -1], np.float32)
_JOINT_NOISE = 0.015


class BodyFit(NamedTuple):
    """`scale` times the `body` in these `poses` is the person, in metres. There is a pose for each row and view."""

    body: body.Body
    poses: body.Fit
    scale: float


@dataclasses.dataclass(frozen=True, eq=False)
class Motion:
    """3D joints in mm, NaN where there is nobody.

    Attributes:
        joints_3d: root-centred, in each camera's axes.
        canonical, rotations: the same as a pose that no camera defines and a rotation; `joints_3d` is
            `canonical @ rotations.mT`.
        world: with y up and the floor at 0, if static cameras were fused.
        fused: whether the views hold one pose, rather than each its own estimate.
        source: the 2D poses that it came from, row by row.
    """

    joints_3d: Float[np.ndarray, "N V J 3"]
    canonical: Float[np.ndarray, "N V J 3"]
    rotations: Float[np.ndarray, "N V 3 3"]
    world: Float[np.ndarray, "N J 3"] | None
    skeleton: Skeleton
    fused: bool
    source: Poses

    @property
    def joint_names(self) -> tuple[str, ...]:
        return self.skeleton.joints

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

    def trajectories(self) -> Float[np.ndarray, "N K J 3"]:
        """Joints with y up: in the world if there is one, else as the first camera or each unfused one saw them."""
        if self.world is not None:
            return self.world[:, None]
        return self.joints_3d[:, : 1 if self.fused else None] * _Y_UP

    @functools.cached_property
    def fit(self) -> BodyFit:
        """The open body, fitted to `trajectories`."""
        model, joints = body.load("open_smpl_lowpoly"), self.trajectories() / 1000
        rest = np.asarray(body.forward_joints(model, jnp.zeros((len(model.parents), 3)), jnp.zeros(0)))
        require(np.isfinite(joints).any(), "There is nobody in the input to fit a body to.")
        # The body is an adult of usual size, so a child is fitted as one and scaled back.
        usual = skeletons.stature(rest, Skeleton.from_names(model.joint_names))
        scale = float(np.nanmedian(skeletons.stature(joints, self.skeleton)) / usual)
        flat = joints.reshape(-1, *joints.shape[2:]) / scale
        return BodyFit(model, body.fit_motion(model, flat, self.skeleton, noise=_JOINT_NOISE), scale)

    def angles(self) -> dict[str, Float[np.ndarray, "N K"]]:
        """`body.joint_angles` of the fit, without the ankles if no toes were detected."""
        found = body.joint_angles(self.fit.body, self.fit.poses.pose)
        has_toes = {"left_big_toe", "right_big_toe"} <= set(self.joint_names)
        rows = len(self.joints_3d)
        return {name: np.reshape(angle, (rows, -1)) for name, angle in found.items() if has_toes or "ankle" not in name}
