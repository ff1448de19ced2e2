"""A predictor's array function as a program that needs neither hpejax nor Flax."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from hpejax.models.platforms import portable
from hpejax.protocols import Signature

PLATFORMS = ("cpu", "cuda", "tpu")


def exported(signature: Signature) -> jax.export.Exported:
    """The function for all `PLATFORMS`. Each input gains a batch axis of any size, and named results become a dict."""

    def on_one_example(*inputs: Array) -> PyTree:
        result = signature.function(**dict(zip(signature.inputs, inputs, strict=True)))
        return result._asdict() if isinstance(result, tuple) else result  # type: ignore[attr-defined]

    scope = jax.export.SymbolicScope()
    shapes = (", ".join(map(str, ["batch", *shape])) for shape in signature.inputs.values())
    inputs = [jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape, scope=scope), jnp.float32) for shape in shapes]
    with portable(True):
        return jax.export.export(jax.jit(jax.vmap(on_one_example)), platforms=PLATFORMS)(*inputs)


def description(program: jax.export.Exported, names: Sequence[str]) -> str:
    """Two lines, with the shapes of the inputs of these `names` and of the results."""
    results = jax.tree.unflatten(program.out_tree, program.out_avals)
    sides = {
        "Takes, in float32": dict(zip(names, program.in_avals, strict=True)),
        "Gives": results if isinstance(results, dict) else {"an array": results},
    }
    lines = []
    for side, arrays in sides.items():
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        lines.append(f"{side}: {shapes}")
    return "\n".join(lines)
