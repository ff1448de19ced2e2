"""What a user must know about a result: what was assumed, and what is in doubt."""

from collections.abc import Iterator

import numpy as np

from hpejax import skeletons
from hpejax.datasets.takes import CameraTake
from hpejax.formats.timing import DEFAULT_FPS
from hpejax.multiview import DEFAULT_HEIGHT, Reconstruction
from hpejax.multiview.bearings import unit
from hpejax.multiview.fusion import DOUBTFUL_MISFIT
from hpejax.structures import Motion, Poses
from hpejax.tracking.people import by_prominence, in_view

_HUMAN_HEIGHTS = (0.5, 2.5)  # Metres.
_UNITS = {"millimetres": 1000, "centimetres": 100}
_HEIGHT_TOLERANCE = 0.08
_MIN_ANGLE = 30  # Degrees between two cameras' lines of sight, or from opposite ones.
_MAX_NOISE = 0.05  # Metres: twice a usual detector's.
_MIN_PLANTED_SHARE = 0.6
_MIN_SHARE = 0.1  # Of the frames, for a fault to be worth a warning.


def at_true_scale(found: Reconstruction, height: float | None) -> tuple[Reconstruction, list[str]]:
    """By the height if one is given, or else by the calibration; with what was assumed."""
    metre = found.scene and found.scene.unit
    measured = DEFAULT_HEIGHT * (metre or 1)
    if height is not None:
        differs = metre and abs(measured / height - 1) > _HEIGHT_TOLERANCE
        note = (
            f"the first person is {height:g} m tall, as `height=` says. By the calibration it would be {measured:.3g}."
        )
        return found.scaled(height / DEFAULT_HEIGHT), [note] if differs else []
    if not metre:
        return found, [f"the first person is {DEFAULT_HEIGHT:g} m tall. For true lengths, give `height=`."]
    if not any(map(skeletons.anatomy.is_limb_joint, found.skeleton.joints)):
        return found.scaled(metre), ["the calibration is in metres. If not, lengths are in its unit."]
    for name, factor in _UNITS.items():
        if _HUMAN_HEIGHTS[0] < measured / factor < _HUMAN_HEIGHTS[1]:
            return found.scaled(metre / factor), [
                f"the calibration is in {name}, as the first person is {measured:.0f} tall."
            ]
    is_plausible = _HUMAN_HEIGHTS[0] < measured < _HUMAN_HEIGHTS[1]
    note = f"the calibration is in metres, though the first person is {measured:.3g} tall. If not, give `height=`."
    return found.scaled(metre), [] if is_plausible else [note]


def assumptions(found: Reconstruction, take: CameraTake, focal: float | None) -> Iterator[str]:
    if not take.poses.fps:
        yield f"{DEFAULT_FPS:g} frames a second. If that is wrong, give `fps=`."
    if found.cameras and len(found.cameras) == 1:
        yield "the camera stands still. If it moves, the path is relative to it."
        if focal is None:
            yield f"a focal length of {found.cameras.focal[0, 0]:.0f} px, with which all depths scale. See `focal=`."
    if found.scene and np.isnan(take.cameras.size).any() and np.isnan(take.cameras.matrix).any():
        yield "the people are near the middle of each picture. For better cameras, give `image_size=`."
    if found.scene and not found.scene.floor_from_feet:
        yield "the cameras are level and the lowest joints are on the floor, as nobody stands."


def doubts(found: Reconstruction, motion: Motion) -> list[str]:
    poses = found.source
    if not found.scene or not found.cameras:
        return [
            "The cameras seem to travel, so there is no floor and no path: each person is root-centred, and all are "
            "equally tall."
        ]
    if poses.views == 1:
        texts = ["One camera sees no depth, so poses and distances along its view are rough. Two are far better."]
        if found.scene.floor_from_feet and found.scene.planted_share < _MIN_PLANTED_SHARE:
            texts.append(
                "The feet seldom come to rest in the picture. Unless this is a run or a treadmill, the camera moves, "
                "and the path is wrong."
            )
        return [*texts, *_about_people(poses, motion.people)]
    names = np.array(motion.cameras.names)[found.cameras.is_calibrated]
    texts = [
        f"{name}: it is hand-held. Its turning is undone, but paths are rough." for name in names[found.scene.sways]
    ]
    if found.scene.misfit > DOUBTFUL_MISFIT:
        texts.append("The cameras fit badly as one rig. One may have been carried or zoomed, so poses are rough.")
    if found.scene.noise > _MAX_NOISE:
        texts.append(
            f"The cameras disagree by {1000 * found.scene.noise:.0f} mm, which is a lot. "
            "Check the detections, `skeleton=` and `fps=`."
        )
    sight = unit(np.nanmean(motion.joints[:, 0], axis=(0, 1)) - found.cameras.position[found.cameras.is_calibrated])
    widest = np.degrees(np.arccos(np.abs(sight @ sight.T).min().clip(max=1)))
    if widest < _MIN_ANGLE:
        texts.append(
            f"The cameras look along nearly one line ({widest:.0f} degrees off), so depth is uncertain. "
            "Stand two at right angles."
        )
    return [*texts, *_about_people(poses, motion.people)]


def _about_people(poses: Poses, count: int) -> list[str]:
    texts = []
    limbs = [joint for joint, name in enumerate(poses.skeleton.joints) if skeletons.anatomy.is_limb_joint(name)]
    for number, rows in enumerate(by_prominence(poses)[:count], 1):
        keypoints = poses.keypoints[rows][in_view(poses.keypoints[rows]).any(axis=1)]
        alone = np.mean(in_view(keypoints).sum(axis=1) == 1) if len(keypoints) else 0
        if alone > _MIN_SHARE and poses.views > 1:
            texts.append(f"Person {number} is seen by just one camera in {alone:.0%} of their frames, which are rough.")
        if hidden := [
            poses.skeleton.joints[joint] for joint in limbs if np.mean(keypoints[:, :, joint, 2].any(axis=1)) < 0.5
        ]:
            texts.append(
                f"No camera sees person {number}'s {', '.join(hidden)} for most of the time, so those are guessed."
            )
    return texts
