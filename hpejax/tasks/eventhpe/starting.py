"""The pose that tracking starts from: read from a file, or fitted to the first frame's keypoints."""

import logging

import jax.numpy as jnp
import numpy as np
from etils import epath

from hpejax import body as bodies
from hpejax import formats
from hpejax.errors import reading, require
from hpejax.formats.archives import open_npz
from hpejax.formats.keypoints.naming import require_skeleton_used
from hpejax.formats.motion.body_motion import body_motion_of, has_body_motion
from hpejax.runtime.files import PathLike
from hpejax.skeletons.body_trees import BODY_JOINTS
from hpejax.structures import Camera
from hpejax.tasks.eventhpe.networks import StartState
from hpejax.tracking.people import find_people

_log = logging.getLogger(__name__)

_MIN_KEYPOINTS = 8  # Fewer leave most of the pose to the prior.


def read_start(path: PathLike, body: bodies.Body, camera: Camera, skeleton: str | None) -> StartState:
    """The start from a motion file's first row, or fitted to a keypoint file's first frame in this camera."""
    is_pose = has_body_motion(path)
    require(not (is_pose and skeleton), f"{path}: it holds a body's pose, not keypoints, so leave out `skeleton=`.")
    pose, shape, translation = _stored(path, body) if is_pose else _fitted(path, body, camera, skeleton)
    pelvis = np.asarray(body.joints.template)[:, 0] + translation
    require(
        pelvis[2] > 0 and np.all(np.abs(camera.project(pelvis) - camera.center) < camera.size),
        f"{path}: its person is not in the view of the {camera.size[0]}x{camera.size[1]} sensor. Keypoints must be in "
        "its pixels, and `trans` in metres in its axes: x right, y down, z forward.",
    )
    return StartState(pose, translation, shape, np.float32(camera.focal), camera.center)


def _stored(path: PathLike, body: bodies.Body) -> tuple[np.ndarray, ...]:
    with reading(path, "a start pose of `poses` and `trans`"), epath.Path(path).open("rb") as file:
        motion = body_motion_of(open_npz(file), fps=1, up="-y")
        require(
            motion.up == "-y", "its pose is in a world's axes. Transform it to the camera's, and set `up_axis` to -y."
        )
        require(
            not (motion.licensed and body.is_open and motion.shape.any()),
            "its `betas` are SMPL's, and mean something else to the open body. Give your SMPL file as `body=`.",
        )
    pose = motion.pose[0] if motion.pose.shape[1] == 24 else np.pad(motion.pose[0, :BODY_JOINTS], [(0, 2), (0, 0)])
    return pose, motion.shape[: len(body.joints.shape_basis)], motion.translation[0]


def _fitted(path: PathLike, body: bodies.Body, camera: Camera, skeleton: str | None) -> tuple[np.ndarray, ...]:
    found = formats.read_keypoints(path, skeleton=skeleton, image_size=camera.size)
    require_skeleton_used(skeleton, [found.skeleton], path)
    if isinstance(found, formats.Poses):
        keypoints = found.keypoints[0 if found.frame is None else found.frame.argmin(), 0]
    else:
        people = find_people(found)
        keypoints = people[0].keypoints[0] if people else np.zeros((1, 3))
    require(
        np.count_nonzero(keypoints[:, 2]) >= _MIN_KEYPOINTS,
        f"{path}: its first frame must show {_MIN_KEYPOINTS} or more joints of the main person.",
    )
    points = jnp.asarray(keypoints[:, :2])
    weights = jnp.asarray(keypoints[:, 2])
    focal = jnp.float32(camera.focal)
    fit = bodies.fit_2d(body, points, found.skeleton, focal, jnp.asarray(camera.center), weights=weights)
    _log.info("The start pose fits the keypoints to %.1f pixels.", fit.error)
    return tuple(map(np.asarray, fit[:3]))
