"""The pretrained networks on real photos and videos."""

import dataclasses

import numpy as np
import pytest
from PIL import Image

import hpejax
from benchmarks.accuracy.detector import distance_to_mediapipe
from benchmarks.accuracy.scenes import score_motion
from hpejax import skeletons
from hpejax.datasets.photos import read_people
from hpejax.detection import Detector

pytestmark = pytest.mark.trains


def test_a_walk_gives_the_keypoints_of_mediapipe(data):
    assert distance_to_mediapipe(data, "walk") < 2


def test_everybody_in_a_photo_and_somebody_upside_down(data, tmp_path):
    """Cut to a video's shape, for which the finder is compiled anyway."""
    name = "000000196141.jpg"
    (people,) = read_people(data / "images/coco_sample/test_coco.json")
    labels = people.keypoints[[photo.name == name for photo in people.photos]] - (0, 60)
    photo = Image.open(data / "images/coco_sample" / name).crop((0, 60, 640, 420))
    photo.save(tmp_path / "1.png")
    photo.rotate(180).save(tmp_path / "2.png")
    result = hpejax.load("detector").find(tmp_path)
    upright, turned = (
        skeletons.map_joints(
            np.array([row.keypoints[:, :2] for row in result.by_frame[n]]), result.skeleton, people.skeleton
        )
        for n in range(2)
    )
    errors = np.nanmedian(np.linalg.norm(labels[:, None] - upright, axis=-1), axis=-1)
    assert errors.min(axis=1).max() < 10
    assert np.median(np.linalg.norm((639, 359) - turned - upright[0], axis=-1), axis=-1).min() < 10


def test_three_shoppers_keep_their_numbers(data, tmp_path):
    hpejax.load("detector").predict(data / "video/store-aisle-detection.gif", tmp_path / "out.npz")
    poses = hpejax.formats.read_keypoints(tmp_path / "out.npz")
    shoulders = poses.keypoints[:, 0, 11:13, :2].mean(axis=1)
    tracks = [shoulders[rows] for rows in poses.groups("person")]
    man, woman, newcomer = sorted(tracks, key=lambda track: np.median(track[:10, 0]))
    assert min(len(man), len(woman)) > 55
    assert man[:, 0].max() < 325 < 345 < np.quantile(woman[:, 0], 0.05)
    assert len(newcomer) > 30
    assert np.quantile(woman[:, 1], 0.9) < np.quantile(newcomer[:, 1], 0.1)


def test_a_video_joins_three_other_cameras_which_restore_what_it_lost(data, monkeypatch):
    cameras = [*sorted(data.glob("pose2sim/balancing_mediapipe/*"))[:3], data / "pose2sim/balancing_videos/cam04.mp4"]
    find = Detector.find

    def with_a_gap(self, footage):
        result = find(self, footage)
        return dataclasses.replace(result, detections=[row for row in result.detections if not 40 <= row.frame < 60])

    monkeypatch.setattr(Detector, "find", with_a_gap)
    motion = hpejax.mocap.capture(cameras, fps=60, image_size="1080x1920,1080x1920,1088x1920,1088x1920")
    assert motion.warnings == (f"{cameras[3]}: somebody whom it lost was found again in 20 frames, by the others.",)
    scores = score_motion(motion, dict(np.load(data / "pose2sim/balancing_truth.npz")))
    assert scores["world_mpjpe"] < 42
    assert scores["identity"] == 1
