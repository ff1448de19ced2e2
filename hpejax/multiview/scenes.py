"""Everybody whom one rig filmed, in a level world."""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from hpejax import skeletons
from hpejax.formats.timing import DEFAULT_FPS
from hpejax.multiview import bumps
from hpejax.multiview.bearings import SIZE_STD, Bearings, Location, length, locate
from hpejax.multiview.bundle import SWAY_STD, Observations
from hpejax.multiview.calibration import Calibration, Survey, calibrate
from hpejax.multiview.footing import Footing, find_footings
from hpejax.multiview.ground import find_ground
from hpejax.multiview.lifting import DEFAULT_HEIGHT
from hpejax.multiview.trajectory import Prior, Trajectory, TrajectoryFit
from hpejax.multiview.views import evenly
from hpejax.structures import CameraRig, Poses
from hpejax.tracking.people import by_prominence, in_view

# How far a joint may be from the lifter's, in metres.
_SHAPE_STD = 0.1
_UNKNOWN_JOINT_STD = 0.2  # For one that the lifter lacks, which starts at its parent.
_NO_SHAPE_STD = 1.0
_CALIBRATION_SHAPE_RATIO = 2.4  # The lifter's errors do not average out over many poses, so it is held to less.
_CALIBRATION_JOINTS = 26
_SURE_RATIO = 1.4  # Poses that are more uncertain than the main person's good ones give neither scale nor floor.
_KNOWN_SIZE_STD = 0.01
_SAMPLE_ROWS = 2000
# With one camera, nothing measures the detector's noise, and only the lifter knows the depth.
_NOISE_ALONE = 0.015
_SHAPE_RATIO_ALONE = 0.5
_BLOCK = 5000


class Scene(NamedTuple):
    """One clip, whose most prominent person is of `DEFAULT_HEIGHT`.

    Attributes:
        cameras: those of the survey.
        unit: the metre in the unit of given extrinsics; None without those.
        reprojection_error: each camera's median, in pixels.
        noise: the detector's median error, in metres at the person.
        sways: the cameras that are hand-held.
        floor_from_feet: otherwise nobody stands, and the floor is a guess.
        misfit: how many times better it would fit if the cameras could travel.
        planted_share: for one camera, the share of the time in which the main person's feet come to rest in it.
    """

    rows: np.ndarray
    world: Float[np.ndarray, "N J 3"]
    uncertainty: Float[np.ndarray, "N J"]
    cameras: CameraRig
    unit: float | None
    reprojection_error: Float[np.ndarray, " U"]
    noise: float
    sways: Bool[np.ndarray, " U"]
    floor_from_feet: bool
    misfit: float = 1.0
    planted_share: float = 1.0


class Shapes(NamedTuple):
    """The lifter's joints in each view, which are the first of the poses' skeleton; and which joints were detected."""

    lifted: Float[np.ndarray, "N V K 3"]
    is_detected: Bool[np.ndarray, " J"]


def fit_scenes(poses: Poses, shapes: Shapes, survey: Survey) -> list[Scene]:
    """One for each clip. The poses have the survey's views, and somebody in each row."""
    skeleton = poses.skeleton
    known = shapes.lifted.shape[2]
    shape_std = np.where(np.arange(len(skeleton)) < known, _SHAPE_STD, _UNKNOWN_JOINT_STD)
    if not shapes.lifted.any():
        shape_std[:] = _NO_SHAPE_STD
    fps = (poses.fps or DEFAULT_FPS) if poses.frame is not None or poses.fps is not None else None
    frame = poses.frame_numbers()
    time = frame / (fps or 1) if poses.time is None else poses.time
    is_alone = poses.views == 1
    if is_alone:
        shape_std *= _SHAPE_RATIO_ALONE
        calibration = Calibration(survey.rig, np.array([_NOISE_ALONE]), None)
    else:
        calibration = _calibrated(poses, shapes, survey, shape_std, fps)
    rig = calibration.rig
    keypoints = poses.keypoints
    sways = np.zeros(len(rig), bool)
    if calibration.turns is not None:
        keypoints = bumps.turned(keypoints, calibration.turns, rig)
        sways = (calibration.turns != np.eye(3)).any(axis=(0, 2, 3))
    fit = TrajectoryFit(rig, calibration.noise, skeleton, shape_std, fps)
    is_shared = in_view(keypoints).sum(axis=1) > 1

    def bearings(rows: np.ndarray) -> Bearings:
        return Bearings.of(rig, keypoints[rows, :, :known], shapes.lifted[rows])

    def prior(rows: np.ndarray, size: float, size_std: float) -> tuple[np.ndarray, ...]:
        seen = bearings(rows)
        place = locate(rig, seen, size, size_std)
        return place.size[:, None, None] * seen.mean_shape()[:, skeleton.stand_ins(known)], *place

    def trajectory(rows: np.ndarray, usual_size: float, footing: Footing | None = None) -> tuple[Trajectory, float]:
        """Somebody whom only one camera sees is taken to be as tall as the main person."""
        size, size_std = usual_size, _KNOWN_SIZE_STD if is_alone else SIZE_STD
        if fps and len(measured := evenly(rows[is_shared[rows]], _SAMPLE_ROWS)):
            size, size_std = float(np.median(locate(rig, bearings(measured)).size)), _KNOWN_SIZE_STD
        parts = [prior(block, size, size_std) for block in np.array_split(rows, len(rows) // _BLOCK + 1)]
        shape, *place = map(np.concatenate, zip(*parts, strict=True))
        return fit(keypoints[rows], Prior(shape, Location(*place), footing), frame[rows], time[rows]), size

    scenes = []
    for clip in poses.groups("clip"):
        people = [clip[rows] for rows in by_prominence(poses.select(clip))]
        first, size = trajectory(people[0], 1.0)
        trajectories = [first, *(trajectory(rows, size)[0] for rows in people[1:])]
        planted_share = 1.0
        if is_alone and fps:
            footings = find_footings(
                [own.points for own in trajectories], [time[rows] for rows in people], skeleton, fps
            )
            trajectories = [trajectory(rows, own.size, own)[0] for rows, own in zip(people, footings, strict=True)]
            planted_share = footings[0].share_of_time(fps)
        rows = np.concatenate(people)
        points, uncertainty = map(np.concatenate, zip(*trajectories, strict=True))
        if sways.any():  # Two cameras cannot tell much of their panning from the person's path.
            unknown = SWAY_STD * length(points - rig.position[sways].mean(axis=0)) * (sways.sum() > len(rig) - 2)
            uncertainty = np.hypot(uncertainty, 1.5 * unknown)
        limit = _SURE_RATIO * np.quantile(first.uncertainty.mean(axis=1), 0.25)
        sure = [found.points[found.uncertainty.mean(axis=1) <= limit] for found in trajectories]
        sure = [own for own in sure if len(own)]
        scale = DEFAULT_HEIGHT / float(np.median(skeletons.stature(sure[0], skeleton)))
        ground = find_ground(
            [scale * own for own in sure], skeleton, fps or DEFAULT_FPS, rig.rotation, calibrated=bool(survey.unit)
        )
        sample = evenly(np.flatnonzero(is_shared[rows] | is_alone), _SAMPLE_ROWS)
        errors = length(rig.project(points[sample]) - keypoints[rows[sample], ..., :2])
        errors = np.ma.masked_where((keypoints[rows[sample], ..., 2] == 0) | ~shapes.is_detected, errors)
        scenes.append(
            Scene(
                rows,
                scale * points @ ground.rotation.T + ground.shift,
                scale * uncertainty,
                dataclasses.replace(rig, matrix=survey.to_file @ rig.matrix).in_world(
                    scale, ground.rotation, ground.shift
                ),
                survey.unit and survey.unit / scale,
                np.ma.median(errors, axis=(0, 2)).filled(np.nan) if len(sample) else np.full(len(rig), np.nan),
                float(np.median(calibration.noise)),
                sways,
                ground.from_feet,
                planted_share=planted_share,
            )
        )
    return scenes


def _calibrated(poses: Poses, shapes: Shapes, survey: Survey, shape_std: np.ndarray, fps: float | None) -> Calibration:
    skeleton = poses.skeleton
    known = shapes.lifted.shape[2]
    tracks = poses.groups("clip", "person")
    order = np.concatenate(tracks)
    person = np.repeat(np.arange(len(tracks)), list(map(len, tracks)))
    joints = np.flatnonzero(shapes.is_detected & poses.keypoints[..., 2].any(axis=(0, 1)))[
        :_CALIBRATION_JOINTS
    ].tolist()
    has_length = fps and shapes.lifted.any()
    bones = [bone for bone in skeleton.bones() if has_length and set(bone) <= set(joints) and max(bone) < known]
    seen = Observations(
        poses.keypoints[:, :, joints][order],
        shapes.lifted[:, :, np.array(skeleton.stand_ins(known))[joints]][order],
        person,
        _CALIBRATION_SHAPE_RATIO * shape_std[joints],
        np.array([list(map(joints.index, bone)) for bone in bones], int).reshape(-1, 2),
    )
    # Clips are kept a few seconds apart, so that nothing is smoothed across them.
    frame = poses.frame_numbers() - poses.frame_numbers().min()
    for earlier, later in itertools.pairwise(poses.groups("clip")):
        frame[later] += frame[earlier].max() - frame[later].min() + round(5 * (fps or 0))
    rig, noise, turns = calibrate(survey.rig, survey.prior, seen, frame[order], fps)
    return Calibration(rig, noise, None if turns is None else turns[np.argsort(order)])
