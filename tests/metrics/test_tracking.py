import numpy as np
import pytest

from hpejax.formats.motion.mot import Tracks, write_mot
from hpejax.metrics.tracking import tracking_scores
from hpejax.structures import Boxes

motmetrics = pytest.importorskip("motmetrics")


def read(path):
    rows = np.loadtxt(path, delimiter=",")
    return Tracks(rows[:, 0].astype(int), rows[:, 1].astype(int), Boxes.from_corner_size(rows[:, 2:6]).corners)


@pytest.mark.parametrize(("iou", "mota", "idf1"), [(0.5, 0.526462, 0.557659), (0.01, 0.598886, 0.581756)])
def test_tud_campus_scores_as_in_trackeval(data, iou, mota, idf1):
    video = [read(data / "mot/TUD-Campus" / name) for name in ("gt.txt", "test.txt")]
    assert tracking_scores([video], iou=iou) == pytest.approx({"mota": mota, "idf1": idf1, "id_switches": 7}, abs=1e-6)


def test_videos_are_pooled_by_their_boxes_and_may_be_empty():
    walk = Tracks(np.arange(4), np.zeros(4, int), np.tile([0.0, 0, 10, 20], (4, 1)))
    switched = walk._replace(person=np.array([0, 0, 0, 1]))
    nobody = Tracks(*(x[:0] for x in walk))
    scores = tracking_scores([(walk, switched), (walk, nobody), (nobody, nobody)])
    assert scores == pytest.approx({"mota": 1 - 5 / 8, "idf1": 2 * 3 / 12, "id_switches": 1})


def test_motmetrics_reads_what_is_written(tmp_path):
    write_mot(tmp_path / "a.txt", Tracks(np.array([0]), np.array([2]), np.array([[-0.5, 9.5, 19.5, 49.5]])), np.ones(1))
    table = motmetrics.io.loadtxt(tmp_path / "a.txt")
    assert table.loc[1, 3][["X", "Y", "Width", "Height"]].tolist() == [0, 10, 20, 40]
