import json

import numpy as np
import pytest

from hpejax import skeletons, synthetic
from hpejax.errors import UserError
from hpejax.skeletons import Skeleton


@pytest.mark.parametrize("name", skeletons.NAMES)
def test_every_named_skeleton_is_a_whole_body(name):
    skeleton = skeletons.load(name)
    assert name.removesuffix("b").endswith(str(len(skeleton)))
    assert {joint for limb in skeleton.limbs for joint in limb} == set(range(len(skeleton)))
    assert all(skeleton.joints[a].replace("left", "right") == skeleton.joints[b] for a, b in skeleton.mirror_pairs)
    assert len(skeleton.handedness) == len(skeleton.side_swaps()) == 2
    assert skeleton.root
    assert Skeleton.from_json(json.loads(json.dumps(skeleton.to_json()))) == skeleton


def test_orders_match_the_real_files(data):
    for name, file in (("h36m17", "cmu_multiview/val.npz"), ("body25b", "pose2sim/balancing_4cam.npz")):
        named = Skeleton.from_names(np.load(data / file)["joint_names"].tolist())
        assert [j.replace("head_top", "head") for j in skeletons.load(name).joints] == list(named.joints)


def test_human_names_are_respelled_and_others_kept():
    skeleton = Skeleton.from_names(["LShoulder", "shoulder_R", "Mid Hip", "LEFT_FOOT_INDEX", "RBigToe", "L1A"])
    assert skeleton.joints == ("left_shoulder", "right_shoulder", "pelvis", "left_big_toe", "right_big_toe", "L1A")


def test_mapping_goes_by_name_and_derives_the_trunk(random):
    source = skeletons.load("coco17")
    target = skeletons.load("h36m17")
    keypoints = random.random((17, 3)).astype(np.float32)
    given = dict(zip(source.joints, keypoints, strict=True))
    mapped = dict(zip(target.joints, skeletons.map_keypoints(keypoints, source, target), strict=True))
    np.testing.assert_array_equal(mapped["right_wrist"], given["right_wrist"])
    np.testing.assert_allclose(mapped["pelvis"], (given["left_hip"] + given["right_hip"]) / 2)
    assert not mapped["head"].any()
    given["left_hip"][2] = 0
    assert not skeletons.map_keypoints(keypoints, source, target)[0].any()


def test_stature_of_the_open_body():
    standing = synthetic.figure_joints(np.zeros((24, 3)), np.zeros(3))
    assert skeletons.stature(standing, synthetic.SKELETON) == pytest.approx(1.705, rel=0.03)


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ({"joints": ["a", "a"]}, "more than once"),
        ({"joints": ["head", "tail"], "limbs": [["head", "tale"]]}, "Did you mean tail"),
        ({"limbs": []}, "no 'joints'"),
    ],
)
def test_a_faulty_skeleton_file_is_explained(tmp_path, description, cause):
    (tmp_path / "animal.json").write_text(json.dumps(description))
    with pytest.raises(UserError, match=f"animal.json.*{cause}"):
        skeletons.load(str(tmp_path / "animal.json"))
