"""Half-edge collapse by quadric error (Garland and Heckbert, 1997). The survivors are original vertices."""

import heapq
from collections import defaultdict

import numpy as np
from jaxtyping import Float, Int

from scripts.bake_open_body.assets import Mesh

# Beside the quadric error, a collapse pays for its squared length and for crossing from one bone to another.
_LENGTH_COST = 0.02
_BONE_COST = 1e-5
_MIN_NORMAL_COSINE = 0.3


class Decimator:
    def __init__(
        self, points: Mesh, faces: Int[np.ndarray, "F 3"], weights: Float[np.ndarray, "V J"], pinned: set[int]
    ) -> None:
        self._points = points
        self._faces = faces.copy()
        self._weights = weights
        self._pinned = pinned
        normals = self._normals(faces)
        planes = np.column_stack([normals, -np.vecdot(normals, points[faces[:, 0]])])
        self._quadrics = np.zeros((len(points), 4, 4))
        np.add.at(self._quadrics, faces.T, planes[:, :, None] * planes[:, None])
        self._faces_at: dict[int, set[int]] = defaultdict(set)
        for face, corners in enumerate(faces.tolist()):
            for vertex in corners:
                self._faces_at[vertex].add(face)
        self._versions = [0] * len(points)
        self._queue: list[tuple[float, int, int, int, int]] = []
        for vertex in self._faces_at:
            for neighbour in self._neighbours(vertex):
                self._offer(vertex, neighbour)

    def reduce(self, vertex_count: int) -> Int[np.ndarray, "F 3"]:
        """Collapses further, down to this many vertices, and gives the faces that are left."""
        while len(self._faces_at) > vertex_count:
            _, source, target, *versions = heapq.heappop(self._queue)
            if versions == [self._versions[source], self._versions[target]] and self._is_safe(source, target):
                self._collapse(source, target)
        return self._faces[sorted(set().union(*self._faces_at.values()))]

    def _offer(self, source: int, target: int) -> None:
        if source not in self._pinned:
            position = np.append(self._points[target], 1)
            cost = position @ (self._quadrics[source] + self._quadrics[target]) @ position
            cost += _LENGTH_COST * np.sum((self._points[source] - self._points[target]) ** 2)
            cost += _BONE_COST * np.abs(self._weights[source] - self._weights[target]).sum() ** 2
            heapq.heappush(self._queue, (float(cost), source, target, self._versions[source], self._versions[target]))

    def _is_safe(self, source: int, target: int) -> bool:
        """Whether the surface stays closed and no face folds over."""
        shared = self._faces_at[source] & self._faces_at[target]
        if len(shared) != 2 or len(self._neighbours(source) & self._neighbours(target)) != 2:
            return False
        moved = self._faces[list(self._faces_at[source] - shared)]
        cosines = np.vecdot(self._normals(moved), self._normals(np.where(moved == source, target, moved)))
        return bool(np.all(cosines >= _MIN_NORMAL_COSINE))

    def _collapse(self, source: int, target: int) -> None:
        for face in self._faces_at[source] & self._faces_at[target]:
            for vertex in self._faces[face]:
                self._faces_at[vertex].discard(face)
        for face in self._faces_at.pop(source):
            self._faces[face, self._faces[face] == source] = target
            self._faces_at[target].add(face)
        self._quadrics[target] += self._quadrics[source]
        self._versions[source] += 1
        self._versions[target] += 1
        for neighbour in self._neighbours(target):
            self._offer(target, neighbour)
            self._offer(neighbour, target)

    def _neighbours(self, vertex: int) -> set[int]:
        return set(self._faces[list(self._faces_at[vertex])].ravel().tolist()) - {vertex}

    def _normals(self, faces: Int[np.ndarray, "F 3"]) -> Float[np.ndarray, "F 3"]:
        first, second, third = self._points[faces.T]
        normals = np.cross(second - first, third - first)
        return normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-20)
