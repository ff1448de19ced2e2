"""Times PoseConv3D's heatmaps and networks; or, with --data, trains the default config on SBU and JHMDB-14.

python -m benchmarks.posec3d [--data=DATA]
"""

import functools
import itertools
import json
import tempfile
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
from absl import app, flags

import hpejax
from benchmarks.running import race, run
from hpejax import ops, skeletons
from hpejax.models import Recognizer, SlowOnly
from hpejax.models.convolution import convolve_natively, convolve_on_cpu
from hpejax.tasks.posec3d.data import with_published_limbs

_DATA = flags.DEFINE_string("data", None, "The folder that holds actions/.")

_FOLDS = {"sbu": 5, "jhmdb14": 3}
_FRAMES, _SIZE, _SIGMA = 48, 56, 0.6
_LIMBS = with_published_limbs(skeletons.load("coco17")).limbs
_DRAW = {
    "joints": functools.partial(ops.joint_heatmaps, size=(_SIZE, _SIZE)),
    "limbs": functools.partial(ops.limb_heatmaps, limbs=_LIMBS, size=(_SIZE, _SIZE)),
}


def people(count: int) -> np.ndarray:
    """Keypoints of (frames, people, 17, 3), with limbs of about a person's lengths."""
    random = np.random.default_rng(0)
    points = random.uniform(18, 38, (_FRAMES, count, 1, 2)) + random.normal(0, 5, (_FRAMES, count, 17, 2))
    return np.concatenate([points, random.uniform(0.5, 1, (_FRAMES, count, 17, 1))], axis=-1).astype(np.float32)


def windowed(keypoints: np.ndarray, kind: str) -> np.ndarray:
    """The usual way in NumPy: a small window for each frame, person and channel."""
    volume = np.zeros((_FRAMES, 17, _SIZE, _SIZE), np.float32)
    segments = _LIMBS if kind == "limbs" else [(joint, joint) for joint in range(17)]
    for maps, frame in zip(volume, keypoints.tolist(), strict=True):
        for person, (channel, (start, end)) in itertools.product(frame, enumerate(segments)):
            (x0, y0, confidence), (x1, y1, other) = person[start], person[end]
            if (length := (x1 - x0) ** 2 + (y1 - y0) ** 2) < 1:
                x1, y1, other = x0, y0, confidence
            left, top = max(int(min(x0, x1) - 3 * _SIGMA), 0), max(int(min(y0, y1) - 3 * _SIGMA), 0)
            right, bottom = (min(int(max(*ends) + 3 * _SIGMA) + 1, _SIZE) for ends in ((x0, x1), (y0, y1)))
            x, y = np.arange(left, right, dtype=np.float32) - x0, np.arange(top, bottom, dtype=np.float32)[:, None] - y0
            if length >= 1:
                along = np.clip((x * (x1 - x0) + y * (y1 - y0)) / length, 0, 1)
                x, y = x - along * (x1 - x0), y - along * (y1 - y0)
            window = maps[channel, top:bottom, left:right]
            np.maximum(window, min(confidence, other) * np.exp((x**2 + y**2) / (-2 * _SIGMA**2)), out=window)
    return volume


def finished(function: Callable, *arguments: object) -> Callable[[], object]:
    on_device = jax.device_put(arguments)
    return lambda: jax.block_until_ready(function(*on_device))


def time_drawing() -> None:
    print("volume", "NumPy ms", "hpejax ms", "speed-up", sep=" | ")
    keypoints = people(2)
    for kind, draw in _DRAW.items():
        np.testing.assert_allclose(np.moveaxis(draw(keypoints), -1, 1), windowed(keypoints, kind), atol=1e-4)
        times = race({"numpy": functools.partial(windowed, keypoints, kind), "ours": finished(draw, keypoints)}, 21)
        print(kind, *(f"{1000 * t:.2f}" for t in times.values()), f"{times['numpy'] / times['ours']:.1f}", sep=" | ")


def time_crowds() -> None:
    network = Recognizer(SlowOnly(halve_time=True), 60)
    volumes = {count: _DRAW["joints"](people(count)[None]) for count in (1, 2, 12)}
    variables, apply = jax.jit(network.init)(jax.random.key(0), volumes[1]), jax.jit(network.apply)
    drawing = race({count: finished(_DRAW["joints"], people(count)) for count in volumes}, 21)
    running = race({count: finished(apply, variables, volume) for count, volume in volumes.items()}, 7)
    print("people", "drawing ms", "SlowOnly ms", sep=" | ")
    for count in volumes:
        print(count, f"{1000 * drawing[count]:.1f}", f"{1000 * running[count]:.1f}", sep=" | ")


def time_convolutions() -> None:
    print("kernel, forward and backward", "native ms", "CPU form ms", sep=" | ")
    for shape, channels in (((3, 3, 3, 16, 16), 16), ((1, 3, 3, 32, 32), 32), ((3, 3, 3, 1, 54), 54)):
        x, kernel = np.ones((4, 16, 28, 28, channels), np.float32), np.ones(shape, np.float32)
        steps = {
            form: jax.jit(jax.grad(lambda x, kernel, form=form: (form(x, kernel, (1, 1, 1)) ** 2).sum(), (0, 1)))
            for form in (convolve_natively, convolve_on_cpu)
        }
        times = race({form: finished(step, x, kernel) for form, step in steps.items()}, 3)
        print(shape, *(f"{1000 * t:.1f}" for t in times.values()), sep=" | ")


def score_folds(name: str, folds: int) -> None:
    folder, rows = Path(_DATA.value) / "actions" / name, []
    clips, skeleton = f"{folder}/{name}.pkl", f"{folder}/meta.json"
    print(name, "top-1", "joints", "limbs", "with a keypoint dropped", "seconds", "GB", sep=" | ")
    for fold in range(1, folds + 1):
        data = {"train": clips, "skeleton": skeleton, "train_split": f"train{fold}", "eval_split": f"test{fold}"}
        with tempfile.TemporaryDirectory() as workdir:
            keys = [f"--config.data.{key}={value}" for key, value in data.items()]
            cost = run("launch", "--config=configs/posec3d.py", f"--workdir={workdir}", *keys)
            scores = json.loads((Path(workdir) / "results.json").read_text())
            damaged = hpejax.load(workdir).evaluate(clips, skeleton=skeleton, drop=1.0).scores["top1"]
        rows.append([scores["top1"], scores["joints_top1"], scores["limbs_top1"], damaged, *cost])
        print(fold, *(f"{x:.1f}" for x in rows[-1]), sep=" | ", flush=True)
    print("mean", *(f"{x:.1f}" for x in np.mean(rows, axis=0)), sep=" | ")


def main(_: list[str]) -> None:
    if _DATA.value:
        for name, folds in _FOLDS.items():
            score_folds(name, folds)
        return
    time_drawing()
    time_crowds()
    time_convolutions()


if __name__ == "__main__":
    app.run(main)
