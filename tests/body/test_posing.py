import pickle
from pathlib import Path

import jax
import numpy as np
import pytest
from smplfitter.np import BodyModel

from hpejax import body, geometry

SHIPPED = Path(body.__file__).parent.parent / "shipped/bodies"


@pytest.mark.parametrize("layout", ["smpl", "smplx"])
def test_forward_matches_smplfitter_with_random_pose_correctives(layout, random, tmp_path):
    arrays = dict(np.load(SHIPPED / f"open_{layout}_lowpoly.npz"))
    arrays["posedirs"] = random.normal(0, 0.003, arrays["posedirs"].shape)
    np.save(tmp_path / "kid_template.npy", np.zeros_like(arrays["v_template"]))
    if layout == "smplx":
        np.savez(path := tmp_path / "SMPLX_NEUTRAL.npz", **arrays, joint2num={"pickled": 0})
    else:
        (path := tmp_path / "basicmodel_neutral_lbs_10_207_0_v1.1.0.pkl").write_bytes(pickle.dumps(arrays, 2))
    model = body.load(path)
    pose, translation = random.normal(0, 0.5, (4, len(model.parents), 3)), random.normal(size=(4, 3))
    both = random.normal(size=(4, arrays["shapedirs"].shape[-1]))
    options = {"translation": translation, "expression": both[:, 10:]}

    expected = BodyModel(layout, model_root=str(tmp_path))(
        pose_rotvecs=pose.reshape(4, -1), shape_betas=both, trans=translation
    )
    posed = body.forward(model, pose, both[:, :10], **options)
    for field in ("vertices", "joints", "orientations"):
        np.testing.assert_allclose(getattr(posed, field), expected[field], atol=1e-5, rtol=0)
    np.testing.assert_allclose(body.forward_joints(model, pose, both[:, :10], **options), posed.joints, atol=1e-6)
    vertices = expected["vertices"]
    np.testing.assert_allclose(posed.extra_joints[:, :21], vertices[:, arrays["extra_joint_vertex_ids"]], atol=1e-5)
    if layout == "smplx":
        face = np.einsum("blcd,lc->bld", vertices[:, arrays["f"][arrays["lmk_faces_idx"]]], arrays["lmk_bary_coords"])
        np.testing.assert_allclose(posed.extra_joints[:, 21:], face, atol=1e-5)


def test_the_gradient_at_the_zero_pose_is_the_lever_arm():
    model = body.load("open_smpl_lowpoly")
    zero, shoulder, wrist = np.zeros((24, 3)), *map(model.joint_names.index, ("left_shoulder", "left_wrist"))
    jacobian = jax.jacrev(lambda pose: body.forward_joints(model, pose, np.zeros(10))[wrist])(zero)
    rest = body.forward_joints(model, zero, np.zeros(10))
    np.testing.assert_allclose(jacobian[:, shoulder].T, np.cross(np.eye(3), rest[wrist] - rest[shoulder]), atol=1e-6)


def test_joints_alone_touch_no_vertex():
    compiled = body.forward_joints.lower(body.load("open_smplx"), np.zeros((55, 3)), np.zeros(10)).compile()
    assert "10475" not in compiled.as_text()


def test_the_open_body_is_an_adult_and_leading_axes_broadcast():
    posed = body.forward(body.load(), np.zeros((2, 1, 24, 3)), np.zeros((3, 10)), translation=np.ones(3))
    assert posed.vertices.shape == (2, 3, 6890, 3)
    assert posed.orientations.shape == (2, 3, 24, 3, 3)
    assert np.ptp(posed.vertices[0, 0, :, 1]) == pytest.approx(1.705, abs=1e-3)


def test_hand_components_curl_fingers_from_their_mean():
    model, arrays = body.load("open_smplx_lowpoly"), np.load(SHIPPED / "open_smplx_lowpoly.npz")
    coefficients = np.float32([[1, 2, 3], [4, 5, 6]])
    expected = [
        c @ arrays[f"hands_components{s}"][:3] + arrays[f"hands_mean{s}"]
        for c, s in zip(coefficients, "lr", strict=True)
    ]
    np.testing.assert_allclose(body.hand_pose(model, coefficients), np.reshape(expected, (30, 3)), atol=1e-6)


def test_too_many_joints_or_coefficients_are_named():
    model = body.load("open_smpl_lowpoly")
    with pytest.raises(ValueError, match="`pose` has 55 joints"):
        body.forward(model, np.zeros((55, 3)), np.zeros(10))
    with pytest.raises(ValueError, match="`expression` has 10"):
        body.forward_rotations(model, geometry.rodrigues(np.zeros((24, 3))), np.zeros(10), expression=np.zeros(10))


def test_the_mean_hand_pose_adds_to_the_hands_joints():
    model = body.load("open_smplx_lowpoly")
    np.testing.assert_allclose(np.zeros((55, 3))[25:] + model.hand_mean, body.hand_pose(model, np.zeros((2, 6))))
    with pytest.raises(ValueError, match="1200 vertices"):
        model.select_vertices([1200])
