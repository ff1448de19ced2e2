"""Accuracies and pictures of labelled clips, and the paper's test of robustness."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

from hpejax import viz
from hpejax.datasets import stacked
from hpejax.errors import require
from hpejax.formats import Clip
from hpejax.protocols import Report
from hpejax.tasks.posec3d.data import labels
from hpejax.tasks.posec3d.networks import Stream
from hpejax.tasks.posec3d.sampling import most_people

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def report(
    scores: Mapping[str, Float[np.ndarray, "N K"]],
    clips: Sequence[Clip],
    classes: Sequence[str],
    streams: Mapping[str, Stream],
    weights: Sequence[float] | None = None,
) -> Report:
    """Percentages of the streams together, and each one's top-1. The baseline always names the commonest class."""
    ground_truth = labels(clips)
    fused = np.average(list(scores.values()), axis=0, weights=weights)
    confusion = np.zeros((len(classes), len(classes)), int)
    np.add.at(confusion, (ground_truth, fused.argmax(axis=-1)), 1)
    counts = confusion.sum(axis=1)
    shares = {
        "top1": confusion.trace() / len(ground_truth),
        "top5": np.mean(np.any(np.argsort(-fused, kind="stable")[:, :5] == ground_truth[:, None], axis=-1)),
        "mean_class_accuracy": np.mean(confusion.diagonal()[counts > 0] / counts[counts > 0]),
        "baseline_top1": counts.max() / len(ground_truth),
        "baseline_mean_class_accuracy": 1 / np.count_nonzero(counts),
    }
    if len(scores) > 1:
        shares |= {f"{name}_top1": np.mean(own.argmax(axis=-1) == ground_truth) for name, own in scores.items()}
    return Report(
        {key: 100 * float(share) for key, share in shares.items()} | {"clips_scored": len(ground_truth)},
        {
            "confusion": lambda: viz.confusion_matrix(confusion, classes),
            "volume": lambda: _volume_picture(clips[0], classes[ground_truth[0]], streams),
        },
    )


def fusion_weights(given: Sequence[float | str], names: Sequence[str]) -> list[float]:
    """A checked weight for each of these names; equal ones if none is given."""
    try:
        weights = [float(weight) for weight in given] or [1.0] * len(names)
    except ValueError:
        weights = []
    valid = len(weights) == len(names) and min(weights) >= 0 and 0 < sum(weights) < np.inf
    require(valid, f"`weights=` takes a number of 0 or more for each of: {', '.join(names)}.")
    return weights


def _volume_picture(clip: Clip, label: str, streams: Mapping[str, Stream]) -> "Figure":
    drawn = {}
    for stream in streams.values():
        samples = stacked([stream.sampler(most_people([clip])).for_testing(clip, 1)])
        keypoints = stream.volumes.centered(samples, stream.test_size)[:, 0]
        for kind in stream.volumes.kinds:
            video = samples.video if kind == "rgb" else None
            volume = stream.volumes.heatmaps(kind, keypoints, stream.test_size) if video is None else video[0]
            drawn[kind] = np.asarray(volume[0])
    return viz.volume_sheet(drawn, f"{clip.name}: {label}")


def drop_keypoints(clips: Sequence[Clip], probability: float) -> list[Clip]:
    """Each person in each frame loses, with this probability, one joint from the elbows and knees outwards."""
    outer = [joint for limb in clips[0].skeleton.extremities().values() for joint in limb]
    require(outer, "`drop=` needs a skeleton with elbows or knees.")
    random = np.random.default_rng(0)
    damaged = []
    for clip in clips:
        keypoints = clip.keypoints.copy()
        frames, people = np.nonzero(random.random(keypoints.shape[:2]) < probability)
        keypoints[frames, people, random.choice(outer, len(frames))] = 0
        damaged.append(dataclasses.replace(clip, keypoints=keypoints))
    return damaged
