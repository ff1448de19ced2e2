"""A small file cannot ask for much memory or time."""

import gzip
import io
import pickle
import tracemalloc
import zipfile
import zlib

import numpy as np
import pytest

from hpejax import formats
from hpejax.errors import UserError
from hpejax.formats.keypoints.naming import SkeletonHint
from hpejax.formats.pickles import load_joblib, load_pickle

INFLATED = 2**28


def refused(call, message):
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=message):
            call()
        assert tracemalloc.get_traced_memory()[1] < INFLATED / 4
    finally:
        tracemalloc.stop()


def test_an_npz_that_inflates(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("keypoints.npy", bytes(INFLATED))
    for read in (formats.read_keypoints, formats.read_events, formats.read_mocap, formats.read_body_motions):
        refused(lambda read=read: read(tmp_path / "a.npz"), r"a\.npz: .* would inflate")


@pytest.mark.parametrize("name", ["a.json.gz", "a.csv.gz", "events.txt.gz"])
def test_text_that_inflates(tmp_path, name):
    (tmp_path / name).write_bytes(64 * gzip.compress(b" " * (INFLATED // 64)))
    read = formats.read_events if "events" in name else formats.read_keypoints
    refused(lambda: read(tmp_path / name), "would inflate")


def test_hdf5_that_only_declares_its_data(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "a.h5", "w") as file:
        for name in "txyp":
            file.create_dataset(name, (10**11,), int, chunks=True)
    for read in (formats.read_keypoints, formats.read_events):
        refused(lambda read=read: read(tmp_path / "a.h5"), "would inflate")


def test_pickles_cannot_make_arrays_from_nothing():
    class Vast:
        def __reduce__(self):
            return np.ndarray, ((10**9, 17, 3),)

    with pytest.raises(TypeError):
        load_pickle(io.BytesIO(pickle.dumps(Vast())))
    with pytest.raises(UserError, match="would inflate"):
        load_joblib(zlib.compress(bytes(INFLATED), 1))


def test_a_vast_frame_number_costs_only_its_row(lifter, people, tmp_path):
    arrays = {"keypoints": people.keypoints[:2, :1], "joint_names": people.skeleton.joints, "frame": [0, 10**9]}
    for name in ("a.npz", "b.npz"):
        np.savez(tmp_path / name, **arrays)
    motion = lifter.lift(tmp_path / "a.npz")
    motion.save(tmp_path / "out.csv")
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 3
    for name in ("out.trc", "out.bvh"):
        refused(lambda name=name: motion.save(tmp_path / name), "would span 1,000,000,001 frames")
    refused(lambda: lifter.lift([tmp_path / "a.npz", tmp_path / "b.npz"]), r"a\.npz: .* would span")


def test_annotations(tmp_path, people):
    def clips(**entry):
        (tmp_path / "a.pkl").write_bytes(pickle.dumps(entry))
        return formats.Annotations(tmp_path / "a.pkl").clips(None, SkeletonHint.of("h36m17"))

    track = people.keypoints[:5, 0]
    (clip,) = clips(keypoint=track[None, ..., :2], keypoint_score=track[None, ..., 2], img_shape=None, label=None)
    np.testing.assert_array_equal(clip.keypoints[:, 0], track)
    refused(lambda: clips(keypoint=track, frame_inds=np.arange(5), total_frames=10**9), "would span")


@pytest.mark.parametrize("fps", [-30, np.nan, np.inf, 0])
@pytest.mark.parametrize("views", [0, slice(1)])
def test_an_impossible_frame_rate(tmp_path, people, fps, views):
    np.savez(tmp_path / "a.npz", keypoints=people.keypoints[:5, views], joint_names=people.skeleton.joints, fps=fps)
    refused(lambda: formats.read_keypoints(tmp_path / "a.npz"), "`fps` must be a positive")
