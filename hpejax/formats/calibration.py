"""Calibrations as TOML, in the layout of Pose2Sim and Anipose."""

import dataclasses
import re
import tomllib
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import tomli_w
from etils import epath
from scipy.spatial.transform import Rotation

from hpejax.errors import reading, require
from hpejax.runtime.files import PathLike, write_bytes
from hpejax.structures import CameraRig

_MAX_BYTES = 1 << 20
_SIZE_TOLERANCE = 0.02  # Encoders pad a picture to whole blocks, as from 1080 to 1088.


def read_calibration(path: PathLike, cameras: CameraRig) -> CameraRig:
    """These cameras with a file's intrinsics and sizes, and its extrinsics if it has them.

    A table goes to the camera whose file it is named after. Without such names, they are taken in order.
    """
    with reading(path, "a calibration in the TOML of Pose2Sim or Anipose"):
        require(epath.Path(path).stat().length <= _MAX_BYTES, f"a calibration has under {_MAX_BYTES >> 20} MB.")
        content = tomllib.loads(epath.Path(path).read_bytes().decode("utf-8-sig"))
        tables = {
            key: {name.lower(): table[name] for name in table}
            for key, table in content.items()
            if isinstance(table, dict)
        }
        tables = {key: table for key, table in tables.items() if key.lower() != "metadata" and "matrix" in table}
        require(tables, "it has no camera. Each is a table with a `matrix`.")
        keys = _keys_of(cameras.names, {key: str(table.get("name", key)) for key, table in tables.items()})
        given = CameraRig.concatenate([_camera(key, tables[key]) for key in keys])
        # Pose2Sim leaves zeros until it has found the extrinsics.
        if np.allclose(given.position, given.position[0]):
            given.rotation[:] = given.translation[:] = np.nan
        require(len(set(given.is_calibrated)) == 1, "only some of its cameras have a `rotation` and a `translation`.")
        for key, size, stated in zip(keys, given.size, cameras.size, strict=True):
            require(
                not (np.abs(size / stated - 1) > _SIZE_TOLERANCE).any(),
                f"[{key}] is for images of {size[0]:g}x{size[1]:g}, but `image_size=` is {stated[0]:g}x{stated[1]:g}.",
            )
    return dataclasses.replace(
        given, names=cameras.names, size=np.where(np.isnan(given.size), cameras.size, given.size)
    )


def _keys_of(files: Sequence[str], names: dict[str, str]) -> list[str]:
    def words(name: str) -> str:
        """`Cam-01` is `cam1`, and is not part of `cam10`."""
        return re.sub(r"0*(\d+)", r"<\1>", re.sub(r"[\W_]+", " ", name.lower())).replace(" ", "")

    stems = [words(PurePath(file).name.partition(".")[0]) for file in files]

    def same_number(stem: str, name: str) -> bool:
        numbers = re.findall(r"cam(?:era)?(<\d+>)", f"{stem} {name}")
        return len(numbers) == 2 and numbers[0] == numbers[1]

    for fits in (str.__eq__, same_number, str.startswith, str.endswith, str.__contains__):
        found = [[key for key, name in names.items() if words(name) and fits(stem, words(name))] for stem in stems]
        if all(len(keys) == 1 for keys in found) and len({keys[0] for keys in found}) == len(files):
            return [keys[0] for keys in found]
    require(
        len(names) == len(files),
        f"it has {len(names)} cameras ({', '.join(names.values())}) and the take has {len(files)}. Name each input "
        "after its camera, or keep only their tables, in the inputs' order.",
    )
    return list(names)


def _camera(key: str, table: dict[str, Any]) -> CameraRig:
    def numbers(name: str, *counts: int) -> np.ndarray:
        values = np.ravel(np.array(table[name], float))
        require(
            len(values) in counts and np.isfinite(values).all(), f"`{name}` of [{key}] must be {counts[0]} numbers."
        )
        return values

    require(not table.get("fisheye"), f"[{key}] has OpenCV's fisheye model. Calibrate it with the ordinary one.")
    camera = CameraRig.uncalibrated(1)
    matrix = camera.matrix[0] = numbers("matrix", 9).reshape(3, 3)
    require(
        matrix[0, 0] and matrix[1, 1] and matrix[2].tolist() == [0, 0, 1],
        f"`matrix` of [{key}] must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]].",
    )
    require(
        "distortions" in table or not any("dist" in name for name in table),
        f"[{key}] must name its lens's coefficients `distortions`.",
    )
    distortion = numbers("distortions", 5, 4) if "distortions" in table else np.zeros(5)
    camera.distortion[0] = np.pad(distortion, (0, 5 - len(distortion)))
    if "size" in table:
        camera.size[0] = numbers("size", 2)
    if table.get("rotation") and table.get("translation"):
        rotation = numbers("rotation", 3, 9)
        camera.rotation[0] = (
            Rotation.from_rotvec(rotation) if len(rotation) == 3 else Rotation.from_matrix(rotation.reshape(3, 3))
        ).as_matrix()
        camera.translation[0] = numbers("translation", 3)
    return camera


def write_calibration(path: PathLike, rig: CameraRig) -> None:
    """The calibrated cameras, with translations in metres. Each is named after its file."""
    names = [PurePath(name).name.partition(".")[0] for name in rig.names]
    tables: dict[str, dict[str, object]] = {}
    for view in np.flatnonzero(rig.is_calibrated).tolist():
        camera = rig[view]
        key = f"cam_{view + 1:02d}"
        tables[key] = {
            "name": names[view] if names.count(names[view]) == 1 else key,
            "size": list(camera.size),
            "matrix": camera.matrix.tolist(),
            # Pose2Sim has no k3, and OpenCV takes either number.
            "distortions": list(camera.distortion if camera.distortion[4] else camera.distortion[:4]),
            "rotation": Rotation.from_matrix(camera.rotation).as_rotvec().tolist(),
            "translation": list(camera.translation),
            "fisheye": False,
        }
    tables["metadata"] = {"adjusted": True, "up_axis": "y"}
    write_bytes(path, tomli_w.dumps(tables).encode(errors="replace"))
