"""The FLOPs and bytes of TensorFlow's ops, from their shapes and attributes.

To cover another op, add a line to `_FORMULAS`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import zip_longest
from math import prod
from typing import Any

from ..ops import Shapes, Tensor, Work
from .model import (
    FROM_SHAPES,
    NOT_COUNTABLE,
    bytes_of,
    dimensions_of,
    inner_size,
    number_type,
    size_of,
)

ATTRIBUTE_FIELDS = ("attr.s", "attr.b", "attr.list.i")  # what `attributes_of` reads

# The parts of a type that do not change its arithmetic: `_MklNativeFusedConv2D` counts as `Conv2D`.
_FORM = re.compile(
    r"^(?:_Mkl(?:Native)?|Resource(?=Apply)|_)?(?:PadWith)?(?:Fused)?|(?:V[0-9]|WithBias)$"
)
_PRODUCT = re.compile("MatMul|Einsum|Conv")
_LONGEST_TYPE = 100  # characters


class OpCall:
    """An op's tensors and attributes. Asking for one that is not recorded raises `LookupError`."""

    def __init__(self, shapes: Shapes, attributes: Mapping[str, Any]) -> None:
        self.inputs, self.outputs = shapes.inputs or (), shapes.outputs or ()
        self.attributes = attributes

    def input(self, index: int) -> tuple[int, ...]:
        return dimensions_of(self.inputs[index])

    def output(self) -> tuple[int, ...]:
        return dimensions_of(self.outputs[0])

    def attribute(self, name: str, kind: type, default: Any = None) -> Any:
        value = self.attributes.get(name, default)
        if not isinstance(value, kind):
            raise LookupError(name)
        return value

    @property
    def is_channels_first(self) -> bool:
        return bool(self.attribute("data_format", str, "").startswith("NC"))

    def traffic(self, output_size: int | None = None, dtype: str | None = None) -> int | None:
        """The bytes of all inputs and outputs. The arguments describe an unrecorded output."""
        try:
            if self.outputs or output_size is None:
                return bytes_of([*self.inputs, self.outputs[0], *self.outputs[1:]])
            dtype = dtype or max(reversed(self.inputs), key=size_of).dtype
            return bytes_of([*self.inputs, Tensor(dtype, (output_size,))])
        except NOT_COUNTABLE:
            return None


Count = tuple[int, "int | None"]  # FLOPs and bytes
Formula = Callable[[OpCall], Count]


def work_of(op_type: str | None, shapes: Shapes, attributes: Mapping[str, Any]) -> Work | None:
    formula = _formula_for((op_type or "")[:_LONGEST_TYPE])
    if not formula:
        return None
    try:
        counts = formula(OpCall(shapes, attributes))
    except NOT_COUNTABLE:
        return None
    # The op computes in its first floating-point type, as integers mostly give sizes or axes.
    dtypes = [number_type(tensor.dtype) or "" for tensor in shapes.inputs or ()]
    dtype = next((name for name in dtypes if "float" in name), max(dtypes, default="")) or None
    return Work(*counts, FROM_SHAPES, None, dtype, bool(_PRODUCT.search(op_type or "")))


def has_formula(op_type: str) -> bool:
    return len(op_type) <= _LONGEST_TYPE and _formula_for(op_type) is not None


def attributes_of(values: Mapping[str, Any]) -> dict[str, Any]:
    """The texts, flags and lists of integers in a map of `AttrValue`."""
    found = {name: value.b for name, value in values.items() if value.b is not None}
    found.update((name, value.list.i) for name, value in values.items() if value.list)
    found.update((name, value.s.decode("latin-1")) for name, value in values.items() if value.s)
    return found


def _broadcast(*shapes: Sequence[int]) -> int:
    """The number of elements in the shape that these broadcast to."""
    columns = zip_longest(*map(reversed, shapes), fillvalue=1)
    return size_of(Tensor(None, tuple(max(sizes) if all(sizes) else 0 for sizes in columns)))


def _matrix_product(call: OpCall) -> Count:
    left, right = call.input(0), call.input(1)
    is_transposed = call.attributes.get("transpose_a", call.attributes.get("adj_x"))
    if call.outputs:
        inner = inner_size(left, call.output())
    elif is_transposed is not None:
        inner = left[-2 if is_transposed else -1]
    else:  # the operands must then have just one dimension in common
        (inner,) = set(left[-2:]) & set(right[-2:])
    rows, columns = (side[-2] * side[-1] // inner for side in (left, right))
    size = _broadcast(left[:-2], right[:-2]) * rows * columns
    return 2 * size * inner, call.traffic(size)


def _einsum(call: OpCall) -> Count:
    operands, result = call.attribute("equation", str).replace(" ", "").split("->")
    terms, batches, sizes = operands.split(","), [], dict[str, int]()
    for index, term in enumerate(terms):
        dimensions, (before, _, after) = call.input(index), term.partition("...")
        end = len(dimensions) - len(after)
        batches.append(dimensions[len(before) : end])
        sizes.update([*zip(before, dimensions), *zip(after, dimensions[end:])])
    size = _broadcast(*batches) * prod(sizes[label] for label in set(result) - {"."})
    if len(terms) == 1:
        return max(prod(call.input(0)) - size, 0), call.traffic(size)
    inner = prod(sizes[label] for label in set(terms[0]) & set(terms[1]) - {*result, "."})
    return 2 * size * inner, call.traffic(size)


def _slid_over(call: OpCall, window: Sequence[int], channels: int | None = None) -> Sequence[int]:
    """The output's dimensions, in no fixed order, when a window slides over the first input."""
    if call.outputs:
        return call.output()
    image = call.input(0)
    space = slice(2, None) if call.is_channels_first else slice(1, -1)
    strides = call.attribute("strides", tuple)[space]
    dilations = call.attribute("dilations", tuple, (1,) * len(image))[space]
    is_padded = {"SAME": True, "VALID": False}[call.attribute("padding", str)]
    sizes = [image[0], channels or image[1 if call.is_channels_first else -1]]
    for axis, size in enumerate(image[space]):
        reach = 0 if is_padded else (window[axis] - 1) * dilations[axis]
        sizes.append(-(-(size - reach) // strides[axis]))
    return dimensions_of(Tensor(None, tuple(sizes)))


def _convolution(gradient_of: str | None = None, channel_axes: int = 1) -> Formula:
    """A convolution and its two gradients do the same multiplications.

    The last `channel_axes` axes of the filter give the output's channels.
    """

    def count(call: OpCall) -> Count:
        weights = call.output() if gradient_of == "filter" else call.input(1)
        channels = prod(weights[-channel_axes:])
        result = call.input(2) if gradient_of else _slid_over(call, weights, channels)
        if not 3 <= len(weights) <= len(result):  # old oneDNN ops record their tensors as flat
            raise ValueError
        flops = 2 * prod(result) * prod(weights) // channels
        return flops, call.traffic(None if gradient_of else prod(result))

    return count


def _pool(call: OpCall) -> Count:
    window = dimensions_of(Tensor(None, call.attribute("ksize", tuple)))
    size = prod(_slid_over(call, window[2:] if call.is_channels_first else window[1:]))
    return prod(window) * size, call.traffic(size)


def _pool_gradient(for_window_element: int, for_window: int) -> Formula:
    """The arguments are the FLOPs for each element of a window, and for each whole window."""

    def count(call: OpCall) -> Count:
        window = size_of(Tensor(None, call.attribute("ksize", tuple)))
        return (for_window_element * window + for_window) * prod(call.input(1)), call.traffic()

    return count


def _element_wise(flops: int, dtype: str | None = None) -> Formula:
    """The inputs are broadcast. `dtype` is the output's, if that differs from theirs."""

    def count(call: OpCall) -> Count:
        others = map(call.input, range(1, len(call.inputs)))
        size = _broadcast(call.input(0), *others)
        return flops * size, call.traffic(size, dtype)

    return count


def _for_each_element(flops: int, keeps_size_and_dtype: bool = True) -> Formula:
    """The op does `flops` for each element of its first input."""

    def count(call: OpCall) -> Count:
        size = prod(call.input(0))
        return flops * size, call.traffic(size if keeps_size_and_dtype else None)

    return count


def _reduction(call: OpCall) -> Count:
    return max(prod(call.input(0)) - prod(call.output()), 0), call.traffic()


def _batch_norm(call: OpCall) -> Count:
    return _for_each_element(4 if call.attributes.get("is_training", True) else 2)(call)


def _update(gradient: int, flops: int, tensors_moved: int) -> Formula:
    """An op that updates a variable. Most variables are only handles, so its gradient counts."""

    def count(call: OpCall) -> Count:
        tensor = call.inputs[gradient]
        if tensor.dimensions is None:  # a variable of the old kind has the same shape
            tensor = call.inputs[0]
        return flops * size_of(tensor), tensors_moved * bytes_of([tensor])

    return count


def _movement(call: OpCall) -> Count:
    """Each element of the output is read once at most, and written once."""
    written = bytes_of([call.outputs[0]])
    return 0, written + min(written, bytes_of(call.inputs))


# Each key is a pattern for a type, less the parts in `_FORM`. The FLOPs for each element are
# tfprof's where it has a figure. The others are nominal: a function such as `exp` is one FLOP.
_FORMULAS: dict[str, Formula] = {
    "(Batch)?MatMul": _matrix_product,
    "Einsum": _einsum,
    "Conv([23]D)?": _convolution(),
    "Conv[23]DBackpropInput": _convolution("input"),
    "Conv[23]DBackpropFilter": _convolution("filter"),
    "DepthwiseConv2dNative": _convolution(channel_axes=2),
    "DepthwiseConv2dNativeBackpropInput": _convolution("input", channel_axes=2),
    "DepthwiseConv2dNativeBackpropFilter": _convolution("filter", channel_axes=2),
    "(Max|Avg)Pool(3D)?": _pool,
    "MaxPool(3D)?Grad": _pool_gradient(1, 1),
    "AvgPool(3D)?Grad": _pool_gradient(2, 0),
    "BatchNorm(Ex)?": _batch_norm,
    "BatchNormGrad(Ex)?": _for_each_element(11),
    "LayerNorm|InstanceNorm": _for_each_element(7),
    "(Log)?Softmax|(Sparse)?SoftmaxCrossEntropyWithLogits": _for_each_element(5),
    "L2Loss": _for_each_element(3, keeps_size_and_dtype=False),
    "Mean|Cast": _for_each_element(1, keeps_size_and_dtype=False),
    "Sum|Prod|Max|Min|All|Any|ArgMax|ArgMin|BiasAddGrad": _reduction,
    "AddN": lambda call: _for_each_element(len(call.inputs) - 1)(call),
    "BiasAdd|Cumsum": _for_each_element(1),
    "Add|Sub|Mul(NoNan)?|(Real|Floor)?Div(NoNan)?|FloorMod|Pow|Maximum|Minimum": _element_wise(1),
    "Neg|Abs|Sign|Square|Sqrt|Reciprocal|Floor|Ceil|Round|Select": _element_wise(1),
    "Exp|Expm1|Log|Log1p|Sin|Cos|Tanh|Sigmoid|Erfc?": _element_wise(1),
    "(Leaky)?Relu6?(Grad)?|[ES]e?lu(Grad)?": _element_wise(1),
    "Rsqrt|SquaredDifference|ClipByValue|SqrtGrad": _element_wise(2),
    "(Tanh|Sigmoid|Reciprocal)Grad|Softplus(Grad)?": _element_wise(3),
    "RsqrtGrad": _element_wise(4),
    "(Less|Greater)(Equal)?|(Not)?Equal|Logical(And|Or|Not)|IsFinite": _element_wise(1, "bool"),
    "Assign(Add|Sub)(VariableOp)?": _update(gradient=1, flops=1, tensors_moved=3),
    "ApplyGradientDescent": _update(gradient=2, flops=2, tensors_moved=3),
    "Apply(Keras)?Momentum": _update(gradient=3, flops=4, tensors_moved=5),
    "ApplyAdam": _update(gradient=9, flops=12, tensors_moved=7),
    "Transpose|Reverse": _for_each_element(0),
    "Concat|Pack|Pad|Tile|Gather": _movement,
}


@lru_cache(maxsize=1024)
def _formula_for(op_type: str) -> Formula | None:
    plain = _FORM.sub("", op_type)
    return next((found for key, found in _FORMULAS.items() if re.fullmatch(key, plain)), None)
