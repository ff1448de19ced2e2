"""A stored MaQ model, ready to call."""

import functools
import logging
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Num

from hpejax import body as bodies
from hpejax.body.loading import by_name
from hpejax.datasets import stacked
from hpejax.datasets.footage import Footage, open_footage
from hpejax.errors import require
from hpejax.options import check_focal, frame_rate
from hpejax.predictors import Predictor
from hpejax.protocols import Report, Signature
from hpejax.runtime import hosts
from hpejax.runtime.files import PathLike, one_or_many
from hpejax.runtime.progress import tracked
from hpejax.skeletons.body_trees import SMPLX
from hpejax.store import Model
from hpejax.structures import Camera
from hpejax.tasks.maq import data, outputs, scoring
from hpejax.tasks.maq.clips import Clip, Labels, Lens, Take, letterboxed, usual_camera
from hpejax.tasks.maq.networks import Candidates, Network
from hpejax.tasks.maq.smpl_protocol import SmplProtocol
from hpejax.tasks.maq.tracking import Sightings, track

_log = logging.getLogger(__name__)


class MotionPredictor(Predictor):
    """Captures everybody in arrays and videos.

    Attributes:
        module, variables: the network, for `module.apply(variables, standardized_clips)`.
        size, frames: the width and height of its frames, and how many make a window.
    """

    def __init__(self, model: Model) -> None:
        network = Network.from_spec(model.spec)
        super().__init__(model, network.module, "queries", lambda key: {"queries": network.init(key)})
        self.size = network.size
        self.frames = network.frames
        self._spec = model.spec
        self._jitted = jax.jit(network.__call__)
        self._body = by_name(SMPLX, model.spec["body"])

    def _run(self, body: bodies.Body, clips: Clip) -> Candidates:
        return self._jitted(self._on_devices(), body, clips)

    def __call__(
        self,
        clips: Num[Array, "*batch T H W 3"],
        focal: Float[Array, "*#batch"] | float | None = None,
        *,
        body: str | None = None,
    ) -> Candidates:
        """Every query's person, unfiltered, as a pure function of RGB frames from 0 to 255 of the network's `size`."""
        shape, (width, height) = jnp.shape(clips), self.size
        require(
            len(shape) >= 4 and shape[-3:] == (height, width, 3),
            f"`clips` must have shape (..., frames, {height}, {width}, 3), not {shape}.",
        )
        focals = jnp.asarray(usual_camera(self.size).focal if focal is None else focal, jnp.float32)[..., None]
        focals = jnp.broadcast_to(focals, shape[:-3]).reshape(-1, shape[-4])
        lens = Lens(focals, jnp.broadcast_to(Camera(self.size, 0).center, (*focals.shape, 2)))
        found = self._run(self._body(body), Clip(jnp.reshape(clips, (-1, *shape[-4:])), lens))
        return jax.tree.map(lambda x: x.reshape(*shape[:-4], *x.shape[1:]), found)

    def signature(self, *, body: str | None = None) -> Signature:
        return Signature(functools.partial(self, body=body), {"clips": (self.frames, *self.size[::-1], 3), "focal": ()})

    def capture(
        self,
        inputs: PathLike | Sequence[PathLike] | Footage,
        *,
        body: str | None = None,
        focal: float | None = None,
        fps: Any = (),
        threshold: float | None = None,
    ) -> outputs.Capture:
        """Everybody in a video, or in a folder of its frames. The options are those of `predict`."""
        check_focal(focal)
        footage, model = inputs if isinstance(inputs, Footage) else _opened(inputs, fps), self._body(body)
        first: Any = next(footage.pictures())
        usual, placing = usual_camera(first.size), letterboxed(first, self.size)[1]
        camera = usual._replace(focal=focal or usual.focal)
        lens = placing.lens(Lens(camera.focal, camera.center))

        def frames() -> Iterator[Clip]:
            pictures: Iterator[Any] = tracked(footage.pictures(), "motion", footage.count, unit="frame")
            for number, picture in enumerate(pictures):
                name = footage.files[number] if footage.files else f"Frame {number}"
                require(picture.size == first.size, f"{name} has another size than the first. Give one video's frames.")
                yield Clip(letterboxed(picture, self.size)[0], lens)

        assert footage.fps
        seen = self._track(frames(), model, footage.fps, threshold)
        corners = np.clip(placing.undone(seen.found.boxes.reshape(-1, 2, 2)), -0.5, np.subtract(first.size, 0.5))
        found = seen.found._replace(boxes=corners.reshape(-1, 4), keypoints=placing.undone(seen.found.keypoints))
        return outputs.Capture(footage, camera, model, seen._replace(found=found))

    def _predict(
        self, inputs: Sequence[str], output: str, *, overlay: str | None = None, fps: Any = (), **options: Any
    ) -> None:
        footage = _opened(inputs, fps)
        writers = {output: outputs.writer(output, footage)}
        writers |= {overlay: outputs.overlay_writer(overlay, footage)} if overlay else {}
        capture = self.capture(footage, **options)
        for path, save in writers.items():
            save(capture, path)
        shown = len(np.unique(capture.seen.frame))
        _log.info(
            "Wrote %s: %d people, in %d of %d frames.", " and ".join(writers), capture.people, shown, footage.count
        )

    def evaluate(
        self,
        path: str,
        /,
        *,
        body: str | None = None,
        split: str | None = None,
        subjects: Sequence[object] | None = None,
        smpl: str | None = None,
        smplx_to_smpl: str | None = None,
        joint_regressor: str | None = None,
        **options: Any,
    ) -> Report:
        model, usual = self._body(body), self._spec["test"]
        data.check_options(path, split=split, subjects=subjects, smpl=smpl)
        subjects = usual["subjects"] if subjects is None else subjects
        tests = data.for_testing(
            path, split or "test", subjects, usual["clips"], model, smpl or usual["smpl"], self._spec["video"]
        )
        kept = usual["protocol"] if tests[""][0].mesh else ("", "")
        protocol = SmplProtocol.read(smplx_to_smpl or kept[0], joint_regressor or kept[1], model, tests[""])
        return self.score(tests, model, protocol, **options)

    def score(
        self,
        tests: data.Tests,
        body: bodies.Body,
        protocol: SmplProtocol | None,
        *,
        iou: float = 0.5,
        threshold: float | None = None,
    ) -> Report:
        """Each take goes through the tracker as a video would."""
        require(0 < iou <= 1, f"`iou=` must be above 0 and at most 1, not {iou:g}.")
        scores = {"iou": iou}
        for prefix, takes in tests.items():
            followed = hosts.distributed_map(
                functools.partial(self._follow, body, threshold), takes, job="score", unit="take"
            )
            outcomes = [scoring.Outcome.of(take, *found) for take, found in zip(takes, followed, strict=True)]
            scores |= {prefix + key: value for key, value in scoring.tracking(outcomes, iou).items()}
            scores |= {} if prefix else scoring.pose_errors(outcomes, body, iou, protocol)
        return Report(scores, {"tracks": functools.partial(scoring.sheet, outcomes, body)})

    def _follow(self, body: bodies.Body, threshold: float | None, take: Take) -> tuple[Sightings, Labels]:
        labels = []

        def frames() -> Iterator[Clip]:
            for start in range(0, take.frames, self.frames):
                clip = take.clip(np.minimum(start + np.arange(self.frames), take.frames - 1))
                for row in range(min(self.frames, take.frames - start)):
                    frame = jax.tree.map(operator.itemgetter(row), clip)
                    labels.append(frame.labels)
                    yield frame._replace(labels=None)

        seen = self._track(frames(), body, take.fps, threshold)
        return seen, stacked(labels)

    def _track(self, frames: Iterator[Clip], body: bodies.Body, fps: float, threshold: float | None) -> Sightings:
        threshold = self._spec["threshold"] if threshold is None else threshold
        require(0 <= threshold <= 1, f"`threshold=` must be from 0 to 1, not {threshold:g}.")

        def detect(window: list[Clip]) -> Candidates:
            found = self._run(body, stacked([stacked(window)]))
            return Candidates(*(field[0] for field in jax.device_get(found)))

        return track(frames, detect, self.frames, fps, threshold)


def _opened(inputs: PathLike | Sequence[PathLike], fps: Any) -> Footage:
    footage = open_footage(inputs, frame_rate(fps))
    require(footage.fps, f"{one_or_many(inputs)[0]}: give a video, or a folder of its frames with `fps=`.")
    return footage


make_predictor = MotionPredictor
