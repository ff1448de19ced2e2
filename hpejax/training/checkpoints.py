"""Orbax checkpoints of one stage. They serve only to resume; what users keep is the stored model."""

from typing import Self

import jax
from etils import epath
from orbax.checkpoint import v1 as ocp

from hpejax.errors import reading
from hpejax.training.step import State


class Checkpoints:
    """Keeps the two newest states."""

    def __init__(self, folder: epath.Path) -> None:
        self._checkpointer = ocp.training.Checkpointer(
            folder.resolve(),
            preservation_policy=ocp.training.preservation_policies.LatestN(2),
            cleanup_tmp_directories=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._checkpointer.close()

    @property
    def latest_step(self) -> int:
        """The step of the newest checkpoint; 0 if there is none."""
        return self._checkpointer.latest.step if self._checkpointer.latest else 0

    def save(self, step: int, state: State) -> None:
        if step > self.latest_step:
            self._checkpointer.save(step, state, force=True)

    def restore(self, initial: State) -> State:
        """The newest state, laid out on the devices as `initial` is; `initial` if there is none."""
        if not self.latest_step:
            return initial
        layout = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=x.sharding), initial)
        with reading(self._checkpointer.directory / str(self.latest_step), "a checkpoint"):
            return self._checkpointer.load(self.latest_step, layout)
