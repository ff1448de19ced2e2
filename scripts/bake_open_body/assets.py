"""MakeHuman's text files: the base mesh, its targets and its rig. They are in decimetres; this gives metres."""

import gzip
import json
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int

Mesh = Float[np.ndarray, "V 3"]


class Assets:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._targets: dict[str, Mesh] = {}
        self._polygons: dict[str, list[list[int]]] = {}
        vertices = []
        for line in (folder / "mpfb2/3dobjs/base.obj").read_text().splitlines():
            match line.split():
                case ["v", x, y, z, *_]:
                    vertices.append([float(x), float(y), float(z)])
                case ["g", name, *_]:
                    group = self._polygons.setdefault(name, [])
                case ["f", *corners]:
                    group.append([int(corner.split("/")[0]) - 1 for corner in corners])
        self.base: Mesh = 0.1 * np.array(vertices)

    def group(self, name: str) -> Int[np.ndarray, " N"]:
        return np.unique(np.concatenate(self._polygons[name]))

    def marker(self, name: str, mesh: Mesh) -> Float[np.ndarray, " 3"]:
        """The centre of the small cube with which the base mesh marks a joint."""
        return mesh[self.group(f"joint-{name}")].mean(axis=0)

    def triangles(self, *groups: str) -> Int[np.ndarray, "F 3"]:
        polygons = [polygon for name in groups for polygon in self._polygons[name]]
        return np.array([[first, *rest[i : i + 2]] for first, *rest in polygons for i in range(len(rest) - 1)])

    def target(self, name: str) -> Mesh:
        if name not in self._targets:
            content = gzip.decompress((self._folder / f"mpfb2/targets/{name}.target.gz").read_bytes())
            self._targets[name] = self._offsets(content.decode())
        return self._targets[name]

    def face_unit(self, name: str) -> Mesh:
        return self._offsets((self._folder / f"faceunits01/targets/faceunits/{name}.target").read_text())

    def rig_file(self, name: str) -> Any:
        return json.loads((self._folder / f"mpfb2/rigs/standard/{name}.default.json").read_bytes())

    def _offsets(self, text: str) -> Mesh:
        lines = [line.split() for line in text.splitlines() if line.strip() and line[0] not in '#"']
        rows = np.array(lines, float).reshape(-1, 4)
        offsets = np.zeros(self.base.shape, np.float32)
        offsets[rows[:, 0].astype(int)] = 0.1 * rows[:, 1:]
        return offsets
