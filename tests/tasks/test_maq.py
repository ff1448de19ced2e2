import dataclasses
import itertools
import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

import hpejax
from hpejax import body as bodies
from hpejax import datasets, formats, methods, store, synthetic, training
from hpejax.config import load_config
from hpejax.datasets.bedlam import read_takes
from hpejax.datasets.motions import BUILT_IN
from hpejax.errors import UserError
from hpejax.formats.media import video as videos
from hpejax.formats.media.photos import write_photo
from hpejax.models.motion_queries import Located, Motions
from hpejax.structures import Camera
from hpejax.tasks.maq import data as mixing
from hpejax.tasks.maq import objective, scoring, sources
from hpejax.tasks.maq.clips import Intrinsics, letterboxed
from hpejax.tasks.maq.networks import Candidates, QueryNetwork
from hpejax.tasks.maq.task import make_spec
from hpejax.tasks.maq.tracking import Sightings

SMOKE = make_spec(load_config("maq:smoke"))
UNEVEN_TIME = np.array([0, 0.1, 0.2, 0.5, 0.6, 0.9, 1.0])
SIZE = (96, 64)


@pytest.fixture(scope="module")
def body():
    return bodies.load("open_smplx_lowpoly")


class TestDataSets:
    def test_bedlam(self, bedlam, licensed):
        path, labels = bedlam
        model = bodies.load(licensed / "SMPLX_NEUTRAL.npz")
        (take,), _ = sources.labelled(path, "train", model, "", (48, 32))
        images, intrinsics, truth = take.clip(np.arange(4))
        assert take.fps == 6
        assert images[:, -1, -1, 0].tolist() == [0, 5, 10, 15]
        np.testing.assert_array_equal(truth.visible.T, [[1, 1, 1, 1], [1, 1, 0, 1]])
        np.testing.assert_allclose(np.column_stack(intrinsics), [[50, 23.5, 15.5]] * 4)
        shape = labels["shape"][6, : len(model.joints.shape_basis)]
        shift = labels["trans_cam"][6] + (1, 0, 6)
        posed = bodies.forward(model, labels["pose_cam"][6].reshape(55, 3), shape, translation=shift)
        np.testing.assert_allclose(truth.joints[3, 1], posed.joints, atol=1e-5)
        outline = 50 * posed.vertices[:, :2] / posed.vertices[:, 2:] + np.array([23.5, 15.5])
        np.testing.assert_allclose(truth.boxes[3, 1], [*outline.min(axis=0), *outline.max(axis=0)], atol=0.7)

        (closeup,), _ = sources.labelled(path, "test", model, "", SIZE)
        assert closeup.clip(np.arange(4)).images[0, 0, -1].tolist() == [255] * 3

    def test_3dpw(self, threedpw, licensed):
        path, labels = threedpw
        model = bodies.load(licensed / "SMPLX_NEUTRAL.npz")
        (take,), _ = sources.labelled(path, "test", model, str(licensed), SIZE)
        images, _, truth = take.clip(np.arange(4))
        np.testing.assert_allclose(images[:, 0, 0, 0], [0, 50, 100, 150], atol=1)
        pose = labels["poses"][0].reshape(4, 24, 3)
        shape = labels["betas"][0][:10]
        shift = labels["trans"][0]
        world = bodies.forward(bodies.load(licensed / "SMPL_FEMALE.npz"), pose, shape, translation=shift).joints
        expected = world[:, :22] @ labels["cam_poses"][:, :3, :3].mT + np.array([0, 0, 5])
        assert truth.visible[:, 0].tolist() == [True, False, True, True]
        np.testing.assert_allclose(truth.joints[truth.visible][:, :22], np.delete(expected, 1, axis=0), atol=1e-5)
        assert np.isnan(truth.shape).all()

    def test_bedlam_as_its_own_scripts_download_it(self, bedlam):
        root = Path(bedlam[0])
        labels = bedlam[1]
        (root / "training").rename(root / "training_images")
        np.savez(root / "all_npz_12_training/not_downloaded", **labels)
        np.savez(root / "all_npz_12_training/agora-bfh", **labels | {"imgname": ["ag_trainset_00001_1280x720.png"] * 7})
        assert [take.name for take in read_takes(root, "train")] == ["hall/seq_000003"]

    def test_both_refuse_the_open_body(self, bedlam, threedpw, body, licensed):
        for path, _ in (bedlam, threedpw):
            with pytest.raises(UserError, match="SMPLX_NEUTRAL"):
                sources.labelled(path, "train", body, str(licensed), SIZE)
        with pytest.raises(UserError, match="SMPL_MALE"):
            sources.labelled(threedpw[0], "train", bodies.load(licensed / "SMPLX_NEUTRAL.npz"), "", SIZE)

    def test_sources_are_mixed_by_weight_and_unknown_labels_leave_the_gradient_finite(self, bedlam, threedpw, licensed):
        keys = {"data.train": f"{bedlam[0]},{threedpw[0]}", "data.weights": (3, 1), "data.smpl": str(licensed)}
        model = bodies.load(licensed / "SMPLX_NEUTRAL.npz")
        mixture = mixing.load(load_config("maq:smoke", keys).data, model, SMOKE.video).train
        _, intrinsics, truth = mixture.batch(np.arange(100), np.arange(100))
        assert 0.15 < np.isnan(truth.shape[:, 0, 0, 0]).mean() < 0.35

        truth.visible[0] = False  # A clip with nobody.
        network = QueryNetwork.from_spec(SMOKE)
        leading = (100, 3, 4)

        def loss(value):
            def filled(*shape):
                return value * np.random.default_rng(0).normal(size=shape).astype("f")

            located = Located(filled(*leading, 1, 96), filled(*leading, 1, 2))
            parts = (*leading, 4), leading, (100, 4), (*leading, 2), leading, (*leading, 53, 6), (100, 4, 10)
            motions = Motions((located,), None, *(filled(*shape) for shape in parts), filled(*leading, 10))
            return sum(objective.loss_terms(network, model.select_vertices(()), motions, intrinsics, truth).values())

        slope = jax.jit(jax.grad(loss))(1.0)
        assert np.isfinite(slope)
        assert slope > 0  # The guesses are noise, so more of them is worse.


@pytest.mark.parametrize("size", [(200, 50), (30, 90), (48, 32)])
def test_a_letterbox_says_where_the_picture_went(size):
    rows, columns = np.indices(size[::-1])
    spot = np.exp(-((columns - 0.4 * size[0]) ** 2 + (rows - 0.6 * size[1]) ** 2) / 18)
    frame, letterbox = letterboxed(Image.fromarray(np.uint8(255 * spot)).convert("RGB"), (48, 32))
    weights = np.where(frame[..., 0] == frame[..., 1], frame[..., 0], 0)
    found = [np.average(axis, weights=weights) for axis in np.indices(weights.shape)[::-1]]
    np.testing.assert_allclose(letterbox.invert(np.array(found)), np.multiply(size, (0.4, 0.6)), atol=0.1)


def test_a_match_holds_for_a_whole_track_and_ignores_hidden_frames(random):
    traces = random.normal(size=(20, 4, 5, 2))
    targets = random.normal(size=(20, 4, 3, 2))
    visible = random.random((20, 4, 3)) < 0.5
    visible[0] = False
    found = jax.jit(objective.match)(traces, np.zeros((20, 5)), targets, visible)
    for trace, target, seen, queries in zip(traces, targets, visible, np.asarray(found), strict=True):
        people = np.flatnonzero(seen.any(axis=0))
        errors = np.abs(trace[:, :, None] - target[:, None]).sum(axis=-1)
        costs = {
            choice: sum(
                errors[seen[:, person], query, person].mean() for query, person in zip(choice, people, strict=True)
            )
            for choice in itertools.permutations(range(5), len(people))
        }
        assert tuple(queries[people]) == min(costs, key=costs.get)
        assert (np.delete(queries, people) == -1).all()


@pytest.fixture(scope="module")
def takes(body):
    return sources.rendered(BUILT_IN, 12, body, SMOKE.video, kind="test")


def test_mirrored_labels_still_describe_one_body(takes, body):
    clips = datasets.stacked([take.clip(np.arange(3)) for take in takes])
    images, _, truth = jax.device_get(jax.jit(objective.flipped)(jax.random.key(0), clips))
    mirrored = (images != clips.images).any(axis=(1, 2, 3, 4))
    seen = truth.visible & mirrored[:, None, None]
    assert 0 < mirrored.sum() < len(takes)
    joints = bodies.forward(body, truth.pose[seen], truth.shape[seen]).joints
    labelled = truth.joints[seen]
    np.testing.assert_allclose(joints - joints[:, :1], labelled - labelled[:, :1], atol=0.01)
    np.testing.assert_allclose(truth.boxes[seen][:, 0], 47 - clips.labels.boxes[seen][:, 2], atol=1e-4)


def test_a_body_that_faces_the_camera_does_so_anywhere_in_the_image(body):
    network = QueryNetwork.from_spec(SMOKE)
    pelvis = np.float32([[[[-5, 3], [0, 0]]]])
    rest = np.broadcast_to(np.float32([1, 0, 0, 0, 1, 0]), (1, 1, 2, 53, 6))
    motions = Motions(*[None] * 5, pelvis, np.log([[[0.25, 0.5]]]), rest, np.zeros((1, 2, 10)), None)
    intrinsics = Intrinsics(np.float32([[64]]), np.float32([[[23.5, 15.5]]]))
    posed = jax.jit(network.posed)(body, motions, intrinsics)
    root = np.asarray(posed.joints[0, 0, :, 0])
    np.testing.assert_allclose(root, [[-2.5, 1.5, 8], [0, 0, 4]], atol=1e-5)
    forward = posed.rotations[0, 0, :, 0, :, 2]
    np.testing.assert_allclose(forward, -root / np.linalg.norm(root, axis=-1, keepdims=True), atol=1e-5)


def test_the_ground_truth_scores_perfectly_and_a_miss_is_left_out(takes, body):
    outcomes = []
    for take in takes:
        labels = take.clip(np.arange(3)).labels
        frame, person = (rows[::-1] for rows in np.nonzero(labels.visible))
        _, boxes, joints, pose, shape, expression = (field[frame, person] for field in labels)
        boxes[:1] += 100
        pose[:1] = 0
        found = Candidates(frame, frame, boxes, frame, joints, pose, shape, expression, frame)
        outcomes.append(scoring.Outcome.of(take, Sightings(frame, person, found), labels))
    scores = scoring.pose_errors(outcomes, body, 0.5)
    assert max(scores[key] for key in ("mpjpe", "pa_mpjpe", "pve")) < 0.01
    assert scores["matched"] == 1 - len(takes) / sum(len(outcome.seen.frame) for outcome in outcomes)
    assert scores["baseline_mpjpe"] > scores["baseline_pa_mpjpe"] > 50


@pytest.mark.parametrize(
    ("key", "value"),
    [("video.size", "96"), ("video.frames", 2), ("model.heads", 5), ("model.layers", "0,1"), ("model.dtype", "half")],
)
def test_a_bad_key_is_named(key, value):
    with pytest.raises(UserError, match=f"`config.{key}`"):
        make_spec(load_config("maq:smoke", {key: value}))


def test_a_model_finds_its_files_in_its_run_and_asks_for_them_once_moved(tmp_path, licensed, threedpw):
    body_file = str(licensed / "SMPLX_NEUTRAL.npz")
    paths = {"body": body_file, "data.smpl": str(licensed)}
    small = {"video.size": "16,16", "backbone.width": 1 / 48, "model.width": 8, "model.queries": 2}
    config = load_config("maq:smoke", paths | small | {"data.train": threedpw[0]})
    task = methods.make_task(config)
    model = task.initialize(jax.random.key(0))
    assert model.local_paths == paths
    run = training.RunFolder(tmp_path / "run", config)
    with run.claimed(task.fingerprint):
        store.save(model, run.model)

    description = (run.model / "model.json").read_text()
    assert json.loads(description)["spec"]["body"] == "SMPLX_NEUTRAL.npz"
    assert "/" not in description
    scores = hpejax.load(run.path).evaluate(threedpw[0]).scores

    moved = hpejax.load(shutil.copytree(run.model, tmp_path / "elsewhere/model"))
    with pytest.raises(UserError, match=r"SMPLX_NEUTRAL\.npz\. Give its path as `body=`"):
        moved(np.zeros((3, 16, 16, 3)))
    with pytest.raises(UserError, match="`smpl=`"):
        moved.evaluate(threedpw[0], body=body_file)
    assert moved.evaluate(threedpw[0], body=body_file, smpl=str(licensed)).scores == scores


@pytest.fixture(scope="module")
def uneven_video(tmp_path_factory):
    pytest.importorskip("av")
    path = tmp_path_factory.mktemp("uneven") / "video.mp4"
    frames = np.random.default_rng(0).integers(256, size=(len(UNEVEN_TIME), 32, 32, 3), dtype=np.uint8)
    videos.write_video(path, frames, len(frames), 6, UNEVEN_TIME)
    return path


@pytest.fixture(scope="module")
def tiny_model():
    """Its weights are random."""
    return hpejax.load(Path(__file__).parents[1] / "stored_models/version1/maq")


class TestMotion:
    def test_it_holds_the_joints_of_those_who_are_visible(self, tiny_model, uneven_video):
        capture = tiny_model.capture(uneven_video, threshold=0)
        seen = jax.tree.map(lambda rows: rows[1:], capture.seen)  # Somebody is hidden in the first frame.
        motion = dataclasses.replace(capture, seen=seen).to_motion()
        assert motion.joints.shape == (len(UNEVEN_TIME), capture.people, 33, 3)
        assert {"pelvis", "nose", "left_ear", "right_heel", "left_big_toe"} <= set(motion.joint_names)
        assert np.isfinite(motion.joints).all(axis=(2, 3)).sum() == len(seen.frame)
        joints = motion.joints[seen.frame, seen.person, :22]
        np.testing.assert_allclose(joints, seen.found.joints[:, :22] * (1, -1, -1), atol=1e-3)
        np.testing.assert_allclose(motion.cameras[0].project(joints), seen.found.keypoints[:, :22], atol=0.05)

    def test_the_videos_times_reach_every_output(self, tiny_model, uneven_video, tmp_path):
        for name in ("all", "joints.csv", "joints.trc"):
            tiny_model.predict(uneven_video, tmp_path / name, threshold=0)
        table = np.genfromtxt(min(tmp_path.glob("joints*.csv")), delimiter=",", names=True)
        markers = np.genfromtxt(min(tmp_path.glob("joints*.trc")), delimiter="\t", skip_header=5, usecols=1)
        for time in (table["time"], markers, videos.Video(tmp_path / "all/overlay.mp4").time):
            np.testing.assert_allclose(time, UNEVEN_TIME, atol=1e-3)
        keypoints = np.load(tmp_path / "all/keypoints.npz")
        np.testing.assert_allclose(keypoints["time"], UNEVEN_TIME[keypoints["frame"]], atol=1e-3)
        person = np.load(tmp_path / "all/person_1.npz")  # It has one frame rate, so it is resampled.
        np.testing.assert_allclose(np.diff(person["time"]), 1 / 6, atol=1e-3)
        np.testing.assert_array_equal(person["frame"], np.abs(person["time"][:, None] - UNEVEN_TIME).argmin(axis=1))

    def test_each_person_gets_a_bvh(self, tiny_model, uneven_video, tmp_path):
        tiny_model.predict(uneven_video, tmp_path / "people.bvh", threshold=0)
        files = list(tmp_path.glob("people*.bvh"))
        assert len(files) == tiny_model.capture(uneven_video, threshold=0).people
        assert all(f"Frames: {len(UNEVEN_TIME)}" in file.read_text() for file in files)

    def test_nobody_gives_no_file(self, tiny_model, uneven_video, tmp_path):
        with pytest.raises(UserError, match="Nobody was found"):
            tiny_model.predict(uneven_video, tmp_path / "nobody.trc", threshold=1.0)


def test_a_trained_model_from_video_to_files(
    commands, tmp_path, subtests, body, licensed, threedpw, write_video, check_export
):
    """One test, so that the model is trained once however the tests are shared out."""
    run = tmp_path / "run"
    video = tmp_path / "people.mp4"
    output = tmp_path / "people"
    commands.succeed("launch", "--config=configs/maq.py:smoke", f"--workdir={run}")
    scores = json.loads((run / "results.json").read_text())
    model = hpejax.load(run)
    staging = synthetic.Staging(Camera(SIZE, 110.4), frames=8, fps=8, people=(2, 2))
    frames = staging.draw(body, synthetic.any_action, np.random.default_rng(0)).images(range(8))
    write_video(video, frames)

    with subtests.test("it learns"):
        first, *_, last = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
        assert all(last[key] < first[key] for key in ("trace", "smplx", "joints_2d", "joints_3d", "confidence", "box"))
        assert scores["idf1"] > 0.3
        assert (run / "tracks.png").exists()

    with subtests.test("it learns poses"):
        assert scores["pa_mpjpe"] < 1.1 * scores["baseline_pa_mpjpe"]
        # 100 clips teach the heading of their own people, but not that of others.
        trained_on = sources.rendered(BUILT_IN, 40, body, SMOKE.video, kind="train")
        fitted = model.score({"": trained_on}, body, None).scores
        assert fitted["mpjpe"] < 0.95 * fitted["baseline_mpjpe"]
        assert fitted["pve"] < 0.95 * fitted["baseline_pve"]

    with subtests.test("the files agree with each other"):
        model.predict([str(video)], str(output), threshold=0.2)
        poses = formats.read_keypoints(output / "keypoints.npz")
        tracks = np.loadtxt(output / "tracks.txt", delimiter=",")
        np.testing.assert_array_equal(tracks[:, :2], np.column_stack([poses.frame + 1, poses.person]))
        assert len(videos.Video(output / "overlay.mp4")) == 8
        assert len(list(output.glob("person_*.npz"))) == len(set(poses.person))
        (motion,) = formats.read_body_motions(output / "person_1.npz")
        visible = np.load(output / "person_1.npz")["visible"]
        joints = bodies.forward(body, motion.pose, motion.shape, translation=motion.translation).joints
        own = poses.keypoints[poses.person == 1, 0, :22]
        errors = np.abs(staging.camera.project(joints[visible, :22]) - own[..., :2])
        assert errors[own[..., 2] > 0].max() < 0.5  # Not 0, as a file has one shape for all its windows.

    with subtests.test("PoseConv3D reads the keypoints"):
        (clip,) = datasets.ClipReader(expected=hpejax.skeletons.load("coco17")).read(str(output / "keypoints.npz"))
        assert clip.keypoints.shape[-2] >= 17

    with subtests.test("the array function gives what predict does"):
        small = np.stack([letterboxed(Image.fromarray(frame), model.size)[0] for frame in frames[:3]])
        for number, frame in enumerate(frames[:3]):
            write_photo(tmp_path / f"frames/{number}.png", frame)
        seen = model.capture(tmp_path / "frames", fps=[8], threshold=0.2).seen
        everybody = model(small)
        surest = np.argmax(everybody.confidence[0])
        assert np.abs(seen.found.joints - everybody.joints[1, surest]).max(axis=(1, 2)).min() < 1e-3

    with subtests.test("it is exported"):
        check_export(model.signature(), [small, small[::-1]], [55, 70])

    with subtests.test("nobody, and mistakes"):
        model.predict([str(video)], f"{tmp_path}/nobody", threshold=1.0)
        assert (tmp_path / "nobody/tracks.txt").read_text() == ""
        for message, arguments in {"exists already": (video, output), "`fps=`": (tmp_path / "frames", "a.txt")}.items():
            with pytest.raises(UserError, match=message):
                model.predict([str(arguments[0])], str(arguments[1]))

    with subtests.test("it is scored on 3DPW"):
        options = {"body": f"{licensed}/SMPLX_NEUTRAL.npz", "smpl": str(licensed), "iou": 0.001, "threshold": 0.0}
        scores = model.evaluate(threedpw[0], **options).scores
        assert scores["mpjpe"] > scores["pa_mpjpe"] > 0
        assert "pve" not in scores
