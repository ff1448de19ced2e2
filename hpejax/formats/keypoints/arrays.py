"""Plain arrays, and the 2D `.npz` of VideoPose3D."""

import logging
from typing import Any

import numpy as np

from hpejax.errors import require
from hpejax.formats.keypoints.naming import SkeletonHint, body_of_holistic
from hpejax.formats.keypoints.parsed import Parsed
from hpejax.formats.pickles import pickled_member
from hpejax.formats.timing import checked_frames, clock_of

_log = logging.getLogger(__name__)

_MEDIAPIPE_JOINTS = 33
# Rows of MediaPipe's x, y, z, visibility: the pose alone, then with the hands, and with the face too.
_MEDIAPIPE_ROW_LENGTHS = (132, 258, 1662)
_MAX_PEOPLE = 30  # A longer second axis is more likely the frames.
_MAX_NEGATIVE_SCORES = 0.05  # The share above which MediaPipe's third number is its depth, which is signed.
_VIDEOPOSE3D_LAYOUTS = {"coco": ("coco17",), "h36m": ("h36m17",), "mpii": ("mpii16",)}


def parse_array(array: np.ndarray, hint: SkeletonHint) -> Parsed:
    """One camera: (frames, joints, 2 or 3), (frames, people, joints, 2 or 3), or MediaPipe's x, y, z, visibility."""
    require(array.size and array.dtype.kind in "iuf", "its array is empty, or holds no numbers.")
    if array.ndim == 2 and array.shape[1] in _MEDIAPIPE_ROW_LENGTHS:
        array = array[:, : 4 * _MEDIAPIPE_JOINTS].reshape(-1, _MEDIAPIPE_JOINTS, 4)
    elif array.ndim == 2 and array.shape[1] in (2, 3):
        array = array[None]
    require(
        array.ndim in (3, 4) and array.shape[-1] <= 5,
        f"an array of keypoints must have shape (frames, joints, 2 or 3), not {array.shape}.",
    )
    people = array.shape[1] if array.ndim == 4 else 1
    require(people <= _MAX_PEOPLE, f"an array of four axes must be (frames, people, joints, 3), not {array.shape}.")
    if people > 1:
        _log.info("Taking %s as frames, people and joints. For views, save a poses file.", array.shape[:3])

    points = body_of_holistic(array.reshape(-1, *array.shape[-2:]), hint)
    if points.shape[1] == _MEDIAPIPE_JOINTS and points.shape[2] > 2:
        has_depth = points.shape[2] > 3 or np.mean(points[..., 2] < 0) > _MAX_NEGATIVE_SCORES
        points = np.delete(points, 2, axis=-1)[..., :3] if has_depth else points
    return Parsed(points, np.arange(len(array)).repeat(people), "video" if people > 1 else "track", may_be_3d=True)


def with_frames(parsed: Parsed, frame: np.ndarray | None, time: np.ndarray | None) -> Parsed:
    """An array's rows under the frame numbers and the seconds that its file lists beside it."""
    rows = np.asarray(parsed.frame)
    for name, labels in (("frame", frame), ("time", time)):
        require(labels is None or labels.shape == (rows[-1] + 1,), f"`{name}` must have a number for each row.")
    frame = np.arange(rows[-1] + 1) if frame is None else checked_frames(frame)
    if time is not None:
        parsed = parsed._replace(clock=clock_of(frame, time))
    layout = parsed.layout if len(np.unique(frame)) == len(frame) else "video"
    return parsed._replace(frame=frame[rows], layout=layout)


def parse_videopose3d(archive: np.lib.npyio.NpzFile) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The arrays of a poses file, with a clip for each video and action, and the skeleton that the file implies."""
    metadata = pickled_member(archive, "metadata") if "metadata" in archive else {}
    takes = [cameras for actions in pickled_member(archive, "positions_2d").values() for cameras in actions.values()]
    require(len({len(cameras) for cameras in takes}) == 1, "its videos must all have the same number of cameras.")
    # The cameras of a take can run on for a few frames more or less.
    clips = [np.stack([view[: min(map(len, cameras))] for view in cameras], axis=1) for cameras in takes]
    arrays = {
        "keypoints": np.concatenate(clips),
        "clip": np.repeat(np.arange(len(clips)), [len(clip) for clip in clips]),
        "frame": np.concatenate([np.arange(len(clip)) for clip in clips]),
    }
    return arrays, _VIDEOPOSE3D_LAYOUTS.get(metadata.get("layout_name", ""), ())
