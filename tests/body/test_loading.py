import copyreg
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

from hpejax import body
from hpejax.errors import UserError

SHIPPED = Path(body.__file__).parent.parent / "shipped/bodies"


def test_a_chumpy_pickle_loads_without_chumpy(random):
    pose, shape = random.normal(size=(24, 3)), random.normal(size=10)
    found, expected = (
        body.forward(body.load(source), pose, shape).vertices
        for source in (Path(__file__).parent / "open_smpl_lowpoly_chumpy.pkl.gz", "open_smpl_lowpoly")
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_full_size_files_get_their_landmarks_by_the_official_numbers(protocol, tmp_path):
    arrays = dict(np.load(SHIPPED / "open_smpl.npz"))
    del arrays["extra_joint_vertex_ids"], arrays["makehuman_vertex_ids"]
    arrays["J_regressor"] = scipy.sparse.csc_matrix(arrays["J_regressor"])
    (tmp_path / "SMPL_MALE.PKL").write_bytes(pickle.dumps(arrays | {"bs_style": "lbs", "seen": {1}}, protocol))
    found, expected = body.load(tmp_path / "SMPL_MALE.PKL"), body.load("open_smpl")
    np.testing.assert_array_equal(found.landmarks.points.template, expected.landmarks.points.template)
    assert expected.is_open
    assert not found.is_open


def test_400_directions_are_300_shapes_and_100_expressions(tmp_path):
    np.savez(
        tmp_path / "x.npz",
        **dict(np.load(SHIPPED / "open_smplx_lowpoly.npz")) | {"shapedirs": np.zeros((1200, 3, 400))},
    )
    assert [len(basis) for basis in body.load(tmp_path / "x.npz").joints[1:]] == [300, 100]


@pytest.mark.parametrize("call", [(os.mkdir, ("ran",)), (copyreg._reconstructor, (np.ndarray, object, None))])
def test_a_pickle_runs_no_code(call, tmp_path, monkeypatch):
    class Trap:
        def __reduce__(self):
            return call

    monkeypatch.chdir(tmp_path)
    Path("body.pkl").write_bytes(pickle.dumps({"v_template": Trap()}))
    with pytest.raises(UserError, match=r"could run code|not plain data"):
        body.load("body.pkl")
    assert not Path("ran").exists()


def test_mistakes_are_named(tmp_path):
    arrays = dict(np.load(SHIPPED / "open_smpl_lowpoly.npz"))
    np.savez(tmp_path / "weights.npz", **arrays | {"weights": arrays["weights"][:5]})
    np.savez(tmp_path / "poses.npz", poses=np.zeros(3))
    for source, message in {
        "open_smlp": "Did you mean open_smpl",
        tmp_path / "weights.npz": "`weights` has shape",
        tmp_path / "poses.npz": "lacks v_template",
        tmp_path / "absent.pkl": "no such file",
    }.items():
        with pytest.raises(UserError, match=message):
            body.load(source)
