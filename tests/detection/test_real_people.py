"""The pretrained networks on real photos and videos."""

import dataclasses

import numpy as np
import pytest

import hpejax
from benchmarks.accuracy.detector import distance_to_mediapipe, lsp_pcp
from benchmarks.accuracy.scenes import score_motion
from hpejax.datasets import takes
from hpejax.detection import Detector
from hpejax.tasks.canonpose.single_view import shipped_lifter

pytestmark = pytest.mark.trains


def test_a_walk_gives_the_keypoints_of_mediapipe(data):
    assert distance_to_mediapipe(data, "walk") < 2


def test_photos_of_athletes(data):
    assert lsp_pcp(data, slice(4))[0] > 0.75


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


def test_four_videos_become_one_motion_and_a_lost_person_is_found_again(data, monkeypatch):
    videos = data / "pose2sim/balancing_videos"
    find = Detector.find

    def with_a_gap(self, footage):
        result = find(self, footage)
        kept = [row for row in result.detections if not (footage.name.endswith("cam04.mp4") and 40 <= row.frame < 60)]
        return dataclasses.replace(result, detections=kept)

    with monkeypatch.context() as patch:
        patch.setattr(Detector, "find", with_a_gap)
        motion = hpejax.mocap.capture(videos, people=1)
    (repair,) = (text for text in motion.warnings if "found again" in text)
    assert "cam04.mp4" in repair
    assert "in 20 frames" in repair
    scores = score_motion(motion, dict(np.load(data / "pose2sim/balancing_truth.npz")))
    assert scores["world_mpjpe"] < 42
    assert scores["identity"] == 1
    assert takes.read_takes(videos, takes.ReadOptions(lifter=shipped_lifter)).poses.views == 4
