"""The optional stage that teaches the morpher where a data set's labels put the joints."""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from hpejax.arrays import safe_divide, weighted_mean
from hpejax.datasets import Rows
from hpejax.models import Morpher
from hpejax.protocols import Loss
from hpejax.structures import Poses


class MorphingPairs(NamedTuple):
    detected: Float[Array, "B J 3"]
    ground_truth: Float[Array, "B J 2"]  # NaN where unknown.


def morphing_examples(poses: Poses) -> Rows:
    """One example for each view."""
    arrays = (poses.keypoints, np.asarray(poses.true_keypoints))
    return Rows(MorphingPairs._make(array.reshape(-1, *array.shape[2:]) for array in arrays))


def morphing_loss(morpher: Morpher, variables: Mapping[str, PyTree], batch: MorphingPairs, key: PRNGKeyArray) -> Loss:
    """The mean squared error over the joints that are both detected and labelled, in the morpher's unit."""
    morphed = jnp.asarray(morpher.apply(variables["morpher"], batch.detected))[..., :2]
    known = (batch.detected[..., 2:] > 0) & jnp.isfinite(batch.ground_truth)
    error = safe_divide(jnp.where(known, morphed - batch.ground_truth, 0), morpher.centered(batch.detected)[1])
    return Loss(weighted_mean(error**2, known))
