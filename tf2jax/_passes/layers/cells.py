"""One step of a recurrent layer, made of the dense layers, convolutions and activations in it.

Each gate has weights of its own, however they are stored: `kernel_i`, `recurrent_kernel_i`,
`bias_i`, `recurrent_bias_i` and `peephole_i`, for an LSTM's gates `i`, `f`, `g` and `o`, a GRU's
`r`, `z` and `n`, and a simple cell's `h`.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tf2jax._graph.ir import Node, Tensor
from tf2jax._passes.layers.arithmetic import along, columns
from tf2jax._passes.layers.graph import Graph
from tf2jax._passes.layers.records import Weight

_GEOMETRY = ("kernel_size", "strides", "padding", "dilation")


@dataclasses.dataclass
class Cell:
    x: Tensor
    # The state `h`, and an LSTM's `c`.
    before: dict[str, Tensor]
    after: dict[str, Tensor]
    weights: dict[str, Weight]
    config: dict[str, Any]


@dataclasses.dataclass
class _Sum:
    """Some columns of a tensor, as the terms that add up to them."""

    # For each tensor that is multiplied, the kernel and, for a convolution, its geometry.
    products: dict[Tensor, tuple[Weight, Any]] = dataclasses.field(default_factory=dict)
    biases: list[Weight] = dataclasses.field(default_factory=list)
    number: float = 0.0
    others: list[Tensor] = dataclasses.field(default_factory=list)
    activation: str | None = None

    def add(self, graph: Graph, y: Tensor, start: int, stop: int, depth: int = 8) -> bool:
        shape, layer = graph.shape(y), graph.layer(y, "dense") or graph.layer(y, "conv")
        if layer:
            config, x = layer.config, graph.source(layer.inputs["x"])
            geometry = {k: config[k] for k in _GEOMETRY} if layer.kind == "conv" else None
            unusual = (
                config["activation"] or config.get("transposed") or config.get("channels_first")
            )
            if unusual or config.get("groups", 1) != 1 or x in self.products:
                return False
            weights = {role: w.sliced(-1, start, stop) for role, w in layer.weights.items()}
            self.products[x] = weights.pop("kernel"), geometry
            self.biases += weights.values()
            return bool(geometry) or len(self.products[x][0].shape) == 2
        if part := columns(graph, y):
            return self.add(graph, part[0], part[1] + start, part[1] + stop, depth)
        if not (depth and (node := graph.producer(y, "Add"))):
            self.others.append(y)
            return (start, stop) == (0, shape[-1])
        for x in node.inputs:
            if (number := graph.fill(x)) is not None:
                self.number += number
            elif bias := along(graph, x, shape, [len(shape) - 1]):
                self.biases.append(bias.sliced(0, start, stop))
            elif graph.shape(x) != shape or not self.add(graph, x, start, stop, depth - 1):
                return False
        return True


def _activated(graph: Graph, y: Tensor) -> tuple[Tensor, str] | None:
    """The input and the name of the activation that gives a tensor, if it has no settings."""
    layer = graph.layer(y, "activation")
    if (
        layer
        and layer.config.keys() <= {"activation", "custom_gradient"}
        and layer.config["activation"] != "softmax"
    ):
        return graph.source(layer.inputs["x"]), layer.config["activation"]
    return None


def _gate(graph: Graph, y: Tensor) -> _Sum | None:
    shape = graph.shape(y)
    whole, start = columns(graph, y) or (y, 0)
    if not (len(shape) > 1 and (found := _activated(graph, whole))):
        return None
    gate = _Sum(activation=found[1])
    if not gate.add(graph, found[0], start, start + shape[-1]):
        return None
    # One kernel for the input and the state, side by side.
    joined = graph.producer(min(gate.products), "ConcatV2") if len(gate.products) == 1 else None
    if (
        joined
        and len(joined.inputs) == 3
        and graph.ints(joined.inputs[2]) in ([-1], [len(shape) - 1])
    ):
        (kernel, geometry), (x, h, _) = gate.products.pop(joined.output), joined.inputs
        middle, end = graph.shape(x)[-1], kernel.shape[-2]
        gate.products[x] = kernel.sliced(-2, 0, middle), geometry
        gate.products[h] = kernel.sliced(-2, middle, end), geometry
    return gate if gate.products else None


def _cell(
    gates: Mapping[str, _Sum], x: Tensor, before: Any, after: Any, config: Mapping[str, Any]
) -> Iterator[Cell]:
    weights, geometries = dict[str, Weight](), []
    for name, gate in gates.items():
        if gate.products.keys() != {x, before["h"]} or x == before["h"] or len(gate.biases) > 2:
            return
        if gate.others or (gate.number and name != "f"):
            return
        (kernel, geometry), (recurrent, its) = gate.products[x], gate.products[before["h"]]
        weights |= {f"kernel_{name}": kernel, f"recurrent_kernel_{name}": recurrent}
        weights |= zip((f"bias_{name}", f"recurrent_bias_{name}"), gate.biases, strict=False)
        geometries.append({"convolution": geometry, "recurrent_convolution": its})
    if all(geometry == geometries[0] for geometry in geometries):
        settings = {"units": kernel.shape[-1], **{k: v for k, v in geometries[0].items() if v}}
        yield Cell(x, before, after, weights, {**config, **settings})


def _pairs(graph: Graph, gate: _Sum, h: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Which of a gate's two operands may be the input, and which the state."""
    pairs = itertools.permutations(gate.products, 2)
    return (pair for pair in pairs if graph.shape(pair[1]) == graph.shape(h))


def _peephole(graph: Graph, gate: _Sum, c: Tensor) -> Weight | None:
    shape = graph.shape(c)
    for a, b in graph.operands(gate.others[0], "Mul") if len(gate.others) == 1 else ():
        if a == c and (weight := along(graph, b, shape, [len(shape) - 1])):
            gate.others.clear()
            return weight
    return None


def _lstm(graph: Graph, h: Tensor) -> Iterator[Cell]:
    """`c = f * c + i * g` and `h = o * activation(c)`, perhaps projected."""
    dense, y, extra = graph.layer(h, "dense"), h, dict[str, Weight]()
    if dense and list(dense.weights) == ["kernel"] and len(dense.weights["kernel"].shape) == 2:
        y, extra = graph.source(dense.inputs["x"]), {"projection": dense.weights["kernel"]}
    for o, squashed in graph.operands(y, "Mul"):
        c, activation = _activated(graph, squashed) or (y, None)
        for kept, added in graph.operands(c, "Add") if activation else ():
            products = itertools.product(graph.operands(kept, "Mul"), graph.operands(added, "Mul"))
            for (f, old), (i, g) in products:
                gates: Any = dict(zip("ifgo", (_gate(graph, x) for x in (i, f, g, o)), strict=True))
                if not all(gates.values()) or len({*map(graph.shape, (i, f, g, o, old))}) > 1:
                    continue
                names = {gates[name].activation for name in "ifo"}
                if len(names) > 1 or gates["g"].activation != activation:
                    continue
                states = {"i": old, "f": old, "o": c}
                peepholes = {f"peephole_{k}": _peephole(graph, gates[k], states[k]) for k in states}
                config = {"cell": "lstm", "activation": activation, "gate_activation": names.pop()}
                config["forget_bias"] = gates["f"].number
                for x, state in _pairs(graph, gates["i"], h):
                    for cell in _cell(gates, x, {"h": state, "c": old}, {"h": h, "c": c}, config):
                        cell.weights |= {k: w for k, w in peepholes.items() if w} | extra
                        yield cell


def _reset(graph: Graph, n: _Sum, h: Tensor) -> Iterator[tuple[Tensor, _Sum, _Sum | None]]:
    """A GRU's reset gate, and its candidate without it; and the part that it gates afterwards."""
    for gated in n.products:
        for r in (a for a, b in graph.operands(gated, "Mul") if b == h and h not in n.products):
            products = {h if x == gated else x: product for x, product in n.products.items()}
            yield r, dataclasses.replace(n, products=products), None
    for r, y in graph.operands(n.others[0], "Mul") if len(n.others) == 1 else ():
        inner, shape = _Sum(), graph.shape(h)
        if graph.shape(y) == shape and inner.add(graph, y, 0, shape[-1]):
            is_plain = not (inner.others or inner.number or inner.biases[1:] or n.biases[1:])
            if is_plain and list(inner.products) == [h] and h not in n.products:
                yield (
                    r,
                    dataclasses.replace(n, products=n.products | inner.products, others=[]),
                    inner,
                )


def _gru(graph: Graph, h: Tensor) -> Iterator[Cell]:
    """`h = z * h + (1 - z) * n`, or with `h` and `n` the other way round."""
    for first, second in graph.operands(h, "Add"):
        products = itertools.product(graph.operands(first, "Mul"), graph.operands(second, "Mul"))
        for (z, a), (rest, b) in products:
            minus = graph.producer(rest, "Sub")
            if not (minus and minus.inputs[1] == z and graph.fill(minus.inputs[0]) == 1):
                continue
            for old, new in ((a, b), (b, a)):
                update, candidate = _gate(graph, z), _gate(graph, new)
                for r, n, after in _reset(graph, candidate, old) if update and candidate else ():
                    reset, shapes = _gate(graph, r), {*map(graph.shape, (r, z, old, new))}
                    if (
                        not (reset and update and reset.activation == update.activation)
                        or len(shapes) > 1
                    ):
                        continue
                    config: dict[str, Any] = {
                        "cell": "gru",
                        "activation": n.activation,
                        "gate_activation": reset.activation,
                    }
                    config |= {"reset_after": bool(after), "update_keeps": old == a}
                    gates, x = (
                        {"r": reset, "z": update, "n": n},
                        next(x for x in [*n.products, h] if x != old),
                    )
                    for cell in _cell(gates, x, {"h": old}, {"h": h}, config):
                        cell.weights |= zip(
                            ["recurrent_bias_n"], after.biases if after else (), strict=False
                        )
                        yield cell


def _simple(graph: Graph, h: Tensor) -> Iterator[Cell]:
    gate = _gate(graph, h) if graph.layer(h, "activation") else None
    for x, state in _pairs(graph, gate, h) if gate else ():
        assert gate is not None
        config = {"cell": "simple", "activation": gate.activation}
        yield from _cell({"h": gate}, x, {"h": state}, {"h": h}, config)


def _unpacked(graph: Graph, order: str, kernel: Tensor, bias: Tensor, units: int) -> dict[str, Any]:
    """Of a fused op. The kernel has the input's rows and then the state's."""
    rows, whole, biases = graph.shape(kernel)[0], graph.weight(kernel), graph.weight(bias)
    halves = [
        whole and whole.sliced(0, *pair) for pair in ((0, rows - units), (rows - units, rows))
    ]
    # Sonnet stores them apart.
    joined = graph.producer(kernel, "ConcatV2")
    if joined and len(joined.inputs) == 3 and graph.shape(joined.inputs[1])[0] == units != rows:
        halves = [graph.weight(tensor) for tensor in joined.inputs[:2]]
    return {
        f"{role}_{name}": weight and weight.sliced(-1, i * units, (i + 1) * units)
        for i, name in enumerate(order)
        for role, weight in zip(
            ("kernel", "recurrent_kernel", "bias"), [*halves, biases], strict=True
        )
    }


def fused(graph: Graph, node: Node, operands: Sequence[Tensor]) -> Iterator[Cell]:
    """Of an op that takes these inputs, as GRUBlockCell or LSTMBlockCell does."""
    attrs, (x, state, *rest), units = node.attrs, operands, graph.shape(operands[1])[-1]
    config = {"units": units, "activation": "tanh", "gate_activation": "sigmoid"}
    if node.op == "GRUBlockCell":
        weights = _unpacked(graph, "rz", rest[0], rest[2], units)
        weights |= _unpacked(graph, "n", rest[1], rest[3], units)
        config = {"cell": "gru", **config, "reset_after": False, "update_keeps": True}
        before, after = {"h": state}, {"h": Tensor(node.name, 3)}
    else:
        h, kernel, *peepholes, bias = rest
        weights = _unpacked(
            graph, "ifgo" if node.op.endswith("V2") else "igfo", kernel, bias, units
        )
        for name, tensor in zip("ifo", peepholes if attrs["use_peephole"] else (), strict=False):
            weights[f"peephole_{name}"] = graph.weight(tensor)
        config = {"cell": "lstm", **config, "forget_bias": attrs.get("forget_bias", 0.0)}
        config |= {"cell_clip": attrs["cell_clip"]} if attrs["cell_clip"] > 0 else {}
        before, after = {"h": h, "c": state}, {"h": Tensor(node.name, 6), "c": Tensor(node.name, 1)}
    if all(weights.values()):
        yield Cell(x, before, after, weights, config)


def cells(graph: Graph, h: Tensor) -> Iterator[Cell]:
    """The ways to see a tensor as a cell's new state."""
    if node := graph.producer(h, "LSTMBlockCell", "GRUBlockCell"):
        yield from (cell for cell in fused(graph, node, node.inputs) if cell.after["h"] == h)
    elif len(graph.shape(h)) > 1 and isinstance(graph.shape(h)[-1], int):
        yield from itertools.chain(_lstm(graph, h), _gru(graph, h), _simple(graph, h))
