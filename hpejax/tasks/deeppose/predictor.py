"""A stored DeepPose model, ready to call."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Num
from PIL import Image

from hpejax.datasets import stacked
from hpejax.datasets.people import People, person_boxes
from hpejax.detection import Detector, KeypointResult, results
from hpejax.detection.results import PoseDetection
from hpejax.errors import UserError, require
from hpejax.formats.boxes import GivenBoxes, read_boxes
from hpejax.formats.media.footage import Footage, open_footage
from hpejax.options import frame_rate
from hpejax.predictors import Predictor
from hpejax.protocols import Report, Signature
from hpejax.runtime import devices
from hpejax.runtime.files import PathLike
from hpejax.runtime.progress import tracked
from hpejax.store import Model
from hpejax.structures import Boxes
from hpejax.tasks.deeppose import data, scoring
from hpejax.tasks.deeppose.canvases import Canvas, Canvases, cut, cut_on_device
from hpejax.tasks.deeppose.following import PoseTracker
from hpejax.tasks.deeppose.networks import Cascade
from hpejax.tasks.deeppose.spec import DeepPoseSpec

_PIXELS_AT_ONCE = 2**18  # In the crops of one stage, on one device.
_MARGIN_FROM_JOINTS = 1.35  # The detector has no joint at the top of the head.


class KeypointPredictor(Predictor):
    """Finds keypoints in arrays, photos and videos.

    Attributes:
        module, variables: the first stage's network, for `module.apply(variables, standardized_crops)`.
        skeleton: the joints that it gives.
    """

    def __init__(self, model: Model[Any]) -> None:
        model = model.typed(DeepPoseSpec)
        cascade = Cascade.from_spec(model.spec)
        stages = list(cascade.networks)
        super().__init__(
            model, cascade.networks["stage1"], "stage1", lambda key: {name: cascade.init(name, key) for name in stages}
        )
        self.skeleton = cascade.skeleton
        self._spec: DeepPoseSpec = model.spec
        self._cascade = cascade
        self._jitted = jax.jit(cascade.__call__)

    def _run(self, canvases: Canvas) -> Float[Array, "B stages J 3"]:
        return self._jitted(self._on_devices(), canvases)

    def __call__(
        self, images: Num[Array, "*batch H W 3"], boxes: Float[Array, "*batch 4"] | None = None
    ) -> Float[Array, "*batch J 3"]:
        """x, y and confidence, as a pure function of RGB from 0 to 255.

        Args:
            images: one for each person.
            boxes: bounding boxes with their margin, as centre x, centre y, width and height. By default the images.

        Returns:
            The keypoints of `skeleton`, in the images' pixels.
        """
        shape = jnp.shape(images)
        require(len(shape) >= 3 and shape[-1] == 3, f"`images` must have shape (..., height, width, 3), not {shape}.")
        given = Boxes.of_image((shape[-2], shape[-3])).center_size if boxes is None else boxes
        flat = jnp.broadcast_to(jnp.asarray(given, jnp.float32), (*shape[:-3], 4)).reshape(-1, 4)
        cutting = jax.vmap(functools.partial(cut_on_device, side=self._cascade.canvas_side))
        canvases = cutting(jnp.reshape(images, (-1, *shape[-3:])), flat)
        return self._run(canvases)[:, -1].reshape(*shape[:-3], -1, 3)

    def signature(self) -> Signature:
        """What `export` writes: this model's call, for images of any size."""
        return Signature(self, {"images": ("height", "width", 3), "boxes": (4,)})

    def find(
        self,
        inputs: PathLike | Sequence[PathLike] | Footage,
        *,
        boxes: GivenBoxes | None = None,
        fps: float | None = None,
    ) -> KeypointResult:
        """Finds the keypoints in files.

        Args:
            inputs: photos, folders of them, or one video.
            boxes: the people's bounding boxes, without a margin: a JSON file of COCO detections; or `Boxes` or
                (left, top, width, height), which hold for every photo or for a video's first frame; or "detector", for
                everybody whom the pretrained detector finds. Without any, one person is looked for.
            fps: makes photos the frames of a video, and replaces a video's own timestamps.

        Returns:
            The detections, whose `poses()` gives them as arrays.
        """
        footage = inputs if isinstance(inputs, Footage) else _open(inputs, fps)
        given = None
        if isinstance(boxes, str) and boxes == "detector":
            return self._redetected(Detector().find(footage))
        if boxes is not None and not (isinstance(boxes, str) and not boxes):
            given = read_boxes(boxes, footage.files, footage.count, is_video=bool(footage.fps))
        tracker = PoseTracker(self._in_boxes, self._spec.usual_confidence)
        pictures: Iterator[Any] = footage.pictures()
        if footage.count > 1:
            pictures = tracked(pictures, "keypoints", footage.count, unit="frame" if footage.fps else "photo")
        if footage.fps:
            followed = tracker.follow_one(pictures) if given is None else tracker.follow(pictures, given)
            return KeypointResult(footage, self.skeleton, list(followed))

        detections = []
        errors = []
        for number, photo in enumerate(pictures):
            if isinstance(photo, UserError):
                errors.append(photo)
            elif given is None:
                detections.append(PoseDetection(number, 0, tracker.find(photo)))
            elif number in given:
                poses = self._in_boxes(photo, given[number])
                detections += [PoseDetection(number, person, keypoints) for person, keypoints in enumerate(poses)]
        return KeypointResult(footage, self.skeleton, detections, errors)

    def _redetected(self, found: KeypointResult) -> KeypointResult:
        """This model's keypoints, for the people of another."""
        footage = found.footage
        detections = []
        for number, picture in enumerate(tracked(footage.pictures(), "keypoints", footage.count, unit="picture")):
            if (people := found.by_frame[number]) and not isinstance(picture, UserError):
                points = np.clip([person.keypoints[:, :2] for person in people], 0, picture.size)
                poses = self._in_boxes(picture, person_boxes(points, _MARGIN_FROM_JOINTS))
                detections += [person._replace(keypoints=pose) for person, pose in zip(people, poses, strict=True)]
        return KeypointResult(footage, self.skeleton, detections, found.errors)

    def _predict(
        self,
        inputs: Sequence[str],
        output: str,
        *,
        overlay: PathLike | None = None,
        boxes: GivenBoxes | None = None,
        fps: float | None = None,
    ) -> None:
        footage = _open(inputs, fps)
        nobody = "nobody was found in it. Say where they are with `boxes=`."
        results.write(footage, functools.partial(self.find, boxes=boxes), output, overlay, nobody)

    def evaluate(self, path: PathLike, /, *, split: str | None = None) -> Report:
        """The scores on a data set: by default on its test split, or on everybody if it has none."""
        source = os.fspath(path)
        return self.score(data.for_model(data.for_testing(source, split), self.skeleton, source))

    def score(self, people: People) -> Report:
        """The scores on labelled people who have the model's joints."""
        return scoring.report(self.estimates(people), people)

    def estimates(self, people: People) -> Float[np.ndarray, "N stages J 3"]:
        """x, y and confidence after each stage, from each person's bounding box."""
        return self._map(Canvases(people, self._cascade.canvas_side).batch, len(people))

    def _in_boxes(self, photo: Image.Image, boxes: Boxes) -> Float[np.ndarray, "P J 3"]:
        side = self._cascade.canvas_side
        return self._map(lambda rows: stacked([cut(photo, boxes[row], side) for row in rows]), len(boxes), 1)[:, -1]

    def _map(self, fetch: Callable[[np.ndarray], Canvas], count: int, each: int | None = None) -> np.ndarray:
        """`each` is the number of people that a device takes at once. One size of batch compiles only once."""
        first, *later = self._cascade.sizes.values()
        pixels = max([first**2, *(len(self.skeleton) * size**2 for size in later)])
        each = each or max(_PIXELS_AT_ONCE // pixels, 1)
        return devices.map_batches(
            lambda canvases: self._run(canvases._replace(keypoints=None)),
            fetch,
            count,
            per_device=each,
        )


def _open(inputs: PathLike | Sequence[PathLike], fps: float | None) -> Footage:
    return open_footage(inputs, frame_rate(fps))


make_predictor = KeypointPredictor
