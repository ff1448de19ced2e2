"""The shipped lifter on the CMU benchmark, and on Pose2Sim's real four-camera clip."""

import functools
import tarfile
import tomllib
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import hpejax
from benchmarks.accuracy.pose2sim import LIMBS, limb_error, read_trc
from benchmarks.running import print_scores
from hpejax import geometry, metrics, skeletons


def knee_angles(joints: np.ndarray) -> np.ndarray:
    thigh, shin = joints[:, 2:4] - joints[:, 0:2], joints[:, 4:6] - joints[:, 2:4]
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(thigh, shin), axis=-1), np.sum(thigh * shin, axis=-1)))


def scene_figures(cameras: list[Path], truth: np.ndarray, calibration: Path) -> dict[str, float]:
    """Of `mocap`, against the reference's joints in mm and its calibration."""
    motion = hpejax.mocap.capture(cameras, skeleton="body25b", fps=60)
    joints = 1000 * skeletons.map_joints(motion.joints[:, 0], motion.skeleton, LIMBS).reshape(-1, 3)
    errors = np.asarray(metrics.joint_errors(joints, truth.reshape(-1, 3), align="similarity"))
    uncertainty = 1000 * skeletons.map_joints(motion.uncertainty[:, 0, :, None], motion.skeleton, LIMBS).ravel()
    tables = [table for table in tomllib.loads(calibration.read_text()).values() if "matrix" in table]
    found = Rotation.from_matrix(motion.cameras.rotation)
    true = Rotation.from_rotvec([table["rotation"] for table in tables])
    first, second = np.triu_indices(len(tables), 1)
    relative = found[first] * found[second].inv() * true[second] * true[first].inv()
    focal = motion.cameras.focal[:, 0] / [table["matrix"][0][0] for table in tables]
    return {
        "MPJPE in the world, mm": errors.mean(),
        "joints within their uncertainty, %": 100 * np.mean(errors < uncertainty),
        "cameras' relative rotations, degrees": np.degrees(relative.magnitude().mean()),
        "focal lengths, %": 100 * np.abs(focal - 1).mean(),
    }


def real_clip(data: Path, scratch: Path) -> None:
    with tarfile.open(data / "pose2sim/balancing_openpose_raw.tar.gz") as archive:
        archive.extractall(scratch, filter="data")
    cameras, lifter = sorted(scratch.glob("cam*_json")), hpejax.load("lifter")
    truth = read_trc(data / "pose2sim/balancing_triangulated.trc")
    error = functools.partial(limb_error, truth)

    alone = [lifter.lift(camera, skeleton="body25b", fps=60) for camera in cameras]
    each = [error(motion.joints_3d[:, 0], motion.skeleton) for motion in alone]
    flat = [error(motion.source.keypoints[:, 0] * (1, 1, 0), motion.source.skeleton) for motion in alone]
    fused = lifter.lift(cameras, skeleton="body25b", fps=60)
    world = skeletons.map_joints(fused.world, fused.skeleton, LIMBS)
    tilt = geometry.fit_similarity(world.reshape(-1, 3), truth.reshape(-1, 3)).rotation[1, 1]

    # The origin and heading are arbitrary, so they are fitted. The scale, the vertical and the floor are not.
    ours, theirs = (joints[..., 0] + 1j * joints[..., 2] for joints in (world, truth))
    ours, theirs = ours - ours.mean(), theirs - theirs.mean()
    ours = ours * np.exp(1j * np.angle(np.vdot(ours, theirs)))
    along, above = (ours - theirs)[:, :2].mean(axis=1), (world - truth)[:, :2, 1].mean(axis=1)
    figures = {
        "PA-MPJPE, one camera at a time, mm": np.mean(each),
        **{f"  {camera.name}": value for camera, value in zip(cameras, each, strict=True)},
        "PA-MPJPE, zero depth, mm": np.mean(flat),
        "PA-MPJPE, fused, mm": error(fused.joints_3d[:, 0], fused.skeleton),
        **scene_figures(cameras, truth, data / "pose2sim/Calib_qualisys.toml"),
        "vertical, degrees": np.degrees(np.arccos(tilt)),
        "root path, mm": np.hypot(np.abs(along), above).mean(),
        "root path after removing its mean offset, mm": np.hypot(
            np.abs(along - along.mean()), above - above.mean()
        ).mean(),
        "knee angles, degrees": np.abs(knee_angles(world) - knee_angles(truth)).mean(),
    }
    print(*(f"{name}: {value:.1f}" for name, value in figures.items()), sep="\n")


def simulated(data: Path, _: Path) -> None:
    print_scores(hpejax.load("lifter").evaluate(f"{data}/cmu_multiview/test.npz").scores)


PARTS = {simulated: "cmu_multiview", real_clip: "pose2sim"}
