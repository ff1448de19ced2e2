"""The device mesh. Everything else is written for the global batch and leaves placement to this module."""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from jaxtyping import Int, PyTree

from hpejax.errors import require
from hpejax.runtime import hosts

_MIN_SHARDED_SIZE = 2**12  # Fewer values take longer to gather than they are worth.


class Mesh:
    """Devices in one row: by default those of all processes."""

    def __init__(self, devices: Sequence[Any] | None = None) -> None:
        # Explicit axes reject batch permutations and scans over a sharded batch.
        self._mesh = jax.sharding.Mesh(np.array(devices or jax.devices()), ("data",), axis_types=(AxisType.Auto,))
        self.size = self._mesh.size
        self.replicated = NamedSharding(self._mesh, PartitionSpec())
        self.by_rows = NamedSharding(self._mesh, PartitionSpec("data"))

    def __str__(self) -> str:
        first = self._mesh.devices[0]
        processes = len({device.process_index for device in self._mesh.devices})
        devices = f"{self.size} x {first.device_kind}"
        return f"{devices} in {processes} processes" if processes > 1 else devices

    def sharded(self, shape: tuple[int, ...]) -> NamedSharding:
        """Split along the longest axis that divides over the devices, if there is one and the array is large."""
        axes = [axis for axis, length in enumerate(shape) if not length % self.size]
        if not axes or math.prod(shape) < _MIN_SHARDED_SIZE:
            return self.replicated
        return NamedSharding(self._mesh, PartitionSpec(*[None] * max(axes, key=shape.__getitem__), "data"))

    def own_rows(self, rows: int) -> Int[np.ndarray, " M"]:
        """Those of a global batch that this process's devices hold."""
        shards = self.by_rows.addressable_devices_indices_map((rows,)).values()
        return np.sort(np.concatenate([np.arange(rows)[shard] for shard in shards]))

    def spread(self, own: PyTree) -> PyTree:
        """The global batch, from each process's `own_rows` of it."""
        return jax.make_array_from_process_local_data(self.by_rows, own)

    def to_host(self, arrays: PyTree) -> PyTree:
        """Whole NumPy arrays in every process."""
        if not all(array.is_fully_replicated for array in jax.tree.leaves(arrays)):
            arrays = jax.jit(lambda arrays: arrays, out_shardings=self.replicated)(arrays)
        return jax.device_get(arrays)

    def check_batch_size(self, batch_size: int, microbatches: int) -> None:
        """Refuses a global batch that does not divide evenly, and names the nearest that does."""
        unit = self.size * microbatches
        nearest = max(round(batch_size / unit), 1) * unit
        parts = f"{self.size} devices" if self.size > 1 else "1 device"
        if microbatches > 1:
            parts += f" and {microbatches} microbatches"
        require(
            batch_size == nearest,
            f"A batch of {batch_size} does not divide over {parts}. Use `config.batch_size={nearest}`.",
        )


@functools.cache
def _local() -> Mesh:
    return Mesh(jax.local_devices())


def replicated(arrays: PyTree) -> PyTree:
    """A copy on each of this process's devices, as the weights of a function for `map_batches`."""
    return jax.device_put(arrays, _local().replicated)


def map_batches(
    function: Callable[[PyTree], PyTree], fetch: Callable[[np.ndarray], PyTree], rows: int, *, per_device: int
) -> PyTree:
    """Applies a jitted row-wise function to any number of rows, which `fetch` gives by index, in bounded memory.

    Every batch is padded to one size, so the function compiles once; the padding is cut from the result. Inside
    `hosts.together`, each process fetches only its share, and all get the whole result.
    """
    hosts.require_same(rows, "data")
    mesh = _local()
    processes = hosts.process_count()
    needed = -(-rows // (mesh.size * processes))
    size = mesh.size * min(per_device, 1 << max(needed - 1, 0).bit_length())

    def run(start: int) -> PyTree:
        return jax.device_get(function(mesh.spread(fetch(np.minimum(np.arange(start, start + size), rows - 1)))))

    return jax.tree.map(lambda *parts: np.concatenate(parts)[:rows], *hosts.distributed_map(run, range(0, rows, size)))


def map_rows(function: Callable[..., PyTree], *arrays: np.ndarray | jax.Array, per_device: int) -> PyTree:
    """`map_batches` over the rows of arrays, with at most `per_device` rows on a device at once.

    Example:
        >>> map_rows(jax.jit(jnp.add), np.arange(5), np.arange(5), per_device=2).tolist()
        [0, 2, 4, 6, 8]
    """
    return map_batches(
        lambda batch: function(*batch), lambda index: [x[index] for x in arrays], len(arrays[0]), per_device=per_device
    )


def dtype_of(name: Literal["float32", "bfloat16", "auto"]) -> np.dtype:
    """The dtype of this name. "auto" is bfloat16 where the hardware has it, as emulation is slower than float32."""
    if name == "auto":
        cpu = Path("/proc/cpuinfo")
        native = jax.default_backend() != "cpu" or (cpu.exists() and "bf16" in cpu.read_text())
        name = "bfloat16" if native else "float32"
    return jnp.dtype(name)
