"""A task that has nothing to do with poses, and its config. Run as a script, it is `hpejax.launch` for that task."""

import dataclasses
import os
import resource
import runpy
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn

from hpejax import methods, store
from hpejax.config import base_config
from hpejax.models.recomputing import RematBlock
from hpejax.protocols import Loss, Report, Stage
from hpejax.runtime import devices

X = np.random.default_rng(0).normal(3, 1, (50, 2)).astype(np.float32)
Y = X @ np.array([[2], [-1]], np.float32)


def get_config():
    config = base_config("toy")
    config.update(steps=60, batch_size=32, log_every=6, checkpoint_every=10)
    return config


class Block(RematBlock):
    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(use_running_average=not train, momentum=0.8)(x)
        return nn.Dense(1)(x) + 0.1 * nn.Dense(1)(nn.tanh(nn.Dense(64)(nn.Dense(64)(x))))


class Network(nn.Module):
    @nn.compact
    def __call__(self, x, train=False):
        return Block()(x, train)


@dataclasses.dataclass
class Regression:
    """Two stages; the second starts from what the first one's hook found. A `plain` loss treats each row alone."""

    fingerprint: str = "data"
    poisoned_step: int = 10**6
    plain: bool = False
    seconds_to_load: float = 0.0
    unequal_tests: bool = False
    loaded: list = dataclasses.field(default_factory=list)
    schedule = {"first": 20, "second": 40}  # noqa: RUF012

    def initialize(self, key):
        return store.Model("toy", {}, dict.fromkeys(self.schedule, jax.jit(Network().init)(key, X)))

    def stage(self, name, model):
        assert (name == "second") == ("found" in model.spec)

        def loss(variables, batch, key):
            x = batch[0] + (0 if self.plain else 0.01 * jax.random.normal(key, batch[0].shape))
            predicted, collections = Network().apply(variables[name], x, not self.plain, mutable="batch_stats")
            return Loss(jnp.mean((predicted - batch[1]) ** 2), {"bias": predicted.mean()}, collections)

        poison = optax.scale_by_schedule(lambda step: jnp.where(step + 1 >= self.poisoned_step, jnp.nan, 1))
        optimizer = optax.chain(optax.sgd(0.01 if self.plain else 0.1, 0.5), poison)
        return Stage(name, self, loss, optimizer, lambda m: dataclasses.replace(m, spec={"found": name}))

    def __len__(self):
        return len(X)

    def batch(self, rows, seeds):
        time.sleep(self.seconds_to_load)
        self.loaded.append(len(rows))
        return X[rows] + (seeds[:, None] % 7 / 700).astype(np.float32), Y[rows]

    def evaluate(self, model):
        score = jax.jit(lambda x, y: (Network().apply(model.variables["second"], x) - y) ** 2)
        first = jax.process_index() if self.unequal_tests else 0
        errors = devices.map_rows(score, X[first:], Y[first:], per_device=4)
        return Report({"error": float(errors.mean()), "scored": len(errors)}, {})


if __name__ == "__main__":
    task = Regression(seconds_to_load=float(os.environ.get("SECONDS_TO_LOAD", 0)))
    task.unequal_tests = "UNEQUAL_TESTS" in os.environ
    if largest := int(os.environ.get("LARGEST_FILE", 0)):
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest, largest))
        # The limit would cut the entries of shared caches short.
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 1e9)
        sys.dont_write_bytecode = True
    methods.make_task = lambda config: task
    try:
        runpy.run_module("hpejax.launch", run_name="__main__", alter_sys=True)
    finally:
        Path(f"loaded-{os.getpid()}.txt").write_text(str(max(task.loaded, default=0)))
