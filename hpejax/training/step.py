"""The state of a stage and its one compiled step."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PyTree

from hpejax import devices
from hpejax.protocols import Loss, Stage


class State(NamedTuple):
    """All that a checkpoint holds. Losses add up on the device, so the host need not wait for each step."""

    step: Int[Array, ""]
    variables: dict[str, PyTree]
    optimizer: optax.OptState
    loss_sums: dict[str, Float[Array, ""]]  # Since the last log line.
    finite_steps: Int[Array, ""]  # Falls behind `step` for good at the first non-finite loss or weight.


def initial_state(stage: Stage, variables: dict[str, PyTree], batch: PyTree) -> State:
    terms = jax.eval_shape(stage.loss, variables, batch, jax.random.key(0)).terms

    @functools.partial(jax.jit, out_shardings=devices.replicated())
    def build(variables: dict[str, PyTree]) -> State:
        optimizer = stage.optimizer.init(variables[stage.network]["params"])
        loss_sums = {name: jnp.zeros((), jnp.float32) for name in ("loss", *terms)}
        return State(jnp.int32(0), variables, optimizer, loss_sums, jnp.int32(0))

    return build(variables)


def make_step(stage: Stage, *, seed: int, index: int, log_every: int) -> Callable[[State, PyTree], State]:
    """The jitted step of the stage with this index. It takes over the buffers of the state given to it."""

    def loss(params: PyTree, variables: dict[str, Any], batch: PyTree, key: Array) -> tuple[Array, Loss]:
        result = stage.loss(_updated(variables, stage.network, params=params), batch, key)
        return result.total, result

    def step(state: State, batch: PyTree) -> State:
        key = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), index), state.step)
        params = state.variables[stage.network]["params"]
        gradients, result = jax.grad(loss, has_aux=True)(params, state.variables, batch, key)
        updates, optimizer = stage.optimizer.update(gradients, state.optimizer, params)
        params = optax.apply_updates(params, updates)
        finite = jnp.isfinite(result.total + sum(jnp.sum(leaf) for leaf in jax.tree.leaves(params)))
        return State(
            step=state.step + 1,
            variables=_updated(state.variables, stage.network, params=params, **result.collections),
            optimizer=optimizer,
            loss_sums={
                name: jnp.where(state.step % log_every == 0, 0, state.loss_sums[name]) + value
                for name, value in {"loss": result.total, **result.terms}.items()
            },
            finite_steps=state.finite_steps + (finite & (state.finite_steps == state.step)),
        )

    return jax.jit(step, donate_argnums=0, out_shardings=devices.replicated())


def _updated(variables: dict[str, Any], network: str, **collections: PyTree) -> dict[str, Any]:
    return variables | {network: variables[network] | collections}
