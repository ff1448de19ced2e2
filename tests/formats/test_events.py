import io
import os
import pickle

import joblib
import numpy as np
import pytest

from hpejax import datasets, formats, ops
from hpejax.errors import UserError
from hpejax.formats.events import tables as event_tables
from hpejax.formats.pickles import load_joblib

h5py = pytest.importorskip("h5py")

EPOCH = 1_643_243_628_000_000
# Width, height, events, first and last time, ON events, sums of x and y, frames.
CRADLE = (346, 260, 319_512, 1643243628737093, 1643243629248083, 166_736, 52_911_189, 50_906_193, 13)
STREET = (346, 260, 6_676, 1589163147368868, 1589163147538809, 3_563, 721_626, 1_424_056)
REAL = {
    "davis346_cradle.aedat4": CRADLE,
    "davis346_cradle.h5": CRADLE,
    "davis346_street.aedat4": (*STREET, 4),
    "davis346_street.dat": (*STREET, 0),
    "dvxplorer_person.aedat4": (320, 240, 111954, 1605537493718345, 1605537494308262, 55023, 18342405, 15105898, 0),
    "sparklers_evt2.raw": (640, 480, 521_252, 913716224, 913812095, 185_861, 128_979_953, 216_346_680, 0),
    "driving_evt3.raw": (1280, 720, 219_596, 11718656, 11727457, 115_532, 159_113_225, 85_638_051, 0),
    "slider_depth": (240, 180, 50_000, 3811, 174156, 21_147, 5_741_863, 5_095_686, 5),
}


@pytest.fixture
def events(random):
    t = EPOCH + np.sort(random.choice(100_000, 400, replace=False))
    return formats.Events(t, random.integers(12, size=400), random.integers(9, size=400), random.random(400) < 0.5)


def assert_same(path, events, **options):
    np.testing.assert_array_equal(formats.read_events(path, **options).events(), events)


@pytest.mark.parametrize("name", REAL)
def test_real_recordings_have_their_known_tallies(data, name):
    recording = formats.read_events(data / "events" / name)
    t, x, y, on = recording.events()
    assert (*recording.size, len(t), t[0], t[-1], on.sum(), x.sum(), y.sum(), len([*recording.frames()])) == REAL[name]


def test_real_frames_bound_the_known_packets(data):
    recording = formats.read_events(data / "events/davis346_street.aedat4")
    times, images = zip(*recording.frames(), strict=True)
    assert np.sum(images) == 27_735_401
    assert [len(packet.t) for packet in recording.packets(times)] == [1443, 1580, 1577]


def test_a_cut_real_file_is_named(data, tmp_path):
    (tmp_path / "cut.aedat4").write_bytes((data / "events/davis346_cradle.aedat4").read_bytes()[:900_000])
    with pytest.raises(UserError, match=r"cut\.aedat4: cannot be read"):
        formats.read_events(tmp_path / "cut.aedat4")


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("", "{s} {x} {y} {p}\n"),
        ("12 9\n", "{s}\t{x}\t{y}\t{sign}\r\n"),
        ("\ufeffMy take, 2024\n\nX;Y;Polarity;Timestamp\n", "{x};{y};{on};{t}\n;;;\n"),
        ("", "{comma};{x};{y};{p}\n\n"),
        (',"t [ms]","x","y","p"\n', '7,"{ms}",{x},{y},{p}\n'),
        ("# t x y p\n", "{t}000 {x} {y} {p}\n"),
    ],
)
def test_text_reads_alike_however_it_is_saved(events, tmp_path, header, line):
    def fields(t, x, y, on):
        times = {"t": t, "s": f"{t // 10**6}.{t % 10**6:06d}", "ms": f"{t // 1000}.{t % 1000:03d}"}
        return times | {"comma": times["s"].replace(".", ","), "x": x, "y": y, "on": on, "p": +on, "sign": 2 * on - 1}

    lines = [line.format(**fields(*row)) for row in zip(*(column.tolist() for column in events), strict=True)]
    (tmp_path / "é v.TXT").write_bytes((header + "".join(lines)).encode())
    assert_same(tmp_path / "é v.TXT", events)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.1 1 2 1\n0.2 1 2 0\n0.3 1\n", "line 3 has 2 cells"),
        ("t,x,y,p\nn/a,1,2,1\n0.2,1,2,0\n", "line 2 is not an event"),
        ("t,x,y,p\n#VALUE!,1,2,1\n0.2,1,2,0\n", "line 2 has '#VALUE!' where a number"),
        ("t;x;y;p\n998;1;2;1\n1.002;1;2;0\n", "decimals or thousands"),
        ("1 2 1 100\n", "columns must be t, x, y, p"),
        ("0.1 1.5 2 1\n", "whole pixels"),
        ("hello\n", "none of its first 30 lines"),
        ("0.5 1 2 1\n900.5 1 2 1\n", "`time_unit=`"),
    ],
)
def test_bad_text_is_explained(tmp_path, text, message):
    (tmp_path / "events.txt").write_text(text)
    with pytest.raises(UserError, match=message):
        formats.read_events(tmp_path)


def test_arrays_read_alike_in_each_layout(events, tmp_path):
    t, x, y, on = events
    np.savez(tmp_path / "a.npz", xy=np.stack([x, y], axis=-1), t=t / 1e6, p=2 * on - 1)
    np.save(tmp_path / "b.npy", np.rec.fromarrays([x, y, on, t], names="x,y,p,t"))
    with h5py.File(tmp_path / "c.h5", "w") as file:
        file.update({"events/t": np.uint32(t - EPOCH), "events/x": x, "events/y": y, "events/p": np.uint8(on)})
        file["t_offset"] = EPOCH
    formats.write_events(tmp_path / "d.npz", formats.read_events(tmp_path / "c.h5", image_size="20x10"))
    for name in ("a.npz", "b.npy", "c.h5", "d.npz"):
        assert_same(tmp_path / name, events)
    assert formats.read_events(tmp_path / "d.npz").size == (20, 10)
    with pytest.raises(UserError, match="does not fit a sensor of 8x8"):
        formats.read_events(tmp_path / "a.npz", image_size="8x8")


@pytest.mark.parametrize("polarity", [True, False])
def test_frames_are_histograms_whatever_the_order_and_without_hot_pixels(
    events, random, tmp_path, monkeypatch, polarity
):
    monkeypatch.setattr(event_tables, "_ROWS_AT_ONCE", 50)
    hot = formats.Events(EPOCH + 300 * np.arange(300), np.full(300, 3), np.full(300, 4), np.ones(300, bool))
    t, x, y, on = formats.Events.joined([events, hot]).select(random.permutation(700))
    np.savez(tmp_path / "e.npz", t=t, x=x, y=y, p=on)
    edges = EPOCH + np.arange(-40_000, 160_001, 40_000)
    frames = np.stack([*datasets.Framing(4, polarity).frames(formats.read_events(tmp_path / "e.npz"), edges.tolist())])

    t, x, y, on = events.select((events.x != 3) | (events.y != 4))
    bounds = [(0, 9), (0, 12), (-40_000, 160_000)]
    sums = np.histogramdd((y, x, t - EPOCH), (9, 12, 20), bounds, weights=2 * on - 1 if polarity else None)[0]
    np.testing.assert_array_equal(np.concatenate(frames, axis=-1), sums if polarity else sums > 0)
    assert not frames[[0, -1]].any()


def test_host_and_device_frame_alike_when_bins_do_not_divide_the_span(events, random):
    t, x, y, on = shuffled = events.select(random.permutation(400))._replace(t=random.integers(-2, 13, 400))
    expected = ops.event_frames(t, x, y, 2.0 * on - 1, np.linspace(0, 10, 4), size=(9, 12))
    np.testing.assert_array_equal(datasets.Framing(3, True).frame(shuffled, 0, 10, (12, 9)), expected)


@pytest.mark.parametrize("compress", [0, 3])
def test_joblib_files_are_read_without_running_code(random, compress):
    content = [random.normal(size=(1, 10)), np.asfortranarray(random.normal(size=(24, 3)).astype("f")), 7]
    joblib.dump(content, file := io.BytesIO(), compress=compress)
    for found, expected in zip(load_joblib(file.getvalue()), content, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
    with pytest.raises(UserError, match="could run code"):
        load_joblib(pickle.dumps(os.getcwd))
