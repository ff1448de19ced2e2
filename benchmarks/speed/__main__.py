"""Times hpejax beside its peers in float32, on whatever device there is.

python -m benchmarks.speed [--json=FILE] [--only=REGEX]
"""

import json
import os
import re
from pathlib import Path
from typing import Any

from absl import app, flags

from hpejax.runtime import allocator

_JSON = flags.DEFINE_string("json", None, "Also write the rows to this file.")
_ONLY = flags.DEFINE_string("only", "", "Those rows whose names match this pattern.")

_COLUMNS = {
    "peer": ("Peer", "{}"),
    "ms": ("ms", "{:g}"),
    "peer_ms": ("Peer's", "{:g}"),
    "speedup": ("Speed-up", "{:.2f}"),
    "compile_seconds": ("Compiling, s", "{:.1f}"),
    "peak_mb": ("Peak MB", "{:.0f}"),
    "peer_peak_mb": ("Peer's", "{:.0f}"),
}


def line(row: dict[str, Any]) -> str:
    if "share_of_peak" in row:
        row = row | {"peer": f"None: {row['share_of_peak']:.0%} of the matmul peak"}
    row = row | {key: float(f"{row[key]:.3g}") for key in ("ms", "peer_ms") if key in row}
    cells = ("" if row.get(key) is None else form.format(row[key]) for key, (_, form) in _COLUMNS.items())
    return f"| {' | '.join([row['name'], *cells])} |"


def main(_: list[str]) -> None:
    allocator.keep_freed_memory()  # As the commands do. PyTorch gains from it too.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("KINETO_LOG_LEVEL", "5")

    import jax
    import torch

    from benchmarks.speed import canonpose, clips, inputs, losses, networks
    from benchmarks.speed.contest import measure
    from hpejax.runtime.devices import Mesh

    jax.config.update("jax_default_matmul_precision", "highest")
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    contests = canonpose.contests() | networks.contests() | losses.contests() | inputs.contests()
    jobs = {name: lambda make=make: measure(make()) for name, make in contests.items()} | clips.rows()

    print(f"On {Mesh()}, with JAX {jax.__version__} and PyTorch {torch.__version__}\n")
    print(f"| | {' | '.join(title for title, _ in _COLUMNS.values())} |\n{'|---' * (len(_COLUMNS) + 1)}|")
    rows = []
    for name in filter(re.compile(_ONLY.value, re.IGNORECASE).search, jobs):
        rows.append({"name": name, **jobs[name]()})
        print(line(rows[-1]), flush=True)
    if _JSON.value:
        Path(_JSON.value).write_text(json.dumps(rows, indent=2) + "\n")


if __name__ == "__main__":
    app.run(main)
