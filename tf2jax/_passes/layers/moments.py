"""The ways in which graphs spell a mean, a variance and a moving average."""

from __future__ import annotations

import math

from tf2jax._graph.ir import Tensor
from tf2jax._passes.layers.arithmetic import aligned, is_close, polynomial, unreshaped
from tf2jax._passes.layers.graph import Graph
from tf2jax._passes.layers.records import Dims, Weight

_ASSIGNING = ("Assign", "AssignSub", "AssignVariableOp", "AssignSubVariableOp")
_NO_MEAN = Tensor(""), ()


def _mean(graph: Graph, mean: Tensor, like: Tensor | None = None) -> tuple[Tensor, Dims]:
    """Of what and over which axes, if it is a mean that broadcasts back to its place.

    It need not if it has the shape of `like`, whose own place the caller checks.
    """
    node, count = graph.producer(unreshaped(graph, mean)), None
    if node and node.op in ("Div", "DivNoNan"):
        count, node = node.inputs[1], graph.producer(unreshaped(graph, node.inputs[0]))
    if node is None or node.op != ("Sum" if count else "Mean"):
        return _NO_MEAN
    x, axes = node.inputs[0], node.attrs["axes"]
    shape = graph.shape(x)
    if count and not _is_count(graph, count, math.prod(shape[axis] for axis in axes)):
        return _NO_MEAN
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    fits = (
        graph.shape(mean) == graph.shape(like)
        if like
        else aligned(graph.shape(mean), len(shape)) == kept
    )
    return (x, axes) if fits else _NO_MEAN


def _is_count(graph: Graph, tensor: Tensor, count: int) -> bool:
    """Keras 2 sums a mask of ones for it."""
    node = graph.producer(tensor, "Sum")
    if node and graph.fill(node.inputs[0]) == 1:
        return math.prod(graph.shape(node.inputs[0])[i] for i in node.attrs["axes"]) == count
    return graph.is_all(tensor, count)


def _root(graph: Graph, square: Tensor) -> tuple[Tensor, ...]:
    """The tensor that is squared, or the two whose difference is."""
    node = graph.producer(square, "Square", "SquaredDifference", "Mul", "Pow")
    if node is None or node.op in ("Square", "SquaredDifference"):
        return node.inputs if node else ()
    is_square = (
        node.inputs[1] == node.inputs[0] if node.op == "Mul" else graph.fill(node.inputs[1]) == 2
    )
    return node.inputs[:1] if is_square else ()


def mean_square_axes(graph: Graph, tensor: Tensor, x: Tensor) -> Dims:
    """The axes over which a tensor is the mean of `x * x`, or none."""
    square, axes = _mean(graph, tensor)
    return axes if _root(graph, square) == (x,) else ()


def _is_centred(graph: Graph, root: tuple[Tensor, ...], x: Tensor, axes: Dims) -> bool:
    """Stopping this mean's gradient changes no gradient of the variance."""
    if len(root) == 1 and (difference := graph.producer(root[0], "Sub")):
        root = difference.inputs
    if len(root) != 2 or x not in root:
        return False
    mean = root[root[0] == x]
    stop = graph.producer(mean, "StopGradient")
    return _mean(graph, stop.inputs[0] if stop else mean) == (x, axes)


def variance_axes(graph: Graph, variance: Tensor, mean: Tensor, x: Tensor) -> Dims:
    """The axes over which these are the moments of `x`, or none."""
    of, axes = _mean(graph, mean)
    rank = len(graph.shape(x))
    if of != x or aligned(graph.shape(variance), rank) != aligned(graph.shape(mean), rank):
        return ()
    inner = unreshaped(graph, variance)
    inner = next((a for a, b in graph.operands(inner, "Maximum") if graph.fill(b) == 0), inner)
    if (difference := graph.producer(inner, "Sub")) is None:
        square, same_axes = _mean(graph, variance)
        return (
            axes if same_axes == axes and _is_centred(graph, _root(graph, square), x, axes) else ()
        )
    # The mean of the square less the square of the mean, of `x` or of `x - mean`.
    square, same_axes = _mean(graph, difference.inputs[0], difference.output)
    root, first = _root(graph, square), _root(graph, difference.inputs[1])
    is_variance = len(root) == len(first) == 1 and _mean(graph, *first, difference.output) == (
        *root,
        same_axes,
    )
    is_of_x = root == (x,) or _is_centred(graph, root, x, axes)
    return axes if is_variance and same_axes == axes and is_of_x else ()


def update(graph: Graph, statistic: Tensor) -> tuple[Weight, float] | None:
    """The param that is moved towards a statistic of the batch, and the momentum."""
    reached = [statistic]
    for _ in range(4):
        reached += [n.output for x in reached for n in graph.readers(x, "Add", "Sub", "Mul")]
        reached = list(dict.fromkeys(reached))
    for tensor in reached:
        for node in graph.readers(tensor, *_ASSIGNING):
            key, sign = graph.type(node.inputs[0]).param, -1 if "Sub" in node.op else 1
            terms = polynomial(graph, tensor, [statistic])
            new = sign * terms.pop((statistic,), 0)
            if len(terms) == 1 and len(old := next(iter(terms))) == 1:
                weight, momentum = graph.weight(*old), (sign < 0) + sign * terms[old]
                if weight and weight.key == key and is_close(graph, tensor, momentum + new, 1):
                    return weight.reshaped(math.prod(weight.shape)), momentum
    return None
