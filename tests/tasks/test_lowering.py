"""A training step lowers for accelerators on a machine that has none."""

import re

import jax
import numpy as np

from hpejax import methods
from hpejax.config import load_config
from hpejax.models.platforms import portable
from hpejax.runtime.devices import Mesh
from hpejax.training.feed import Feed
from hpejax.training.step import Learner


def test_a_paper_step_in_bfloat16_lowers_for_tpu_and_cuda_without_the_host():
    config = load_config("posec3d:paper", {"data.synthetic_clips": 12, "model.dtype": "bfloat16", "batch_size": 1})
    task = methods.make_task(config)
    mesh = Mesh(jax.devices()[:1])
    model = task.initialize(jax.random.key(0))
    learner = Learner(task.stage("joints", model), mesh, remat=True)
    batches = Feed(learner.stage.examples, mesh, 1).batches(0)
    layout = learner.layout(model.variables, batches[0])
    with portable(True):
        traced = learner.compile(layout).trace(layout, batches, np.zeros(1, bool))
    for platform in ("tpu", "cuda"):
        program = traced.lower(lowering_platforms=(platform,)).as_text()
        assert "callback" not in program
        assert re.search(r"convolution.*\[b, 0, 1, 2, f\].*bf16", program)
