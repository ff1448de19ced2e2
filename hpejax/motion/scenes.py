"""Makes a `Motion` of what the methods find."""

import dataclasses

import numpy as np
from jaxtyping import Float, Int

from hpejax.datasets.takes import CameraTake
from hpejax.errors import reading, require
from hpejax.formats.timing import DEFAULT_FPS, require_affordable
from hpejax.motion.captured import CapturedMotion
from hpejax.multiview import Reconstruction
from hpejax.skeletons import Skeleton
from hpejax.structures import Camera, CameraRig, Poses
from hpejax.tracking.people import by_prominence, in_view

# From a camera's axes to x right, y up and z towards the camera.
Y_UP = np.array([1, -1, -1], np.float32)


def from_camera_axes(
    joints: Float[np.ndarray, "T P J 3"],
    skeleton: Skeleton,
    frame: Int[np.ndarray, " T"],
    time: Float[np.ndarray, " T"],
    fps: float,
    camera: Camera,
) -> CapturedMotion:
    """From joints in metres in one camera's axes, NaN where a person is absent. The camera is the world's origin."""
    cameras = CameraRig.of_cameras([camera]).in_world(1.0, np.diag(Y_UP), np.zeros(3))
    unknown = np.full(joints.shape[:-1], np.nan, np.float32)
    return CapturedMotion(
        joints * Y_UP, skeleton, frame, time, fps, unknown, cameras, np.ones(1, bool), has_floor=False
    )


def require_one_scene(poses: Poses, name: str) -> None:
    require(
        len(poses.groups("clip", "rig")) == 1,
        f"{name}: it holds several clips or unrelated images, and a motion is one scene. Give one take, or have "
        "`predict` write them all as .npz or .csv.",
    )
    frame = poses.frame_numbers()
    require(
        all(len(np.unique(frame[rows])) == len(rows) for rows in poses.groups("person")),
        f"{name}: it has several rows for one frame. Tell them apart with `person` or `clip`.",
    )


def from_reconstruction(result: Reconstruction, take: CameraTake) -> CapturedMotion:
    """Over all of the take's frames. Without cameras that stay in place, each person is root-centred."""
    poses = result.source
    require_one_scene(poses, take.name)
    with reading(take.name, "one motion"):
        require_affordable(take.frames[-1] - take.frames[0] + 1, len(poses))
    frames = np.arange(take.frames[0], take.frames[-1] + 1)
    time = np.interp(frames, take.frames, take.time)
    frame = poses.frame_numbers()
    fps = poses.fps or DEFAULT_FPS

    seen = in_view(poses.keypoints)
    people = [rows for rows in by_prominence(poses) if seen[rows].any()]
    points = result.in_camera[:, 0] * Y_UP if result.world is None else result.world
    joints = np.full((len(frames), len(people), *points.shape[1:]), np.nan, np.float32)
    uncertainty = joints[..., 0].copy()
    for person, rows in enumerate(people):
        joints[frame[rows] - frames[0], person] = points[rows]
        if result.uncertainty is not None:
            uncertainty[frame[rows] - frames[0], person] = result.uncertainty[rows]
    known = take.cameras
    cameras = dataclasses.replace(
        result.cameras or CameraRig.uncalibrated(len(known)),
        names=known.names,
        size=known.size,
        time_offset=known.time_offset,
    )
    used = np.asarray(seen.any(axis=0))
    has_floor = result.world is not None
    errors = None
    if result.scene:
        errors = np.full(len(cameras), np.nan)
        errors[cameras.is_calibrated] = result.scene.reprojection_error
    return CapturedMotion(
        joints,
        result.skeleton,
        frames,
        time,
        fps,
        uncertainty,
        cameras,
        used,
        has_floor,
        errors,
        warnings=take.warnings,
    )
