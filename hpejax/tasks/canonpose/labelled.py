"""A labelled data set's poses, joined to the user's own detections in its videos."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Sequence

import numpy as np
from etils import epath
from jaxtyping import Float, Int

from hpejax import formats, skeletons
from hpejax.datasets.pose_sets import SKELETON, LabelledView, MultiViewTake, pose_set_in
from hpejax.errors import require
from hpejax.formats.media import video
from hpejax.structures import Poses

_log = logging.getLogger(__name__)

_MAX_MEDIAN_ERROR = 0.25  # The median error, in sizes of the pose, past which detections are not of these frames.
_MAX_UNSEEN = 0.05  # The share of labelled frames that may have nobody without a warning.
# Human3.6M ships the first video cut short, and the labels of the others shifted.
_DAMAGED = "S11/Directions.54138969"
_FAULTY = (_DAMAGED, "S9/Greeting.", "S9/SittingDown 1.", "S9/Waiting 1.")


@dataclasses.dataclass(frozen=True)
class Inputs:
    """The folder of `detections`, with their `skeleton` if they do not name it; or else the labels, as `true_2d`."""

    detections: str | None = None
    true_2d: bool = False
    skeleton: str | None = None

    @functools.cached_property
    def listing(self) -> Callable[[epath.Path], list[epath.Path]]:
        """A folder holds the files of many videos, and is listed once."""
        return functools.cache(lambda folder: sorted(folder.iterdir()) if folder.is_dir() else [])


def read(path: str, inputs: Inputs, split: str, subjects: Sequence[int | str] = (), stride: int = 0) -> Poses:
    """A split of a published data set, as unrelated instants with their ground truth.

    Args:
        path: the data set's folder.
        inputs: where the keypoints come from.
        split: "train" or "test".
        subjects: such as 9 or "S9". By default all of the split's.
        stride: take every so many frames. 0 takes all for training, and for testing as many as the papers do.
    """
    kind = pose_set_in(path)
    assert kind
    require(
        bool(inputs.detections) != inputs.true_2d,
        f"{path}: give either the folder of your detections in {kind.name}'s videos, as `config.data.detections` "
        "(or `detections=`), or `config.data.true_2d` (or `true_2d=`) for its own labels.",
    )
    require(stride >= 0, f"The stride between scored frames must be positive, not {stride}.")
    numbers = [str(subject).upper().lstrip("TS") for subject in subjects]
    require(all(map(str.isdecimal, numbers)), f"Subjects are numbers, such as 9,11, not {subjects}.")
    stride = stride or (kind.test_stride if split == "test" else 1)
    return Poses.stacked([_poses(take, inputs, stride) for take in kind.takes(path, split, list(map(int, numbers)))])


def paper_joints(poses: Poses) -> skeletons.Skeleton:
    """The paper's 16, less those that the detector does not give."""
    found = np.array(poses.skeleton.joints)[poses.keypoints[..., 2].any(axis=(0, 1))]
    joints = skeletons.load("canonpose16").joints
    if lacking := [name for name in joints if name not in found]:
        _log.warning("The detections have no %s, so fewer joints are scored than in the paper.", ", ".join(lacking))
    return skeletons.Skeleton.from_names(name for name in joints if name in found)


def _poses(take: MultiViewTake, inputs: Inputs, stride: int) -> Poses:
    instants = np.unique(np.concatenate([labels.frames for labels in take.views]))[::stride]
    shape = len(instants), len(take.views), len(SKELETON)
    keypoints = np.zeros((*shape, 3), np.float32)
    true_keypoints = np.full((*shape, 2), np.nan, np.float32)
    joints_3d = np.full((*shape, 3), np.nan, np.float32)
    for view, labels in enumerate(take.views):
        if inputs.true_2d:
            given = np.dstack([labels.keypoints, np.ones(labels.joints.shape[:2])])
        else:
            given = _detected(labels, inputs)
        _, rows, label_rows = np.intersect1d(instants, labels.frames, return_indices=True)
        keypoints[rows, view] = given[label_rows]
        true_keypoints[rows, view] = labels.keypoints[label_rows]
        joints_3d[rows, view] = labels.joints[label_rows]
    subject = np.full(len(instants), take.subject)
    rig = np.full(len(instants), take.rig)
    return Poses(keypoints, SKELETON, rig=rig, subject=subject, joints_3d=joints_3d, true_keypoints=true_keypoints)


def _detected(labels: LabelledView, inputs: Inputs) -> Float[np.ndarray, "T J 3"]:
    stem = epath.Path(inputs.detections) / labels.name
    named = (stem.name, f"{stem.name}.", f"{stem.name}_")
    files = [
        file
        for file in inputs.listing(stem.parent)
        if (file.name == named[0] or file.name.startswith(named[1:])) and file.suffix.lower() not in video.SUFFIXES
    ]
    if labels.name == _DAMAGED and not files:
        return np.zeros(labels.joints.shape)
    require(files, f"{stem}.json is missing. Each video needs a keypoint file of any kind, or a folder, of that name.")
    require(len(files) == 1, f"{stem}: both {' and '.join(file.name for file in files[:2])} have this name. Keep one.")

    file = formats.read_keypoints(files[0], skeleton=inputs.skeleton)
    keypoints = file.keypoints[:, 0] if isinstance(file, Poses) else file.keypoints
    frame = np.arange(len(keypoints)) if file.frame is None else file.frame
    skeletons.require_shared_joints(file.skeleton, SKELETON, files[0])
    keypoints = skeletons.map_keypoints(keypoints, file.skeleton, SKELETON)
    numbers = _numbering(labels.frames, frame if isinstance(file, Poses) else file.frames)
    chosen, errors = _nearest(keypoints, frame, labels.keypoints, numbers)
    require(
        np.median(errors) < _MAX_MEDIAN_ERROR or labels.name.startswith(_FAULTY),
        f"{files[0]}: in most labelled frames it has nobody near the labelled person. It must be of {labels.name}, "
        "whole, and at its own size and frame rate.",
    )
    if (unseen := np.isinf(errors).mean()) > _MAX_UNSEEN:
        _log.warning("%s has nobody in %.0f%% of the labelled frames, which are left out.", files[0], 100 * unseen)
    return chosen


def _numbering(labelled: Int[np.ndarray, " T"], listed: Int[np.ndarray, " N"]) -> Int[np.ndarray, " T"]:
    """The numbers that the labelled frames have in a detector's file."""
    first = listed.min()
    last = listed.max()
    if (first, last) == (0, len(labelled) - 1):  # An array with a row for each.
        return np.arange(len(labelled))
    from_one = first != labelled[0] and first in (1, labelled[0] + 1) and last > labelled[-1]
    return labelled + from_one


def _nearest(
    keypoints: Float[np.ndarray, "M J 3"],
    frame: Int[np.ndarray, " M"],
    ground_truth: Float[np.ndarray, "T J 2"],
    numbers: Int[np.ndarray, " T"],
) -> tuple[Float[np.ndarray, "T J 3"], Float[np.ndarray, " T"]]:
    """The detection nearest to each frame's labels, and how far it is off in sizes of the pose."""
    useful = np.isin(frame, numbers) & keypoints[..., 2].any(axis=-1)
    keypoints = keypoints[useful]
    row = np.searchsorted(numbers, frame[useful])
    distances = np.linalg.norm(keypoints[..., :2] - ground_truth[row], axis=-1)
    error = np.mean(distances, axis=-1, where=keypoints[..., 2] > 0) / np.ptp(ground_truth, axis=1).max(axis=-1)[row]
    order = np.argsort(error)
    rows, first = np.unique(row[order], return_index=True)
    chosen = np.zeros((*ground_truth.shape[:2], 3), np.float32)
    errors = np.full(len(ground_truth), np.inf)
    chosen[rows] = keypoints[order[first]]
    errors[rows] = error[order[first]]
    return chosen, errors
