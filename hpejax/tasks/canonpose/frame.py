"""Settles what reprojection leaves open: handedness, and how the canonical pose stands.

With D = diag(1, 1, -1), the pose D X under the rotation D R D projects exactly as X does under R. Training
ends on either side by chance, so the side is found afterwards, without labels, and stored with the model.
"""

import logging

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from hpejax import geometry, losses, ops
from hpejax.arrays import weighted_mean
from hpejax.models import Lifted
from hpejax.skeletons import Skeleton
from hpejax.store import Model
from hpejax.tasks.canonpose.consistency import reprojection_targets, seen_pairs
from hpejax.tasks.canonpose.networks import Networks
from hpejax.tasks.canonpose.spec import CanonPoseSpec

_log = logging.getLogger(__name__)

_SAMPLE_ROWS = 2048
_TRIAL_INVERSE_DISTANCE = 0.05  # A camera 20 body radii away: only the sign of its effect matters.
_LIMB_WEIGHT = 0.01  # Not 0, so that a skeleton with no trunk still has a fit.


def settle_frame(
    networks: Networks, model: Model[CanonPoseSpec], keypoints: Float[np.ndarray, "N V J 3"]
) -> Model[CanonPoseSpec]:
    """The model with its lifter unmirrored and its canonical pose upright, judged on these training views."""
    sample = jnp.asarray(keypoints[:: -(-len(keypoints) // _SAMPLE_ROWS)])
    seen = np.any(sample[..., 2] > 0, axis=-1)
    lift = jax.jit(networks.lift_once)

    def with_frame(handedness: float, upright: np.ndarray) -> Model[CanonPoseSpec]:
        frame = {"handedness": np.float32(handedness), "upright": upright.astype(np.float32)}
        return model.with_network("lifter", model.variables["lifter"] | {"frame": frame})

    lifted = lift(with_frame(1, np.eye(3)).variables, sample)
    if networks.skeleton.handedness:
        cue = "the way its joints bend"
        evidence = anatomical_evidence(np.asarray(lifted.pose)[seen], networks.skeleton)
    else:
        cue = "perspective"
        evidence = _perspective_evidence(networks, lifted, sample)
    handedness = 1 if evidence >= 0 else -1
    _log.info("By %s, the lifter learnt %s.", cue, "true depth" if handedness > 0 else "mirrored depth: undoing that")

    lifted = jax.device_get(lift(with_frame(handedness, np.eye(3)).variables, sample))
    return with_frame(handedness, upright_rotation(lifted.pose[seen], lifted.rotation[seen][:, 1], networks.skeleton))


def anatomical_evidence(poses: Float[np.ndarray, "N J 3"], skeleton: Skeleton) -> float:
    """The mean of the skeleton's handedness cues: positive for true poses, negative for mirrored ones."""
    cues = np.array(skeleton.handedness)
    return float(np.linalg.det(poses[:, cues[..., 1]] - poses[:, cues[..., 0]]).mean())


def _perspective_evidence(networks: Networks, lifted: Lifted, keypoints: Array) -> float:
    """Near parts look larger. This is how much better the other views fit that than its opposite."""
    pairs = seen_pairs(jnp.any(keypoints[..., 2] > 0, axis=-1))

    def error(inverse_distance: float) -> float:
        targets = reprojection_targets(networks.lifter, keypoints, jnp.array(inverse_distance))
        return float(weighted_mean(losses.view_mixed_reprojection(lifted.pose, lifted.rotation, **targets), pairs))

    return error(-_TRIAL_INVERSE_DISTANCE) - error(_TRIAL_INVERSE_DISTANCE)


def upright_rotation(
    poses: Float[np.ndarray, "N J 3"], downs: Float[np.ndarray, "N 3"], skeleton: Skeleton
) -> Float[np.ndarray, "3 3"]:
    """The rotation that puts the body's left along x and the mean of `downs` along y."""
    mean_pose = poses.mean(axis=0)
    down = downs.mean(axis=0)
    left = sum((mean_pose[left] - mean_pose[right] for left, right in skeleton.mirror_pairs), np.zeros(3))
    if not skeleton.mirror_pairs:
        left = np.cross(down, np.eye(3)[np.abs(down).argmin()])
    return np.asarray(geometry.rotation_from_6d(jnp.concatenate([left, down]))).T


def trunk_rotations(
    poses: Float[np.ndarray, "N J 3"], template: Float[np.ndarray, "J 3"], skeleton: Skeleton
) -> Float[np.ndarray, "N 3 3"]:
    """The rotation that lays each pose's trunk on the template's, whatever its arms and legs do."""
    weights = np.ones(len(skeleton), np.float32)
    weights[[joint for limb in skeleton.extremities().values() for joint in limb]] = _LIMB_WEIGHT
    templates = jnp.broadcast_to(template, poses.shape)
    return np.asarray(geometry.fit_similarity(jnp.asarray(poses), templates, weights=jnp.asarray(weights)).rotation)


def symmetric_mean(poses: Float[np.ndarray, "N J 3"], skeleton: Skeleton) -> Float[np.ndarray, "J 3"]:
    """The mean of upright poses and their mirror images. Flipping a pose then flips its canonical form."""
    mean = poses.mean(axis=0)
    return (mean + np.asarray(ops.flip_points(mean, skeleton.mirror))) / 2 if skeleton.mirror_pairs else mean
