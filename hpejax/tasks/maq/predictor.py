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
from hpejax.body.loading import body_reader
from hpejax.datasets import stacked
from hpejax.errors import require
from hpejax.formats.media.footage import Footage, open_footage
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
from hpejax.tasks.maq.clips import BodyLabels, Intrinsics, LabelledVideo, VideoClip, default_camera, letterboxed
from hpejax.tasks.maq.networks import Candidates, QueryNetwork
from hpejax.tasks.maq.smpl_protocol import SmplProtocol
from hpejax.tasks.maq.spec import MaQSpec
from hpejax.tasks.maq.tracking import Sightings, track

_log = logging.getLogger(__name__)

FrameRate = float | Sequence[float | str]


class MotionPredictor(Predictor):
    """Captures everybody in arrays and videos.

    Attributes:
        module, variables: the network, for `module.apply(variables, standardized_clips)`.
        size, frames: the width and height of its frames, and how many make a window.
    """

    def __init__(self, model: Model) -> None:
        model = model.typed(MaQSpec)
        network = QueryNetwork.from_spec(model.spec)
        super().__init__(model, network.module, "queries", lambda key: {"queries": network.init(key)})
        self.size = network.size
        self.frames = network.frames
        self._spec: MaQSpec = model.spec
        self._jitted = jax.jit(network.__call__)
        self._body = body_reader(SMPLX, model.spec.body, model.local_paths.get("body"))

    def _run(self, body: bodies.Body, clips: VideoClip) -> Candidates:
        return self._jitted(self._on_devices(), body, clips)

    def __call__(
        self,
        clips: Num[Array, "*batch T H W 3"],
        focal: Float[Array, "*#batch"] | float | None = None,
        *,
        body: PathLike | None = None,
    ) -> Candidates:
        """Every query's person, unfiltered, as a pure function of RGB frames from 0 to 255 of the network's `size`."""
        shape = jnp.shape(clips)
        width, height = self.size
        require(
            len(shape) >= 4 and shape[-3:] == (height, width, 3),
            f"`clips` must have shape (..., frames, {height}, {width}, 3), not {shape}.",
        )
        focals = jnp.asarray(default_camera(self.size).focal if focal is None else focal, jnp.float32)[..., None]
        focals = jnp.broadcast_to(focals, shape[:-3]).reshape(-1, shape[-4])
        intrinsics = Intrinsics(focals, jnp.broadcast_to(Camera(self.size, 0).center, (*focals.shape, 2)))
        found = self._run(self._body(body), VideoClip(jnp.reshape(clips, (-1, *shape[-4:])), intrinsics))
        return jax.tree.map(lambda x: x.reshape(*shape[:-4], *x.shape[1:]), found)

    def signature(self, *, body: PathLike | None = None) -> Signature:
        return Signature(functools.partial(self, body=body), {"clips": (self.frames, *self.size[::-1], 3), "focal": ()})

    def capture(
        self,
        inputs: PathLike | Sequence[PathLike] | Footage,
        *,
        body: PathLike | None = None,
        focal: float | None = None,
        fps: FrameRate = (),
        threshold: float | None = None,
    ) -> outputs.VideoCapture:
        """Tracks everybody in a video, or in a folder of its frames.

        Args:
            body: a SMPL-X file or an open body's name. By default the one that the model was trained with.
            focal: in the video's pixels. By default 1.15 times its longer side.
            fps: needed for a folder. It replaces a video's own timestamps.
            threshold: the confidence from which a query counts as a person.

        Returns:
            Each person's body in each frame that shows them. Its `to_motion()` gives their joints.
        """
        check_focal(focal)
        footage = inputs if isinstance(inputs, Footage) else _opened(inputs, fps)
        model = self._body(body)
        first: Any = next(footage.pictures())
        letterbox = letterboxed(first, self.size)[1]
        camera = Camera(first.size, focal) if focal else default_camera(first.size)
        intrinsics = letterbox.intrinsics(Intrinsics(camera.focal, camera.center))

        def frames() -> Iterator[VideoClip]:
            pictures: Iterator[Any] = tracked(footage.pictures(), "motion", footage.count, unit="frame")
            for number, picture in enumerate(pictures):
                name = footage.files[number] if footage.files else f"Frame {number}"
                require(picture.size == first.size, f"{name} has another size than the first. Give one video's frames.")
                yield VideoClip(letterboxed(picture, self.size)[0], intrinsics)

        assert footage.fps
        seen = self._track(frames(), model, footage.fps, threshold)
        corners = np.clip(letterbox.invert(seen.found.boxes.reshape(-1, 2, 2)), -0.5, np.subtract(first.size, 0.5))
        found = seen.found._replace(boxes=corners.reshape(-1, 4), keypoints=letterbox.invert(seen.found.keypoints))
        return outputs.VideoCapture(footage, camera, model, seen._replace(found=found))

    def _predict(
        self, inputs: Sequence[str], output: str, *, overlay: str | None = None, fps: FrameRate = (), **options: Any
    ) -> None:
        footage = _opened(inputs, fps)
        writers = {output: outputs.writer(output, footage)}
        if overlay:
            writers[overlay] = outputs.overlay_writer(overlay, footage)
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
        body: PathLike | None = None,
        split: str | None = None,
        subjects: Sequence[object] | None = None,
        smpl: str | None = None,
        smplx_to_smpl: str | None = None,
        joint_regressor: str | None = None,
        **options: Any,
    ) -> Report:
        """Scores on BEDLAM, 3DPW, Dyna3DPW or renders of motion. 3DPW's files are by default those of the run."""
        data.check_options(path, split=split, subjects=subjects, smpl=smpl)
        model = self._body(body)
        run_paths = self._model.local_paths
        subjects = self._spec.test.subjects if subjects is None else subjects
        smpl = smpl or run_paths.get("data.smpl", "")
        tests = data.for_testing(path, split or "test", subjects, self._spec.test.clips, model, smpl, self._spec.video)
        if tests[""][0].mesh:
            smplx_to_smpl = smplx_to_smpl or run_paths.get("data.smplx_to_smpl")
            joint_regressor = joint_regressor or run_paths.get("data.joint_regressor")
            if not (smplx_to_smpl or joint_regressor):
                _log.warning("Scoring 22 joints. To score as papers do, give `smplx_to_smpl=` and `joint_regressor=`.")
        protocol = SmplProtocol.read(smplx_to_smpl, joint_regressor, model, tests[""])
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
            results = hosts.distributed_map(
                functools.partial(self._track_take, body, threshold), takes, job="score", unit="take"
            )
            outcomes = [scoring.Outcome.of(take, *found) for take, found in zip(takes, results, strict=True)]
            scores |= {prefix + key: value for key, value in scoring.tracking(outcomes, iou).items()}
            if not prefix:
                scores |= scoring.pose_errors(outcomes, body, iou, protocol)
        return Report(scores, {"tracks": functools.partial(scoring.sheet, outcomes, body)})

    def _track_take(
        self, body: bodies.Body, threshold: float | None, take: LabelledVideo
    ) -> tuple[Sightings, BodyLabels]:
        labels = []

        def frames() -> Iterator[VideoClip]:
            for start in range(0, take.frames, self.frames):
                clip = take.clip(np.minimum(start + np.arange(self.frames), take.frames - 1))
                for row in range(min(self.frames, take.frames - start)):
                    frame = jax.tree.map(operator.itemgetter(row), clip)
                    labels.append(frame.labels)
                    yield frame._replace(labels=None)

        seen = self._track(frames(), body, take.fps, threshold)
        return seen, stacked(labels)

    def _track(self, frames: Iterator[VideoClip], body: bodies.Body, fps: float, threshold: float | None) -> Sightings:
        threshold = self._spec.threshold if threshold is None else threshold
        require(0 <= threshold <= 1, f"`threshold=` must be from 0 to 1, not {threshold:g}.")

        def detect(window: list[VideoClip]) -> Candidates:
            found = self._run(body, stacked([stacked(window)]))
            return Candidates(*(field[0] for field in jax.device_get(found)))

        return track(frames, detect, self.frames, fps, threshold)


def _opened(inputs: PathLike | Sequence[PathLike], fps: FrameRate) -> Footage:
    footage = open_footage(inputs, frame_rate(fps))
    require(footage.fps, f"{one_or_many(inputs)[0]}: give a video, or a folder of its frames with `fps=`.")
    return footage


make_predictor = MotionPredictor
