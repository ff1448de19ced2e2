"""One row of the table: two ways to the same numbers, checked against each other and then timed in turns."""

import time
import tracemalloc
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import torch

from benchmarks.running import race

DEVICE = "cuda" if jax.default_backend() == "gpu" else "cpu"

_SECONDS_A_ROW = 4


class Compiled:
    """A function on fixed arguments. With `stateful`, its first result replaces its first argument."""

    def __init__(self, function: Callable, *arguments: Any, stateful: bool = False) -> None:
        self._arguments = list(jax.device_put(arguments, may_alias=False))
        self._stateful = stateful
        start = time.time()
        self._program = jax.jit(function, donate_argnums=(0,) if stateful else ()).lower(*self._arguments).compile()
        self.seconds = time.time() - start
        memory = self._program.memory_analysis()
        self.peak_bytes = memory.temp_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes

    def __call__(self) -> Any:
        result = jax.block_until_ready(self._program(*self._arguments))
        if self._stateful:
            self._arguments[0], result = result
        return result


class Contest(NamedTuple):
    """Both give the same arrays in the same order, on their first call and on their second."""

    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    peer: str


def tensor(array: Any) -> torch.Tensor:
    return torch.tensor(np.asarray(array), device=DEVICE)


def measure(contest: Contest) -> dict[str, Any]:
    def theirs() -> Any:
        result = contest.theirs()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        return result

    for _ in range(2):
        start = time.perf_counter()
        for found, expected in zip(*(jax.tree.leaves(call()) for call in (contest.ours, theirs)), strict=True):
            expected = np.asarray(expected.detach().cpu() if torch.is_tensor(expected) else expected)
            error = np.linalg.norm((found - expected).ravel()) / np.linalg.norm(expected.ravel())
            assert error < 2e-3, f"the results differ by {error:.1e}"
        rounds = int(np.clip(_SECONDS_A_ROW / 2 / (time.perf_counter() - start), 5, 101))
    times = race({"ours": contest.ours, "theirs": theirs}, rounds)
    return {
        "peer": contest.peer,
        "speedup": times["theirs"] / times["ours"],
        "ms": 1000 * times["ours"],
        "peer_ms": 1000 * times["theirs"],
        "compile_seconds": getattr(contest.ours, "seconds", 0.0),
        "peak_mb": (getattr(contest.ours, "peak_bytes", 0) or _peak_bytes(contest.ours)) / 2**20,
        "peer_peak_mb": _peak_bytes(theirs) / 2**20,
    }


def _peak_bytes(call: Callable[[], Any]) -> int:
    """The most that PyTorch or NumPy holds during a call, beyond what it held before."""
    with torch.profiler.profile(profile_memory=True) as profile:
        tracemalloc.start()
        call()
        of_numpy = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    return np.cumsum([event.nbytes() for event in events if event.name() == "[memory]"]).max(initial=of_numpy).item()
