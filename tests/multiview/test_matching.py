"""Whole takes with several people and faulty cameras, from files to a motion. Cameras and detector are simulated."""

import dataclasses
import json

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from hpejax import geometry, skeletons, synthetic
from hpejax.datasets import takes
from hpejax.errors import UserError
from hpejax.formats.calibration import write_calibration
from hpejax.mocap import capture
from hpejax.skeletons import Skeleton
from hpejax.structures import Poses
from hpejax.tasks.canonpose.single_view import shipped_lifter

SKELETON = synthetic.SKELETON
FRAMES = 180


@pytest.fixture(scope="module")
def actor(studio):
    """Six seconds without a cut, on one spot."""

    def actor(actions=("reach", "jump", "kick"), seed=1):
        joints = studio(actions, seed=seed)[1].astype(float)
        return ndimage.gaussian_filter1d(joints - joints[:, :1] * (1, 0, 1), 1.5, axis=0)

    return actor


@pytest.fixture(scope="module")
def subject(actor):
    return actor() + np.linspace((-1, 0, -0.5), (1, 0, 0.5), FRAMES)[:, None]


@pytest.fixture(scope="module")
def views(ring, shoot, subject):
    return shoot(ring(), subject, noise=2.5).swapaxes(0, 1)


def write(folder, cameras, names=SKELETON.joints):
    """Each camera's (frames, joints, 3), or (frames, people, joints, 3), as MMPose's JSON, in any order."""
    random = np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    for number, camera in enumerate(cameras, 1):
        frames = [
            {
                "frame_id": frame,
                "instances": [
                    {"keypoints": person[:, :2].tolist(), "keypoint_scores": person[:, 2].tolist()}
                    for person in random.permutation(people.reshape(-1, len(names), 3))
                    if person.any()
                ],
            }
            for frame, people in enumerate(camera)
        ]
        document = {"meta_info": {"keypoint_id2name": dict(enumerate(names))}, "instance_info": frames}
        (folder / f"cam{number}.json").write_text(json.dumps(document))
    return folder


def errors_of(joints, truth):
    """In metres, after one similarity transform."""
    known = np.isfinite(joints + truth).all(axis=-1)
    return np.linalg.norm(
        geometry.fit_similarity(joints[known], truth[known]).apply(joints[known]) - truth[known], axis=-1
    )


def warned(motion, *words):
    return any(all(word in warning for word in words) for warning in motion.warnings)


def test_people_keep_their_identities_through_a_crossing_and_an_absence(ring, shoot, subject, actor, tmp_path):
    other = 0.85 * actor(("kick", "squat", "reach"), 2) + np.linspace((1.2, 0, -0.2), (-1.2, 0, 1.4), FRAMES)[:, None]
    stranger = 1.1 * actor(("reach", "kick", "squat"), 3) + (-0.5, 0, -1.3)
    truth = np.stack([subject, other, stranger], axis=1)
    truth[40:100, 1] = truth[:45, 2] = truth[95:, 2] = np.nan  # The stranger is there only while the other is away.
    seen = np.stack([shoot(ring(), np.nan_to_num(person), noise=2.5) for person in truth.swapaxes(0, 1)], axis=2)
    seen *= np.isfinite(truth[:, None, :, :, :1])
    take = write(tmp_path / "take", [seen[:, 0], seen[20:, 1], seen[:150, 2]])
    motion = capture(take, fps=30, image_size=(1920, 1080))
    np.testing.assert_array_equal(np.isnan(motion.joints), np.isnan(truth))
    assert errors_of(motion.joints, truth).mean() < 0.015
    np.testing.assert_allclose(motion.cameras.time_offset, [0, 20 / 30, 0], atol=0.01)
    assert "3 people" in motion.summary()

    reordered = capture(sorted(take.iterdir())[::-1], fps=30, image_size=(1920, 1080), people=2)
    np.testing.assert_allclose(reordered.joints, motion.joints[:, :2], atol=0.002)
    for_training = takes.read_takes(take, takes.ReadOptions(lifter=shipped_lifter)).poses
    assert sorted(map(len, for_training.groups("person"))) == [50, 120, 180]


def test_every_frame_of_either_camera_is_kept_and_one_view_is_less_sure(views, subject, tmp_path):
    motion = capture(write(tmp_path / "take", [views[0, 110:], views[1, :160]]), fps=30)
    np.testing.assert_allclose(motion.time, np.arange(-110, 70) / 30)
    fit = geometry.fit_similarity(motion.joints[110:160].reshape(-1, 3), subject[110:160].reshape(-1, 3))
    errors = np.linalg.norm(fit.apply(motion.joints[:, 0]) - subject, axis=-1)
    assert errors[110:160].mean() < 0.02
    assert np.mean(errors < motion.uncertainty[:, 0]) > 0.85
    assert np.median(motion.uncertainty[:110]) > 3 * np.median(motion.uncertainty[110:160])
    assert warned(motion, "just one camera")


def test_lost_frames_are_followed(views, subject, tmp_path):
    lossy = np.delete(views[1], [30, 31, 70, 71, 72, 110, 111, 140], axis=0)
    motion = capture(write(tmp_path / "take", [views[0], lossy]), fps=30)
    assert errors_of(motion.joints[:FRAMES, 0], subject).mean() < 0.02
    assert warned(motion, "clock is corrected")


def mirrored(view):
    return view[:, SKELETON.mirror] * (-1, 1, 1) + (1919, 0, 0)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (mirrored, "mirror image"),
        (lambda view: view[:, SKELETON.mirror], "left and right are exchanged"),
        (lambda view: view * (1, -1, 1) + (0, 1079, 0), "y counts upwards"),
    ],
)
def test_a_flipped_camera_is_repaired_and_named(views, subject, tmp_path, fault, words):
    faulty = fault(views[2])  # Among equals, the first is placed first, and then all others seem flipped.
    motion = capture(write(tmp_path / "take", [faulty, views[0], views[1]]), fps=30)
    assert errors_of(motion.joints[:, 0], subject).mean() < 0.012
    assert len(motion.warnings) == 1
    assert warned(motion, "cam1.json", words)
    middle = motion.cameras.project(motion.joints[:, 0])[:, 0, 0]
    assert np.median(np.abs(middle - faulty[:, 0, :2])) < 3


def test_of_two_cameras_neither_is_taken_for_the_mirrored_one(views, tmp_path):
    with pytest.raises(UserError, match=r"cam\d.json and .*cam\d.json are mirror images"):
        capture(write(tmp_path / "take", [views[0], mirrored(views[1])]), fps=30)


def turned(ring, shoot, subject, turns):
    """The second camera's view, with its axes turned by these degrees in each frame."""
    rig = ring().select([1])
    in_camera = rig.to_cameras(subject)[:, 0] @ Rotation.from_rotvec(turns, degrees=True).as_matrix().mT
    return shoot(dataclasses.replace(rig, rotation=np.eye(3)[None], translation=np.zeros((1, 3))), in_camera, 2.5)[:, 0]


def test_a_bump_is_undone(ring, shoot, views, subject, tmp_path):
    bumped = turned(ring, shoot, subject, (np.arange(FRAMES) >= 30)[:, None] * (1, 5, 0))
    motion = capture(write(tmp_path / "take", [views[0], bumped]), fps=30, image_size=(1920, 1080))
    assert errors_of(motion.joints[:, 0], subject).mean() < 0.02
    assert warned(motion, "cam2.json", "bumped", "after 1.0 s")


def test_a_hand_held_camera_is_steadied_by_the_others(ring, shoot, views, subject, tmp_path):
    swaying = turned(ring, shoot, subject, 3 * np.sin(np.arange(FRAMES)[:, None] / (11, 17, 23)))
    motion = capture(write(tmp_path / "take", [views[0], swaying, views[3]]), fps=30)
    assert errors_of(motion.joints[:, 0], subject).mean() < 0.025  # It sways by 0.2 m.
    assert [warning for warning in motion.warnings if "cam2.json: it is hand-held" in warning] == list(motion.warnings)


def test_a_camera_of_another_take_is_left_out_and_alone_it_is_refused(ring, shoot, views, subject, actor, tmp_path):
    other = shoot(ring(), actor(("squat", "walk", "squat"), 3), noise=2.5)[:, 2]
    take = write(tmp_path / "take", [other, views[0], views[1]])
    motion = capture(take, fps=30)
    assert motion.camera_used.tolist() == [False, True, True]
    assert np.isnan(motion.arrays()["camera_rotation"][0]).all()
    assert warned(motion, "cam1.json", "left out")
    assert errors_of(motion.joints[:, 0], subject).mean() < 0.02
    with pytest.raises(UserError, match=r"cam2\.json: it does not see the same person"):
        capture(sorted(take.iterdir())[:2], fps=30)


def test_unseen_legs_and_cameras_in_line_are_named_and_uncertain(ring, shoot, subject, tmp_path):
    seen = shoot(ring().select([0, 2]), subject, noise=2.5).swapaxes(0, 1)
    ankles = [SKELETON.joints.index(f"{side}_ankle") for side in ("left", "right")]
    seen[:, :, ankles] = 0
    motion = capture(write(tmp_path / "take", seen), fps=30)
    assert warned(motion, "left_ankle", "guessed")
    assert warned(motion, "nearly one line")
    assert np.mean(errors_of(motion.joints[:, 0], subject) < motion.uncertainty.ravel()) > 0.9


def test_a_calibration_gives_the_scale_in_any_unit_and_intrinsics_are_kept(ring, shoot, subject, tmp_path):
    rig = ring(distortion=(-0.2, 0.05, 0.001, 0, 0)).select([0, 1])
    child = 0.7 * subject
    seen = shoot(rig, child, noise=2).swapaxes(0, 1)
    take = write(tmp_path / "take", [seen[0], seen[1, 25:]])
    write_calibration(tmp_path / "mm.toml", rig.in_world(1000, np.eye(3), np.zeros(3)))
    motion = capture(take, fps=30, calibration=tmp_path / "mm.toml")
    fit = geometry.fit_similarity(motion.joints[25:].reshape(-1, 3), child[25:].reshape(-1, 3))
    assert fit.scale == pytest.approx(1, abs=0.003)
    assert fit.rotation[1, 1] == pytest.approx(1, abs=1e-4)
    assert "millimetres" in motion.summary()
    assert motion.cameras.time_offset[1] == pytest.approx(25 / 30, abs=0.01)

    write_calibration(tmp_path / "lenses.toml", dataclasses.replace(rig, translation=np.zeros((2, 3))))
    motion = capture(take, fps=30, calibration=tmp_path / "lenses.toml", height=1.2)
    np.testing.assert_allclose(motion.cameras.matrix, rig.matrix)
    np.testing.assert_allclose(motion.cameras.distortion, rig.distortion)
    assert np.median(skeletons.stature(motion.joints, SKELETON)) == pytest.approx(1.2, abs=0.01)


def test_with_a_calibration_any_skeleton_works_from_files_or_poses(ring, views, subject, tmp_path):
    names = [f"marker{number}" for number in range(17)]
    write_calibration(tmp_path / "cameras.toml", ring().select([0, 1, 2]))
    take = write(tmp_path / "take", views[:3], names)
    poses = Poses(views[:3].swapaxes(0, 1), Skeleton.from_names(names), fps=30)
    for source in (take, poses):
        motion = capture(source, fps=30, calibration=tmp_path / "cameras.toml")
        assert motion.joint_names == tuple(names)
        assert errors_of(motion.joints[:, 0], subject).mean() < 0.012
    with pytest.raises(UserError, match="`calibration=` needs two cameras"):
        capture(take / "cam1.json", calibration=tmp_path / "cameras.toml")


def test_sound_synchronises_a_take_in_which_nobody_moves(ring, shoot, subject, random, tmp_path):
    av = pytest.importorskip("av")
    take = write(tmp_path / "take", shoot(ring().select([0, 1]), subject[[0] * 120], noise=2.5).swapaxes(0, 1))
    assert warned(capture(take, fps=30), "too little to synchronise")
    room = random.normal(size=6 * 8000) * np.repeat(random.random(120) ** 6, 400)
    for number, start in ((1, 0), (2, 9600)):
        with av.open(str(take / f"cam{number}.mp4"), "w") as container:
            pictures, sound = container.add_stream("mpeg4", 30), container.add_stream("aac", 8000, layout="mono")
            container.mux(pictures.encode(av.VideoFrame(640, 480, "yuv420p")) + pictures.encode())
            heard = number * 0.1 * room[start:][:32000] + 0.005 * random.normal(size=32000)
            frame = av.AudioFrame.from_ndarray(heard[None].astype(np.float32), "fltp", "mono")
            frame.sample_rate, frame.pts = 8000, 0
            container.mux(sound.encode(frame) + sound.encode())
    motion = capture(take, fps=30)
    assert motion.cameras.time_offset[1] == pytest.approx(1.2, abs=0.01)
    assert not warned(motion, "too little to synchronise")


def test_a_person_who_is_split_in_one_frame_keeps_that_camera(lifter, views, tmp_path):
    split = np.stack([views[0], 0 * views[0]], axis=1)
    split[50, 1, :7], split[50, 0, :7] = views[0, 50, :7], 0
    split[51:] = split[51:, ::-1]
    assert np.isfinite(lifter.lift(write(tmp_path / "take", [split, views[1]]), fps=30).joints_3d).all()


def test_frame_numbers_far_apart_and_cameras_that_see_too_little(views, subject, tmp_path):
    trunk_only = views[3] * (np.arange(17) < 3)[:, None]
    for name, keypoints, start in (
        ("a", views[0], 90_000),
        ("b", views[1], 0),
        ("c", views[2, :5], 0),
        ("d", trunk_only, 0),
    ):
        frames = start + np.arange(len(keypoints))
        np.savez(tmp_path / f"{name}.npz", keypoints=keypoints, joint_names=SKELETON.joints, frame=frames)
    motion = capture(tmp_path, fps=30)
    assert motion.camera_used.tolist() == [True, True, False, False]
    assert errors_of(motion.joints[:, 0], subject).mean() < 0.02
    with pytest.raises(UserError, match="no moment is in all"):
        capture([tmp_path / "a.npz", tmp_path / "b.npz"], fps=30, sync=False)
