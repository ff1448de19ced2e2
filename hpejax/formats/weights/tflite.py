"""TensorFlow Lite's `.tflite` files of convolutional networks, read as plain data. Nothing in them is run."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tflite

from hpejax.errors import require
from hpejax.structures.graph import Activation, Graph, Layer

_DTYPES = {tflite.TensorType.FLOAT32: "<f4", tflite.TensorType.FLOAT16: "<f2", tflite.TensorType.INT32: "<i4"}
_ACTIVATIONS: dict[int, Activation] = {
    tflite.ActivationFunctionType.NONE: "none",
    tflite.ActivationFunctionType.RELU: "relu",
    tflite.ActivationFunctionType.RELU6: "relu6",
}
_INDEX_VECTORS = {
    tflite.SparseIndexVector.Int32Vector: tflite.Int32Vector,
    tflite.SparseIndexVector.Uint16Vector: tflite.Uint16Vector,
    tflite.SparseIndexVector.Uint8Vector: tflite.Uint8Vector,
}
_MAX_VALUES = 2**26  # In one tensor. A damaged file could ask for terabytes.


def parse_graph(content: bytes) -> tuple[Graph, dict[str, np.ndarray]]:
    """A network with one image as its input, and its float32 parameters under the names that `models.GraphNet` uses."""
    require(tflite.Model.ModelBufferHasIdentifier(content, 0), "it is no TensorFlow Lite model.")
    model = tflite.Model.GetRootAs(content)
    source = model.Subgraphs(0)
    constants = dict(_constants(model, source))
    layers = []
    params = {}
    for operator in map(source.Operators, range(source.OperatorsLength())):
        kind = tflite.opcode2name(model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
        inputs = operator.InputsAsNumpy().tolist()
        output = operator.Outputs(0)
        if kind in ("DEQUANTIZE", "DENSIFY"):  # `_constants` has done both.
            constants[output] = constants[inputs[0]]
            continue
        given = [constants[tensor] for tensor in inputs if tensor in constants]
        layer = _layer(kind, operator, given)
        shape = tuple(source.Tensors(output).ShapeAsNumpy()[1:].tolist())
        computed = tuple(tensor for tensor in inputs if tensor not in constants)
        layers.append(layer._replace(inputs=computed, output=output, shape=shape))
        if "CONV" in kind:
            kernel, bias = given
            params[f"kernel{output}"] = np.moveaxis(kernel, 0, 2 if "DEPTHWISE" in kind else 3).astype(np.float32)
            params[f"bias{output}"] = bias.astype(np.float32)
    shape = tuple(source.Tensors(source.Inputs(0)).ShapeAsNumpy()[1:].tolist())
    return Graph(source.Inputs(0), shape, tuple(layers), tuple(source.OutputsAsNumpy().tolist())), params


def _layer(kind: str, operator: Any, constants: list[np.ndarray]) -> Layer:
    """Without its tensors."""

    def options(table: Any) -> Any:
        table.Init(operator.BuiltinOptions().Bytes, operator.BuiltinOptions().Pos)
        return table

    def windowed(name: Any, table: Any, window: int) -> Layer:
        activation = _ACTIVATIONS[table.FusedActivationFunction()]
        is_same = table.Padding() == tflite.Padding.SAME
        return Layer(name, window=window, stride=table.StrideH(), same=is_same, activation=activation)

    match kind:
        case "CONV_2D" | "DEPTHWISE_CONV_2D":
            is_plain = kind == "CONV_2D"
            table = options(tflite.Conv2DOptions() if is_plain else tflite.DepthwiseConv2DOptions())
            require(table.DilationHFactor() == 1, "it has dilated convolutions, which BlazePose has not.")
            return windowed("conv" if is_plain else "depthwise", table, constants[0].shape[1])
        case "MAX_POOL_2D":
            table = options(tflite.Pool2DOptions())
            return windowed("max_pool", table, table.FilterHeight())
        case "ADD":
            return Layer("add", activation=_ACTIVATIONS[options(tflite.AddOptions()).FusedActivationFunction()])
        case "PAD":
            return Layer("pad", margins=tuple((before, after) for before, after in constants[0].tolist()))
        case "RESIZE_BILINEAR":
            require(options(tflite.ResizeBilinearOptions()).HalfPixelCenters(), "it resizes as BlazePose does not.")
            return Layer("resize")
        case "CONCATENATION":
            return Layer("concatenate", axis=options(tflite.ConcatenationOptions()).Axis())
    simple: dict[str, Any] = {"DEPTH_TO_SPACE": "depth_to_space", "RESHAPE": "reshape", "LOGISTIC": "sigmoid"}
    require(kind in simple, f"it has the operator {kind}, which BlazePose has not.")
    return Layer(simple[kind])


def _constants(model: Any, source: Any) -> Iterator[tuple[int, np.ndarray]]:
    for number in range(source.TensorsLength()):
        tensor = source.Tensors(number)
        buffer = model.Buffers(tensor.Buffer())
        if not buffer.DataLength():
            continue
        require(tensor.Type() in _DTYPES, "its weights are quantised to integers. Give a float16 or float32 model.")
        shape = [tensor.Shape(axis) for axis in range(tensor.ShapeLength())]
        require(np.prod(shape, dtype=float) <= _MAX_VALUES, f"it has a tensor of shape {shape}, which is too large.")
        values = buffer.DataAsNumpy().view(_DTYPES[tensor.Type()])
        yield number, _dense(values, shape, tensor.Sparsity()) if tensor.Sparsity() else values.reshape(shape)


def _dense(values: np.ndarray, shape: list[int], sparsity: Any) -> np.ndarray:
    """From compressed sparse rows, of which the last axis is the columns."""
    columns = sparsity.DimMetadata(len(shape) - 1)
    require(sparsity.DimMetadataLength() == len(shape), "its sparse weights are in blocks, as BlazePose's are not.")

    def vector(kind: int, table: Any) -> np.ndarray:
        reader = _INDEX_VECTORS[kind]()
        reader.Init(table.Bytes, table.Pos)
        return reader.ValuesAsNumpy().astype(int)

    counts = np.diff(vector(columns.ArraySegmentsType(), columns.ArraySegments()))
    dense = np.zeros((len(counts), shape[-1]), values.dtype)
    dense[np.arange(len(counts)).repeat(counts), vector(columns.ArrayIndicesType(), columns.ArrayIndices())] = values
    return dense.reshape(shape)
