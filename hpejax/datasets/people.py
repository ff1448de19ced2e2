"""People in photographs, with labelled joints."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from etils import epath
from jaxtyping import Bool, Float, Shaped, UInt8
from numpy.typing import ArrayLike
from PIL import Image

from hpejax import skeletons
from hpejax.formats.media.photos import read_photo
from hpejax.skeletons import Skeleton
from hpejax.structures.boxes import PERSON_MARGIN, PERSON_MIN_ASPECT, Boxes

_ROWS = ("photos", "keypoints", "split", "head_size", "image_id")


@dataclasses.dataclass(frozen=True, eq=False)
class People:
    """N people. Several may be in one photo.

    Attributes:
        photos: paths, or RGB arrays.
        keypoints: in pixels; NaN where not labelled. A joint that is hidden but labelled counts as labelled.
        boxes: bounding boxes, with a margin around the person.
        split: "train" or "test".
        head_size: for PCKh; NaN where the data set gives none.
        coco, image_id: the annotation file and each person's image in it, for COCO's AP.
    """

    photos: Shaped[np.ndarray, " N"]
    keypoints: Float[np.ndarray, "N J 2"]
    skeleton: Skeleton
    boxes: Boxes
    split: Shaped[np.ndarray, " N"]
    head_size: Float[np.ndarray, " N"]
    image_id: Shaped[np.ndarray, " N"]
    coco: dict[str, Any] | None = None

    @classmethod
    def of(
        cls,
        photos: Sequence[epath.Path | UInt8[np.ndarray, "H W 3"]],
        keypoints: Float[np.ndarray, "N J 2"],
        skeleton: Skeleton,
        boxes: Boxes,
        *,
        split: ArrayLike = "train",
        head_size: ArrayLike = np.nan,
        image_id: Sequence[int | str] | None = None,
        coco: dict[str, Any] | None = None,
    ) -> Self:
        """Leaves out those with no labelled joint or no box. One value may stand for everybody's."""
        count = len(photos)
        people = cls(
            np.fromiter(photos, object, count),
            np.asarray(keypoints, np.float32).reshape(count, len(skeleton), 2),
            skeleton,
            boxes,
            np.broadcast_to(split, count),
            np.broadcast_to(np.asarray(head_size, np.float32), count),
            np.broadcast_to(np.array(image_id, object), count),
            coco,
        )
        has_box = np.isfinite(boxes.corners).all(axis=1) & (boxes.size > 0).all(axis=1)
        return people.select(people.labelled.any(axis=1) & has_box)

    @classmethod
    def concatenate(cls, sets: Sequence[Self]) -> Self:
        """One set with every joint of these."""
        if len(sets) == 1:
            return sets[0]
        skeleton = functools.reduce(Skeleton.joined, (people.skeleton for people in sets))
        sets = [people.with_skeleton(skeleton) for people in sets]
        rows: dict[str, Any] = {name: np.concatenate([getattr(people, name) for people in sets]) for name in _ROWS}
        boxes = Boxes(np.concatenate([people.boxes.corners for people in sets]))
        return cls(skeleton=skeleton, boxes=boxes, **rows)

    def __len__(self) -> int:
        return len(self.photos)

    @property
    def labelled(self) -> Bool[np.ndarray, "N J"]:
        """Which joints have ground truth."""
        return np.isfinite(self.keypoints).all(axis=-1)

    def photo(self, row: int) -> Image.Image:
        """The photo of one person, in RGB."""
        source = self.photos[row]
        return Image.fromarray(source) if isinstance(source, np.ndarray) else read_photo(source)

    def select(self, rows: ArrayLike | slice) -> Self:
        """The people of a mask, indices or a slice."""
        return dataclasses.replace(self, boxes=self.boxes[rows], **{name: getattr(self, name)[rows] for name in _ROWS})

    def with_skeleton(self, skeleton: Skeleton) -> Self:
        """The same people with another skeleton's joints, matched by name."""
        keypoints = skeletons.map_joints(self.keypoints, self.skeleton, skeleton)
        return dataclasses.replace(self, keypoints=keypoints, skeleton=skeleton)


def person_boxes(points: Float[np.ndarray, "*batch P 2"], margin: float = PERSON_MARGIN) -> Boxes:
    """The bounding boxes, with a margin, of people with these joints or corners. Points that are NaN are left out.

    Example:
        >>> person_boxes(np.array([[10.0, 0.0], [20.0, 80.0], [np.nan, np.nan]])).center_size
        array([ 15.,  40.,  50., 100.])
    """
    # In float64, corners hold a float32 centre and size without rounding them.
    tight = Boxes.from_center_size(Boxes.around(points).center_size.astype(float))
    return tight.padded(margin, PERSON_MIN_ASPECT)
