"""Tells what each path holds, and splits it for training and testing."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from hpejax.body import Body
from hpejax.datasets import dyna3dpw
from hpejax.datasets.body_sets import EXPECTED, layout_of
from hpejax.datasets.motions import BUILT_IN, Motions, read_motions, training_and_test_motions
from hpejax.errors import require
from hpejax.formats.motion.body_motion import has_body_motion
from hpejax.runtime.files import existing, listed_paths
from hpejax.tasks.maq import sources
from hpejax.tasks.maq.clips import Mixture, Take

_log = logging.getLogger(__name__)

RENDERED = "rendered"  # Stands for built-in motion in a list of paths.

Tests = dict[str, list[Take]]  # By the prefix of their scores' keys.


class Data(NamedTuple):
    train: Mixture
    tests: Tests
    fingerprint: str


def load(config: ConfigDict, body: Body, video: Mapping[str, Any]) -> Data:
    """Without `eval`, the test split of the first source is scored on."""
    paths = listed_paths(config.train) or [RENDERED]
    weights = config.weights or (1,) * len(paths)
    valid = len(weights) == len(paths) and all(isinstance(weight, int | float) and weight > 0 for weight in weights)
    require(valid, f"`config.data.weights` takes a positive number for each of the {len(paths)} sources.")
    require(min(config.clips, config.eval_clips) > 0, "`config.data.clips` and data.eval_clips must be positive.")
    require(0 < config.holdout < 1, "`config.data.holdout` must be above 0 and under 1.")
    scored = config.eval or paths[0]

    for path, weight in zip(paths, weights, strict=True) if len(paths) > 1 else ():
        _log.info("%.0f%% of the clips come from %s.", 100 * weight / sum(weights), path)

    # Whatever can be refused is read before anything is rendered.
    filmed, motions, names = {}, {}, []
    for path in paths:
        if _is_motion(path):
            own = {"train": "" if path == RENDERED else path, "eval": ""}
            motions[path] = training_and_test_motions(ConfigDict(config.to_dict() | own))
            names.append(f"{config.clips} {motions[path][0].fingerprint}")
        else:
            filmed[path], name = sources.labelled(path, config.train_split, body, config.smpl, tuple(video["size"]))
            names.append(name)
    if scored in motions:
        tests = _rendered_tests(motions[scored][1], config.eval_clips, body, video)
    else:
        tests = for_testing(
            scored, config.eval_split, config.eval_subjects, config.eval_clips, body, config.smpl, video
        )
    filmed |= {p: sources.rendered(pair[0], config.clips, body, video, kind="train") for p, pair in motions.items()}
    return Data(Mixture([filmed[path] for path in paths], weights, video["frames"]), tests, " ".join(names))


def for_testing(
    path: str, split: str, subjects: Sequence[object], clips: int, body: Body, smpl: str, video: Mapping[str, Any]
) -> Tests:
    """A split of BEDLAM or 3DPW, all of Dyna3DPW, or so many clips rendered from these subjects' motion."""
    if labels := dyna3dpw.labels_in(path):
        return {"": sources.boxed(labels, tuple(video["size"]))}
    if not _is_motion(path):
        return {"": sources.labelled(path, split, body, smpl, tuple(video["size"]))[0]}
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
        useful = ("split", "smpl") if layout_of(path) == "3dpw" else ("split",)
    for name, value in options.items():
        require(not value or name in useful, f"{path}: `{name}=` does not apply to this kind of data. Leave it out.")


def _rendered_tests(motions: Motions, clips: int, body: Body, video: Mapping[str, Any]) -> Tests:
    return {
        "": sources.rendered(motions, clips, body, video, kind="test"),
        "long_": sources.rendered(motions, -(-clips // 4), body, video, kind="long"),
    }


def _is_motion(path: str) -> bool:
    if path == RENDERED:
        return True
    require(not dyna3dpw.labels_in(existing(path)), f"{path}: Dyna3DPW has only boxes. Give it as `config.data.eval`.")
    require(
        layout_of(path) or has_body_motion(path),
        f"{path}: it is not motion to render, and {EXPECTED}; {dyna3dpw.EXPECTED}.",
    )
    return not layout_of(path)
