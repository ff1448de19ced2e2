"""The variants that rerun the papers' tables, and the protocols behind them."""

import json
import math
import pickle
import re
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
import scipy.sparse

from hpejax import body as bodies
from hpejax import datasets, formats, methods, skeletons, store, training
from hpejax.config import load_config, newer_keys
from hpejax.datasets import spilling
from hpejax.errors import UserError
from hpejax.formats.keypoints import Naming
from hpejax.formats.scores import read_scores
from hpejax.models.platforms import portable
from hpejax.runtime.devices import Mesh
from hpejax.tasks.canonpose import labelled, scoring
from hpejax.tasks.canonpose.motion import Motion
from hpejax.tasks.eventhpe import data as event_data
from hpejax.tasks.maq import data as maq_data
from hpejax.tasks.maq import scoring as maq_scoring
from hpejax.tasks.maq.networks import Candidates
from hpejax.tasks.maq.smpl_protocol import SmplProtocol
from hpejax.tasks.maq.tracking import Sightings
from hpejax.tasks.posec3d.networks import Stream, make_spec
from hpejax.training.feed import Feed
from hpejax.training.step import Learner

ROOT = Path(__file__).parents[2]

# The published sizes take minutes to compile. The benchmarks step those.
SMALL = {
    "canonpose": {"model.width": 8, "morph.width": 8, "model.pose_blocks": 0, "model.rotation_blocks": 0},
    "posec3d": {"model.width": 0.06, "model.blocks": "1", "volume.frames": 2, "volume.test_samples": 1}
    | {"volume.size": 8, "volume.test_size": 8},
    "eventhpe": {"flow.width": 0.0625, "flow.decoders": 1, "events.steps": 2}
    | {"shape.width": 0.03, "shape.blocks": "1", "shape.hidden": 8},
    "deeppose": {"crop.size": 60, "cascade.size": 60, "cascade.stages": 2, "backbone.width": 0.02, "model.hidden": "4"},
    "maq": {"video.size": "28,28", "video.frames": 3, "backbone.weights": "", "backbone.width": 1 / 48}
    | {"backbone.blocks": "1", "model.queries": 2, "model.width": 8, "model.heads": 1, "model.layers": "1,1"}
    | {"threshold": 0.0},
}
ACTION_SETS = "ntu60 ntu60_xview ntu120 ntu120_xset finegym kinetics400 ucf101 hmdb51 volleyball"
# Each variant, with scores that its protocol must give on its miniature. None stands for any finite number.
TABLES = {
    "canonpose:h36m": {"views_scored": 2 * 2 * 4, "joints_scored": 16, "n_mpjpe": None, "hip_spread": None},
    "canonpose:3dhp": {"views_scored": 6 * 3, "pck150": None},
    "canonpose:skipose": {"views_scored": 23, "cps": None},
    **{f"posec3d:{name}": {"clips_scored": 2, "top1": None} for name in ACTION_SETS.split()},
    "eventhpe:mmhpsd": {"clips_scored": 3, "mpjpe": None},
    "eventhpe:mmhpsd_hmr": {"clips_scored": 3, "mpjpe": None},
    "eventhpe:mmhpsd_vibe": {"clips_scored": 3, "mpjpe": None},
    "deeppose:lsp": {"stage2_pcp": None},
    "deeppose:flic": {"oc_pdj_wrist": None},
    "maq:bedlam": {"iou": 0.5, "mota": None},
    "maq:3dpw": {"iou": 0.5, "matched": None},
    "maq:dyna3dpw": {"iou": 0.01, "idf1": None},
}


@pytest.fixture
def smpl_maps(tmp_path, licensed):
    """The two open bodies share a mesh, so the map is the identity: sparse and twice as wide, as its authors' is."""
    matrix = scipy.sparse.csr_matrix(np.eye(1200, 2400))
    (tmp_path / "map.pkl").write_bytes(pickle.dumps({"mtx": matrix}))
    np.save(tmp_path / "regressor.npy", np.load(licensed / "SMPL_MALE.npz")["J_regressor"][:17])
    return f"{tmp_path}/map.pkl", f"{tmp_path}/regressor.npy"


def miniature(name, fixture):
    """The keys that a user of this variant gives."""
    method, variant = name.split(":")
    if method == "canonpose":
        root = fixture("pose_sets").root
        return {"data.train": root / variant, "data.detections": root / "detections"}
    if method == "posec3d":
        keys = {"data.train": fixture("action_sets") / ("k400.pkl" if variant == "kinetics400" else "all.pkl")}
        if variant in ("ucf101", "hmdb51"):
            start = methods.make_task(configured("posec3d:kinetics400", fixture))
            keys["init_from"] = fixture("tmp_path") / "kinetics"
            store.save(start.initialize(jax.random.key(0)), keys["init_from"])
        return keys
    if method == "eventhpe":
        root = fixture("mmhpsd_folders")[0]
        start = {"data.start_body": root / "smpl.npz"} if "_" in variant else {}
        return {"data.train": root / "a", "body": root / "smpl.npz"} | start
    if method == "deeppose":
        root = fixture("photo_sets")
        return {"data.train": f"{root}/lsp,{root}/lspet" if variant == "lsp" else root / "flic"}
    keys = {"data.train": fixture("bedlam")[0], "body": fixture("licensed") / "SMPLX_NEUTRAL.npz"}
    if variant != "bedlam":
        keys |= {"data.train": f"{fixture('threedpw')[0]},{keys['data.train']}", "data.smpl": fixture("licensed")}
    if variant == "3dpw":
        keys["data.smplx_to_smpl"], keys["data.joint_regressor"] = fixture("smpl_maps")
    return keys | ({"data.eval": fixture("dyna3dpw")} if variant == "dyna3dpw" else {})


def configured(name, fixture, **more):
    given = {key: str(value) for key, value in (miniature(name, fixture) | more).items()}
    return load_config(name, SMALL[name.partition(":")[0]] | {"steps": 2, "batch_size": 2} | given)


@pytest.mark.parametrize("name", TABLES)
def test_a_variant_takes_a_step_and_evaluates(name, request, tmp_path):
    config = configured(name, request.getfixturevalue)
    scores = training.train(methods.make_task(config), config, training.RunFolder(tmp_path / "run", config))
    for key, expected in TABLES[name].items():
        assert math.isfinite(scores[key]) if expected is None else scores[key] == expected, key


def test_a_paper_step_in_bfloat16_lowers_for_tpu_and_cuda_without_the_host():
    config = load_config("posec3d:paper", {"data.synthetic_clips": 12, "model.dtype": "bfloat16", "batch_size": 1})
    task, mesh = methods.make_task(config), Mesh(jax.devices()[:1])
    model = task.initialize(jax.random.key(0))
    learner = Learner(task.stage("joints", model), mesh, remat=True)
    batches = Feed(learner.stage.examples, mesh, 1).batches(0)
    layout = learner.layout(model.variables, batches[0])
    with portable(True):
        traced = learner.compile(layout).trace(layout, batches, np.zeros(1, bool))
    for platform in ("tpu", "cuda"):
        program = traced.lower(lowering_platforms=(platform,)).as_text()
        assert "callback" not in program
        assert re.search(r"convolution.*\[b, 0, 1, 2, f\].*bf16", program)


@pytest.mark.parametrize(
    "name", ["canonpose:h36m", "posec3d:kinetics400", "eventhpe:mmhpsd", "deeppose:lsp", "maq:3dpw"]
)
def test_data_in_a_bucket_gives_the_same_batch(name, request, bucket):
    def first_batch(config):
        task = methods.make_task(config)
        stage = task.stage(next(iter(task.schedule)), store.Model("", {}, {}))
        return task.fingerprint, stage.examples.batch(np.arange(2), np.arange(2))

    def uploaded(path):
        folder = path if path.is_dir() else path.parent
        return f"{bucket.upload(folder, folder.name)}/{path.name * path.is_file()}".rstrip("/")

    keys = miniature(name, request.getfixturevalue)
    remote = {key: ",".join(map(uploaded, map(Path, str(paths).split(",")))) for key, paths in keys.items()}
    batches = (first_batch(configured(name, request.getfixturevalue, **paths)) for paths in ({}, remote))
    jax.tree.map(np.testing.assert_array_equal, *batches)


@pytest.mark.parametrize("name", TABLES)
def test_a_variant_is_documented_and_shows_its_layout_for_a_wrong_folder(name, tmp_path):
    method, variant = name.split(":")
    assert f"--config={name} " in (ROOT / f"configs/{method}.py").read_text()
    assert re.search(rf"\|.*:{variant}\b.*\| Not run \|", (ROOT / f"docs/{method}.md").read_text())
    expects = load_config(name).expects
    assert load_config(name).epochs
    for given in ({}, dict.fromkeys(expects.given, str(tmp_path))):
        with pytest.raises(UserError, match=re.escape(", ".join(expects.layout))):
            methods.make_task(load_config(name, given))


class TestPoseSets:
    @pytest.mark.parametrize(
        ("name", "split", "frames", "views", "subjects"),
        [
            ("h36m", "test", [0, 64], range(4), [9, 11]),
            ("3dhp", "train", range(6), [0, 2, 0, 3, 0], range(1, 9)),
            ("3dhp", "test", [3, 25, 47], [0], range(1, 7)),
            ("skipose", "test", range(5), range(4), [4]),
        ],
    )
    def test_labels_meet_their_own_detections(self, pose_sets, name, split, frames, views, subjects):
        poses = labelled.read(f"{pose_sets.root}/{name}", labelled.Inputs(f"{pose_sets.root}/detections"), split)
        first = poses.select(slice(len(frames)))
        pixels, joints = (x[np.ix_(views, frames)].swapaxes(0, 1) for x in (pose_sets.pixels, pose_sets.joints))
        np.testing.assert_allclose(first.joints_3d, joints, atol=1e-2)
        np.testing.assert_allclose(first.true_keypoints, pixels, atol=1e-3)
        np.testing.assert_allclose(first.keypoints[..., :2], pixels + np.array([2, 0]), atol=1e-3)
        assert np.unique(poses.subject).tolist() == list(subjects)
        assert poses.static.all() == (name == "h36m" or split == "train")

    def test_subject_1_only_morphs_and_true_2d_needs_no_morphing(self, request, pose_sets):
        task = methods.make_task(configured("canonpose:h36m", request.getfixturevalue))
        assert (np.unique(task._train.subject).tolist(), len(task._pairs)) == ([5, 6, 7, 8], 4 * pose_sets.FRAMES)
        assert task._train.skeleton == skeletons.load("canonpose16")
        assert task._train.joints_3d is None
        keys = {"data.detections": "", "data.true_2d": True}
        task = methods.make_task(configured("canonpose:h36m", request.getfixturevalue, **keys))
        assert list(task.schedule) == ["lift"]
        np.testing.assert_array_equal(task._train.keypoints[..., :2], task._train.true_keypoints)

    @pytest.mark.parametrize(
        ("name", "removed", "message"),
        [
            ("h36m", "h36m/S11", "S11.* is missing. Human3.6M has S1/MyPoseFeatures"),
            ("h36m", "h36m/S9/MyPoseFeatures/D2_Positions/Walking 1.55011271.cdf", "55011271.cdf is missing. Human"),
            ("3dhp", "3dhp/mpi_inf_3dhp_test_set/TS4", "TS4/annot_data.mat is missing. MPI-INF-3DHP has"),
            ("3dhp", "detections/TS2.npz", "TS2.json is missing"),
            ("skipose", "skipose/test", "is missing. SkiPose has train/labels.h5"),
        ],
    )
    def test_what_is_missing_is_named(self, pose_sets, tmp_path, name, removed, message):
        for folder in (name, "detections"):
            shutil.copytree(pose_sets.root / folder, tmp_path / folder)
        (tmp_path / removed).rename(tmp_path / "elsewhere")
        with pytest.raises(UserError, match=message):
            labelled.read(f"{tmp_path}/{name}", labelled.Inputs(f"{tmp_path}/detections"), "test")

    @pytest.mark.parametrize(
        ("labelled_frames", "listed", "expected"),
        [
            ([0, 1, 2], [0, 9], [0, 1, 2]),  # A video that outlasts its labels.
            ([0, 1, 2], [1, 3], [1, 2, 3]),  # Images that count from 1.
            ([0, 1, 2], [1, 2], [0, 1, 2]),  # Nobody was found in the first frame.
            ([5, 9], [6, 10], [6, 10]),  # Only the labelled ones among such images.
            ([5, 9], [0, 1], [0, 1]),  # An array of those.
        ],
    )
    def test_frames_are_numbered_as_the_detector_did(self, labelled_frames, listed, expected):
        assert labelled._numbering(np.array(labelled_frames), np.array(listed)).tolist() == expected

    def test_detections_in_a_resized_video_are_refused(self, pose_sets, tmp_path):
        arrays = dict(np.load(pose_sets.root / "detections/TS1.npz"))
        np.savez(tmp_path / "TS1.npz", **arrays | {"keypoints": arrays["keypoints"] * (2, 2, 1)})
        with pytest.raises(UserError, match="at its own size"):
            labelled.read(f"{pose_sets.root}/3dhp", labelled.Inputs(str(tmp_path)), "test", ["TS1"])

    def test_evaluate_takes_the_protocol_and_keeps_true_2d_from_the_morpher(self, request, pose_sets):
        model = methods.make_task(configured("canonpose:h36m", request.getfixturevalue)).initialize(jax.random.key(0))
        broken = model.with_network(
            "morpher", jax.tree.map(lambda x: np.nan * np.asarray(x), model.variables["morpher"])
        )
        options = {"true_2d": True, "subjects": ["S9"], "stride": 30, "fuse": False}
        scores = methods.make_predictor(broken).evaluate(f"{pose_sets.root}/h36m", **options).scores
        assert (scores["views_scored"], math.isfinite(scores["n_mpjpe"])) == (3 * 4, True)

    def test_hip_spread_tells_views_from_instants(self):
        canonical = np.zeros((2, 2, 2, 3))
        canonical[:, :, 0, 0], canonical[1, :, :, 1] = [3, -3], 8
        hips = skeletons.Skeleton.from_names(["left_hip", "right_hip"])
        scores = scoring._hip_spread(Motion(canonical, canonical, None, None, hips, False, None), np.ones((2, 2), bool))
        assert (scores["left_hip_std"], scores["right_hip_std"]) == (5, 4)
        assert scores["hip_spread"] == pytest.approx(math.sqrt(9 / 2))


class TestActions:
    def stream(self, keys):
        return Stream.from_spec(make_spec(load_config("posec3d:paper", keys), skeletons.load("coco17"), "ab"), "joints")

    def test_kinetics_side_files_give_the_same_clips_in_the_same_order(self, action_sets):
        whole, joined = (
            formats.Annotations(action_sets / f"{x}.pkl").clips("train", Naming()) for x in ("all", "k400")
        )
        assert [clip.name for clip in joined] == ["clip0", "clip1", "clip2", "clip3"]
        np.testing.assert_array_equal(*([clip.keypoints for clip in clips] for clips in (whole, joined)))
        (action_sets / "kpfiles/1.pkl").unlink()
        with pytest.raises(UserError, match=r"kpfiles/1\.pkl is missing"):
            formats.Annotations(action_sets / "k400.pkl").clips("train", Naming())

    def test_keypoints_past_the_memory_budget_come_from_the_disk(self, action_sets, monkeypatch):
        in_memory = datasets.ClipReader().read(action_sets / "k400.pkl")
        monkeypatch.setattr(spilling, "MAX_BYTES_IN_MEMORY", in_memory[0].keypoints.nbytes)
        monkeypatch.setattr(spilling, "_SLAB_BYTES", 2 * in_memory[0].keypoints.nbytes)
        spilled = datasets.ClipReader().read(action_sets / "k400.pkl")
        assert sum(clip.keypoints.flags.writeable for clip in spilled) == 1
        np.testing.assert_array_equal(*([clip.keypoints for clip in clips] for clips in (in_memory, spilled)))

    def test_ntu120_draws_its_later_classes_twice(self, request):
        task = methods.make_task(configured("posec3d:ntu120", request.getfixturevalue))
        assert sorted(clip.label for clip in task._train) == [0, 0, 60, 60, 60, 60]

    def test_the_ablations_of_sampling_and_cropping(self):
        keypoints = np.ones((100, 1, 17, 3), "f")
        keypoints[..., 0] = np.arange(100)[:, None, None]
        clip = formats.Clip("", keypoints, skeletons.load("coco17"), image_size=(200, 50))
        stream = self.stream({"volume.frames": 8, "volume.stride": 3, "volume.whole_image": True})
        samples = [stream.sampler(1).for_training(clip, seed) for seed in range(200)]
        frames = np.array([sample.keypoints[0, :, 0, 0, 0] for sample in samples])
        assert (np.diff(frames) == 3).all()
        assert (frames.min() < 3, frames.max() > 94) == (True, True)
        tested = datasets.stacked([stream.sampler(1).for_testing(clip, 2)])
        np.testing.assert_array_equal(tested.keypoints[0, :, 0, 0, 0, 0], [19, 57])
        np.testing.assert_allclose(stream.volumes.centered(tested, 100), tested.keypoints * (0.5, 2, 1), atol=1e-4)

    @pytest.mark.parametrize(
        ("backbone", "blocks", "count"), [("c3d", "1,1,2,2,2", 6_944_860), ("x3d", "5,11,7", 543_762)]
    )
    def test_the_full_backbones_have_pyskls_sizes(self, backbone, blocks, count):
        config = load_config("posec3d:paper", {"model.backbone": backbone, "model.blocks": blocks})
        stream = Stream.from_spec(make_spec(config, skeletons.load("coco17"), range(60)), "joints")
        assert sum(x.size for x in jax.tree.leaves(jax.eval_shape(stream.init, jax.random.key(0))["params"])) == count

    def test_score_files_of_every_kind_agree(self, tmp_path):
        scores = np.array([[0.2, 0.8], [0.9, 0.1], [0.4, 0.6]])
        named = {f"{name}.skeleton": np.log(row) + 3 for name, row in zip("cba", scores[::-1], strict=True)}
        for name, content in (("list", list(scores)), ("logits", named)):
            (tmp_path / f"{name}.pkl").write_bytes(pickle.dumps(content))
        np.save(tmp_path / "array.npy", scores)
        np.savez(tmp_path / "ours.npz", scores=scores[::-1, ::-1], clip=list("cba"), classes=["no", "yes"])
        for path in map(str, tmp_path.iterdir()):
            np.testing.assert_allclose(read_scores(path, list("abc"), ["yes", "no"]), scores, atol=1e-6)
            with pytest.raises(UserError, match=r"4 clips|such as d"):
                read_scores(path, list("abcd"), ["yes", "no"])

    def test_late_fusion_follows_its_weights(self, request, action_sets):
        task = methods.make_task(configured("posec3d:ntu60", request.getfixturevalue))
        model, right = methods.make_predictor(task.initialize(jax.random.key(0))), np.eye(61)[[0, 60]]
        for name, scores in (("right", right), ("wrong", right[::-1])):
            np.save(action_sets / name, scores)
        files = [f"{action_sets}/{name}.npy" for name in ("right", "wrong")]
        for weights, top1 in ((["1", "5", "2"], 100), (["1", "2", "5"], 0)):
            scores = model.evaluate(f"{action_sets}/all.pkl", scores=files, weights=weights).scores
            assert (scores["top1"], scores["file1_top1"], scores["file2_top1"]) == (top1, 100, 0)
        with pytest.raises(UserError, match="for each of: joints, "):
            model.evaluate(f"{action_sets}/all.pkl", scores=files, weights=["1"])


@pytest.mark.parametrize(("start", "height"), [("hmr", 0.3), ("vibe", 0.5)])
def test_mmhpsds_estimates_take_the_place_of_the_true_start(mmhpsd_folders, start, height):
    root, _, poses = mmhpsd_folders
    events = load_config("eventhpe:paper", {"events.steps": 2}).events.to_dict()
    clip = event_data.for_testing(f"{root}/a", (), 0, bodies.load(root / "smpl.npz"), events, start).clips.fetch(0)
    np.testing.assert_allclose(clip.estimate.pose.ravel(), poses[0, 0], atol=1e-6)
    np.testing.assert_allclose([clip.estimate.translation, clip.translation[0]], [[0, height, 3], [0, 0, 3]])
    with pytest.raises(UserError, match="no sequence of the subjects 9"):
        event_data.for_testing(f"{root}/a", (1, 9), 0, bodies.load(root / "smpl.npz"), events)


def test_dyna3dpws_boxes_follow_its_pictures_into_the_frame(dyna3dpw):
    (take,) = maq_data.for_testing(dyna3dpw, "test", (), 0, None, "", {"size": (48, 48)})[""]
    labels = take.clip(np.arange(4)).labels
    np.testing.assert_array_equal(labels.visible.T, [[1, 1, 1, 1], [0, 0, 1, 1]])
    np.testing.assert_allclose(labels.boxes[2], np.array([[6, 12, 21, 37], [30, 10, 40, 30]]) - 0.25)


def test_3dpws_protocol_scores_the_true_pose_far_under_the_baseline(threedpw, licensed, smpl_maps):
    """Not at 0, as SMPL's two hand joints have no twins in SMPL-X."""
    shutil.copy(licensed / "SMPL_MALE.npz", Path(threedpw[0]) / "SMPL_FEMALE.npz")
    shutil.copy(licensed / "SMPL_MALE.npz", threedpw[0])
    model = bodies.load(licensed / "SMPLX_NEUTRAL.npz")
    (take,) = maq_data.for_testing(threedpw[0], "test", (), 0, model, threedpw[0], {"size": (96, 64)})[""]
    labels = take.clip(np.arange(4)).labels
    frame, person = np.nonzero(labels.visible)
    _, boxes, joints, pose, _, expression = (np.nan_to_num(field[frame, person]) for field in labels)
    shape = np.tile(np.float32(threedpw[1]["betas"][0][:10]), (3, 1))
    found = Candidates(frame, frame, boxes, frame, joints, pose, shape, expression, frame)
    outcome = maq_scoring.Outcome.of(take, Sightings(frame, person, found), labels)
    scores = maq_scoring.pose_errors([outcome], model, 0.5, SmplProtocol.read(*smpl_maps, model, [take]))
    assert scores["joints_scored"] == 14
    assert all(scores[key] < 0.1 * scores[f"baseline_{key}"] for key in ("mpjpe", "pa_mpjpe", "pve"))


def test_a_run_and_a_config_from_before_the_newer_keys_are_the_same_run(tmp_path):
    source = (ROOT / "configs/canonpose.py").read_text()
    (tmp_path / "old.py").write_text(re.sub(r".*(update\(protocol\)|newer_keys|dtype).*\n", "", source))
    config = load_config(f"{tmp_path}/old.py")
    assert config.to_dict() | {"newer_keys": 0} == load_config("canonpose").to_dict() | {"newer_keys": 0}
    assert training.default_workdir(config) == "runs/canonpose-b97dc914"  # As in 0.1.0.
    stored = config.to_dict() | {"fingerprint": "x"}
    for *section, key in (name.split(".") for name in newer_keys("canonpose")):
        del (stored[section[0]] if section else stored)[key]
    (tmp_path / "config.json").write_text(json.dumps(stored))
    training.RunFolder(tmp_path, config)
    with pytest.raises(UserError, match="true_2d was False"):
        training.RunFolder(tmp_path, load_config("canonpose", {"data.true_2d": True}))
