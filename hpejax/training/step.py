"""The state of a stage and its compiled step."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PyTree

from hpejax.models.recomputing import recomputing
from hpejax.protocols import Loss, Stage
from hpejax.runtime.devices import Mesh


class State(NamedTuple):
    """All that a checkpoint holds. Losses add up on the device, so the host need not wait for each step."""

    step: Int[Array, ""]
    variables: dict[str, PyTree]
    optimizer: optax.OptState
    loss_sums: dict[str, Float[Array, ""]]  # Since the last log line.
    finite_steps: Int[Array, ""]  # Falls behind `step` for good at the first non-finite loss or weight.


# Takes the state, which it donates, a step's microbatches, and whether each device's process requests a stop.
# Gives the next state and whether any does. That answer rides on the step, so agreeing costs no round trip.
Step = Callable[[State, Sequence[PyTree], Bool[Array, " devices"]], tuple[State, Bool[Array, ""]]]


@dataclasses.dataclass(frozen=True)
class Learner:
    """How the stage with this `index` runs on a mesh. The attributes after that are the config's."""

    stage: Stage
    mesh: Mesh
    index: int = 0
    seed: int = 0
    log_every: int = 100
    microbatches: int = 1
    remat: bool = False
    shard_state: bool = False

    def layout(self, variables: dict[str, PyTree], batch: PyTree) -> State:
        """The shape, dtype and sharding of each of the state's arrays."""

        def placed(array: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
            sharding = self.mesh.sharded(array.shape) if self.shard_state else self.mesh.replicated
            return jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=sharding)

        terms = jax.eval_shape(self.stage.loss, variables, batch, jax.random.key(0)).terms
        return jax.tree.map(placed, jax.eval_shape(functools.partial(self._initial, ("loss", *terms)), variables))

    def initial_state(self, layout: State, variables: dict[str, PyTree]) -> State:
        """The state before the first step, built straight into the shardings of `layout`."""
        build = jax.jit(functools.partial(self._initial, tuple(layout.loss_sums)), out_shardings=_shardings(layout))
        return build(jax.device_get(variables))

    def compile(self, layout: State) -> Step:
        """The step for states of this `layout`. It is compiled at its first call."""
        state_shardings = _shardings(layout)
        gradient_layout = self._params(layout)
        result_shardings = (state_shardings, self.mesh.replicated)
        if self.microbatches == 1:

            def step(state: State, batches: Sequence[PyTree], stop_requests: Array) -> tuple[State, Array]:
                return self._update(*self._gradients(state, batches[0], 0)), stop_requests.any()

            return jax.jit(step, donate_argnums=0, out_shardings=result_shardings)

        # The loop is the host's: inside a compiled one, a CPU's convolutions are twenty times slower.
        @jax.jit(out_shardings=_shardings(gradient_layout))
        def zeros() -> PyTree:
            return jax.tree.map(jnp.zeros_like, gradient_layout)

        @jax.jit(donate_argnums=(0, 1), out_shardings=(state_shardings, _shardings(gradient_layout)))
        def accumulate(state: State, total: PyTree, batch: PyTree, part: Array) -> tuple[State, PyTree]:
            state, gradients = self._gradients(state, batch, part)
            return state, optax.tree.add_scale(total, 1 / self.microbatches, gradients)

        @jax.jit(donate_argnums=0, out_shardings=result_shardings)
        def update(state: State, total: PyTree, stop_requests: Array) -> tuple[State, Array]:
            return self._update(state, total), stop_requests.any()

        def accumulated_step(state: State, batches: Sequence[PyTree], stop_requests: Array) -> tuple[State, Array]:
            total = zeros()
            for part, batch in enumerate(batches):
                state, total = accumulate(state, total, batch, part)
                if jax.default_backend() == "cpu":  # Queued calls would each hold their scratch memory.
                    jax.block_until_ready(total)
            return update(state, total, stop_requests)

        return accumulated_step

    def _initial(self, terms: Sequence[str], variables: dict[str, PyTree]) -> State:
        optimizer = self.stage.optimizer.init(variables[self.stage.network]["params"])
        loss_sums = {name: jnp.zeros((), jnp.float32) for name in terms}
        return State(jnp.int32(0), variables, optimizer, loss_sums, jnp.int32(0))

    def _gradients(self, state: State, batch: PyTree, part: Array | int) -> tuple[State, PyTree]:
        """The state with this microbatch's losses and statistics, and its gradients."""
        key = jax.random.fold_in(jax.random.fold_in(jax.random.key(self.seed), self.index), state.step)
        key = jax.random.fold_in(key, part) if self.microbatches > 1 else key

        def loss(params: PyTree) -> tuple[Array, Loss]:
            # Left sharded, the weights could make the compiler split the features instead of the batch.
            variables = jax.lax.with_sharding_constraint(
                self._variables_with(state, params=params), self.mesh.replicated
            )
            with recomputing() if self.remat else contextlib.nullcontext():
                result = self.stage.loss(variables, batch, key)
            return result.total, result

        gradients, result = jax.grad(loss, has_aux=True)(self._params(state))
        after_log_line = (state.step % self.log_every == 0) & (part == 0)
        loss_sums = {
            name: jnp.where(after_log_line, 0, state.loss_sums[name]) + value / self.microbatches
            for name, value in {"loss": result.total, **result.terms}.items()
        }
        return state._replace(
            variables=self._variables_with(state, **result.collections), loss_sums=loss_sums
        ), gradients

    def _update(self, state: State, gradients: PyTree) -> State:
        updates, optimizer = self.stage.optimizer.update(gradients, state.optimizer, self._params(state))
        params = optax.apply_updates(self._params(state), updates)
        finite = jnp.isfinite(state.loss_sums["loss"] + optax.tree.sum(params))
        return state._replace(
            step=state.step + 1,
            variables=self._variables_with(state, params=params),
            optimizer=optimizer,
            finite_steps=state.finite_steps + (finite & (state.finite_steps == state.step)),
        )

    def _params(self, state: State) -> PyTree:
        return state.variables[self.stage.network]["params"]

    def _variables_with(self, state: State, **collections: PyTree) -> dict[str, PyTree]:
        return state.variables | {self.stage.network: state.variables[self.stage.network] | collections}


def _shardings(layout: PyTree) -> PyTree:
    return jax.tree.map(lambda array: array.sharding, layout)
