import dataclasses
import json
import pickle
import typing

import chex
import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import hpejax
from hpejax import formats, methods, ops, store, training
from hpejax.config import load_config
from hpejax.errors import UserError
from hpejax.models.lifter import BLOCKS, ROTATIONS, Lifter
from hpejax.skeletons import Skeleton
from hpejax.tasks.canonpose.consistency import partners
from hpejax.tasks.canonpose.frame import settle_frame
from hpejax.tasks.canonpose.networks import Networks
from hpejax.tasks.canonpose.spec import CanonPoseSpec, LifterSpec, make_spec


def make_task(variant="smoke", **overrides):
    config = load_config(f"canonpose:{variant}", {key.replace("__", "."): value for key, value in overrides.items()})
    return methods.make_task(config), config


def train(folder, variant="smoke", **overrides):
    task, config = make_task(variant, **overrides)
    return training.train(task, config, training.RunFolder(folder, config))


def saved(poses, path):
    poses.save(path)
    return str(path)


@pytest.fixture(scope="module")
def two_camera_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two cameras")
    train(
        folder,
        steps=1400,
        batch_size=64,
        data__views=2,
        data__synthetic_clips=120,
        refilm__share=0.5,
        checkpoint_every=1000,
        optimizer__learning_rate=5e-3,
    )
    return folder


@pytest.mark.trains
def test_two_cameras_teach_true_depth_and_refilming_adds_to_it(two_camera_run, people):
    before, after = (
        hpejax.load(path).score(people, fuse=False).scores
        for path in (two_camera_run / "checkpoints/lift-finished", two_camera_run)
    )
    assert after["pa_mpjpe"] < before["pa_mpjpe"] < 0.55 * before["baseline_pa_mpjpe"]
    assert after["n_mpjpe"] < 0.5 * after["baseline_n_mpjpe"]


def test_the_canonical_pose_is_upright_and_the_same_from_every_camera(two_camera_run, people):
    pose = np.asarray(hpejax.load(two_camera_run)(people.keypoints).pose)
    joints = people.skeleton.joints
    mean = dict(zip(joints, pose.mean(axis=(0, 1)), strict=True))
    assert mean["head"][1] < -1
    assert mean["left_shoulder"][0] > 0.2
    assert mean["nose"][2] < mean["thorax"][2]
    assert pose[:, :, joints.index("left_hip")].std(axis=1).mean() < 0.03


@pytest.mark.parametrize("cue", ["knees", "perspective"])
def test_a_mirrored_network_is_put_right(two_camera_run, people, cue):
    model = store.load(two_camera_run / "checkpoints/lift-finished").typed(CanonPoseSpec)
    networks = Networks.from_spec(model.spec)
    expected = networks.lift_once(model.variables, people.keypoints).in_camera
    if cue == "perspective":
        legless = dataclasses.replace(networks.skeleton, handedness=())
        networks = dataclasses.replace(networks, lifter=networks.lifter.clone(skeleton=legless))
    params = model.variables["lifter"]["params"]
    signs = {"pose_head": np.repeat([1, 1, -1], 17), "rotation_head": np.array([1, 1, -1, 1, 1, -1])}
    mirrored = params | {name: {key: x * sign for key, x in params[name].items()} for name, sign in signs.items()}

    found = []
    for weights in (params, mirrored):
        settled = settle_frame(networks, model.with_network("lifter", {"params": weights}), people.keypoints)
        found.append(float(settled.variables["lifter"]["frame"]["handedness"]))
        np.testing.assert_allclose(
            networks.lift_once(settled.variables, people.keypoints).in_camera, expected, atol=5e-3
        )
    assert sorted(found) == [-1, 1]


def reference_scores(predicted, ground_truth):
    """The four scores by their definitions, with SciPy's Procrustes alignment and none of hpejax's code."""
    scaled_errors = []
    aligned_errors = []
    for pose, target in zip(*(x.reshape(-1, 17, 3).astype(float) for x in (predicted, ground_truth)), strict=True):
        source = pose - pose[0]
        goal = target - target[0]
        scaled_errors.append(np.linalg.norm(source * np.vdot(source, goal) / np.vdot(source, source) - goal, axis=-1))
        goal = target - target.mean(axis=0)
        source = pose - pose.mean(axis=0)
        source = Rotation.align_vectors(goal, source)[0].apply(source)
        aligned_errors.append(np.linalg.norm(source * np.vdot(source, goal) / np.vdot(source, source) - goal, axis=-1))
    return {
        "n_mpjpe": np.mean(scaled_errors),
        "pa_mpjpe": np.mean(aligned_errors),
        "pck150": 100 * np.mean(np.less(scaled_errors, 150)),
        "cps": np.maximum(0, 300 - np.max(aligned_errors, axis=1)).mean(),
    }


def test_scores_agree_with_their_definitions(lifter, people, tmp_path):
    file = saved(people, tmp_path / "people.npz")
    scores = lifter.evaluate(file, fuse=False).scores
    assert scores["views_skipped"] == 0
    expected = reference_scores(lifter.lift(file, fuse=False).joints_3d, people.joints_3d)
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=0.02)


def test_the_spec_lists_the_lifters_fields_and_choices():
    hints = typing.get_type_hints(LifterSpec)
    assert set(hints) == {field.name for field in dataclasses.fields(Lifter)} - {"skeleton", "parent", "name"}
    assert set(typing.get_args(hints["block"])) == set(BLOCKS)
    assert set(typing.get_args(hints["rotation"])) == set(ROTATIONS)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [("block", "gate", "Did you mean gated"), ("width", 0, ">= 1"), ("dtype", "float16", "float16")],
)
def test_a_faulty_network_is_named_by_its_key(people, key, value, cause):
    config = load_config("canonpose", {f"model.{key}": value})
    with pytest.raises(UserError, match=f"`config.model.{key}`.*{cause}"):
        make_spec(config, people.skeleton, None)


def test_fine_tuning_starts_from_the_model_and_its_network(two_camera_run):
    task, _ = make_task(init_from=str(two_camera_run), model__width=8)
    start = task.initialize(jax.random.key(1))
    stored = store.load(two_camera_run).typed(CanonPoseSpec)
    assert start.spec == stored.spec
    chex.assert_trees_all_equal(start.variables, stored.variables)
    assert task.fingerprint != make_task(model__width=8)[0].fingerprint


def first_loss(task, change=lambda batch: batch):
    model = task.initialize(jax.random.key(0))
    stage = task.stage("lift", model)
    batch = stage.examples.batch(np.arange(0, 512, 16), np.arange(32))
    return jax.jit(stage.loss)(model.variables, change(batch), jax.random.key(0))


def test_ablations_change_their_own_terms():
    plain = {"loss__turn_weight": 0.0}
    default = first_loss(make_task(**plain)[0]).terms
    changed = first_loss(
        make_task(**plain, loss__view="equality", loss__camera="equality", loss__bone_weight=1.0)[0]
    ).terms
    assert set(default) == {"reprojection", "view", "camera"} == set(changed) - {"bone"}
    assert changed["reprojection"] == pytest.approx(float(default["reprojection"]), rel=1e-3)
    assert all(
        changed[term] != pytest.approx(float(default.get(term, 0)), rel=0.05) for term in ("view", "camera", "bone")
    )


def test_without_confidence_only_presence_matters():
    task, _ = make_task(model__use_confidence=False, loss__camera_weight=0.0, loss__turn_weight=0.0)
    timid = first_loss(task, lambda batch: batch._replace(keypoints=batch.keypoints * np.float32([1, 1, 0.3])))
    assert timid.total == first_loss(task).total
    assert "camera" not in timid.terms


def test_an_empty_view_changes_nothing_but_the_count_of_views():
    task, _ = make_task(loss__turn_weight=0.0, flips=False, loss__camera_weight=0.0)
    padded = first_loss(
        task, lambda batch: batch._replace(keypoints=np.pad(batch.keypoints, ((0, 0), (0, 1), (0, 0), (0, 0))))
    ).terms
    default = first_loss(task).terms
    assert padded["reprojection"] == pytest.approx(float(default["reprojection"]), rel=1e-3)
    assert padded["view"] / 5 == pytest.approx(float(default["view"]) / 4, rel=1e-3)


@pytest.mark.parametrize("groups", [[3, 1, 3, 7, 1, 3, 3, -1], [2, 2, 2]])
def test_cameras_are_mixed_only_within_a_group(random, groups):
    groups = np.array(groups)
    partner = np.asarray(partners(random.random(len(groups)), jax.numpy.array(groups)))
    assert sorted(partner) == list(range(len(groups)))
    assert (groups[partner] == groups).all()
    assert ((partner == np.arange(len(groups))) == (np.sum(groups == groups[:, None], axis=0) == 1)).all()


@pytest.mark.trains
def test_any_skeleton_trains_with_moving_cameras_gaps_and_no_labels(people, tmp_path, random):
    keypoints = people.keypoints[:, :3, 8:] * (random.random((len(people), 3, 1, 1)) > 0.2)
    poses = formats.Poses(keypoints.astype(np.float32), Skeleton.from_names(f"marker{index}" for index in range(9)))
    scores = train(tmp_path / "run", data__train=saved(poses, tmp_path / "markers.npz"))
    log = [json.loads(line) for line in (tmp_path / "run/metrics.jsonl").read_text().splitlines()]
    lift = [row for row in log if row["stage"] == "lift"]
    assert "camera" not in lift[0]
    assert lift[-1]["view"] < 0.6 * lift[0]["view"]
    assert np.isfinite(scores["train_cross_view_error"])
    lifted = hpejax.load(tmp_path / "run").lift(poses, fuse=False).joints_3d
    seen = ops.has_pose(poses.keypoints[..., :2], poses.keypoints[..., 2])
    np.testing.assert_array_equal(np.isfinite(lifted).all(axis=(2, 3)), seen)


@pytest.mark.trains
def test_the_paper_recipe_learns_from_the_official_pickle_with_morphing(people, tmp_path):
    ground_truth = people.with_skeleton(hpejax.skeletons.load("canonpose16"))
    # This detector puts the head a third of the way down to the pelvis.
    detected = ground_truth.keypoints.copy()
    detected[:, :, 9, :2] += (detected[:, :, 6, :2] - detected[:, :, 9, :2]) * (detected[:, :, 6, 2:] > 0) / 3
    cameras = dict(enumerate(["54138969", "55011271", "58860488", "60457274"]))
    official = {
        "subjects": np.resize([1, 5, 6, 7, 8, 9], len(people)),
        "poses_2d_pred": {name: detected[:, view, :, :2].mT.reshape(-1, 32) for view, name in cameras.items()},
        "confidences": {name: detected[:, view, :, 2] for view, name in cameras.items()},
    }
    (tmp_path / "detections.pickle").write_bytes(pickle.dumps(official, protocol=2))
    labels = np.where(ground_truth.keypoints[..., 2:] > 0, ground_truth.keypoints[..., :2], np.nan)
    pairs = saved(dataclasses.replace(ground_truth, keypoints=detected, true_keypoints=labels), tmp_path / "pairs.npz")
    small = {"model__width": 32, "morph__width": 32, "optimizer__learning_rate": 3e-3, "epochs": 12, "log_every": 24}
    train(tmp_path / "run", "paper", data__train=str(tmp_path / "detections.pickle"), data__morph=pairs, **small)

    log = [json.loads(line) for line in (tmp_path / "run/metrics.jsonl").read_text().splitlines()]
    lift = [row for row in log if row["stage"] == "lift"]
    assert lift[-1]["step"] - lift[0]["step"] + 24 == 12 * (len(people) * 4 // 6) // 32  # Subjects 5 to 8 alone.
    assert lift[-1]["loss"] < 0.7 * lift[0]["loss"]
    model = store.load(tmp_path / "run").typed(CanonPoseSpec)
    morphed = np.asarray(Networks.from_spec(model.spec).morph(model.variables, detected))
    error, before = (np.nanmedian(np.linalg.norm(x[..., :2] - labels, axis=-1)[..., 9]) for x in (morphed, detected))
    assert error < 0.25 * before


@pytest.mark.trains
def test_the_shipped_lifters_recipe_learns(tmp_path):
    small = {"model__width": 64, "model__shared_blocks": 1, "batch_size": 128, "data__synthetic_clips": 24}
    scores = train(tmp_path, "lifter", steps=800, optimizer__learning_rate=5e-3, **small)
    assert scores["pa_mpjpe"] < 0.65 * scores["baseline_pa_mpjpe"]


def test_unusable_data_is_refused_before_training(people, tmp_path):
    with pytest.raises(UserError, match=r"one\.npz: training needs two"):
        make_task(data__train=saved(people.select(views=slice(1)), tmp_path / "one.npz"))
    strange = dataclasses.replace(people, skeleton=Skeleton.from_names("abcdefghijklmnopq"))
    with pytest.raises(UserError, match=r"strange\.npz: it has under half"):
        make_task(data__eval=saved(strange, tmp_path / "strange.npz"))
    with pytest.raises(UserError, match="true_keypoints"):
        make_task(data__morph=str(tmp_path / "one.npz"))
