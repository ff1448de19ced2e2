"""A stored CanonPose model, ready to call."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from hpejax import geometry, multiview, ops, skeletons
from hpejax.datasets import takes
from hpejax.datasets.pose_sets import EXPECTED, pose_set_in
from hpejax.errors import require
from hpejax.formats import is_one_camera
from hpejax.formats.keypoints.naming import require_skeleton_used
from hpejax.formats.keypoints.poses_file import in_pixels
from hpejax.formats.sizes import Sizes
from hpejax.models import Lifted
from hpejax.options import frame_rates
from hpejax.predictors import Predictor
from hpejax.protocols import Report, Signature
from hpejax.runtime import devices
from hpejax.runtime.files import PathLike, one_or_many
from hpejax.skeletons import Skeleton
from hpejax.store import Model
from hpejax.structures import Poses
from hpejax.tasks.canonpose import labelled, outputs, scoring
from hpejax.tasks.canonpose.data import for_model
from hpejax.tasks.canonpose.motion import Motion
from hpejax.tasks.canonpose.networks import Networks

_log = logging.getLogger(__name__)

_BATCH_ROWS = 1024


class LiftingPredictor(Predictor):
    """Lifts arrays, files and takes.

    Attributes:
        module, variables: the lifter, for `module.apply(variables, keypoints)`.
        skeleton: the joints that it takes and gives.
    """

    def __init__(self, model: Model) -> None:
        networks = Networks.from_spec(model.spec)
        super().__init__(model, networks.lifter, "lifter", networks.init)
        self.skeleton = networks.skeleton
        self._inverse_distance = jax.jit(networks.inverse_distance)

        @jax.jit
        def run(variables: PyTree, keypoints: Array) -> tuple[Array, Lifted]:
            keypoints = networks.morph(variables, keypoints)
            lifted = networks.lift(variables, keypoints)
            seen = jnp.any(keypoints[..., 2] > 0, axis=-1)[..., None, None]
            pose = ops.center_points(lifted.pose, root=networks.skeleton.root)
            return keypoints, lifted._replace(
                pose=jnp.where(seen, pose, jnp.nan), rotation=jnp.where(seen, lifted.rotation, jnp.nan)
            )

        self._run = run

    def __call__(self, keypoints: Float[Array, "*batch J 3"]) -> Lifted:
        """Lifts each view alone, as a pure function: root-centred, in body radii, and NaN for an empty view."""
        return self._run(self._on_devices(), jnp.asarray(keypoints, jnp.float32))[1]

    def signature(self) -> Signature:
        return Signature(self, {"keypoints": (len(self.skeleton), 3)})

    def lift(
        self,
        inputs: PathLike | Sequence[PathLike] | Poses,
        *,
        skeleton: str | None = None,
        fps: float | Sequence[float | str] = (),
        height: float = multiview.DEFAULT_HEIGHT,
        fuse: bool = True,
        sync: bool | None = None,
        image_size: Sizes | None = None,
    ) -> Motion:
        """The 3D motion in one take: a file or folder for each camera. The options are those of `predict`."""
        require(0 < height < 10, f"`height=` is in metres, such as 1.75, not {height:g}.")
        if isinstance(inputs, Poses):
            name = "the poses"
            (poses,) = takes.at_rates([in_pixels(inputs, image_size)], frame_rates(fps))
        else:
            paths = one_or_many(inputs)
            poses = takes.read_take(paths, takes.ReadOptions(skeleton, image_size, frame_rates(fps), sync is not False))
            name = os.fspath(paths[0])
        require_skeleton_used(skeleton, [poses.skeleton], name)
        is_one_file = isinstance(inputs, Poses) or (len(paths) == 1 and is_one_camera(paths[0]))
        require(
            not (sync and is_one_file and poses.views > 1),
            f"{name}: the views of one file are synchronised already. Leave out `sync=`, or give a file for each.",
        )
        single, morphed = self._lift_views(for_model(poses, self.skeleton, name))
        result = self._fuse(poses, single, morphed) if fuse and poses.views > 1 else single
        scale = height / multiview.DEFAULT_HEIGHT
        world = None if result.world is None else scale * result.world
        return dataclasses.replace(
            result, joints_3d=scale * result.joints_3d, canonical=scale * result.canonical, world=world, source=poses
        )

    def _predict(self, inputs: Sequence[str], output: str, *, angles: bool = False, **options: Any) -> None:
        save = outputs.writer(output, angles=angles)
        result = self.lift(inputs, **options)
        save(result, output)
        rows, views, joints, _ = result.joints_3d.shape
        height = options.get("height", multiview.DEFAULT_HEIGHT)
        gaps = np.isnan(result.joints_3d).all(axis=(1, 2, 3)).sum()
        _log.info(
            "Wrote %s: %d frames (%d with nobody) at %g fps%s, %d joints, %s, for a person of %g m.",
            output, rows, gaps, result.fps, "" if result.source.fps else " (assumed: see `fps=`)", joints,
            f"{views} views fused" if result.fused else "each view alone", height,
        )  # fmt: skip
        if result.fused and result.world is None:
            _log.info("The cameras seem to move, so the motion is root-centred and has no floor.")

    def evaluate(
        self,
        path: str,
        /,
        *,
        skeleton: str | None = None,
        fuse: bool = True,
        detections: str | None = None,
        true_2d: bool = False,
        **protocol: Any,
    ) -> Report:
        if true_2d and self._model.spec["morpher"]:  # It has learnt to mend a detector's joints, not these.
            spec = self._model.spec | {"morpher": None}
            plain = LiftingPredictor(dataclasses.replace(self._model, spec=spec, variables={"lifter": self.variables}))
            return plain.evaluate(path, skeleton=skeleton, fuse=fuse, detections=detections, true_2d=True, **protocol)
        if pose_set_in(path):
            require(not (true_2d and skeleton), "`skeleton=` is for `detections=`, so leave it out with `true_2d=`.")
            poses = labelled.read(path, labelled.Inputs(detections, true_2d, skeleton), "test", **protocol)
        else:
            require(
                not (detections or true_2d or protocol),
                f"{path}: `detections=`, `true_2d=`, `subjects=` and `stride=` are for data sets, and this is none. "
                + EXPECTED,
            )
            poses = takes.read_takes(path, takes.ReadOptions(skeleton))
            require_skeleton_used(skeleton, [poses.skeleton], path)
        require(poses.joints_3d is not None, f"{path}: it has no `joints_3d` to score against. Use predict for it.")
        return self.score(poses, fuse=fuse, name=path)

    def score(self, poses: Poses, *, fuse: bool = True, name: str = "the poses") -> Report:
        """The errors of single views and of their fusion. Without 3D truth, only how well the views agree."""
        poses = for_model(poses, self.skeleton, name)
        single, morphed = self._lift_views(poses)
        fused = None
        if fuse and poses.views > 1 and poses.joints_3d is not None:
            fused = self._fuse(poses, single, morphed).joints_3d
        return scoring.score(single, fused)

    def _lift_views(self, poses: Poses) -> tuple[Motion, Float[np.ndarray, "N V J 3"]]:
        """Each view's own estimate, and the keypoints that the lifter was given."""

        def run(keypoints: Array) -> tuple[Array, Array, Array]:
            morphed, lifted = self._run(self._on_devices(), keypoints)
            return morphed, lifted.pose, lifted.rotation

        morphed, pose, rotations = devices.map_rows(run, poses.keypoints, per_device=_BATCH_ROWS)
        pose *= 1000 * multiview.DEFAULT_HEIGHT / skeletons.stature(pose, self.skeleton)[..., None, None]
        return Motion(pose @ rotations.mT, pose, rotations, None, self.skeleton, False, poses), morphed

    def _fuse(self, poses: Poses, single: Motion, morphed: Float[np.ndarray, "N V J 3"]) -> Motion:
        """The fusion of all the views, with the model's joints and then every other joint that was detected."""
        skeleton, known = self.skeleton.joined(poses.skeleton), len(self.skeleton)
        seen = np.isfinite(single.rotations).all(axis=(-2, -1))
        poses = poses.with_skeleton(skeleton)
        poses.keypoints[:, :, :known] = morphed
        poses.keypoints[~seen] = 0
        start = np.asarray(multiview.mean_pose(jnp.nan_to_num(single.canonical), jnp.asarray(seen)))
        start = np.pad(start, ((0, 0), (0, len(skeleton) - known), (0, 0)), constant_values=np.nan)
        rotations = np.where(seen[..., None, None], single.rotations, np.eye(3, dtype=np.float32))
        fused = multiview.fuse(poses, start, rotations, float(self._inverse_distance(self._on_devices())))

        joints = 1000 * _root_centered(fused.in_camera, skeleton, known)
        # The rotation from the lifter's canonical pose, which the fused one is now turned back by.
        target = jnp.nan_to_num(joints[:, :, :known])
        rotations = np.asarray(
            geometry.fit_similarity(jnp.broadcast_to(start[:, None, :known], target.shape), target).rotation
        )
        rotations = np.where(seen[..., None, None], rotations, np.nan)
        world = 1000 * fused.world if np.isfinite(fused.world[seen.any(axis=1), 0]).all() else None
        return Motion(joints, joints @ rotations, rotations, world, skeleton, True, poses)


def _root_centered(joints: Float[np.ndarray, "*batch J 3"], skeleton: Skeleton, known: int) -> np.ndarray:
    return joints - joints[..., list(skeleton.root or range(known)), :].mean(axis=-2, keepdims=True)


make_predictor = LiftingPredictor
