"""What patterns ask about the sums, products and weights around a tensor."""

from __future__ import annotations

import collections
import math
from collections.abc import Collection, Sequence

import jax.numpy as jnp

from tf2jax._graph.ir import Tensor
from tf2jax._passes.layers.graph import Graph
from tf2jax._passes.layers.records import Dims, Weight

# From the factors of each term, sorted, to its coefficient.
Polynomial = dict[tuple[Tensor, ...], float]


def polynomial(
    graph: Graph, x: Tensor, atoms: Collection[Tensor] = (), depth: int = 4
) -> Polynomial:
    """The tensor multiplied out, down to `atoms`, to other ops, or to a depth."""
    if (number := graph.fill(x)) is not None:
        return {(): number} if number else {}
    node = graph.producer(x, "Add", "Sub", "Mul", "Neg")
    if node is None or x in atoms or not depth:
        return {(x,): 1.0}
    parts = [polynomial(graph, operand, atoms, depth - 1).items() for operand in node.inputs]
    if node.op == "Mul":
        terms = [(tuple(sorted(a + b)), m * n) for a, m in parts[0] for b, n in parts[1]]
    else:
        signs = {"Add": (1, 1), "Sub": (1, -1), "Neg": (-1,)}[node.op]
        terms = [(a, sign * m) for sign, part in zip(signs, parts, strict=True) for a, m in part]
    total: Polynomial = collections.defaultdict(float)
    for factors, coefficient in terms:
        total[factors] += coefficient
    return {factors: coefficient for factors, coefficient in total.items() if coefficient}


def unscaled(graph: Graph, y: Tensor) -> tuple[Tensor, float] | None:
    """The `x` and the number for which `y` is `x * number`, if one node makes it so."""
    node = graph.producer(y, "Mul", "Div")
    for x, other in graph.operands(y, "Mul", "Div"):
        number = graph.fill(other)
        if node and number and graph.shape(x) == graph.shape(y):
            if node.op == "Mul":
                return x, number
            return (x, 1 / number) if x == node.inputs[0] else None
    return None


def is_close(graph: Graph, like: Tensor, a: float, b: float) -> bool:
    """Whether two numbers differ only as rounding to a tensor's dtype makes them."""
    return math.isclose(a, b, rel_tol=precision(graph, like))


def precision(graph: Graph, like: Tensor) -> float:
    if not graph.is_float(like):
        return 0
    # Constants are often written with the digits of float32, whatever the dtype.
    return 4 * max(float(jnp.finfo(graph.type(like).dtype).eps), 1e-6)


def aligned(shape: Dims, rank: int) -> Dims:
    """As broadcasting sees it."""
    return (1,) * (rank - len(shape)) + shape


def varying_axes(graph: Graph, tensor: Tensor, rank: int) -> tuple[int, ...]:
    return tuple(i for i, size in enumerate(aligned(graph.shape(tensor), rank)) if size != 1)


def along(graph: Graph, tensor: Tensor, shape: Dims, axes: Sequence[int]) -> Weight | None:
    """A weight that broadcasts to `shape` with one number for each place along these axes."""
    wanted = tuple(size if axis in axes else 1 for axis, size in enumerate(shape))
    weight = graph.weight(tensor)
    fits = weight and aligned(weight.shape, len(shape)) == wanted
    return weight.reshaped(*(shape[axis] for axis in axes)) if weight and fits else None


def applied(graph: Graph, op: str, x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Weight | None]:
    """If all that happens to `x` is `Add` or `Mul` with such a weight: the result, and the weight.

    Otherwise `x` and None.
    """
    shape = graph.shape(x)
    if op == "Add" and tuple(axes) == (1,) and (node := graph.reader(x, "BiasAdd")):
        weight = graph.weight(node.inputs[1])
    elif node := graph.reader(x, op):
        weight = along(graph, graph.other(node, x), shape, axes)
    return (node.output, weight) if node and weight else (x, None)


def unreshaped(graph: Graph, x: Tensor) -> Tensor:
    while node := graph.producer(x, "Reshape"):
        x = node.inputs[0]
    return x


def columns(graph: Graph, x: Tensor) -> tuple[Tensor, int] | None:
    """If `x` is a part of another tensor's last axis: that tensor, and where the part starts."""
    if node := graph.producer(x, "Slice"):
        *others, (start, _) = node.attrs["bounds"][x.port]
        whole = graph.shape(node.inputs[0])[:-1]
        if graph.shape(x)[:-1] == whole and others == [(0, size) for size in whole]:
            return node.inputs[0], start
    return None
