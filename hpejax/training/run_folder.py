"""A run's folder: whose it is, and the files in it. Every process makes the same calls, and the leader writes."""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from hpejax import store, viz
from hpejax.config import FREE_KEYS, flattened, newer_keys
from hpejax.errors import reading, require, writing
from hpejax.protocols import Report
from hpejax.runtime import hosts
from hpejax.runtime.files import PathLike, write_json
from hpejax.training.locking import exclusive
from hpejax.training.logs import PACE_KEYS, Log

_RUN_FILES = ("checkpoints", "metrics.jsonl", "model", "model.json", "results.json", "*.png")
_CURE = "Choose another `workdir=`, or delete the folder to start afresh."


def default_workdir(config: ConfigDict) -> str:
    """A folder name that only this config leads to."""
    digest = hashlib.sha256(json.dumps(_identity(config.to_dict()), sort_keys=True).encode()).hexdigest()
    return f"runs/{config.method}-{digest[:8]}"


class RunFolder:
    """Refuses a folder that holds anything but this run. Nothing is written before it is `claimed`."""

    def __init__(self, path: PathLike, config: ConfigDict) -> None:
        self.path = epath.Path(path)
        self.model, self.traces = self.path / "model", self.path / "tensorboard"
        self.log = Log(self.path, tensorboard=config.tensorboard)
        self._config = config.to_dict()
        hosts.run_on_leader(self._check)

    @contextlib.contextmanager
    def claimed(self, fingerprint: str) -> Iterator[None]:
        """Holds the folder against other jobs."""
        hosts.require_same((fingerprint, _identity(self._config)), "configs or training data")
        with contextlib.ExitStack() as held:

            def claim() -> None:
                with writing(self.path):
                    held.enter_context(exclusive(self.path))
                self._check(fingerprint)
                write_json(self.path / "config.json", self._config | {"fingerprint": fingerprint})

            hosts.run_on_leader(claim)
            require(
                all(hosts.all_gather((self.path / "config.json").exists)),
                f"Not every process can see {self.path}. Give a `workdir=` on a shared disk, or on gs://.",
            )
            yield

    def checkpoints(self, stage: str) -> epath.Path:
        return self.path / "checkpoints" / stage

    def stage_model(self, stage: str) -> epath.Path:
        """Where the model lies once this stage has finished."""
        return self.path / "checkpoints" / f"{stage}-finished"

    def results(self) -> dict[str, float] | None:
        """The scores, if the run has finished."""
        path = self.path / "results.json"
        if not (path.exists() and store.is_model(self.model)):
            return None
        with reading(path, "a run's results"):
            return json.loads(path.read_bytes())

    def finish(self, report: Report) -> None:
        def write() -> None:
            losses = [{key: x for key, x in row.items() if key not in PACE_KEYS} for row in self.log.rows()]
            viz.save(viz.loss_curves(losses), self.path / "loss.png")
            for name, draw in report.pictures.items():
                viz.save(draw(), self.path / f"{name}.png")
            write_json(self.path / "results.json", report.scores)

        hosts.run_on_leader(write)

    def _check(self, fingerprint: str | None = None) -> None:
        require(self.path.is_dir() or not self.path.exists(), f"{self.path} is a file. Give a folder as `workdir=`.")
        if not (self.path / "config.json").exists():
            found = [file.name for pattern in _RUN_FILES for file in self.path.glob(pattern)]
            require(not found, f"{self.path} holds {', '.join(found[:3])}, but no config.json of a run. {_CURE}")
            return
        with reading(self.path / "config.json", "a run's config"):
            stored = json.loads((self.path / "config.json").read_bytes())
            trained_on = stored.pop("fingerprint", None)
            require(trained_on, f"it is not a run's. {_CURE}")
            before, now = _identity(stored), _identity(self._config)
        changed = [key for key in before | now if before.get(key) != now.get(key)]
        before, now = (newer_keys(self._config["method"]) | keys for keys in (before, now))
        changes = [f"{key} was {before.get(key)!r}, not {now.get(key)!r}" for key in changed]
        require(not changes, f"{self.path} holds a different run ({'; '.join(changes[:3])}). {_CURE}")
        require(
            fingerprint in (None, trained_on),
            f"{self.path} holds a run whose training data or starting model has since changed. {_CURE}",
        )


def _identity(config: Mapping[str, Any]) -> dict[str, Any]:
    """A key that a later release added counts only once it is changed, so that earlier runs still resume."""
    settings, usual = json.loads(json.dumps([dict(flattened(config)), newer_keys(config["method"])]))
    return {key: x for key, x in settings.items() if key not in FREE_KEYS and (key not in usual or x != usual[key])}
