"""2D keypoints from one or more cameras, and the `.npz` poses file that holds them."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from hpejax import skeletons
from hpejax.runtime.files import PathLike, write_npz
from hpejax.skeletons import Skeleton

ROW_LABELS = ("clip", "frame", "person", "rig", "subject", "time")
GROUND_TRUTHS = {"joints_3d": 3, "true_keypoints": 2}


@dataclasses.dataclass(frozen=True, eq=False)
class Poses:
    """N rows of one person each, seen in V views.

    Attributes:
        keypoints: x and y in pixels, and a confidence from 0 (missing) to 1.
        skeleton: what the J joints are.
        clip, frame, person: together they identify a row.
        rig: rows with one value share a set of static cameras; -1 marks moving ones.
        subject: who is seen, for data sets that are split by person.
        fps: frames a second.
        joints_3d: the ground truth in mm in each camera's axes, NaN where unknown. For scoring only.
        true_keypoints: the ground truth in pixels, NaN where unknown. For skeleton morphing only.
        time: each row's seconds, if the frame rate varies. Otherwise it is frame / fps.
    """

    keypoints: Float[np.ndarray, "N V J 3"]
    skeleton: Skeleton
    clip: Shaped[np.ndarray, " N"] | None = None
    frame: Shaped[np.ndarray, " N"] | None = None
    person: Shaped[np.ndarray, " N"] | None = None
    rig: Shaped[np.ndarray, " N"] | None = None
    subject: Shaped[np.ndarray, " N"] | None = None
    fps: float | None = None
    joints_3d: Float[np.ndarray, "N V J 3"] | None = None
    true_keypoints: Float[np.ndarray, "N V J 2"] | None = None
    time: Float[np.ndarray, " N"] | None = None

    @classmethod
    def concatenate(cls, takes: Sequence[Self]) -> Self:
        """One set with every joint and view of these. Their clips and rigs stay apart; moving cameras are rig -1."""
        skeleton = functools.reduce(Skeleton.joined, (take.skeleton for take in takes))
        takes = [take.with_skeleton(skeleton) for take in takes]

        def renumbered(*labels: str) -> np.ndarray:
            numbers = [np.zeros(len(take), int) for take in takes]
            fresh = itertools.count()
            for take, part in zip(takes, numbers, strict=True):
                for rows in take.groups(*labels):
                    part[rows] = next(fresh)
            return np.concatenate(numbers)

        arrays: dict[str, Any] = {
            "clip": renumbered("clip", "person"),
            "frame": np.concatenate([np.arange(len(take)) if take.frame is None else take.frame for take in takes]),
            "rig": np.where(np.concatenate([take.static for take in takes]), renumbered("rig"), -1),
            "fps": takes[0].fps if len({take.fps for take in takes}) == 1 else None,
        }
        return dataclasses.replace(cls.stacked(takes), subject=None, person=None, **arrays)

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        """Sets of one skeleton, row after row, with what all of them know. Views that one lacks are empty."""
        views = max(part.views for part in parts)
        known = [part._known("keypoints", *GROUND_TRUTHS, *ROW_LABELS) for part in parts]

        def padded(name: str, array: np.ndarray) -> np.ndarray:
            if name in ROW_LABELS:
                return array
            spare = [(0, 0), (0, views - array.shape[1]), (0, 0), (0, 0)]
            return np.pad(array, spare, constant_values=np.nan if name in GROUND_TRUTHS else 0)

        shared = set.intersection(*map(set, known))
        arrays: dict[str, Any] = {name: np.concatenate([padded(name, own[name]) for own in known]) for name in shared}
        return cls(skeleton=parts[0].skeleton, **arrays)

    def __len__(self) -> int:
        return len(self.keypoints)

    @property
    def views(self) -> int:
        return self.keypoints.shape[1]

    @property
    def static(self) -> Bool[np.ndarray, " N"]:
        """The rows that belong to a rig."""
        return np.zeros(len(self), bool) if self.rig is None else self.rig != -1

    def labels(self) -> dict[str, Any]:
        """The row labels and frame rate, as far as they are known."""
        return self._known(*ROW_LABELS, "fps")

    def groups(self, *labels: str) -> list[Int[np.ndarray, " M"]]:
        """The rows that agree in those of these labels that are known, each group in order of frame."""
        keys = [np.unique(label, return_inverse=True)[1] for label in self._known(*labels).values()]
        order = np.lexsort([np.arange(len(self)) if self.frame is None else self.frame, *keys])
        changes = np.any([np.diff(key[order]) != 0 for key in keys], axis=0) if keys else []
        return np.split(order, np.flatnonzero(changes) + 1)

    def frame_numbers(self) -> Int[np.ndarray, " N"]:
        """Each row's frame. Without `frame`, each person's rows in a clip follow one another."""
        if self.frame is not None:
            return self.frame.astype(int)
        frame = np.zeros(len(self), int)
        for rows in self.groups("clip", "person"):
            frame[rows] = np.arange(len(rows))
        return frame

    def select(self, rows: Any = slice(None), views: Any = slice(None)) -> Self:
        """Some of the rows and views, by any NumPy index that keeps the axis."""
        changes = {name: array[rows] for name, array in self._known(*ROW_LABELS).items()}
        changes |= {name: array[rows][:, views] for name, array in self._known("keypoints", *GROUND_TRUTHS).items()}
        return dataclasses.replace(self, **changes)

    def with_skeleton(self, skeleton: Skeleton) -> Self:
        """The same poses with another skeleton's joints, matched by name."""
        changes: dict[str, Any] = {
            name: skeletons.map_joints(array, self.skeleton, skeleton)
            for name, array in self._known(*GROUND_TRUTHS).items()
        }
        keypoints = skeletons.map_keypoints(self.keypoints, self.skeleton, skeleton)
        return dataclasses.replace(self, keypoints=keypoints, skeleton=skeleton, **changes)

    def arrays(self) -> dict[str, Any]:
        """Those of a poses file."""
        return self._known("keypoints", *GROUND_TRUTHS) | self.labels() | {"joint_names": self.skeleton.joints}

    def save(self, path: PathLike) -> None:
        write_npz(path, self.arrays())

    def _known(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}
