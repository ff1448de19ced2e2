"""The motion that drives rendered people: built in, or from files that are split by subject."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from hpejax import formats, synthetic
from hpejax.datasets.rows import fingerprint
from hpejax.errors import require
from hpejax.formats import BodyMotion

_log = logging.getLogger(__name__)


class Motions(NamedTuple):
    source: synthetic.MotionSource
    fingerprint: str


BUILT_IN = Motions(synthetic.any_action, "built in")


def read_motions(path: str, subjects: Sequence[object], flag: str) -> Motions:
    """The motion of these subjects, or of all if none is named."""
    return _library(_of_subjects(formats.read_body_motions(path), subjects, path, flag))


def training_and_test_motions(config: ConfigDict) -> tuple[Motions, Motions]:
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
        train, held = _held_out(train, config.holdout)
    require(train, f"{config.train}: no motion is left to train on once the test subjects are taken out.")
    return _library(train), _library(held)


def _of_subjects(motions: list[BodyMotion], subjects: Sequence[object], path: str, flag: str) -> list[BodyMotion]:
    wanted = {_plain(subject) for subject in subjects}
    found = dict.fromkeys(_plain(motion.subject) for motion in motions)
    missing = ", ".join(sorted(wanted - set(found)))
    require(not missing, f"{path}: it has no subject {missing} for {flag}. It has: {', '.join(list(found)[:30])}.")
    return [motion for motion in motions if not wanted or _plain(motion.subject) in wanted]


def _plain(subject: object) -> str:
    return str(int(str(subject))) if str(subject).isdecimal() else str(subject)


def _held_out(motions: list[BodyMotion], share: float) -> tuple[list[BodyMotion], list[BodyMotion]]:
    """The last clips are held out; or the end, if there is only one."""
    if len(motions) > 1:
        count = min(max(round(share * len(motions)), 1), len(motions) - 1)
        return motions[:-count], motions[-count:]
    (whole,), cut = motions, round((1 - share) * len(motions[0].pose))
    train, held = (
        whole._replace(pose=whole.pose[rows], translation=whole.translation[rows])
        for rows in (slice(cut), slice(cut, None))
    )
    return [train], [held]


def _library(motions: Sequence[BodyMotion]) -> Motions:
    content = [(motion.pose, motion.translation, np.array([motion.up, motion.fps])) for motion in motions]
    return Motions(synthetic.MotionLibrary(motions), fingerprint(content))
