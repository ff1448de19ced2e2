"""Reruns the accuracy figures of the docs. docs/accuracy.md says what goes into the data folder.

python -m benchmarks.accuracy --data=DATA [--only=canonpose,maq.default] [--workdir=DIR]

All of it takes several hours on two CPU cores. A part whose data is missing is named and left out.
"""

import importlib
import os
import sys
import tempfile
from pathlib import Path

from absl import app, flags

_DATA = flags.DEFINE_string("data", os.environ.get("HPEJAX_DATA", "data"), "The data folder.")
_ONLY = flags.DEFINE_list("only", [], "Modules or parts, as --list shows them.")
_WORKDIR = flags.DEFINE_string("workdir", None, "Keep the runs here, so that the command can go on after a stop.")
_LIST = flags.DEFINE_bool("list", False, "Only show the parts and the data that they need.")

_MODULES = ("canonpose", "detector", "footage", "scenes", "bodies", "flow", "posec3d", "eventhpe", "deeppose", "maq")


def main(_: list[str]) -> None:
    parts = {
        f"{name}.{part.__name__}": (part, needs)
        for name in _MODULES
        for part, needs in importlib.import_module(f"benchmarks.accuracy.{name}").PARTS.items()
    }
    if unknown := set(_ONLY.value) - {*parts, *_MODULES}:
        sys.exit(f"error: there is no part {', '.join(unknown)}. See --list.")
    data = Path(_DATA.value).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HPEJAX_CACHE"] = scratch  # So that rendering and compiling are timed too.
        for name, (part, needs) in parts.items():
            if _ONLY.value and {name, name.partition(".")[0]}.isdisjoint(_ONLY.value):
                continue
            if _LIST.value or (not (data / needs).exists() and needs):
                print(f"{name} needs {data / needs if needs else 'no data'}")
            else:
                print(f"\n## {name}", flush=True)
                (folder := Path(_WORKDIR.value or scratch) / name).mkdir(parents=True, exist_ok=True)
                part(data, folder)


if __name__ == "__main__":
    app.run(main)
