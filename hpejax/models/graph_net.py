"""A network whose layers are given as data, as BlazePose's are."""

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from hpejax.models.convolution import convolve
from hpejax.structures.graph import Graph, Layer


class GraphNet(nn.Module):
    """Runs a `Graph`. Its parameters are named after the tensors that they give, as `kernel204` and `bias204`."""

    graph: Graph

    @nn.compact
    def __call__(self, images: Float[Array, "B H W C"]) -> list[Float[Array, "B ..."]]:
        tensors = {self.graph.input: images}
        for layer in self.graph.layers:
            y = self._run(layer, *(tensors[number] for number in layer.inputs))
            tensors[layer.output] = _activated(y, layer.activation)
        return [tensors[number] for number in self.graph.outputs]

    def _run(self, layer: Layer, x: Array, *others: Array) -> Array:
        shape = (len(x), *layer.shape)
        window = (layer.window, layer.window)
        strides = (layer.stride, layer.stride)
        match layer.kind:
            case "conv" | "depthwise":
                inputs = x.shape[-1] if layer.kind == "conv" else 1
                kernel_shape = (*window, inputs, shape[-1])
                kernel = self.param(f"kernel{layer.output}", nn.initializers.he_normal(), kernel_shape)
                bias = self.param(f"bias{layer.output}", nn.initializers.zeros, shape[-1:])
                padding = jax.lax.padtype_to_pads(x.shape[1:3], window, strides, "SAME" if layer.same else "VALID")
                return convolve(x, kernel, strides, tuple(padding)) + bias
            case "max_pool":
                return nn.max_pool(x, window, strides, "SAME" if layer.same else "VALID")
            case "add":
                return x + others[0]
            case "pad":
                return jnp.pad(x, layer.margins)
            case "resize":
                return jax.image.resize(x, shape, "bilinear", antialias=False)
            case "depth_to_space":
                block = shape[1] // x.shape[1]
                return x.reshape(*x.shape[:3], block, block, -1).swapaxes(2, 3).reshape(shape)
            case "reshape":
                return x.reshape(shape)
            case "concatenate":
                return jnp.concatenate([x, *others], axis=layer.axis)
            case "sigmoid":
                return nn.sigmoid(x)


def _activated(x: Array, activation: str) -> Array:
    # A CPU takes longer over `minimum` and `maximum`, which must pass NaN on.
    if activation == "relu6":
        x = jnp.where(x < 6, x, 6)
    return x if activation == "none" else jnp.where(x > 0, x, 0)
