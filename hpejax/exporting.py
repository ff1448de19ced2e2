"""A predictor's array function as a program that needs neither hpejax nor Flax."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from hpejax.models.platforms import portable
from hpejax.protocols import Signature

PLATFORMS = ("cpu", "cuda", "tpu")


def exported(signature: Signature) -> jax.export.Exported:
    """Each input gains a batch axis of any size. Named results come as a dict."""

    def of_one(*inputs: Array) -> Any:
        result = signature.function(**dict(zip(signature.inputs, inputs, strict=True)))
        return result._asdict() if isinstance(result, tuple) else result  # type: ignore[attr-defined]

    scope = jax.export.SymbolicScope()
    shapes = (", ".join(map(str, ["batch", *shape])) for shape in signature.inputs.values())
    inputs = [jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape, scope=scope), jnp.float32) for shape in shapes]
    with portable(True):
        return jax.export.export(jax.jit(jax.vmap(of_one)), platforms=PLATFORMS)(*inputs)


def description(program: jax.export.Exported, names: Sequence[str]) -> str:
    results = jax.tree.unflatten(program.out_tree, program.out_avals)
    sides = {
        "Takes, in float32": dict(zip(names, program.in_avals, strict=True)),
        "Gives": results if isinstance(results, dict) else {"an array": results},
    }
    return "\n".join(f"{side}: {', '.join(f'{name} {x.shape}' for name, x in sides[side].items())}" for side in sides)
