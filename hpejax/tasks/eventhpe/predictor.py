"""A stored EventHPE model, ready to call."""

import functools
import itertools
import logging
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Num, PRNGKeyArray, PyTree

from hpejax import body as bodies
from hpejax import datasets, geometry
from hpejax.body.loading import body_reader
from hpejax.datasets.recordings import letterbox
from hpejax.errors import require
from hpejax.formats import Recording
from hpejax.formats.sizes import Sizes, parse_size
from hpejax.options import check_focal
from hpejax.predictors import Predictor
from hpejax.protocols import Report, Signature
from hpejax.runtime.files import PathLike
from hpejax.runtime.progress import tracked
from hpejax.skeletons.body_trees import SMPL
from hpejax.store import Model
from hpejax.structures import Camera
from hpejax.tasks.eventhpe import data, outputs, scoring, sources
from hpejax.tasks.eventhpe.networks import EventNetworks, StartState
from hpejax.tasks.eventhpe.outputs import EventStep, EventTrack
from hpejax.tasks.eventhpe.spec import EventHPESpec
from hpejax.tasks.eventhpe.starting import read_start

_log = logging.getLogger(__name__)

_MAX_STEPS = 10**6


class TrackedBody(NamedTuple):
    """The body after each step, in the camera's axes, and the flow over each step."""

    pose: Float[Array, "*batch T 24 3"]
    translation: Float[Array, "*batch T 3"]
    flow: Float[Array, "*batch T H W 2"]


class EventPredictor(Predictor):
    """Tracks a body through events. A model trained on a recording alone gives only flow.

    Attributes:
        module, variables: ShapeNet, or else FlowNet.
        framing: turns events into the frames that it takes.
    """

    def __init__(self, model: Model) -> None:
        model = model.typed(EventHPESpec)
        networks = EventNetworks.from_spec(model.spec)
        self._tracks_bodies = "shape" in model.variables

        def init(key: PRNGKeyArray) -> dict[str, PyTree]:
            names = ("flow", "shape") if self._tracks_bodies else ("flow",)
            return {name: networks.init(name, key) for name in names}

        if self._tracks_bodies:
            super().__init__(model, networks.shape, "shape", init)
        else:
            super().__init__(model, networks.flow, "flow", init)
        self._spec: EventHPESpec = model.spec
        self._networks = networks
        self.framing = datasets.Framing(self._networks.bins, self._networks.polarity)
        self._flows = jax.jit(self._networks.flows)
        self._body = body_reader(SMPL, model.spec.body, model.local_paths.get("body"))

    def __call__(
        self,
        events: Num[Array, "*batch T S S M"],
        pose: Float[Array, "*batch 24 3"],
        shape: Float[Array, "*batch K"],
        translation: Float[Array, "*batch 3"],
        *,
        body: PathLike | None = None,
    ) -> TrackedBody:
        """A pure function of event frames of the model's size and field of view, and of the body before them."""
        require(self._tracks_bodies, "This model has only a FlowNet: use its `flow`.")
        side = self._spec.events.size
        batch = events.shape[:-4]
        require(
            events.ndim >= 4 and events.shape[-3:] == (side, side, self.framing.bins),
            f"`events` must have shape (..., steps, {side}, {side}, {self.framing.bins}), not {events.shape}.",
        )
        camera = jnp.full(batch, side * self._spec.focal_per_side), jnp.full((*batch, 2), (side - 1) / 2)
        inputs = events, StartState(pose, translation, shape, *camera)
        rows = jax.tree.map(lambda array: jnp.reshape(array, (-1, *array.shape[len(batch) :])), inputs)
        result = _track_clips(self._networks, self._on_devices(), self._body(body), *rows)
        return jax.tree.map(lambda array: array.reshape(*batch, *array.shape[1:]), result)

    def flow(self, events: Num[Array, "*batch H W M"]) -> Float[Array, "*batch H W 2"]:
        """The optical flow over each frame of events, of any size, in its pixels."""
        return self._flows(self._on_devices(), events)

    def signature(self, *, body: PathLike | None = None, image_size: Sizes | None = None) -> Signature:
        steps = self._spec.events.steps
        side = self._spec.events.size
        bins = self._spec.events.bins
        if self._tracks_bodies:
            require(
                not parse_size(image_size),
                f"This model takes event frames of {side}x{side}, so leave out `image_size=`.",
            )
            start = {"pose": (24, 3), "shape": (10,), "translation": (3,)}
            return Signature(functools.partial(self, body=body), {"events": (steps, side, side, bins), **start})
        require(not body, "This model has only a FlowNet, so leave out `body=`.")
        width, height = parse_size(image_size) or (side, side)
        require(width, "This FlowNet takes a sensor's own pixels. Give their number as `image_size=WIDTHxHEIGHT`.")
        return Signature(self.flow, {"events": (height, width, bins)})

    def track(
        self,
        source: PathLike,
        *,
        start: PathLike | None = None,
        focal: float | None = None,
        body: PathLike | None = None,
        skeleton: str | None = None,
        **reading: Any,
    ) -> EventTrack:
        """Tracks a body through a recording, or without `start` gives only its flow.

        Args:
            source: an event file, or a video to simulate events from.
            start: a motion file in the camera's axes, or a keypoint file, with the first frame's pose.
            focal: in the sensor's pixels. By default that of the training data's field of view.
            body: a SMPL file or an open body's name. By default the one that the model was trained with.
            skeleton: for a keypoint file that does not name its joints.
            reading: `image_size` and `time_unit`, as in `formats.read_events`.

        Returns:
            The track, whose `steps` are computed as they are read. Its `to_motion()` gives the joints.
        """
        require(not start or self._tracks_bodies, "This model has only a FlowNet, so leave out `start=`.")
        check_focal(focal)
        require(
            start or not (focal or body or skeleton),
            "`focal=`, `body=` and `skeleton=` are for tracking from `start=`.",
        )
        recording = datasets.open_recording(source, **reading)
        step = round(1e6 * self._spec.events.step_seconds)
        first = recording.first if recording.first_frame is None else recording.first_frame.t
        edges = range(first, recording.last + step // 2, step)
        require(
            1 < len(edges) <= _MAX_STEPS,
            f"{source}: it lasts {(recording.last - first) / 1e6:.3g} s, but must last from one to {_MAX_STEPS:,} of "
            f"this model's steps of {step / 1e6:.3g} s. If that is not its length, give `time_unit=`.",
        )
        camera = Camera(recording.size, focal or self._spec.focal_per_side * max(recording.size))
        if not start:
            return EventTrack(self._steps(recording, edges, None, None), edges, camera, None, None)
        if not focal:
            _log.info("Taking the focal length as %.0f pixels. If you know it, give `focal=`.", camera.focal)
        model = self._body(body)
        known = read_start(start, model, camera, skeleton)
        return EventTrack(self._steps(recording, edges, model, known), edges, camera, model, known)

    def _predict(self, inputs: Sequence[str], output: str, **options: Any) -> None:
        require(len(inputs) == 1, "EventHPE takes one recording: give `inputs=` once.")
        save = outputs.writer(output, bodies=bool(options.get("start")), can_track=self._tracks_bodies)
        track = self.track(inputs[0], **options)
        save(track._replace(steps=tracked(track.steps, "predict", len(track.edges) - 1, unit="step")), output)

    def evaluate(
        self,
        path: str,
        /,
        *,
        subjects: Sequence[str] = (),
        body: PathLike | None = None,
        start: str = "",
        start_body: str | None = None,
        **reading: Any,
    ) -> Report:
        """Scores on MMHPSD, on renders of a motion file, or on a recording's grey frames."""
        data.check_start(start, path)
        is_recording = data.kind_of(path) == "recording"
        require(start or not start_body, "`start_body=` is for the estimates that `start=` names.")
        require(not is_recording or not (subjects or body), f"{path}: a recording has no `subjects=`, and no `body=`.")
        require(
            is_recording or not any(reading.values()), f"{path}: `image_size=` and `time_unit=` are for recordings."
        )
        events = self._spec.events
        if is_recording:
            pairs = sources.of_recording(datasets.open_recording(path, **reading), events)
            return scoring.report(self._networks, self._on_devices(), None, pairs)
        require(events.size, f"{path}: this FlowNet is scored on recordings.")
        scored = scoring.ScoredBodies.of(self._body(body), start, start_body)
        test = self._spec.test
        examples = data.for_testing(path, subjects or test.subjects, test.clips, scored.true, events, start)
        return scoring.report(self._networks, self._on_devices(), scored, examples)

    def _steps(
        self, recording: Recording, edges: range, body: bodies.Body | None, start: StartState | None
    ) -> Iterator[EventStep]:
        """ShapeClips as long as those of training follow one another, each from where the last one ended."""
        frames = self.framing.frames(recording, edges)
        count = self._spec.events.steps
        side = self._spec.events.size
        if start is None:
            # Flow is in the sensor's pixels, whatever size FlowNet was trained at.
            for frame in frames:
                yield EventStep(
                    np.asarray(frame.sum(axis=-1)), _invert_letterbox(self.flow(letterbox(frame, side)), recording.size)
                )
            return
        start = start._replace(focal=start.focal * side / max(recording.size), center=np.full(2, (side - 1) / 2))
        while clip := [(frame.sum(axis=-1), letterbox(frame, side)) for frame in itertools.islice(frames, count)]:
            events = np.pad(np.stack([boxed for _, boxed in clip]), [(0, count - len(clip)), (0, 0), (0, 0), (0, 0)])
            inputs = jax.tree.map(lambda array: np.asarray(array, np.float32)[None], (events, start))
            pose, translation, _ = jax.device_get(_track_clips(self._networks, self._on_devices(), body, *inputs))
            for index, (sums, _) in enumerate(clip):
                yield EventStep(np.asarray(sums), None, pose[0, index], translation[0, index])
            start = start._replace(pose=pose[0, -1], translation=translation[0, -1])


@jax.jit(static_argnums=0)
def _track_clips(
    networks: EventNetworks, variables: PyTree, body: bodies.Body, events: Num[Array, "B T S S M"], start: StartState
) -> TrackedBody:
    flow = networks.flows(variables, events)
    rotations, translation = networks.track(variables, body, networks.shrunk(events, flow), start)
    return TrackedBody(geometry.axis_angle_from_rotation(rotations), translation, flow)


@jax.jit(static_argnums=1)
def _invert_letterbox(flow: Float[Array, "h w 2"], size: tuple[int, int]) -> Float[Array, "H W 2"]:
    """Undoes `letterbox` for a sensor of this width and height."""
    scale = max(size) / max(flow.shape[:2])
    sides = jnp.array(size[::-1])
    shift = (sides - scale * jnp.array(flow.shape[:2])) / 2
    return scale * jax.image.scale_and_translate(flow, (*size[::-1], 2), (0, 1), jnp.full(2, scale), shift, "linear")


make_predictor = EventPredictor
