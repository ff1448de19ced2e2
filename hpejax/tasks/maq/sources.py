"""Labelled takes from renders, BEDLAM, 3DPW and Dyna3DPW."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from etils import epath
from PIL import Image

from hpejax import body as bodies
from hpejax import synthetic
from hpejax.datasets import cache, dyna3dpw
from hpejax.datasets.body_sets import LabelledTake, Track, layout_of, read_takes
from hpejax.datasets.motions import Motions
from hpejax.errors import UserError, require
from hpejax.formats.media.photos import read_photo
from hpejax.models.motion_queries import COEFFICIENTS
from hpejax.skeletons.body_trees import BODY_JOINTS
from hpejax.tasks.maq.clips import Clip, Labels, Lens, Letterbox, Take, letterboxed, usual_camera

_LONG = 5  # The windows in a long test clip.

_MAX_PEOPLE = 4
_MIN_SEEN_JOINTS = 6  # Of 22, for a rendered person to count as visible.
_BOX_VERTICES = 500


def rendered(motions: Motions, count: int, body: bodies.Body, video: Mapping[str, Any], *, kind: str) -> list[Take]:
    """Scenes with a wandering camera, which people cross, enter and leave. Test scenes have other looks.

    Args:
        kind: "train" and "test" are one window from a scene, and "long" is all of it. Only "train" may be empty.
    """
    size, window, fps = tuple(video["size"]), video["frames"], video["fps"]
    camera = usual_camera(size)
    staging = synthetic.Staging(
        camera, _LONG * window, fps, (1, _MAX_PEOPLE), distance=(0.75, 1.1), sway=0.6, farthest=7.0
    )

    def render(index: int) -> dict[str, np.ndarray]:
        random = np.random.default_rng([("train", "test", "long").index(kind), index])
        empty = kind == "train" and index % 25 == 24
        scene = dataclasses.replace(staging, people=(0, 0) if empty else staging.people).draw(
            body, motions.source, random
        )
        frames = (
            np.arange(staging.frames)
            if kind == "long"
            else random.integers((_LONG - 1) * window + 1) + np.arange(window)
        )
        truth, joints = scene.labels(frames), len(body.parents)
        pose, shape = (
            np.zeros((len(frames), len(scene.actors), joints, 3)),
            np.zeros((*truth.boxes.shape[:2], COEFFICIENTS)),
        )
        for person, actor in enumerate(scene.actors):
            pose[:, person], shape[:, person] = actor.pose[frames], actor.shape
        visible = truth.visible[..., :BODY_JOINTS].sum(axis=-1) >= _MIN_SEEN_JOINTS
        numbers = (x.astype(np.float32) for x in (truth.boxes, truth.joints[:, :, :joints], pose, shape, 0 * shape))
        return {"images": scene.images(frames)} | Labels(visible, *numbers).padded(_MAX_PEOPLE)._asdict()

    rows = cache.rendered(render, count, f"scenes {motions.fingerprint} {size} {window} {fps} {kind}", unit="clip")

    def clip(row: int, frames: np.ndarray) -> Clip:
        lens = Lens(np.full(len(frames), camera.focal, np.float32), np.tile(camera.center, (len(frames), 1)))
        return Clip(rows["images"][row, frames], lens, Labels(*(rows[name][row, frames] for name in Labels._fields)))

    return [Take(rows["images"].shape[1], _MAX_PEOPLE, fps, functools.partial(clip, row)) for row in range(count)]


def labelled(path: str, split: str, body: bodies.Body, smpl: str, size: tuple[int, int]) -> tuple[list[Take], str]:
    """The takes of BEDLAM or 3DPW, and what tells them from others."""
    require(
        not body.is_open,
        f"{path}: its labels are for the licensed body models, whose shapes mean something else to the open body. "
        "Give your SMPLX_NEUTRAL file as `config.body` (or `body=`).",
    )
    takes, models = read_takes(path, split), {"smplx": body}
    if layout_of(path) == "3dpw":
        models = {gender: _gendered_smpl(smpl, gender, path) for gender in ("male", "female")}
    count = {name: model.mesh.weights.shape[1] for name, model in models.items()}
    sparse = {
        n: model.select_vertices(np.arange(0, count[n], count[n] // _BOX_VERTICES + 1)) for n, model in models.items()
    }
    found = [Take(len(t.photos), len(t.tracks), t.fps, functools.partial(_read_clip, t, sparse, size)) for t in takes]
    if "smplx" not in models:
        found = [take._replace(mesh=functools.partial(_mesh, t, models)) for take, t in zip(found, takes, strict=True)]
    return found, " ".join(f"{take.name} {len(take.photos)} {len(take.tracks)}" for take in takes)


def boxed(labels: epath.Path, size: tuple[int, int]) -> list[Take]:
    """The takes of Dyna3DPW, which has no cameras and no bodies."""

    def clip(take: dyna3dpw.TrackedTake, frames: np.ndarray) -> Clip:
        (images, placing, original), (frame, person, boxes) = _read_frames(take.photos, frames, size), take.tracks
        camera = usual_camera(original)
        lens = placing.lens(Lens(np.full(len(frames), camera.focal), np.tile(camera.center, (len(frames), 1))))
        labels, (at, row) = Labels.unknown(len(frames), people(take)), np.nonzero(frames[:, None] == frame)
        labels.visible[at, person[row]] = True
        labels.boxes[at, person[row]] = placing.done(boxes[row].reshape(-1, 2, 2)).reshape(-1, 4)
        return Clip(images, lens, labels)

    def people(take: dyna3dpw.TrackedTake) -> int:
        return int(take.tracks.person.max(initial=0)) + 1

    takes = dyna3dpw.read_takes(labels)
    return [Take(len(take.photos), people(take), dyna3dpw.FPS, functools.partial(clip, take)) for take in takes]


def _gendered_smpl(folder: str, gender: str, source: str) -> bodies.Body:
    files = [epath.Path(folder) / f"SMPL_{gender.upper()}{suffix}" for suffix in (".pkl", ".npz")]
    for file in files if folder else ():
        if file.exists() and not (body := bodies.load(file)).is_open:
            return body
    raise UserError(
        f"{source}: 3DPW's labels are for the licensed gendered SMPL. Give a folder with SMPL_MALE.pkl and "
        "SMPL_FEMALE.pkl (or .npz) as `config.data.smpl` (or `smpl=`)."
    )


def _read_frames(
    photos: Sequence[epath.Path], frames: np.ndarray, size: tuple[int, int], *, clockwise: bool = False
) -> tuple[np.ndarray, Letterbox, tuple[int, int]]:
    """The frames at the network's size, how they lie in it, and their own size."""
    pictures = [read_photo(photos[frame]) for frame in frames]
    pictures = [picture.transpose(Image.Transpose.ROTATE_270) for picture in pictures] if clockwise else pictures
    images, placings = zip(*(letterboxed(picture, size) for picture in pictures), strict=True)
    return np.stack(images), placings[0], pictures[0].size


def _read_clip(
    take: LabelledTake, models: Mapping[str, bodies.Body], size: tuple[int, int], frames: np.ndarray
) -> Clip:
    images, placing, original = _read_frames(take.photos, frames, size, clockwise=take.clockwise)
    intrinsics = take.intrinsics[frames]
    lens = placing.lens(Lens((intrinsics[:, 0, 0] + intrinsics[:, 1, 1]) / 2, intrinsics[:, :2, 2]))
    edges = placing.done(np.array([(0, 0), original]) - 0.5)

    labels = Labels.unknown(len(frames), len(take.tracks))
    for person, track in enumerate(take.tracks):
        rows = np.minimum(np.searchsorted(track.frames, frames), len(track.frames) - 1)
        joints, vertices = _posed(models[track.model], track, rows)
        outline = (
            lens.focal[:, None, None] * vertices[..., :2] / np.maximum(vertices[..., 2:], 0.05) + lens.center[:, None]
        )
        box = np.clip([outline.min(axis=1), outline.max(axis=1)], *edges)
        labels.visible[:, person] = (track.frames[rows] == frames) & (box[1] > box[0]).all(axis=-1)
        known = 55 if track.model == "smplx" else BODY_JOINTS
        labels.boxes[:, person] = np.hstack(box)
        labels.joints[:, person, :known], labels.pose[:, person, :known] = joints[:, :known], track.pose[rows, :known]
        if track.model == "smplx":
            labels.shape[:, person] = track.shape[:COEFFICIENTS]
    return Clip(images, lens, labels)


def _mesh(take: LabelledTake, models: Mapping[str, bodies.Body], frame: int, person: int) -> np.ndarray:
    track = take.tracks[person]
    return _posed(models[track.model], track, np.searchsorted(track.frames, [frame]))[1][0]


def _posed(body: bodies.Body, track: Track, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shape: Any = track.shape[: len(body.joints.shape_basis)]
    posed = jax.device_get(bodies.forward(body, track.pose[rows], shape))
    shift, pelvis = track.translation[rows], posed.joints[0, 0]
    shift = shift if track.turn is None else shift + track.turn[rows] @ pelvis - pelvis
    return posed.joints + shift[:, None], posed.vertices + shift[:, None]
