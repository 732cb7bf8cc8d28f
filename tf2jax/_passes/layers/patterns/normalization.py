"""Batch, layer, group and RMS normalisation, as fused ops and as arithmetic."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

from tf2jax._graph.ir import Node, Tensor
from tf2jax._passes.layers import moments
from tf2jax._passes.layers.arithmetic import along, applied, polynomial, varying_axes
from tf2jax._passes.layers.graph import Graph
from tf2jax._passes.layers.matching import Match, Matches, pattern
from tf2jax._passes.layers.records import Dims, Weight


@dataclasses.dataclass(frozen=True)
class _Formula:
    """`y = (x - mean) * inverse * scale + bias`, in any order. The last three may be missing."""

    x: Tensor
    y: Tensor
    mean: Tensor | None = None
    scale: Tensor | None = None
    bias: Tensor | None = None


def _weight_beside(graph: Graph, node: Node | None, tensor: Tensor) -> Tensor | None:
    other = graph.other(node, tensor) if node else None
    return other if other and graph.weight(other) else None


def _folded(graph: Graph, x: Tensor, y: Tensor, factor: Tensor) -> Iterator[_Formula]:
    """For `y = x * factor`, if `bias - mean * factor` is added to it."""
    if (total := graph.reader(y, "Add", "Sub")) is None:
        return
    for product in graph.readers(factor, "Mul"):
        mean = graph.other(product, factor)
        mean = negated.inputs[0] if (negated := graph.producer(mean, "Neg")) else mean
        terms = polynomial(graph, total.output, (y, factor, mean))
        if terms.pop((y,), 0) == 1 and terms.pop(tuple(sorted((mean, factor))), 0) == -1:
            bias = next((factors[0] for factors in terms if factors), None)
            if terms == ({(bias,): 1} if bias else {}):
                yield _Formula(x, total.output, mean, bias=bias)


def _formulas(graph: Graph, root: Node) -> Iterator[_Formula]:
    """Around the root of the variance, or its inverse. They end before a later scale or bias."""
    factor, op, scale = root.output, "Mul" if root.op == "Rsqrt" else "Div", None
    first = graph.reader(factor, op)
    if first and (op == "Mul" or first.inputs[1] == factor):
        scale = _weight_beside(graph, first, factor)
        if scale or graph.fill(graph.other(first, factor)) == 1:
            factor, op = first.output, "Mul"
    while reshape := graph.reader(factor, "Reshape"):
        if varying_axes(graph, factor, 8) != varying_axes(graph, reshape.output, 8):
            return
        factor = reshape.output
    for product in graph.readers(factor, op):
        x, y = graph.other(product, factor), product.output
        found = list(_folded(graph, x, y, factor)) if op == "Mul" else []
        if op == "Mul" or product.inputs[1] == factor:
            difference = graph.producer(x, "Sub")
            found += [_Formula(difference.inputs[0], y, difference.inputs[1])] if difference else []
            yield from (dataclasses.replace(f, scale=scale) for f in [*found, _Formula(x, y)])


def _affine(
    graph: Graph, formula: _Formula, axes: Dims
) -> tuple[Tensor, dict[str, Weight | None]] | None:
    """The end of the layer, and its scale and bias along these axes."""
    y, shape, weights = formula.y, graph.shape(formula.x), dict[str, Weight | None]()
    for role, op, tensor in (("scale", "Mul", formula.scale), ("bias", "Add", formula.bias)):
        if tensor:
            weights[role] = along(graph, tensor, shape, axes)
        elif formula.bias is None:
            y, weights[role] = applied(graph, op, y, axes)
        if tensor and not weights[role]:
            return None
    return (y, weights) if graph.shape(y) == shape else None


def _feature_axes(graph: Graph, formula: _Formula, usual: Dims) -> Dims:
    """Those along which its first weight varies."""
    shape, after = graph.shape(formula.x), graph.reader(formula.y, "Mul", "Add")
    first = formula.scale or formula.bias or _weight_beside(graph, after, formula.y)
    if first is None or len(graph.shape(first)) > len(shape) or along(graph, first, shape, usual):
        return usual
    return varying_axes(graph, first, len(shape))


def _grouped(graph: Graph, formula: _Formula, axes: Dims, epsilon: float) -> Matches:
    """Between a reshape that splits the last axis in two, and one that undoes it."""
    before, shape = graph.producer(formula.x, "Reshape"), graph.shape(formula.x)
    rank = len(shape)
    if not (before and rank > 2 and axes == (*range(1, rank - 2), rank - 1)):
        return
    x, features = before.inputs[0], math.prod(shape[-2:])
    y, weights = _affine(graph, formula, (rank - 2, rank - 1)) or (None, {})
    after = y and graph.reader(y, "Reshape")
    if after and graph.shape(x) == graph.shape(after.output) == (*shape[:-2], features):
        weights = {role: weight and weight.reshaped(features) for role, weight in weights.items()}
        y = after.output
        if not any(weights.values()):
            y, weights = _affine(graph, _Formula(x, y), (rank - 2,)) or (y, {})
        yield Match("group_norm", x, y, weights, {"epsilon": epsilon, "groups": shape[-2]})


def _of_each_example(
    graph: Graph, formula: _Formula, kind: str, axes: Dims, epsilon: float
) -> Matches:
    shape = graph.shape(formula.x)
    if kind == "layer_norm":
        yield from _grouped(graph, formula, axes, epsilon)
    last = len(shape) - 1
    is_instance = kind == "layer_norm" and last > 2 and axes == tuple(range(1, last))
    features = _feature_axes(graph, formula, (last,) if is_instance else axes)
    config = {"epsilon": epsilon, "axes": axes, "feature_axes": features}
    if kind == "layer_norm" and axes == tuple(range(1, last)) and features == (last,):
        kind, config = "group_norm", {"epsilon": epsilon, "groups": shape[-1]}
    if found := _affine(graph, formula, features):
        yield Match(kind, formula.x, *found, config)


def _batch_config(epsilon: float, axis: int, **training: Any) -> dict[str, Any]:
    return {"epsilon": epsilon, "axis": axis, "training": bool(training), **training}


def _stored_statistics(
    graph: Graph, formula: _Formula, variance: Tensor, epsilon: float
) -> Matches:
    shape = graph.shape(formula.x)
    axes = varying_axes(graph, variance, len(shape)) or (len(shape) - 1,)
    if formula.mean and len(axes) == 1 and len(shape) > 1 and not graph.weight(formula.x):
        given = {"mean": formula.mean, "variance": variance}
        statistics = {role: along(graph, tensor, shape, axes) for role, tensor in given.items()}
        if all(statistics.values()) and (found := _affine(graph, formula, axes)):
            y, weights = found
            yield Match(
                "batch_norm", formula.x, y, weights | statistics, _batch_config(epsilon, *axes)
            )


def _in_training(
    graph: Graph, match: Match, mean: Tensor, variance: Tensor, *, is_unbiased: bool
) -> Match:
    """With the batch's statistics as outputs, and the moving ones that they go into."""
    updates = {"mean": moments.update(graph, mean), "variance": moments.update(graph, variance)}
    momenta = {update and round(update[1], 6) for update in updates.values()}
    momentum = momenta.pop() if len(momenta) == 1 else None
    moving = {role: x[0] for role, x in updates.items() if x and momentum is not None}
    config = {"training": True, "momentum": momentum, "unbiased_variance": is_unbiased}
    outputs: Any = {"y": match.outputs, "batch_mean": mean, "batch_variance": variance}
    weights = {**match.weights, **moving}
    return Match(match.kind, match.inputs, outputs, weights, {**match.config, **config})


@pattern("Rsqrt", "Sqrt")
def normalization(graph: Graph, node: Node) -> Matches:
    total = node.inputs[0]
    # Keras's `sqrt` first clips to what the sum is anyway.
    for op, limit in (("Maximum", 0), ("Minimum", math.inf)):
        total = next((a for a, b in graph.operands(total, op) if graph.fill(b) == limit), total)
    sums = graph.operands(total, "Add")
    for variance, epsilon in ((a, graph.fill(b)) for a, b in sums):
        for formula in _formulas(graph, node) if epsilon is not None else ():
            assert epsilon is not None
            x, rank = formula.x, len(graph.shape(formula.x))
            if graph.weight(variance):
                yield from _stored_statistics(graph, formula, variance, epsilon)
            elif formula.mean is None:
                if axes := moments.mean_square_axes(graph, variance, x):
                    yield from _of_each_example(graph, formula, "rms_norm", axes, epsilon)
            elif axes := moments.variance_axes(graph, variance, formula.mean, x):
                kept = tuple(axis for axis in range(rank) if axis not in axes)
                if axes[0] or len(kept) != 1:
                    yield from _of_each_example(graph, formula, "layer_norm", axes, epsilon)
                elif found := _affine(graph, formula, kept):
                    match = Match("batch_norm", x, *found, _batch_config(epsilon, *kept))
                    yield _in_training(graph, match, formula.mean, variance, is_unbiased=False)


def _fused_layer_norm(graph: Graph, node: Node, epsilon: float) -> Matches:
    """Keras 2 makes a channel of each example, and normalises that batch of one."""
    before, after = graph.producer(node.inputs[0], "Reshape"), graph.reader(node.output, "Reshape")
    is_bare = graph.is_all(node.inputs[1], 1) and graph.is_all(node.inputs[2], 0)
    if before and after and is_bare and node.attrs["data_format"] == b"NCHW":
        x, (one, examples, *_) = before.inputs[0], graph.shape(node.output)
        shape = graph.shape(x)
        for first in range(len(shape) - 1, 0, -1):
            if one == 1 and math.prod(shape[:first]) == examples:
                formula, axes = _Formula(x, after.output), tuple(range(first, len(shape)))
                # With axes of size 1, only the weights tell where the features start.
                features = _feature_axes(graph, formula, axes)
                if graph.shape(after.output) == shape and min(features, default=first) >= first:
                    yield from _of_each_example(graph, formula, "layer_norm", axes, epsilon)


@pattern(
    "FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", "BatchNormWithGlobalNormalization"
)
def fused_normalization(graph: Graph, node: Node) -> Matches:
    attrs, (x, *operands), y = node.attrs, node.inputs, node.output
    roles = ["scale", "bias", "mean", "variance"]
    if node.op == "BatchNormWithGlobalNormalization":
        roles = ["mean", "variance", "bias", "scale"][: 3 + attrs["scale_after_normalization"]]
    epsilon, is_training = (
        attrs.get("epsilon", attrs.get("variance_epsilon")),
        attrs.get("is_training"),
    )
    if is_training:
        yield from _fused_layer_norm(graph, node, epsilon)
    factor = attrs.get("exponential_avg_factor", 1)
    given = dict(zip(roles[: 2 if is_training and factor == 1 else 4], operands, strict=False))
    # Where a layer has no scale or no bias, the op still needs one.
    neutral = {"scale": 1, "bias": 0}
    weights = {
        role: graph.weight(tensor)
        for role, tensor in given.items()
        if not (role in neutral and graph.is_all(tensor, neutral[role]))
    }
    axis = 1 if attrs.get("data_format", b"").startswith(b"NC") else len(graph.shape(x)) - 1
    match = Match("batch_norm", x, y, weights, _batch_config(epsilon, axis))
    mean, variance = Tensor(node.name, 1), Tensor(node.name, 2)
    if not all(weights.values()):
        return
    if not is_training:
        yield match
    elif factor == 1:
        yield _in_training(graph, match, mean, variance, is_unbiased=True)
    else:
        config = _batch_config(epsilon, axis, momentum=round(1 - factor, 6), unbiased_variance=True)
        yield Match("batch_norm", x, {"y": y, "mean": mean, "variance": variance}, weights, config)
