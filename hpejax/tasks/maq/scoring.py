"""MaQ's scores and pictures."""

import functools
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int
from matplotlib.figure import Figure
from PIL import Image
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from hpejax import body as bodies
from hpejax import metrics, viz
from hpejax.errors import UserError
from hpejax.formats.motion.mot import Tracks
from hpejax.metrics.tracking import frame_by_frame, tracking_scores
from hpejax.runtime import devices
from hpejax.skeletons.body_trees import BODY_JOINTS
from hpejax.structures import Boxes, Camera
from hpejax.tasks.maq.clips import BodyLabels, LabelledVideo
from hpejax.tasks.maq.networks import Candidates
from hpejax.tasks.maq.outputs import with_bodies
from hpejax.tasks.maq.smpl_protocol import SCORED_JOINTS, SmplProtocol
from hpejax.tasks.maq.tracking import Sightings

_log = logging.getLogger(__name__)

_PEOPLE_AT_ONCE = 64
_SHOWN_TAKES = 4
_SHOWN_FRAMES = 6
_SHOWN_WIDTH = 384


class Outcome(NamedTuple):
    """What was found in a take, beside a row of ground truth for each visible person in each frame."""

    take: LabelledVideo
    seen: Sightings
    tracks: Tracks
    labels: BodyLabels

    @classmethod
    def of(cls, take: LabelledVideo, seen: Sightings, labels: BodyLabels) -> "Outcome":
        """From the labels of all frames."""
        frame, person = np.nonzero(labels.visible)
        rows = BodyLabels(*(field[frame, person] for field in labels))
        return cls(take, seen, Tracks(frame, person, rows.boxes), rows)


def tracking(outcomes: Sequence[Outcome], iou: float) -> dict[str, float]:
    """MOTA, IDF1 and identity switches over all takes."""
    try:
        return tracking_scores([(outcome.tracks, outcome.seen.tracks) for outcome in outcomes], iou=iou)
    except UserError as error:  # A finished run must not fail for want of an extra.
        _log.warning("No MOTA or IDF1. %s", error)
        return {}


def pose_errors(
    outcomes: Sequence[Outcome], body: bodies.Body, iou: float, protocol: SmplProtocol | None = None
) -> dict[str, float]:
    """In mm, on the people whose bounding boxes match. The baseline is their own mean pose, at the mean shape."""
    pairs = []
    meshes = []
    for take, seen, tracks, labels in outcomes:
        true_rows, found_rows = _matches(tracks, seen.tracks, iou)
        pairs.append((BodyLabels(*(x[true_rows] for x in labels)), Candidates(*(x[found_rows] for x in seen.found))))
        if take.mesh:
            meshes += [functools.partial(take.mesh, tracks.frame[row], tracks.person[row]) for row in true_rows]
    truth, found = jax.tree.map(lambda *arrays: np.concatenate(arrays), *pairs)
    scores = {"matched": len(truth.pose) / max(sum(len(outcome.labels.pose) for outcome in outcomes), 1)}
    if not np.isfinite(truth.joints).any():
        return scores
    mean = np.stack([Rotation.from_rotvec(x).mean().as_rotvec() for x in np.nan_to_num(truth.pose).swapaxes(0, 1)])
    baseline = np.broadcast_to(mean.astype(np.float32), found.pose.shape), 0 * found.shape, 0 * found.expression
    estimates = {"": (found.pose, found.shape, found.expression), "baseline_": baseline}
    truths = truth.pose, truth.shape, truth.expression, truth.joints

    def fetch(rows: np.ndarray) -> tuple[Any, Any]:
        true = np.stack([meshes[row]() for row in rows]) if protocol else [array[rows] for array in truths]
        return jax.tree.map(lambda array: array[rows], estimates), true

    def measure(batch: tuple[Any, Any]) -> dict[str, Array | np.ndarray]:
        errors = functools.partial(_errors_on_smpl, protocol) if protocol else _errors
        return {prefix + key: x for prefix in estimates for key, x in errors(body, batch[0][prefix], batch[1]).items()}

    errors = devices.map_batches(measure, fetch, len(found.pose), per_device=_PEOPLE_AT_ONCE)
    scores |= {key: 1000 * float(x.mean()) for key, x in errors.items() if np.isfinite(x).all()}
    return scores | {"joints_scored": len(SCORED_JOINTS) if protocol else BODY_JOINTS}


def _errors_on_smpl(
    protocol: SmplProtocol, body: bodies.Body, estimate: Sequence[Array], true: Array
) -> dict[str, np.ndarray]:
    found = bodies.forward(body, estimate[0], estimate[1], expression=estimate[2]).vertices
    return protocol.errors(np.asarray(found), np.asarray(true))


@jax.jit
def _errors(body: bodies.Body, estimate: Sequence[Array], truth: Sequence[Array]) -> dict[str, Array]:
    """PVE is NaN where the labels are not SMPL-X's."""
    found = bodies.forward(body, estimate[0], estimate[1], expression=estimate[2])
    true = bodies.forward(body, truth[0], truth[1], expression=jnp.nan_to_num(truth[2]))
    joints = found.joints[:, :BODY_JOINTS], truth[3][:, :BODY_JOINTS]
    offsets = (found.vertices - found.joints[:, :1]) - (true.vertices - true.joints[:, :1])
    return {
        "mpjpe": metrics.mpjpe(metrics.joint_errors(*joints, align="root")),
        "pa_mpjpe": metrics.mpjpe(metrics.joint_errors(*joints, align="similarity")),
        "pve": jnp.linalg.norm(offsets, axis=-1).mean(axis=-1),
    }


def _matches(truth: Tracks, found: Tracks, iou: float) -> Int[np.ndarray, "2 N"]:
    pairs = []
    for true_rows, found_rows in frame_by_frame(truth, found):
        ious = Boxes(truth.boxes[true_rows]).iou(Boxes(found.boxes[found_rows]))
        best = zip(*linear_sum_assignment(ious * (ious >= iou), maximize=True), strict=True)
        pairs += [(true_rows[a], found_rows[b]) for a, b in best if ious[a, b] >= iou]
    return np.array(pairs, int).reshape(-1, 2).T


def sheet(outcomes: Sequence[Outcome], body: bodies.Body) -> Figure:
    """Frames from the whole length of some takes, under what was found in them."""
    rows: dict[str, list[np.ndarray]] = {}
    for number, outcome in enumerate(outcomes[:_SHOWN_TAKES], 1):
        frames = np.linspace(0, outcome.take.frames - 1, _SHOWN_FRAMES).astype(int)
        images, intrinsics, _ = outcome.take.clip(frames)
        zoom = _SHOWN_WIDTH / images.shape[2]
        size = _SHOWN_WIDTH, round(zoom * images.shape[1])
        rows[f"take {number}"] = [
            with_bodies(
                np.asarray(Image.fromarray(image).resize(size)), outcome.seen, frame, body, Camera(size, zoom * focal)
            )
            for image, focal, frame in zip(images, intrinsics.focal, frames, strict=True)
        ]
    return viz.image_sheet(rows, "A colour for each identity")
