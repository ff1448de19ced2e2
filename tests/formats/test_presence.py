"""What counts as a detection. Each odd file must read as its clean twin does."""

import json

import numpy as np
import pytest

from hpejax import formats
from hpejax.datasets import takes
from hpejax.errors import UserError


@pytest.fixture(scope="module")
def track(studio):
    keypoints = studio(("jump",))[0].keypoints[:, 0]
    return np.dstack([keypoints[..., :2], np.where(keypoints[..., 2] > 0, np.maximum(keypoints[..., 2], 0.3), 0)])


@pytest.fixture(params=["array", "table", "mmpose", "poses"])
def read(request, tmp_path, people):
    names = people.skeleton.joints

    def read(keypoints):
        path = tmp_path / {"array": "a.npy", "table": "a.csv", "mmpose": "a.json", "poses": "a.npz"}[request.param]
        if request.param == "array":
            np.save(path, keypoints)
        elif request.param == "table":
            header = ",".join(f"{name}_{axis}" for name in names for axis in "xyc")
            np.savetxt(path, keypoints.reshape(len(keypoints), -1), delimiter=",", header=header, comments="")
        elif request.param == "mmpose":
            write_mmpose(path, keypoints)
        else:
            np.savez(path, keypoints=keypoints[:, None], joint_names=names)
        return takes.read_takes(path, takes.ReadOptions("h36m17")).poses.keypoints[:, 0]

    return read


def write_mmpose(path, keypoints, whole_image=()):
    def instance(frame, person):
        box = {"bbox": [[0, 0, 999, 999] if frame in whole_image else [9, 9, 99, 99]], "bbox_score": 1.0}
        return box | {"keypoints": person[:, :2].tolist(), "keypoint_scores": person[:, 2].tolist()}

    path.write_text(json.dumps([{"frame_id": t, "instances": [instance(t, x)]} for t, x in enumerate(keypoints)]))
    return path


@pytest.mark.parametrize("mark", [(0, 0, 0.4), (-1, -1, 0.9), (np.nan, 5, 1), (50, 60, 0.01), (50, 60, -1)])
def test_a_marked_joint_is_missing(read, track, random, mark):
    hidden = random.random((*track.shape[:2], 1)) < 0.1
    np.testing.assert_allclose(read(np.where(hidden, mark, track)), track * ~hidden, atol=1e-3)


@pytest.mark.parametrize("factor", [100, 6, 0.1, 0.01])
def test_other_ranges_of_scores_keep_their_proportions(read, track, factor):
    np.testing.assert_allclose(read(track * (1, 1, factor)), track, atol=0.03)


@pytest.mark.parametrize(("factor", "highest_guess"), [(1, 0.02), (1, 0.25), (0.1, 0.02)])
def test_guesses_where_nobody_is_are_gaps(read, track, random, factor, highest_guess):
    guesses = random.random((600, 17, 3)) * (1000, 1000, highest_guess)
    keypoints = read(np.concatenate([guesses, track[:12] * (1, 1, factor)]))
    assert not keypoints[:600].any()
    np.testing.assert_allclose(keypoints[600:], track[:12], atol=0.06)


def test_a_root_at_the_origin_is_kept(read, track):
    centred = (track - track[:, :1] * (1, 1, 0)) * (track[..., 2:] > 0)
    np.testing.assert_allclose(read(centred), centred, atol=1e-3)


def test_nothing_but_guesses_is_nobody(tmp_path, random):
    np.save(tmp_path / "a.npy", random.random((100, 18, 3)) * (1000, 1000, 0.02))
    with pytest.raises(UserError, match="nobody"):
        formats.read_keypoints(tmp_path / "a.npy")


def test_mmposes_placeholders_are_gaps_but_a_person_who_fills_the_image_is_not(tmp_path, track, random):
    placeholders = random.random((40, 17, 3)) * (600, 600, 0.5)
    path = write_mmpose(tmp_path / "a.json", np.concatenate([track, placeholders]), range(30, 100))
    keypoints = formats.read_keypoints(path, skeleton="h36m17").keypoints
    np.testing.assert_allclose(keypoints, np.concatenate([track, 0 * placeholders]), atol=1e-3)
    with pytest.raises(UserError, match="nobody"):
        formats.read_keypoints(write_mmpose(tmp_path / "a.json", placeholders, range(40)))
