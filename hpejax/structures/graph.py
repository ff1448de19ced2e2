"""A convolutional network as data: numbered tensors, and the layers between them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

Activation = Literal["none", "relu", "relu6"]
Kind = Literal[
    "conv", "depthwise", "max_pool", "add", "pad", "resize", "depth_to_space", "reshape", "concatenate", "sigmoid"
]


class Layer(NamedTuple):
    """One operation.

    Attributes:
        inputs, output: the tensors' numbers.
        shape: the output's, without the batch's axis.
        window, stride, same: for convolutions and pooling. `same` pads as TensorFlow's SAME does.
        margins: for `pad`, the zeros before and after each axis.
        axis: for `concatenate`.
    """

    kind: Kind
    inputs: tuple[int, ...] = ()
    output: int = 0
    shape: tuple[int, ...] = ()
    window: int = 1
    stride: int = 1
    same: bool = False
    activation: Activation = "none"
    margins: tuple[tuple[int, int], ...] = ()
    axis: int = 0


class Graph(NamedTuple):
    """Layers in an order in which they can run. `input_shape` has no batch axis."""

    input: int
    input_shape: tuple[int, ...]
    layers: tuple[Layer, ...]
    outputs: tuple[int, ...]

    @property
    def output_shapes(self) -> list[tuple[int, ...]]:
        shapes = {layer.output: layer.shape for layer in self.layers}
        return [shapes[tensor] for tensor in self.outputs]

    def pruned(self, outputs: Sequence[int]) -> Self:
        """With only these outputs, and the layers that they need."""
        needed = set(outputs)
        for layer in reversed(self.layers):
            if layer.output in needed:
                needed.update(layer.inputs)
        return self._replace(layers=tuple(x for x in self.layers if x.output in needed), outputs=tuple(outputs))
