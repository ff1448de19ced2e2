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
_MISSED_RENEWALS = 4  # After so many, the holder counts as dead.
_POLLS_PER_RENEWAL = 4


@contextlib.contextmanager
def exclusive(folder: epath.Path) -> Iterator[None]:
    """Holds the folder's lock, or raises a `UserError` if another job does."""
    refusal = f"{folder} is in use by another job. Wait for that one or stop it, or choose another `workdir=`."
    with contextlib.ExitStack() as held:
        if is_remote(folder) or not _flocked(folder / ".lock", held, refusal):
            held.enter_context(_leased(folder / (".lock" if is_remote(folder) else ".lease"), refusal))
        yield


def _flocked(file: epath.Path, held: contextlib.ExitStack, refusal: str) -> bool:
    """Takes the system's lock, unless the disk has none. A marker file in its place would outlive a killed job."""
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        held.enter_context(filelock.FileLock(file, timeout=0, fallback_to_soft=False))
    except filelock.Timeout:
        raise UserError(refusal) from None
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        return False
    return True


@contextlib.contextmanager
def _leased(file: epath.Path, refusal: str) -> Iterator[None]:
    """A lease with a heartbeat, for buckets and for disks without `flock`: its holder keeps rewriting the file."""

    def content() -> str:
        return file.read_text() if file.exists() else ""

    poll_seconds = RENEWAL_SECONDS / _POLLS_PER_RENEWAL
    if seen := content():
        _log.info("Checking that no other job is running in %s.", file.parent)
        for _ in range(_POLLS_PER_RENEWAL * _MISSED_RENEWALS):
            time.sleep(poll_seconds)
            require(content() in (seen, ""), refusal)
    holder = uuid.uuid4().hex
    released = threading.Event()
    file.write_text(holder)
    time.sleep(poll_seconds)  # Of two jobs that start at once, the later writer wins.
    require(content() == holder, refusal)

    def renew() -> None:
        renewals = itertools.count()
        while not released.wait(RENEWAL_SECONDS):
            with contextlib.suppress(Exception):  # The next renewal may get through.
                if (latest := content()) and not latest.startswith(holder):
                    _log.error("error: another job took over %s while this one could not renew its lease.", file.parent)
                    os._exit(1)  # At once, as anything that it wrote would spoil the other's run.
                file.write_text(f"{holder} {next(renewals)}")

    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        yield
    finally:
        released.set()
        renewing.join()
        file.unlink(missing_ok=True)
