import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hpejax import body, datasets, formats, ops, synthetic
from hpejax.datasets import cache
from hpejax.formats.events.recording import Frame
from hpejax.structures import Camera
from hpejax.synthetic.raster import rasterize


@pytest.fixture(scope="module")
def scene():
    staging = synthetic.Staging(Camera((160, 120), 170.0), frames=4, fps=15, people=(3, 3), sway=0.6)
    return staging.draw(body.load("open_smpl_lowpoly"), synthetic.any_action, np.random.default_rng(1))


def test_the_rasteriser_agrees_with_casting_rays(random):
    camera, faces = Camera((24, 16), 20.0), np.arange(90).reshape(30, 3)
    vertices = random.uniform((-2, -1.5, 1), (2, 1.5, 4), (2, 90, 3)).astype(np.float32)
    seen = rasterize(vertices.T, faces, camera)
    found = np.full((2, 16, 24), np.inf)
    found[seen[:3]] = seen.blend(vertices.T)[2]

    rays = np.dstack([(np.stack(np.meshgrid(range(24), range(16)), -1) - camera.center) / 20, np.ones((16, 24))])
    corners = vertices[:, faces].mT.astype(float)
    shares = np.einsum("tfij,hwj->tfhwi", np.linalg.inv(corners), rays)
    hit = (shares >= 0).all(axis=-1) & (np.linalg.det(corners) < 0)[..., None, None]
    expected = np.where(hit, 1 / shares.sum(axis=-1), np.inf).min(axis=1)
    assert 0.3 < np.isfinite(expected).mean() < 1
    assert np.isclose(found, expected, rtol=1e-3).mean() > 0.997


def test_flow_carries_one_image_onto_the_next(scene):
    earlier, later = scene.images([0, 1]).astype(np.float32)
    flow, person = scene.flow([0], [1])[0], scene.labels([0]).person[0]
    moved, still = np.abs(earlier - ops.warp(later, flow)).mean(axis=-1), np.abs(earlier - later).mean(axis=-1)
    for part in (person >= 0, person < 0):
        assert np.median(moved[part]) < 0.4 * np.median(still[part])
    assert np.quantile(np.abs(scene.flow([2], [2])), 0.999) < 0.01


def test_labels_agree_with_the_body_and_the_image(scene):
    labels = scene.labels(range(4))
    for number, actor in enumerate(scene.actors):
        joints = body.forward_joints(scene.body, actor.pose, actor.shape, translation=actor.translation)
        np.testing.assert_allclose(labels.joints[:, number, :24], joints, atol=1e-5)
        rows, columns = np.nonzero(labels.person[0] == number)
        left, top, right, bottom = labels.boxes[0, number]
        assert left <= columns.min() <= columns.max() <= right
        assert top <= rows.min() <= rows.max() <= bottom
        world = labels.joints[0, number] @ scene.camera_from_world[0] + scene.eye[0]
        assert -0.01 < world[:, 1].min() < 0.5

    frame, person, _ = np.nonzero(labels.visible[..., :22])
    x, y = np.round(labels.keypoints[:, :, :22][labels.visible[..., :22]]).astype(int).T
    assert np.mean(labels.person[frame, y, x] == person) > 0.97
    assert 0.5 < labels.visible.mean() < 1


def test_a_scene_may_be_empty(scene):
    staging = synthetic.Staging(scene.camera, frames=2, fps=15, people=(0, 0))
    empty = staging.draw(scene.body, synthetic.any_action, np.random.default_rng(0))
    assert empty.images([0, 1]).std() > 1
    assert (empty.labels([0]).person == -1).all()


def test_amass_files_are_resampled_across_pi_and_stood_upright(tmp_path, random):
    heading = Rotation.from_euler("z", np.linspace(170, 190, 21)[:, None], degrees=True)
    poses = np.zeros((21, 156))
    poses[:, :3] = (heading * Rotation.from_euler("x", 90, degrees=True)).as_rotvec()
    (tmp_path / "07").mkdir()
    np.savez(tmp_path / "07/a.npz", poses=poses, trans=np.outer(np.arange(21), [0, 0, 0.1]), mocap_framerate=10)
    (recording,) = formats.read_body_motions(tmp_path)
    motion = synthetic.MotionLibrary([recording])(random, 61, 30)
    expected = Rotation.from_euler("y", np.linspace(170, 190, 61)[:, None], degrees=True)
    assert recording.subject == "07"
    assert (expected.inv() * Rotation.from_rotvec(motion.poses[:, 0])).magnitude().max() < 1e-4
    np.testing.assert_allclose(motion.translation[-1], [0, 2, 0], atol=1e-4)


def test_events_add_up_to_the_change_in_log_intensity(random):
    video = random.integers(256, size=(6, 10, 12), dtype=np.uint8)
    pieces = synthetic.EventSensor(0.2, mismatch=0, noise=0).watch(map(Frame, range(0, 6000, 1000), video), random)
    t, x, y, on = formats.Events.joined(pieces)
    sums = np.histogram2d(y, x, (10, 12), [(0, 10), (0, 12)], weights=2 * on - 1)[0]
    assert np.abs(0.2 * sums - np.log((video[-1] + 5.0) / (video[0] + 5.0))).max() < 0.2001
    assert np.all(np.diff(t) >= 0)


def test_a_ramp_fires_evenly_and_a_still_scene_only_noise(random):
    dark, bright = np.full((1, 1), 15, np.uint8), np.full((1, 1), 195, np.uint8)
    (ramp,) = synthetic.EventSensor(0.5, mismatch=0, noise=0).watch([Frame(0, dark), Frame(1000, bright)], random)
    np.testing.assert_allclose(ramp.t, 500 * np.arange(1, 5) / np.log(10), atol=1)
    still = np.full((50, 40), 90, np.uint8)
    (noise,) = synthetic.EventSensor(noise=0.5).watch([Frame(0, still), Frame(2_000_000, still)], random)
    assert len(noise.t) == pytest.approx(2000, rel=0.1)


def test_a_video_becomes_a_recording(commands, write_video, scene, tmp_path):
    video = write_video(tmp_path / "people.mp4", scene.images(range(4)), fps=20)
    commands.succeed("simulate", f"--input={video}", f"--output={tmp_path}/events.npz")
    stored, direct = formats.read_events(tmp_path / "events.npz"), datasets.open_recording(video)
    assert [frame.t for frame in stored.frames()] == [0, 50_000, 100_000, 150_000]
    assert stored.counts.sum() > 1000
    np.testing.assert_array_equal(stored.events(), direct.events())


def test_rows_are_rendered_once_and_a_failure_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("HPEJAX_CACHE", str(tmp_path))
    calls = []

    def render(index):
        calls.append(index)
        return {"value": np.full(2, 6 // (3 - index))}

    with pytest.raises(ZeroDivisionError):
        cache.rendered(render, 4, "", unit="row")
    assert {path.suffix for path in tmp_path.iterdir()} <= {".lock"}
    for _ in range(2):
        calls.clear()
        assert cache.rendered(render, 3, "", unit="row")["value"].tolist() == [[2, 2], [3, 3], [6, 6]]
    assert calls == [0]
