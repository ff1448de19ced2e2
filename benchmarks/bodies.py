"""Times the SMPL-X forward pass beside smplfitter's backends, and with --data scores the fits on CMU motion.

python -m benchmarks.bodies [--data=DATA]

smplfitter's Numba and PyTorch backends run if those packages are installed.
"""

import importlib
import importlib.util
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
from absl import app, flags

from benchmarks.running import race
from hpejax import body, devices, geometry, metrics, skeletons
from hpejax.body.markers import Markers

_DATA = flags.DEFINE_string("data", None, "The folder that holds cmu_mocap/.")
_BATCH = flags.DEFINE_integer("batch", 64, "Poses in each timed call.")


def peers(folder: str, *arguments: np.ndarray) -> dict[str, Callable[[], object]]:
    def model(backend: str) -> Callable:
        return importlib.import_module(f"smplfitter.{backend}").BodyModel("smplx", model_root=folder, num_betas=10)

    numpy, jitted, on_device = model("np"), jax.jit(model("jax").__call__), jax.device_put(arguments)
    calls = {"NumPy": lambda: numpy(*arguments), "JAX": lambda: jax.block_until_ready(jitted(*on_device))}
    if importlib.util.find_spec("numba"):
        numba = model("nb")
        calls["Numba"] = lambda: numba(*arguments)
    if importlib.util.find_spec("torch"):
        import torch

        torch.set_grad_enabled(False)
        device = "cuda" if torch.cuda.is_available() else "cpu"
        eager, tensors = model("pt").to(device), [torch.from_numpy(array).to(device) for array in arguments]
        compiled = torch.compile(eager)
        calls["PyTorch"] = lambda: eager(*tensors)["vertices"][0, 0, 0].item()
        calls["PyTorch, compiled"] = lambda: compiled(*tensors)["vertices"][0, 0, 0].item()
    return {f"smplfitter, {name}": call for name, call in calls.items()}


def time_forward(random: np.random.Generator) -> None:
    arrays = dict(np.load(Path(body.__file__).parent.parent / "shipped/bodies/open_smplx.npz"))
    arrays["posedirs"] = random.normal(0, 0.003, arrays["posedirs"].shape).astype(np.float32)
    inputs = [random.normal(0, 0.3, (_BATCH.value, size)).astype(np.float32) for size in (165, 10, 3)]
    pose, shape, translation = jax.device_put([inputs[0].reshape(-1, 55, 3), *inputs[1:]])
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/SMPLX_NEUTRAL.npz", **arrays)
        np.save(f"{folder}/kid_template.npy", np.zeros_like(arrays["v_template"]))
        model, others = body.load(f"{folder}/SMPLX_NEUTRAL.npz"), peers(folder, *inputs)
    ours = {
        "hpejax": lambda: jax.block_until_ready(body.forward(model, pose, shape, translation=translation)),
        "hpejax, joints only": lambda: body.forward_joints(
            model, pose, shape, translation=translation
        ).block_until_ready(),
    }
    difference = np.abs(ours["hpejax"]().vertices - others["smplfitter, NumPy"]()["vertices"]).max()
    print(f"{devices.Mesh()}, batch {_BATCH.value}; vertices differ by at most {difference:.1e} m")
    for name, seconds in race(ours | others, rounds=9).items():
        print(f"{name}: {1000 * seconds:.2f} ms")


def score_fits(random: np.random.Generator, data: Path) -> None:
    model, skeleton = body.load("open_smpl"), skeletons.load("body25")
    poses = random.choice(np.load(data / "cmu_mocap/cmu_smpl_poses_30fps.npz")["poses"], 512).astype(np.float32)
    markers = jax.vmap(Markers.of(model, skeleton).positions)
    truth = markers(body.forward(model, poses, random.normal(size=(512, 10)))) * np.array([1, -1, -1]) + np.array(
        [0, 0, 4]
    )
    noisy, lens = truth + random.normal(0, 0.01, truth.shape), (1000.0, np.zeros(2))
    fits = {
        "fit_3d": lambda: body.fit_3d(model, noisy, skeleton),
        "fit_2d": lambda: body.fit_2d(model, geometry.project_pinhole(noisy, *lens), skeleton, *lens),
    }
    for name, call in fits.items():
        fit = jax.block_until_ready(call())
        start = time.perf_counter()
        jax.block_until_ready(call())
        print(f"{name}: {1000 * (time.perf_counter() - start) / len(poses):.1f} ms a pose")
        errors = metrics.joint_errors(markers(body.forward(model, fit.pose, fit.shape)), truth, align="similarity")
        print(f"  PA-MPJPE: {1000 * errors.mean():.1f} mm")
        found, expected = body.joint_angles(model, fit.pose), body.joint_angles(model, poses)
        for angle in (angle for angle in found if not angle.startswith("right")):
            print(f"  {angle}: {np.abs((found[angle] - expected[angle] + 180) % 360 - 180).mean():.1f} degrees")


def main(_: list[str]) -> None:
    time_forward(np.random.default_rng(0))
    if _DATA.value:
        score_fits(np.random.default_rng(1), Path(_DATA.value))


if __name__ == "__main__":
    app.run(main)
