"""A stored DeepPose model, ready to call."""

import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Num
from PIL import Image

from hpejax.datasets import stacked
from hpejax.datasets.footage import Footage, open_footage
from hpejax.datasets.people import People, whole_image
from hpejax.errors import UserError, require
from hpejax.formats.boxes import read_boxes
from hpejax.options import frame_rate
from hpejax.predictors import Predictor
from hpejax.protocols import Report, Signature
from hpejax.runtime import devices
from hpejax.runtime.files import PathLike
from hpejax.runtime.progress import tracked
from hpejax.store import Model
from hpejax.tasks.deeppose import data, outputs, scoring
from hpejax.tasks.deeppose.canvases import Canvas, Canvases, cut, cut_on_device
from hpejax.tasks.deeppose.following import Boxes, Follower, Sighting
from hpejax.tasks.deeppose.networks import Cascade

_log = logging.getLogger(__name__)

_PIXELS_AT_ONCE = 2**18  # In the crops of one stage, on one device.


class KeypointPredictor(Predictor):
    """Finds keypoints in arrays, photos and videos.

    Attributes:
        module, variables: the first stage's network, for `module.apply(variables, standardized_crops)`.
        skeleton: the joints that it gives.
    """

    def __init__(self, model: Model) -> None:
        cascade = Cascade.from_spec(model.spec)
        stages = list(cascade.networks)
        super().__init__(
            model, cascade.networks["stage1"], "stage1", lambda key: {name: cascade.init(name, key) for name in stages}
        )
        self.skeleton = cascade.skeleton
        self._spec = model.spec
        self._cascade = cascade
        self._jitted = jax.jit(cascade.__call__)

    def _run(self, canvases: Canvas) -> Float[Array, "B stages J 3"]:
        return self._jitted(self._on_devices(), canvases)

    def __call__(
        self, images: Num[Array, "*batch H W 3"], boxes: Float[Array, "*batch 4"] | None = None
    ) -> Float[Array, "*batch J 3"]:
        """x, y and confidence, as a pure function of RGB from 0 to 255.

        A box is (centre x, centre y, width, height) with its margin, and by default the whole image.
        """
        shape = jnp.shape(images)
        require(len(shape) >= 3 and shape[-1] == 3, f"`images` must have shape (..., height, width, 3), not {shape}.")
        given = whole_image(shape[-2:-4:-1]) if boxes is None else boxes
        flat = jnp.broadcast_to(jnp.asarray(given, jnp.float32), (*shape[:-3], 4)).reshape(-1, 4)
        cutting = jax.vmap(functools.partial(cut_on_device, side=self._cascade.canvas_side))
        canvases = cutting(jnp.reshape(images, (-1, *shape[-3:])), flat)
        return self._run(canvases)[:, -1].reshape(*shape[:-3], -1, 3)

    def signature(self) -> Signature:
        return Signature(self, {"images": ("height", "width", 3), "boxes": (4,)})

    def find(
        self, inputs: PathLike | Sequence[PathLike] | Footage, *, boxes: str | None = None, fps: Any = ()
    ) -> outputs.Found:
        """The keypoints in photos, folders of them, or a video. The options are those of `predict`."""
        footage = inputs if isinstance(inputs, Footage) else open_footage(inputs, frame_rate(fps))
        given = read_boxes(boxes, footage.files, footage.count, is_video=bool(footage.fps)) if boxes else None
        follower = Follower(self._in_boxes, self._spec["usual_confidence"])
        pictures: Iterator[Any] = footage.pictures()
        if footage.count > 1:
            pictures = tracked(pictures, "keypoints", footage.count, unit="frame" if footage.fps else "photo")
        if footage.fps:
            seen = follower.follow_one(pictures) if given is None else follower.follow(pictures, given)
            return outputs.Found(footage, self.skeleton, list(seen))

        sightings, faults = [], []
        for number, photo in enumerate(pictures):
            if isinstance(photo, UserError):
                faults.append(photo)
            elif given is None:
                sightings.append(Sighting(number, 0, follower.find(photo)))
            elif number in given:
                sightings += [Sighting(number, *row) for row in enumerate(self._in_boxes(photo, given[number]))]
        return outputs.Found(footage, self.skeleton, sightings, faults)

    def _predict(
        self, inputs: Sequence[str], output: str, *, overlay: str | None = None, boxes: str | None = None, fps: Any = ()
    ) -> None:
        footage = open_footage(inputs, frame_rate(fps))
        writers = {output: outputs.writer(output, footage)}
        writers |= {overlay: outputs.overlay_writer(overlay, footage)} if overlay else {}
        found = self.find(footage, boxes=boxes)
        unread = f"{found.faults[0]}" if found.faults else ""
        require(found.sightings, unread or f"{inputs[0]}: nobody was found in it. Say where they are with `boxes=`.")
        for path, save in writers.items():
            save(found, path)
        shown = len({sighting.frame for sighting in found.sightings})
        _log.info("Wrote %s: somebody is in %d of %d pictures.", " and ".join(writers), shown, footage.count)
        for fault in found.faults[1:]:
            _log.warning("Left out %s", fault)
        require(not found.faults, f"{unread} The readable photos have been written.")

    def evaluate(self, path: str, /, *, split: str | None = None) -> Report:
        return self.score(data.for_model(data.for_testing(path, split), self.skeleton, path))

    def score(self, people: People) -> Report:
        return scoring.report(self.estimates(people), people)

    def estimates(self, people: People) -> Float[np.ndarray, "N stages J 3"]:
        """After each stage, from each person's box."""
        return self._map(Canvases(people, self._cascade.canvas_side).batch, len(people))

    def _in_boxes(self, photo: Image.Image, boxes: Boxes) -> Float[np.ndarray, "P J 3"]:
        side = self._cascade.canvas_side
        return self._map(lambda rows: stacked([cut(photo, boxes[row], side) for row in rows]), len(boxes), 1)[:, -1]

    def _map(self, fetch: Callable[[np.ndarray], Canvas], count: int, each: int | None = None) -> np.ndarray:
        """`each` is the number of people that a device takes at once. One size of batch compiles only once."""
        first, *later = self._cascade.sizes.values()
        each = each or max(_PIXELS_AT_ONCE // max([first**2, *(len(self.skeleton) * size**2 for size in later)]), 1)
        return devices.map_batches(
            lambda canvases: self._run(canvases._replace(keypoints=None)),
            fetch,
            count,
            per_device=each,
        )


make_predictor = KeypointPredictor
