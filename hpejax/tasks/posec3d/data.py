"""LabelledClips clips, checked before any training or scoring starts."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from ml_collections import ConfigDict

from hpejax import datasets, skeletons, synthetic
from hpejax.datasets import ClipReader
from hpejax.datasets.spilling import Spill
from hpejax.datasets.splits import held_out
from hpejax.detection import Detector
from hpejax.errors import require
from hpejax.formats import Annotations, Clip
from hpejax.formats.keypoints.naming import require_skeleton_used
from hpejax.runtime.files import existing
from hpejax.skeletons import Skeleton

_log = logging.getLogger(__name__)

_TRAIN_SEED = 0
_EVAL_SEED = 1
_MAX_CLASSES = 100_000

# The published limb networks take COCO's limbs in this order.
_COCO_LIMBS = (
    (0, 5), (0, 6), (5, 7), (7, 9), (6, 8), (8, 10), (5, 11), (11, 13), (13, 15), (6, 12), (12, 14), (14, 16),
    (0, 1), (0, 2), (1, 3), (2, 4), (11, 12),
)  # fmt: skip


class LabelledClips(NamedTuple):
    """Clips, and the name of each label."""

    clips: list[Clip]
    classes: list[str]


class SplitChoice(NamedTuple):
    """The split asked for, the parameter that names it, and the splits to look for if none is asked for."""

    name: str | None
    parameter: str
    defaults: Sequence[str]

    def of(self, annotations: Annotations, path: str) -> str | None:
        """The split to take from this pickle, or None for all its clips."""
        found = self.name or next((name for name in self.defaults if name in annotations.splits), None)
        require(
            found or len(annotations.splits) < 2,
            f"{path}: choose one of its splits with {self.parameter}: {', '.join(annotations.splits)}.",
        )
        if found and not self.name:
            _log.info("Taking the split %s of %s.", found, path)
        return found


def with_published_limbs(skeleton: Skeleton) -> Skeleton:
    """COCO's skeleton with its limbs in pyskl's order; any other as it is."""
    return dataclasses.replace(skeleton, limbs=_COCO_LIMBS) if skeleton == skeletons.load("coco17") else skeleton


def class_names(config: ConfigDict) -> list[str] | None:
    """Those in `data.classes`, or else in the skeleton's file."""
    if config.classes:
        names = datasets.read_class_names(config.classes)
        require(names, f"{config.classes}: it has no `classes`.")
        return names
    return datasets.read_class_names(config.skeleton) if config.skeleton.lower().endswith(".json") else None


def read_labelled(path: str, reader: ClipReader, split: SplitChoice, classes: Sequence[str] | None) -> LabelledClips:
    """An annotation pickle or a folder of classes. Without `classes`, its labels' numbers or its folders name them."""
    source = existing(path)
    if source.is_dir():
        require(not split.name, f"{path}: a folder has no splits, so leave out {split.parameter}.")
        return LabelledClips(*reader.classes(source, classes))
    require(
        datasets.is_annotations(path), f"{path}: give an annotation pickle, or a folder with a folder for each class."
    )
    annotations = Annotations(path)
    clips = reader.annotated(annotations, split.of(annotations, path), source.parent)
    limit = len(classes) if classes else _MAX_CLASSES
    for clip in clips:
        require(clip.label is not None, f"{path}, clip {clip.name}: it has no `label`.")
        require(
            0 <= (clip.label or 0) < limit,
            f"{path}, clip {clip.name}: its label {clip.label} is not from 0 to {limit - 1}.",
        )
    return LabelledClips(clips, list(classes or map(str, range(labels(clips).max() + 1))))


def labels(clips: Sequence[Clip]) -> Int[np.ndarray, " N"]:
    """Each clip's ground-truth class."""
    return np.array([clip.label for clip in clips], np.int32)


def for_model(clips: Sequence[Clip], skeleton: Skeleton) -> list[Clip]:
    """The clips with a model's joints, if they share enough of them."""
    for clip in {clip.skeleton: clip for clip in clips}.values():
        skeletons.require_shared_joints(clip.skeleton, skeleton, clip.name)
    keep = Spill()
    return [clip.with_skeleton(skeleton, keep) for clip in clips]


def refuse_empty(clips: Sequence[Clip], source: str, parameter: str) -> None:
    """Names the clips that show no action, and the `parameter` that would accept them."""
    faults = [f"{clip.name} ({fault})" for clip in clips if (fault := clip.fault())]
    more = f" and {len(faults) - 3} more" if len(faults) > 3 else ""
    require(not faults, f"{source}: bad clips: {', '.join(faults[:3])}{more}. Fix or remove them, or give {parameter}.")


def load(config: ConfigDict, skeleton: Skeleton | None, video: bool) -> tuple[LabelledClips, list[Clip]]:
    """The clips that a config names, with `skeleton`'s joints if one is given. There may be none to test on."""
    require(config.people >= 0, f"`config.data.people` must be positive, not {config.people}.")
    videos = config.videos if video else None
    reader = ClipReader(
        config.skeleton, config.image_size, skeleton, videos, people=config.people, detector=Detector(config.detector)
    )
    if config.train:
        split = SplitChoice(config.train_split, "`config.data.train_split`", ["train"])
        train, classes = read_labelled(config.train, reader, split, class_names(config))
        require(len(set(labels(train))) > 1, f"{config.train}: training needs clips of two classes or more.")
        require_skeleton_used(config.skeleton, (clip.skeleton for clip in train), config.train)
    else:
        _log.info("No `config.data.train`: training on built-in synthetic actions, seen by a simulated detector.")
        require(config.synthetic_clips >= len(synthetic.ACTIONS), "`config.data.synthetic_clips` must be 6 or more.")
        train = datasets.synthetic_clips(config.synthetic_clips, seed=_TRAIN_SEED)
        classes = list(synthetic.ACTIONS)
    found = dict.fromkeys(clip.skeleton for clip in train)
    skeleton = skeleton or with_published_limbs(functools.reduce(Skeleton.joined, found))

    test: list[Clip] = []
    test_path = config.eval or (config.train if config.eval_split else "")
    require(0 <= config.holdout < 1, "`config.data.holdout` must be at least 0 and under 1.")
    if config.holdout:
        require(
            not test_path,
            "`config.data.holdout` replaces `config.data.eval` and `config.data.eval_split`. Give only one.",
        )
        train, test = _train_and_test(train, config.holdout)
    elif test_path:
        split = SplitChoice(config.eval_split, "`config.data.eval_split`", ["val", "test"])
        test = read_labelled(test_path, dataclasses.replace(reader, expected=skeleton), split, classes).clips
        if test_path == config.train and (shared := {clip.name for clip in test} & {clip.name for clip in train}):
            _log.warning("%d of the %d clips that are scored are training clips too.", len(shared), len(test))
    elif not config.train:
        test = datasets.synthetic_clips(max(config.synthetic_clips // 4, len(synthetic.ACTIONS)), seed=_EVAL_SEED)

    train = for_model(train, skeleton)
    test = for_model(test, skeleton)
    if not config.keep_empty:
        refuse_empty(train, config.train, "`config.data.keep_empty`")
        refuse_empty(test, test_path or config.train, "`config.data.keep_empty`")
    _log.info(
        "%d clips of %d classes to train on, %d to score; %d joints.",
        len(train),
        len(classes),
        len(test),
        len(skeleton),
    )
    return LabelledClips(train, classes), test


def _train_and_test(clips: list[Clip], share: float) -> tuple[list[Clip], list[Clip]]:
    """The last clips of each class are held out, as neighbouring clips often show the same person."""
    held = held_out(np.arange(len(clips)), share, strata=labels(clips))
    require(held.any(), f"`config.data.holdout={share}` leaves no clip to score. Raise it.")
    return [clips[row] for row in np.flatnonzero(~held)], [clips[row] for row in np.flatnonzero(held)]
