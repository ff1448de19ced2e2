"""The motion that drives rendered people: built in, or from files that are split by subject."""

import dataclasses
import itertools
import logging
from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

import numpy as np
from ml_collections import ConfigDict
from msgspec import Meta

from hpejax import formats, synthetic
from hpejax.datasets.rows import fingerprint
from hpejax.datasets.splits import held_out
from hpejax.errors import require
from hpejax.formats import BodyMotion

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class RenderedTestSpec:
    """The subjects that a stored model is scored on by default, and how many clips are rendered of them."""

    subjects: tuple[int | str, ...]
    clips: Annotated[int, Meta(ge=1)]

    @classmethod
    def from_config(cls, data: ConfigDict) -> Self:
        """From a config's `data` section."""
        subjects = tuple(subject if isinstance(subject, int) else str(subject) for subject in data.eval_subjects)
        return cls(subjects, data.eval_clips)


class MotionSet(NamedTuple):
    """Motion to draw from, and a digest of it."""

    source: synthetic.MotionSource
    fingerprint: str


BUILT_IN = MotionSet(synthetic.any_action, "built in")


def read_motions(path: str, subjects: Sequence[object], parameter: str) -> MotionSet:
    """The motion of these subjects, or of all if none is named. A message calls them `parameter`."""
    return _library(_of_subjects(formats.read_body_motions(path), subjects, path, parameter))


def training_and_test_motions(config: ConfigDict) -> tuple[MotionSet, MotionSet]:
    """By a config's `train`, `eval`, `subjects`, `eval_subjects` and `holdout`. The two never share a clip."""
    test = read_motions(config.eval, config.eval_subjects, "`config.data.eval_subjects`") if config.eval else None
    if not config.train:
        _log.info("No `config.data.train`: training on renders of built-in synthetic motion.")
        return BUILT_IN, test or BUILT_IN
    everything = formats.read_body_motions(config.train)
    train = _of_subjects(everything, config.subjects, config.train, "`config.data.subjects`")
    if test and config.eval != config.train:
        return _library(train), test
    if config.eval_subjects:
        held = _of_subjects(everything, config.eval_subjects, config.train, "`config.data.eval_subjects`")
        train = [motion for motion in train if not any(motion is other for other in held)]
    else:
        train, held = _split(train, config.holdout)
    require(train, f"{config.train}: no motion is left to train on once the test subjects are taken out.")
    return _library(train), _library(held)


def _of_subjects(motions: list[BodyMotion], subjects: Sequence[object], path: str, parameter: str) -> list[BodyMotion]:
    wanted = {_subject_id(subject) for subject in subjects}
    found = dict.fromkeys(_subject_id(motion.subject) for motion in motions)
    missing = ", ".join(sorted(wanted - set(found)))
    require(not missing, f"{path}: it has no subject {missing} for {parameter}. It has: {', '.join(list(found)[:30])}.")
    return [motion for motion in motions if not wanted or _subject_id(motion.subject) in wanted]


def _subject_id(subject: object) -> str:
    return str(int(str(subject))) if str(subject).isdecimal() else str(subject)


def _split(motions: list[BodyMotion], share: float) -> tuple[list[BodyMotion], list[BodyMotion]]:
    """The last clips are held out; or the end, if there is only one."""
    if len(motions) > 1:
        is_held = held_out(np.arange(len(motions)), share)
        return list(itertools.compress(motions, ~is_held)), list(itertools.compress(motions, is_held))
    (whole,) = motions
    # Counted from the start, as it is the training share that is rounded to whole frames.
    is_trained = held_out(-np.arange(len(whole.pose)), 1 - share)
    train, held = (
        whole._replace(pose=whole.pose[rows], translation=whole.translation[rows]) for rows in (is_trained, ~is_trained)
    )
    return [train], [held]


def _library(motions: Sequence[BodyMotion]) -> MotionSet:
    content = [(motion.pose, motion.translation, np.array([motion.up, motion.fps])) for motion in motions]
    return MotionSet(synthetic.MotionLibrary(motions), fingerprint(content))
