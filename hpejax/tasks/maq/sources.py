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
from hpejax.datasets import bedlam, cache, dyna3dpw, threedpw
from hpejax.datasets.body_takes import BodyTake, BodyTrack
from hpejax.datasets.motions import MotionSet
from hpejax.errors import UserError, require
from hpejax.formats.media.photos import read_photo
from hpejax.models.motion_queries import COEFFICIENTS
from hpejax.skeletons.body_trees import BODY_JOINTS
from hpejax.structures import Boxes
from hpejax.structures.camera import project
from hpejax.tasks.maq.clips import (
    BodyLabels,
    Intrinsics,
    LabelledVideo,
    Letterbox,
    VideoClip,
    default_camera,
    letterboxed,
)
from hpejax.tasks.maq.spec import VideoSpec

_LONG_CLIP_WINDOWS = 5
_EMPTY_CLIP_EVERY = 25  # So that the network also learns to find nobody.
_MAX_PEOPLE = 4
_MIN_VISIBLE_JOINTS = 6  # Of 22, for a rendered person to count as visible.
_BOX_VERTICES = 500  # About as many of a mesh's vertices give its bounding box.


def rendered(motions: MotionSet, count: int, body: bodies.Body, video: VideoSpec, *, kind: str) -> list[LabelledVideo]:
    """Scenes with a wandering camera, which people cross, enter and leave. Test scenes have other looks.

    Args:
        kind: "train" and "test" are one window from a scene, and "long" is all of it. Only "train" may be empty.
    """
    window = video.frames
    fps = video.fps
    camera = default_camera(video.size)
    staging = synthetic.Staging(
        camera, _LONG_CLIP_WINDOWS * window, fps, (1, _MAX_PEOPLE), distance=(0.75, 1.1), sway=0.6, farthest=7.0
    )

    def render(index: int) -> dict[str, np.ndarray]:
        random = np.random.default_rng([("train", "test", "long").index(kind), index])
        empty = kind == "train" and (index + 1) % _EMPTY_CLIP_EVERY == 0
        scene = dataclasses.replace(staging, people=(0, 0) if empty else staging.people).draw(
            body, motions.source, random
        )
        frames = (
            np.arange(staging.frames)
            if kind == "long"
            else random.integers((_LONG_CLIP_WINDOWS - 1) * window + 1) + np.arange(window)
        )
        truth = scene.labels(frames)
        joints = len(body.parents)
        pose = np.zeros((len(frames), len(scene.actors), joints, 3))
        shape = np.zeros((*truth.boxes.shape[:2], COEFFICIENTS))
        for person, actor in enumerate(scene.actors):
            pose[:, person] = actor.pose[frames]
            shape[:, person] = actor.shape
        visible = truth.visible[..., :BODY_JOINTS].sum(axis=-1) >= _MIN_VISIBLE_JOINTS
        numbers = (x.astype(np.float32) for x in (truth.boxes, truth.joints[:, :, :joints], pose, shape, 0 * shape))
        return {"images": scene.images(frames)} | BodyLabels(visible, *numbers).padded(_MAX_PEOPLE)._asdict()

    rows = cache.rendered(
        render, count, f"scenes {motions.fingerprint} {video.size} {window} {fps} {kind}", unit="clip"
    )

    def clip(row: int, frames: np.ndarray) -> VideoClip:
        intrinsics = Intrinsics(
            np.full(len(frames), camera.focal, np.float32), np.tile(camera.center, (len(frames), 1))
        )
        return VideoClip(
            rows["images"][row, frames],
            intrinsics,
            BodyLabels(*(rows[name][row, frames] for name in BodyLabels._fields)),
        )

    return [
        LabelledVideo(rows["images"].shape[1], _MAX_PEOPLE, fps, functools.partial(clip, row)) for row in range(count)
    ]


def labelled(
    path: str, split: str, body: bodies.Body, smpl: str, size: tuple[int, int]
) -> tuple[list[LabelledVideo], str]:
    """The takes of BEDLAM or 3DPW, and a fingerprint of them."""
    require(
        not body.is_open,
        f"{path}: its labels are for the licensed body models, whose shapes mean something else to the open body. "
        "Give your SMPLX_NEUTRAL file as `config.body` (or `body=`).",
    )
    if threedpw.is_3dpw(path):
        takes = threedpw.read_takes(path, split)
        models = {gender: _gendered_smpl(smpl, gender, path) for gender in ("male", "female")}
    else:
        takes = bedlam.read_takes(path, split)
        models = {"smplx": body}
    coarse = {name: _coarse(model) for name, model in models.items()}

    def video(take: BodyTake) -> LabelledVideo:
        clip = functools.partial(_read_clip, take, coarse, size)
        mesh = None if "smplx" in models else functools.partial(_mesh, take, models)
        return LabelledVideo(len(take.photos), len(take.tracks), take.fps, clip, mesh)

    return list(map(video, takes)), " ".join(f"{take.name} {len(take.photos)} {len(take.tracks)}" for take in takes)


def boxed(labels: epath.Path, size: tuple[int, int]) -> list[LabelledVideo]:
    """The takes of Dyna3DPW, which has no cameras and no bodies."""

    def clip(take: dyna3dpw.TrackedTake, frames: np.ndarray) -> VideoClip:
        images, letterbox, original = _read_frames(take.photos, frames, size)
        frame, person, boxes = take.tracks
        camera = default_camera(original)
        intrinsics = letterbox.intrinsics(
            Intrinsics(np.full(len(frames), camera.focal), np.tile(camera.center, (len(frames), 1)))
        )
        labels = BodyLabels.unknown(len(frames), people(take))
        at, row = np.nonzero(frames[:, None] == frame)
        labels.visible[at, person[row]] = True
        labels.boxes[at, person[row]] = letterbox.apply(boxes[row].reshape(-1, 2, 2)).reshape(-1, 4)
        return VideoClip(images, intrinsics, labels)

    def people(take: dyna3dpw.TrackedTake) -> int:
        return int(take.tracks.person.max(initial=0)) + 1

    takes = dyna3dpw.read_takes(labels)
    return [
        LabelledVideo(len(take.photos), people(take), dyna3dpw.FPS, functools.partial(clip, take)) for take in takes
    ]


def _coarse(body: bodies.Body) -> bodies.Body:
    count = body.mesh.weights.shape[1]
    return body.select_vertices(np.arange(0, count, count // _BOX_VERTICES + 1))


def _gendered_smpl(folder: str, gender: str, source: str) -> bodies.Body:
    for suffix in (".pkl", ".npz"):
        file = epath.Path(folder) / f"SMPL_{gender.upper()}{suffix}"
        if folder and file.exists() and not (body := bodies.load(file)).is_open:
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
    if clockwise:
        pictures = [picture.transpose(Image.Transpose.ROTATE_270) for picture in pictures]
    images, letterboxes = zip(*(letterboxed(picture, size) for picture in pictures), strict=True)
    return np.stack(images), letterboxes[0], pictures[0].size


def _read_clip(
    take: BodyTake, models: Mapping[str, bodies.Body], size: tuple[int, int], frames: np.ndarray
) -> VideoClip:
    images, letterbox, original = _read_frames(take.photos, frames, size, clockwise=take.clockwise)
    matrix = take.intrinsics[frames]
    intrinsics = letterbox.intrinsics(Intrinsics((matrix[:, 0, 0] + matrix[:, 1, 1]) / 2, matrix[:, :2, 2]))
    edges = letterbox.apply(np.array([(0, 0), original]) - 0.5)

    labels = BodyLabels.unknown(len(frames), len(take.tracks))
    for person, track in enumerate(take.tracks):
        rows = np.minimum(np.searchsorted(track.frames, frames), len(track.frames) - 1)
        joints, vertices = _posed(models[track.model], track, rows)
        outline = project(vertices, intrinsics.focal[:, None, None], intrinsics.center[:, None])
        boxes = Boxes(np.clip(Boxes.around(outline).corners, *np.tile(edges, 2)))
        labels.visible[:, person] = (track.frames[rows] == frames) & (boxes.size > 0).all(axis=-1)
        known = 55 if track.model == "smplx" else BODY_JOINTS
        labels.boxes[:, person] = boxes.corners
        labels.joints[:, person, :known] = joints[:, :known]
        labels.pose[:, person, :known] = track.pose[rows, :known]
        if track.model == "smplx":
            labels.shape[:, person] = track.shape[:COEFFICIENTS]
    return VideoClip(images, intrinsics, labels)


def _mesh(take: BodyTake, models: Mapping[str, bodies.Body], frame: int, person: int) -> np.ndarray:
    track = take.tracks[person]
    return _posed(models[track.model], track, np.searchsorted(track.frames, [frame]))[1][0]


def _posed(body: bodies.Body, track: BodyTrack, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The joints and vertices at these rows of a track, in the camera's axes."""
    shape: Any = track.shape[: len(body.joints.shape_basis)]
    posed = jax.device_get(bodies.forward(body, track.pose[rows], shape))
    shift = track.translation[rows]
    pelvis = posed.joints[0, 0]
    if track.camera_rotation is not None:
        shift = shift + track.camera_rotation[rows] @ pelvis - pelvis
    return posed.joints + shift[:, None], posed.vertices + shift[:, None]
