"""Joins the stretches in which one person is seen, across occlusions and absences, and drops what is nobody.

After a short gap, the place decides. After a long one only the body's measures can, so two people of one build are
told apart by nothing.
"""

import itertools

import numpy as np
from jaxtyping import Float, Int

from hpejax.multiview.bearings import Bearings, length, locate, unit
from hpejax.multiview.triangulation import triangulate
from hpejax.skeletons import Skeleton, anatomy
from hpejax.structures import CameraRig

# Metres and seconds.
_SHORT_GAP = 1.5
_SLACK = 0.15  # By so long two stretches of one person may overlap, where a detector reports them twice.
_JUMP = 0.1
_NEAR = 0.5
_WALKING_SPEED = 1.2
_RUNNING_SPEED = 6.0
_UNMEASURED_GAP = 6.0  # Somebody who cannot be measured may be hidden for so long, if they stay in place.
_SHADOW_DISTANCE = 0.45
_MIN_MEASURED_SECONDS = 0.3
_MIN_SECONDS = 0.4  # Of a person whom two cameras see.
_MIN_SECONDS_IN_ONE_CAMERA = 2.0
# Differences of build, as shares: the most for one person, and the least for two who are certainly not one.
_SAME_BUILD = 0.025
_BUILD_ERROR_IN_A_SECOND = 0.02
_OTHER_BUILD = 0.12
_END_FRAMES = 5


def identify(
    rig: CameraRig,
    keypoints: Float[np.ndarray, "N V J 3"],
    shapes: Float[np.ndarray, "N V J 3"],
    skeleton: Skeleton,
    stretch: Int[np.ndarray, " N"],
    frame: Int[np.ndarray, " N"],
    fps: float,
) -> Int[np.ndarray, " N"]:
    """The person in each row, or -1. Rows are in order of `stretch`, and then of `frame`."""
    bearings = Bearings.of(rig, keypoints, shapes)
    center, _, covariance = locate(rig, bearings)
    is_shared = bearings.seen.sum(axis=1) > 1
    kept = np.flatnonzero(is_shared | ~_shadows(rig, bearings, center, frame, np.bincount(stretch)[stretch]))
    # Where tracks slip from one person to another, the stretch jumps. Cutting too often is harmless.
    std = np.sqrt(np.trace(covariance, axis1=1, axis2=2))
    steps = length(np.diff(center[kept], axis=0)) - 2 * np.hypot(std[kept[:-1]], std[kept[1:]])
    is_cut = (
        (np.diff(stretch[kept]) != 0)
        | (np.diff(frame[kept]) > _SLACK * fps + 1)
        | (steps > _JUMP + _RUNNING_SPEED / fps)
    )
    parts = np.split(kept, np.flatnonzero(is_cut) + 1)

    def build(rows: np.ndarray) -> np.ndarray:
        rows = rows[is_shared[rows]]
        return _build(rig, keypoints[rows if len(rows) >= _MIN_MEASURED_SECONDS * fps else rows[:0]], skeleton)

    builds = np.array([build(rows) for rows in parts])
    ends = [[rows[:_END_FRAMES] for rows in parts], [rows[-_END_FRAMES:] for rows in parts]]
    first, last = (np.array([np.median(center[rows], axis=0) for rows in side]) for side in ends)
    first_std, last_std = (np.array([np.median(std[rows]) for rows in side]) for side in ends)
    starts, stops = np.array([frame[rows[[0, -1]]] for rows in parts]).T / fps
    tolerance = _SAME_BUILD + _BUILD_ERROR_IN_A_SECOND / np.sqrt(
        [max(is_shared[rows].sum(), 1) / fps for rows in parts]
    )
    links = []
    for earlier in range(len(parts)):
        gap = starts - stops[earlier]
        distance = length(first - last[earlier]) - np.hypot(first_std, last_std[earlier])
        difference = _difference(builds, builds[earlier])
        is_near = (gap < _SHORT_GAP) & (distance < _NEAR + _WALKING_SPEED * gap) & ~(difference > _OTHER_BUILD)
        is_alike = (difference < np.maximum(tolerance, tolerance[earlier])) & (distance < _NEAR + _RUNNING_SPEED * gap)
        waited = np.isnan(difference) & (gap < _UNMEASURED_GAP) & (distance < _NEAR)
        cost = np.select([is_near, is_alike], [distance / _NEAR + np.abs(gap), 10 + difference], 20 + gap)
        links += [
            (cost[later], earlier, later)
            for later in np.flatnonzero((gap > -_SLACK) & (starts > starts[earlier]) & (is_near | is_alike | waited))
        ]

    owner = np.arange(len(parts))
    apart = set()
    for _, earlier, later in sorted(links):
        pair = owner[earlier], owner[later]
        if pair[0] != pair[1] and pair not in apart:
            one, other = (np.concatenate([parts[part] for part in np.flatnonzero(owner == own)]) for own in pair)
            longest = [max(np.flatnonzero(owner == own), key=lambda part: is_shared[parts[part]].sum()) for own in pair]
            if np.isin(frame[one], frame[other]).sum() > _SLACK * fps or _difference(*builds[longest]) > _OTHER_BUILD:
                apart.add(pair)
            else:
                owner[owner == pair[1]] = pair[0]

    person = np.full(len(frame), -1)
    least = min(_MIN_SECONDS * fps, is_shared.sum() / 2)
    for own in np.unique(owner):
        rows = np.concatenate([parts[part] for part in np.flatnonzero(owner == own)])
        rows = rows[np.argsort(-bearings.weight[rows].sum(axis=(1, 2)), kind="stable")]
        rows = rows[np.unique(frame[rows], return_index=True)[1]]
        if is_shared[rows].sum() >= least or len(rows) >= _MIN_SECONDS_IN_ONE_CAMERA * fps:
            person[rows] = own
    return person


def _shadows(
    rig: CameraRig, bearings: Bearings, center: np.ndarray, frame: np.ndarray, duration: np.ndarray
) -> np.ndarray:
    """The rows that a camera sees just where it misses somebody who is seen for longer: bad detections of them."""
    order = np.argsort(frame, kind="stable")
    is_shadow = np.zeros(len(frame), bool)
    view = bearings.seen.argmax(axis=1)
    sight = unit(bearings.offset[np.arange(len(view)), view])
    for shift in itertools.count(1):
        pairs = np.stack([order[:-shift], order[shift:]])
        pairs = pairs[:, frame[pairs[0]] == frame[pairs[1]]]
        if not pairs.size:
            break
        for row, other in (pairs, pairs[::-1]):
            miss = length(np.cross(center[other] - rig.position[view[row]], sight[row]))
            is_shadow[row] |= (
                (miss < _SHADOW_DISTANCE) & ~bearings.seen[other, view[row]] & (duration[other] > duration[row])
            )
    return is_shadow


def _build(rig: CameraRig, keypoints: Float[np.ndarray, "N V J 3"], skeleton: Skeleton) -> Float[np.ndarray, " B"]:
    """The logs of the limbs' and the trunk's lengths; NaN for one that two cameras never see."""
    build = np.full(len(anatomy.PROPORTIONS), np.nan)
    points = triangulate(rig, keypoints, 1e4 * keypoints[..., 2] ** 2)
    points[np.count_nonzero(keypoints[..., 2], axis=1) < 2] = np.nan
    named = dict(zip(skeleton.joints, points.swapaxes(0, 1), strict=True))
    for index, (start, end) in enumerate(anatomy.PROPORTIONS):
        sides = [side for side in anatomy.SIDES if {start.format(side), end.format(side)} <= set(named)]
        lengths = np.ravel([length(named[start.format(side)] - named[end.format(side)]) for side in sides])
        if np.isfinite(lengths).any():
            build[index] = np.log(np.nanmedian(lengths) + 1e-9)
    return build


def _difference(first: Float[np.ndarray, "*#batch B"], second: Float[np.ndarray, "*#batch B"]) -> np.ndarray:
    """The RMS of the relative differences; NaN if no part is known of both."""
    squares = (first - second) ** 2
    count = np.isfinite(squares).sum(axis=-1)
    return np.sqrt(np.nansum(squares, axis=-1) / np.where(count, count, np.nan))
