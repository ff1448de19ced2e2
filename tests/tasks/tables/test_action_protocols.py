"""PoseConv3D's protocols: its data sets, ablations and late fusion."""

import pickle

import jax
import numpy as np
import pytest

from hpejax import datasets, formats, methods, skeletons
from hpejax.config import load_config
from hpejax.errors import UserError
from hpejax.formats.keypoints.naming import SkeletonHint
from hpejax.formats.scores import read_scores
from hpejax.tasks.posec3d.networks import Stream, make_spec


def stream_of(keys):
    return Stream.from_spec(
        make_spec(load_config("posec3d:paper", keys), skeletons.load("coco17"), ["a", "b"]), "joints"
    )


def test_kinetics_side_files_give_the_same_clips_in_the_same_order(action_sets):
    whole, joined = (
        formats.Annotations(action_sets / f"{x}.pkl").clips("train", SkeletonHint()) for x in ("all", "k400")
    )
    assert [clip.name for clip in joined] == ["clip0", "clip1", "clip2", "clip3"]
    np.testing.assert_array_equal(*([clip.keypoints for clip in clips] for clips in (whole, joined)))
    (action_sets / "kpfiles/1.pkl").unlink()
    with pytest.raises(UserError, match=r"kpfiles/1\.pkl is missing"):
        formats.Annotations(action_sets / "k400.pkl").clips("train", SkeletonHint())


def test_ntu120_draws_its_later_classes_twice(configured):
    task = methods.make_task(configured("posec3d:ntu120"))
    assert sorted(clip.label for clip in task._train) == [0, 0, 60, 60, 60, 60]


def test_the_ablations_of_sampling_and_cropping():
    keypoints = np.ones((100, 1, 17, 3), "f")
    keypoints[..., 0] = np.arange(100)[:, None, None]
    clip = formats.Clip("", keypoints, skeletons.load("coco17"), image_size=(200, 50))
    stream = stream_of({"volume.frames": 8, "volume.stride": 3, "volume.whole_image": True})
    samples = [stream.sampler(1).for_training(clip, seed) for seed in range(200)]
    frames = np.array([sample.keypoints[0, :, 0, 0, 0] for sample in samples])
    assert (np.diff(frames) == 3).all()
    assert frames.min() < 3
    assert frames.max() > 94
    tested = datasets.stacked([stream.sampler(1).for_testing(clip, 2)])
    np.testing.assert_array_equal(tested.keypoints[0, :, 0, 0, 0, 0], [19, 57])
    np.testing.assert_allclose(stream.volumes.centered(tested, 100), tested.keypoints * (0.5, 2, 1), atol=1e-4)


@pytest.mark.parametrize(("backbone", "blocks", "count"), [("c3d", "1,1,2,2,2", 6_944_860), ("x3d", "5,11,7", 543_762)])
def test_the_full_backbones_have_pyskls_sizes(backbone, blocks, count):
    config = load_config("posec3d:paper", {"model.backbone": backbone, "model.blocks": blocks})
    stream = Stream.from_spec(make_spec(config, skeletons.load("coco17"), list(map(str, range(60)))), "joints")
    assert sum(x.size for x in jax.tree.leaves(jax.eval_shape(stream.init, jax.random.key(0))["params"])) == count


def test_score_files_of_every_kind_agree(tmp_path):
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


def test_late_fusion_follows_its_weights(configured, action_sets):
    task = methods.make_task(configured("posec3d:ntu60"))
    model = methods.make_predictor(task.initialize(jax.random.key(0)))
    right = np.eye(61)[[0, 60]]
    for name, scores in (("right", right), ("wrong", right[::-1])):
        np.save(action_sets / name, scores)
    files = [f"{action_sets}/{name}.npy" for name in ("right", "wrong")]
    for weights, top1 in ((["1", "5", "2"], 100), (["1", "2", "5"], 0)):
        scores = model.evaluate(f"{action_sets}/all.pkl", scores=files, weights=weights).scores
        assert scores["top1"] == top1
        assert scores["file1_top1"] == 100
        assert scores["file2_top1"] == 0
    with pytest.raises(UserError, match="for each of: joints, "):
        model.evaluate(f"{action_sets}/all.pkl", scores=files, weights=["1"])
