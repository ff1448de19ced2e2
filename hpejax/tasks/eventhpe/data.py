"""Tells what kind of data a path holds, and splits it for training and testing."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from ml_collections import ConfigDict

from hpejax import datasets
from hpejax.body import Body
from hpejax.datasets import Lazy, mmhpsd
from hpejax.datasets.motions import read_motions, training_and_test_motions
from hpejax.datasets.splits import held_out
from hpejax.errors import require
from hpejax.formats.motion.body_motion import has_body_motion
from hpejax.runtime.files import existing
from hpejax.tasks.eventhpe import sources
from hpejax.tasks.eventhpe.examples import EventData
from hpejax.tasks.eventhpe.spec import EventsSpec

_MMHPSD_TEST_SUBJECTS = (1, 2, 7)


def kind_of(path: str) -> Literal["motion", "mmhpsd", "recording"]:
    """What a path holds. No path stands for built-in motion."""
    if not path:
        return "motion"
    source = existing(path)
    if mmhpsd.is_mmhpsd(path):
        return "mmhpsd"
    if has_body_motion(path):
        return "motion"
    require(
        not source.is_dir() or (source / "events.txt").exists(),
        f"{path}: it holds no motion files and no events.txt, and is not MMHPSD, which has {mmhpsd.EXPECTED}.",
    )
    return "recording"


def load(config: ConfigDict, body: Body, events: EventsSpec) -> tuple[EventData, EventData]:
    """The training and the test data that a config's `data` section names."""
    require(0 < config.holdout < 1, "`config.data.holdout` must be above 0 and under 1.")
    require(
        min(config.clips, config.eval_clips) > 0, "`config.data.clips` and `config.data.eval_clips` must be positive."
    )
    reading = {"image_size": config.image_size, "time_unit": config.time_unit}
    kind = kind_of(config.train)
    test = None
    check_start(config.start, config.eval or config.train)
    if config.eval and (kind == "recording" or kind_of(config.eval) != kind):
        test = for_testing(config.eval, config.eval_subjects, config.eval_clips, body, events, config.start, **reading)

    if kind == "motion":
        motions, held = training_and_test_motions(ConfigDict(config.to_dict() | ({"eval": ""} if test else {})))
        test = test or sources.rendered(held, config.eval_clips, body, events, test=True)
        return sources.rendered(motions, config.clips, body, events, test=False), test
    if kind == "mmhpsd":
        subjects = config.eval_subjects or _MMHPSD_TEST_SUBJECTS
        test = test or for_testing(config.eval or config.train, config.eval_subjects, 0, body, events, config.start)
        takes = [take for take in _takes(config.train, config.subjects) if take.subject not in subjects]
        require(takes, f"{config.train}: no sequence is left to train on once the test subjects are taken out.")
        return sources.of_mmhpsd(takes, body, events, test=False), test

    whole = sources.of_recording(datasets.open_recording(config.train, **reading), events)
    if test:
        return whole, test
    held_pairs = int(held_out(np.arange(len(whole.pairs)), config.holdout).sum())
    kept = len(whole.pairs) - held_pairs
    fetch = whole.pairs.fetch
    require(held_pairs, f"{config.train}: `config.data.holdout` leaves no pair of frames to train on.")
    return whole._replace(pairs=Lazy(kept, fetch)), whole._replace(pairs=Lazy(held_pairs, lambda n: fetch(kept + n)))


def for_testing(
    path: str,
    subjects: Sequence[object],
    clips: int,
    body: Body,
    events: EventsSpec,
    start: str = "",
    **reading: Any,
) -> EventData:
    """All of a recording, these subjects of MMHPSD, or so many clips rendered from their motion."""
    kind = kind_of(path)
    if kind == "recording":
        return sources.of_recording(datasets.open_recording(path, **reading), events)
    if kind == "mmhpsd":
        return sources.of_mmhpsd(_takes(path, subjects, _MMHPSD_TEST_SUBJECTS), body, events, test=True, start=start)
    motions = read_motions(path, subjects, "`subjects=` or `config.data.eval_subjects`")
    return sources.rendered(motions, clips, body, events, test=True)


def check_start(start: str, path: str) -> None:
    """Refuses an estimated start that the data at this path does not have."""
    require(start in ("", *mmhpsd.STARTS), f"An estimated start is {' or '.join(mmhpsd.STARTS)}, not {start}.")
    require(not start or kind_of(path) == "mmhpsd", "Only MMHPSD has estimated starts to score from.")


def _takes(path: str, subjects: Sequence[object], default: Sequence[int] = ()) -> list[mmhpsd.MmhpsdTake]:
    """Of all these subjects; without any, of whichever of the `default` ones it has; or else of everybody."""
    wanted = [str(subject).lstrip("0") for subject in subjects or default]
    takes = [take for take in mmhpsd.list_takes(path) if not wanted or str(take.subject) in wanted]
    absent = sorted(set(wanted) - {str(take.subject) for take in takes})
    require(
        takes and not (subjects and absent),
        f"{path}: it has no sequence of the subjects {', '.join(absent)}. MMHPSD holds {mmhpsd.EXPECTED}.",
    )
    return takes
