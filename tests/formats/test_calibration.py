import dataclasses

import numpy as np
import pytest

from hpejax.errors import UserError
from hpejax.formats.calibration import read_calibration, write_calibration
from hpejax.structures import CameraRig

TABLE = """[cam_{0}]
name = "{1}"
size = [1920, 1080]
matrix = [[100{0}, 0, 960], [0, 1000, 540], [0, 0, 1]]
distortions = [-0.1, 0.01, 0, 0]
rotation = [0, {0}, 0]
translation = [0, 1, 4]
"""


def read(tmp_path, text, *files, size=(np.nan, np.nan)):
    (tmp_path / "cameras.toml").write_text(text, encoding="utf-8")
    cameras = dataclasses.replace(CameraRig.uncalibrated(len(files)), names=files, size=np.tile(size, (len(files), 1)))
    return read_calibration(tmp_path / "cameras.toml", cameras)


def tables(*names):
    return "".join(TABLE.format(*table) for table in enumerate(names))


def test_what_is_written_is_read(ring, tmp_path):
    rig = ring(distortion=(-0.2, 0.05, 0.002, -0.001, 0.01))
    write_calibration(tmp_path / "cameras.toml", rig)
    again = read_calibration(tmp_path / "cameras.toml", CameraRig.uncalibrated(4))
    for key in ("matrix", "distortion", "rotation", "translation", "size"):
        np.testing.assert_allclose(getattr(again, key), getattr(rig, key), atol=1e-6)


@pytest.mark.parametrize(
    ("names", "files", "order"),
    [
        (("cam_01", "cam_02", "cam_10"), ("take/cam10_json", "take/cam1_json"), [2, 0]),
        (("A", "B", "C"), ("trial-camC.csv", "trial-camA.csv"), [2, 0]),
        (("int_cam01_img", "int_cam02_img"), ("cam02_json", "cam01_json"), [1, 0]),
        (("Cam-A", "Cam-B"), ("left.json", "right.json"), [0, 1]),
    ],
)
def test_tables_go_to_the_files_they_are_named_after_or_else_in_order(tmp_path, names, files, order):
    assert (read(tmp_path, tables(*names), *files).focal[:, 0] - 1000).tolist() == order


def test_a_byte_order_mark_capitals_and_missing_extrinsics(tmp_path):
    text = "\ufeff" + tables("a", "b").replace("matrix", "Matrix").replace("rotation", "# rotation")
    rig = read(tmp_path, text, "a", "b")
    assert rig.focal[:, 0].tolist() == [1000, 1001]
    assert np.isnan(rig.rotation).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (tables("x", "y", "z"), r"3 cameras \(x, y, z\) and the take has 2"),
        (tables("a", "b") + "fisheye = true", "fisheye"),
        (tables("a", "b").replace("rotation", "# rotation", 1), "only some of its cameras"),
        (tables("a", "b").replace("distortions", "dist_coeffs"), "`distortions`"),
        (tables("a", "b").replace("[0, 1, 4]", "[0, nan, 4]"), r"`translation` of \[cam_0\] must be 3 numbers"),
        (tables("a", "b").replace("[1920, 1080]", "[1280, 720]"), "1280x720, but `image_size=` is 1920x1080"),
        ("[metadata]", "no camera"),
        ("<xml/>", "TOML"),
    ],
)
def test_what_cannot_be_used_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=f"cameras.toml: .*{message}"):
        read(tmp_path, text, "a", "b", size=(1920.0, 1080.0))
