"""From each camera's detections to everybody's poses on one clock, with the cameras roughly calibrated."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.interpolate import make_interp_spline
from scipy.spatial.transform import Rotation

from hpejax import skeletons
from hpejax.errors import require
from hpejax.formats.timing import require_affordable
from hpejax.multiview import bumps
from hpejax.multiview.association import associate
from hpejax.multiview.bearings import MIN_JOINTS
from hpejax.multiview.calibration import Survey, given_unit
from hpejax.multiview.identities import identify
from hpejax.multiview.lenses import CameraPrior, first_guess
from hpejax.multiview.lifting import SingleViewLifter
from hpejax.multiview.registration import TOO_STILL, register
from hpejax.multiview.sound import sound_offsets
from hpejax.multiview.views import EXCHANGED, MIRRORED, Y_UP, Flip, View, rig_of, with_rig
from hpejax.skeletons import Skeleton
from hpejax.structures import CameraRig, Detections, Poses
from hpejax.tracking.tracks import Tracks, find_tracks, resample

_UPSIDE_DOWN_SHARE = 0.8  # With the hips above the shoulders in so many poses, y may count upwards.
_MARGIN_OF_Y_UP = 0.15  # Detectors fail on upside-down pictures, so y up is the likelier cause.
_FLIPS = {
    MIRRORED: "it is a mirror image",
    EXCHANGED: "left and right are exchanged in it",
    Y_UP: "its y counts upwards",
}


class Footage(NamedTuple):
    """One camera's detections, with the take's skeleton and a frame rate; and its sound, if it has any."""

    detections: Detections
    loudness: Float[np.ndarray, " N"] | None = None

    @property
    def time(self) -> Float[np.ndarray, " T"]:
        found = self.detections
        return found.frames / found.fps if found.time is None else found.time


class Matched(NamedTuple):
    """A take whose cameras and people are matched.

    Attributes:
        poses: a row for each person and frame, under the numbers of the first camera that is used. They are repaired.
        frames, time: all the frames that any camera covers.
        warnings: a sentence for each camera that was repaired, left out or is in doubt.
    """

    poses: Poses
    survey: Survey
    frames: np.ndarray
    time: Float[np.ndarray, " T"]
    warnings: tuple[str, ...]


def match_cameras(
    footage: Sequence[Footage], known: CameraRig, lifter: SingleViewLifter, *, sync: bool = True
) -> Matched | None:
    """None if no two cameras agree.

    Args:
        known: the cameras' names, and whatever is given of their sizes, intrinsics and extrinsics.
        sync: estimate each camera's clock. Otherwise equal frame numbers, at equal rates, are simultaneous.
    """
    skeleton = footage[0].detections.skeleton
    tracks = [find_tracks(camera.detections, camera.detections.fps or 1) for camera in footage]
    starts = sound_offsets([camera.loudness if sync else None for camera in footage])
    times = [camera.time + np.nan_to_num(start) for camera, start in zip(footage, starts, strict=True)]
    flips, known = _unflipped(known)
    rig, prior = _first_guess(known, [own.keypoints for own in tracks])

    def view(number: int, flip: Flip) -> View:
        own = CameraPrior(*(part[[number]] for part in prior))
        return _view(number, rig.select([number]), own, tracks[number], times[number], flip, skeleton, lifter)

    views = [view(number, flip) for number, flip in enumerate(flips)]
    views, unit = _at_human_scale(views)
    group, score = register(views, sync=sync)
    if not views[0].is_placed and any(map(_is_upside_down, views)):
        upright = [view(own.number, own.flip.then(Y_UP)) if _is_upside_down(own) else own for own in views]
        other, other_score = register(upright, sync=sync)
        if (len(other), other_score + _MARGIN_OF_Y_UP) > (len(group), score):
            group = other
    if len(group) < 2:
        return None
    group = sorted(group, key=lambda own: own.number)
    _require_a_true_side(group)

    warnings = []
    keypoints = []
    for own in group:
        flipped = own.flip.apply(tracks[own.number].keypoints, skeleton, own.prior.lens[0, 1:3])
        knocks = bumps.find_bumps(flipped)
        keypoints.append(bumps.undo_bumps(flipped, knocks, own.camera))
        is_heard = np.isfinite(starts[own.number])
        warnings += _repairs(own, flips[own.number], knocks, footage[own.number].time, is_heard=is_heard)
    used = [own.number for own in group]
    warnings += [
        f"{name}: it is left out, as it does not agree with the other cameras. Check that it shows this take, "
        f"and its {'calibration' if views[0].is_placed else '`skeleton=`'} and `fps=`."
        for number, name in enumerate(known.names)
        if number not in used
    ]

    first = footage[used[0]]
    frames, time, scene_time = _frames(group, first)
    poses = _poses(group, keypoints, skeleton, scene_time, first.detections.fps or 1)
    index = poses.frame_numbers()
    poses = dataclasses.replace(poses, frame=frames[index], time=None if first.detections.time is None else time[index])
    on_first_clock = make_interp_spline(scene_time, time - first.time[0], k=min(1, len(time) - 1))
    cameras = dataclasses.replace(rig_of(group), time_offset=on_first_clock([own.time[0] for own in group]))
    to_file = np.array([own.flip.matrix(own.prior.lens[0, 1:3]) for own in group])
    survey = Survey(np.array(used), cameras, CameraPrior.concatenate([own.prior for own in group]), unit, to_file)
    spread = np.zeros((len(poses), len(footage), len(skeleton), 3), np.float32)
    spread[:, used] = poses.keypoints
    return Matched(dataclasses.replace(poses, keypoints=spread), survey, frames, time, tuple(warnings))


def _unflipped(known: CameraRig) -> tuple[list[Flip], CameraRig]:
    """A given focal length is negative along an axis that is flipped."""
    flips = [(MIRRORED if x else Flip()).then(Y_UP if y else Flip()) for x, y in known.focal < 0]
    matrix = known.matrix.copy()
    matrix[:, [0, 1], [0, 1]] = np.abs(known.focal)
    return flips, dataclasses.replace(known, matrix=matrix)


def _first_guess(known: CameraRig, keypoints: Sequence[np.ndarray]) -> tuple[CameraRig, CameraPrior]:
    """A bump shifts the people in the picture, which would mislead the guess of its middle."""
    rough, _ = first_guess(known, keypoints)
    return first_guess(
        known,
        [bumps.undo_bumps(own, bumps.find_bumps(own), rough.select([view])) for view, own in enumerate(keypoints)],
    )


def _view(
    number: int,
    camera: CameraRig,
    prior: CameraPrior,
    tracks: Tracks,
    time: np.ndarray,
    flip: Flip,
    skeleton: Skeleton,
    lifter: SingleViewLifter,
) -> View:
    keypoints = flip.apply(tracks.keypoints, skeleton, prior.lens[0, 1:3])
    keypoints = bumps.undo_bumps(keypoints, bumps.find_bumps(keypoints), camera)
    shared = Skeleton.from_names(name for name in lifter.skeleton.joints if name in skeleton.joints)
    shared = lifter.skeleton if shared.joints == lifter.skeleton.joints else shared
    shapes = skeletons.map_joints(lifter.shapes(keypoints, skeleton), lifter.skeleton, shared)
    keypoints = skeletons.map_keypoints(keypoints, skeleton, shared)
    track = np.where(np.count_nonzero(keypoints[..., 2], axis=-1) >= min(MIN_JOINTS, len(shared)), tracks.track, -1)
    return View(number, camera, prior, shared, keypoints * (track >= 0)[..., None, None], shapes, track, time, flip)


def _at_human_scale(views: list[View]) -> tuple[list[View], float | None]:
    """Given cameras in a world whose people are of about `DEFAULT_HEIGHT`; and its metre in the given unit."""
    if not views[0].is_placed:
        return views, None
    seeing = [own for own in views if own.track.max() >= 0]
    if len(seeing) < 2:
        return views, 1.0
    offsets = [np.median(own.bearings().offset[own.track >= 0], axis=0) for own in seeing]
    unit = given_unit(rig_of(seeing), np.array(offsets))
    return with_rig(views, rig_of(views).in_world(1 / unit, np.eye(3), np.zeros(3))), unit


def _is_upside_down(view: View) -> bool:
    trunk = skeletons.map_keypoints(view.keypoints, view.skeleton, Skeleton.from_names(["pelvis", "thorax"]))
    down = np.diff(trunk[(trunk[..., 2] > 0).all(axis=-1)], axis=1)[:, 0]
    return bool(len(down)) and bool(np.mean(down[:, 1] > np.abs(down[:, 0])) > _UPSIDE_DOWN_SHARE)


def _require_a_true_side(group: Sequence[View]) -> None:
    mirrored = [own.name for own in group if own.flip.sides]
    others = [own.name for own in group if not own.flip.sides]
    require(
        group[0].is_placed or len(mirrored) != len(others),
        f"{', '.join(others)} and {', '.join(mirrored)} are mirror images of each other, as a phone's front camera may "
        "give. Nothing tells which is the true one, so flip the mirrored video back and detect again, or add a camera.",
    )


def _repairs(
    view: View, given: Flip, knocks: Sequence[bumps.Bump], own_time: np.ndarray, *, is_heard: bool
) -> list[str]:
    found = [view.doubt] if view.doubt and not (is_heard and view.doubt == TOO_STILL) else []
    if any(flip := view.flip.then(given)):
        found.append(f"{_FLIPS.get(flip, 'its axes are flipped')}. That is undone.")
    for bump in knocks:
        degrees = np.degrees(Rotation.from_matrix(bumps.turn_of(bump, view.camera)).magnitude())
        found.append(
            f"it was bumped by {degrees:.1f} degrees after {own_time[bump.frame] - own_time[0]:.1f} s. That is undone."
        )
    if (drift := np.ptp(view.time - own_time)) > view.period / 2:
        found.append(f"its clock is corrected by up to {drift:.2f} s, from lost frames or another rate.")
    return [f"{view.name}: {text}" for text in found]


def _frames(group: Sequence[View], first: Footage) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first camera's frames, and more at its rate while others show somebody: their numbers, and both times."""
    clock = group[0]
    period = 1 / (first.detections.fps or 1)
    shown = np.concatenate([own.time[(own.track >= 0).any(axis=1)] for own in group])
    before, after = (
        max(round(seconds / period), 0) for seconds in (clock.time[0] - shown.min(), shown.max() - clock.time[-1])
    )
    require_affordable(before + after, len(shown))

    def extended(values: np.ndarray, step: float) -> np.ndarray:
        return np.r_[values[0] + step * np.arange(-before, 0), values, values[-1] + step * np.arange(1, after + 1)]

    return extended(first.detections.frames, 1), extended(first.time, period), extended(clock.time, period)


def _poses(
    group: Sequence[View], keypoints: Sequence[np.ndarray], skeleton: Skeleton, times: np.ndarray, fps: float
) -> Poses:
    """Everybody at these times, whose index is `frame`."""
    sightings = []
    for own, stretches in zip(group, associate(group, min(own.period for own in group)), strict=True):
        rows, stretch = dataclasses.replace(own, track=stretches).rows_at(times)
        instant, slot = np.nonzero(stretch >= 0)
        sightings.append((stretch[instant, slot] * len(times) + instant, rows, instant, slot))
    keys = np.unique(np.concatenate([key for key, *_ in sightings]))
    found = np.zeros((len(keys), len(group), len(skeleton), 3), np.float32)
    shapes = np.zeros((len(keys), len(group), len(group[0].skeleton), 3), np.float32)
    for index, (key, rows, instant, slot) in enumerate(sightings):
        found[np.searchsorted(keys, key), index] = resample(keypoints[index], rows)[instant, slot]
        shapes[np.searchsorted(keys, key), index] = group[index].shapes[np.round(rows[instant]).astype(int), slot]
    stretch, frame = np.divmod(keys, len(times))
    shared = skeletons.map_keypoints(found, skeleton, group[0].skeleton)
    person = identify(rig_of(group), shared, shapes, group[0].skeleton, stretch, frame, fps)
    poses = Poses(found, skeleton, frame=frame, person=person, rig=np.zeros(len(keys), int), fps=fps)
    return poses.select(person >= 0)
