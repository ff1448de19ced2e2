"""Heatmaps and crops, against pyskl's output and against direct formulas."""

import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from hpejax import ops, skeletons
from hpejax.datasets import stacked
from hpejax.formats import Clip
from hpejax.tasks.posec3d.data import with_published_limbs
from hpejax.tasks.posec3d.sampling import Sampler, frames_for_testing, uniform_frames
from hpejax.tasks.posec3d.volumes import Volumes

COCO = with_published_limbs(skeletons.load("coco17"))


@pytest.fixture(scope="module")
def oracle(data):
    return np.load(data / "posec3d_reference/heatmap_reference.npz")


def by_frame(points, scores):
    return np.concatenate([points, scores[..., None]], axis=-1).swapaxes(0, 1).astype(np.float32)


def assert_matches(maps, expected):
    np.testing.assert_allclose(np.moveaxis(maps, -1, 1), expected, atol=2e-5, rtol=0)


@pytest.mark.parametrize(("suffix", "sigma"), [("", 0.6), ("_sigma1p5", 1.5)])
def test_heatmaps_match_pyskl(oracle, suffix, sigma):
    keypoints = by_frame(oracle["hm/keypoint"], oracle["hm/score"])
    assert_matches(ops.joint_heatmaps(keypoints, size=(20, 24), sigma=sigma), oracle[f"hm/joint{suffix}"])
    limbs = ops.limb_heatmaps(keypoints, limbs=COCO.limbs, size=(20, 24), sigma=sigma)
    assert_matches(limbs, oracle[f"hm/limb{suffix}"])


def test_heatmaps_without_scores_and_at_a_quarter_of_the_size_match_pyskl(oracle):
    certain = by_frame(oracle["hm/keypoint"], np.ones_like(oracle["hm/score"]))
    assert_matches(ops.joint_heatmaps(certain, size=(20, 24)), oracle["hm/joint_noscore"])
    large = by_frame(4 * oracle["hm/keypoint"], oracle["hm/score"])
    small = ops.crop_keypoints(large, np.broadcast_to([0, 0, 96, 80], (4, 2, 4)), size=(20, 24))
    assert_matches(ops.joint_heatmaps(small, size=(20, 24), sigma=0.7), oracle["hm/joint_sigma0p7_scaling0p25_from_4x"])


def test_mirror_images_match_pyskl(oracle):
    maps = [np.moveaxis(oracle[f"hm/{kind}"], 1, -1) for kind in ("joint", "limb")]
    joints, limbs = Volumes(("joints", "limbs"), COCO, 0.6, True).with_mirror_images(maps)
    assert_matches(joints, oracle["hm/joint_double"])
    assert_matches(limbs, oracle["hm/limb_double"])

    keypoints = by_frame(oracle["hm/keypoint"], oracle["hm/score"])
    flipped = ops.crop_keypoints(keypoints, np.broadcast_to([24, 0, 0, 20], (4, 2, 4)), size=(20, 24))
    expected = by_frame(oracle["flip/keypoint"], oracle["flip/score"])
    compared = (expected[..., 2] > 0) & (expected[..., 0] != 0)
    np.testing.assert_allclose(flipped[..., COCO.mirror, :][compared], expected[compared], atol=2e-5)


@pytest.mark.parametrize(
    ("case", "options"),
    [(case, {}) for case in ("square", "zeros_nan", "edge_pad", "tiny", "all_zero")]
    + [("free_ratio", {"square": False}), ("edge_nopad", {"inside": True})],
)
def test_the_subject_box_matches_pyskl(oracle, case, options):
    points, expected = (oracle[f"compact/{case}/{key}"].reshape(-1, 2) for key in ("in", "out"))
    keypoints = np.pad(points, ((0, 0), (0, 1)), constant_values=1)
    box = ops.subject_box(keypoints, np.array([320, 240]), **options)
    size = tuple(oracle[f"compact/{case}/out_shape"].tolist())
    assert (box[3] - box[1], box[2] - box[0]) == size
    present = np.nan_to_num(points) != 0
    np.testing.assert_allclose(
        ops.crop_keypoints(keypoints, box, size=size)[:, :2][present], expected[present], atol=2e-5
    )


@pytest.mark.parametrize("count", [1, 5, 20, 47, 48, 49, 70, 95, 96, 103, 300])
def test_the_frames_are_those_that_pyskl_takes(oracle, count):
    training = uniform_frames(count, 48, np.random.RandomState(0))
    np.testing.assert_array_equal(training, oracle[f"sample/train_seed0_n{count}_len48"])
    for samples in (1, 10):
        expected = oracle[f"sample/test_n{count}_len48_clips{samples}"]
        np.testing.assert_array_equal(frames_for_testing(count, 48, samples).ravel(), expected)


def test_the_whole_test_pipeline_matches_pyskl(oracle):
    clip = Clip("e2e", by_frame(oracle["e2e/keypoint"], oracle["e2e/score"]), COCO, image_size=(320, 240))
    volumes = Volumes(("joints", "limbs"), COCO, 0.6, True)
    keypoints = volumes.centered(stacked([Sampler(4, people=3).for_testing(clip, 2)]), 32)[0]
    for maps, kind in zip(volumes.draw(keypoints, None, 32), ("joint", "limb"), strict=True):
        assert_matches(maps.reshape(8, 32, 32, 17), oracle[f"e2e/{kind}"])


def test_heatmaps_are_gaussians_of_the_distance_to_the_nearest_person(random):
    keypoints = random.uniform([2, 2, 0.3], [12, 9, 1], (3, 2, 3)).astype(np.float32)
    grid = np.stack(np.meshgrid(np.arange(14), np.arange(11)), axis=-1)[..., None, None, :]

    def bells(points):
        return np.exp(-np.sum((grid - points) ** 2, axis=-1) / 2)

    joints = np.max(keypoints[..., 2] * bells(keypoints[..., :2]), axis=2)
    on_limbs = np.linspace(keypoints[:, 0, :2], keypoints[:, 1, :2], 500, axis=1)
    limb = np.max(keypoints[..., 2].min(axis=1) * bells(on_limbs).max(axis=-1), axis=2)
    # The window cuts what lies beyond three sigmas.
    np.testing.assert_allclose(ops.joint_heatmaps(keypoints, size=(11, 14), sigma=1.0), joints, atol=0.012)
    drawn = ops.limb_heatmaps(keypoints, limbs=((0, 1),), size=(11, 14), sigma=1.0)
    np.testing.assert_allclose(drawn[..., 0], limb, atol=0.012)


def test_a_cropped_image_matches_scipy(random):
    image = random.random((9, 12, 1))
    np.testing.assert_allclose(ops.crop_image(image, np.array([12, 0, 0, 9]), size=(9, 12)), image[:, ::-1], atol=1e-5)
    places = np.meshgrid(1 + (np.arange(10) + 0.5) / 2 - 0.5, 2 + (np.arange(4) + 0.5) * 2 - 0.5, indexing="ij")
    cropped = ops.crop_image(image, np.array([2, 1, 10, 6]), size=(10, 4))
    np.testing.assert_allclose(cropped[..., 0], map_coordinates(image[..., 0], places, order=1), atol=1e-5)
