"""The backbones with the same weights in both libraries: inference, and a step of SGD with momentum."""

import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
import torch
import transformers
from flax import linen, traverse_util

from benchmarks.speed import twins_3d
from benchmarks.speed.contest import DEVICE, Compiled, Contest, tensor
from hpejax.models import X3D, ResNet, SlowOnly, ViT
from hpejax.models.backbones import BackboneSpec, from_tensors

_RATE = 1e-4
_MOMENTUM = 0.9
_SCALE = 16 if DEVICE == "cuda" else 1  # A batch that keeps the device busy.


class Pair(NamedTuple):
    """`run` gives the twin's last features with channels last."""

    module: linen.Module
    variables: dict[str, Any]
    twin: torch.nn.Module
    run: Callable[[torch.Tensor], torch.Tensor]
    shape: tuple[int, ...]
    peer: str


def tensors_of(twin: torch.nn.Module) -> dict[str, np.ndarray]:
    """Each block's last normalisation is damped, as a trained network's is."""
    for name, weight in twin.named_parameters():
        weight.data *= 0.2 if name.endswith(("conv3.bn.weight", "2.normalization.weight")) else 1
    return {name: value.numpy().copy() for name, value in twin.state_dict().items()}


def over_volumes(module: linen.Module, make_twin: Callable[[], torch.nn.Module]) -> Pair:
    twin = make_twin()
    flat = {}
    for name, value in tensors_of(twin).items():
        *path, kind, leaf = name.split(".")
        if kind == "conv":
            flat["params", *path, "kernel"] = np.moveaxis(value, (0, 1), (-1, -2))
        elif leaf.startswith("running_"):
            flat["batch_stats", *path, kind, leaf.removeprefix("running_")] = value
        elif value.ndim:
            flat["params", *path, kind, leaf.replace("weight", "scale")] = value
    twin.to(DEVICE, memory_format=torch.channels_last_3d)
    variables = traverse_util.unflatten_dict(flat)
    shape = (2 * _SCALE, 48, 56, 56, 17)
    return Pair(module, variables, twin, lambda x: twin(x).movedim(1, -1), shape, "PyTorch twin")


def resnet() -> Pair:
    def as_in_timm(name: str) -> str:
        name = re.sub(r"encoder\.stages\.(\d)\.layers", lambda match: f"layer{int(match[1]) + 1}", name)
        name = name.replace("shortcut.convolution", "downsample.0").replace("shortcut.normalization", "downsample.1")
        name = name.replace("embedder.embedder", "layer.0")
        return re.sub(r"layer\.(\d)\.(\w+)", lambda m: f"{'conv' if m[2][0] == 'c' else 'bn'}{int(m[1]) + 1}", name)

    twin = transformers.ResNetModel(transformers.ResNetConfig())
    tensors = {as_in_timm(name): value for name, value in tensors_of(twin).items()}
    variables = from_tensors(BackboneSpec("resnet", 1.0, ResNet.blocks), tensors, (224, 224))[1]
    twin.to(DEVICE, memory_format=torch.channels_last)
    return Pair(
        ResNet(),
        variables,
        twin,
        lambda x: twin(x).last_hidden_state.movedim(1, -1),
        (8 * _SCALE, 224, 224, 3),
        "Transformers",
    )


def vit() -> Pair:
    twin = transformers.Dinov2Model(transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=224))
    tensors = transformers.core_model_loading.revert_weight_conversion(twin, twin.state_dict())
    tensors = {name: value.numpy().copy() for name, value in tensors.items()}
    variables = from_tensors(BackboneSpec("vit", 1.0, (ViT.depth,)), tensors, (224, 224))[1]
    twin.to(DEVICE)
    return Pair(
        ViT(),
        variables,
        twin,
        lambda x: twin(x).last_hidden_state[:, 1:].unflatten(1, (16, 16)),
        (8 * _SCALE, 224, 224, 3),
        "Transformers",
    )


def contest(make_pair: Callable[[], Pair], train: bool) -> Contest:
    torch.manual_seed(0)
    module, variables, twin, run, shape, peer = make_pair()
    inputs = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    theirs = tensor(inputs).movedim(-1, 1)
    twin.train(train)
    if not train:
        ours = Compiled(lambda variables, x: jax.tree.leaves(module.apply(variables, x, False))[-1], variables, inputs)
        return Contest(ours, torch.inference_mode()(lambda: run(theirs)), peer)

    optimizer = optax.sgd(_RATE, _MOMENTUM)
    their_optimizer = torch.optim.SGD(twin.parameters(), _RATE, _MOMENTUM, fused=True)

    def loss(params: Any, others: Any, x: jax.Array) -> tuple[jax.Array, Any]:
        maps, others = module.apply(others | {"params": params}, x, True, mutable=["batch_stats"])
        return ((jax.tree.leaves(maps)[-1][..., ::2] - 1) ** 2).mean(), others

    def step(state: tuple, x: jax.Array) -> tuple[tuple, jax.Array]:
        params, others, moments = state
        (value, others), gradients = jax.value_and_grad(loss, has_aux=True)(params, others, x)
        updates, moments = optimizer.update(gradients, moments)
        return (optax.apply_updates(params, updates), others, moments), value

    def their_step() -> torch.Tensor:
        value = (run(theirs)[..., ::2] - 1).square().mean()
        their_optimizer.zero_grad()
        value.backward()
        their_optimizer.step()
        return value

    params = variables.pop("params")
    return Contest(Compiled(step, (params, variables, optimizer.init(params)), inputs, stateful=True), their_step, peer)


def contests() -> dict[str, Callable[[], Contest]]:
    pairs = {
        "SlowOnly": functools.partial(over_volumes, SlowOnly(halve_time=True), twins_3d.slow_only),
        "X3D": functools.partial(over_volumes, X3D(), twins_3d.x3d),
        "ResNet-50": resnet,
        "ViT-S/14": vit,
    }
    return {
        f"{name} {job}": functools.partial(contest, make_pair, job == "train step")
        for name, make_pair in pairs.items()
        for job in ("train step", "inference")
    }
