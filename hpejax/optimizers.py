"""Optimisers and learning-rate schedules, from a config's `optimizer` section."""

import functools
from typing import Any

import jax
import optax
from flax import traverse_util
from jaxtyping import PyTree
from ml_collections import ConfigDict

from hpejax.errors import UserError, require, suggestion
from hpejax.models.backbones import BackboneSpec, is_frozen

_SGD_MOMENTUM = 0.9
_MUON_UPDATE_RMS = 0.2  # About that of AdamW's updates, so that one learning rate suits both.
_WARMUP_DIVISOR = 20  # The warm-up takes 5% of the steps.
_START_DIVISOR = 25  # It starts from the peak over this, as is the default of one-cycle schedules.
_DROP_FACTOR = 0.1


def make_optimizer(config: ConfigDict, steps: int) -> optax.GradientTransformation:
    """The optimiser for a stage of `steps` steps.

    Keys of `config`:
        name: "adamw" applies decoupled weight decay to matrices; "adam", "adagrad", and "sgd" with momentum 0.9,
            add L2 decay to every gradient; "muon" orthogonalises the updates of kernels, and is Adam for the rest.
        learning_rate: the schedule's peak.
        weight_decay: the decay's coefficient.
        schedule: "one_cycle" rises over the first 5% of the stage and falls to 0; "cosine" only falls;
            "steps" divides the rate by 10 at each fraction of the stage in `drops`.
        clip_norm: the limit on the gradient's global norm; 0 for none.
    """
    rate = _schedule(config, steps)
    optimizers = {
        "adam": optax.chain(optax.add_decayed_weights(config.weight_decay), optax.adam(rate)),
        "adagrad": optax.chain(optax.add_decayed_weights(config.weight_decay), optax.adagrad(rate, 0.0)),
        "sgd": optax.chain(optax.add_decayed_weights(config.weight_decay), optax.sgd(rate, momentum=_SGD_MOMENTUM)),
        "muon": optax.contrib.muon(
            rate,
            weight_decay=config.weight_decay,
            consistent_rms=_MUON_UPDATE_RMS,
            muon_weight_dimension_numbers=_as_matrices,
        ),
        "adamw": optax.adamw(
            rate, weight_decay=config.weight_decay, mask=lambda tree: jax.tree.map(lambda x: x.ndim > 1, tree)
        ),
    }
    require(config.name in optimizers, f"No optimizer is named {config.name}. {suggestion(config.name, optimizers)}")
    clip = optax.clip_by_global_norm(config.clip_norm) if config.clip_norm else optax.identity()
    return optax.chain(clip, optimizers[config.name])


def make_tuning_optimizer(config: ConfigDict, backbone: BackboneSpec, steps: int) -> optax.GradientTransformation:
    """`config.optimizer` for a network's head. `config.backbone_optimizer` overrides keys for its `backbone`."""

    def part(path: tuple[Any, ...], _: jax.Array) -> str:
        if path[0] != "backbone":
            return "head"
        return "frozen" if is_frozen(backbone, path[1]) else "backbone"

    overrides = {key: value for key, value in config.backbone_optimizer.items() if value}
    parts = {
        "head": make_optimizer(config.optimizer, steps),
        "backbone": make_optimizer(ConfigDict(config.optimizer.to_dict() | overrides), steps),
        "frozen": optax.set_to_zero(),
    }
    return optax.partition(parts, functools.partial(traverse_util.path_aware_map, part))


def _as_matrices(params: PyTree) -> PyTree:
    """Each kernel as a matrix from all its inputs to its outputs."""
    return jax.tree.map(
        lambda x: optax.contrib.MuonDimensionNumbers(tuple(range(x.ndim - 1)), -1) if x.ndim > 1 else None, params
    )


def _schedule(config: ConfigDict, steps: int) -> optax.Schedule:
    peak = config.learning_rate
    require(peak > 0, f"A learning_rate must be positive, not {peak}.")
    if config.schedule == "one_cycle":
        warmup = steps // _WARMUP_DIVISOR
        rise = optax.linear_schedule(peak / _START_DIVISOR, peak, warmup)
        fall = optax.linear_schedule(peak, 0, steps - warmup)
        return optax.join_schedules([rise, fall], [warmup])
    if config.schedule == "cosine":
        return optax.cosine_decay_schedule(peak, steps)
    if config.schedule == "steps":
        return optax.piecewise_constant_schedule(peak, {round(drop * steps): _DROP_FACTOR for drop in config.drops})
    raise UserError(f"No schedule is named {config.schedule}. Choose from: one_cycle, cosine, steps.")
