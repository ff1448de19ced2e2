import itertools
import json
import runpy
import types
from pathlib import Path

import pytest

from hpejax import training
from hpejax.training.logs import PACE_KEYS


@pytest.fixture(scope="session")
def toy():
    """The contents of toy.py, with ways to train it and to compare runs."""
    path = Path(__file__).with_name("toy.py")
    toy = types.SimpleNamespace(path=path, **runpy.run_path(str(path)))

    def train(folder, task=None, stop_after=0, should_stop=None, **settings):
        config = toy.get_config()
        calls = itertools.count(1)
        config.update(settings)
        should_stop = should_stop or (lambda: next(calls) == stop_after)
        return training.train(task or toy.Regression(), config, training.RunFolder(folder, config), should_stop)

    def log(folder):
        return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]

    def outcome(folder):
        """What a run leaves, without its timings."""
        rows = [{key: value for key, value in row.items() if key not in PACE_KEYS} for row in log(folder)]
        return rows, *((folder / name).read_bytes() for name in ("results.json", "model/variables.npz"))

    def numbers(folder):
        scores = json.loads((folder / "results.json").read_text())
        return pytest.approx([*(row["loss"] for row in log(folder)), *scores.values()], rel=1e-3)

    vars(toy).update(train=train, log=log, outcome=outcome, numbers=numbers)
    return toy


@pytest.fixture(scope="session")
def unbroken(toy, tmp_path_factory):
    path = tmp_path_factory.mktemp("unbroken")
    toy.train(path)
    return path
