"""Keeps a second job out of a run's folder. A killed job never leaves it locked."""

import contextlib
import errno
import itertools
import logging
import os
import threading
import time
import uuid
from collections.abc import Iterator

import filelock
from etils import epath

from hpejax.errors import UserError, require
from hpejax.runtime.files import is_remote

_log = logging.getLogger(__name__)

RENEWAL_SECONDS = 8.0
_MISSED_RENEWALS = 4


@contextlib.contextmanager
def exclusive(folder: epath.Path) -> Iterator[None]:
    taken = f"{folder} is in use by another job. Wait for that one or stop it, or choose another `workdir=`."
    with contextlib.ExitStack() as held:
        if is_remote(folder) or not _flocked(folder / ".lock", held, taken):
            held.enter_context(_leased(folder / (".lock" if is_remote(folder) else ".lease"), taken))
        yield


def _flocked(file: epath.Path, held: contextlib.ExitStack, taken: str) -> bool:
    """Takes the system's lock, unless the disk has none. A marker file in its place would outlive a killed job."""
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        held.enter_context(filelock.FileLock(file, timeout=0, fallback_to_soft=False))
    except filelock.Timeout:
        raise UserError(taken) from None
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        return False
    return True


@contextlib.contextmanager
def _leased(file: epath.Path, taken: str) -> Iterator[None]:
    """A lease with a heartbeat, for buckets and for disks without `flock`: its holder keeps rewriting the file."""

    def content() -> str:
        return file.read_text() if file.exists() else ""

    if seen := content():
        _log.info("Checking that no other job is running in %s.", file.parent)
        for _ in range(4 * _MISSED_RENEWALS):
            time.sleep(RENEWAL_SECONDS / 4)
            require(content() in (seen, ""), taken)
    holder, released = uuid.uuid4().hex, threading.Event()
    file.write_text(holder)
    time.sleep(RENEWAL_SECONDS / 4)  # Of two jobs that start at once, the later writer wins.
    require(content() == holder, taken)

    def renew() -> None:
        for count in itertools.takewhile(lambda _: not released.wait(RENEWAL_SECONDS), itertools.count()):
            with contextlib.suppress(Exception):  # The next renewal may get through.
                if (latest := content()) and not latest.startswith(holder):
                    _log.error("error: another job took over %s while this one was out of touch.", file.parent)
                    os._exit(1)  # At once, as anything that it wrote would spoil the other's run.
                file.write_text(f"{holder} {count}")

    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        yield
    finally:
        released.set()
        renewing.join()
        file.unlink(missing_ok=True)
