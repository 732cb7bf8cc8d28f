"""Running a large batch through convolutions a few examples at a time, to stay in a CPU's cache."""

from __future__ import annotations

import dataclasses
import math

import jax
import numpy as np

from tf2jax._eval import mixed_precision
from tf2jax._eval.bilinear import INPUT, WEIGHTS
from tf2jax._eval.registry import rule_of
from tf2jax._eval.specialize import type_of
from tf2jax._graph.ir import Function, Node, Tensor
from tf2jax._ops.control.chunks import IN_CHUNKS
from tf2jax._ops.nn.common import is_fixed
from tf2jax._ops.nn.cpu_convolution import CPU_CONVOLUTION
from tf2jax._ops.nn.pooling import CPU_POOL
from tf2jax._passes.rewriter import Rewriter, Stage, graph_pass

# XLA needs a few times the largest tensor as scratch, and above 32 MB glibc maps it anew each call.
_LARGE_TENSOR_BYTES = 10 << 20
_CHUNK_BYTES = 5 << 20
_CONVOLUTIONS = (CPU_CONVOLUTION, "Conv2D", "Conv3D", "DepthwiseConv2dNative")
# These keep the examples apart whenever they keep their number.
_ON_EACH_EXAMPLE = {*_CONVOLUTIONS, CPU_POOL, "AvgPool", "MaxPool", "BiasAdd", "FusedBatchNormV3"}
_ON_EACH_EXAMPLE |= {"ExpandDims", "Reshape", "Tile", "ResizeBilinear", "ResizeNearestNeighbor"}


def _bytes(graph: Rewriter, tensor: Tensor) -> int:
    """Of a float32 tensor of known size, and otherwise 0."""
    is_sized = graph.is_dense(tensor) and is_fixed(*graph.shape(tensor))
    return (
        4 * math.prod(graph.shape(tensor)) * (graph.type(tensor).dtype == np.float32)
        if is_sized
        else 0
    )


def _examples(node: Node) -> Tensor:
    """The operand that has them. A transposed convolution of ours takes its kernel first."""
    return node.inputs[node.attrs.get("part") == INPUT]


def _keeps_examples_apart(graph: Rewriter, node: Node, batched: set[Tensor]) -> bool:
    rank, given = len(graph.shape(node.output)), [x for x in node.inputs if x in batched]
    if rule_of(node).elementwise and not rule_of(node).parameters.wants_context:
        others = (graph.shape(x) for x in node.inputs if x not in batched)
        broadcasts = all(len(shape) < rank or shape[0] == 1 for shape in others)
        return broadcasts and all(len(graph.shape(x)) == rank for x in given)
    if node.op == "ConcatV2":
        return given == list(node.inputs[:-1]) and _spares_the_batch(graph, node.inputs[-1], rank)
    if (
        given != [_examples(node)]
        or node.attrs.get("is_training")
        or node.attrs.get("part") == WEIGHTS
    ):
        return False
    if node.op in ("Pad", "PadV2"):
        return (pads := graph.value(node.inputs[1])) is not None and not pads[0].any()
    if node.op in ("Max", "Mean", "Sum"):
        return _spares_the_batch(graph, node.inputs[1], len(graph.shape(given[0])))
    if node.op == "Transpose":
        return (order := graph.value(node.inputs[1])) is not None and order[0] == 0
    return node.op in _ON_EACH_EXAMPLE


def _spares_the_batch(graph: Rewriter, axes: Tensor, rank: int) -> bool:
    return (found := graph.value(axes)) is not None and bool(np.all(found % rank))


def _can_join(graph: Rewriter, node: Node, batched: set[Tensor], count: int) -> bool:
    outputs = graph.function.outputs_of(node)
    if not outputs or node.name in graph.function.effects or any(map(graph.is_read, outputs[1:])):
        return False
    is_plain = all(_bytes(graph, x) or graph.value(x) is not None for x in node.inputs)
    is_batch = _bytes(graph, node.output) > 0 and graph.shape(node.output)[:1] == (count,)
    return is_plain and is_batch and _keeps_examples_apart(graph, node, batched)


def _region(graph: Rewriter, start: Tensor, size: int | None = None) -> list[Node]:
    """The nodes that follow from `start` example by example, and gain by chunks of this size."""
    count, batched, nodes = graph.shape(start)[0], {start}, []
    # What reads the region from outside comes after it, and so cannot be read by it.
    late: set[str] = set()
    for node in graph.function.nodes:
        is_late = any(x.node in late for x in node.inputs)
        if not (is_late or batched.intersection(node.inputs)):
            continue
        joins = not is_late and _can_join(graph, node, batched, count)
        if joins and size and node.op in _CONVOLUTIONS:
            # Each chunk reads the kernel again.
            kernel = sum(_bytes(graph, x) for x in node.inputs if x not in batched)
            joins = kernel * count <= 4 * size * _bytes(graph, node.output)
        if joins:
            nodes.append(node)
            batched.add(node.output)
        else:
            late.add(node.name)
    return nodes


def _for_any_batch(graph: Rewriter, node: Node) -> list[Node]:
    if node.op != "Reshape":
        return [node]
    shape = np.array([-1, *graph.shape(node.output)[1:]], np.int32)
    const = Node(f"{node.name}:shape", "Const", attrs={"value": shape}, dtypes=(shape.dtype,))
    graph.types[const.output] = type_of(shape)
    return [const, node.replace(inputs=(node.inputs[0], const.output))]


def _with_region(graph: Rewriter, start: Tensor, region: list[Node], size: int) -> Function:
    function, inside = graph.function, {node.name for node in region}
    before: list[Node] = []
    after: list[Node] = []
    late = set(inside)
    for node in (node for node in function.nodes if node.name not in inside):
        # Effects keep their order.
        is_late = any(x.node in late for x in node.inputs)
        if is_late or (node.name in function.effects and not late.isdisjoint(function.effects)):
            late.add(node.name)
        (after if node.name in late else before).append(node)
    read = (x for node in region for x in node.inputs if x.node not in inside)
    args = tuple(dict.fromkeys((start, *read)))
    if not late.isdisjoint(x.node for x in args):
        return function
    wanted = (*(x for node in after for x in node.inputs), *function.results)
    results = tuple(dict.fromkeys(x for x in wanted if x.node in inside))
    nodes = tuple(new for node in region for new in _for_any_batch(graph, node))
    body = Function(f"{function.name}, by chunks", args, nodes, results)
    dtypes = tuple(np.dtype(graph.type(x).dtype) for x in results)
    attrs = {"f": body, "size": size}
    call = Node(f"{region[0].name}:chunks", IN_CHUNKS, args, attrs=attrs, dtypes=dtypes)
    renamed = {x: Tensor(call.name, port) for port, x in enumerate(results)}
    after = [node.replace(inputs=tuple(renamed.get(x, x) for x in node.inputs)) for node in after]
    return dataclasses.replace(
        function,
        nodes=(*before, call, *after),
        results=tuple(renamed.get(x, x) for x in function.results),
        types=graph.types | {new: graph.type(old) for old, new in renamed.items()},
    )


@graph_pass(Stage.SCHEDULE)
def large_batches(function: Function) -> Function:
    first = next((node for node in function.nodes if node.op in _CONVOLUTIONS), None)
    if first is None or mixed_precision.is_on():
        return function
    # With several devices the batch may be sharded, and a loop over it would gather it.
    if jax.default_backend() != "cpu" or jax.device_count() > 1:
        return function
    graph, start = Rewriter(function), _examples(first)
    if not _bytes(graph, start):
        return function
    largest = max((_bytes(graph, node.output) for node in _region(graph, start)), default=0)
    count = graph.shape(start)[0]
    size = max(1, _CHUNK_BYTES * count // max(largest, 1))
    if largest < _LARGE_TENSOR_BYTES or size >= count:
        return function
    region = _region(graph, start, size)
    return _with_region(graph, start, region, size) if region else function
