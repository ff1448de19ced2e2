"""Following, keeping and resuming, on videos of coloured rectangles with stand-ins for the networks."""

import numpy as np
import pytest

import hpejax
from hpejax import datasets, skeletons
from hpejax.detection import Detector, detector, following
from hpejax.detection.detr import Found
from hpejax.detection.estimator import Estimate
from hpejax.errors import UserError
from hpejax.formats import entries, read_keypoints
from hpejax.structures import Boxes

FPS = 10
COLORS = np.array([(220, 30, 30), (30, 30, 220), (30, 220, 30)])
SKELETON = skeletons.load("coco17")
POSE = np.vstack([[(-0.45, -0.45), (0.45, 0.45)], np.random.default_rng(0).uniform(-0.45, 0.45, (15, 2))])


def rectangles(image):
    masks = np.abs(image[:, :, None].astype(int) - COLORS).max(axis=-1) < 60
    found = [color for color in range(len(COLORS)) if masks[..., color].sum() > 300]
    return found, Boxes(np.reshape([Boxes.around(np.argwhere(masks[..., n].T)).corners for n in found], (-1, 4)) * 1.0)


class StandIn:
    """Its person is the rectangle that is nearest to the middle of the region."""

    skeleton = SKELETON
    digest = "rectangles"

    def __init__(self):
        self.searches = 0
        self.crops = 0

    def find(self, image):
        self.searches += 1
        boxes = rectangles(image)[1]
        return Found(boxes, np.ones(len(boxes)))

    def proposals(self, _):
        return []

    def regions_of(self, box):
        return np.array([[*box.center, *1.25 * box.size, 0]])

    def __call__(self, views):
        return list(map(self.estimate, views))

    def estimate(self, view):
        self.crops += 1
        colors, boxes = rectangles(view.picture.on_host())
        distances = np.linalg.norm(boxes.center - view.region[:2], axis=-1)
        if not colors or distances.min() > 25:
            return Estimate(np.ones((17, 3)), 0.0, view.region, np.ones((6, 4)))
        box = boxes[distances.argmin()]
        keypoints = np.column_stack([box.center + POSE * box.size, np.ones(17)])
        color = np.append(COLORS[colors[distances.argmin()]] / 255, 1)
        return Estimate(keypoints, 1.0, self.regions_of(box)[0], np.tile(color, (6, 1)))


@pytest.fixture
def networks(monkeypatch, tmp_path):
    stand_in = StandIn()
    monkeypatch.setenv("HPEJAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(detector, "_default_estimator", lambda: stand_in)
    monkeypatch.setattr(detector, "_finder", lambda: stand_in.find)
    return stand_in


@pytest.fixture
def film(tmp_path, write_video):
    def film(*paths, name="video.mp4"):
        """Each path is a person's left edge in each frame, or NaN. Earlier ones are taller, and in front."""
        frames = np.full((len(paths[0]), 80, 192, 3), 128, np.uint8)
        for person, path in reversed(list(enumerate(paths))):
            for frame in np.flatnonzero(np.isfinite(path)):
                frames[frame, 10 + 4 * person : 70, int(path[frame]) : int(path[frame]) + 20] = COLORS[person]
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        return str(write_video(tmp_path / name, frames, FPS))

    return film


def left_edges(poses):
    edges = np.full((poses.person.max() + 1, poses.frame.max() + 1), np.nan)
    seen = poses.keypoints[:, 0, 0, 2] > 0
    edges[poses.person[seen], poses.frame[seen]] = poses.keypoints[seen, 0, 0, 0] - 1
    return edges


def test_a_newcomer_is_followed_back_to_their_first_frame(networks, film):
    paths = [np.linspace(10, 40, 45), np.where(np.arange(45) >= 23, 150, np.nan)]
    np.testing.assert_allclose(left_edges(Detector().poses(film(*paths))), paths, atol=2)


def test_an_unchanged_backdrop_is_searched_only_now_and_then(networks, film):
    Detector().poses(film(80 + 20 * np.sin(np.arange(100) / 5)))
    assert networks.searches == 2


def test_people_who_cross_keep_their_numbers(networks, film):
    paths = np.linspace([10, 160], [160, 10], 40).T
    edges = left_edges(Detector().poses(film(*paths)))
    are_apart = np.abs(paths[0] - paths[1]) > 40
    np.testing.assert_allclose(edges[:, are_apart], paths[:, are_apart], atol=2)


def test_somebody_who_returns_keeps_their_number_and_another_does_not_get_it(networks, film):
    paths = np.full((2, 110), np.nan)
    paths[0, :15], paths[1, 25:40], paths[0, 90:] = 20, 20, 140
    np.testing.assert_allclose(left_edges(Detector().poses(film(*paths))), paths, atol=2)


def test_an_interrupted_run_goes_on_to_the_same_result(networks, film, tmp_path, monkeypatch):
    video = film(*np.linspace([10, 160], [160, 10], 45).T)
    whole = Detector(folder=tmp_path / "whole").poses(video)
    needed, networks.crops = networks.crops, 0
    follow = following.follow

    def interrupted(*arguments):
        if 21 in arguments[1]:
            raise KeyboardInterrupt
        return follow(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(following, "follow", interrupted)
        with pytest.raises(KeyboardInterrupt):
            Detector(folder=tmp_path / "cut").poses(video)
    for _ in range(2):
        np.testing.assert_array_equal(Detector(folder=tmp_path / "cut").poses(video).keypoints, whole.keypoints)
        assert networks.crops == needed
    assert [path.name for path in (tmp_path / "cut").iterdir()] == ["video.npz"]
    np.testing.assert_array_equal(read_keypoints(tmp_path / "cut/video.npz").person, whole.person)


def test_kept_detections_are_those_of_the_video_as_it_is_now(networks, film, tmp_path):
    kept = tmp_path / "keypoints"
    for edge in (20, 100):
        assert left_edges(Detector(folder=kept).poses(film(np.full(3, edge))))[0] == pytest.approx(edge, abs=2)
    both = Detector(folder=kept)
    for name in ("video.mp4", "other/VIDEO.mp4"):
        both.poses(film(np.full(3, 50), name=name))
    assert sorted(path.name for path in kept.iterdir()) == ["VIDEO_2.npz", "video.npz"]
    np.savez(kept / "video.npz", keypoints=np.ones(3))
    with pytest.raises(UserError, match="not the detector's"):
        Detector(folder=kept).poses(str(tmp_path / "video.mp4"))


def test_a_video_with_nobody_is_refused(networks, film, tmp_path):
    video = film(np.full(12, np.nan))
    with pytest.raises(UserError, match=r"video.mp4: nobody was found"):
        hpejax.load("detector").predict(video, tmp_path / "out.npz")
    with pytest.raises(UserError, match=r"video.mp4: nobody was found"):
        hpejax.mocap.capture(video)


def test_large_frames_give_keypoints_in_their_own_pixels(networks, film, monkeypatch):
    monkeypatch.setattr("hpejax.detection.scaling._MAX_SIDE", 191)
    monkeypatch.setattr("hpejax.detection.search._MIN_SIDE", 16)
    monkeypatch.setattr(StandIn, "find", lambda _, image: Found(Boxes(np.array([[50.0, 5, 59, 34]])), np.ones(1)))
    monkeypatch.setitem(globals(), "rectangles", lambda image: ([0], Boxes(np.array([[50.0, 5, 59, 34]]))))
    assert left_edges(Detector().poses(film(np.full(3, 100))))[0] == pytest.approx(100, abs=1)


def test_joints_outside_the_picture_are_not_passed_on(networks, film, monkeypatch):
    monkeypatch.setitem(globals(), "POSE", np.vstack([POSE[:-1], (0, 0.8)]))
    confidence = Detector().poses(film(np.full(3, 100))).keypoints[:, 0, :, 2]
    np.testing.assert_array_equal(confidence, [[1] * 16 + [0]] * 3)


def test_videos_are_entries_only_where_no_keypoints_are(networks, film, tmp_path):
    for name in ("take/cam10.MP4", "take/cam2.mp4", "take/cam3/clip.mov"):
        film(np.full(2, 50), name=name)
    assert [path.name for path in entries(tmp_path / "take")] == ["cam2.mp4", "cam3", "cam10.MP4"]
    (tmp_path / "take/cam2.csv").touch()
    assert [path.name for path in entries(tmp_path / "take")] == ["cam2.csv"]


def test_one_video_becomes_a_motion_with_its_size_and_its_keypoints(networks, film, tmp_path):
    video = film(np.linspace(10, 40, 12))
    motion = hpejax.mocap.capture(video)
    assert (len(motion.time), motion.fps, motion.cameras.size.tolist()) == (12, FPS, [[192, 80]])
    motion.save(tmp_path / "out")
    assert len(read_keypoints(tmp_path / "out/keypoints/video.npz")) == 12
    with pytest.raises(UserError, match="is 192x80, unlike"):
        hpejax.mocap.capture(video, image_size=(640, 480))
    with pytest.raises(UserError, match="`detector=` is for videos"):
        hpejax.mocap.capture(tmp_path / "out/keypoints", detector="heavy.tflite")


def test_folders_of_videos_are_classes(networks, film, tmp_path):
    film(np.linspace(10, 40, 12), name="data/walk/a.mp4")
    Detector().poses(film(np.full(8, 50))).save(tmp_path / "data/stand/a.npz")
    clips, names = datasets.ClipReader().classes(tmp_path / "data", None)
    assert [(names[clip.label], len(clip), clip.fps) for clip in clips] == [("walk", 12, FPS), ("stand", 8, FPS)]
    assert clips[0].image_size == (192, 80)


def test_stored_models_take_videos(networks, film, request):
    stored = request.config.rootpath / "tests/stored_models/version2"
    video = film(np.linspace(10, 40, 12), np.full(12, 150))
    poses = hpejax.load(stored / "deeppose").find(video, boxes="detector").poses()
    assert poses.person.tolist() == [0, 1] * 12
    assert (poses.keypoints[1::2, ..., 0].mean() - poses.keypoints[::2, ..., 0].mean()) == pytest.approx(125, abs=20)
    late = film(np.where(np.arange(12) > 2, 20, np.nan), np.where(np.arange(12) < 6, 150, np.nan), name="late.mp4")
    assert np.isfinite(hpejax.load("lifter").lift(late).joints_3d[:, 0, 0, 0]).tolist() == [False] * 3 + [True] * 9
    assert len(hpejax.load(stored / "posec3d").recognize(video, per_person=True)) == 2
