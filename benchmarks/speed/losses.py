"""Each loss with its gradient, beside eager PyTorch as research code writes it."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from benchmarks.speed.contest import Compiled, Contest, tensor
from hpejax import losses, skeletons

_LIMBS = skeletons.load("h36m17").limbs


def weighted(errors: Tensor, weights: Tensor) -> Tensor:
    return (errors * weights).sum(-1) / weights.sum(-1)


def bone_length_error(poses: Tensor, lengths: Tensor) -> Tensor:
    starts, ends = zip(*_LIMBS, strict=True)
    measured = (poses[..., ends, :] - poses[..., starts, :]).norm(dim=-1)
    return ((measured / measured.mean(-1, keepdim=True) - lengths / lengths.mean()) ** 2).mean(-1)


def unit_rms(points: Tensor, confidence: Tensor) -> Tensor:
    present = (confidence > 0)[..., None]
    points = points * present
    return points * (points.square().sum((-2, -1), keepdim=True) / (2 * present.sum(-2, keepdim=True))).rsqrt()


def reprojection(poses: Tensor, keypoints: Tensor, confidence: Tensor) -> Tensor:
    difference = unit_rms(poses[..., :2], confidence) - unit_rms(keypoints, confidence)
    return (confidence[..., None] * difference.abs()).mean((-2, -1))


def view_mixed(poses: Tensor, rotations: Tensor, keypoints: Tensor, confidence: Tensor) -> Tensor:
    seen = torch.einsum("btac,bsjc->bstja", rotations[..., :2, :], poses)
    return reprojection(seen, keypoints[:, None], confidence[:, None])


def camera_mixed(poses: Tensor, rotations: Tensor, others: Tensor, keypoints: Tensor, confidence: Tensor) -> Tensor:
    return view_mixed(poses @ (others.mT @ rotations).mT, others, keypoints, confidence)


def geodesic(predicted: Tensor, target: Tensor) -> Tensor:
    """From the sine too: the common arccos alone has another gradient off the rotations."""
    sine = torch.linalg.cross(target, predicted).sum(-2).norm(dim=-1) / 2
    return torch.atan2(sine, ((predicted * target).sum((-2, -1)) - 1) / 2)


def charbonnier(x: Tensor) -> Tensor:
    return (x.square() + 1e-6) ** 0.45


def sample(images: Tensor, points: Tensor) -> Tensor:
    grid = points * (2 / (points.new_tensor(images.shape[2:0:-1]) - 1)) - 1
    return functional.grid_sample(images.movedim(-1, 1), grid, padding_mode="border", align_corners=True).movedim(1, -1)


def photometric(flow: Tensor, earlier: Tensor, later: Tensor) -> Tensor:
    axes = (torch.arange(side, device=flow.device) for side in flow.shape[2:0:-1])
    return charbonnier(earlier - sample(later, torch.stack(torch.meshgrid(*axes, indexing="xy"), -1) + flow)).mean(-1)


def smoothness(flow: Tensor) -> Tensor:
    diagonals = flow[:, 1:, 1:] - flow[:, :-1, :-1], flow[:, 1:, :-1] - flow[:, :-1, 1:]
    return sum(charbonnier(step).mean((1, 2, 3)) for step in (flow.diff(dim=2), flow.diff(dim=1), *diagonals)) / 4


def flow_coherence(motion: Tensor, flow: Tensor, points: Tensor) -> Tensor:
    seen = sample(flow, points[:, None])[:, 0]
    length = seen.norm(dim=-1)
    cosine = (seen * motion).sum(-1) / (length * (motion.square().sum(-1) + 1e-6).sqrt())
    return ((1 - cosine) * (length > 4)).mean(-1)


def matched_cost(cost: Tensor, present: Tensor) -> Tensor:
    """As DETR does it: SciPy on the host, for one example after another."""
    on_host = zip(cost.detach().cpu().numpy(), present.cpu().numpy(), strict=True)
    pairs = [linear_sum_assignment(matrix[:, : own.sum()]) for matrix, own in on_host]
    rows = np.repeat(np.arange(len(pairs)), [len(queries) for queries, _ in pairs])
    return cost[rows, *np.hstack(pairs)].sum()


def our_matched_cost(cost: jax.Array, present: jax.Array) -> jax.Array:
    queries = losses.bipartite_match(cost, present)
    return jnp.sum(jnp.take_along_axis(cost, queries[:, None], axis=1)[:, 0], where=queries >= 0)


def contest(ours: Callable, theirs: Callable, learnt: int, *arrays: np.ndarray) -> Contest:
    """The mean loss, and its gradient by the first so many arrays."""
    arrays = tuple(array if array.dtype == bool else array.astype(np.float32) for array in arrays)
    tensors = [tensor(array).requires_grad_(index < learnt) for index, array in enumerate(arrays)]

    def eager() -> tuple[Tensor, Any]:
        loss = theirs(*tensors).mean()
        return loss, torch.autograd.grad(loss, tensors[:learnt])

    return Contest(Compiled(jax.value_and_grad(lambda *x: ours(*x).mean(), range(learnt)), *arrays), eager, "PyTorch")


def contests() -> dict[str, Callable[[], Contest]]:
    """At the sizes of the papers' batches, or of ours where those are larger."""
    random = np.random.default_rng(0)

    def normal(*shape: int) -> np.ndarray:
        return random.normal(size=shape)

    def uniform(*shape: int) -> np.ndarray:
        return random.uniform(0.1, 1, shape)

    def rotations(*shape: int) -> np.ndarray:
        return Rotation.random(np.prod(shape), random).as_matrix().reshape(*shape, 3, 3)

    joints = normal(512, 17, 3), normal(512, 17, 3), uniform(512, 17)
    poses = normal(128, 4, 17, 3)
    cameras = rotations(128, 4)
    seen = (normal(128, 4, 17, 2), uniform(128, 4, 17))
    rotation_pair = (rotations(8, 8, 24), rotations(8, 8, 24))
    flow = np.round(3 * normal(8, 256, 256, 2))
    flow += 0.9 * uniform(*flow.shape)  # At whole pixels the gradient jumps, and rounding would decide the side.
    cases = {
        "joint_distance": (lambda p, t, w: weighted((p - t).norm(dim=-1), w), 1, *joints),
        "joint_squared_distance": (lambda p, t, w: weighted((p - t).square().sum(-1), w), 1, *joints),
        "joint_l1": (lambda p, t, w: weighted((p - t).abs().sum(-1), w), 1, *joints),
        "residual_log_likelihood": (
            lambda errors, scale, w: weighted(((2 * scale).log() + errors.abs() / scale).sum(-1), w),
            2,
            *(normal(512, 17, 2), uniform(512, 17, 2), joints[2]),
        ),
        "bone_length_error": (bone_length_error, 1, joints[0], uniform(len(_LIMBS))),
        "reprojection": (reprojection, 1, poses, *seen),
        "view_mixed_reprojection": (view_mixed, 2, poses, cameras, *seen),
        "camera_mixed_reprojection": (camera_mixed, 3, poses, cameras, rotations(128, 4), *seen),
        "so3_geodesic": (geodesic, 1, *rotation_pair),
        "so3_geodesic_squared": (lambda p, t: geodesic(p, t).square(), 1, *rotation_pair),
        "charbonnier": (charbonnier, 1, flow),
        "photometric": (photometric, 1, flow, *(scale * uniform(8, 256, 256, 1) for scale in (-255, 255))),
        "smoothness": (smoothness, 1, flow),
        "flow_coherence": (flow_coherence, 1, normal(8, 6890, 2), flow, 255 * uniform(8, 6890, 2)),
        "bipartite_match": (matched_cost, 1, uniform(8, 100, 10), np.arange(10) < random.integers(1, 11, (8, 1))),
    }
    adapted = {
        "bone_length_error": functools.partial(losses.bone_length_error, limbs=_LIMBS),
        "flow_coherence": lambda motion, flow, points: losses.flow_coherence(flow, points, motion),
        "bipartite_match": our_matched_cost,
    } | {name: lambda a, b, w, name=name: getattr(losses, name)(a, b, weights=w) for name in list(cases)[:4]}
    assert set(cases) == set(losses.__all__)
    return {
        f"loss {name}": functools.partial(contest, adapted.get(name, getattr(losses, name)), *case)
        for name, case in cases.items()
    }
