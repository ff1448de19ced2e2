"""EventHPE and Motions as Queries have no peer to run. They are held to the machine's peak instead."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks.running import race
from benchmarks.speed.contest import Compiled
from benchmarks.steps import LITTLE_DATA, flops
from hpejax import methods
from hpejax.config import load_config
from hpejax.models.platforms import portable


@functools.cache
def matmul_peak() -> float:
    """FLOP/s on a large product."""
    square = np.ones((2048, 2048), np.float32)
    return 2 * 2048**3 / race({"": Compiled(jax.numpy.matmul, square, square)}, 7)[""]


def per_clip(name: str) -> dict[str, Any]:
    config = load_config(name, LITTLE_DATA[name.partition(":")[0]] | {"data.clips": 1, "data.eval_clips": 1})
    function, inputs = methods.make_predictor(methods.make_task(config).initialize(jax.random.key(0))).signature()
    random = np.random.default_rng(0)
    clip = {key: random.uniform(1, 3, shape).astype(np.float32) for key, shape in inputs.items()}
    with portable(True):
        work = flops(jax.make_jaxpr(function)(**clip).jaxpr)
    ours = Compiled(lambda clip: function(**clip), clip)
    seconds = race({name: ours}, 2 if ":" in name else 21)[name]
    return {
        "speedup": None,
        "ms": 1000 * seconds,
        "share_of_peak": work / seconds / matmul_peak(),
        "compile_seconds": ours.seconds,
        "peak_mb": ours.peak_bytes / 2**20,
    }


def rows() -> dict[str, Callable[[], dict[str, Any]]]:
    configs = {"EventHPE": "eventhpe", "Motions as Queries": "maq"}
    return {
        f"{name}{variant}, a clip": functools.partial(per_clip, method + variant)
        for name, method in configs.items()
        for variant in ("", ":paper")
    }
