"""A stored EventHPE model, ready to call."""

import functools
import itertools
import logging
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Num, PyTree

from hpejax import body as bodies
from hpejax import datasets, geometry
from hpejax.body.loading import by_name
from hpejax.datasets.recordings import letterbox
from hpejax.errors import require
from hpejax.formats import Recording
from hpejax.formats.sizes import parse_size
from hpejax.options import check_focal
from hpejax.predictors import Predictor
from hpejax.protocols import Report, Signature
from hpejax.runtime.files import PathLike
from hpejax.runtime.progress import tracked
from hpejax.skeletons.body_trees import SMPL
from hpejax.store import Model
from hpejax.structures import Camera
from hpejax.tasks.eventhpe import data, outputs, scoring
from hpejax.tasks.eventhpe.networks import Networks, Start
from hpejax.tasks.eventhpe.outputs import Step, Track
from hpejax.tasks.eventhpe.starting import read_start

_log = logging.getLogger(__name__)

_MAX_STEPS = 10**6


class Tracked(NamedTuple):
    """The body after each step, in the camera's axes, and the flow over each step."""

    pose: Float[Array, "*batch T 24 3"]
    translation: Float[Array, "*batch T 3"]
    flow: Float[Array, "*batch T H W 2"]


class EventPredictor(Predictor):
    """Follows a body through events. A model trained on a recording alone gives only flow.

    Attributes:
        module, variables: ShapeNet, or else FlowNet.
        framing: turns events into the frames that it takes.
    """

    def __init__(self, model: Model) -> None:
        networks = Networks.from_spec(model.spec)
        names = ("flow", "shape") if "shape" in model.variables else ("flow",)
        main = getattr(networks, names[-1])
        super().__init__(model, main, names[-1], lambda key: {name: networks.init(name, key) for name in names})
        self._spec = model.spec
        self._networks = networks
        self.framing = datasets.Framing(self._networks.bins, self._networks.polarity)
        self._flows = jax.jit(self._networks.flows)
        self._body = by_name(SMPL, model.spec["body"])

    def __call__(
        self,
        events: Num[Array, "*batch T S S M"],
        pose: Float[Array, "*batch 24 3"],
        shape: Float[Array, "*batch K"],
        translation: Float[Array, "*batch 3"],
        *,
        body: str | None = None,
    ) -> Tracked:
        """A pure function of event frames of the model's size and field of view, and of the body before them."""
        require("shape" in self._variables, "This model has only a FlowNet: use its `flow`.")
        side, batch = self._spec["events"]["size"], events.shape[:-4]
        require(
            events.ndim >= 4 and events.shape[-3:] == (side, side, self.framing.bins),
            f"`events` must have shape (..., steps, {side}, {side}, {self.framing.bins}), not {events.shape}.",
        )
        camera = jnp.full(batch, side * self._spec["focal_per_side"]), jnp.full((*batch, 2), (side - 1) / 2)
        inputs = events, Start(pose, translation, shape, *camera)
        rows = jax.tree.map(lambda array: jnp.reshape(array, (-1, *array.shape[len(batch) :])), inputs)
        result = _follow(self._networks, self._on_devices(), self._body(body), *rows)
        return jax.tree.map(lambda array: array.reshape(*batch, *array.shape[1:]), result)

    def flow(self, events: Num[Array, "*batch H W M"]) -> Float[Array, "*batch H W 2"]:
        return self._flows(self._on_devices(), events)

    def signature(self, *, body: str | None = None, image_size: str | None = None) -> Signature:
        steps, side, bins = map(self._spec["events"].get, ("steps", "size", "bins"))
        if "shape" in self._variables:
            require(not image_size, f"This model takes event frames of {side}x{side}, so leave out `image_size=`.")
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
        body: str | None = None,
        skeleton: str | None = None,
        **reading: Any,
    ) -> Track:
        """Follows a recording as its `steps` are asked for; without `start`, only its flow. See `predict`'s flags."""
        require(not start or "shape" in self._variables, "This model has only a FlowNet, so leave out `start=`.")
        check_focal(focal)
        require(
            start or not (focal or body or skeleton),
            "`focal=`, `body=` and `skeleton=` are for tracking from `start=`.",
        )
        recording, step = datasets.open_recording(source, **reading), round(1e6 * self._spec["events"]["step_seconds"])
        first = recording.first if recording.first_frame is None else recording.first_frame.t
        edges = range(first, recording.last + step // 2, step)
        require(
            1 < len(edges) <= _MAX_STEPS,
            f"{source}: it lasts {(recording.last - first) / 1e6:.3g} s, but must last from one to {_MAX_STEPS:,} of "
            f"this model's steps of {step / 1e6:.3g} s. If that is not its length, give `time_unit=`.",
        )
        camera = Camera(recording.size, focal or self._spec["focal_per_side"] * max(recording.size))
        if not start:
            return Track(self._steps(recording, edges, None, None), edges, camera, None, None)
        if not focal:
            _log.info("Taking the focal length as %.0f pixels. If you know it, give `focal=`.", camera.focal)
        model = self._body(body)
        known = read_start(start, model, camera, skeleton)
        return Track(self._steps(recording, edges, model, known), edges, camera, model, known)

    def _predict(self, inputs: Sequence[str], output: str, **options: Any) -> None:
        require(len(inputs) == 1, "EventHPE takes one recording: give `inputs=` once.")
        save = outputs.writer(output, bodies=bool(options.get("start")), can_track="shape" in self._variables)
        track = self.track(inputs[0], **options)
        save(track._replace(steps=tracked(track.steps, "predict", len(track.edges) - 1, unit="step")), output)

    def evaluate(
        self,
        path: str,
        /,
        *,
        subjects: Sequence[str] = (),
        body: str | None = None,
        start: str = "",
        start_body: str | None = None,
        **reading: Any,
    ) -> Report:
        model, test = self._body(body), self._spec["test"]
        events, scored = self._spec["events"], scoring.Bodies.of(model, start, start_body)
        data.check_start(start, path)
        is_recording = data.kind_of(path) == "recording"
        require(start or not start_body, "`start_body=` is for the estimates that `start=` names.")
        require(not is_recording or not (subjects or body), f"{path}: a recording has no `subjects=`, and no `body=`.")
        require(
            is_recording or not any(reading.values()), f"{path}: `image_size=` and `time_unit=` are for recordings."
        )
        require(events["size"] or is_recording, f"{path}: this FlowNet is scored on recordings.")
        examples = data.for_testing(path, subjects or test["subjects"], test["clips"], model, events, start, **reading)
        return scoring.report(self._networks, self._on_devices(), scored, examples)

    def _steps(
        self, recording: Recording, edges: range, body: bodies.Body | None, start: Start | None
    ) -> Iterator[Step]:
        """Clips as long as those of training follow one another, each from where the last one ended."""
        frames, count, side = self.framing.frames(recording, edges), *map(self._spec["events"].get, ("steps", "size"))
        if start is None:
            # Flow is in the sensor's pixels, whatever size FlowNet was trained at.
            for frame in frames:
                yield Step(np.asarray(frame.sum(axis=-1)), _unboxed(self.flow(letterbox(frame, side)), recording.size))
            return
        start = start._replace(focal=start.focal * side / max(recording.size), center=np.full(2, (side - 1) / 2))
        while clip := [(frame.sum(axis=-1), letterbox(frame, side)) for frame in itertools.islice(frames, count)]:
            events = np.pad(np.stack([boxed for _, boxed in clip]), [(0, count - len(clip)), (0, 0), (0, 0), (0, 0)])
            inputs = jax.tree.map(lambda array: np.asarray(array, np.float32)[None], (events, start))
            pose, translation, _ = jax.device_get(_follow(self._networks, self._on_devices(), body, *inputs))
            for index, (sums, _) in enumerate(clip):
                yield Step(np.asarray(sums), None, pose[0, index], translation[0, index])
            start = start._replace(pose=pose[0, -1], translation=translation[0, -1])


@jax.jit(static_argnums=0)
def _follow(
    networks: Networks, variables: PyTree, body: bodies.Body, events: Num[Array, "B T S S M"], start: Start
) -> Tracked:
    flow = networks.flows(variables, events)
    rotations, translation = networks.track(variables, body, networks.shrunk(events, flow), start)
    return Tracked(geometry.axis_angle_from_rotation(rotations), translation, flow)


@jax.jit(static_argnums=1)
def _unboxed(flow: Float[Array, "h w 2"], size: tuple[int, int]) -> Float[Array, "H W 2"]:
    """Undoes `letterbox` for a sensor of this width and height."""
    scale, sides = max(size) / max(flow.shape[:2]), jnp.array(size[::-1])
    shift = (sides - scale * jnp.array(flow.shape[:2])) / 2
    return scale * jax.image.scale_and_translate(flow, (*size[::-1], 2), (0, 1), jnp.full(2, scale), shift, "linear")


make_predictor = EventPredictor
