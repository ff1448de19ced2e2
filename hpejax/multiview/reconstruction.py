"""From synchronised keypoints to 3D poses, with any lifter. One camera is the case V = 1."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hpejax import skeletons
from hpejax.errors import require
from hpejax.formats.timing import DEFAULT_FPS
from hpejax.multiview import fusion
from hpejax.multiview.bearings import best_rotation
from hpejax.multiview.calibration import Survey
from hpejax.multiview.instants import mean_pose
from hpejax.multiview.lenses import first_guess
from hpejax.multiview.lifting import DEFAULT_HEIGHT, SingleViewLifter, at_default_height
from hpejax.multiview.scenes import Scene, Shapes
from hpejax.skeletons import Skeleton
from hpejax.structures import CameraRig, Poses
from hpejax.tracking.people import in_view
from hpejax.tracking.sides import steady_sides

_MAX_HEIGHT = 10  # Metres. More must be centimetres.


@dataclasses.dataclass(frozen=True, eq=False)
class Reconstruction:
    """3D joints in metres for each row of `source`, NaN where there is nobody.

    Attributes:
        in_camera: root-centred, in each camera's axes. It is `canonical @ rotations.mT`.
        canonical: the same in axes that no camera defines.
        fused: whether the views hold one pose, rather than each its own estimate.
        world, uncertainty: with y up and the floor at 0, if the cameras stand still.
        cameras, scene: the cameras in that world, and how it was found, if all the rows are one scene.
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
    scene: Scene | None = None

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
    cameras: CameraRig | None = None,
    survey: Survey | None = None,
) -> Reconstruction:
    """Lifts each view, and fuses several.

    Args:
        height: of each scene's most prominent person, in metres. Without static cameras, it is everybody's.
        name: of the input, for messages.
        cameras: whatever is given of them.
        survey: from `match_cameras`, if the poses are.
    """
    require_height(height)
    single, keypoints = lift_views(poses, lifter, name)
    result = fuse_views(single, keypoints, lifter, cameras, survey) if fuse and poses.views > 1 else single
    return result.scaled(height / DEFAULT_HEIGHT)


def place_in_world(
    poses: Poses, lifter: SingleViewLifter, camera: CameraRig, *, focal: float | None = None, name: str = "the poses"
) -> Reconstruction:
    """One still camera's people on one floor, with the lifter's joints. The depth of any other would be a guess."""
    keypoints = poses.keypoints.copy()
    for rows in poses.groups("person"):
        rows = rows[in_view(keypoints[rows, 0])]
        keypoints[rows, 0] = steady_sides(keypoints[rows, 0], poses.skeleton, poses.fps or DEFAULT_FPS)
    skeletons.require_shared_joints(poses.skeleton, lifter.skeleton, name)
    steadied = dataclasses.replace(poses, keypoints=keypoints, rig=np.zeros(len(poses), int))
    single, keypoints = lift_views(steadied.with_skeleton(lifter.skeleton), lifter, name)
    if focal:
        matrix = first_guess(camera, [keypoints])[0].matrix
        matrix[:, [0, 1], [0, 1]] = focal
        camera = dataclasses.replace(camera, matrix=matrix)
    return fuse_views(single, keypoints, lifter, camera)


def lift_views(
    poses: Poses, lifter: SingleViewLifter, name: str
) -> tuple[Reconstruction, Float[np.ndarray, "N V J 3"]]:
    """Each view's own estimate, and the keypoints that the network saw."""
    skeletons.require_shared_joints(poses.skeleton, lifter.skeleton, name)
    keypoints, pose, rotations = lifter.lift(skeletons.map_keypoints(poses.keypoints, poses.skeleton, lifter.skeleton))
    require(np.isfinite(rotations).any(), f"{name}: nobody is in it, as no view has four joints or more.")
    pose = at_default_height(pose, lifter.skeleton)
    return Reconstruction(poses, lifter.skeleton, pose @ rotations.mT, pose, rotations), keypoints


def fuse_views(
    single: Reconstruction,
    keypoints: Float[np.ndarray, "N V J 3"],
    lifter: SingleViewLifter,
    cameras: CameraRig | None = None,
    survey: Survey | None = None,
) -> Reconstruction:
    """One pose from the results of `lift_views`, with the lifter's joints and then every other that was detected."""
    source = single.source
    skeleton = lifter.skeleton.joined(source.skeleton)
    known = len(lifter.skeleton)
    seen = np.isfinite(single.rotations).all(axis=(-2, -1))
    poses = source.with_skeleton(skeleton)
    poses.keypoints[:, :, :known] = keypoints
    poses.keypoints[~seen] = 0
    mean = np.asarray(mean_pose(jnp.nan_to_num(single.canonical), jnp.asarray(seen)))
    rotations = np.where(seen[..., None, None], single.rotations, np.eye(3, dtype=np.float32))
    shapes = Shapes(np.nan_to_num(single.in_camera), np.isin(skeleton.joints, source.skeleton.joints))
    lifts = fusion.Lifts(mean, rotations, shapes, lifter.inverse_distance)
    fused = fusion.fuse(poses, lifts, cameras or CameraRig.uncalibrated(source.views), survey)

    root = list(skeleton.root or range(known))
    joints = fused.in_camera - fused.in_camera[..., root, :].mean(axis=-2, keepdims=True)
    # The rotation from the lifter's canonical pose, whose inverse makes the fused one canonical.
    target = np.nan_to_num(joints[:, :, :known])
    fit = best_rotation((target - target.mean(axis=-2, keepdims=True)).mT @ mean[:, None])
    rotations = np.where(seen[..., None, None], fit, np.nan)
    result = Reconstruction(source, skeleton, joints, joints @ rotations, rotations, fused=True)
    if not np.isfinite(fused.world[seen.any(axis=1)]).any(axis=(1, 2)).all():
        return result
    result = dataclasses.replace(result, world=fused.world, uncertainty=fused.uncertainty)
    if len(fused.scenes) > 1:
        return result
    scene, views = fused.scenes[0]
    return dataclasses.replace(result, cameras=scene.cameras.spread_over(views, source.views), scene=scene)
