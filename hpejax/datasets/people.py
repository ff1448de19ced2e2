"""People in photographs, with labelled joints."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Shaped
from PIL import Image

from hpejax import skeletons
from hpejax.formats.media.photos import read_photo
from hpejax.skeletons import Skeleton

MARGIN = 1.25  # From a person's extent to their box.
_NARROWEST = 0.5  # A box's shorter side, as a share of its longer one.
_ROWS = ("photos", "keypoints", "boxes", "split", "head_size", "image_id")


@dataclasses.dataclass(frozen=True, eq=False)
class People:
    """N people. Several may be in one photo.

    Attributes:
        photos: paths, or RGB arrays.
        keypoints: in pixels; NaN where not labelled. A joint that is hidden but labelled counts as labelled.
        boxes: centre x, centre y, width and height, with a margin round the person.
        split: "train" or "test".
        head_size: for PCKh; NaN where the data set gives none.
        coco, image_id: the annotation file and each person's image in it, for COCO's AP.
    """

    photos: Shaped[np.ndarray, " N"]
    keypoints: Float[np.ndarray, "N J 2"]
    skeleton: Skeleton
    boxes: Float[np.ndarray, "N 4"]
    split: Shaped[np.ndarray, " N"]
    head_size: Float[np.ndarray, " N"]
    image_id: Shaped[np.ndarray, " N"]
    coco: dict[str, Any] | None = None

    @classmethod
    def of(
        cls,
        photos: Sequence[Any],
        keypoints: Any,
        skeleton: Skeleton,
        boxes: Any,
        *,
        split: Any = "train",
        head_size: Any = np.nan,
        image_id: Any = None,
        coco: dict[str, Any] | None = None,
    ) -> Self:
        """Leaves out those with no labelled joint or no box. One value may stand for everybody's."""
        count = len(photos)
        people = cls(
            np.fromiter(photos, object, count),
            np.asarray(keypoints, np.float32).reshape(count, len(skeleton), 2),
            skeleton,
            np.asarray(boxes, np.float32).reshape(count, 4),
            np.broadcast_to(split, count),
            np.broadcast_to(np.float32(head_size), count),
            np.broadcast_to(np.array(image_id, object), count),
            coco,
        )
        has_box = np.isfinite(people.boxes).all(axis=1) & (people.boxes[:, 2:] > 0).all(axis=1)
        return people.select(people.labelled.any(axis=1) & has_box)

    @classmethod
    def concatenate(cls, sets: Sequence[Self]) -> Self:
        """One set with every joint of these."""
        if len(sets) == 1:
            return sets[0]
        skeleton = functools.reduce(Skeleton.joined, (people.skeleton for people in sets))
        sets = [people.with_skeleton(skeleton) for people in sets]
        rows: dict[str, Any] = {name: np.concatenate([getattr(people, name) for people in sets]) for name in _ROWS}
        return cls(skeleton=skeleton, **rows)

    def __len__(self) -> int:
        return len(self.photos)

    @property
    def labelled(self) -> Shaped[np.ndarray, "N J"]:
        return np.isfinite(self.keypoints).all(axis=-1)

    def photo(self, row: int) -> Image.Image:
        source = self.photos[row]
        return Image.fromarray(source) if isinstance(source, np.ndarray) else read_photo(source)

    def select(self, rows: Any) -> Self:
        return dataclasses.replace(self, **{name: getattr(self, name)[rows] for name in _ROWS})

    def with_skeleton(self, skeleton: Skeleton) -> Self:
        keypoints = skeletons.map_joints(self.keypoints, self.skeleton, skeleton)
        return dataclasses.replace(self, keypoints=keypoints, skeleton=skeleton)


def whole_image(size: Sequence[float]) -> Float[np.ndarray, "4"]:
    """The box of an image of this width and height."""
    return np.array([(size[0] - 1) / 2, (size[1] - 1) / 2, *size], np.float32)


def bounding_box(points: Float[np.ndarray, "*batch P 2"], margin: float = MARGIN) -> Float[np.ndarray, "*batch 4"]:
    """The box of somebody with these joints, or these corners. Points that are NaN are left out."""
    least, most = np.fmin.reduce(points, axis=-2), np.fmax.reduce(points, axis=-2)
    size = margin * (most - least)
    return np.concatenate([(least + most) / 2, np.maximum(size, _NARROWEST * size[..., ::-1])], axis=-1)
