"""Lowers every :paper training step for TPU and CUDA, counts its costs, and estimates its scaling. It runs on a CPU.

python -m benchmarks.scaling [--configs=maq:paper,...]
"""

import math
import re

import jax
import optax
from absl import app, flags

from benchmarks.steps import Trial, flops, trials
from hpejax.models.platforms import portable

_ALL = "canonpose:paper,deeppose:paper,posec3d:paper,posec3d:paper_rgbpose,eventhpe:paper,maq:paper"
_CONFIGS = flags.DEFINE_list("configs", _ALL, "Those to count.")

_DEVICES, _CHIPS = 8, 256
# A TPU v5e pod: a share of its published bfloat16 peak, an all-reduce over both axes of its torus, and 32 hops.
_FLOPS_A_SECOND, _BYTES_A_SECOND, _SECONDS_AN_EXCHANGE = 0.3 * 197e12, 90e9, 32e-6
_EXCHANGE = re.compile(r"= (.*?) (all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter)\(")


def check_lowering(traced: jax.stages.Traced) -> None:
    for platform in ("tpu", "cuda"):
        calls = set(re.findall(r"custom_call @(\w+)", traced.lower(lowering_platforms=(platform,)).as_text()))
        assert not any("callback" in call for call in calls), (platform, calls)


def exchanges(program: str) -> list[tuple[str, int]]:
    """The kind and the bytes of each collective in a compiled program."""
    found = []
    for shapes, kind in _EXCHANGE.findall(program):
        arrays = re.findall(r"[a-z]+(\d*)\[([\d,]*)\]", shapes)
        sizes = (int(bits or 8) // 8 * math.prod(map(int, re.findall(r"\d+", sides))) for bits, sides in arrays)
        found.append((kind, sum(sizes)))
    return found


def row(trial: Trial) -> list[str]:
    with portable(True):
        traced = trial.traced()
    check_lowering(traced)
    compiled = traced.lower().compile({"xla_backend_optimization_level": 0})
    memory, exchanged, work = compiled.memory_analysis(), exchanges(compiled.as_text()), flops(traced.jaxpr.jaxpr)
    # Each chip keeps its share of the batch. Gradients stay the same size, but gathered rows grow with the chips.
    sent = sum(size * (_CHIPS // _DEVICES if kind == "all-gather" else 1) for kind, size in exchanged)
    computing = work / _DEVICES / _FLOPS_A_SECOND
    seconds = computing + sent / _BYTES_A_SECOND + len(exchanged) * _SECONDS_AN_EXCHANGE
    return [
        trial.name,
        f"{optax.tree.size(trial.variables[trial.learner.stage.network]['params']) / 1e6:.1f}",
        f"{trial.batch_size}",
        f"{work / 1e9:,.0f}",
        f"{(memory.argument_size_in_bytes + memory.temp_size_in_bytes) / 2**30:.1f}",
        f"{sum(size for _, size in exchanged) / 2**20:.0f} in {len(exchanged)}",
        f"{_CHIPS * computing / seconds:.0f}",
    ]


def main(_: list[str]) -> None:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", _DEVICES)
    print("stage | M parameters | batch | GFLOP | GB on each of 8 devices | MB exchanged | speed-up on 256 chips")
    for config in _CONFIGS.value:
        for trial in trials(config):
            print(*row(trial), sep=" | ", flush=True)


if __name__ == "__main__":
    app.run(main)
