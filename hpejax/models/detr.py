"""DETR, the detection transformer (Carion et al., 2020), for inference. Its layers have the names of Transformers."""

import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float

from hpejax.models.attention import attend
from hpejax.models.resnet import ResNet

_EPSILON = 1e-5
_TEMPERATURE = 10_000


class _Attention(nn.Module):
    heads: int

    @nn.compact
    def __call__(self, queries: Array, keys: Array, values: Array) -> Array:
        width = queries.shape[-1]
        q, k, v = (nn.Dense(width, name=f"{name}_proj")(x) for name, x in (("q", queries), ("k", keys), ("v", values)))
        return nn.Dense(width, name="out_proj")(attend(q, k, v, self.heads))


class _Layer(nn.Module):
    """One of the encoder; or, given its `memory` and that one's positions, of the decoder. Norms follow the sums."""

    heads: int
    hidden: int

    @nn.compact
    def __call__(self, x: Array, positions: Array, memory: tuple[Array, Array] | None = None) -> Array:
        def norm(y: Array, name: str) -> Array:
            return nn.LayerNorm(_EPSILON, name=f"{name}_layer_norm")(y)

        x = norm(x + _Attention(self.heads, name="self_attn")(x + positions, x + positions, x), "self_attn")
        if memory is not None:
            tokens, places = memory
            attended = _Attention(self.heads, name="encoder_attn")(x + positions, tokens + places, tokens)
            x = norm(x + attended, "encoder_attn")
        hidden = nn.relu(nn.Dense(self.hidden, name="fc1")(x))
        return norm(x + nn.Dense(x.shape[-1], name="fc2")(hidden), "final")


class Detr(nn.Module):
    """By default the one on ResNet-50 that was trained on COCO."""

    blocks: tuple[int, ...] = (3, 4, 6, 3)
    width: int = 256
    hidden: int = 2048
    depth: int = 6
    heads: int = 8
    queries: int = 100
    classes: int = 91

    @nn.compact
    def __call__(self, images: Float[Array, "B H W 3"]) -> tuple[Float[Array, "B Q K"], Float[Array, "B Q 4"]]:
        """Each query's logits, of which the last is for no object; and its box's centre and size, from 0 to 1.

        Args:
            images: standardised by ImageNet's statistics.
        """
        features = ResNet(self.blocks, name="backbone")(images, False)[-1]
        batch, rows, columns, _ = features.shape
        tokens = nn.Dense(self.width, name="input_projection")(features).reshape(batch, rows * columns, -1)
        places = jnp.asarray(_sine_positions(rows, columns, self.width))
        for index in range(self.depth):
            tokens = _Layer(self.heads, self.hidden, name=f"encoder{index}")(tokens, places)
        queries = self.param("queries", nn.initializers.normal(1.0), (self.queries, self.width))
        x = jnp.zeros((batch, *queries.shape))
        for index in range(self.depth):
            x = _Layer(self.heads, self.hidden, name=f"decoder{index}")(x, queries, (tokens, places))
        x = nn.LayerNorm(_EPSILON, name="layernorm")(x)
        logits = nn.Dense(self.classes + 1, name="class_labels_classifier")(x)
        for index in range(2):
            x = nn.relu(nn.Dense(self.width, name=f"bbox_predictor{index}")(x))
        return logits, nn.sigmoid(nn.Dense(4, name="bbox_predictor2")(x))


def _sine_positions(rows: int, columns: int, width: int) -> Float[np.ndarray, "rows*columns width"]:
    places = 2 * np.pi * (np.indices((rows, columns)).reshape(2, -1).T + 1) / (rows, columns)
    angles = places[..., None] / _TEMPERATURE ** (np.arange(width // 4) / (width // 4))
    return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(rows * columns, width).astype(np.float32)
