"""ViTPose in the layout of Transformers: its weights, its crops, and keypoints from its heatmaps."""

import hashlib
import re
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Array, Float, PyTree

from hpejax import ops, skeletons
from hpejax.arrays import safe_divide
from hpejax.detection.estimator import Estimator, View
from hpejax.errors import reading, require
from hpejax.formats.archives import read_json
from hpejax.formats.weights import hub
from hpejax.models.backbones import dinov2_weights, standardized
from hpejax.models.vitpose import ViTPose
from hpejax.structures import Boxes

_SIZE = (256, 192)
_ASPECT = _SIZE[1] / _SIZE[0]
_MARGIN = 1.25
_BOX_FROM_JOINTS = 1.15  # A person's outline is so much larger than their joints' extent.
_MIN_JOINT_SCORE = 0.3
_USUAL_SCORE = 0.7  # Of the better half of a real person's joints. Half of it then counts as nobody.

# DARK (Zhang et al., 2020), with the settings of Transformers.
_BLUR = np.exp(-0.5 * (np.arange(-5, 6) / 0.8) ** 2)
_HEAT_RANGE = (0.001, 50)


class ViTPoseEstimator(Estimator):
    """Its regions are upright. Their edges pass through the centres of the outer pixels, and of the outer cells."""

    def crop(self, view: View) -> Float[Array, "256 192 3"]:
        rows, columns = (jnp.linspace(-0.5, 0.5, count) for count in _SIZE)
        points = ops.from_box(jnp.stack(jnp.meshgrid(columns, rows), axis=-1).reshape(-1, 2), jnp.asarray(view.region))
        is_outside = ((points < 0) | (points > view.picture.size - 1)).any(axis=-1, keepdims=True)
        return jnp.where(is_outside, 0, ops.sample(view.picture.pixels, points)).reshape(*_SIZE, 3)

    def in_crop(self, variables: PyTree, crop: Float[Array, "h w 3"], region: Float[Array, " 5"]) -> tuple[Array, ...]:
        heatmaps = jnp.moveaxis(jnp.asarray(self.module.apply(variables, standardized(crop)[None]))[0], -1, 0)
        cells = jax.vmap(_peak)(heatmaps)
        points = ops.from_box(cells / (np.array(heatmaps.shape[:0:-1]) - 1) - 0.5, region)
        scores = heatmaps.max(axis=(1, 2)).clip(0, 1)
        is_seen = (scores >= _MIN_JOINT_SCORE * scores.max())[:, None]
        lower = jnp.where(is_seen, points, jnp.inf).min(axis=0)
        upper = jnp.where(is_seen, points, -jnp.inf).max(axis=0)
        score = jnp.minimum(jnp.sort(scores)[len(scores) // 2 :].mean() / _USUAL_SCORE, 1)
        keypoints = jnp.concatenate([points, scores[:, None]], axis=-1)
        return keypoints, score, _region((lower + upper) / 2, _BOX_FROM_JOINTS * (upper - lower))

    def regions_of(self, box: Boxes) -> Float[np.ndarray, "1 5"]:
        return np.asarray(_region(box.center, box.size))[None]


def load(name: str) -> ViTPoseEstimator:
    """From a folder with `config.json` and `model.safetensors`, or by its OWNER/NAME on the hub."""
    with reading(name, "a ViTPose model"):
        config = read_json(hub.file_of(name, "config.json"))
        require(config.get("model_type") == "vitpose", "it is no ViTPose model of Transformers.")
        tensors = {key: np.asarray(tensor, np.float32) for key, tensor in hub.read_tensors(name).items()}
        backbone = config.get("backbone_config", {})
        width, _, _, patch = tensors["backbone.embeddings.patch_embeddings.projection.weight"].shape
        module = ViTPose(
            depth=sum(key.endswith("layernorm_before.weight") for key in tensors),
            width=width,
            heads=backbone.get("num_attention_heads", ViTPose.heads),
            patch=patch,
            epsilon=backbone.get("layer_norm_eps", ViTPose.epsilon),
            simple="head.deconv1.weight" not in tensors,
        )
        require(len(tensors["head.conv.weight"]) == module.joints, "only models of COCO's 17 joints are read.")
        variables = _variables(tensors, module)
    digest = hashlib.sha256(tensors["head.conv.weight"].tobytes()).hexdigest()
    return ViTPoseEstimator(module, variables, skeletons.load("coco17"), digest)


def _variables(tensors: Mapping[str, np.ndarray], module: ViTPose) -> PyTree:
    own = {key.removeprefix("backbone."): tensor for key, tensor in tensors.items()}
    for key in list(own):
        # In ViTPose+, an expert for each data set gives some of the channels. The first is COCO's.
        if match := re.fullmatch(r"(.*mlp)\.experts\.0\.(weight|bias)", key):
            shared = f"{match[1]}.fc2.{match[2]}"
            own[shared] = np.concatenate([own[shared], own[key]])
    arrays = dinov2_weights.convert_layers(own, module.depth, norms=("layernorm_before", "layernorm_after"))
    arrays |= {f"block{index}/gain{k}": np.ones(module.width, "f4") for index in range(module.depth) for k in (1, 2)}
    table = own["embeddings.position_embeddings"][0]
    arrays["positions"] = (table[1:] + table[0]).reshape(_SIZE[0] // module.patch, _SIZE[1] // module.patch, -1)
    arrays = {f"params/backbone/{path}": array for path, array in arrays.items()}
    places = {"weight": "params/{}/scale", "bias": "params/{}/bias"}
    places |= {"running_mean": "batch_stats/{}/mean", "running_var": "batch_stats/{}/var"}
    for key, tensor in tensors.items():
        part, layer, *_, kind = key.split(".")
        if part == "head" and tensor.ndim == 4:
            arrays[f"params/{layer}/kernel"] = tensor.transpose(2, 3, 1, 0)
        elif part == "head" and kind in places:
            arrays[places[kind].format(layer)] = tensor
    return traverse_util.unflatten_dict(arrays, sep="/")


def _region(center: Array | np.ndarray, size: Array | np.ndarray) -> Float[Array, " 5"]:
    height = _MARGIN * jnp.maximum(size[1], size[0] / _ASPECT)
    return jnp.array([*center, _ASPECT * height, height, 0])


def _peak(heatmap: Float[Array, "h w"]) -> Float[Array, " 2"]:
    """The x and y of the highest cell, moved by one Newton step on the logarithm of the blurred map."""
    row, column = jnp.unravel_index(heatmap.argmax(), heatmap.shape)
    radius = len(_BLUR) // 2
    padded = jnp.pad(heatmap, radius, "symmetric")
    blurred = jax.scipy.signal.convolve2d(padded, np.outer(_BLUR, _BLUR) / _BLUR.sum() ** 2, "valid")
    near = jnp.log(jax.lax.dynamic_slice(jnp.pad(blurred, 1, "edge"), (row, column), (3, 3)).clip(*_HEAT_RANGE))
    dx = (near[1, 2] - near[1, 0]) / 2
    dy = (near[2, 1] - near[0, 1]) / 2
    dxx = near[1, 2] - 2 * near[1, 1] + near[1, 0]
    dyy = near[2, 1] - 2 * near[1, 1] + near[0, 1]
    dxy = (near[2, 2] - 2 * near[1, 1] + near[0, 0] - dxx - dyy) / 2
    step = safe_divide(jnp.stack([dyy * dx - dxy * dy, dxx * dy - dxy * dx]), dxx * dyy - dxy**2)
    return jnp.stack([column, row]) - step
