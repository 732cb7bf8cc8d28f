"""A product of the last axes of a tensor with a weight."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from tf2jax._graph.ir import Node, Tensor
from tf2jax._passes.layers.arithmetic import applied
from tf2jax._passes.layers.graph import Graph
from tf2jax._passes.layers.matching import Match, Matches, pattern
from tf2jax._passes.layers.patterns import activations
from tf2jax._passes.layers.records import Dims, Weight


def product(graph: Graph, node: Node) -> tuple[Tensor, Weight, int] | None:
    """The data, the kernel as [*in, *out], and how many axes are summed over."""
    *operands, result = node.attrs["labels"]
    for side in (1, 0):
        x, kernel = node.inputs[1 - side], graph.weight(node.inputs[side])
        if kernel is None:
            continue
        data, sizes = operands[1 - side], dict(zip(operands[side], kernel.shape, strict=True))
        count = len([label for label in data if label not in result])
        batch, summed = data[: len(data) - count], data[len(data) - count :]
        features = result[len(batch) :]
        # A kernel may have been given axes of size 1 to stand beside the batch.
        own = [label for label in sizes if label not in batch or sizes[label] != 1]
        is_plain = len({*data}) == len(data) and len(sizes) == len(kernel.shape)
        if is_plain and count and features and result.startswith(batch):
            fits = graph.shape(x)[-count:] == tuple(map(sizes.get, summed))
            if fits and sorted(own) == sorted(summed + features):
                kernel = kernel.reshaped(*(sizes[label] for label in own))
                return x, kernel.transposed([own.index(a) for a in summed + features]), count
    return None


def fused_steps(graph: Graph, node: Node) -> tuple[Weight | None, dict[str, Any]] | None:
    """The bias and the activation of a fused product or convolution, if that is all it adds."""
    first, *rest = node.attrs["fused_ops"] or [b""]
    bias = graph.weight(node.inputs[2]) if first == b"BiasAdd" and len(rest) < 2 else None
    config = activations.fused(node, rest[0]) if rest else {}
    return (bias, config) if bias and config is not None else None


def _ends(graph: Graph, y: Tensor, count: int) -> Iterator[tuple[Tensor, Weight | None]]:
    """Each tensor that may end the layer, with its bias; the last first."""

    def biased(x: Tensor, count: int) -> tuple[Tensor, Weight | None]:
        rank = len(graph.shape(x))
        return applied(graph, "Add", x, range(max(rank - count, 0), rank))

    end, bias = biased(y, count)
    if reshape := graph.reader(end, "Reshape"):
        for axes in range(len(graph.shape(reshape.output)), 0, -1) if bias is None else ():
            if (found := biased(reshape.output, axes))[1]:
                yield found
        yield reshape.output, bias
    yield end, bias


def _splits(kernel: Weight, count: int) -> Iterator[tuple[Dims, Dims]]:
    """The features on either side: in the axes that are stored, if a reshape has merged some."""
    size, stored = math.prod(kernel.shape[:count]), kernel.stored_shape
    if all(step == "reshape" for step, _ in kernel.steps):
        for i in range(1, len(stored)):
            if math.prod(stored[:i]) == size:
                yield stored[:i], stored[i:]
    yield kernel.shape[:count], kernel.shape[count:]


@pattern("Einsum", "_FusedMatMul")
def dense(graph: Graph, node: Node) -> Matches:
    if (found := product(graph, node)) is None or getattr(graph.weight(found[0]), "key", None):
        return
    (data, kernel, count), config = found, {"activation": None}
    ends = list(_ends(graph, node.output, len(kernel.shape) - count))
    if node.op == "_FusedMatMul":
        steps = fused_steps(graph, node)
        ends, config = ([(node.output, steps[0])], config | steps[1]) if steps else ([], {})
    reshape = graph.producer(data, "Reshape")
    for y, bias in ends:
        for x in [*(reshape.inputs if reshape else ()), data]:
            for inner, outer in _splits(kernel, count):
                batch = graph.shape(x)[: -len(inner)]
                fits = graph.shape(x) == batch + inner and graph.shape(y) == batch + outer
                if fits and (bias is None or math.prod(bias.shape) == math.prod(outer)):
                    weights = {"kernel": kernel.reshaped(*inner, *outer)}
                    weights |= {"bias": bias.reshaped(*outer)} if bias else {}
                    sizes = {"in_features": inner, "out_features": outer}
                    yield Match("dense", x, y, weights, sizes | config)
