"""Brings what earlier releases stored up to date, as it is opened. No other module knows of old formats."""

import copy
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

MODEL_VERSION = 2
RUN_VERSION = 2

# Keys that configs once had, and that now mean nothing.
RETIRED_KEYS = ("newer_keys",)
# Keys that a user's config may lack, as the last release had none such. Each is a section and a name.
OPTIONAL_KEYS = (("data", "detector"),)

# The keys that configs have gained since a method's first release, each with the value that behaves as before it.
_ADDED_FOR_ALL = {"microbatches": 1, "shard_state": False, "remat": False, "tensorboard": False, "profile": False}
_ADDED_BY_METHOD: dict[str, dict[str, Any]] = {
    "canonpose": {
        "data.detections": "",
        "data.detector": "",
        "data.true_2d": False,
        "data.morph_subjects": [],
        "data.eval_subjects": [],
        "data.eval_stride": 0,
        "model.dtype": "float32",
    },
    "eventhpe": {"data.start": "", "data.start_body": "", "model.dtype": "float32"},
    "posec3d": {
        "data.detector": "",
        "data.people": 0,
        "data.twice_from": 0,
        "volume.stride": 0,
        "volume.whole_image": False,
        "model.dtype": "float32",
    },
}
# Patterns of `expects.layout` that were widened, each with its first form.
_FIRST_PATTERNS = {
    "training/*/png or training_images/*/png": "training/*/png",
    "validation/*/png or validation_images/*/png": "validation/*/png",
}

_OPEN_BODIES = ("open_smpl", "open_smplx", "open_smpl_lowpoly", "open_smplx_lowpoly")


def migrate_model(version: int, method: str, spec: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Today's spec, and the local paths that the old one held, by the config's key for each."""
    spec = copy.deepcopy(spec)
    paths: dict[str, str] = {}
    if version >= 2:
        return spec, paths

    # Version 1 gained keys from release to release, and held the paths of the machine that trained it.
    spec.setdefault("lifter" if method == "canonpose" else "model", {}).setdefault("dtype", "float32")
    if method == "posec3d":
        spec.setdefault("people", 0)
        spec["volume"] = {"stride": 0, "whole_image": False} | spec["volume"]
    if "backbone" in spec:
        spec["backbone"].pop("weights", None)
    if spec.get("body", _OPEN_BODIES[0]) not in _OPEN_BODIES:
        paths["body"] = spec["body"]
        spec["body"] = PurePath(spec["body"]).name
    if method == "maq":
        paths["data.smpl"] = spec["test"].pop("smpl")
        paths["data.smplx_to_smpl"], paths["data.joint_regressor"] = spec["test"].pop("protocol")
    return spec, {key: path for key, path in paths.items() if path}


def migrate_run(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Today's form of the settings in a run's `config.json`, which come and go by dotted key."""
    return _added(settings["method"]) | {key: value for key, value in settings.items() if key not in RETIRED_KEYS}


def has_comparable_fingerprint(version: int) -> bool:
    """Whether unchanged data still has the fingerprint that a run of this version stored.

    The fingerprint is of the arrays as read. Version 1 kept detections that are now gaps, and its renders differ
    by rounding.
    """
    return version >= 2


def as_first_released(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings, by dotted key, as the first release that could run them would have written them.

    A run's default folder is named after these, so that the same command finds it again after an upgrade.
    """
    added = _added(settings["method"])
    first = {key: value for key, value in settings.items() if key not in added or value != added[key]}
    if "expects.layout" in first:
        first["expects.layout"] = [_FIRST_PATTERNS.get(pattern, pattern) for pattern in first["expects.layout"]]
    return first


def _added(method: str) -> dict[str, Any]:
    return _ADDED_FOR_ALL | _ADDED_BY_METHOD.get(method, {})
