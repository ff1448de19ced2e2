"""Takes without a lifter, as of an animal, which are matched on one individual."""

import json

import numpy as np
import pytest

from hpejax.datasets import takes
from hpejax.errors import UserError
from hpejax.multiview import epipolar


def write(path, *tracks):
    """AlphaPose's layout, with the people of each frame in a random order."""
    records = [
        {"image_id": f"{frame}.jpg", "keypoints": person.ravel().tolist()}
        for track in tracks
        for frame, person in enumerate(track)
        if person.any()
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(np.random.default_rng(0).permutation(records).tolist()))
    return path


def read(*paths, **options):
    return takes.open_take(paths, skeleton="h36m17", **options).logged().poses


def moved(track, scale, shift):
    center = track[..., :2].mean(axis=(0, 1))
    return np.dstack([(track[..., :2] - center) * scale + center + shift, track[..., 2]]) * (track[..., 2:] > 0)


@pytest.fixture(scope="module")
def views(studio):
    return studio()[0].keypoints.swapaxes(0, 1)


@pytest.fixture(scope="module")
def stranger(studio):
    return studio(("squat", "walk", "squat"), seed=3)[0].keypoints.swapaxes(0, 1)


def test_the_main_person_is_followed_past_bystanders_and_gaps(tmp_path, views, stranger):
    main = views[0].copy()
    main[70:100] = 0
    crossing = moved(stranger[0], 0.7, np.linspace((-700, 0), (700, 0), len(main))[:, None])
    passing_close = moved(stranger[1], 1.8, (600, 0)) * (np.abs(np.arange(len(main)) - 65) < 20)[:, None, None]
    poses = read(write(tmp_path / "cam.json", main, crossing, passing_close))
    np.testing.assert_allclose(poses.keypoints[:, 0], main, atol=1e-3)


def test_all_cameras_follow_the_same_person_even_if_another_is_larger(tmp_path, views, stranger):
    crowded = write(tmp_path / "a.json", views[0], moved(stranger[0], 1.3, (700, 0)))
    others = [write(tmp_path / f"{view}.json", views[view]) for view in (1, 2)]
    np.testing.assert_allclose(read(crowded, *others).keypoints, views[:3].swapaxes(0, 1), atol=1e-3)


def test_lags_are_removed_and_the_overlap_kept(tmp_path, views):
    parts = [views[0, 10:], views[1, :170], views[2, 37:]]
    poses = read(*(write(tmp_path / f"{index}.json", part) for index, part in enumerate(parts)))
    assert poses.frame.tolist() == list(range(27, 160))
    assert poses.static.all()
    np.testing.assert_allclose(poses.keypoints, views[:3, 37:170].swapaxes(0, 1), atol=1e-3)


def test_other_frame_rates_and_half_a_frame_of_lag(tmp_path, studio):
    fast = studio(("jump", "kick"), fps=60)[0].keypoints
    poses = read(write(tmp_path / "a.json", fast[::2, 0]), write(tmp_path / "b.json", fast[10:, 1]), fps=(30, 60))
    assert poses.fps == 30
    np.testing.assert_allclose(poses.keypoints, fast[10::2, :2], atol=1e-3)
    assert epipolar.estimate_time_offset(fast[::4, 0], fast[22::4, 1]).lag == pytest.approx(-5.5, abs=0.2)


def test_shaking_cameras_are_synchronised_but_are_no_rig(tmp_path, views):
    sway = 150 * np.sin(np.arange(180)[:, None, None] / (9, 14))
    poses = read(write(tmp_path / "a.json", moved(views[0], 1, sway)), write(tmp_path / "b.json", views[1, 20:]))
    assert poses.frame[0] in (20, 21)
    assert poses.rig is None


@pytest.mark.parametrize("odd_one", [0, 2])
def test_a_camera_on_somebody_else_is_named(tmp_path, views, stranger, odd_one):
    paths = [write(tmp_path / f"cam{view}.json", (stranger if view == odd_one else views)[view]) for view in range(3)]
    with pytest.raises(UserError, match=f"^{paths[odd_one]}: it does not see the same person"):
        read(*paths)


def test_a_camera_with_too_little_is_named(tmp_path, views):
    paths = write(tmp_path / "long.json", views[0]), write(tmp_path / "short.json", views[1, :5])
    with pytest.raises(UserError, match=r"short\.json: the person is in only 5 frames"):
        read(*paths)
    assert len(read(*paths, sync=False)) == 5


def test_a_folder_of_takes(tmp_path, views, stranger):
    for take, cameras in (("take 2", views), ("take 10", stranger[:2, :100])):
        for view, track in enumerate(cameras):
            write(tmp_path / take / f"cam{view}.json", track)
        (tmp_path / take / "notes.txt").write_text("windy")
    poses = takes.read_takes(tmp_path, takes.ReadOptions("h36m17")).poses
    assert poses.clip.tolist() == poses.rig.tolist() == [0] * 180 + [1] * 100
    np.testing.assert_allclose(poses.keypoints[180:, :2], stranger[:2, :100].swapaxes(0, 1), atol=1e-3)
    assert not poses.keypoints[180:, 2:].any()
    assert takes.read_takes(tmp_path / "take 2", takes.ReadOptions("h36m17")).poses.views == 4


def test_each_camera_has_its_own_image_size(tmp_path, views):
    sizes = [(2000, 1500), (1500, 2000)]
    paths = [write(tmp_path / f"{n}.json", views[n] / (*sizes[n], 1)) for n in range(2)]
    poses = read(*paths, image_size="2000x1500,1500x2000")
    np.testing.assert_allclose(poses.keypoints, views[:2].swapaxes(0, 1), atol=1e-2)
    with pytest.raises(UserError, match="one for each of the 2 cameras"):
        read(*paths, image_size=[*sizes, sizes[0]])


def test_a_camera_whose_rate_varies_is_placed_by_its_times(tmp_path, views):
    frames = np.r_[:90, 90:180:2]
    np.savez(tmp_path / "a.npz", keypoints=views[0], fps=30)
    np.savez(tmp_path / "b.npz", keypoints=views[1, frames], time=frames / 30)
    poses = read(tmp_path / "a.npz", tmp_path / "b.npz")
    np.testing.assert_allclose(poses.keypoints[frames, 1], views[1, frames], atol=1e-2)
