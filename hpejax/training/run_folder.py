"""A run's folder: which run owns it, and its files. Every process makes the same calls, and the leader writes."""

import contextlib
import hashlib
import json
import logging
from collections.abc import Iterator, Mapping
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from hpejax import migrations, store, viz
from hpejax.config import FREE_KEYS, flattened
from hpejax.errors import reading, require, writing
from hpejax.protocols import Report
from hpejax.runtime import hosts
from hpejax.runtime.files import PathLike, write_json
from hpejax.training.locking import exclusive
from hpejax.training.logs import PACE_KEYS, Log

_log = logging.getLogger(__name__)

_RUN_FILES = ("checkpoints", "metrics.jsonl", "model", "model.json", "results.json", "*.png")
_CURE = "Choose another `workdir=`, or delete the folder to start afresh."


def default_workdir(config: ConfigDict) -> str:
    """`runs/METHOD-HASH`, where the hash is of every key that affects the result."""
    settings = migrations.as_first_released(_by_dotted_key(config.to_dict()))
    hashed = {key: value for key, value in settings.items() if key not in FREE_KEYS}
    digest = hashlib.sha256(json.dumps(hashed, sort_keys=True).encode()).hexdigest()
    return f"runs/{config.method}-{digest[:8]}"


class RunFolder:
    """The folder of the run with this config. It refuses one that holds anything else.

    Nothing is written before it is `claimed`.

    Attributes:
        model: where the stored model goes.
        traces: where the profiler's traces go.
    """

    def __init__(self, path: PathLike, config: ConfigDict) -> None:
        self.path = epath.Path(path)
        self.model = self.path / "model"
        self.traces = self.path / "tensorboard"
        self.log = Log(self.path, tensorboard=config.tensorboard)
        self._config = config.to_dict()
        hosts.run_on_leader(self._check)

    @contextlib.contextmanager
    def claimed(self, fingerprint: str) -> Iterator[None]:
        """Locks the folder against other jobs, and records the config and the training data's `fingerprint`."""
        hosts.require_same((fingerprint, _identity(_by_dotted_key(self._config))), "configs or training data")
        with contextlib.ExitStack() as held:

            def claim() -> None:
                with writing(self.path):
                    held.enter_context(exclusive(self.path))
                self._check(fingerprint)
                header = {"format_version": migrations.RUN_VERSION, "fingerprint": fingerprint}
                write_json(self.path / "config.json", header | self._config)

            hosts.run_on_leader(claim)
            require(
                all(hosts.all_gather((self.path / "config.json").exists)),
                f"Not every process can see {self.path}. Give a `workdir=` on a shared disk, or on gs://.",
            )
            yield

    def checkpoints(self, stage: str) -> epath.Path:
        """The folder of this stage's checkpoints."""
        return self.path / "checkpoints" / stage

    def stage_model(self, stage: str) -> epath.Path:
        """Where the model is stored once this stage has finished."""
        return self.path / "checkpoints" / f"{stage}-finished"

    def results(self) -> dict[str, float] | None:
        """The scores, if the run has finished."""
        path = self.path / "results.json"
        if not (path.exists() and store.is_model(self.model)):
            return None
        with reading(path, "a run's results"):
            return json.loads(path.read_bytes())

    def finish(self, report: Report) -> None:
        """Writes the pictures, and last the scores, which mark the run as finished."""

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
        stored, trained_on, version = _read_config(self.path / "config.json")
        before = _identity(stored)
        now = _identity(_by_dotted_key(self._config))
        changed = [key for key in before | now if before.get(key) != now.get(key)]
        changes = [f"{key} was {before.get(key)!r}, not {now.get(key)!r}" for key in changed]
        require(not changes, f"{self.path} holds a different run ({'; '.join(changes[:3])}). {_CURE}")
        if fingerprint in (None, trained_on):
            return
        require(
            not migrations.has_comparable_fingerprint(version) and not (self.path / "results.json").exists(),
            f"{self.path} holds a run whose training data or starting model has since changed. {_CURE}",
        )
        _log.warning(
            "%s was begun by an earlier release, which read and rendered data a little differently. It goes on with "
            "the data as it reads now. If you have changed the data itself, start again in another folder.",
            self.path,
        )


def _read_config(path: epath.Path) -> tuple[dict[str, Any], str, int]:
    """A run's settings by dotted key, brought up to date, its training data's fingerprint, and its format version."""
    with reading(path, "a run's config"):
        settings = dict(flattened(json.loads(path.read_bytes())))
        fingerprint = settings.pop("fingerprint", None)
        require(fingerprint and "method" in settings, f"it is not a run's config. {_CURE}")
        version = settings.pop("format_version", 1)
        require(
            version <= migrations.RUN_VERSION, f"it has format version {version}, from a newer hpejax. Upgrade hpejax."
        )
    return migrations.migrate_run(settings), fingerprint, version


def _by_dotted_key(config: Mapping[str, Any]) -> dict[str, Any]:
    """As they come back from JSON, which turns tuples into lists."""
    return json.loads(json.dumps(dict(flattened(config))))


def _identity(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that affect the result. Those under `expects` only check the data's folder."""
    return {key: value for key, value in settings.items() if key not in FREE_KEYS and not key.startswith("expects.")}
