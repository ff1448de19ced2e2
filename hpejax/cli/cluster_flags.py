"""The flags that make a command one process of several."""

import os
import re
import sys

from absl import flags

from hpejax.errors import require


class ClusterFlags:
    """Defines --detect_cluster, --coordinator, --processes and --process_id."""

    def __init__(self) -> None:
        command = sys.argv[0]
        self._detect = flags.DEFINE_bool(
            "detect_cluster", False, "Find the other processes of a TPU pod or a Slurm job.", module_name=command
        )
        self._coordinator = flags.DEFINE_string(
            "coordinator",
            None,
            "The coordinator's address in a job of several processes, as HOST:PORT. Process 0 listens there.",
            module_name=command,
        )
        self._processes = flags.DEFINE_integer(
            "processes", None, "The number of processes in the job.", lower_bound=1, module_name=command
        )
        self._process_id = flags.DEFINE_integer(
            "process_id", None, "This process's index in the job, from 0.", lower_bound=0, module_name=command
        )

    @property
    def is_wanted(self) -> bool:
        """Whether any of them is given."""
        return self._detect.value or any(value is not None for value in self._explicit)

    def connect(self) -> bool:
        """Joins the job, and returns whether this process is its leader."""
        coordinator, processes, process_id = self._explicit
        require(
            self._detect.value or None not in self._explicit,
            "Give all of --coordinator, --processes and --process_id; or --detect_cluster.",
        )
        require(
            coordinator is None or re.fullmatch(r"\S+:\d+", coordinator),
            f"--coordinator takes HOST:PORT, such as 127.0.0.1:1234, not {coordinator}.",
        )
        require(not processes or (process_id or 0) < processes, f"--process_id counts from 0 to under {processes}.")

        from hpejax.runtime import hosts

        # What native code prints, as a CPU's collectives do, must not mix with the results.
        sys.stdout = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
        hosts.connect(coordinator, processes, process_id, detect=self._detect.value)
        return hosts.is_leader()

    @property
    def _explicit(self) -> tuple[str | None, int | None, int | None]:
        return self._coordinator.value, self._processes.value, self._process_id.value
