"""Writes an ONNX graph whose linear layers are in float32 or int8."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper
from scipy.linalg import hadamard

from sightdb.detect.arrays import Float32s, Int8s

_OPSET, _IR_VERSION = 23, 10
_CONTRIBUTED = "com.microsoft"
_ZERO_POINT = np.uint8(128)
_ROTATED_TOGETHER = 16


def quantise_weights(weights: Float32s) -> tuple[Int8s, Float32s]:
    """Round (inputs, outputs) weights to int8, and return them with a scale for each output.

    Without VNNI, x86 adds the products of two adjacent inputs in a saturating int16. So that this cannot
    overflow, the scale also keeps the sum of each such pair of weights within 128. That costs less than half
    a bit, and every processor then computes the same integer sums.
    """
    pair_sums = np.add.reduceat(weights, np.arange(0, len(weights), 2))
    largest = np.maximum(np.abs(weights).max(axis=0), np.abs(pair_sums).max(axis=0))
    scales = (largest.clip(1e-12) / 127).astype(np.float32)  # Rounding adds at most 1 to a pair's sum.
    return np.rint(weights / scales).astype(np.int8), scales


def _block_rotation(width: int) -> Float32s:
    """Return the orthogonal matrix that mixes each block of adjacent channels before they are rounded.

    A transformer's few huge channels would leave the others hardly any levels. A Hadamard matrix spreads
    them out, and the weights are rotated to match.
    """
    size = math.gcd(width, _ROTATED_TOGETHER)
    matrix = hadamard(size) / size**0.5
    # Changes of sign keep a block's mean from gathering in one channel.
    return np.asarray(
        matrix * np.where(np.bitwise_count(np.arange(size)) // 2 % 2, -1, 1)[:, None], np.float32
    )


class Graph:
    """A graph under construction. A value is known by its name, and each method returns its result's.

    Tokens are float32 (count, width) rows, with the sequences of a batch one after another.
    """

    def __init__(self, read_weights: Callable[[str], Float32s], int8: bool) -> None:
        self.weights = read_weights
        self._int8 = int8
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._quantised: dict[str, tuple[str, str]] = {}

    def input(self, name: str, dtype: DTypeLike, dimensions: int) -> str:
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, element_type, [None] * dimensions))
        return name

    def constant(self, value: ArrayLike) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def op(self, op_type: str, *inputs: ArrayLike, **attributes: Any) -> str:
        """Add an operator. An input that is not a value's name becomes a constant."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output = f"{op_type}{len(self._nodes)}"
        self._nodes.append(helper.make_node(op_type, names, [output], output, **attributes))
        return output

    def linear(self, tokens: str, layer: str, exact: bool = False) -> str:
        """Apply the checkpoint's linear layer of that name. An `exact` one is never quantised."""
        product = self.matmul(tokens, self.weights(f"{layer}.weight").T, exact)
        return self.op("Add", product, self.weights(f"{layer}.bias"))

    def matmul(self, tokens: str, weights: Float32s, exact: bool = False) -> str:
        if exact or not self._int8:
            return self.op("MatMul", tokens, weights)
        rotation = _block_rotation(len(weights))
        if tokens not in self._quantised:
            rotated = self.op("MatMul", self.op("Reshape", tokens, [-1, len(rotation)]), rotation)
            self._quantised[tokens] = self._quantise(self.op("Reshape", rotated, [-1, len(weights)]))
        codes, steps = self._quantised[tokens]
        blocks = weights.reshape(-1, len(rotation), weights.shape[1])
        rounded, scales = quantise_weights((rotation.T @ blocks).reshape(weights.shape))
        return self.op(
            "MatMulIntegerToFloat", codes, rounded, steps, scales, _ZERO_POINT, domain=_CONTRIBUTED
        )

    def layer_norm(self, tokens: str, layer: str, epsilon: float) -> str:
        scale, bias = self.weights(f"{layer}.weight"), self.weights(f"{layer}.bias")
        return self.op("LayerNormalization", tokens, scale, bias, epsilon=epsilon)

    def gelu(self, tokens: str, variant: str) -> str:
        """Apply the activation that a transformers configuration calls `variant`."""
        if variant == "quick_gelu":
            return self.op("QuickGelu", tokens, alpha=1.702, domain=_CONTRIBUTED)
        if variant in ("gelu", "gelu_new", "gelu_pytorch_tanh"):
            return self.op("Gelu", tokens, approximate="none" if variant == "gelu" else "tanh")
        raise ValueError(f"its activation, {variant}, is not supported")

    def save(self, path: Path, outputs: Sequence[str]) -> None:
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self._nodes, path.stem, self._inputs, results, self._constants)
        opsets = [helper.make_opsetid("", _OPSET), helper.make_opsetid(_CONTRIBUTED, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        onnx.save_model(model, path, save_as_external_data=True, location=f"{path.stem}.weights")

    def _quantise(self, tokens: str) -> tuple[str, str]:
        """Round tokens to uint8. Return the codes and their (count, 1) steps.

        Each token has its own step. One for all would be set by a few huge tokens, and would make a result
        depend on the rest of its batch.
        """
        lowest, highest = self.op("ReduceMin", tokens, [1]), self.op("ReduceMax", tokens, [1])
        largest = self.op("Max", highest, self.op("Neg", lowest), np.float32(1e-9))
        steps = self.op("Div", largest, np.float32(127))
        flat_steps = self.op("Reshape", steps, [-1])
        zero_points = self.op("Expand", _ZERO_POINT, self.op("Shape", flat_steps))
        return self.op("QuantizeLinear", tokens, flat_steps, zero_points, axis=0), steps
