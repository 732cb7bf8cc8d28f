"""Dot-product attention, with its four projections if nothing else stands between them and it.

A layout says what each axis of a tensor holds: the batch `b`, the places of the queries `t` and of
the keys `s`, the heads `h`, and the depths of a key `d` and of a value `v`. It is followed through
reshapes, transposes and products, so any way of moving the heads around will do.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeGuard

from tf2jax._graph.ir import Node, Tensor
from tf2jax._passes.layers.arithmetic import columns, unscaled
from tf2jax._passes.layers.graph import Graph
from tf2jax._passes.layers.matching import Match, Matches, Stage, pattern
from tf2jax._passes.layers.records import Layer, Weight

# For each axis, the letters that it merges. Those of size 1 are left out.
Layout = tuple[str, ...]
Sizes = dict[str, Any]
# Nodes in running order, each with the input by which the way enters it.
Way = list[tuple[Node, Tensor]]

_MOVING = ("Reshape", "Transpose")
_MASKING = {
    "Add": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Div": "divide",
    "SelectV2": "where",
}
_LONGEST_WAY = 12
# How a query, a key, a value or the result may come; `f` merges the heads and the depth.
_SPELLINGS = {"btf": ("b", "t", "hd"), "bthd": tuple("bthd"), "bhtd": tuple("bhtd")}


def _size(axis: str, sizes: Sizes) -> Any:
    return math.prod(sizes[letter] for letter in axis)


def _layout(axes: Sequence[str], sizes: Sizes) -> Layout:
    return tuple("".join(letter for letter in axis if sizes[letter] != 1) for axis in axes)


def _moved(graph: Graph, layout: Layout | None, node: Node, sizes: Sizes) -> Layout | None:
    if layout is None or node.op not in _MOVING:
        return layout
    if node.op == "Transpose":
        return tuple(layout[axis] for axis in node.attrs["order"])
    rest, axes = "".join(layout), []
    for size in graph.shape(node.output):
        counts = (n for n in range(len(rest) + 1) if _size(rest[:n], sizes) == size)
        if (count := next(counts, None)) is None:
            return None
        axes.append(rest[:count])
        rest = rest[count:]
    return tuple(axes)


def _product(node: Node, operands: Sequence[Layout], summed: str) -> Layout | None:
    *labels, result = node.attrs["labels"]
    held: dict[str, str] = {}
    for label, axis in zip("".join(labels), itertools.chain(*operands), strict=True):
        if held.setdefault(label, axis) != axis:
            return None
    layout, letters = tuple(held[label] for label in result), "".join(held.values())
    is_summed = "".join(axis for label, axis in held.items() if label not in result) == summed
    return layout if is_summed and len({*letters}) == len(letters) else None


class _Operand(NamedTuple):
    tensor: Tensor
    spelling: str
    scale: float
    # As the product gets it.
    layout: Layout
    sizes: Sizes


def _operands(graph: Graph, x: Tensor, letters: str, known: Sizes) -> Iterator[_Operand]:
    """What an input of a product may be made of, from the furthest tensor back to itself.

    `letters` are those of its places and its depth. Either that depth or the heads are known.
    """
    starts, way = [(x, 1.0)], list[Node]()
    while (node := graph.producer(x)) and graph.reader(x) and node.name not in graph.layers:
        x, factor = (node.inputs[0], 1) if node.op in _MOVING else unscaled(graph, x) or (x, 0)
        if not factor:
            break
        starts.append((x, starts[-1][1] * factor))
        way.insert(0, node)
    for skipped, (x, scale) in enumerate(reversed(starts)):
        for spelling, axes in _SPELLINGS.items():
            axes = tuple(axis.translate(str.maketrans("td", letters)) for axis in axes)
            shape, sizes = graph.shape(x), dict(known)
            if len(shape) != len(axes) or not isinstance(shape[-1], int) or not shape[-1]:
                continue
            for axis, size in zip(axes, shape, strict=True):
                missing = [letter for letter in axis if letter not in sizes]
                others = math.prod(sizes.get(letter, 1) for letter in axis)
                sizes |= dict.fromkeys(missing, size // others if len(axis) > 1 else size)
            layout: Layout | None = _layout(axes, sizes)
            for node in way[skipped:]:
                layout = _moved(graph, layout, node, sizes)
            if layout and shape == tuple(_size(axis, sizes) for axis in axes):
                yield _Operand(x, spelling, scale, layout, sizes)


def _ways_back(graph: Graph, x: Tensor, depth: int = _LONGEST_WAY) -> Iterator[tuple[Node, Way]]:
    """To a product from which the logits come."""
    if (node := graph.producer(x)) is None or not depth or node.name in graph.layers:
        return
    if node.op == "Einsum":
        yield node, []
    elif node.op in (*_MOVING, *_MASKING):
        entries = {"Add": node.inputs, "Mul": node.inputs, "SelectV2": node.inputs[1:2]}
        for entry in entries.get(node.op, node.inputs[:1]):
            for product, way in _ways_back(graph, entry, depth - 1):
                yield product, [*way, (node, entry)]


def _way_on(graph: Graph, x: Tensor, *ops: str) -> tuple[Way, Tensor]:
    """Through these ops and through dropout, for as long as nothing else reads a tensor."""
    way: Way = []
    while node := graph.reader(x):
        layer = graph.layers.get(node.name)
        if layer and layer.kind == "dropout" and "SelectV2" in ops:
            way.append((graph.nodes[layer.anchor], x))
        elif node.op in ops and not layer:
            way.append((node, x))
        else:
            break
        x = way[-1][0].output
    return way, x


class _Scores:
    """What happens to the logits, and then to the probabilities, between the two products."""

    def __init__(self, graph: Graph, sizes: Sizes, scale: float) -> None:
        self.graph, self.sizes, self.scale = graph, sizes, scale
        self.steps: list[tuple[Any, ...]] = []
        self.inputs: dict[str, Tensor] = {}
        self.layers: dict[str, Layer] = {}
        # That of the scores, where a tensor is applied to them.
        self.rank: int | None = None

    def _operand(self, tensor: Tensor, role: str) -> Any:
        """A number, or the role of an input."""
        if (number := self.graph.fill(tensor)) is not None:
            return number
        roles = (f"{role}_{n}" if n else role for n in itertools.count())
        return next(x for x in roles if self.inputs.setdefault(x, tensor) == tensor)

    def _take(self, node: Node, x: Tensor, layout: Layout) -> bool:
        graph, layer = self.graph, self.graph.layers.get(node.name)
        scaled = unscaled(graph, node.output)
        if node.op == "Softmax":
            # Adding one number to all logits changes nothing.
            if self.steps and self.steps[-1][0] == "add" and isinstance(self.steps[-1][1], float):
                self.steps.pop()
            self.steps.append(("softmax",))
            return layout[-1:] == _layout("s", self.sizes)
        if scaled and not (self.steps or layer):
            self.scale *= scaled[1]
            return True
        count = len(self.inputs)
        if layer:
            self.inputs |= {k: graph.source(x) for k, x in layer.inputs.items() if k == "noise"}
            self.steps.append(("dropout",))
            if self.layers.setdefault("dropout", layer) is not layer:
                return False
        elif node.op == "SelectV2":
            mask, _, other = node.inputs
            self.steps.append(("where", self._operand(mask, "mask"), self._operand(other, "fill")))
        else:
            role = "bias" if node.op in ("Add", "Sub") else "factor"
            self.steps.append((_MASKING[node.op], self._operand(graph.other(node, x), role)))
        has_tensor = len(self.inputs) > count or any(isinstance(a, str) for a in self.steps[-1][1:])
        usual = _layout("bhts" if len(layout) == 4 or self.sizes["h"] != 1 else "bts", self.sizes)
        if has_tensor and (layout != usual or self.rank not in (None, len(layout))):
            return False
        self.rank = len(layout) if has_tensor else self.rank
        return graph.shape(x) == graph.shape(node.output) and node.inputs.count(x) < 2

    def config(self, sizes: Sizes) -> dict[str, Any]:
        depths = {"heads": sizes["h"], "key_depth": sizes["d"], "value_depth": sizes["v"]}
        axes = "bts" if self.rank == 3 else "bhts"
        return depths | {"scale": self.scale, "steps": tuple(self.steps), "scores": axes}

    def follow(self, layout: Layout | None, way: Way) -> Layout | None:
        for node, x in way:
            if layout is None or not (node.op in _MOVING or self._take(node, x, layout)):
                return None
            layout = _moved(self.graph, layout, node, self.sizes)
        return layout


def _is_per_place(layer: Layer | None, graph: Graph) -> TypeGuard[Layer]:
    """Whether it is a plain dense layer on all axes after the batch and the places."""
    if layer is None or layer.kind != "dense" or layer.config["activation"]:
        return False
    return layer.config["in_features"] == graph.shape(layer.inputs["x"])[2:]


def _projected(graph: Graph, core: Match, operands: dict[str, _Operand], y: Tensor) -> Matches:
    """With the weights as Flax's `MultiHeadAttention` has them."""
    config, reader = dict(core.config), graph.reader(y)
    last, heads = graph.layers.get(reader.name) if reader else None, config["heads"]
    if "bhtd" in config.pop("layouts").values() or not _is_per_place(last, graph):
        return
    inputs: dict[str, Any] = {}
    weights: dict[str, Weight | None] = {}
    roles: dict[Layer, list[str]] = {}
    for role, (tensor, spelling, *_) in operands.items():
        whole, start = (spelling == "btf" and columns(graph, tensor)) or (tensor, 0)
        dense, count = graph.layer(whole, "dense"), math.prod(graph.shape(tensor)[2:])
        if not _is_per_place(dense, graph) or len(dense.config["in_features"]) > 1:
            return
        inputs[role] = graph.source(dense.inputs["x"])
        roles.setdefault(dense, []).append(role)
        for name, weight in dense.weights.items():
            rows = dense.config["in_features"] if name == "kernel" else ()
            flat = weight.reshaped(*rows, math.prod(dense.config["out_features"]))
            part = flat.sliced(-1, start, start + count)
            weights[f"{role}_{name}"] = part.reshaped(*rows, heads, count // heads)
    shape = heads, config["value_depth"], *last.config["out_features"]
    weights["output_kernel"] = last.weights["kernel"].reshaped(*shape)
    weights["output_bias"] = last.weights.get("bias")
    layers = {"_".join(its): dense for dense, its in roles.items()}
    if graph.source(last.inputs["x"]) == y and isinstance(core.inputs, dict):
        ends = core.inputs | inputs, graph.source(last.output)
        yield Match("attention", *ends, weights, config, {**layers, **core.layers, "output": last})


def _ends(graph: Graph, y: Tensor, layout: Layout | None, sizes: Sizes) -> list[tuple[Tensor, str]]:
    """The tensors after the last product that can be the result, the last first."""
    layouts = {y: layout}
    for node, x in _way_on(graph, y, *_MOVING)[0]:
        layouts[node.output] = _moved(graph, layouts[x], node, sizes)
    usual = {
        k: _layout([axis.replace("d", "v") for axis in v], sizes) for k, v in _SPELLINGS.items()
    }
    return [(y, k) for y in reversed(layouts) for k in usual if usual[k] == layouts[y]]


def _matches(graph: Graph, first: Node, way: Way, last: Node, probabilities: Tensor) -> Matches:
    labels, result = first.attrs["labels"][0], first.attrs["labels"][2]
    depths = [
        n for a, n in zip(labels, graph.shape(first.inputs[0]), strict=True) if a not in result
    ]
    side = last.inputs.index(probabilities)
    for order in (1, -1) if len(depths) == 1 and isinstance(depths[0], int) and depths[0] else ():
        a, b = first.inputs[::order]
        queries = _operands(graph, a, "td", {"d": depths[0]})
        for query, key in ((q, k) for q in queries for k in _operands(graph, b, "sd", q.sizes)):
            logits = _product(first, [query.layout, key.layout][::order], *_layout("d", key.sizes))
            scores = _Scores(graph, key.sizes, query.scale * key.scale)
            if (layout := scores.follow(logits, way)) is None:
                continue
            for value in _operands(graph, last.inputs[1 - side], "sv", key.sizes):
                sizes, pair = value.sizes, [layout, value.layout][:: 1 - 2 * side]
                context = _product(last, pair, *_layout("s", sizes)) if value.scale == 1 else None
                for y, spelling in _ends(graph, last.output, context, sizes):
                    operands = {"query": query, "key": key, "value": value}
                    layouts = {role: x.spelling for role, x in operands.items()} | {"y": spelling}
                    config = scores.config(sizes) | {"layouts": layouts}
                    inputs = {k: x.tensor for k, x in operands.items()} | scores.inputs
                    core = Match("attention", inputs, y, {}, config, scores.layers)
                    yield from _projected(graph, core, operands, y)
                    yield core


@pattern("Softmax", stage=Stage.COMPOSITE)
def attention(graph: Graph, node: Node) -> Matches:
    after, probabilities = _way_on(graph, node.output, *_MOVING, "SelectV2", "Mul")
    last = graph.reader(probabilities, "Einsum")
    is_kept = all(
        each.op != "SelectV2" or each.name in graph.layers or each.inputs[1] == x
        for each, x in after
    )
    if last and is_kept and last.name not in graph.layers:
        for first, before in _ways_back(graph, node.inputs[0]):
            way = [*before, (node, node.inputs[0]), *after]
            yield from _matches(graph, first, way, last, probabilities)
