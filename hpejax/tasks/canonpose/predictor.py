"""A stored CanonPose model, ready to call."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from hpejax import multiview
from hpejax.datasets import takes
from hpejax.datasets.pose_sets import EXPECTED, pose_set_in
from hpejax.detection import Detector
from hpejax.errors import require
from hpejax.formats.keypoints.naming import require_skeleton_used
from hpejax.formats.sizes import Sizes
from hpejax.models import Lifted
from hpejax.multiview import reconstruction
from hpejax.options import frame_rates
from hpejax.predictors import Predictor
from hpejax.protocols import Report, Signature
from hpejax.runtime.files import PathLike
from hpejax.store import Model
from hpejax.structures import Poses
from hpejax.tasks.canonpose import labelled, outputs, scoring
from hpejax.tasks.canonpose.data import for_model
from hpejax.tasks.canonpose.networks import Networks
from hpejax.tasks.canonpose.result import LiftedPoses
from hpejax.tasks.canonpose.single_view import ViewLifting
from hpejax.tasks.canonpose.spec import CanonPoseSpec

_log = logging.getLogger(__name__)


class LiftingPredictor(Predictor):
    """Lifts arrays, files and takes.

    Attributes:
        module, variables: the lifter, for `module.apply(variables, keypoints)`.
        skeleton: the joints that it takes and gives.
    """

    def __init__(self, model: Model) -> None:
        model = model.typed(CanonPoseSpec)
        networks = Networks.from_spec(model.spec)
        super().__init__(model, networks.lifter, "lifter", networks.init)
        self.skeleton = networks.skeleton
        self._lifting = ViewLifting(networks)

    def __call__(self, keypoints: Float[Array, "*batch J 3"]) -> Lifted:
        """Lifts each view alone, as a pure function: root-centred, in body radii, and NaN for an empty view."""
        return self._lifting.run(self._on_devices(), jnp.asarray(keypoints, jnp.float32))[1]

    def signature(self) -> Signature:
        return Signature(self, {"keypoints": (len(self.skeleton), 3)})

    def for_multiview(self) -> multiview.SingleViewLifter:
        """The network as `multiview.reconstruct` takes it."""
        return self._lifting.for_multiview(self._on_devices())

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
        detector: PathLike | None = None,
    ) -> LiftedPoses:
        """The 3D poses in one take, or in every row of a poses file. The options are those of `mocap.capture`.

        Args:
            fuse: make one pose of all the views. Otherwise each is lifted alone.
        """
        reconstruction.require_height(height)
        lifter = self.for_multiview()
        take = takes.open_take(
            inputs,
            skeleton=skeleton,
            image_size=image_size,
            fps=frame_rates(fps),
            sync=sync,
            lifter=lifter,
            detector=Detector(detector),
        )
        take = take.logged().of_main_person()
        found = multiview.reconstruct(
            take.poses, lifter, fuse=fuse, height=height, name=take.name, cameras=take.cameras, survey=take.survey
        )
        return LiftedPoses(found, take)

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
        if true_2d and self._model.spec.morpher:  # It has learnt to mend a detector's joints, not these.
            spec = dataclasses.replace(self._model.spec, morpher=None)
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
            poses = takes.read_takes(path, takes.ReadOptions(skeleton)).poses
            require_skeleton_used(skeleton, [poses.skeleton], path)
        require(poses.joints_3d is not None, f"{path}: it has no `joints_3d` to score against. Use predict for it.")
        return self.score(poses, fuse=fuse, name=path)

    def score(self, poses: Poses, *, fuse: bool = True, name: str = "the poses") -> Report:
        """The errors of single views and of their fusion. Without 3D truth, only how well the views agree."""
        poses = for_model(poses, self.skeleton, name)
        lifter = self.for_multiview()
        single, morphed = reconstruction.lift_views(poses, lifter, name)
        fused = None
        if fuse and poses.views > 1 and poses.joints_3d is not None:
            fused = 1000 * reconstruction.fuse_views(single, morphed, lifter).in_camera
        return scoring.score(LiftedPoses(single, takes.open_take(poses)), fused)


make_predictor = LiftingPredictor
