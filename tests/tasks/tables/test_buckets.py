"""Published data sets on gs://, against the local stand-in."""

from pathlib import Path

import jax
import numpy as np
import pytest

from hpejax import methods, store


@pytest.mark.parametrize(
    "name", ["canonpose:h36m", "posec3d:kinetics400", "eventhpe:mmhpsd", "deeppose:lsp", "maq:3dpw"]
)
def test_data_in_a_bucket_gives_the_same_batch(name, miniature, configured, bucket):
    def first_batch(config):
        task = methods.make_task(config)
        stage = task.stage(next(iter(task.schedule)), store.Model("", {}, {}))
        return task.fingerprint, stage.examples.batch(np.arange(2), np.arange(2))

    def uploaded(path):
        if path.is_dir():
            return bucket.upload(path, path.name)
        return f"{bucket.upload(path.parent, path.parent.name)}/{path.name}"

    keys = miniature(name)
    remote = {key: ",".join(map(uploaded, map(Path, str(paths).split(",")))) for key, paths in keys.items()}
    batches = (first_batch(configured(name, **paths)) for paths in ({}, remote))
    jax.tree.map(np.testing.assert_array_equal, *batches)
