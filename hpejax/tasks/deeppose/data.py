"""The people to train, validate and test on: from data sets, or rendered."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from hpejax import body as bodies
from hpejax import datasets, skeletons, synthetic
from hpejax.datasets import cache
from hpejax.datasets.people import People, person_boxes
from hpejax.datasets.photos import read_people
from hpejax.datasets.splits import held_out
from hpejax.errors import require
from hpejax.runtime.files import listed_paths
from hpejax.skeletons import Skeleton

_log = logging.getLogger(__name__)

_SPLITS = ("train", "test", "all")
_SHOTS = 2  # Of each rendered scene.


class PeopleSplits(NamedTuple):
    """No network trains on `validation`, so its errors are those to expect."""

    train: People
    validation: People
    test: People


def load(config: ConfigDict, render_side: int) -> PeopleSplits:
    """The people that a config's `data` section names, or else rendered ones in pictures of this side."""
    require(0 <= config.holdout < 1, "`config.data.holdout` must be 0 or more, and under 1.")
    require(config.eval_split in ("", "val", *_SPLITS), "`config.data.eval_split` is val, train, test or all.")
    if config.train:
        sets = _read(config.train)
        everybody = _of_split(sets, config.train_split or _first_found(sets, "train"), config.train)
    else:
        _log.info("No `config.data.train`: training on rendered people.")
        sets = []
        everybody = rendered(config.people, render_side, test=False)
    train, validation = _train_and_validation(everybody, config.holdout)

    if config.eval_split == "val":
        test = validation
    elif config.eval:
        test = for_testing(config.eval, config.eval_split)
    elif not config.train:
        test = rendered(config.eval_people, render_side, test=True)
    elif config.eval_split or ("test" not in everybody.split and _first_found(sets, "test") == "test"):
        test = _of_split(sets, config.eval_split or "test", config.train)
    else:
        test = validation
    return PeopleSplits(train, validation, test)


def for_testing(paths: str, split: str | None) -> People:
    """By default the test split, or everybody if there is none."""
    sets = _read(paths)
    return _of_split(sets, split or _first_found(sets, "test"), paths)


def for_model(people: People, skeleton: Skeleton, source: str) -> People:
    """Those who have a label on any of the model's joints."""
    people = people.with_skeleton(skeleton)
    require(people.labelled.any(), f"{source}: it labels none of the model's joints ({', '.join(skeleton.joints)}).")
    return people.select(people.labelled.any(axis=1))


def photo_names(people: People) -> list[str]:
    """What tells one photo from another, wherever its data set lies."""
    return [
        datasets.fingerprint(one[::8, ::8]) if isinstance(one, np.ndarray) else f"{one.name} {one.stat().length}"
        for one in people.photos
    ]


def rendered(count: int, side: int, *, test: bool) -> People:
    """One person to a picture, in built-in motion, with COCO's joints."""
    require(count > 0, "`config.data.people` and `config.data.eval_people` must be positive.")
    body = bodies.load("open_smpl_lowpoly")
    skeleton = skeletons.load("coco17")
    own = Skeleton.from_names(body.joint_names + body.extra_joint_names)
    staging = synthetic.Staging(synthetic.Camera((side, side), 1.5 * side), _SHOTS, fps=1.3, distance=(1.0, 1.5))

    def render(index: int) -> dict[str, np.ndarray]:
        scene = staging.draw(body, synthetic.any_action, np.random.default_rng([test, index]))
        frames = range(_SHOTS)
        return {"images": scene.images(frames), "keypoints": scene.labels(frames).keypoints[:, 0]}

    rows = cache.rendered(render, -(-count // _SHOTS), f"photos {side} {test}", unit="scene")
    images, keypoints = (rows[name].reshape(-1, *rows[name].shape[2:])[:count] for name in ("images", "keypoints"))
    keypoints = skeletons.map_joints(keypoints, own, skeleton)
    return People.of(list(images), keypoints, skeleton, person_boxes(keypoints))


def _read(paths: str) -> list[People]:
    return [people for path in listed_paths(paths) for people in read_people(path)]


def _first_found(sets: Sequence[People], split: str) -> str:
    return split if any(split in people.split for people in sets) else "all"


def _of_split(sets: Sequence[People], split: str, source: str) -> People:
    require(split in _SPLITS, f"There is no split named {split}. Choose from: {', '.join(_SPLITS)}.")
    chosen = [people.select((people.split == split) | (split == "all")) for people in sets]
    if split == "train":
        # Label files may overlap, as MPII's trainval does its val. Nobody is trained on who is also tested on.
        tested = {key for people in sets for key in _identities(people.select(people.split == "test"))}
        chosen = [
            people.select(np.array([key not in tested for key in _identities(people)], bool)) for people in chosen
        ]
    require(any(chosen), f"{source}: it has no {split} split. Ask for the split `all`.")
    return People.concatenate(list(filter(None, chosen)))


def _identities(people: People) -> list[tuple[str, bytes]]:
    """Each person's photo, and where they are in it."""
    centers = people.boxes.center.astype(np.float32).round()
    return [(str(photo), center.tobytes()) for photo, center in zip(people.photos, centers, strict=True)]


def _train_and_validation(people: People, share: float) -> tuple[People, People]:
    """By photo, and the same for every seed. With a share of 0, or one photo, the two are the same."""
    held = held_out(np.array(photo_names(people)), share, shuffle=True)
    if not held.any():
        return people, people
    return people.select(~held), people.select(held)
