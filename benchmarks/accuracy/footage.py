"""The shipped lifter on the CMU benchmark, and on Pose2Sim's real four-camera clip."""

import functools
import tarfile
from pathlib import Path

import numpy as np

import hpejax
from benchmarks.accuracy.pose2sim import LIMBS, limb_error, read_trc
from benchmarks.running import print_scores
from hpejax import geometry, skeletons


def knee_angles(joints: np.ndarray) -> np.ndarray:
    thigh, shin = joints[:, 2:4] - joints[:, 0:2], joints[:, 4:6] - joints[:, 2:4]
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(thigh, shin), axis=-1), np.sum(thigh * shin, axis=-1)))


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
