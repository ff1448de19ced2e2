"""Training, scoring and predicting from events."""

import json
import math
import shutil

import chex
import jax
import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import map_coordinates

import hpejax
from hpejax import body, formats, methods, store, synthetic, training
from hpejax.config import load_config
from hpejax.datasets import mmhpsd
from hpejax.datasets.recordings import letterbox
from hpejax.errors import UserError
from hpejax.formats.events.recording import Frame, grey_of
from hpejax.formats.media.video import Video
from hpejax.structures import Camera
from hpejax.tasks.eventhpe.networks import EventNetworks
from hpejax.tasks.eventhpe.starting import read_start
from hpejax.tasks.eventhpe.task import make_spec

BODY = body.load("open_smpl_lowpoly")
CAMERA = Camera((80, 64), 80 * mmhpsd.FOCAL / mmhpsd.SIDE)
STEPS = 5
STEP = 133_333
EPOCH = 1_700_000_000_000_000


def train(folder, variant, overrides):
    config = load_config(f"eventhpe:{variant}", overrides)
    return training.train(methods.make_task(config), config, training.RunFolder(folder, config))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("events")
    train(folder, "smoke", {})
    return folder


@pytest.fixture(scope="module")
def model(run):
    return hpejax.load(run)


@pytest.fixture(scope="module")
def take(tmp_path_factory):
    """A walker's events on a sensor that is not the model's, with the start pose; and the scene."""
    folder = tmp_path_factory.mktemp("take")
    random = np.random.default_rng(3)
    staging = synthetic.Staging(CAMERA, frames=4 * STEPS + 1, fps=30, distance=(1, 1))
    scene = staging.draw(BODY, lambda random, n, fps: synthetic.make_motion("walk", random, frames=n, fps=fps), random)
    times = EPOCH + np.arange(staging.frames) * STEP // 4
    grey = grey_of(scene.images(range(staging.frames)))
    t, x, y, on = formats.Events.joined(synthetic.EventSensor().watch(map(Frame, times, grey), random))
    np.savez(folder / "events.npz", t=t, x=x, y=y, p=on, **{"frames/t": times[::4], "frames/pixels": grey[::4]})
    pose, shape, translation, _ = scene.actors[0]
    np.savez(folder / "start.npz", poses=pose[0].ravel(), betas=shape, trans=translation[0])
    return folder, scene


def test_a_run_learns_flow_and_motion(run):
    results = json.loads((run / "results.json").read_text())
    for key, share in {"flow_epe": 0.85, "grey_error": 0.85, "mpjpe": 0.85, "pel_mpjpe": 0.95}.items():
        assert results[key] < share * results[f"baseline_{key}"]
    assert {path.name for path in run.glob("*.png")} == {"loss.png", "flow.png", "tracking.png"}


def test_predict_chains_clips_and_follows_the_walker(commands, run, take, tmp_path):
    folder, scene = take
    options = f"--input={folder}/events.npz", f"--start={folder}/start.npz", f"--output={tmp_path}/é out.npz"
    commands.succeed("predict", f"--model={run}", *options)
    (motion,) = formats.read_body_motions(tmp_path / "é out.npz")
    assert np.load(tmp_path / "é out.npz")["t_us"].tolist() == [EPOCH + STEP * n for n in range(STEPS + 1)]
    assert motion.fps == pytest.approx(7.5, abs=1e-3)
    assert motion.up == "-y"
    assert not motion.licensed
    found = CAMERA.project(
        np.asarray(body.forward_joints(BODY, motion.pose, motion.shape, translation=motion.translation))
    )
    true = scene.labels([0, 4 * STEPS]).keypoints[:, 0, :24]
    np.testing.assert_allclose(found[0], true[0], atol=1e-3)
    assert np.abs(found[-1] - true[1]).mean() < 0.7 * np.abs(true[0] - true[1]).mean()


def test_meshes_animations_and_flow_are_written(model, take, tmp_path):
    folder, scene = take
    for name in ("body.obj", "body.gif", "body.mp4"):
        model.predict([folder / "events.npz"], tmp_path / name, start=folder / "start.npz")
    lines = [line.split() for line in (tmp_path / "body_00000.obj").read_text().splitlines()]
    pose, shape, translation, _ = scene.actors[0]
    expected = body.forward(BODY, pose[0], shape, translation=translation[0]).vertices * np.array([1, -1, -1])
    np.testing.assert_allclose(np.float32([line[1:] for line in lines if line[0] == "v"]), expected, atol=1e-4)
    np.testing.assert_array_equal(np.int32([line[1:] for line in lines if line[0] == "f"]), BODY.faces + 1)
    assert len([*tmp_path.glob("*.obj")]) - 1 == Image.open(tmp_path / "body.gif").n_frames == STEPS
    assert len(Video(tmp_path / "body.mp4")) == STEPS

    model.predict([folder / "events.npz"], tmp_path / "flow.flo")
    flow = np.fromfile(tmp_path / "flow_00002.flo", "<f4", offset=12).reshape(64, 80, 2)
    (frame,) = model.framing.frames(formats.read_events(folder / "events.npz"), [EPOCH + 2 * STEP, EPOCH + 3 * STEP])
    small = np.asarray(model.flow(letterbox(frame, 32)))
    rows, columns = (np.mgrid[8:72, :80] + 0.5) / 2.5 - 0.5  # The sensor is 2.5 times the model's size, and less high.
    expected = np.dstack([2.5 * map_coordinates(part, [rows, columns], order=1, mode="nearest") for part in small.T.mT])
    assert np.abs(expected).max() > 0.05
    np.testing.assert_allclose(flow, expected, atol=1e-3)


def test_a_track_gives_a_motion_and_its_files(model, take, tmp_path):
    folder, scene = take
    track = model.track(folder / "events.npz", start=folder / "start.npz")
    motion = track.to_motion()
    chex.assert_shape(motion.joints, (STEPS + 1, 1, 33, 3))
    assert {"pelvis", "nose", "left_ear", "right_heel", "left_big_toe"} <= set(motion.joint_names)
    np.testing.assert_allclose(motion.time, np.arange(STEPS + 1) * STEP / 1e6)
    start = motion.cameras[0].project(motion.joints[0, 0, :22])
    np.testing.assert_allclose(start, scene.labels([0]).keypoints[0, 0, :22], atol=1e-2)
    with pytest.raises(UserError, match="read already"):
        track.to_motion()

    for name in ("walk.csv", "walk.trc", "walk.bvh"):
        model.predict(folder / "events.npz", tmp_path / name, start=folder / "start.npz")
    table = np.genfromtxt(tmp_path / "walk.csv", delimiter=",", names=True)
    np.testing.assert_allclose(table["pelvis_y"], 1000 * motion.joints[:, 0, 0, 1], atol=0.1)
    assert "left_heel" in (tmp_path / "walk.trc").read_text()
    assert f"Frames: {STEPS + 1}" in (tmp_path / "walk.bvh").read_text()
    with pytest.raises(UserError, match="holds a body"):
        model.predict(folder / "events.npz", tmp_path / "flow.trc")


def test_a_model_finds_its_body_in_its_run_and_asks_for_it_once_moved(tmp_path, licensed, take):
    body_file = shutil.copy(licensed / "SMPL_MALE.npz", tmp_path)
    small = {"data.clips": 1, "data.eval_clips": 1, "flow.width": 0.03, "flow.decoders": 1, "shape.joint_features": 0}
    config = load_config("eventhpe:smoke", small | {"body": body_file})
    task = methods.make_task(config)
    model = task.initialize(jax.random.key(0))
    assert model.local_paths == {"body": body_file}
    run = training.RunFolder(tmp_path / "run", config)
    with run.claimed(task.fingerprint):
        store.save(model, run.model)

    description = (run.model / "model.json").read_text()
    assert json.loads(description)["spec"]["body"] == "SMPL_MALE.npz"
    assert "/" not in description
    events = take[0] / "events.npz"
    start = take[0] / "start.npz"
    assert not hpejax.load(run.path).track(events, start=start).body.is_open

    moved = hpejax.load(shutil.copytree(run.model, tmp_path / "elsewhere/model"))
    with pytest.raises(UserError, match=r"SMPL_MALE\.npz\. Give its path as `body=`"):
        moved.track(events, start=start)
    assert not moved.track(events, start=start, body=body_file).body.is_open
    assert moved.evaluate(str(events)).scores["pairs_scored"] == STEPS  # A recording needs no body.

    (tmp_path / "SMPL_MALE.npz").unlink()
    with pytest.raises(UserError, match=r"no longer at .* `body=`"):
        hpejax.load(run.path).track(events, start=start)


@pytest.mark.parametrize(
    ("key", "value"),
    [("events.size", 8), ("events.bins", 0), ("flow.decoders", 5), ("shape.joint_features", 2), ("model.dtype", "x")],
)
def test_a_bad_key_is_named(key, value):
    with pytest.raises(UserError, match=f"`config.{key}`"):
        make_spec(load_config("eventhpe:smoke", {key: value}))


def test_the_array_function_takes_any_leading_axes(model, take):
    pose, shape, translation, _ = take[1].actors[0]
    result = model(np.zeros((3, 32, 32, 4)), pose[0], shape, translation[0])
    chex.assert_shape(list(result), [(3, 24, 3), (3, 3), (3, 32, 32, 2)])
    np.testing.assert_allclose(result.translation[0], translation[0], atol=0.1)


def test_the_tracker_is_exported(model, take, check_export, random):
    pose, shape, translation, _ = take[1].actors[0]
    check_export(model.signature(), random.poisson(0.1, (2, 4, 32, 32, 4)), pose[:2], [shape] * 2, translation[:2])


def test_a_start_is_fitted_to_keypoints(take, tmp_path):
    true = take[1].labels([0]).keypoints[:, 0, :22]
    np.savez(tmp_path / "points.npz", keypoints=true, joint_names=BODY.joint_names[:22])
    start = read_start(tmp_path / "points.npz", BODY, CAMERA, None)
    joints = np.asarray(body.forward_joints(BODY, start.pose, start.shape, translation=start.translation))
    assert np.abs(CAMERA.project(joints[:22]) - true[0]).mean() < 0.5


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (None, "holds a body. Give .* `start=`"),
        ({"gender": "male"}, "`betas` are SMPL's"),
        ({"mocap_framerate": 60}, "in a world's axes"),
        ({"trans": [0, 0, -3]}, "not in the view"),
        ({"poses": np.zeros(70)}, "24, 52 or 55 axis-angles"),
    ],
)
def test_a_bad_start_is_explained(model, take, tmp_path, start, message):
    np.savez(tmp_path / "start.npz", **{**np.load(take[0] / "start.npz"), **(start or {})})
    with pytest.raises(UserError, match=message):
        model.predict([take[0] / "events.npz"], tmp_path / "out.npz", start=start and tmp_path / "start.npz")
    assert not (tmp_path / "out.npz").exists()


@pytest.mark.trains
def test_flownet_alone_learns_from_a_real_recording(data, tmp_path, check_export, random):
    overrides = {"data.train": str(data / "events/davis346_cradle.aedat4"), "steps": 400}
    scores = train(tmp_path, "smoke", overrides)
    assert scores["pairs_scored"] == 3
    assert scores["grey_error"] < 0.85 * scores["baseline_grey_error"]
    assert list(store.load(tmp_path).variables) == ["flow"]
    assert np.abs(hpejax.load(tmp_path).flow(np.zeros((96, 96, 4)))).mean() < 0.2
    check_export(hpejax.load(tmp_path).signature(image_size="20x16"), random.poisson(0.3, (2, 16, 20, 4)))


def test_subjects_that_a_motion_file_lacks_are_named(tmp_path):
    arrays = {"poses": np.zeros((40, 24, 3)), "trans": np.zeros((40, 3)), "subject": np.repeat([4, 8], 20)}
    np.savez(tmp_path / "motion.npz", fps=30, **arrays)
    with pytest.raises(UserError, match=r"no subject 5 .* It has: 4, 8"):
        train(tmp_path / "run", "smoke", {"data.train": str(tmp_path / "motion.npz"), "data.eval_subjects": "5"})


def test_the_paper_networks_have_the_published_sizes():
    networks = EventNetworks.from_spec(make_spec(load_config("eventhpe:paper")))
    flow, shape = (jax.eval_shape(lambda n=n: networks.init(n, jax.random.key(0)))["params"] for n in ("flow", "shape"))

    def count(tree):
        return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(tree))

    assert count(flow) == 3_337_984
    assert round(count(shape["backbone"]) / 1e6, 2) == 23.53
    assert round(count(shape["step"]["GRUCell_0"]) / 1e6, 1) == 25.2


@pytest.mark.parametrize("layout", ["a", "b"])
def test_both_mmhpsd_layouts_are_read_in_order(mmhpsd_folders, layout):
    root, events, poses = mmhpsd_folders
    overrides = {"data.train": str(root / layout), "events.steps": 2}
    with pytest.raises(UserError, match="labels are SMPL's"):
        methods.make_task(load_config("eventhpe:paper", overrides))
    task = methods.make_task(load_config("eventhpe:paper", overrides | {"body": str(root / "smpl.npz")}))
    assert len(task._train.pairs) == 3
    assert len(task._test.pairs) == 6
    assert len(task._train.clips) == 1
    clip = task._train.clips.fetch(0)
    np.testing.assert_array_equal(np.concatenate(clip.events, axis=-1), np.concatenate(events[:4], axis=-1))
    np.testing.assert_allclose(clip.pose.reshape(3, 1, 72), poses[::2], atol=1e-6)


@pytest.mark.trains
def test_the_published_form_learns_on_mmhpsd(mmhpsd_folders, tmp_path):
    """Narrow and shallow, as the full size takes minutes to compile. The benchmark steps that."""
    root = mmhpsd_folders[0]
    small = {"flow.width": 0.0625, "flow.decoders": 1, "shape.width": 0.03, "shape.blocks": "1", "shape.hidden": 8}
    overrides = {"data.train": str(root / "a"), "body": str(root / "smpl.npz"), "events.steps": 2, "batch_size": 1}
    schedule = {"steps": 40, "flow_share": 0.05, "optimizer.schedule": "cosine", "optimizer.learning_rate": 0.05}
    scores = train(tmp_path, "paper", small | overrides | schedule)
    assert scores["pel_mpjpe"] < 0.9 * scores["baseline_pel_mpjpe"]
