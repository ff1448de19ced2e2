"""Every writer's layout of one motion must read back as that motion."""

import functools
import gzip
import json
import os
import pickle
import tarfile
import warnings

import numpy as np
import pandas as pd
import pytest

from hpejax import formats, skeletons
from hpejax.datasets import takes
from hpejax.datasets.takes import open_take
from hpejax.errors import UserError

COCO = skeletons.load("coco17")
SIZE = (2000, 1500)
DEEPLABCUT_LEVELS = ("scorer", "individuals", "bodyparts", "coords")


@pytest.fixture(scope="module")
def track(people):
    keypoints = skeletons.map_keypoints(people.keypoints[:12, 0], people.skeleton, COCO)
    return keypoints.astype(float).round(2)


def read(path, **options):
    return takes.open_take(path, **options).poses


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


def table(folder, header, rows, name="table.csv"):
    (folder / name).write_text("".join(",".join(map(str, row)) + "\n" for row in [header, *rows]))
    return folder / name


def bystander(person):
    return (person * (0.4, 0.4, 1) + (30, 30, 0)) * (person[:, 2:] > 0)


def both(track):
    """Rows of frame, name and keypoints, with a small second person."""
    return [(frame, name, x) for frame, a in enumerate(track) for name, x in (("bob", bystander(a)), ("anna", a))]


def pose2sim(folder, track):
    for frame, person in enumerate(track):
        nobody = [{}, {"pose_keypoints_2d": []}, {"pose_keypoints_2d": [np.nan] * 51}, []]
        dump(
            folder / f"cam/cam_{frame:06d}.json", {"people": [*nobody, {"pose_keypoints_2d": person.ravel().tolist()}]}
        )
    return folder / "cam"


def alphapose_open(folder, track):
    frames = {f"{frame}.jpg": {"people": [{"pose_keypoints_2d": x.ravel().tolist()}]} for frame, x in enumerate(track)}
    return dump(folder / "open.json", frames)


def mmpose_demo(folder, track):
    frames = [{"frame_id": frame, "instances": [instance(person)]} for frame, person in enumerate(track, 1)]
    return dump(folder / "demo.json", {"meta_info": {"dataset_name": "coco"}, "instance_info": frames})


def ultralytics_json(folder, track):
    def found(name, person):
        return {"name": name, "box": {}, "keypoints": dict(zip(("x", "y", "visible"), person.T.tolist(), strict=True))}

    return dump(folder / "yolo.json", [[found("dog", x * (2, 2, 1)), found("person", x)] for x in track])


def ultralytics_labels(folder, track):
    (folder / "labels").mkdir()
    (folder / "labels/classes.txt").write_text("person")
    for frame, person in enumerate(track, 1):
        numbers = [0, 0.5, 0.5, 0.2, 0.6, *(person / (*SIZE, 1)).ravel(), 0.9, 3]
        (folder / f"labels/take2_{frame}.txt").write_text(" ".join(map(str, numbers)) + "\n")
    return folder / "labels"


def sleap_table(folder, track):
    header = ["track", "frame_idx", "instance.score", *(f"{j}.{x}" for j in COCO.joints for x in ("x", "y", "score"))]
    return table(folder, header, ([name, frame, 0.9, *person.ravel()] for frame, name, person in both(track)))


def row_for_each_point(folder, track):
    rows = [[t, j, *point, name] for t, name, x in both(track) for j, point in zip(COCO.joints, x, strict=True)]
    return table(folder, ["frame", "Keypoint", "X", "Y", "confidence", "person_id"], rows)


def deeplabcut_frame(track):
    """With a second person, and a ball and an arena's corners that are filed as a third."""
    corners = [("single", f"corner{n}") for n in range(20)]
    names = [*corners, *((name, joint) for name in ("bob", "anna") for joint in COCO.joints)]
    columns = [("net", *name, axis) for name in names for axis in ("x", "y", "likelihood")]
    arena = np.random.default_rng(0).uniform((1, 1, 1), (*SIZE, 1), (20, 3))
    values = [np.concatenate([arena, bystander(person), person]).ravel() for person in track]
    return pd.DataFrame(values, columns=pd.MultiIndex.from_tuples(columns, names=DEEPLABCUT_LEVELS))


def deeplabcut_people(folder, track):
    deeplabcut_frame(track).to_csv(folder / "several.csv")
    return folder / "several.csv"


def deeplabcut_hdf5(folder, track, layout):
    pytest.importorskip("tables")
    with warnings.catch_warnings(action="ignore"):
        deeplabcut_frame(track).to_hdf(folder / "dlc.h5", key="df_with_missing", format=layout)
    return folder / "dlc.h5"


def sleap(folder, track, name, **options):
    """Written by SLEAP's own library."""
    sio = pytest.importorskip("sleap_io")
    skeleton = sio.Skeleton(list(COCO.joints))
    video = sio.Video("take.mp4", open_backend=False, backend_metadata={"shape": (12, *SIZE[::-1], 3)})
    tracks = {name: sio.Track(name) for name in ("anna", "bob")}
    frames = [sio.LabeledFrame(video, frame) for frame in range(len(track))]
    for frame, who, person in both(track):
        points = np.where(person[:, 2:] > 0, person[:, :2], np.nan)
        found = sio.PredictedInstance.from_numpy(points, skeleton, person[:, 2], score=0.9, track=tracks[who])
        frames[frame].instances.append(found)
    save = {"slp": sio.save_slp, "h5": sio.save_analysis_h5, "csv": sio.save_csv}[name.rpartition(".")[2]]
    save(sio.Labels(frames), str(folder / name), **options)
    return folder / name


def pose2sim_of_images(folder, track):
    for frame, person in enumerate(track):
        dump(folder / f"cam/img{5 * frame + 7}_{frame:06d}.json", {"people": [{"joints": person.ravel().tolist()}]})
    return folder / "cam"


def scores_apart(folder, track):
    np.savez(folder / "rtmlib.npz", keypoints=track[:, None, :, :2], scores=track[:, None, :, 2])
    return folder / "rtmlib.npz"


WRITERS = {
    "pose2sim on images": pose2sim_of_images,
    "scores apart": scores_apart,
    "detections that name their frame": lambda folder, track: dump(
        folder / "flat.json", [instance(person) | {"frame_id": frame} for frame, _, person in both(track)]
    ),
    "pose2sim": pose2sim,
    "alphapose's open format": alphapose_open,
    "mmpose's demo": mmpose_demo,
    "ultralytics json": ultralytics_json,
    "ultralytics labels": ultralytics_labels,
    "ultralytics array": lambda folder, track: array(folder, np.stack([[bystander(x), x] for x in track])),
    "a row for each track": sleap_table,
    "a row for each point": row_for_each_point,
    "deeplabcut with several": deeplabcut_people,
    "deeplabcut's h5": functools.partial(deeplabcut_hdf5, layout="table"),
    "deeplabcut's fixed h5": functools.partial(deeplabcut_hdf5, layout="fixed"),
    "sleap": functools.partial(sleap, name="take.slp"),
    "sleap analysis": functools.partial(sleap, name="take.h5"),
    "sleap analysis by frame": functools.partial(sleap, name="take.h5", preset="standard"),
    "sleap points": functools.partial(sleap, name="take.csv", format="points"),
    "sleap frames": functools.partial(sleap, name="take.csv", format="frames"),
    "numbered from 1": lambda folder, track: table(
        folder, [f"{axis}{n}" for n in range(1, 18) for axis in "xyc"], track.reshape(12, -1)
    ),
    "percentages": lambda folder, track: array(folder, track * (1, 1, 100)),
    "openpose in fractions": lambda folder, track: openpose(folder, track / (*SIZE, 1)),
    "openpose from -1 to 1": lambda folder, track: openpose(folder, 2 * track / (*SIZE, 2) - (1, 1, 0)),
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
    poses = read(WRITERS[writer](tmp_path, track), skeleton="coco17", image_size=SIZE)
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
    landmarks = random.uniform(0.05, 1, (5, 33, 4))
    frames = [
        [dict(zip(("x", "y", "z", "visibility"), point, strict=True)) for point in frame]
        for frame in landmarks.tolist()
    ]
    parts = {"face": 468, "left_hand": 21, "pose": 33}
    holistic = [
        f"{part}_{n}_{axis}" for part in parts for n in range(parts[part]) for axis in ("x", "y", "z", "visibility")
    ]
    for path in (
        array(tmp_path, landmarks),
        dump(tmp_path / "landmarks.json", frames),
        dump(tmp_path / "tasks.json", [{"pose_landmarks": [x], "pose_world_landmarks": [x[::-1]]} for x in frames]),
        dump(tmp_path / "people.json", [[frame] for frame in frames]),
        dump(tmp_path / "holistic.json", [{"face_landmarks": x[:9], "pose_landmarks": x} for x in frames]),
        table(tmp_path, holistic, np.hstack([random.random((5, 489, 4)), landmarks]).reshape(5, -1)),
    ):
        with pytest.raises(UserError, match="`image_size="):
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
    "could be canonpose16 or mpii16": lambda folder, track: array(folder, track[:, :16]),
    "frame 3: its keypoints cannot be read": lambda folder, track: (
        dump(openpose(folder, track) / "take1_3_keypoints.json", {"people": [{"pose_keypoints_2d": [1, 2]}]}).parent
    ),
    "line 3 repeats a frame": lambda folder, track: table(folder, ["frame", "a_x", "a_y", "b_x", "b_y"], [[7] * 5] * 2),
    "decimals or thousands": lambda folder, track: table(folder, ["a_x", "a_y", "b_x", "b_y"], [[998, "1.002"] * 2]),
    "would span 1,900,001 frames": lambda folder, track: table(
        folder, ["frame", "a_x", "a_y", "b_x", "b_y"], [[0, 11, 22, 33, 44], [1_900_000, 11, 22, 33, 44]]
    ),
    "40,000 cells": lambda folder, track: table(folder, [f"j{n}a_{x}" for n in range(20_000) for x in "xy"], []),
    "cannot be one skeleton's": lambda folder, track: table(
        folder, [f"person{n}_j{n}a_{x}" for n in range(1001) for x in "xy"], [[55] * 2002]
    ),
    "3,000 cameras": lambda folder, track: table(
        folder, ["frame", "camera", "a_x", "a_y", "b_x", "b_y"], [[n, n, 11, 22, 33, 44] for n in range(3000)]
    ),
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


def test_a_count_that_fits_one_skeleton_needs_no_flag(tmp_path, track):
    for name in ("coco17", "halpe26", "wholebody133", "halpe136"):
        skeleton = skeletons.load(name)
        (tmp_path / name).mkdir()
        poses = read(openpose(tmp_path / name, skeletons.map_keypoints(track, COCO, skeleton)))
        assert poses.skeleton == skeleton
        np.testing.assert_allclose(poses.keypoints[:, 0, :17], track, atol=1e-3)


def test_a_wrong_skeleton_is_noticed_in_any_layout(tmp_path, track):
    with pytest.raises(UserError, match="they do under coco17"):
        read(openpose(tmp_path, track), skeleton="h36m17")


def test_a_skeleton_renames_joints(tmp_path, track):
    def foreign(names):
        return table(tmp_path, [f"{name}_{axis}" for name in names for axis in "xyc"], track.reshape(12, -1))

    names = [name[::-1] for name in COCO.joints]
    renames = dump(tmp_path / "renames.json", {"rename": dict(zip(names[::-1], COCO.joints[::-1], strict=True))})
    for skeleton in ("coco17", str(renames)):
        poses = read(foreign(names), skeleton=skeleton)
        assert poses.skeleton.joints == COCO.joints
        np.testing.assert_allclose(poses.keypoints[:, 0], track, atol=1e-3)
    with pytest.raises(UserError, match="the skeleton renames eson, but"):
        read(foreign(["snout", *names[1:]]), skeleton=str(renames))


def test_deeplabcuts_own_human_has_its_joints_named(tmp_path, track):
    names = [
        "ankle1",
        "knee1",
        "hip1",
        "hip2",
        "knee2",
        "ankle2",
        "wrist1",
        "elbow1",
        "shoulder1",
        "shoulder2",
        "elbow2",
        "wrist2",
        "chin",
        "forehead",
    ]
    poses = read(table(tmp_path, [f"{n}_{axis}" for n in names for axis in "xyc"], track[:, :14].reshape(12, -1)))
    mpii = skeletons.load("mpii16").joints
    assert poses.skeleton.joints == (*mpii[:6], *mpii[10:], "neck", "head_top")


def test_mmposes_extended_description_keeps_its_names(tmp_path, track):
    names = [*COCO.joints, "head_top", "neck"]
    frames = [{"frame_id": 0, "instances": [instance(track[0, np.arange(19) % 17])]}]
    meta = {"dataset_name": "coco", "keypoint_id2name": dict(enumerate(names))}
    assert read(dump(tmp_path / "aic.json", {"meta_info": meta, "instance_info": frames})).skeleton.joints == (*names,)


def test_sports2ds_trc_in_pixels(tmp_path, track):
    markers = np.where(track[..., 2:] > 0, track * (1, 1, 0), np.nan)
    frames = np.arange(50, 62)
    formats.write_trc(tmp_path / "take_px.trc", markers, COCO.joints, frames, frames / 25, 25)
    poses = read(tmp_path)
    assert poses.fps == 25
    np.testing.assert_array_equal(poses.frame, frames)
    np.testing.assert_allclose(poses.keypoints[:, 0, :, :2], track[..., :2], atol=1e-3)
    formats.write_trc(tmp_path / "take_px.trc", track, COCO.joints, frames, frames / 25, 25)
    with pytest.raises(UserError, match="3D"):
        read(tmp_path)


def test_sports2ds_people_are_not_taken_for_cameras(tmp_path, track):
    frames = np.arange(12)
    for person in range(2):
        path = tmp_path / f"take_px_person0{person}.trc"
        formats.write_trc(path, track * (1, 1, 0), COCO.joints, frames, frames / 25, 25)
    with pytest.raises(UserError, match="people of one video"):
        read(tmp_path)


def test_caliscopes_table_of_several_cameras(tmp_path, people):
    mediapipe = skeletons.load("mediapipe33")
    keypoints = people.select(slice(6)).with_skeleton(mediapipe).keypoints.round(2)
    keypoints[:, :, 32] = 5
    rows = [[t, v, t / 50, j, *keypoints[t, v, j, :2], "", ""] for t, v, j in np.argwhere(keypoints[..., 2])]
    header = ["sync_index", "port", "frame_time", "point_id", "img_loc_x", "img_loc_y", "obj_loc_x", "obj_loc_y"]
    poses = read(table(tmp_path, header, [*rows, [0, 0, 0, 512, 7, 7, "", ""]]))
    assert poses.skeleton == mediapipe
    assert poses.fps == 50
    np.testing.assert_allclose(poses.keypoints[..., :2], keypoints[..., :2], atol=1e-3)


def test_one_result_in_two_formats_is_one_camera(tmp_path, track):
    deeplabcut_hdf5(tmp_path, track, "table")
    (tmp_path / "takeDLC_resnet50_meta.pickle").write_bytes(pickle.dumps({}))
    assert [path.name for path in formats.entries(tmp_path)] == ["dlc.h5"]
    deeplabcut(tmp_path, track)
    assert [path.name for path in formats.entries(tmp_path)] == ["dlc.csv"]


def test_mediapipe_without_visibility_and_in_metres(tmp_path, random):
    def frames(points):
        return [[{"x": x, "y": y, "z": 0.1, "visibility": None} for x, y in frame] for frame in points.tolist()]

    points = random.random((5, 33, 2))
    assert (read(dump(tmp_path / "a.json", frames(points)), image_size=SIZE).keypoints[..., 2] == 1).all()
    with pytest.raises(UserError, match="world landmarks"):
        read(dump(tmp_path / "a.json", frames(points - points[:, 23:25].mean(1, keepdims=True))), image_size=SIZE)


def test_holistics_pose_is_found_among_its_points(tmp_path, track, random):
    pose = skeletons.map_keypoints(track, COCO, skeletons.load("mediapipe33"))
    others = np.dstack([random.uniform(400, 440, (12, 510, 2)), np.ones((12, 510))])
    for start in (0, 489):
        poses = read(array(tmp_path, np.hstack([others[:, :start], pose, others[:, start:]])))
        np.testing.assert_allclose(poses.keypoints[:, 0], pose, atol=1e-3)


def test_a_stated_image_size_scales_a_close_up_and_checks_pixels(tmp_path, track):
    close_up = (track * (9, 9, 1) - (2000, 2000, 0)) * (track[..., 2:] > 0)
    poses = read(array(tmp_path, close_up / (*SIZE, 1)), skeleton="coco17", image_size="2000x1500")
    np.testing.assert_allclose(poses.keypoints[:, 0], close_up, atol=1e-2)
    with pytest.raises(UserError, match="outside an image of 20x10"):
        read(array(tmp_path, track), skeleton="coco17", image_size=(20, 10))


def test_3d_with_a_positive_third_axis_is_no_score(tmp_path, people):
    joints = people.joints_3d[:, 0] - people.joints_3d[:, 0, :1]
    with pytest.raises(UserError, match="3D"):
        read(array(tmp_path, joints / 25 + 50), skeleton="h36m17")


@pytest.mark.parametrize(("title", "unit"), [("time", 1), ("Time (ms)", 1e3), ("timestamp", 1e6)])
def test_a_tables_times_give_its_clock(tmp_path, track, title, unit):
    def timed(time):
        header = [title, *(f"{joint}_{axis}" for joint in COCO.joints for axis in "xyc")]
        return table(tmp_path, header, np.column_stack([unit * (time + 7), track.reshape(12, -1)]))

    steady = read(timed(np.round(np.arange(12) / 25, 2)))
    assert steady.fps == 25
    assert steady.time is None
    slowing = np.cumsum([0, *[0.02] * 6, *[0.08] * 5])
    np.testing.assert_allclose(read(timed(slowing)).time, slowing, atol=1e-6)
    assert read(timed(slowing), fps=[10]).time is None


def wide(track, axes=("_x", "_y", "_score"), **labels):
    columns = [joint + axis for joint in COCO.joints for axis in axes]
    return pd.concat([pd.DataFrame(labels, range(12)), pd.DataFrame(track.reshape(12, -1), columns=columns)], axis=1)


def long(track):
    rows = [(t, joint, *point) for t, x in enumerate(track) for joint, point in zip(COCO.joints, x, strict=True)]
    return pd.DataFrame(rows, columns=["frame", "keypoints", "x_px", "y_px", "confidence"])


TABLES = {
    "numbered rows": functools.partial(wide, id=range(12)),
    "one subject and view": functools.partial(wide, subject="anna", view="front"),
    "classes of poses": functools.partial(wide, pose=["sit"] * 6 + ["stand"] * 6),
    "a count of frames": functools.partial(wide, frame_count=12, frame=range(12)),
    "unnumbered images": functools.partial(wide, image=[f"{letter}.png" for letter in "abcdefghijkl"]),
    "probability": functools.partial(wide, axes=("_x", "_y", "_probability")),
    "camel case": functools.partial(wide, axes=("X", "Y", "Score")),
    "two scores": lambda track: wide(np.insert(track, 2, 1, axis=-1), ("_x", "_y", "_presence", "_visibility")),
    "numbered points": lambda track: long(track).assign(id=range(12 * 17)),
    "numbered joints": lambda track: long(track).assign(id=np.tile(range(17), 12)),
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_tables_other_columns_and_spellings(tmp_path, track, kind):
    TABLES[kind](track).to_csv(tmp_path / "table.csv", index=False)
    np.testing.assert_allclose(read(tmp_path / "table.csv").keypoints[:, 0], track, atol=1e-3)


def test_several_people_need_frames(tmp_path, track):
    wide(track, id=[0, 1] * 6).to_csv(tmp_path / "table.csv", index=False)
    with pytest.raises(UserError, match="needs a `frame` column"):
        read(tmp_path / "table.csv")


def test_a_tables_cameras_are_in_order_of_name_and_need_not_see_every_joint(tmp_path, track):
    halpe = skeletons.load("halpe26")
    views = np.stack([skeletons.map_keypoints(x, COCO, halpe) for x in (track, track * (2, 2, 1))], axis=1)
    views[:, :, 17:] = 0
    views[:, 0, 0] = 0
    rows = [[t, (2, 10)[v], 0, j, *views[t, v, j, :2]] for t, v, j in np.argwhere(views[..., 2])[::-1]]
    header = ["sync_index", "cam_id", "object_id", "keypoint_id", "img_loc_x", "img_loc_y"]
    poses = read(table(tmp_path, header, rows), skeleton="halpe26")
    np.testing.assert_allclose(poses.keypoints[..., :2], views[..., :2], atol=1e-3)
    with pytest.raises(UserError, match="17 joints, but the skeleton given has 33"):
        read(table(tmp_path, header, [[0, 2, 0, j, 50 + j, 60] for j in range(17)]), skeleton="mediapipe33")


@pytest.mark.parametrize(
    ("key", "time", "fps"),
    [
        ("time", lambda frame: 40 * frame, 25),
        ("timestamp", lambda frame: frame / 25, 25),
        ("timestamp_ms", lambda frame: int(frame * 1000 / 240), pytest.approx(240, rel=0.02)),
        ("timestamp_ms", lambda frame: 0, None),
        ("time", lambda frame: f"00:00:{frame}", None),
    ],
)
def test_a_json_files_times_give_its_clock_as_a_tables_do(tmp_path, track, key, time, fps):
    frames = [{key: time(frame), "instances": [instance(person)]} for frame, person in enumerate(track)]
    poses = read(dump(tmp_path / "timed.json", frames))
    assert poses.fps == fps
    assert poses.time is None


def test_an_npz_with_several_clips_keeps_them_apart(tmp_path, track):
    clip, frame = np.divmod(np.arange(12), 6)
    np.savez(tmp_path / "clips.npz", keypoints=track, clip=clip, frame=frame)
    poses = read(tmp_path / "clips.npz", skeleton="coco17")
    np.testing.assert_array_equal(poses.clip, clip)
    np.testing.assert_allclose(poses.keypoints[:, 0], track, atol=1e-3)


def test_deeplabcuts_filtered_result_is_not_another_camera(tmp_path):
    for name in ("aDLC_net.csv", "aDLC_net_filtered.csv", "aDLC_net_skeleton.csv", "bDLC_net.csv"):
        (tmp_path / name).touch()
    assert {path.name for path in formats.entries(tmp_path)} == {"aDLC_net_filtered.csv", "bDLC_net.csv"}


def test_ultralytics_labels_of_twelve_joints_are_not_taken_for_seventeen(tmp_path, track):
    numbers = [0, 0.5, 0.5, 0.2, 0.6, *np.full((12, 3), 0.4).ravel()]
    (tmp_path / "photo.txt").write_text(" ".join(map(str, numbers)))
    with pytest.raises(UserError, match="does not hold 17 joints"):
        read(tmp_path / "photo.txt", image_size=SIZE)


def test_ultralytics_labels_of_26_joints_without_scores_are_not_taken_for_17_with(tmp_path, random):
    points = random.uniform((0.15, 0.3), (0.25, 0.8), (26, 2))
    box = [0, 0.2, 0.55, 0.12, 0.52]
    (tmp_path / "photo.txt").write_text(" ".join(map(str, [*box, *points.ravel()])))
    with pytest.raises(UserError, match="more without"):
        read(tmp_path / "photo.txt", image_size=SIZE)
    named = read(tmp_path / "photo.txt", image_size=SIZE, skeleton="halpe26")
    np.testing.assert_allclose(named.keypoints[0, 0, :, :2], points * SIZE, atol=1e-3)
    (tmp_path / "photo.txt").write_text(" ".join(map(str, [*box, *np.c_[points[:17], np.full(17, 0.9)].ravel(), 3])))
    assert len(read(tmp_path / "photo.txt", image_size=SIZE).skeleton) == 17


def test_a_folders_cameras_are_in_the_order_of_their_names(tmp_path, track):
    for name in ("side", "front"):
        np.savez(tmp_path / name, keypoints=track, joint_names=COCO.joints)
    take = open_take(tmp_path, sync=False)
    assert take.cameras.names == (str(tmp_path / "front.npz"), str(tmp_path / "side.npz"))


def test_no_file_runs_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    (tmp_path / "a.pickle").write_bytes(pickle.dumps(Trap()))
    np.savez(tmp_path / "b.npz", positions_2d={"video": Trap()})
    np.savez(tmp_path / "c.npz", keypoints=np.array([Trap()]))
    np.save(tmp_path / "d.npy", np.array([Trap()]))
    with pytest.importorskip("h5py").File(tmp_path / "e.h5", "w") as file:
        file["df/table"] = np.zeros(1, [("index", int), ("values_block_0", float, 3)])
        file["df"].attrs["pandas_type"] = "frame_table"
        file["df/table"].attrs["values_block_0_kind"] = np.bytes_(pickle.dumps(Trap(), 0))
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
