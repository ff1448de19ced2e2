"""Brings what earlier releases stored up to date, as it is opened. No other module knows of old formats."""

import copy
from pathlib import PurePath
from typing import Any

MODEL_VERSION = 2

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
