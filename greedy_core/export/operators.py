"""What each torch function is in ONNX.

An operator takes the graph, torch's result for the traced row, and the arguments that torch took. It gives the value
that stands for that result, which it may build from other torch functions.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper
from torch import Tensor

from .graph import Graph, Operand, element_type

Number = Tensor | float
Dims = int | list[int] | tuple[int, ...] | None

_END = 2**62  # of a slice that has none
_TAIL_DEGREE = 16  # of the polynomial for the Gaussian's tail: enough for float32


def _typed(graph: Graph, value: Number, dtype: torch.dtype) -> Operand:
    """The value in that type, since ONNX promotes nothing."""
    if not hasattr(value, "node"):
        return torch.as_tensor(value, dtype=dtype)
    assert isinstance(value, Tensor)
    return value if value.dtype == dtype else graph.add("Cast", value, to=element_type(dtype))


def _plain(operator: str, graph: Graph, result: Tensor, *operands: Number) -> str:
    """An operator whose operands have the type of its result."""
    return graph.add(operator, *(_typed(graph, operand, result.dtype) for operand in operands))


def _convolution(graph: Graph, result: Tensor, values: Tensor, kernel: Tensor, dilation: Sequence[int] = (1, 1)) -> str:
    return graph.add("Conv", values, _typed(graph, kernel, result.dtype), dilations=list(dilation))


def _pad(graph: Graph, result: Tensor, values: Tensor, margins: Sequence[int], **_: Any) -> str:
    """With zeros. torch lists both ends of each axis, from the last axis, and ONNX all beginnings and then all ends."""
    margins = [*margins, *[0] * (2 * values.ndim - len(margins))]
    return graph.add("Pad", values, [*margins[::2][::-1], *margins[1::2][::-1]])


def _comparison(operator: str, graph: Graph, result: Tensor, left: Tensor, right: Number) -> str:
    common = torch.promote_types(left.dtype, right.dtype) if isinstance(right, Tensor) else left.dtype
    return graph.add(operator, _typed(graph, left, common), _typed(graph, right, common))


def _reduction(
    operator: str, graph: Graph, result: Tensor, values: Tensor, dim: Dims = None, keepdim: bool = False
) -> str:
    axes = [] if dim is None else [np.atleast_1d(dim)]
    return graph.add(operator, _typed(graph, values, result.dtype), *axes, keepdims=int(keepdim))


def _along(operator: str, graph: Graph, result: Tensor, values: Tensor, dim: int) -> str:
    return graph.add(operator, values, axis=dim)


def _formula(formula: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """An operator that is written with others."""
    return lambda graph, result, *args, **kwargs: formula(*args, **kwargs)


def _cast(graph: Graph, result: Tensor, values: Tensor, *_: Any, **__: Any) -> Operand:
    return _typed(graph, values, result.dtype)


def _constant(graph: Graph, result: Tensor, *_: Any, **__: Any) -> Tensor:
    return result.as_subclass(Tensor)


def _zeros_like(graph: Graph, result: Tensor, values: Tensor) -> str:
    return graph.add("Expand", torch.zeros((), dtype=result.dtype), graph.add("Shape", values))


def _reshape(graph: Graph, result: Tensor, values: Tensor, *_: Any, **__: Any) -> str:
    return graph.add("Reshape", values, [-1, *result.shape[1:]])


def _index(graph: Graph, result: Tensor, values: Tensor, index: Any) -> Operand:
    found: Operand = values
    parts = index if isinstance(index, tuple) else (index,)
    axis = 0
    for part in parts:
        if part is Ellipsis:
            axis += values.ndim - sum(other is not None and other is not Ellipsis for other in parts)
        elif part is None:
            found = graph.add("Unsqueeze", found, [axis])
            axis += 1
        elif isinstance(part, slice):
            if part != slice(None):
                stop = _END if part.stop is None else part.stop
                found = graph.add("Slice", found, [part.start or 0], [stop], [axis], [part.step or 1])
            axis += 1
        else:
            found = graph.add("Gather", found, part, axis=axis)
            axis += part.ndim if isinstance(part, Tensor) else np.ndim(part)
    return found


def _split(graph: Graph, result: Sequence[Tensor], values: Tensor, sizes: Any, dim: int = 0) -> list[Operand]:
    """Rows are split only to save memory, and the one row that is traced makes one part."""
    if len(result) == 1:
        return [values]
    return graph.add_many("Split", values, [part.shape[dim] for part in result], axis=dim, results=len(result))


def _cat(graph: Graph, result: Tensor, parts: Sequence[Tensor], dim: int = 0) -> Operand:
    filled = [_typed(graph, part, result.dtype) for part in parts if part.shape[dim]]
    return filled[0] if len(filled) == 1 else graph.add("Concat", *filled, axis=dim)


def _flip(graph: Graph, result: Tensor, values: Tensor, dim: int) -> str:
    return graph.add("Slice", values, [-1], [-_END], [dim], [-1])


def _permute(graph: Graph, result: Tensor, values: Tensor, *order: int) -> str:
    return graph.add("Transpose", values, perm=order)


def _where(graph: Graph, result: Tensor, condition: Tensor, chosen: Number, other: Number) -> str:
    return graph.add("Where", condition, _typed(graph, chosen, result.dtype), _typed(graph, other, result.dtype))


def _clamp(
    graph: Graph, result: Tensor, values: Tensor, min: Number | None = None, max: Number | None = None
) -> Operand:
    found: Operand = values
    for operator, bound in (("Max", min), ("Min", max)):
        if bound is not None:
            found = graph.add(operator, found, _typed(graph, bound, result.dtype))
    return found


def _floor_divide(graph: Graph, result: Tensor, values: Tensor, divisor: Number) -> str:
    """ONNX rounds whole numbers towards zero, so they must not be negative."""
    quotient = _plain("Div", graph, result, values, divisor)
    return graph.add("Floor", quotient) if result.dtype.is_floating_point else quotient


def _argmax(graph: Graph, result: Tensor, values: Tensor, dim: int) -> str:
    return graph.add("ArgMax", values, axis=dim, keepdims=0)


def _topk(graph: Graph, result: Any, values: Tensor, count: int, largest: bool = True) -> list[str]:
    return graph.add_many("TopK", values, [count], largest=int(largest), results=2)


def _softshrink(graph: Graph, result: Tensor, values: Tensor, threshold: float) -> str:
    return graph.add("Shrink", values, lambd=float(threshold), bias=float(threshold))


def _average_pool(graph: Graph, result: Tensor, pictures: Tensor, window: Sequence[int], stride: int) -> str:
    return graph.add("AveragePool", pictures, kernel_shape=window, strides=[stride, stride])


def _adaptive_average_pool(pictures: Tensor, size: Sequence[int]) -> Tensor:
    """ONNX has no pools that overlap unevenly. Pooling is linear, so pooling the identity gives its matrix."""
    down = torch.nn.functional.adaptive_avg_pool1d(torch.eye(pictures.shape[2]), size[0])
    across = torch.nn.functional.adaptive_avg_pool1d(torch.eye(pictures.shape[3]), size[1])
    return down.T @ (pictures @ across)


def _linear(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return values @ weight.T if bias is None else values @ weight.T + bias


def _norm(values: Tensor, p: str = "fro", dim: Dims = None, keepdim: bool = False, **_: None) -> Tensor:
    assert p in ("fro", 2)
    return values.square().sum(dim=dim, keepdim=keepdim).sqrt()


def _cdist(graph: Graph, result: Tensor, rows: Tensor, others: Tensor, p: float = 2, **_: Any) -> Operand:
    if p == 2:
        centre = others.mean(dim=0)  # the product's rounding grows with the distance from the origin
        rows = rows - centre
        others = others - centre
        squares = rows.square().sum(dim=1, keepdim=True) + others.square().sum(dim=1)
        return (squares + rows @ (-2 * others.T)).clamp(min=0).sqrt()
    assert p == 1
    # A row at a time, since all the differences at once would take [rows, others, width] floats.
    nodes = [
        helper.make_node("Sub", ["/others", "/row"], ["/differences"]),
        helper.make_node("ReduceL1", ["/differences", "/last"], ["/distances"], keepdims=0),
    ]
    row = helper.make_tensor_value_info("/row", TensorProto.FLOAT, [rows.shape[1]])
    distances = helper.make_tensor_value_info("/distances", TensorProto.FLOAT, [len(others)])
    constants = [
        helper.make_tensor("/others", TensorProto.FLOAT, others.shape, others.numpy().tobytes(), raw=True),
        helper.make_tensor("/last", TensorProto.INT64, [1], [1]),
    ]
    body = helper.make_graph(nodes, "distances", [row], [distances], constants)
    return graph.add("Scan", rows, body=body, num_scan_inputs=1)


def _log_ndtr(values: Tensor) -> Tensor:
    """The log of the Gaussian's distribution function. ONNX has only `Erf`, which rounds the lower tail to nothing.

    So the tail beyond z is written as exp(−z²/2 + log t + q(t)), where t = 1 / (1 + z/3) and q is smooth.
    """

    def smooth_part(t: np.ndarray) -> np.ndarray:
        z = torch.from_numpy(3 / t - 3)
        return (torch.special.log_ndtr(-z) + z.square() / 2).numpy() - np.log(t)

    fitted = np.polynomial.Chebyshev.interpolate(smooth_part, _TAIL_DEGREE, domain=[0, 1])
    coefficients = fitted.convert(kind=np.polynomial.Polynomial).coef.tolist()
    z = values.double().abs()
    t = 1 / (1 + z / 3)
    smooth = coefficients.pop()
    for coefficient in reversed(coefficients):
        smooth = smooth * t + coefficient
    log_tail = smooth + t.log() - z.square() / 2
    return torch.where(values < 0, log_tail, (1 - log_tail.exp()).log()).float()


_PLAIN = {
    "abs": "Abs",
    "add": "Add",
    "and": "And",
    "cos": "Cos",
    "div": "Div",
    "exp": "Exp",
    "invert": "Not",
    "log": "Log",
    "matmul": "MatMul",
    "mul": "Mul",
    "neg": "Neg",
    "or": "Or",
    "reciprocal": "Reciprocal",
    "relu": "Relu",
    "round": "Round",
    "sigmoid": "Sigmoid",
    "sin": "Sin",
    "softplus": "Softplus",
    "sqrt": "Sqrt",
    "sub": "Sub",
}
_COMPARISONS = {"eq": "Equal", "ge": "GreaterOrEqual", "gt": "Greater", "le": "LessOrEqual", "lt": "Less"}
_REDUCTIONS = {
    "amax": "ReduceMax",
    "amin": "ReduceMin",
    "logsumexp": "ReduceLogSumExp",
    "mean": "ReduceMean",
    "sum": "ReduceSum",
}
_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "adaptive_avg_pool2d": _adaptive_average_pool,
    "addcmul": lambda base, left, right: base + left * right,
    "addmm": lambda base, left, right: base + left @ right,
    "all": lambda flags, *args, **kwargs: ~(~flags).any(*args, **kwargs),
    "any": lambda flags, *args, **kwargs: flags.float().sum(*args, **kwargs) > 0,
    "copy": lambda target, source: source.to(target.dtype),
    "lerp": lambda start, end, share: start + share * (end - start),
    "linear": _linear,
    "ne": lambda left, right: ~(left == right),
    "norm": _norm,
    "one_hot": lambda indices, classes: (indices[..., None] == torch.arange(classes)).long(),
    "rdiv": lambda values, dividend: values.reciprocal() * dividend,
    "remainder": lambda values, divisor: values - values // divisor * divisor,
    "rsqrt": lambda values: values.sqrt().reciprocal(),
    "rsub": lambda values, minuend: -values + minuend,
    "special_log_ndtr": _log_ndtr,
    "square": lambda values: values * values,
    "stack": lambda parts, dim: torch.cat([part.unsqueeze(dim) for part in parts], dim=dim),
}

OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: partial(_plain, operator) for name, operator in _PLAIN.items()},
    **{name: partial(_comparison, operator) for name, operator in _COMPARISONS.items()},
    **{name: partial(_reduction, operator) for name, operator in _REDUCTIONS.items()},
    **{name: _formula(formula) for name, formula in _FORMULAS.items()},
    **dict.fromkeys(["clone", "contiguous", "detach", "double", "float", "long", "to"], _cast),
    **dict.fromkeys(["flatten", "reshape", "unflatten", "unsqueeze", "view"], _reshape),
    **dict.fromkeys(["new_ones", "new_zeros"], _constant),
    "argmax": _argmax,
    "avg_pool2d": _average_pool,
    "cat": _cat,
    "cdist": _cdist,
    "clamp": _clamp,
    "conv2d": _convolution,
    "cumsum": lambda graph, result, values, dim: graph.add("CumSum", _typed(graph, values, result.dtype), dim),
    "flip": _flip,
    "floordiv": _floor_divide,
    "getitem": _index,
    "pad": _pad,
    "permute": _permute,
    "softmax": partial(_along, "Softmax"),
    "softshrink": _softshrink,
    "split": _split,
    "topk": _topk,
    "where": _where,
    "zeros_like": _zeros_like,
}
