"""Calibrations as TOML, in the layout of Pose2Sim and Anipose."""

from pathlib import PurePath

import numpy as np
import tomli_w
from scipy.spatial.transform import Rotation

from hpejax.runtime.files import PathLike, write_bytes
from hpejax.structures import CameraRig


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
