"""Tracking metrics, from py-motmetrics."""

from collections.abc import Iterable, Iterator

import numpy as np
from jaxtyping import Int

from hpejax.errors import import_extra
from hpejax.formats.motion.mot import Tracks
from hpejax.structures import Boxes


def frame_by_frame(truth: Tracks, prediction: Tracks) -> Iterator[tuple[Int[np.ndarray, " N"], Int[np.ndarray, " M"]]]:
    """For each frame that either has, the rows of the ground truth and those of the prediction."""
    frames = np.union1d(truth.frame, prediction.frame)
    groups = []
    for tracks in (truth, prediction):
        order = np.argsort(tracks.frame, kind="stable")
        groups.append(np.split(order, np.searchsorted(tracks.frame[order], frames[1:])))
    return zip(*groups, strict=True)


def tracking_scores(videos: Iterable[tuple[Tracks, Tracks]], *, iou: float = 0.5) -> dict[str, float]:
    """MOTA, IDF1 and identity switches over all videos.

    Args:
        videos: each one's ground truth and prediction.
        iou: the intersection over union from which two bounding boxes may match.
    """
    motmetrics = import_extra("motmetrics", "evaluation")
    names = ["num_objects", "num_predictions", "num_misses", "num_false_positives", "num_switches", "idtp"]
    host = motmetrics.metrics.create()
    totals = np.zeros(len(names))
    for truth, prediction in videos:
        events = motmetrics.MOTAccumulator(auto_id=True)
        for true_rows, predicted_rows in frame_by_frame(truth, prediction):
            ious = Boxes(truth.boxes[true_rows]).iou(Boxes(prediction.boxes[predicted_rows]))
            events.update(
                truth.person[true_rows], prediction.person[predicted_rows], np.where(ious >= iou, 1 - ious, np.nan)
            )
        counts = host.compute(events, metrics=names, return_dataframe=False)
        totals += [counts[name] for name in names]
    true, predicted, misses, false_positives, switches, identified = totals.tolist()
    return {
        "mota": 1 - (misses + false_positives + switches) / max(true, 1),
        "idf1": 2 * identified / max(true + predicted, 1),
        "id_switches": int(switches),
    }
