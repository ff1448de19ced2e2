"""Examples from renders, from MMHPSD and from recordings."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hpejax import datasets, synthetic
from hpejax.body import Body
from hpejax.datasets import Framing, Lazy, cache, mmhpsd
from hpejax.datasets.motions import MotionSet
from hpejax.datasets.recordings import letterbox
from hpejax.errors import require
from hpejax.formats import Events, Recording
from hpejax.formats.events.recording import Frame, grey_of
from hpejax.structures import Camera
from hpejax.tasks.eventhpe.examples import EventClip, EventData, FramePair
from hpejax.tasks.eventhpe.spec import EventsSpec

# Each clip's sensor is drawn from these ranges, so that the networks do not learn one camera.
_CONTRAST_THRESHOLDS = (0.12, 0.28)
_NOISE_RATES = (0.0, 0.3)


def rendered(motions: MotionSet, count: int, body: Body, events: EventsSpec, *, test: bool) -> EventData:
    """One person in front of a still camera with MMHPSD's view. Test clips have other looks, and ground-truth flow."""
    side = events.size
    steps = events.steps
    bins = events.bins
    framing = Framing(bins, events.polarity)
    step = round(1e6 * events.step_seconds)
    camera = Camera((side, side), mmhpsd.FOCAL * side / mmhpsd.SIDE)
    staging = synthetic.Staging(camera, frames=steps * bins + 1, fps=1e6 * bins / step)
    numbers = np.arange(staging.frames)
    ends = numbers[::bins]

    def render(index: int) -> dict[str, np.ndarray]:
        random = np.random.default_rng([test, index])
        scene = staging.draw(body, motions.source, random)
        grey = grey_of(scene.images(numbers))
        sensor = synthetic.EventSensor(random.uniform(*_CONTRAST_THRESHOLDS), noise=random.uniform(*_NOISE_RATES))
        pieces = list(sensor.watch(map(Frame, (numbers * step // bins).tolist(), grey), random))
        packets = [Events.joined(pieces[end : end + bins]) for end in ends[:-1]]
        frames = np.stack(
            [framing.frame(part, n * step, (n + 1) * step, camera.size) for n, part in enumerate(packets)]
        )
        pose, shape, translation, _ = scene.actors[0]
        row = {"events": frames.astype(np.int8), "grey": grey[ends]}
        if test:
            on_body = scene.labels(ends[:-1]).person[..., None] == 0
            row["flow"] = np.where(on_body, scene.flow(ends[:-1], ends[1:]), np.nan).astype(np.float16)
        return row | {"pose": pose[ends], "translation": translation[ends], "shape": shape}

    settings = f"{motions.fingerprint} {sorted(dataclasses.asdict(events).items())} {test}"
    rows = cache.rendered(render, count, settings, unit="clip")

    def pair(index: int) -> FramePair:
        row, at = divmod(index, steps)
        grey = np.moveaxis(rows["grey"][row, at : at + 2], 0, -1)
        return FramePair(rows["events"][row, at], grey, rows["flow"][row, at] if test else None)

    def clip(row: int) -> EventClip:
        parts = (rows[name][row] for name in ("events", "pose", "translation", "shape"))
        return EventClip._make([*parts, np.float32(camera.focal), camera.center, None])

    return EventData(Lazy(count * steps, pair), Lazy(count, clip), events.step_seconds, f"{count} {settings}")


def of_mmhpsd(
    takes: Sequence[mmhpsd.MmhpsdTake], body: Body, events: EventsSpec, *, test: bool, start: str = ""
) -> EventData:
    """Every stretch that has all its files. Test examples do not overlap, and may have an estimated `start`."""
    root = takes[0].root
    steps = events.steps
    span = round(events.step_seconds * mmhpsd.FPS)
    require(
        not body.is_open,
        f"{root}: MMHPSD's labels are SMPL's, whose shapes mean something else to the open body. "
        "Give your licensed SMPL file as `config.body` (or `body=`).",
    )
    require(
        (events.size, events.bins, events.polarity) == (mmhpsd.SIDE, span * mmhpsd.BINS, False),
        f"{root}: MMHPSD's event frames have 256 pixels, no polarity and 4 bins in 1/15 s. Use the variant :paper.",
    )
    pairs = []
    clips = []
    for take in takes:
        packets, grey, labelled = map(take.frames, ("events", "grey", "label"))
        pairs += [(take, first) for first in _starts(packets, grey, span, span, overlap=not test)]
        clips += [(take, first) for first in _starts(packets, labelled, span, steps * span, overlap=not test)]
    if start:
        estimated = {take: take.frames(start) for take in takes}
        clips = [(take, first) for take, first in clips if first in estimated[take]]
        lacking = {take.subject for take in takes} - {take.subject for take, _ in clips}
        require(not lacking, f"{root}: the subjects {sorted(lacking)} have no clip with a {mmhpsd.STARTS[start]}.")
    require(
        pairs and clips,
        f"{root}: no sequence has {steps * span + 1} frames in a row with events, images and poses. "
        f"MMHPSD holds {mmhpsd.EXPECTED}.",
    )

    def frame(take: mmhpsd.MmhpsdTake, first: int) -> np.ndarray:
        return np.concatenate([take.events(first + offset) for offset in range(span)], axis=-1).astype(np.int8)

    def pair(index: int) -> FramePair:
        take, first = pairs[index]
        return FramePair(frame(take, first), np.stack([take.grey(first), take.grey(first + span)], axis=-1))

    def clip(index: int) -> EventClip:
        take, first = clips[index]
        ends = range(first, first + steps * span + 1, span)
        frames = np.stack([frame(take, end) for end in ends[:-1]])
        labels = datasets.stacked([*map(take.label, ends)])
        camera: Any = np.float32(mmhpsd.FOCAL), np.full(2, mmhpsd.CENTER, np.float32)
        known = EventClip(frames, labels.pose, labels.translation, labels.shape[0], *camera)
        return known._replace(estimate=take.estimate(first, start)) if start else known

    clip(0)  # A file that cannot be read must not wait for the end of training.
    listing = np.array([f"{take.name} {first}" for take, first in pairs + clips])
    return EventData(Lazy(len(pairs), pair), Lazy(len(clips), clip), span / mmhpsd.FPS, datasets.fingerprint(listing))


def _starts(packets: set[int], ends: set[int], span: int, length: int, *, overlap: bool) -> Iterator[int]:
    """The frames that have `length` packets after them, and an end every `span` frames."""
    free = 0
    for first in sorted(packets):
        whole = packets >= set(range(first, first + length)) and ends >= set(range(first, first + length + 1, span))
        if whole and (overlap or first >= free):
            free = first + length
            yield first


def of_recording(recording: Recording, events: EventsSpec) -> EventData:
    """A pair from each grey frame to the next."""
    times = [frame.t for frame in recording.frames()]
    require(len(times) > 1, f"{recording.name}: FlowNet learns from grey frames, but it has {len(times)}.")
    require(np.all(np.diff(times) > 0), f"{recording.name}: its grey frames are not in order of time.")
    require(
        times[0] < recording.last and recording.first < times[-1],
        f"{recording.name}: its events and grey frames do not overlap in time. Check their units.",
    )

    def rows() -> Iterator[dict[str, np.ndarray]]:
        frames = Framing(events.bins, events.polarity).frames(recording, times)
        for frame, (earlier, later) in zip(frames, itertools.pairwise(recording.frames()), strict=True):
            grey = letterbox(np.stack([earlier.grey, later.grey], axis=-1).astype(np.float32), events.size)
            boxed = letterbox(frame, events.size)
            yield {"events": np.asarray(boxed, np.float16), "grey": np.round(np.asarray(grey)).astype(np.uint8)}

    settings = np.array([events.size, events.bins, events.polarity])
    identity = datasets.fingerprint([np.array(times), recording.counts, settings, next(rows())])
    arrays = cache.cached("frame", identity, len(times) - 1, rows(), unit="pair")
    pairs = Lazy(len(times) - 1, lambda row: FramePair(arrays["events"][row], arrays["grey"][row]))
    return EventData(pairs, None, float(np.median(np.diff(times))) / 1e6, identity)
