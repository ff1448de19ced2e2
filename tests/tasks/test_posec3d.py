"""Training, scoring and predicting actions."""

import csv
import dataclasses
import json
import pickle

import chex
import jax
import numpy as np
import pytest

import hpejax
from hpejax import datasets, methods, store, synthetic, training
from hpejax.config import load_config
from hpejax.datasets import stacked
from hpejax.errors import UserError
from hpejax.formats.media import video as videos
from hpejax.structures import Poses
from hpejax.tasks.posec3d.networks import Stream, make_spec
from hpejax.tasks.posec3d.sampling import Sampler
from hpejax.tasks.posec3d.volumes import Volumes

CLASSES = list(synthetic.ACTIONS)
TINY_RGB = {"volume.size": 8, "volume.test_size": 8, "volume.frames": 4, "rgb.frames": 2, "volume.test_samples": 1}


def train(folder, variant, overrides):
    config = load_config(f"posec3d:{variant}", overrides)
    return training.train(methods.make_task(config), config, training.RunFolder(folder, config))


@pytest.fixture(scope="module")
def clips():
    return datasets.synthetic_clips(36, seed=7)


@pytest.fixture(scope="module")
def run(commands, tmp_path_factory):
    folder = tmp_path_factory.mktemp("actions")
    commands.succeed("launch", "--config=configs/posec3d.py:smoke", f"--workdir={folder}", "--config.steps=300")
    return folder


@pytest.fixture(scope="module")
def model(run):
    return hpejax.load(run)


def save_track(path, keypoints):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, keypoints=keypoints[:, 0], joint_names=synthetic.SKELETON.joints)
    return path


def annotation(clip, **changes):
    people = clip.keypoints.swapaxes(0, 1).astype(np.float16)
    entry = {"frame_dir": clip.name, "label": clip.label, "total_frames": len(clip), "img_shape": (180, 320)}
    return entry | {"keypoint": people[..., :2], "keypoint_score": people[..., 2]} | changes


def save_pickle(path, entries):
    names = [entry["frame_dir"] for entry in entries]
    path.write_bytes(pickle.dumps({"split": {"a": names[:24], "b": names[24:]}, "annotations": entries}))
    return str(path)


def test_a_run_learns_and_ends_with_pictures(run):
    results = json.loads((run / "results.json").read_text())
    assert results["top1"] > 70 > 20 > results["baseline_top1"]
    assert {path.name for path in run.glob("*.png")} == {"loss.png", "confusion.png", "volume.png"}


@pytest.mark.parametrize(("backbone", "stream"), [("slowonly", "limbs"), ("x3d", "joints")])
@pytest.mark.trains
def test_the_other_backbones_learn(tmp_path, backbone, stream):
    network = {"model.backbone": backbone, "model.blocks": (1,), "model.width": 0.5, "model.dropout": 0.0}
    scores = train(tmp_path, "smoke", network | {"streams": stream, "steps": 200, "optimizer.learning_rate": 0.02})
    assert scores["top1"] > 45


def test_pickles_folders_and_arrays_get_the_same_scores(commands, run, model, clips, tmp_path):
    direct = np.asarray(model(np.stack([clip.keypoints for clip in clips])))
    ground_truth = np.array([clip.label for clip in clips])
    for clip in clips:
        save_track(tmp_path / "classes" / CLASSES[clip.label] / f"{clip.name}.npz", clip.keypoints)
    scores = json.loads(commands.succeed("evaluate", f"--model={run}", f"--data={tmp_path}/classes")[0])
    assert scores["top1"] == pytest.approx(100 * np.mean(direct.argmax(axis=-1) == ground_truth))

    path = save_pickle(tmp_path / "all.pkl", [annotation(clip) for clip in clips])
    model.predict([path], tmp_path / "b.npz", split="b", skeleton="h36m17")
    np.testing.assert_allclose(np.load(tmp_path / "b.npz")["scores"], direct[24:], atol=0.05)
    with pytest.raises(UserError, match="choose one of its splits with `split=`: a, b"):
        model.evaluate(path, skeleton="h36m17")
    assert model.evaluate(path, split="a", skeleton="h36m17", drop=1.0).scores["top1"] > 50


def test_scores_do_not_depend_on_the_order_of_people_or_on_empty_places(model, clips):
    pair = np.concatenate([clips[0].keypoints, clips[1].keypoints], axis=1)
    np.testing.assert_allclose(model(np.pad(pair[:, ::-1], ((0, 0), (0, 1), (0, 0), (0, 0)))), model(pair), atol=1e-6)


def test_a_long_recording_gets_a_timeline(commands, run, model, clips, tmp_path):
    sure = [clip for clip in clips if model(clip.keypoints)[clip.label] > 0.5]
    first = sure[0]
    last = next(clip for clip in sure if clip.label != sure[0].label)
    parts = [first.keypoints] * 3 + [0 * first.keypoints] * 3 + [last.keypoints] * 3
    path = save_track(tmp_path / "long.npz", np.concatenate(parts))
    commands.succeed("predict", f"--model={run}", f"--input={path}", f"--output={tmp_path}/out.json", "--fps=8")
    timeline = json.loads((tmp_path / "out.json").read_text())[0]["timeline"]
    labels = [part["label"] for part in timeline for _ in range(part["start_frame"], part["end_frame"])]
    assert len(labels) == 216
    assert timeline[-1]["end_time"] == 27
    assert [labels[frame] for frame in (0, 108, 215)] == [CLASSES[first.label], None, CLASSES[last.label]]


def uneven_times(count):
    """Frames whose interval triples halfway, as a phone's does when the light fails."""
    return np.cumsum([0, *np.where(np.arange(1, count) < count // 2, 0.05, 0.15)])


def assert_timeline_has_times(path, time):
    timeline = json.loads(path.read_text())[0]["timeline"]
    assert len(timeline) > 1
    edges = np.append(time, time[-1] + np.diff(time).mean())
    for end in ("start", "end"):
        frames = [part[f"{end}_frame"] for part in timeline]
        np.testing.assert_allclose([part[f"{end}_time"] for part in timeline], edges[frames], atol=2e-3)


@pytest.fixture
def interrupted(clips):
    """Somebody who leaves and comes back, so that any model's timeline has several segments."""
    return np.concatenate([clips[0].keypoints, 0 * clips[0].keypoints, clips[1].keypoints])


def test_a_timeline_has_the_times_of_a_poses_file(model, interrupted, tmp_path):
    time = uneven_times(len(interrupted))
    poses = Poses(interrupted, synthetic.SKELETON, frame=np.arange(len(time)), fps=1 / np.diff(time).mean(), time=time)
    poses.save(tmp_path / "phone.npz")
    model.predict(tmp_path / "phone.npz", tmp_path / "out.json", window=12)
    assert_timeline_has_times(tmp_path / "out.json", time)
    (steady,) = model.recognize(tmp_path / "phone.npz", fps=8.0)
    assert steady.clip.seconds_at(16) == 2


def test_a_timeline_has_the_times_of_the_video(interrupted, tmp_path):
    pytest.importorskip("av")
    time = uneven_times(len(interrupted))
    videos.write_video(tmp_path / "phone.mp4", np.zeros((len(time), 180, 320, 3), np.uint8), len(time), 10, time)
    config = load_config("posec3d:rgbpose", TINY_RGB | {"streams": "rgb", "data.synthetic_clips": 6})
    model = methods.make_predictor(methods.make_task(config).initialize(jax.random.key(0)))
    model.predict(save_track(tmp_path / "phone.npz", interrupted), tmp_path / "out.json", window=12)
    assert_timeline_has_times(tmp_path / "out.json", time)


@pytest.mark.parametrize(
    ("key", "value"),
    [("volume.frames", 0), ("volume.stride", -1), ("model.dropout", 1.0), ("model.backbone", "x"), ("rgb.width", 0.0)],
)
def test_a_bad_config_key_is_named(key, value):
    with pytest.raises(UserError, match=f"`config.{key}`"):
        make_spec(load_config("posec3d", {key: value}), synthetic.SKELETON, CLASSES)


@pytest.mark.parametrize("tracked", [True, False])
def test_each_person_gets_a_label_on_request(model, clips, tmp_path, tracked):
    people = [clips[2].keypoints, clips[4].keypoints + np.float32([400, 0, 0])]
    person = np.repeat(["=left", "right"], 24) if tracked else None
    Poses(np.concatenate(people), synthetic.SKELETON, frame=np.tile(np.arange(24), 2), person=person).save(
        tmp_path / "two.npz"
    )
    model.predict([tmp_path / "two.npz"], tmp_path / "out.csv", per_person=True)
    rows = list(csv.DictReader((tmp_path / "out.csv").open()))
    assert sorted(row["label"] for row in rows) == sorted(CLASSES[model(one).argmax()] for one in people)
    assert [row["person"] for row in rows] == (["'=left", "right"] if tracked else ["0", "1"])
    assert len(model.recognize(tmp_path / "two.npz")) == 1


def test_a_detectors_file_is_mapped_by_joint_name(model, data):
    (result,) = model.recognize(data / "keypoint_files/alphapose_halpe26_video.json.gz")
    assert result.timeline[-1].end == 809
    assert result.whole.scores.sum() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"keypoint": np.full((1, 24, 17, 2), np.nan)}, "nobody is in it"),
        ({"keypoint": np.linspace(0, 1, 24 * 34).reshape(1, 24, 17, 2)}, "under 10 pixels"),
        ({"keypoint": np.ones((1, 0, 17, 2))}, "no frames"),
        ({"keypoint": np.full((1, 24, 17, 3), 3.0)}, "3D"),
        ({"keypoint": np.ones((1, 24, 13, 2)), "keypoint_score": np.ones((1, 24, 13))}, "13 joints"),
        ({"keypoint_score": np.ones((1, 23, 17))}, "keypoint_score"),
        ({"total_frames": 30}, "total_frames"),
        ({"label": -1}, "label -1"),
    ],
)
def test_a_bad_clip_is_named_before_training(clips, tmp_path, changes, cause):
    entries = [annotation(clip, **changes if clip is clips[5] else {}) for clip in clips]
    path = save_pickle(tmp_path / "a.pkl", entries)
    config = load_config("posec3d", {"data.train": path, "data.train_split": "a", "data.skeleton": "h36m17"})
    with pytest.raises(UserError, match=f"synthetic 5.*{cause}"):
        methods.make_task(config)


def test_real_pickles_are_read_as_they_are(data):
    sbu = {"data.train": f"{data}/actions/sbu/sbu.pkl", "data.skeleton": f"{data}/actions/sbu/meta.json"}
    config = load_config("posec3d:smoke", sbu | {"data.train_split": "train1", "steps": None, "epochs": 16})
    task = methods.make_task(config)
    assert task.schedule == {"joints": 227}
    assert task.initialize(jax.random.key(0)).spec.classes[2] == "kicking"
    with pytest.raises(UserError, match="no `keypoint`"):
        methods.make_task(load_config("posec3d", {"data.train": f"{data}/actions/mmaction2_k400_index_sample.pkl"}))


def test_fine_tuning_keeps_the_backbone_and_only_the_same_classes_head(run, clips, tmp_path):
    for clip in clips[:2]:
        save_track(tmp_path / f"class{clip.label}" / "clip.npz", clip.keypoints)
    stored = store.load(run).variables["joints"]["params"]
    for overrides, classes in (({"data.synthetic_clips": 6}, 6), ({"data.train": str(tmp_path)}, 2)):
        task = methods.make_task(load_config("posec3d", {"init_from": str(run)} | overrides))
        params = task.initialize(jax.random.key(0)).variables["joints"]["params"]
        chex.assert_trees_all_equal(params["backbone"], stored["backbone"])
        assert np.array_equal(params["fc_cls"]["bias"], stored["fc_cls"]["bias"] if classes == 6 else [0, 0])


def test_video_and_heatmaps_stay_aligned_through_crops_and_flips(clips):
    still = np.repeat(clips[0].keypoints[:1], 4, axis=0)
    half_size = synthetic.StickVideo(still * np.float32([0.5, 0.5, 1]), synthetic.SKELETON, (160, 90), seed=0)
    clip = dataclasses.replace(clips[0], keypoints=still, video=half_size)
    samples = stacked([Sampler(2, 1, 2, 96).for_training(clip, seed) for seed in range(8)])
    volumes = Volumes(("rgb", "limbs"), synthetic.SKELETON, 0.6, True)
    draw = jax.jit(volumes.for_training, static_argnums=(2, 3))
    video, limbs = draw(jax.random.key(0), samples, 24, 0.5)
    for frame, maps in zip(np.asarray(video[:, 0, ::4, ::4].sum(-1)), np.asarray(limbs[:, 0].max(-1)), strict=True):
        assert np.corrcoef(frame.ravel(), maps.ravel())[0, 1] > 0.6


@pytest.mark.parametrize(("from_pose", "to_pose"), [(True, False), (False, True)])
def test_rgbpose_starts_as_its_two_single_paths_and_each_lateral_acts(tmp_path, random, from_pose, to_pose):
    settings = TINY_RGB | {"data.synthetic_clips": 6}

    def initialized(overrides):
        return methods.make_task(load_config("posec3d:rgbpose", settings | overrides)).initialize(jax.random.key(0))

    def shaken(variables):
        return jax.tree.map(lambda x: x + random.uniform(0, 0.1, x.shape).astype("f"), variables)

    def logits(model, stream, *volumes):
        return jax.jit(Stream.from_spec(model.spec, stream).module.apply)(model.variables[stream], *volumes)

    singles = {stream: initialized({"streams": stream}) for stream in ("rgb", "joints")}
    for stream, single in singles.items():
        singles[stream] = single.with_network(stream, shaken(single.variables[stream]))
        store.save(singles[stream], tmp_path / stream)
    starts = {"init_from": f"{tmp_path}/joints", "init_rgb_from": f"{tmp_path}/rgb"}
    joined = initialized(starts | {"rgb.from_pose": from_pose, "rgb.to_pose": to_pose})
    video, maps = (random.random(x.shape, np.float32) for x in Stream.from_spec(joined.spec, "rgbpose").example())
    rgb, pose = logits(joined, "rgbpose", video, maps)
    np.testing.assert_allclose(rgb, logits(singles["rgb"], "rgb", video), rtol=1e-3)
    np.testing.assert_allclose(pose, logits(singles["joints"], "joints", maps), rtol=1e-3)

    joined = joined.with_network("rgbpose", shaken(joined.variables["rgbpose"]))
    rgb, pose = logits(
        joined, "rgbpose", np.concatenate([video, video, 0 * video]), np.concatenate([maps, 0 * maps, maps])
    )
    assert np.allclose(rgb[0], rgb[1], rtol=1e-5) != from_pose
    assert np.allclose(pose[0], pose[2], rtol=1e-5) != to_pose


@pytest.mark.trains
def test_rgbpose_learns_from_video_files(write_video, clips, tmp_path, check_export):
    for clip in clips:
        if clip.label in (0, 2):
            path = save_track(tmp_path / "data" / CLASSES[clip.label] / f"{clip.name}.npz", clip.keypoints)
            write_video(path.with_suffix(".mp4"), clip.video.read(np.arange(24)))
    settings = {"data.train": f"{tmp_path}/data", "steps": 80, "batch_size": 4, "log_every": 20, "model.dropout": 0.0}
    assert train(tmp_path / "run", "rgbpose", TINY_RGB | settings)["train_top1"] > 90
    log = [json.loads(line) for line in (tmp_path / "run/metrics.jsonl").read_text().splitlines()]
    assert all(log[-1][head] < 0.85 * log[0][head] for head in ("rgb", "joints"))
    model = hpejax.load(tmp_path / "run")
    pair = [clips[0], clips[2]]
    keypoints = [clip.keypoints for clip in pair]
    video = np.stack([clip.video.read(np.arange(24)) for clip in pair])
    np.testing.assert_allclose(model(np.stack(keypoints), video=video), model.stream_scores(pair)["rgbpose"], atol=0.02)
    check_export(model.signature(people=1), keypoints, video)
    path.with_suffix(".mp4").unlink()
    with pytest.raises(UserError, match="needs its video"):
        model.recognize(path)
