"""The trainer in one process."""

import json
import shutil

import chex
import jax
import numpy as np
import pytest

from hpejax import store
from hpejax.errors import UserError
from hpejax.runtime.devices import Mesh
from hpejax.training.feed import batch_rows
from hpejax.training.step import Learner

pytestmark = pytest.mark.trains  # Runs are compared bit for bit, so all must be compiled alike.


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_learns_and_leaves_its_files(toy, unbroken):
    assert json.loads((unbroken / "results.json").read_text())["error"] < 0.1 * toy.Y.var()
    log = toy.log(unbroken)
    assert [row["step"] for row in log] == [6, 12, 18, 20, 26, 32, 38, 44, 50, 56, 60]
    assert set(log[0]) == {"step", "stage", "loss", "bias", "examples_per_second", "input_wait"}
    model = store.load(unbroken)
    assert model.spec == {"found": "second"}
    statistics = model.variables["first"]["batch_stats"]["Block_0"]["BatchNorm_0"]
    np.testing.assert_allclose(statistics["mean"], toy.X.mean(axis=0), atol=0.2)
    assert (unbroken / "loss.png").exists()


@pytest.mark.parametrize("step", [7, 20, 33])
def test_a_resumed_run_equals_an_unbroken_one(toy, tmp_path, unbroken, step):
    assert toy.train(tmp_path, stop_after=step) is None
    with pytest.raises(UserError, match="has not finished"):
        store.load(tmp_path)
    with (tmp_path / "metrics.jsonl").open("a") as log:
        log.write('{"step": 59, "stage": "second", "loss": 1}\n{"step": 6')
    toy.train(tmp_path, checkpoint_every=25)
    assert toy.outcome(tmp_path) == toy.outcome(unbroken)


def test_a_non_finite_step_stops_the_run_and_keeps_the_last_good_checkpoint(toy, tmp_path, unbroken):
    with pytest.raises(UserError, match=r"non-finite at step 50\. The last good checkpoint, of step 40,"):
        toy.train(tmp_path, toy.Regression(poisoned_step=30))
    assert "NaN" not in (tmp_path / "metrics.jsonl").read_text()
    toy.train(tmp_path)
    assert toy.outcome(tmp_path) == toy.outcome(unbroken)


def test_a_damaged_checkpoint_is_named_and_nothing_is_lost(toy, tmp_path, unbroken):
    toy.train(tmp_path, stop_after=14)
    step = 14 if jax.default_backend() == "cpu" else 15  # An accelerator has one more step in its queue.
    newest = tmp_path / f"checkpoints/first/{step}"
    largest = max(files_in(newest), key=lambda path: path.stat().st_size)
    content = largest.read_bytes()
    middle = len(content) // 2
    for damaged in (content[:middle], content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]):
        largest.write_bytes(damaged)
        before = files_in(tmp_path)
        with pytest.raises(UserError, match=rf"first/{step}: this checkpoint cannot be read .* from step 10\."):
            toy.train(tmp_path)
        assert files_in(tmp_path) == before
    shutil.rmtree(newest)
    toy.train(tmp_path)
    assert toy.outcome(tmp_path) == toy.outcome(unbroken)


def test_a_second_job_is_refused_while_the_first_goes_on(toy, tmp_path, unbroken):
    def start_another():
        with pytest.raises(UserError, match="in use by another job"):
            toy.train(tmp_path)
        return False

    toy.train(tmp_path, should_stop=start_another)
    assert toy.outcome(tmp_path) == toy.outcome(unbroken)


def test_another_run_never_touches_the_folder(toy, unbroken):
    before = files_in(unbroken)
    with pytest.raises(UserError, match="seed was 0, not 1"):
        toy.train(unbroken, seed=1)
    with pytest.raises(UserError, match="microbatches was 1, not 2"):
        toy.train(unbroken, microbatches=2)
    with pytest.raises(UserError, match="training data"):
        toy.train(unbroken, toy.Regression("other data"))
    with pytest.raises(UserError, match=r"model\.json"):
        toy.train(unbroken / "model")
    assert toy.train(unbroken) == json.loads(before[unbroken / "results.json"])
    assert before == files_in(unbroken)


@pytest.mark.parametrize("name", ["config.json", "results.json", "poses.png"])
def test_somebody_elses_files_are_left_alone(toy, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(UserError, match=name):
        toy.train(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["{}"]


def test_microbatches_add_up_to_the_batch_and_each_step_is_traced_once(toy, tmp_path, monkeypatch):
    stages = len(toy.Regression.schedule)
    for name in ("_gradients", "_update"):
        monkeypatch.setattr(Learner, name, chex.assert_max_traces(getattr(Learner, name), n=stages))
    for microbatches in (1, 4):
        chex.clear_trace_counter()
        toy.train(tmp_path / str(microbatches), toy.Regression(plain=True), microbatches=microbatches)
    assert toy.numbers(tmp_path / "4").expected == toy.numbers(tmp_path / "1")


def test_remat_tensorboard_and_the_profiler_leave_the_result(toy, tmp_path, unbroken):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    toy.train(tmp_path, remat=True, tensorboard=True, profile=True)
    assert toy.numbers(tmp_path).expected == toy.numbers(unbroken)
    shown = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("second/loss")
    logged = [(row["step"], np.float32(row["loss"])) for row in toy.log(tmp_path) if row["stage"] == "second"]
    assert [(event.step, event.value) for event in shown] == logged
    assert len(list(tmp_path.glob("tensorboard/*/plugins/profile/*/*.xplane.pb"))) == 2


def test_a_batch_that_does_not_divide_gets_the_nearest_that_does():
    with pytest.raises(UserError, match=r"batch of 30 does not divide .* 8 microbatches\. Use `config\.batch_size=32"):
        Mesh().check_batch_size(30, 8)


@pytest.mark.parametrize("batch_size", [3, 25])
def test_every_epoch_holds_every_example_once(batch_size):
    batches = [batch_rows(10, batch_size, seed=0, stage=0, step=step) for step in range(10)]
    epochs = np.concatenate(batches).reshape(-1, 10)
    assert (np.sort(epochs) == np.arange(10)).all()
    assert len(np.unique(epochs, axis=0)) == len(epochs)
