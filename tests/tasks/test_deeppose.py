import dataclasses
import json
import os

import chex
import filelock
import jax
import numpy as np
import pytest
from PIL import Image

import hpejax
from hpejax import body, formats, methods, metrics, ops, skeletons, specs, store, synthetic, training
from hpejax.config import load_config
from hpejax.datasets.people import person_boxes
from hpejax.datasets.photos import read_people
from hpejax.datasets.photos.lsp import LSP
from hpejax.errors import UserError
from hpejax.formats.boxes import read_boxes
from hpejax.formats.media import video as videos
from hpejax.structures import Boxes
from hpejax.tasks.deeppose import data as sources
from hpejax.tasks.deeppose import objective, scoring
from hpejax.tasks.deeppose.canvases import Canvas
from hpejax.tasks.deeppose.following import PoseTracker
from hpejax.tasks.deeppose.networks import Cascade
from hpejax.tasks.deeppose.spec import DeepPoseSpec, JointErrors

COCO = skeletons.load("coco17")


def cascade_of(config, skeleton=COCO):
    untrained = {"skeleton": skeleton.to_json(), "errors": {}, "usual_confidence": 1.0}
    return Cascade.from_spec(specs.from_json(DeepPoseSpec, config.to_dict() | untrained))


class TestOnLsp:
    """Against the figures that were measured apart from this code for the data's own notes."""

    @pytest.fixture
    def lsp(self, data):
        (people,) = read_people(data / "images/lsp_dataset")
        return people

    def mean_pose_scores(self, people):
        size = people.boxes.size[:, None]
        return scoring.score(
            (people.keypoints / size)[:1000].mean(axis=0) * size[1000:], people.select(slice(1000, None))
        )

    def test_the_mean_pose(self, lsp):
        expected = {"pcp": 0.1785, "pcp_loose": 0.2953, "pcp_upper_leg": 0.421, "pdj": 0.1832, "pdj10": 0.049}
        scores = self.mean_pose_scores(lsp)
        assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=1e-4)

    def test_observer_centric_labels(self, lsp):
        relabelled = scoring.observer_centric(lsp.keypoints, LSP)
        assert (relabelled != lsp.keypoints).any(axis=(1, 2)).sum() == 756
        scores = self.mean_pose_scores(dataclasses.replace(lsp, keypoints=relabelled))
        assert scores["pcp"] == pytest.approx(0.2632, abs=1e-4)

    def test_no_test_photo_is_trained_or_validated_on(self, data):
        paths = f"{data}/images/lsp_dataset, {data}/images/lspet_dataset"
        parts = sources.load(load_config("deeppose", {"data.train": paths}).data, 0)
        train, validation, test = ({photo.name for photo in part.photos} for part in parts)
        assert test == {f"im{number}.jpg" for number in range(1001, 2001)}
        assert len(train) == 2025
        assert len(validation) == 225
        assert len(train | validation | test) == 3250


def test_metrics_leave_out_what_is_not_labelled():
    ground_truth = np.array([[0, 0], [0, 10], [np.nan, np.nan]])
    guess = np.array([[1, 0], [6, 10], [0, 0]])
    limbs = ((0, 1), (1, 2))
    np.testing.assert_array_equal(metrics.pcp(guess, ground_truth, limbs), [0, np.nan])
    np.testing.assert_array_equal(metrics.pcp(guess, ground_truth, limbs, strict=False), [1, np.nan])
    np.testing.assert_array_equal(metrics.detected_joints(guess, ground_truth, 10.0, threshold=0.2), [1, 0, np.nan])


def test_coco_ap_follows_the_object_keypoint_similarity(data):
    pytest.importorskip("pycocotools")
    (people,) = read_people(data / "images/coco_sample")
    areas = np.array([row["area"] for row in people.coco["annotations"] if row["num_keypoints"]])
    sigmas = np.array([0.026, *np.repeat([0.025, 0.035, 0.079, 0.072, 0.062, 0.107, 0.087, 0.089], 2)])
    exact = np.dstack([np.nan_to_num(people.keypoints), np.ones(people.labelled.shape)])
    assert scoring.report(exact[:, None], people).scores["ap"] == pytest.approx(1)
    exact[..., 0] += 2 * sigmas * np.sqrt(-2 * np.log(0.72) * areas[:, None])  # Passes five of the ten thresholds.
    assert scoring.report(exact[:, None], people).scores["ap"] == pytest.approx(0.5)


@pytest.fixture
def canvases(random):
    keypoints = np.tile(random.uniform(16, 48, (17, 2)), (500, 1, 1)).astype("f")
    keypoints[:, COCO.joints.index("left_knee")] = np.nan
    return Canvas(np.zeros((500, 64, 64, 3), np.uint8), np.tile(np.float32([9, 9, 20, 30]), (500, 1)), keypoints)


def test_mirrored_crops_exchange_left_and_right(canvases):
    config = load_config("deeppose:smoke")
    boxes, targets = jax.jit(lambda key: objective.whole_poses(cascade_of(config), config.augment, canvases, key))(
        jax.random.key(0)
    )
    mirrored = np.asarray(boxes[:, 0, 2] < 0)
    labels = np.asarray(ops.from_box(targets, boxes))[:, 0]
    assert 0.4 < mirrored.mean() < 0.6
    np.testing.assert_allclose(labels[~mirrored], canvases.keypoints[~mirrored], atol=1e-3)
    np.testing.assert_allclose(labels[mirrored], canvases.keypoints[mirrored][:, COCO.mirror], atol=1e-3)


def test_later_crops_have_the_papers_size_and_the_fitted_errors(canvases):
    config = load_config("deeppose:smoke", {"augment.zoom": 0.0, "cascade.sigma": 2.0})
    errors = JointErrors(mean=((0.2, -0.1),) * 17, deviation=((0.1, 0.3),) * 17)
    draw = jax.jit(lambda key: objective.displaced_joints(cascade_of(config), config.augment, errors, 8, canvases, key))
    boxes, targets = map(np.asarray, draw(jax.random.key(0)))
    shoulder, hip = (canvases.keypoints[0, COCO.joints.index(name)] for name in ("left_shoulder", "right_hip"))
    np.testing.assert_allclose(np.abs(boxes[..., 2:4]), 2 * np.linalg.norm(shoulder - hip), rtol=1e-5)
    assert (np.isfinite(targets[..., 0]).sum(axis=-1) == 1).all()
    np.testing.assert_allclose(np.nanmean(-2 * targets, axis=(0, 1, 2)), [0.2, -0.1], atol=0.02)
    np.testing.assert_allclose(np.nanstd(2 * targets, axis=(0, 1, 2)), [0.1, 0.3], atol=0.02)


def test_the_published_cascade_adds_each_stages_offset_once():
    sizes = {"crop.size": 60, "cascade.size": 60, "cascade.stages": 2, "backbone.width": 0.02, "model.hidden": (4,)}
    cascade = cascade_of(load_config("deeppose:paper", sizes), LSP)
    shapes = jax.eval_shape(cascade.networks["stage1"].init, jax.random.key(0), np.zeros((1, 60, 60, 3), "f"))
    variables = {name: jax.tree.map(lambda x: np.zeros(x.shape, "f"), shapes) for name in cascade.networks}
    first, second = np.random.default_rng(0).uniform(-0.4, 0.4, (2, 14, 2))
    for network, outputs in zip(variables.values(), (first, second), strict=True):
        network["params"]["head"]["out"]["bias"] = 10 * np.pad(outputs, [(0, 0), (0, 2)]).ravel().astype("f")
    canvas = Canvas(np.zeros((1, 180, 180, 3), np.uint8), np.float32([[100, 50, 80, 120]]))
    found = jax.jit(cascade.__call__)(variables, canvas)[0]
    pose = (100, 50) + first * (80, 120)
    np.testing.assert_allclose(found[0, :, :2], pose, atol=1e-3)
    np.testing.assert_allclose(found[1, :, :2], pose + 2 * np.linalg.norm(pose[9] - pose[2]) * second, atol=1e-3)


class TestFollowing:
    """With a stand-in for the network, which is sure of a person only if the box is near them."""

    POSE = np.array([[-10, -20], [10, -20], [10, 20], [-10, 20]])

    def film(self, *paths):
        frames = [Image.new("RGB", (400, 200)) for _ in paths[0]]
        for frame, *places in zip(frames, *paths, strict=True):
            frame.info["people"] = [place for place in places if place]
        return frames

    def estimate(self, frame, boxes):
        def one(box):
            near = [p for p in frame.info["people"] if np.abs(p - box[:2]).max() < box[2:].max() / 2 < 110]
            place = min(near, key=lambda p: np.abs(p - box[:2]).max(), default=box[:2])
            return np.column_stack([place + self.POSE, np.full(4, 0.9 if near else 0.1)])

        return np.stack(list(map(one, boxes.center_size)))

    def test_one_person_is_found_lost_and_found_again(self):
        path = [(40 + 12 * n, 60) for n in range(6)] + [None] * 2 + [(350, 150)]
        seen = list(PoseTracker(self.estimate, 0.9).follow_one(self.film(path)))
        assert [detection.frame for detection in seen] == [0, 1, 2, 3, 4, 5, 8]
        assert [tuple(detection.keypoints[:, :2].mean(axis=0)) for detection in seen] == list(filter(None, path))

    def test_people_keep_their_numbers_when_boxes_come_in_another_order(self):
        paths = [(40 + 10 * n, 40) for n in range(9)], [(130 - 10 * n, 140) for n in range(9)]
        given = {
            n: person_boxes(np.array([path[n] + self.POSE for path in paths[::way]])) for n, way in ((0, 1), (5, -1))
        }
        seen = list(PoseTracker(self.estimate, 0.9).follow(self.film(*paths), given))
        assert len(seen) == 18
        assert all(tuple(s.keypoints[:, :2].mean(axis=0)) == paths[s.person][s.frame] for s in seen)

    def test_a_track_ends_when_it_is_lost_for_long_and_a_distant_box_starts_another(self):
        path = [(40, 40)] * 2 + [None] * 3 + [(40, 40), (300, 150)] + [None] * 20 + [(40, 40)]
        given = {n: person_boxes(np.array([path[n] + self.POSE])) for n in (0, 6, 27)}
        seen = PoseTracker(self.estimate, 0.9).follow(self.film(path), given)
        assert {detection.frame: detection.person for detection in seen} == {0: 0, 1: 0, 5: 0, 6: 1, 27: 2}


class TestGivenBoxes:
    def test_every_form_gives_the_same_box(self, tmp_path):
        file = tmp_path / "boxes.json"
        file.write_text(json.dumps([{"image_id": 0, "bbox": [10, 20, 40, 80]}]))
        values = [(10, 20, 40, 80), [[10, 20, 40, 80]], np.array([10, 20, 40, 80]), Boxes(np.array([10, 20, 50, 100]))]
        for given in [*values, "10,20,40,80", file, str(file)]:
            boxes = read_boxes(given, [], 5, is_video=True)
            assert list(boxes) == [0]
            np.testing.assert_allclose(boxes[0].center_size, [[30, 60, 50, 100]])

    @pytest.mark.parametrize(
        "given", [(), (1, 2, 3), (0, 0, 0, 9), (0, 0, np.nan, 9), [(1, 2, 3, 4), (1, 2)], "1,2,3,-", np.zeros((0, 4))]
    )
    def test_what_is_no_box_is_refused(self, given):
        with pytest.raises(UserError, match=r"`boxes=`.*left, top, width and height"):
            read_boxes(given, [], 5, is_video=True)


@pytest.mark.parametrize(
    ("key", "value"),
    [("crop.size", 8), ("crop.detail", 3.0), ("cascade.stages", 0), ("model.head", "x"), ("model.channels", 1)],
)
def test_a_bad_config_key_is_named(key, value):
    with pytest.raises(UserError, match=f"`config.{key}`"):
        methods.make_task(load_config("deeppose:smoke", {key: value}))


@pytest.fixture(scope="module")
def run(commands, tmp_path_factory):
    """A finished run. The first worker that needs it trains it, and the others wait for that."""
    shared = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        shared = shared.parent
    folder = shared / "deeppose run"
    # The default augmentation is for thousands of steps. Over a few hundred, it slows the first stage's learning.
    augment = {"rotation": 10.0, "zoom": 0.1, "shift": 0.04, "color": 0.05, "extremes": 0.0}
    flags = [f"--config.augment.{key}={value}" for key, value in augment.items()]
    with filelock.FileLock(shared / "deeppose run.lock"):
        if not (folder / "results.json").exists():
            commands.succeed("launch", "--config=configs/deeppose.py:smoke", f"--workdir={folder}", *flags)
    return folder


@pytest.fixture(scope="module")
def model(run):
    return hpejax.load(run)


@pytest.fixture(scope="module")
def people():
    return sources.rendered(40, 48, test=True)


@pytest.fixture(scope="module")
def estimates(model, people):
    return model.estimates(people)[:, -1]


@pytest.fixture
def photos(people, tmp_path):
    folder = tmp_path / "photos"
    folder.mkdir()
    for row in range(3):
        people.photo(row).save(folder / f"{row}.png")
    return folder


@pytest.fixture(scope="module")
def frames():
    pytest.importorskip("av")
    staging = synthetic.Staging(synthetic.Camera((48, 48), 72.0), frames=4, fps=10)
    scene = staging.draw(body.load("open_smpl_lowpoly"), synthetic.any_action, np.random.default_rng(1))
    return scene.images(range(4))


def test_a_run_learns_and_ends_with_pictures(run):
    scores = json.loads((run / "results.json").read_text())
    assert scores["stage1_pdj"] > scores["baseline_pdj"] + 0.08
    assert scores["stage2_pdj"] > scores["stage1_pdj"]
    assert {"poses.png", "pdj.png"} <= {path.name for path in run.iterdir()}


def test_confidence_falls_as_the_error_grows(estimates, people):
    errors = np.linalg.norm(estimates[..., :2] - people.keypoints, axis=-1)
    confident = estimates[..., 2] > np.median(estimates[..., 2])
    assert errors[confident].mean() < 0.8 * errors[~confident].mean()


def test_evaluation_prediction_and_the_array_function_share_one_transform(model, people, estimates, photos, tmp_path):
    tight = Boxes.around(people.keypoints[:3])
    rows = np.hstack([tight.corners[:, :2], tight.size]).tolist()
    (tmp_path / "boxes.json").write_text(json.dumps([{"image_id": n, "bbox": box} for n, box in enumerate(rows)]))
    predicted = model.find(photos, boxes=tmp_path / "boxes.json").poses().keypoints[:, 0]
    np.testing.assert_allclose(predicted, estimates[:3], atol=0.05)
    (first,) = model.find(photos / "0.png", boxes=tight[0]).detections
    np.testing.assert_allclose(first.keypoints, estimates[0], atol=0.05)
    called = model(np.stack(people.photos[:3]), people.boxes.center_size[:3])
    assert np.median(np.abs(called - estimates[:3])[..., :2]) < 0.1


def test_a_model_is_exported_for_images_of_any_size(model, people, check_export):
    check_export(model.signature(), np.stack(people.photos[:3]), np.float32(people.boxes.center_size[:3]))


def test_photos_go_to_keypoints_and_on_to_3d_past_a_broken_photo(commands, run, photos, tmp_path):
    (photos / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    outputs = f"--output={tmp_path}/2d.npz", f"--overlay={tmp_path}/drawn"
    assert "cut.jpg" in commands.fail("predict", f"--model={run}", f"--input={photos}", *outputs)
    assert len(list((tmp_path / "drawn").iterdir())) == 3
    commands.succeed("predict", "--model=lifter", f"--input={tmp_path}/2d.npz", f"--output={tmp_path}/3d.npz")
    joints = np.load(tmp_path / "3d.npz")["joints_3d"]
    assert joints.shape == (3, 1, 17, 3)
    assert np.all(np.ptp(joints[..., 2], axis=-1) > 50)


def test_a_videos_keypoints_open_as_a_recording(model, frames, tmp_path):
    videos.write_video(tmp_path / "walk.mp4", frames, 4, 10)
    for name in ("walk.json", "walk.npz"):
        model.predict(tmp_path / "walk.mp4", tmp_path / name, overlay=tmp_path / "drawn.mp4")
    as_json = formats.read_keypoints(tmp_path / "walk.json")
    as_npz = formats.read_keypoints(tmp_path / "walk.npz")
    np.testing.assert_allclose(as_json.keypoints, as_npz.keypoints[:, 0], atol=0.01)
    assert as_json.fps == as_npz.fps == 10
    assert len(videos.Video(tmp_path / "drawn.mp4")) == 4


@pytest.mark.parametrize("suffix", [".npz", ".json"])
def test_a_variable_frame_rates_times_are_written_unless_a_rate_is_given(model, frames, tmp_path, suffix):
    time = np.array([0.0, 0.1, 0.15, 0.6])
    videos.write_video(tmp_path / "phone.mp4", frames, 4, 10, time)
    output = tmp_path / f"keypoints{suffix}"
    model.predict(tmp_path / "phone.mp4", output, boxes=(8, 4, 32, 40))
    np.testing.assert_allclose(formats.read_keypoints(output).time, time, atol=1e-3)

    model.predict(tmp_path / "phone.mp4", output, boxes=(8, 4, 32, 40), fps=25.0)
    steady = formats.read_keypoints(output)
    assert steady.time is None
    assert steady.fps == 25


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("overlay", "0.png", "would write over the input"),
        ("overlay", "x.mp4", "give .png"),
        ("boxes", "1,2,3", "width and height"),
    ],
)
def test_mistakes_are_refused_before_any_work(model, photos, tmp_path, option, value, message):
    given = photos / value if option == "overlay" else value
    with pytest.raises(UserError, match=message):
        model.predict(photos / "0.png", tmp_path / "refused.npz", **{option: given})
    assert not (tmp_path / "refused.npz").exists()


def test_fine_tuning_on_other_joints_keeps_all_but_the_output_layer(run, tmp_path):
    (tmp_path / "few.json").write_text(json.dumps({"joints": ["nose", "left_hip", "right_hip"]}))
    keys = {"init_from": str(run), "data.skeleton": f"{tmp_path}/few.json", "data.people": 8, "data.eval_people": 2}
    start = methods.make_task(load_config("deeppose:smoke", keys)).initialize(jax.random.key(0))
    params = start.variables["stage2"]["params"]
    chex.assert_trees_all_equal(params["backbone"], store.load(run).variables["stage2"]["params"]["backbone"])
    assert params["head"]["out"]["bias"].shape == (9,)


@pytest.mark.trains
def test_direct_regression_on_a_vit_learns_real_photos_and_leaves_frozen_blocks(data, tmp_path):
    keys = {"data.train": f"{data}/images/mpii_sample", "data.holdout": 0.0, "steps": 150, "batch_size": 8}
    keys |= {"backbone.name": "vit", "backbone.patch": 8, "backbone.width": 1 / 12, "backbone.frozen": 1}
    keys |= {"model.head": "dense", "model.rle": False, "cascade.stages": 1, "optimizer.name": "adamw"}
    config = load_config("deeppose:smoke", keys | {f"augment.{k}": 0.0 for k in ("rotation", "zoom", "shift")})
    task = methods.make_task(config)
    scores = training.train(task, config, training.RunFolder(tmp_path, config))
    assert scores["train_pdj"] > scores["baseline_train_pdj"] + 0.4
    before, after = (
        m.variables["stage1"]["params"]["backbone"] for m in (task.initialize(jax.random.key(0)), store.load(tmp_path))
    )
    chex.assert_trees_all_equal(before["block0"], after["block0"])
    assert not np.array_equal(before["block1"]["fc1"]["kernel"], after["block1"]["fc1"]["kernel"])
