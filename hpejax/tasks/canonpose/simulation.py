"""Trains a lifter for anybody's footage from motion capture, filmed anew at every step. It made the shipped one.

The simulation is much wider than any one studio: steep, rolled and upside-down cameras near and far, other
proportions, and detectors that are noisy, lack joints, place them elsewhere or confuse left and right.
"""

import functools
import logging
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree
from ml_collections import ConfigDict

from hpejax import datasets, formats, geometry, synthetic
from hpejax.config import steps_for
from hpejax.errors import require
from hpejax.ops.randomness import to_normal, uniforms
from hpejax.optimizers import make_optimizer
from hpejax.protocols import Loss, Report, Stage
from hpejax.skeletons import Skeleton, anatomy
from hpejax.store import Model
from hpejax.tasks.canonpose import data, frame
from hpejax.tasks.canonpose.networks import Networks
from hpejax.tasks.canonpose.predictor import LiftingPredictor
from hpejax.tasks.canonpose.spec import CanonPoseSpec, make_spec
from hpejax.tasks.canonpose.supervision import SupervisedViews, supervise, vary_poses

_log = logging.getLogger(__name__)

# Where cameras stand, and how often. A rolled camera stands in for a tumbling person as well.
_CAMERAS = {
    synthetic.CameraRange(distance=(3, 7), pitch=(-5, 20), roll=(-6, 6)): 0.35,
    synthetic.CameraRange(distance=(2.2, 6), pitch=(-15, 45), roll=(-32, 32)): 0.45,
    synthetic.CameraRange(distance=(2.5, 15), pitch=(-30, 70), roll=(-180, 180)): 0.14,
    synthetic.CameraRange(distance=(2.5, 7), pitch=(-25, 25), roll=(155, 205)): 0.06,
}
_DETECTOR_STD = (0.006, 0.026)  # Metres.
# The mean and standard deviation of the log of a bone's stretch. Detectors put wrists and hips further out than
# motion capture does, and shoulders and elbows further in.
_STRETCH = {"wrist": (0.13, 0.12), "hip": (0.12, 0.16), "shoulder": (-0.04, 0.1), "elbow": (-0.04, 0.06)}
_DEFAULT_STRETCH = (0.0, 0.05)
# For the joints on which detectors disagree: the standard deviation in metres, and how often one is missing.
_LOOSE = {"spine": (0.01, 0.15), "thorax": (0.015, 0.05), "nose": (0.025, 0.2), "head": (0.025, 0.5)}
_MIDPOINT_SHARE = 0.6  # Of detectors with no trunk joints, such as those for COCO.
_HIDDEN_LIMB_SHARE = 0.02
_SCORED_SHARE = 0.88  # Of files that have confidences.


class _MocapPoses(NamedTuple):
    canonical: Float[Array, "B J 3"]
    world_from_canonical: Float[Array, "B 3 3"]


class SimulationTask:
    """A `Task` of one supervised stage, `simulate`."""

    def __init__(self, config: ConfigDict, start: Model[CanonPoseSpec] | None) -> None:
        self._start = start
        self._mocap = _read_motion(config.data)
        skeleton = self._mocap.skeleton
        self._spec = make_spec(config, skeleton, start.spec if start else None)
        self._networks = Networks.from_spec(self._spec)
        require(self._networks.skeleton == skeleton, f"{config.init_from} has other joints than the motion file.")
        self._eval = data.evaluation_poses(config.data, skeleton)
        steps = steps_for(config, len(self._mocap.joints))
        self.schedule = {"simulate": steps}
        self._optimizer = make_optimizer(config.optimizer, steps)
        self.fingerprint = datasets.fingerprint(
            [self._mocap.joints if config.data.train else None, start and start.variables]
        )

    def initialize(self, key: PRNGKeyArray) -> Model[CanonPoseSpec]:
        return Model("canonpose", self._spec, self._start.variables if self._start else self._networks.init(key))

    def stage(self, name: str, model: Model[CanonPoseSpec]) -> Stage:
        skeleton = self._mocap.skeleton
        world = self._mocap.joints - self._mocap.joints.mean(axis=1, keepdims=True)
        rotations = frame.trunk_rotations(world, world[0], skeleton)
        upright = frame.upright_rotation(world @ rotations.mT, -rotations[:, :, 1], skeleton)
        template = frame.symmetric_mean(world @ rotations.mT @ upright.T, skeleton)
        rotations = frame.trunk_rotations(world, template, skeleton)
        examples = datasets.Rows(_MocapPoses._make((world @ rotations.mT, rotations.mT)))
        return Stage("lifter", examples, functools.partial(_loss, self._networks), self._optimizer)

    def evaluate(self, model: Model[CanonPoseSpec]) -> Report:
        return Report({}, {}) if self._eval is None else LiftingPredictor(model).score(self._eval)


def _read_motion(config: ConfigDict) -> formats.Mocap:
    if not config.train:
        _log.info("No `config.data.train`: filming built-in synthetic people.")
        return formats.Mocap(
            np.concatenate(datasets.synthetic_people(config.synthetic_clips, seed=0)), synthetic.SKELETON
        )
    mocap = formats.read_mocap(config.train)
    return mocap._replace(joints=mocap.joints[data.of_subjects(mocap.subject, config)])


def _loss(networks: Networks, variables: Mapping[str, PyTree], batch: _MocapPoses, key: PRNGKeyArray) -> Loss:
    skeleton = networks.skeleton
    rows = batch.canonical.shape[:1]
    key, body_key, camera_key, detector_key = jax.random.split(key, 4)
    flip, azimuth, kind, aim = uniforms(key, rows, (), (), (), (3,))

    canonical, derived = _vary_bodies(body_key, batch.canonical, skeleton)
    choice = jnp.sum(kind[:, None] > np.cumsum(list(_CAMERAS.values()))[:-1], axis=-1)
    cameras = synthetic.CameraRange._make(jnp.array(list(_CAMERAS), float)[choice].transpose(1, 2, 0))
    world = geometry.rotate(batch.world_from_canonical, canonical)
    in_camera = synthetic.film(camera_key, world, 0.4 * (aim - 0.5), 2 * jnp.pi * azimuth, cameras)
    keypoints = _detect(detector_key, in_camera, derived, skeleton)

    lifted, terms = supervise(networks, variables, SupervisedViews(keypoints, in_camera, canonical), flip < 0.5)
    if networks.lifter.perspective:  # Fusion starts from the lifter's idea of a typical distance.
        radius = jnp.sqrt(jnp.sum(canonical**2, axis=-1).mean(axis=-1))
        terms["distance"] = (lifted.inverse_distance - jnp.mean(radius / in_camera[..., 2].mean(axis=-1))) ** 2
    return Loss.of(terms)


def _vary_bodies(key: PRNGKeyArray, poses: Array, skeleton: Skeleton) -> tuple[Array, Bool[Array, " B"]]:
    """Other people under other detectors' definitions, and the rows whose trunk joints are mere midpoints."""
    key, vary_key = jax.random.split(key)
    shift, derive = uniforms(key, poses.shape[:1], (len(skeleton), 3), ())
    bias, std = _by_joint(_STRETCH, _DEFAULT_STRETCH, skeleton)
    poses = vary_poses(vary_key, poses, skeleton, limb_swaps=0.3, bone_std=std, bone_bias=bias)
    poses += _by_joint(_LOOSE, (0.004, 0), skeleton)[0][:, None] * to_normal(shift)
    return _with_midpoints(poses, derive < _MIDPOINT_SHARE, skeleton), derive < _MIDPOINT_SHARE


def _detect(key: PRNGKeyArray, in_camera: Array, derived: Bool[Array, " B"], skeleton: Skeleton) -> Array:
    key, detector_key = jax.random.split(key)
    quality, gaps, hidden, omitted, score_style = uniforms(key, derived.shape, (1,), (1,), (4,), (len(skeleton),), (1,))
    min_std, max_std = _DETECTOR_STD
    std = min_std * (max_std / min_std) ** quality
    noise = synthetic.DetectorNoise(std, missing=0.01 + 0.2 * gaps**8, swapped=0.02)
    keypoints = synthetic.detect(detector_key, in_camera, skeleton, noise)

    missing = omitted < _by_joint(_LOOSE, (0, 0), skeleton)[1]
    for index, limb in enumerate(skeleton.extremities().values()):
        missing |= (hidden[:, index, None] < _HIDDEN_LIMB_SHARE) & np.isin(range(len(skeleton)), limb)
    # Some detectors are timid, and some files have no confidence at all.
    score = keypoints[..., 2]
    confidence = jnp.where(score_style > _SCORED_SHARE, score > 0, score * (0.7 + 0.55 * score_style))
    keypoints = keypoints.at[..., 2].set(jnp.minimum(confidence, 1))
    marked = _with_midpoints(jnp.where(keypoints[..., 2:] > 0, keypoints, jnp.nan), derived, skeleton)
    return jnp.where(missing[..., None], 0, jnp.nan_to_num(marked))


def _with_midpoints(points: Float[Array, "B J D"], rows: Bool[Array, " B"], skeleton: Skeleton) -> Array:
    """In these rows, the trunk's joints are derived as `skeletons.map_joints` would for a COCO detector."""
    for name in ("pelvis", "thorax", "spine"):
        names = (name, *anatomy.STAND_INS[name][-1])
        if set(names) <= set(skeleton.joints):
            joint, *ends = map(skeleton.joints.index, names)
            points = points.at[:, joint].set(jnp.where(rows[:, None], points[:, ends].mean(axis=1), points[:, joint]))
    return points


def _by_joint(
    table: Mapping[str, tuple[float, float]], default: tuple[float, float], skeleton: Skeleton
) -> Float[np.ndarray, "2 J"]:
    return np.array(
        [table.get(name.removeprefix("left_").removeprefix("right_"), default) for name in skeleton.joints]
    ).T
