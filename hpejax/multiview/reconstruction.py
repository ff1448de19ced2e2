"""From synchronised keypoints to 3D poses, with any lifter. One camera is the case V = 1."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hpejax import geometry, skeletons
from hpejax.errors import require
from hpejax.multiview import fusion
from hpejax.multiview.fusion import DEFAULT_HEIGHT
from hpejax.multiview.instants import mean_pose
from hpejax.skeletons import Skeleton
from hpejax.structures import CameraRig, Poses

_MAX_HEIGHT = 10  # Metres. More must be centimetres.


class SingleViewLifter(NamedTuple):
    """What is needed of a network.

    Attributes:
        lift: from keypoints (N, V, J, 3) to those that the network saw, a root-centred canonical pose (N, V, J, 3)
            and its rotation into the camera (N, V, 3, 3). The last two are NaN for an empty view.
        inverse_distance: of the cameras that it assumes, in the poses' unit.
    """

    skeleton: Skeleton
    lift: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]
    inverse_distance: float


@dataclasses.dataclass(frozen=True, eq=False)
class Reconstruction:
    """3D joints in metres for each row of `source`, NaN where there is nobody.

    Attributes:
        in_camera: root-centred, in each camera's axes. It is `canonical @ rotations.mT`.
        canonical: the same in axes that no camera defines.
        fused: whether the views hold one pose, rather than each its own estimate.
        world, uncertainty: with y up and the floor at 0, if static cameras were fused.
        cameras: in that world, if all the rows are one scene.
    """

    source: Poses
    skeleton: Skeleton
    in_camera: Float[np.ndarray, "N V J 3"]
    canonical: Float[np.ndarray, "N V J 3"]
    rotations: Float[np.ndarray, "N V 3 3"]
    fused: bool = False
    world: Float[np.ndarray, "N J 3"] | None = None
    uncertainty: Float[np.ndarray, "N J"] | None = None
    cameras: CameraRig | None = None

    def scaled(self, factor: float) -> "Reconstruction":
        lengths = {key: getattr(self, key) for key in ("in_camera", "canonical", "world", "uncertainty")}
        changes = {key: factor * array for key, array in lengths.items() if array is not None}
        cameras = self.cameras and self.cameras.in_world(factor, np.eye(3), np.zeros(3))
        return dataclasses.replace(self, cameras=cameras, **changes)


def require_height(height: float) -> None:
    require(0 < height < _MAX_HEIGHT, f"`height=` is in metres, such as 1.75, not {height:g}.")


def reconstruct(
    poses: Poses,
    lifter: SingleViewLifter,
    *,
    fuse: bool = True,
    height: float = DEFAULT_HEIGHT,
    name: str = "the poses",
) -> Reconstruction:
    """Lifts each view, and fuses several.

    Args:
        height: of each scene's most prominent person, in metres. Without static cameras, it is everybody's.
        name: of the input, for messages.
    """
    require_height(height)
    single, keypoints = lift_views(poses, lifter, name)
    result = fuse_views(single, keypoints, lifter) if fuse and poses.views > 1 else single
    return result.scaled(height / DEFAULT_HEIGHT)


def lift_views(
    poses: Poses, lifter: SingleViewLifter, name: str
) -> tuple[Reconstruction, Float[np.ndarray, "N V J 3"]]:
    """Each view's own estimate, and the keypoints that the network saw."""
    skeletons.require_shared_joints(poses.skeleton, lifter.skeleton, name)
    keypoints, pose, rotations = lifter.lift(skeletons.map_keypoints(poses.keypoints, poses.skeleton, lifter.skeleton))
    require(np.isfinite(rotations).any(), f"{name}: nobody is in it, as no view has four joints or more.")
    pose = pose * DEFAULT_HEIGHT / skeletons.stature(pose, lifter.skeleton)[..., None, None].astype(np.float32)
    return Reconstruction(poses, lifter.skeleton, pose @ rotations.mT, pose, rotations), keypoints


def fuse_views(
    single: Reconstruction, keypoints: Float[np.ndarray, "N V J 3"], lifter: SingleViewLifter
) -> Reconstruction:
    """One pose from the results of `lift_views`, with the lifter's joints and then every other that was detected."""
    skeleton = lifter.skeleton.joined(single.source.skeleton)
    known = len(lifter.skeleton)
    seen = np.isfinite(single.rotations).all(axis=(-2, -1))
    poses = single.source.with_skeleton(skeleton)
    poses.keypoints[:, :, :known] = keypoints
    poses.keypoints[~seen] = 0
    start = np.asarray(mean_pose(jnp.nan_to_num(single.canonical), jnp.asarray(seen)))
    start = np.pad(start, ((0, 0), (0, len(skeleton) - known), (0, 0)), constant_values=np.nan)
    rotations = np.where(seen[..., None, None], single.rotations, np.eye(3, dtype=np.float32))
    fused = fusion.fuse(poses, start, rotations, lifter.inverse_distance)

    root = list(skeleton.root or range(known))
    joints = fused.in_camera - fused.in_camera[..., root, :].mean(axis=-2, keepdims=True)
    # The rotation from the lifter's canonical pose, whose inverse makes the fused one canonical.
    target = jnp.nan_to_num(joints[:, :, :known])
    fit = geometry.fit_similarity(jnp.broadcast_to(start[:, None, :known], target.shape), target)
    rotations = np.where(seen[..., None, None], fit.rotation, np.nan)
    result = Reconstruction(single.source, skeleton, joints, joints @ rotations, rotations, fused=True)
    if not np.isfinite(fused.world[seen.any(axis=1), 0]).all():
        return result
    cameras = fused.cameras[0] if len(fused.cameras) == 1 else None
    return dataclasses.replace(result, world=fused.world, uncertainty=fused.uncertainty, cameras=cameras)
