"""Runs a task's stages in order, from wherever an earlier launch stopped."""

import collections
import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict

from hpejax import store
from hpejax.errors import UserError
from hpejax.protocols import Task
from hpejax.runtime import hosts
from hpejax.runtime.devices import Mesh
from hpejax.runtime.progress import Progress
from hpejax.store import Model
from hpejax.training.checkpoints import Checkpoints
from hpejax.training.feed import Feed
from hpejax.training.logs import Throughput, profiling
from hpejax.training.run_folder import RunFolder
from hpejax.training.step import Learner, State, Step

_log = logging.getLogger(__name__)

_PROFILED_STEPS = 5
_WARM_STEPS = 10  # The profile starts after these, once compilation and prefetching have settled.


def train(
    task: Task, config: ConfigDict, folder: RunFolder, should_stop: Callable[[], bool] = lambda: False
) -> dict[str, float] | None:
    """Trains a task, or resumes it, and stores the model in the run's folder.

    In a job of several processes all call it, and all stop if one should.

    Args:
        should_stop: asked before each step. Once it answers True, a checkpoint is saved and training ends.

    Returns:
        The final scores, or None if it was stopped.
    """
    mesh = Mesh()
    mesh.check_batch_size(config.batch_size, config.microbatches)
    with hosts.together(), folder.claimed(task.fingerprint):
        if (scores := folder.results()) is not None:
            _log.info("%s has already finished.", folder.path)
            return scores

        _log.info("Running on %s, into %s", mesh, folder.path)
        model = task.initialize(jax.random.key(config.seed))
        for name in task.schedule:
            if not store.is_model(folder.stage_model(name)):
                trained = _StageRun(task, name, model, config, folder, mesh).run(should_stop)
                if trained is None:
                    return None
                hosts.run_on_leader(functools.partial(store.save, trained, folder.stage_model(name)))
            stored = store.load(folder.stage_model(name)).typed(type(model.spec))
            model = dataclasses.replace(stored, local_paths=model.local_paths)
        hosts.run_on_leader(lambda: store.save(model, folder.model))
        report = task.evaluate(model)
        folder.finish(report)
        return report.scores


class _StageRun:
    """One launch's part of one stage."""

    def __init__(self, task: Task, name: str, model: Model, config: ConfigDict, folder: RunFolder, mesh: Mesh) -> None:
        index = list(task.schedule).index(name)
        stage = task.stage(name, model)
        self._name = name
        self._model = model
        self._config = config
        self._folder = folder
        self._steps = task.schedule[name]
        self._earlier_steps = sum(list(task.schedule.values())[:index])
        settings = {key: config[key] for key in ("seed", "log_every", "microbatches", "remat", "shard_state")}
        self._learner = Learner(stage, mesh, index, **settings)
        self._feed = Feed(stage.examples, mesh, config.batch_size, config.microbatches, config.seed, index)

    def run(self, should_stop: Callable[[], bool]) -> Model | None:
        """The model after the stage, or None if it was stopped."""
        learner = self._learner
        variables = self._model.variables
        layout = learner.layout(variables, self._feed.batches(0)[0])
        with Checkpoints(self._folder.checkpoints(self._name), self._earlier_steps) as checkpoints:
            start = checkpoints.latest_step
            state = checkpoints.restore(layout) if start else learner.initial_state(layout, variables)
            if start:
                _log.info("Resuming from step %d.", self._earlier_steps + start)
            hosts.run_on_leader(lambda: self._folder.log.rewind(self._earlier_steps + start))
            trained = self._loop(learner.compile(layout), state, checkpoints, should_stop)
        if trained is None:
            return None
        return learner.stage.finish(dataclasses.replace(self._model, variables=learner.mesh.to_host(trained.variables)))

    def _loop(
        self, advance: Step, state: State, checkpoints: Checkpoints, should_stop: Callable[[], bool]
    ) -> State | None:
        config = self._config
        start = checkpoints.latest_step
        last = self._steps
        stop_requests = {
            stop: self._learner.mesh.spread(np.full(jax.local_device_count(), stop)) for stop in (False, True)
        }
        # An accelerator is kept busy by a step in its queue. On a CPU, that step would hold its scratch memory.
        max_queued = 0 if jax.default_backend() == "cpu" else 1
        queued: collections.deque[Array] = collections.deque()
        first_profiled = max(min(start + _WARM_STEPS, last - _PROFILED_STEPS), start) + 1
        throughput = Throughput()
        stopping = False
        with (
            self._feed.ahead(range(start, last)) as feed,
            Progress(self._name, last, unit="step", start=start) as progress,
            contextlib.ExitStack() as profile,
        ):
            for step in range(start + 1, last + 1):
                if config.profile and step == first_profiled and hosts.is_leader():
                    profile.enter_context(profiling(self._folder.traces / self._name))
                with throughput.waiting_for(config.batch_size):
                    batches = next(feed)
                state, stop_requested = advance(state, batches, stop_requests[should_stop()])
                queued.append(stop_requested)
                logging_due = step % config.log_every == 0 or step == last
                saving_due = step % config.checkpoint_every == 0 or step == last
                must_wait = logging_due or saving_due or step == start + 1
                while len(queued) > (0 if must_wait else max_queued):
                    stopping |= bool(queued.popleft())
                if step == first_profiled + _PROFILED_STEPS - 1:
                    profile.close()
                if logging_due or saving_due or stopping:
                    self._check_finite(step, state, checkpoints)
                if logging_due:
                    progress.update(step, self._record(step, state, throughput))
                elif step == start + 1:
                    throughput.restart()  # That step was mostly compilation.
                if saving_due or stopping:
                    hosts.run_on_leader(self._folder.log.flush)
                    checkpoints.save(step, state)
                if stopping:
                    _log.info("Saved at step %d. Run the same command to resume.", self._earlier_steps + step)
                    return None
        return state

    def _check_finite(self, step: int, state: State, checkpoints: Checkpoints) -> None:
        if (finite_steps := int(state.finite_steps)) != step:
            hosts.run_on_leader(self._folder.log.flush)  # Its last lines show the divergence.
            raise UserError(
                f"The loss or a weight became non-finite at step {self._earlier_steps + finite_steps + 1}. "
                f"{checkpoints.what_is_kept} Start another run with a lower learning rate."
            )

    def _record(self, step: int, state: State, throughput: Throughput) -> str:
        """Adds a line to the log, and returns a summary for the progress bar."""
        window = (step - 1) % self._config.log_every + 1
        means = {term: float(total) / window for term, total in jax.device_get(state.loss_sums).items()}
        row = {"step": self._earlier_steps + step, "stage": self._name, **means, **throughput.lap()}
        hosts.run_on_leader(lambda: self._folder.log.add(row))
        return "loss {loss:.4f}, {examples_per_second:g} examples/s, {input_wait:.0%} waiting for input".format(**row)
