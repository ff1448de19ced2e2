import numpy as np
import pytest

from hpejax.errors import UserError
from hpejax.formats.video import Video

RAMP = np.broadcast_to(np.arange(0, 240, 4, dtype=np.uint8)[:, None, None, None], (60, 32, 48, 3))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_frames_come_by_number_in_any_order(write_video, tmp_path, suffix):
    video = Video(write_video(tmp_path / f"é ramp{suffix}", RAMP, fps=25))
    assert (len(video), video.fps) == (60, 25)
    for numbers in ([0, 59], [41, 17, 17, 58], [33]):
        np.testing.assert_allclose(video.read(np.array(numbers)).mean(axis=(1, 2, 3)), RAMP[numbers, 0, 0, 0], atol=1.9)
    with pytest.raises(UserError, match="ends before frame 60"):
        video.read(np.array([3, 60]))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_a_cut_video_does_not_pass_for_the_whole(write_video, random, tmp_path, suffix):
    noise = random.integers(256, size=RAMP.shape, dtype=np.uint8)
    path = write_video(tmp_path / f"cut{suffix}", noise, **{"movflags": "faststart"} if suffix == ".mp4" else {})
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UserError, match=r"cut off after 3\.\d s"):
        Video(path)


def test_real_frames_match_the_reference(data):
    expected = np.load(data / "actions/jhmdb_catch_rgb_pose.npz")
    frames = Video(data / "actions/jhmdb_catch.avi").read(expected["frame_inds"])
    assert np.abs(frames - expected["frames"].astype(int)).mean() < 1.5


def test_a_playlist_is_not_followed(write_video, tmp_path):
    write_video(tmp_path / "other.mp4", RAMP)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(UserError, match=r"list\.mp4: cannot be read as a video"):
        Video(tmp_path / "list.mp4")
