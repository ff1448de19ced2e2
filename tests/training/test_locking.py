"""The lease that stands in for a lock in a bucket, and on a disk without `flock`."""

import errno
import os
import queue
import threading

import pytest

from hpejax.errors import UserError
from hpejax.training import locking


def test_a_job_whose_lease_was_taken_stops(tmp_path, monkeypatch):
    statuses = queue.Queue()
    monkeypatch.setattr(locking, "is_remote", lambda path: True)
    monkeypatch.setattr(locking, "RENEWAL_SECONDS", 0.2)
    monkeypatch.setattr(os, "_exit", statuses.put)
    with locking.exclusive(tmp_path):
        (tmp_path / ".lock").write_text("another job")
        assert statuses.get(timeout=10) == 1


def test_a_lease_keeps_others_out_until_its_holder_is_gone(tmp_path, monkeypatch):
    monkeypatch.setattr(locking, "is_remote", lambda path: True)
    monkeypatch.setattr(locking, "RENEWAL_SECONDS", 0.2)
    (tmp_path / ".lock").write_text("a job that was killed")
    threads = threading.active_count()
    with locking.exclusive(tmp_path), pytest.raises(UserError, match="in use"), locking.exclusive(tmp_path):
        pass
    assert not list(tmp_path.iterdir())
    assert threading.active_count() <= threads


def test_a_disk_without_flock_is_leased_and_a_killed_job_leaves_no_lock(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", unsupported)
    monkeypatch.setattr(locking, "RENEWAL_SECONDS", 0.2)
    for name in (".lock", ".lease"):
        (tmp_path / name).write_text("a job that was killed on another node")
    with locking.exclusive(tmp_path), pytest.raises(UserError, match="in use"), locking.exclusive(tmp_path):
        pass
