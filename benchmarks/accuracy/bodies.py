"""The body's fits to CMU's poses."""

import time
from pathlib import Path

import jax
import numpy as np

from hpejax import body, geometry, metrics, skeletons
from hpejax.body.markers import Markers


def fitting(data: Path, _: Path) -> None:
    model = body.load("open_smpl")
    skeleton = skeletons.load("body25")
    random = np.random.default_rng(1)
    poses = random.choice(np.load(data / "cmu_mocap/cmu_smpl_poses_30fps.npz")["poses"], 512).astype(np.float32)
    markers = jax.vmap(Markers.of(model, skeleton).positions)
    upright = markers(body.forward(model, poses, random.normal(size=(512, 10))))
    ground_truth = upright * np.array([1, -1, -1]) + np.array([0, 0, 4])
    noisy = ground_truth + random.normal(0, 0.01, ground_truth.shape)
    intrinsics = (1000.0, np.zeros(2))
    fits = {
        "fit_3d": lambda: body.fit_3d(model, noisy, skeleton),
        "fit_2d": lambda: body.fit_2d(model, geometry.project_pinhole(noisy, *intrinsics), skeleton, *intrinsics),
    }
    for name, call in fits.items():
        fit = jax.block_until_ready(call())
        start = time.perf_counter()
        jax.block_until_ready(call())
        print(f"{name}: {1000 * (time.perf_counter() - start) / len(poses):.1f} ms a pose")
        errors = metrics.joint_errors(
            markers(body.forward(model, fit.pose, fit.shape)), ground_truth, align="similarity"
        )
        print(f"  PA-MPJPE: {1000 * errors.mean():.1f} mm")
        found = body.joint_angles(model, fit.pose)
        expected = body.joint_angles(model, poses)
        for angle in (angle for angle in found if not angle.startswith("right")):
            print(f"  {angle}: {np.abs((found[angle] - expected[angle] + 180) % 360 - 180).mean():.1f} degrees")


PARTS = {fitting: "cmu_mocap"}
