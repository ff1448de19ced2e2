"""Every writer's layout of one motion must read back as that motion."""

import gzip
import json
import os
import pickle
import tarfile

import numpy as np
import pytest

from hpejax import capture, formats, skeletons
from hpejax.errors import UserError

COCO = skeletons.load("coco17")


@pytest.fixture(scope="module")
def track(people):
    keypoints = skeletons.map_keypoints(people.keypoints[:12, 0], people.skeleton, COCO)
    return keypoints.astype(float).round(2)


def read(path, **options):
    return capture.read_take([path], capture.Reading(**options))


def dump(path, document):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document))
    return path


def instance(person):
    return {"keypoints": person[:, :2].tolist(), "keypoint_scores": person[:, 2].tolist()}


def openpose(folder, track, key="pose_keypoints_2d"):
    for frame, person in enumerate(track):
        dump(folder / f"cam2/take1_{frame}_keypoints.json", {"people": [{key: person.ravel().tolist()}]})
    (folder / "cam2/.DS_Store").write_text("x")
    return folder / "cam2"


def alphapose(folder, track, image="{}.jpg".format):
    records = [{"image_id": image(frame), "keypoints": person.ravel().tolist()} for frame, person in enumerate(track)]
    return dump(folder / "results.JSON", sorted(records, key=lambda record: str(record["image_id"])))


def zipped(folder, track):
    (folder / "results.json.gz").write_bytes(gzip.compress(alphapose(folder, track).read_bytes()))
    return folder / "results.json.gz"


def mmpose(folder, track):
    frames = [{"frame_id": frame, "instances": [instance(person)]} for frame, person in enumerate(track)]
    meta = {"keypoint_id2name": dict(enumerate(COCO.joints))}
    return dump(folder / "mmpose.json", {"meta_info": meta, "instance_info": frames})


def deeplabcut(folder, track, edit=lambda text: text):
    rows = [
        ["scorer", *["net"] * 51],
        ["bodyparts", *np.repeat(COCO.joints, 3)],
        ["coords", *["x", "y", "likelihood"] * 17],
        *([frame, *person.ravel()] for frame, person in enumerate(track)),
    ]
    (folder / "dlc.csv").write_bytes(edit("".join(",".join(map(str, row)) + "\n" for row in rows)).encode())
    return folder / "dlc.csv"


def through_a_spreadsheet(text):
    text = text.replace(",", ";").replace(".", ",").replace("bodyparts", "Bodyparts").replace("\n5;", "\n;;;\n5;")
    return "\ufeffSquat, take 2;;\r\n\r\n" + text.replace("\n", "\r\n")


def flat_table(folder, track):
    header = ",".join(f"{joint.upper()}_{axis}" for joint in COCO.joints for axis in ("x", "y", "score"))
    np.savetxt(folder / "flat.csv", track.reshape(12, -1), delimiter=",", header=header, comments="")
    return folder / "flat.csv"


def array(folder, track):
    np.save(folder / "plain.npy", track)
    return folder / "plain.npy"


WRITERS = {
    "openpose": openpose,
    "old openpose": lambda folder, track: openpose(folder, track, "pose_keypoints"),
    "alphapose": alphapose,
    "coco results": lambda folder, track: alphapose(folder, track, int),
    "gzip": zipped,
    "mmpose": mmpose,
    "deeplabcut": deeplabcut,
    "spreadsheet": lambda folder, track: deeplabcut(folder, track, through_a_spreadsheet),
    "flat table": flat_table,
    "array": array,
    "nested lists": lambda folder, track: dump(folder / "lists.json", track.tolist()),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_every_layout_gives_the_same_poses(tmp_path, track, writer):
    poses = read(WRITERS[writer](tmp_path, track), skeleton="coco17")
    assert poses.skeleton == COCO
    assert poses.frame.tolist() == list(range(12))
    np.testing.assert_allclose(poses.keypoints[:, 0], track, atol=1e-3)


def test_videopose3d(tmp_path, track):
    positions = {"clip.mp4": {"custom": [track[..., :2].astype(np.float32)]}}
    np.savez_compressed(tmp_path / "data_2d.npz", positions_2d=positions, metadata={"layout_name": "coco"})
    poses = read(tmp_path / "data_2d.npz")
    assert poses.skeleton == COCO
    np.testing.assert_allclose(poses.keypoints[:, 0], np.dstack([track[..., :2], track[..., 2] > 0]), atol=1e-3)


def test_mediapipe_needs_the_image_size_and_drops_depth(tmp_path, random):
    landmarks = random.random((5, 33, 4))
    frames = [
        [dict(zip(("x", "y", "z", "visibility"), point, strict=True)) for point in frame]
        for frame in landmarks.tolist()
    ]
    for path in (array(tmp_path, landmarks), dump(tmp_path / "landmarks.json", frames)):
        with pytest.raises(UserError, match="--image_size"):
            read(path)
        poses = read(path, image_size="1920x1080")
        assert poses.skeleton == skeletons.load("mediapipe33")
        np.testing.assert_allclose(poses.keypoints[:, 0], landmarks[..., [0, 1, 3]] * (1920, 1080, 1), rtol=1e-5)


def test_empty_and_absent_frames_are_gaps(tmp_path, track):
    folder = openpose(tmp_path, track)
    dump(folder / "take1_0_keypoints.json", {"people": []})
    (folder / "take1_7_keypoints.json").unlink()
    assert np.flatnonzero(~read(folder, skeleton="coco17").keypoints.any(axis=(1, 2, 3))).tolist() == [0, 7]


def cut(path):
    path.write_bytes(path.read_bytes()[:-150])
    return path


def one_frame_cut(folder, track):
    return cut(openpose(folder, track) / "take1_3_keypoints.json").parent


FAULTS = {
    r"results\.JSON: cannot be read": lambda folder, track: cut(alphapose(folder, track)),
    r"dlc\.csv: line 15 has": lambda folder, track: cut(deeplabcut(folder, track)),
    r"plain\.npy: cannot be read": lambda folder, track: cut(array(folder, track)),
    r"take1_3_keypoints\.json: cannot be read": one_frame_cut,
    r"dlc\.csv: the file is empty": lambda folder, track: deeplabcut(folder, track, lambda text: ""),
    r"results\.JSON: nobody": lambda folder, track: alphapose(folder, track[:0]),
    r"plain\.npy: its keypoints are 3D": lambda folder, track: array(folder, track[..., [0, 1, 1]] - 500),
    "could be coco17 or h36m17": array,
    "could be body25 or body25b": lambda folder, track: openpose(folder, track[:, np.arange(25) % 17]),
    "the limit is": lambda folder, track: alphapose(folder, track, lambda frame: f"{10**9 * frame}.jpg"),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_faulty_file_is_named_with_its_cause(tmp_path, track, cause):
    with pytest.raises(UserError, match=cause):
        read(FAULTS[cause](tmp_path, track))


def test_a_wrong_skeleton_is_noticed(tmp_path, people):
    path = array(tmp_path, people.keypoints[:, 0])
    with pytest.raises(UserError, match="they do under h36m17"):
        read(path, skeleton="coco17")
    with pytest.raises(UserError, match="17 joints, but the skeleton given has 25"):
        read(path, skeleton="body25")


def test_no_file_runs_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    (tmp_path / "a.pickle").write_bytes(pickle.dumps(Trap()))
    np.savez(tmp_path / "b.npz", positions_2d={"video": Trap()})
    np.savez(tmp_path / "c.npz", keypoints=np.array([Trap()]))
    np.save(tmp_path / "d.npy", np.array([Trap()]))
    for path in sorted(tmp_path.iterdir()):
        with pytest.raises(UserError, match=path.name):
            formats.read_keypoints(path)
    assert not (tmp_path / "sprung").exists()


def test_a_poses_file_comes_back_whole(tmp_path, people):
    people.save(tmp_path / "people.npz")
    poses = formats.read_keypoints(tmp_path / "people.npz")
    for name in ("keypoints", "joints_3d", "clip", "frame", "rig", "fps"):
        np.testing.assert_array_equal(getattr(poses, name), getattr(people, name))


@pytest.mark.parametrize(
    ("name", "frames", "joints"),
    [
        ("alphapose_halpe26_video.json.gz", 809, 26),
        ("openpose_coco18_v1.0.json", 1, 18),
        ("coco_keypoint_results.json", 47, 17),
        ("mmpose_inferencer_coco17.json", 1, 17),
        ("dlc_csv_fly/camA.csv", 500, 12),
    ],
)
def test_real_files(data, name, frames, joints):
    assert read(data / "keypoint_files" / name).keypoints.shape == (frames, 1, joints, 3)


def test_real_faults(data):
    for name, cause in (("mmpose_video_demo_3d.json", "3D"), ("openpose_empty_people.json", "nobody")):
        with pytest.raises(UserError, match=f"{name}.*{cause}"):
            read(data / "keypoint_files" / name)


def test_real_openpose_folder(data, tmp_path):
    with tarfile.open(data / "keypoint_files/openpose_body25_gait.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert read(tmp_path, skeleton="body25").keypoints[..., 2].any(axis=-1).sum() == 401
    with pytest.raises(UserError, match="they do under body25\\."):
        read(tmp_path, skeleton="body25b")
