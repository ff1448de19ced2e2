"""Tells what each path holds, and splits it for training and testing."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from ml_collections import ConfigDict

from hpejax.body import Body
from hpejax.datasets import bedlam, dyna3dpw, threedpw
from hpejax.datasets.motions import BUILT_IN, MotionSet, read_motions, training_and_test_motions
from hpejax.errors import require
from hpejax.formats.motion.body_motion import has_body_motion
from hpejax.runtime.files import existing, listed_paths
from hpejax.tasks.maq import sources
from hpejax.tasks.maq.clips import LabelledVideo, Mixture
from hpejax.tasks.maq.spec import VideoSpec

_log = logging.getLogger(__name__)

RENDERED = "rendered"  # Stands for built-in motion in a list of paths.
_CLIPS_PER_LONG_CLIP = 4  # A long clip has five windows, so both kinds take about as long to score.

Tests = dict[str, list[LabelledVideo]]  # By the prefix of their scores' keys.


class MaQData(NamedTuple):
    train: Mixture
    tests: Tests
    fingerprint: str


def load(config: ConfigDict, body: Body, video: VideoSpec) -> MaQData:
    """The data that a config's `data` section names. Without `eval`, the first source's test split is scored on."""
    paths = listed_paths(config.train) or [RENDERED]
    weights = config.weights or (1,) * len(paths)
    valid = len(weights) == len(paths) and all(isinstance(weight, int | float) and weight > 0 for weight in weights)
    require(valid, f"`config.data.weights` takes a positive number for each of the {len(paths)} sources.")
    require(
        min(config.clips, config.eval_clips) > 0, "`config.data.clips` and `config.data.eval_clips` must be positive."
    )
    require(0 < config.holdout < 1, "`config.data.holdout` must be above 0 and under 1.")
    scored = config.eval or paths[0]

    if len(paths) > 1:
        for path, weight in zip(paths, weights, strict=True):
            _log.info("%.0f%% of the clips come from %s.", 100 * weight / sum(weights), path)

    # Whatever can be refused is read before anything is rendered.
    filmed = {}
    motions = {}
    names = []
    for path in paths:
        if _is_motion(path):
            own = {"train": "" if path == RENDERED else path, "eval": ""}
            motions[path] = training_and_test_motions(ConfigDict(config.to_dict() | own))
            names.append(f"{config.clips} {motions[path][0].fingerprint}")
        else:
            filmed[path], name = sources.labelled(path, config.train_split, body, config.smpl, video.size)
            names.append(name)
    if scored in motions:
        tests = _rendered_tests(motions[scored][1], config.eval_clips, body, video)
    else:
        tests = for_testing(
            scored, config.eval_split, config.eval_subjects, config.eval_clips, body, config.smpl, video
        )
    filmed |= {p: sources.rendered(pair[0], config.clips, body, video, kind="train") for p, pair in motions.items()}
    return MaQData(Mixture([filmed[path] for path in paths], weights, video.frames), tests, " ".join(names))


def for_testing(
    path: str, split: str, subjects: Sequence[object], clips: int, body: Body, smpl: str, video: VideoSpec
) -> Tests:
    """A split of BEDLAM or 3DPW, all of Dyna3DPW, or so many clips rendered from these subjects' motion."""
    if labels := dyna3dpw.labels_in(path):
        return {"": sources.boxed(labels, video.size)}
    if not _is_motion(path):
        return {"": sources.labelled(path, split, body, smpl, video.size)[0]}
    motions = (
        BUILT_IN if path == RENDERED else read_motions(path, subjects, "`subjects=` or `config.data.eval_subjects`")
    )
    return _rendered_tests(motions, clips, body, video)


def check_options(path: str, **options: object) -> None:
    """Refuses those of `split`, `subjects` and `smpl` that this kind of data has no use for."""
    if dyna3dpw.labels_in(path):
        useful: tuple[str, ...] = ()
    elif _is_motion(path):
        useful = () if path == RENDERED else ("subjects",)
    else:
        useful = ("split", "smpl") if threedpw.is_3dpw(path) else ("split",)
    for name, value in options.items():
        require(not value or name in useful, f"{path}: `{name}=` does not apply to this kind of data. Leave it out.")


def _rendered_tests(motions: MotionSet, clips: int, body: Body, video: VideoSpec) -> Tests:
    return {
        "": sources.rendered(motions, clips, body, video, kind="test"),
        "long_": sources.rendered(motions, -(-clips // _CLIPS_PER_LONG_CLIP), body, video, kind="long"),
    }


def _is_motion(path: str) -> bool:
    if path == RENDERED:
        return True
    require(not dyna3dpw.labels_in(existing(path)), f"{path}: Dyna3DPW has only boxes. Give it as `config.data.eval`.")
    if bedlam.is_bedlam(path) or threedpw.is_3dpw(path):
        return False
    require(
        has_body_motion(path),
        f"{path}: it is not motion to render, and {bedlam.EXPECTED}; {threedpw.EXPECTED}; {dyna3dpw.EXPECTED}.",
    )
    return True
