"""What a run records as it goes: `metrics.jsonl`, TensorBoard's events and a profile."""

import contextlib
import io
import json
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
from etils import epath

from hpejax.errors import import_extra, reading, writing
from hpejax.runtime.files import is_remote, write_bytes

PACE_KEYS = ("examples_per_second", "input_wait")

_UPLOAD_SECONDS = 20  # Each upload to a bucket rewrites the whole file.

Row = Mapping[str, Any]  # A step, a stage's name, and numbers by name.


class Log:
    """The log in a run's folder. Only the leader writes."""

    def __init__(self, folder: epath.Path, *, tensorboard: bool) -> None:
        self._metrics = _GrowingFile(folder / "metrics.jsonl")
        name = f"events.out.tfevents.{time.time_ns() // 10**9}.hpejax"
        self._events = _GrowingFile(folder / "tensorboard" / name) if tensorboard else None
        if tensorboard:
            import_extra("tensorboard", "tensorboard")

    def rows(self) -> list[dict[str, Any]]:
        """Every complete line of `metrics.jsonl`."""
        path = self._metrics.path
        with reading(path, "a run's log"):
            # What follows the last newline is a line that a kill cut short.
            return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def rewind(self, step: int) -> None:
        """Drops what was logged after this step, as those steps are about to run again. TensorBoard does so itself."""
        self._metrics.restart(b"".join(_line(row) for row in self.rows() if row["step"] <= step))

    def add(self, row: Row) -> None:
        """Appends a line to `metrics.jsonl`, and an event for TensorBoard."""
        self._metrics.append(_line(row))
        if self._events:
            self._events.append(_event(row))

    def flush(self) -> None:
        """Uploads what a bucket does not have yet."""
        self._metrics.flush()
        if self._events:
            self._events.flush()


class Throughput:
    """Measures the examples per second, and the share of the time that is spent waiting for them."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self._since = time.perf_counter()
        self._waited = 0.0
        self._examples = 0

    @contextlib.contextmanager
    def waiting_for(self, examples: int) -> Iterator[None]:
        """Times the wait for a batch of this size."""
        start = time.perf_counter()
        yield
        self._waited += time.perf_counter() - start
        self._examples += examples

    def lap(self) -> dict[str, float]:
        """The values of `PACE_KEYS` since the last lap."""
        seconds = time.perf_counter() - self._since
        examples_per_second = float(f"{self._examples / seconds:.4g}")
        input_wait = round(self._waited / seconds, 4)
        self.restart()
        return dict(zip(PACE_KEYS, (examples_per_second, input_wait), strict=True))


@contextlib.contextmanager
def profiling(folder: epath.Path) -> Iterator[None]:
    """Traces what runs inside, for XProf and Perfetto. The profiler itself cannot write to every bucket."""
    with tempfile.TemporaryDirectory() as scratch:
        with jax.profiler.trace(scratch, create_perfetto_trace=True):
            yield
        for file in filter(Path.is_file, Path(scratch).rglob("*")):
            write_bytes(folder / file.relative_to(scratch), file.read_bytes())


class _GrowingFile:
    """A bucket's objects cannot be appended to, so there it is uploaded whole, now and then."""

    def __init__(self, path: epath.Path) -> None:
        self.path = path
        self._content = b""  # Kept only for a bucket.
        self._uploaded = 0.0

    def restart(self, content: bytes) -> None:
        write_bytes(self.path, content)
        self._content = content if is_remote(self.path) else b""
        self._uploaded = time.monotonic()

    def append(self, content: bytes) -> None:
        if is_remote(self.path):
            self._content += content
            if time.monotonic() - self._uploaded > _UPLOAD_SECONDS:
                self.flush()
            return
        with writing(self.path):
            self.path.parent.mkdir(exist_ok=True)
            with self.path.open("ab") as file:
                file.write(content)

    def flush(self) -> None:
        if self._content:
            self.restart(self._content)


def _line(row: Row) -> bytes:
    return (json.dumps(row) + "\n").encode()


def _event(row: Row) -> bytes:
    """The row as one record of an event file."""
    protos = import_extra("tensorboard.compat.proto.event_pb2", "tensorboard")
    records = import_extra("tensorboard.summary.writer.record_writer", "tensorboard")
    event = protos.Event(wall_time=time.time(), step=row["step"])
    for name, value in row.items():
        if name not in ("step", "stage"):
            event.summary.value.add(tag=f"{row['stage']}/{name}", simple_value=value)
    buffer = io.BytesIO()
    records.RecordWriter(buffer).write(event.SerializeToString())
    return buffer.getvalue()
