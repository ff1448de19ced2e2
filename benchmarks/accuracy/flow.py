"""Optimises a flow field for Middlebury's RubberWhale with the photometric and smoothness losses alone."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from PIL import Image

from hpejax import losses

_STEPS = 300
_SMOOTHNESS = 0.1


@jax.jit
def refine(flow: jax.Array, earlier: jax.Array, later: jax.Array) -> jax.Array:
    optimizer = optax.adam(optax.cosine_decay_schedule(0.1, _STEPS))

    def loss(flow: jax.Array) -> jax.Array:
        return losses.photometric(flow, earlier, later).mean() + _SMOOTHNESS * losses.smoothness(flow)

    def step(_: int, state: tuple) -> tuple:
        updates, moments = optimizer.update(jax.grad(loss)(state[0]), state[1])
        return state[0] + updates, moments

    return jax.lax.fori_loop(0, _STEPS, step, (flow, optimizer.init(flow)))[0]


def rubber_whale(data: Path, _: Path) -> None:
    folder = data / "flow/RubberWhale"
    frames = np.stack([Image.open(folder / f"frame{number}.png") for number in (10, 11)]) / 255
    height, width = frames.shape[1:3]
    truth = np.fromfile(folder / "flow10.flo", "<f4", offset=12).reshape(height, width, 2)
    flow = jnp.zeros((1, 1, 2))
    for shrink in (4, 2, 1):
        size = (height // shrink, width // shrink)
        flow = refine(
            2 * jax.image.resize(flow, (*size, 2), "linear"), *jax.image.resize(frames, (2, *size, 3), "linear")
        )
    known = np.abs(truth).max(axis=-1) < 1e9
    for name, estimate in (("zero flow", 0 * flow), ("optimised", flow)):
        print(f"{name}: end-point error {np.linalg.norm((estimate - truth)[known], axis=-1).mean():.3f} px")


PARTS = {rubber_whale: "flow/RubberWhale"}
