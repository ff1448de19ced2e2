"""The processes of one job. All run the same code; this is how they meet, divide work and fail together."""

import contextlib
import contextvars
import io
import signal
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from hpejax.errors import UserError, require
from hpejax.runtime.progress import tracked

Item = TypeVar("Item")
Result = TypeVar("Result")

_PACKET_BYTES = 2**23  # From each process at once.
_SHUTDOWN_SECONDS = 30  # A process that fails alone waits so long for the others, and then brings them down.

_in_step = contextvars.ContextVar("in_step", default=False)


def connect(coordinator: str | None, processes: int | None, process_id: int | None, *, detect: bool) -> None:
    """Joins the job. Detection may ask a cloud's metadata server, so it is never done unasked."""
    is_local = (coordinator or "").startswith(("127.", "localhost:"))
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            cluster_detection_method=None if detect else "deactivate",
            coordinator_bind_address=coordinator if is_local else None,  # Or it would listen to the whole network.
            shutdown_timeout_seconds=_SHUTDOWN_SECONDS,
        )
    except ValueError as error:
        raise UserError(f"Found no cluster ({error}) Give `coordinator=`, `processes=` and `process_id=`.") from error
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # JAX's own handler would swallow it.
    all_gather(lambda: None)  # A CPU's first exchange times out if one process is late, so it comes before any work.


def is_leader() -> bool:
    """Whether this is the first process, which writes the job's files."""
    return jax.process_index() == 0


@contextlib.contextmanager
def together(in_step: bool = True) -> Iterator[None]:
    """Promises that every process makes the same calls inside, which lets `distributed_map` share out their work."""
    token = _in_step.set(in_step)
    try:
        yield
    finally:
        _in_step.reset(token)


def process_count() -> int:
    """How many processes `distributed_map` would use here."""
    return jax.process_count() if _in_step.get() else 1


def distributed_map(
    function: Callable[[Item], Result], items: Sequence[Item], *, job: str = "", unit: str = ""
) -> list[Result]:
    """`function` of each item, as trees of arrays that are all built alike. A named `job` shows its progress."""
    require_same(len(items), "data")
    count = process_count()
    last = len(items) - 1
    first = jax.process_index() if count > 1 else 0
    own = [items[min(first + start, last)] for start in range(0, len(items), count)]

    def work() -> list[Result]:
        return list(map(function, tracked(own, job, len(own), unit=unit) if job else own))

    shares = all_gather(work) if count > 1 else [work()]
    return [shares[index % count][index // count] for index in range(len(items))]


def require_same(value: object, what: str) -> None:
    """Inside `together`, refuses a value that differs between processes. `what` names it in the message."""
    values = all_gather(lambda: str(value)) if process_count() > 1 else [value]
    require(
        len(set(map(str, values))) == 1,
        f"The processes have different {what}. Give all the same command and the same files.",
    )


def run_on_leader(action: Callable[[], object]) -> None:
    """One process acts while the others wait."""

    def act() -> None:
        if is_leader():
            action()

    all_gather(act)


def all_gather(action: Callable[[], Result]) -> list[Result]:
    """Every process's result, a tree of arrays. If one meets a user's mistake, all raise it."""
    with together(False):
        if jax.process_count() == 1:
            return [action()]
        try:
            result = action()
            failure = ""
        except (UserError, OSError) as error:
            result = None
            failure = str(error) or repr(error)
    leaves, structure = jax.tree.flatten(result)
    buffer = io.BytesIO()
    np.savez(buffer, failure, *leaves, allow_pickle=False)
    answers = [list(np.load(io.BytesIO(message)).values()) for message in _exchanged(buffer.getvalue())]
    for failed, *_ in answers:
        require(not failed.item(), failed.item())
    return [jax.tree.unflatten(structure, arrays) for _, *arrays in answers]


def _exchanged(message: bytes) -> list[bytes]:
    """Every process's message. Packets come in few sizes, as each size is compiled."""
    kilobytes, rest = multihost_utils.process_allgather(np.array(divmod(len(message), 1024), np.int32)).T.astype(int)
    lengths = 1024 * kilobytes + rest
    size = min(1 << int(max(lengths.max(), 1024) - 1).bit_length(), _PACKET_BYTES)
    packets = [
        multihost_utils.process_allgather(np.frombuffer(message[start : start + size].ljust(size), np.uint8))
        for start in range(0, lengths.max(), size)
    ]
    return [row[:length].tobytes() for row, length in zip(np.hstack(packets), lengths, strict=True)]
