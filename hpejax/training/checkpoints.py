"""Orbax checkpoints of one stage. They serve only to resume; what users keep is the stored model."""

from typing import Self

import jax
import numpy as np
from etils import epath
from orbax.checkpoint import v1 as ocp

from hpejax.errors import UserError, cause_of
from hpejax.runtime import hosts
from hpejax.runtime.files import is_remote
from hpejax.training.step import State


class Checkpoints:
    """Keeps the two newest states of a stage. Messages count steps from the run's start, by adding `earlier_steps`."""

    def __init__(self, folder: epath.Path, earlier_steps: int = 0) -> None:
        self._earlier_steps = earlier_steps
        self._checkpointer = ocp.training.Checkpointer(
            folder if is_remote(folder) else folder.resolve(),
            preservation_policy=ocp.training.preservation_policies.LatestN(2),
            cleanup_tmp_directories=True,
        )
        self._steps = [0, *(checkpoint.step for checkpoint in self._checkpointer.checkpoints)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if not error_type:  # Closing waits for the other processes, and raises a failed save again.
            self._checkpointer.close()

    @property
    def latest_step(self) -> int:
        """The step of the newest checkpoint; 0 if there is none."""
        return self._steps[-1]

    @property
    def what_is_kept(self) -> str:
        """A sentence for an error message."""
        step = self._earlier_steps + self.latest_step
        return f"The last good checkpoint, of step {step}, is kept." if step else "No checkpoint had been saved."

    def save(self, step: int, state: State) -> None:
        """Writes the state with its checksum, and returns once it is complete."""
        checksum = {"checksum": _checksum(state)}
        try:
            self._checkpointer.save(step, state, force=True, custom_metadata=checksum)
        except Exception as error:  # Orbax and TensorStore raise several types for a full disk.
            raise UserError(
                f"{self._checkpointer.directory}: cannot save step {self._earlier_steps + step} ({cause_of(error)}). "
                f"{self.what_is_kept} If the disk is full, make room and run the same command again."
            ) from error
        self._steps.append(step)

    def restore(self, layout: State) -> State:
        """The newest state with the shardings of `layout`, whatever devices it was saved from."""
        *_, previous, step = self._steps
        try:
            state = self._checkpointer.load(step, layout)
            expected = (self._checkpointer.metadata(step).custom_metadata or {}).get("checksum")
        except Exception as error:  # As for any damaged file, nearly every type.
            cause = cause_of(error.__cause__ or error)
        else:
            if expected in (None, _checksum(state)):
                return state
            cause = "its values are not those that were saved"
        raise UserError(
            f"{self._checkpointer.directory / str(step)}: this checkpoint cannot be read ({cause}). If it is damaged, "
            f"delete that folder; the same command then goes on from step {self._earlier_steps + previous}."
        )


def _checksum(state: State) -> int:
    """The sum of all values' bits, which is the same however they are sharded."""

    def local_sum() -> np.uint64:
        shards = (shard for array in jax.tree.leaves(state) for shard in array.addressable_shards)
        parts = (np.asarray(shard.data) for shard in shards if shard.replica_id == 0)
        return np.sum([part.view(f"u{part.itemsize}").sum(dtype=np.uint64) for part in parts], dtype=np.uint64)

    return int(np.sum(hosts.all_gather(local_sum)))
