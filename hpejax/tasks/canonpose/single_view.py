"""A stored lifter as `multiview` takes it."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from hpejax import ops, store
from hpejax.models import Lifted
from hpejax.multiview import SingleViewLifter
from hpejax.runtime import devices
from hpejax.tasks.canonpose.networks import Networks
from hpejax.tasks.canonpose.spec import CanonPoseSpec

_BATCH_ROWS = 1024


class ViewLifting:
    """A model's networks, compiled once for any weights."""

    def __init__(self, networks: Networks) -> None:
        self._skeleton = networks.skeleton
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

        self.run = run

    def for_multiview(self, variables: PyTree) -> SingleViewLifter:
        def run(keypoints: Array) -> tuple[Array, Array, Array]:
            morphed, lifted = self.run(variables, keypoints)
            return morphed, lifted.pose, lifted.rotation

        def lift(keypoints: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            # One view to a row, so that one compiled program serves any number of cameras.
            parts = devices.map_rows(run, keypoints.reshape(-1, *keypoints.shape[-2:]), per_device=_BATCH_ROWS)
            return jax.tree.map(lambda part: part.reshape(*keypoints.shape[:-2], *part.shape[1:]), parts)

        return SingleViewLifter(self._skeleton, lift, float(self._inverse_distance(variables)))


@functools.cache
def shipped_lifter() -> SingleViewLifter:
    """It matches the cameras of the takes that a model is trained on."""
    model = store.load("lifter").typed(CanonPoseSpec)
    return ViewLifting(Networks.from_spec(model.spec)).for_multiview(model.variables)
