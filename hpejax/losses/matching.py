"""One-to-one matching of queries to targets, on the device.

optax has a Hungarian solver, but its loops fail shard_map's type check, and it cannot skip padded targets.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from hpejax.arrays import array_function


@array_function
def bipartite_match(cost: Float[Array, "*batch Q P"], present: Bool[Array, "*#batch P"]) -> Int[Array, "*batch P"]:
    """The matching of least total cost, as by the Hungarian algorithm in DETR's loss. No gradient passes through it.

    Args:
        cost: of each query for each target. NaN or +inf is chosen only where no matching avoids it.
        present: false for a target that is padding. Its costs are ignored.

    Returns:
        Each target's query; -1 if the target is absent, or left over because the queries are too few.

    Example:
        >>> cost = jnp.array([[1.0, 2.0, 0.0], [1.0, 9.0, 0.0]])
        >>> bipartite_match(cost, jnp.array([True, True, False])).tolist()
        [1, 0, -1]
    """
    return jnp.vectorize(_match, signature="(q,p),(p)->(p)")(cost, present)


def _match(cost: Float[Array, "Q P"], present: Bool[Array, " P"]) -> Int[Array, " P"]:
    queries, targets = cost.shape
    if not queries or not targets:
        return jnp.full(targets, -1)
    cost = jnp.where(present, jax.lax.stop_gradient(cost), 0).T
    largest = jnp.where(jnp.isfinite(cost), jnp.abs(cost), 0).max(axis=0).max()  # A CPU is slower over both at once.
    forbidden = 2 * min(queries, targets) + 1  # Outweighs a whole matching of costs within 1.
    cost /= jnp.where(largest > 0, largest, 1)
    cost = jnp.where(cost < forbidden, jnp.maximum(cost, -forbidden), forbidden)
    # Spare queries of cost 0 take the targets that are left over.
    cost = jnp.pad(cost, ((0, 0), (0, max(targets - queries, 0))))
    usable = jnp.arange(cost.shape[1]) < (jnp.maximum(queries, jnp.sum(present)) if targets > queries else queries)

    # Each target asks for its cheapest query. Only those that lose it to another need a search, and they are few.
    order = jnp.arange(targets)
    cheapest = jnp.argmin(jnp.where(usable, cost, jnp.inf), axis=1)
    asking = jnp.where(present, order, -1)[:, None]
    target_of = jnp.where(cheapest[:, None] == jnp.arange(cost.shape[1]), asking, -1).max(axis=0)
    losers = present & ((cheapest[:, None] == cheapest) & (asking > order)).any(axis=0)

    def add(state: tuple[Array, ...]) -> tuple[Array, ...]:
        waiting, target_of, prices = state
        target = jnp.max(jnp.where(waiting, order, -1))  # In a batch, those that are done keep passing through here.
        return waiting & (order != target), *_augment(cost, usable, target, target_of, prices)

    start: tuple[Array, ...] = (losers, target_of, jnp.zeros_like(cost[0]))
    target_of = jax.lax.while_loop(lambda state: state[0].any(), add, start)[1][:queries]
    return jnp.full(targets, -1).at[jnp.where(target_of < 0, targets, target_of)].set(jnp.arange(queries), mode="drop")


def _augment(
    cost: Float[Array, "P Q"], usable: Bool[Array, " Q"], target: Array, target_of: Array, prices: Array
) -> tuple[Array, Array]:
    """Adds a target, unless it is -1, along the cheapest chain of swaps (Jonker and Volgenant, 1987)."""

    def explore(state: tuple[Array, ...]) -> tuple[Array, ...]:
        current, query, distance, previous, settled = state
        reduced = cost[current] - prices
        reduced += jnp.where(query < 0, 0, distance[query] - reduced[query])
        closer = usable & ~settled & (reduced < distance)
        distance = jnp.where(closer, reduced, distance)
        previous = jnp.where(closer, query, previous)
        query = jnp.argmin(jnp.where(settled, jnp.inf, distance))
        return target_of[query], query, distance, previous, settled.at[query].set(True)

    def hand_over(state: tuple[Array, Array]) -> tuple[Array, Array]:
        query, target_of = state
        source = previous[query]
        return source, target_of.at[query].set(jnp.where(source < 0, target, target_of[source]))

    nobody = jnp.full_like(target_of, -1)
    start: tuple[Array, ...] = (target + 0 * nobody[0], nobody[0], jnp.full_like(prices, jnp.inf), nobody, nobody > 0)
    _, free, distance, previous, settled = jax.lax.while_loop(lambda state: state[0] >= 0, explore, start)
    _, target_of = jax.lax.while_loop(lambda state: state[0] >= 0, hand_over, (free, target_of))
    return target_of, prices + jnp.where(settled, distance - distance[free], 0)
