"""Tracking metrics, from py-motmetrics."""

from collections.abc import Iterable, Iterator

import numpy as np
from jaxtyping import Float, Int

from hpejax.errors import import_extra
from hpejax.formats.motion.mot import Tracks


def overlaps(one: Float[np.ndarray, "N 4"], other: Float[np.ndarray, "M 4"]) -> Float[np.ndarray, "N M"]:
    """Intersection over union, of boxes as left, top, right and bottom."""
    least, most = np.maximum(one[:, None, :2], other[:, :2]), np.minimum(one[:, None, 2:], other[:, 2:])
    shared = np.prod(np.maximum(most - least, 0), axis=-1)
    first, second = (np.prod(np.maximum(boxes[:, 2:] - boxes[:, :2], 0), axis=-1) for boxes in (one, other))
    return shared / np.maximum(first[:, None] + second - shared, 1e-9)


def frame_by_frame(truth: Tracks, found: Tracks) -> Iterator[tuple[Int[np.ndarray, " N"], Int[np.ndarray, " M"]]]:
    """The rows of each that lie in one frame."""
    frames, groups = np.union1d(truth.frame, found.frame), []
    for tracks in (truth, found):
        order = np.argsort(tracks.frame, kind="stable")
        groups.append(np.split(order, np.searchsorted(tracks.frame[order], frames[1:])))
    return zip(*groups, strict=True)


def tracking_scores(videos: Iterable[tuple[Tracks, Tracks]], *, iou: float = 0.5) -> dict[str, float]:
    """MOTA, IDF1 and identity switches over pairs of (truth, found). Boxes may match from an overlap of `iou`."""
    motmetrics = import_extra("motmetrics", "evaluation")
    names = ["num_objects", "num_predictions", "num_misses", "num_false_positives", "num_switches", "idtp"]
    host, totals = motmetrics.metrics.create(), np.zeros(len(names))
    for truth, found in videos:
        events = motmetrics.MOTAccumulator(auto_id=True)
        for ours, theirs in frame_by_frame(truth, found):
            shared = overlaps(truth.boxes[ours], found.boxes[theirs])
            events.update(truth.person[ours], found.person[theirs], np.where(shared >= iou, 1 - shared, np.nan))
        counts = host.compute(events, metrics=names, return_dataframe=False)
        totals += [counts[name] for name in names]
    true, predicted, misses, extras, switches, identified = totals.tolist()
    return {
        "mota": 1 - (misses + extras + switches) / max(true, 1),
        "idf1": 2 * identified / max(true + predicted, 1),
        "id_switches": int(switches),
    }
