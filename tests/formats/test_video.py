from fractions import Fraction

import numpy as np
import pytest
from PIL import Image, ImageSequence

from hpejax.errors import UserError
from hpejax.formats.media.video import Video
from hpejax.formats.media.video import write_video as save_video

av = pytest.importorskip("av")

RAMP = np.broadcast_to(np.arange(0, 240, 4, dtype=np.uint8)[:, None, None, None], (60, 32, 48, 3))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".mts"])
def test_frames_come_by_number_in_any_order(write_video, tmp_path, suffix):
    video = Video(write_video(tmp_path / f"é ramp{suffix}", RAMP, fps=25))
    assert len(video) == 60
    assert video.fps == 25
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


def encoded(path, frames, prepare=lambda stream: None, codec="h264", options=None, form="rgb24", times=None):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 60, {"crf": "10"} | (options or {}))
        stream.height, stream.width = frames.shape[1:3]
        prepare(stream)
        for number, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), form)
            frame.pts = number if times is None else times[number]
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Video(path)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".mts"])
def test_a_variable_rate_keeps_its_times_when_read_and_written(tmp_path, suffix):
    ticks = np.cumsum([0, *[1] * 29, *[4] * 30])
    video = encoded(tmp_path / f"slowing{suffix}", RAMP, times=ticks.tolist())
    np.testing.assert_allclose(video.time, ticks / 60, atol=1e-3)
    np.testing.assert_allclose([seconds for seconds, _ in video.play()], ticks / 60, atol=1e-3)
    save_video(tmp_path / "copy.mp4", RAMP, 60, video.fps, video.time)
    np.testing.assert_allclose(Video(tmp_path / "copy.mp4").time, ticks / 60, atol=1e-3)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize("fps", [Fraction(30000, 1001), 240])
def test_rounded_times_are_a_constant_rate(write_video, tmp_path, suffix, fps):
    video = Video(write_video(tmp_path / f"steady{suffix}", RAMP, fps=fps))
    assert video.time is None
    assert video.fps == pytest.approx(float(fps))


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_all_eight_orientations(tmp_path, degrees, mirrored):
    if not hasattr(av.VideoStream, "set_display_rotation"):
        pytest.skip("This PyAV reads a display matrix, but cannot write one")
    image = np.kron(np.arange(0, 240, 40, dtype=np.uint8).reshape(2, 3, 1), np.ones((16, 16, 3), np.uint8))
    video = encoded(tmp_path / "a.mp4", image[None], lambda stream: stream.set_display_rotation(degrees, mirrored))
    expected = np.rot90(image, degrees // 90)[:, :: -1 if mirrored else 1]
    np.testing.assert_allclose(video.read(np.array([0]))[0], expected, atol=6)


def test_pixels_become_square(tmp_path):
    def anamorphic(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    assert encoded(tmp_path / "a.mp4", RAMP[:2], anamorphic).read(np.array([1])).shape == (1, 32, 64, 3)


@pytest.mark.parametrize(("transfer", "white", "grey"), [(16, 0.58, 0.38), (18, 0.75, 0.38)], ids=["PQ", "HLG"])
def test_hdr_is_shown_in_standard_range(tmp_path, transfer, white, grey):
    """The signals of reference white and of an 18% grey card are those of ITU-R BT.2408."""

    def hdr(stream):
        stream.pix_fmt = "yuv420p10le"
        stream.codec_context.color_trc = transfer
        stream.codec_context.colorspace = stream.codec_context.color_primaries = 9

    frames = np.round(255 * np.array([0, grey, white, 1]))[:, None, None, None] * np.ones((32, 48, 3))
    levels = encoded(tmp_path / "a.mp4", frames.astype(np.uint8), hdr).read(np.arange(4)).mean(axis=(1, 2, 3))
    np.testing.assert_allclose(levels, [0, 100, 243, 255], atol=6)


def test_written_colours_are_tagged_and_come_back(tmp_path):
    colors = np.uint8([[255, 0, 0], [0, 255, 0], [20, 20, 20]])
    save_video(tmp_path / "a.mp4", np.broadcast_to(colors[:, None, None], (3, 32, 48, 3)), 3, 30)
    np.testing.assert_allclose(Video(tmp_path / "a.mp4").read(np.arange(3))[:, 9, 9], colors, atol=4)
    with av.open(str(tmp_path / "a.mp4")) as container:
        red = next(container.decode(video=0))
        assert red.colorspace == 1
        assert red.to_ndarray()[0, 0] == pytest.approx(16 + 219 * 0.2126, abs=2)  # BT.709's luma.


@pytest.mark.parametrize("fps", [30, 60, 120])
def test_a_gif_lasts_as_long_as_its_frames(tmp_path, fps):
    save_video(tmp_path / "a.gif", RAMP, 60, fps)
    with Image.open(tmp_path / "a.gif") as gif:
        delays = [frame.info["duration"] for frame in ImageSequence.Iterator(gif)]
    assert sum(delays) == pytest.approx(60_000 / fps, abs=20)
    assert min(delays) >= 20


@pytest.mark.parametrize(("codec", "name"), [("hevc", "x265-params"), ("h264", "x264-params")])
def test_every_frame_can_be_sought_in_open_gops(tmp_path, codec, name):
    settings = "keyint=10:min-keyint=10:open-gop=1:bframes=3:b-adapt=0:scenecut=0:log-level=none"
    video = encoded(tmp_path / "a.mp4", np.tile(RAMP, (1, 4, 4, 1)), codec=codec, options={name: settings})
    in_turn = np.stack([image for _, image in video.play()])
    np.testing.assert_array_equal([video.read(np.array([number]))[0] for number in range(60)], in_turn)


def test_sound_alone_is_named(tmp_path):
    with av.open(str(tmp_path / "song.mp4"), "w") as container:
        stream = container.add_stream("aac", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 1024), np.float32), "fltp", "mono")
        silence.sample_rate = 8000
        container.mux([*stream.encode(silence), *stream.encode()])
    with pytest.raises(UserError, match=r"song\.mp4: it has no pictures, only sound"):
        Video(tmp_path / "song.mp4")
