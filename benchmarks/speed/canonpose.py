"""The published CanonPose, beside a twin that takes all views and all their pairs at once."""

import itertools
from collections.abc import Callable

import jax
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from benchmarks.speed.contest import DEVICE, Compiled, Contest, tensor
from benchmarks.speed.losses import camera_mixed, unit_rms, view_mixed
from benchmarks.steps import trials
from hpejax.ops.randomness import uniforms

_PEER = "vectorised PyTorch twin"


class CanonPoseTwin(nn.Module):
    def __init__(self, params: dict) -> None:
        super().__init__()

        def linear(weights: dict) -> nn.Linear:
            layer = nn.Linear(*weights["kernel"].shape, device=DEVICE)
            layer.load_state_dict({"weight": tensor(weights["kernel"]).T, "bias": tensor(weights["bias"])})
            return layer

        self.layers = nn.ModuleDict(
            {
                name: linear(part)
                if "kernel" in part
                else nn.ModuleList([linear(part["first"]), linear(part["second"])])
                for name, part in params.items()
            }
        )

    def blocks(self, x: Tensor, name: str) -> Tensor:
        for first, second in (layer for key, layer in self.layers.items() if key[:-2] == name):
            x = leaky_relu(x + leaky_relu(second(leaky_relu(first(x)))))
        return x

    def forward(self, keypoints: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The pose, the rotation and the normalised keypoints."""
        confidence = keypoints[..., 2]
        joints = keypoints.shape[-2]
        points = unit_rms(keypoints[..., :2] - keypoints[..., :1, :2], confidence)
        features = torch.cat([points.mT.flatten(-2) * (2 * joints) ** -0.5, confidence], -1)
        shared = self.blocks(self.layers["embed"](features), "shared")
        pose = self.layers["pose_head"](self.blocks(shared, "pose")).unflatten(-1, (3, joints)).mT
        axis_angle = self.layers["rotation_head"](self.blocks(shared, "rotation"))
        angle = axis_angle.norm(dim=-1)[..., None, None]
        identity = torch.eye(3, device=DEVICE)
        cross = torch.linalg.cross(identity.expand(*angle.shape[:-2], 3, 3), axis_angle[..., None, :] / angle)
        rotation = identity + angle.sin() * cross + (1 - angle.cos()) * cross @ cross
        return pose * (pose.square().sum((-2, -1), keepdim=True) / joints).rsqrt(), rotation, points


def setting() -> tuple:
    """One rig, and no missing root: the twin is spared those cases."""
    (trial,) = trials("canonpose:paper")
    layout, (batch,), stop_requested = trial.inputs()
    keypoints = trial.learner.stage.examples.arrays.keypoints
    keypoints = keypoints[keypoints[:, :, 0, 2].all(axis=1)]
    batch = batch._replace(keypoints=keypoints[: trial.batch_size], rig=0 * batch.rig)
    return trial, layout, batch, stop_requested, keypoints, CanonPoseTwin(trial.variables["lifter"]["params"])


def training() -> Contest:
    trial, layout, batch, stop_requested, _, twin = setting()
    advance = trial.learner.compile(layout)
    optimizer = torch.optim.Adam(twin.parameters(), 1e-4, fused=True)
    optimizer.param_groups[0]["weight_decay"] = 1e-5

    def ours(state: object, batch: object) -> tuple:
        state = advance(state, [batch], stop_requested)[0]
        return state, state.loss_sums["loss"]

    keys = (jax.random.fold_in(jax.random.fold_in(jax.random.key(0), 0), step) for step in range(2))
    shuffles = itertools.cycle([tensor(uniforms(key, (trial.batch_size,), (), (), (4,), ())[1]) for key in keys])
    keypoints = tensor(batch.keypoints)
    others = ~torch.eye(4, dtype=torch.bool, device=DEVICE)

    def theirs() -> Tensor:
        (pose, rotation, points) = twin(keypoints)
        order = next(shuffles).argsort()
        partner = order.roll(-1)[order.argsort()]
        views = view_mixed(pose, rotation, points, keypoints[..., 2])
        cameras = camera_mixed(pose, rotation, rotation[partner], points, keypoints[..., 2])
        loss = views.diagonal(dim1=1, dim2=2).mean() + 4 * (views + 0.4 * cameras)[:, others].mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss

    state = trial.learner.initial_state(layout, trial.variables)
    return Contest(Compiled(ours, state, batch, stateful=True), theirs, _PEER)


def inference() -> Contest:
    trial, *_, keypoints, twin = setting()
    views = np.resize(keypoints, (1024, *keypoints.shape[2:]))
    lift = trial.learner.stage.loss.networks.lift_once
    on_device = tensor(views)
    ours = Compiled(lambda variables, views: lift(variables, views)[:2], trial.variables, views)
    return Contest(ours, torch.inference_mode()(lambda: twin(on_device)[:2]), _PEER)


def contests() -> dict[str, Callable[[], Contest]]:
    return {"CanonPose train step": training, "CanonPose inference": inference}
