"""Heatmaps, event frames and the body model, beside the common forms in NumPy and PyTorch."""

import functools
import itertools
import tempfile
from collections.abc import Callable
from importlib import resources

import numpy as np
import smplfitter.pt
import torch

from benchmarks.speed.contest import DEVICE, Compiled, Contest, tensor
from hpejax import body, datasets, formats, ops, skeletons

_FRAMES = 48
_SIZE = 56
_SIGMA = 0.6
_LIMBS = skeletons.load("coco17").limbs
_SENSOR = (346, 260)
_BINS = 8
_SPAN = 10**6


def windowed(keypoints: np.ndarray, segments: tuple[tuple[int, int], ...]) -> np.ndarray:
    """As pyskl draws: a small window for each frame, person and channel."""
    volume = np.zeros((_FRAMES, len(segments), _SIZE, _SIZE), np.float32)
    for maps, frame in zip(volume, keypoints.tolist(), strict=True):
        for person, (channel, (start, end)) in itertools.product(frame, enumerate(segments)):
            x0, y0, confidence = person[start]
            x1, y1, other = person[end]
            if (length := (x1 - x0) ** 2 + (y1 - y0) ** 2) < 1:
                x1 = x0
                y1 = y0
                other = confidence
            left = max(int(min(x0, x1) - 3 * _SIGMA), 0)
            top = max(int(min(y0, y1) - 3 * _SIGMA), 0)
            right, bottom = (min(int(max(*ends) + 3 * _SIGMA) + 1, _SIZE) for ends in ((x0, x1), (y0, y1)))
            x = np.arange(left, right, dtype=np.float32) - x0
            y = np.arange(top, bottom, dtype=np.float32)[:, None] - y0
            if length >= 1:
                along = np.clip((x * (x1 - x0) + y * (y1 - y0)) / length, 0, 1)
                x = x - along * (x1 - x0)
                y = y - along * (y1 - y0)
            window = maps[channel, top:bottom, left:right]
            np.maximum(window, min(confidence, other) * np.exp((x**2 + y**2) / (-2 * _SIGMA**2)), out=window)
    return np.moveaxis(volume, 1, -1)


def heatmaps(draw: Callable, segments: tuple[tuple[int, int], ...], people: int) -> Contest:
    random = np.random.default_rng(0)
    points = random.uniform(18, 38, (_FRAMES, people, 1, 2)) + random.normal(0, 5, (_FRAMES, people, 17, 2))
    keypoints = np.concatenate([points, random.uniform(0.5, 1, (_FRAMES, people, 17, 1))], axis=-1, dtype=np.float32)
    ours = Compiled(functools.partial(draw, size=(_SIZE, _SIZE)), keypoints)
    return Contest(ours, functools.partial(windowed, keypoints, segments), "windowed NumPy")


def framing() -> Contest:
    """A million events, from NumPy arrays to a NumPy array."""
    random = np.random.default_rng(0)
    t, x, y, p = (random.integers(limit, size=10**6) for limit in (_SPAN, *_SENSOR, 2))
    events = formats.Events.checked(np.sort(t), x, y, p)

    def bincount() -> np.ndarray:
        cells = (events.y.astype(int) * _SENSOR[0] + events.x) * _BINS + events.t * _BINS // _SPAN
        return np.bincount(cells, 2.0 * events.on - 1, _SENSOR[0] * _SENSOR[1] * _BINS).reshape(*_SENSOR[::-1], _BINS)

    return Contest(lambda: datasets.Framing(_BINS, True).frame(events, 0, _SPAN, _SENSOR), bincount, "NumPy's bincount")


def smplx() -> Contest:
    """64 poses of the open body, which is given pose correctives as the licensed one has them."""
    random = np.random.default_rng(0)
    arrays = dict(np.load(resources.files("hpejax") / "shipped/bodies/open_smplx.npz"))
    arrays["posedirs"] = random.normal(0, 0.003, arrays["posedirs"].shape).astype(np.float32)
    inputs = [random.normal(0, 0.3, (64, size)).astype(np.float32) for size in (165, 10, 3)]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/SMPLX_NEUTRAL.npz", **arrays)
        np.save(f"{folder}/kid_template.npy", np.zeros_like(arrays["v_template"]))
        model = body.load(f"{folder}/SMPLX_NEUTRAL.npz")
        theirs = smplfitter.pt.BodyModel("smplx", model_root=folder, num_betas=10).to(DEVICE)

    def vertices(model: body.Body, pose: np.ndarray, shape: np.ndarray, translation: np.ndarray) -> np.ndarray:
        return body.forward(model, pose.reshape(-1, 55, 3), shape, translation=translation).vertices

    tensors = list(map(tensor, inputs))
    eager = torch.inference_mode()(lambda: theirs(*tensors)["vertices"])
    return Contest(Compiled(vertices, model, *inputs), eager, "smplfitter's PyTorch")


def contests() -> dict[str, Callable[[], Contest]]:
    joints = tuple((joint, joint) for joint in range(17))
    limbs = functools.partial(ops.limb_heatmaps, limbs=_LIMBS)
    return {
        "heatmaps of 2 people's joints": functools.partial(heatmaps, ops.joint_heatmaps, joints, 2),
        "heatmaps of 12 people's joints": functools.partial(heatmaps, ops.joint_heatmaps, joints, 12),
        "heatmaps of 2 people's limbs": functools.partial(heatmaps, limbs, _LIMBS, 2),
        "body model SMPL-X": smplx,
        "event framing": framing,
    }
