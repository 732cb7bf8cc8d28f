"""Recurrent layers: a cell in a loop, unrolled or alone, and the fused ops."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from tf2jax._eval.registry import rule_of
from tf2jax._graph.ir import Node, Tensor
from tf2jax._passes.layers.arithmetic import unreshaped
from tf2jax._passes.layers.cells import Cell, cells, fused
from tf2jax._passes.layers.graph import Graph
from tf2jax._passes.layers.matching import Match, Matches, Stage, pattern


def _swaps(node: Node | None) -> bool:
    """Whether it exchanges time and the batch."""
    order = list(node.attrs["order"]) if node and node.op == "Transpose" else []
    return order == [1, 0, *range(2, len(order))]


def _origins(graph: Graph, x: Tensor) -> dict[tuple[bool, bool], Tensor]:
    """What a sequence with time first is made of, by whether that is reversed and time-major."""
    found, is_reversed = {(False, True): x}, False
    if (node := graph.producer(x, "ReverseV2")) and node.attrs["axes"] == (0,):
        found[(is_reversed := True), True] = x = node.inputs[0]
    if (node := graph.producer(x)) and _swaps(node):
        found[is_reversed, False] = node.inputs[0]
    return found


def _results(graph: Graph, y: Tensor, is_time_major: bool) -> dict[str, Tensor]:
    """What is made of the stacked outputs."""
    found, shape = {}, graph.shape(y)
    last = ((shape[0] - 1, shape[0]), *((0, size) for size in shape[1:]))
    for node in graph.readers(y):
        is_last = node.attrs.get("bounds") == [last] or (node.op == "Reshape" and shape[0] == 1)
        if is_last and graph.shape(node.output) == shape[1:]:
            found["last"] = node.output
        elif _swaps(node) and not is_time_major:
            found["y"] = node.output
    if is_time_major and (len(found) < len(graph.readers(y)) or y in graph.results):
        found["y"] = y
    return dict(sorted(found.items(), reverse=True))


def _initial(graph: Graph, states: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {role: tensor for role, tensor in states.items() if not graph.is_all(tensor, 0)}


def _sequence(
    graph: Graph, cell: Cell, inputs: dict[str, Tensor], results: dict[str, Tensor], **config: Any
) -> Matches:
    """`cell` has the states before the first step and after the last."""
    finals = {role: tensor for role, tensor in cell.after.items() if graph.is_read(tensor)}
    if outputs := results | finals:
        config = {**cell.config, "steps": None, "masking": None, **config}
        yield Match("rnn", inputs | _initial(graph, cell.before), outputs, cell.weights, config)


def _scans(
    graph: Graph,
    cell: Cell,
    y: Tensor | None,
    mask: Tensor | None = None,
    backwards: bool = False,
    **config: Any,
) -> Matches:
    """`cell` has the whole input with time first, as `y` and `mask` have."""
    masks = _origins(graph, mask) if mask else {}
    for (is_reversed, is_time_major), x in reversed(_origins(graph, cell.x).items()):
        inputs = {"x": x}
        if its := masks.get((is_reversed, is_time_major)):
            bare = unreshaped(graph, its)
            inputs["mask"] = bare if graph.shape(bare) == graph.shape(x)[:2] else its
        if its or not mask:
            results = _results(graph, y, is_time_major) if y else {}
            order = {"time_major": is_time_major, "reverse": is_reversed != backwards}
            yield from _sequence(graph, cell, inputs, results, **order, **config)


def _chain(graph: Graph, last: Cell) -> list[Cell]:
    """With the steps before it that have the same weights, in running order.

    It ends where a step's result goes into a later input, as in a decoder.
    """
    chain, ancestors = [last], {last.x.node}
    while True:
        wanted = chain[-1].before, last.weights, last.config
        earlier = cells(graph, chain[-1].before["h"])
        cell = next((x for x in earlier if (x.after, x.weights, x.config) == wanted), None)
        if cell is None:
            return chain[::-1]
        results = {tensor.node for tensor in cell.after.values()}
        start = min(map(graph.position.__getitem__, results))
        while later := {name for name in ancestors if graph.position.get(name, -1) >= start}:
            if later & results:
                return chain[::-1]
            ancestors = ancestors - later | {
                x.node for name in later for x in graph.nodes[name].inputs if x.node in graph.nodes
            }
        chain.append(cell)
        ancestors.add(cell.x.node)


def _is_carried(graph: Graph, cell: Cell) -> bool:
    """Whether the function is a loop's body that hands on the state, perhaps under a mask."""
    result = dict(zip(graph.function.args, graph.results, strict=False)).get(cell.before["h"])
    select = result and graph.producer(result, "SelectV2", "Select")
    is_body = bool(graph.within) and graph.within[-1][1] == "body"
    return is_body and cell.after["h"] in (select.inputs[1:] if select else [result])


def _unrolled(graph: Graph, chain: list[Cell]) -> Matches:
    """If the inputs are the parts of one tensor along time, in either direction."""
    xs, ys = [cell.x for cell in chain], tuple(cell.after["h"] for cell in chain)
    node = graph.stored.get(xs[0].node)
    if node is None or node.op != "Unpack" or len(chain) < 2:
        return
    x, axis, parts = (
        graph.source(node.inputs[0]),
        node.attrs["axis"],
        graph.function.outputs_of(node),
    )
    cell = dataclasses.replace(chain[0], x=x, after=dict(chain[-1].after))
    packs = (
        pack
        for pack in graph.readers(ys[0], "Pack")
        if (pack.inputs, pack.attrs["axis"]) == (ys, axis)
    )
    y = next((pack.output for pack in packs), None)
    if y and graph.reader(ys[-1]):
        del cell.after["h"]
    if xs in (parts, parts[::-1]) and axis == 0:
        yield from _scans(graph, cell, y, backwards=xs != parts)
    elif xs in (parts, parts[::-1]) and axis == 1:
        yield from _sequence(
            graph, cell, {"x": x}, {"y": y} if y else {}, time_major=False, reverse=xs != parts
        )


@pattern(
    *("Add", "Einsum", "Mul", "Relu", "Sigmoid", "Tanh", "GRUBlockCell", "LSTMBlockCell"),
    stage=Stage.COMPOSITE,
)
def recurrent_steps(graph: Graph, node: Node) -> Matches:
    found = (cell for h in graph.function.outputs_of(node) for cell in cells(graph, h))
    chains = [(_is_carried(graph, cell), _chain(graph, cell)) for cell in found]
    for is_carried, chain in sorted(chains, key=lambda pair: (-len(pair[1]), -pair[0])):
        first, last = chain[0], chain[-1]
        # These look like any other dense layers, unless their result comes back to them.
        is_unclear = last.config["cell"] == "simple" or "projection" in last.weights
        if is_unclear and len(chain) == 1 and not is_carried:
            continue
        yield from _unrolled(graph, chain)
        inputs = {f"x{t}": cell.x for t, cell in enumerate(chain)} | _initial(graph, first.before)
        steps = enumerate(cell.after for cell in chain[:-1])
        outputs = last.after | {f"{k}{t}": x for t, state in steps for k, x in state.items()}
        yield Match("rnn", inputs, outputs, last.weights, {**last.config, "steps": len(chain)})


class _Loop:
    """A `While` whose body has one cell."""

    def __init__(self, graph: Graph, node: Node, body: Graph) -> None:
        self.graph, self.node, self.body, args = graph, node, body, body.function.args
        self.first = dict(zip(args, node.inputs, strict=True))
        self.next = dict(zip(args, body.results, strict=True))
        self.final = {arg: Tensor(node.name, port) for port, arg in enumerate(args)}

    def _counts(self, index: Tensor, steps: Any) -> bool:
        """Whether it goes from 0 up to this number, one by one."""
        if index not in self.first or self.graph.fill(self.first[index]) != 0:
            return False
        sums = self.body.operands(self.next[index], "Add")
        is_counter = any(a == index and self.body.fill(b) == 1 for a, b in sums)
        final = self.graph.type(self.final[index]).value
        return (
            is_counter and final is not None and getattr(final, "elements", final).item() == steps
        )

    def _array_op(self, handle: Tensor, op: str) -> Node | None:
        """The one that fills or reads all of a TensorArray, in order."""
        nodes = self.graph.readers(self.first[handle], op)
        indices = self.graph.ints(nodes[0].inputs[1]) if len(nodes) == 1 else None
        return nodes[0] if indices and indices == list(range(len(indices))) else None

    def scanned(self, item: Tensor) -> Tensor | None:
        """The tensor outside the loop of which each step reads the next row."""
        read = self.body.producer(item, "TensorListGetItem", "TensorArrayReadV3")
        if read is None or self.next.get(held := read.inputs[0]) != held:
            return None
        if read.op == "TensorListGetItem":
            node, position = self.graph.producer(self.first[held], "TensorListFromTensor"), 0
        else:
            node, position = self._array_op(held, "TensorArrayScatterV3"), 2
        x = node.inputs[position] if node else None
        return x if x and self._counts(read.inputs[1], self.graph.shape(x)[0]) else None

    def stacked(self, steps: Any) -> Iterator[tuple[Tensor, Tensor]]:
        """What each step writes, and the stack of that outside, or of just the last."""
        for node in self.body.nodes.values():
            held, stack = node.inputs[0] if node.inputs else None, None
            if node.op == "TensorListSetItem" and self.next.get(node.inputs[0]) == node.output:
                stack = self.graph.reader(self.final[node.inputs[0]], "TensorListStack")
            elif node.op == "TensorArrayWriteV3" and held in self.first:
                stack = self._array_op(node.inputs[0], "TensorArrayGatherV3")
            if stack:
                length, (_, index, y, *_) = self.graph.shape(stack.output)[0], node.inputs
                is_last = length == 1 and self.body.fill(index) == 0
                if is_last or (length == steps and self._counts(index, steps)):
                    yield y, stack.output

    def unmasked(self, tensor: Tensor, new: Tensor) -> tuple[Tensor | None, Tensor | None] | None:
        """If a tensor is `new` where a mask is true: the whole mask, and what it is elsewhere."""
        select = self.body.producer(tensor, "SelectV2")
        if tensor == new or select is None or select.inputs[1] != new:
            return (None, None) if tensor == new else None
        item, shape = select.inputs[0], self.body.shape(new)
        if tile := self.body.producer(item, "Tile"):
            item = tile.inputs[0]
        is_per_example = self.body.shape(item) == (shape[0], *[1] * (len(shape) - 1))
        mask = self.scanned(item) if is_per_example else None
        return (mask, select.inputs[2]) if mask else None


@pattern("While", "StatelessWhile", "_While", stage=Stage.COMPOSITE)
def recurrent_loop(graph: Graph, node: Node) -> Matches:
    body = graph.callees[node.name].get("body")
    layers = set(body.layers.values()) if body else set()
    if body is None or [layer.config.get("steps") for layer in layers] != [1]:
        return
    if any(rule_of(x).has_effect and x.op != "TensorArrayWriteV3" for x in body.nodes.values()):
        return
    loop, (step,) = _Loop(graph, node, body), layers
    x, h = loop.scanned(body.source(step.inputs["x0"])), body.source(step.output)
    before, after, masks = {}, {}, set()
    for role, new in step.outputs.items():
        old = body.source(step.inputs.get(role, new))
        found = loop.unmasked(loop.next[old], body.source(new)) if old in loop.next else None
        if x is None or found is None or found[1] not in (None, old):
            return
        before[role], after[role] = loop.first[old], loop.final[old]
        masks.add(found[0])
    assert x is not None
    steps, y, masking = graph.shape(x)[0], None, "repeat"
    for written, stack in loop.stacked(steps):
        mask, other = loop.unmasked(written, h) or (stack, None)
        masks.add(mask)
        y, masking = stack, "zeros" if other and body.is_all(other, 0) else "repeat"
        is_previous = (
            other in loop.next
            and loop.next[other] == written
            and graph.is_all(loop.first[other], 0)
        )
        if mask and masking == "repeat" and not is_previous:
            return
    cell = Cell(x, before, after, dict(step.weights), dict(step.config))
    mask = masks.pop()
    for match in () if masks else _scans(graph, cell, y, mask, masking=masking if mask else None):
        # A list that holds only the last output is no sequence.
        if not (y and "y" in match.outputs and graph.shape(y)[0] != steps):
            yield match


@pattern("BlockLSTM", "BlockLSTMV2", stage=Stage.COMPOSITE)
def block_lstm(graph: Graph, node: Node) -> Matches:
    length, x = node.inputs[:2]
    for cell in fused(graph, node, node.inputs[1:]):
        inputs = {"x": x, **_initial(graph, cell.before)}
        inputs |= {} if graph.ints(length) == [graph.shape(x)[0]] else {"length": length}
        order = {"steps": None, "time_major": True, "reverse": False, "masking": None}
        outputs = {"y": cell.after["h"], "all_c": cell.after["c"]}
        yield Match("rnn", inputs, outputs, cell.weights, cell.config | order)


@pattern("CudnnRNN", "CudnnRNNV2", "CudnnRNNV3")
def cudnn_rnn(graph: Graph, node: Node) -> Matches:
    """Its weights stay in cuDNN's one buffer, and its settings have the op's names."""
    x, h, c, packed, *lengths = node.inputs
    names = (
        "rnn_mode",
        "input_mode",
        "direction",
        "dropout",
        "is_training",
        "time_major",
        "num_proj",
    )
    attrs = {name: node.attrs[name] for name in names if name in node.attrs}
    config = {k: v.decode() if isinstance(v, bytes) else v for k, v in attrs.items()}
    inputs = {"x": x, "h": h, "c": c, "lengths": lengths[0] if lengths else None}
    outputs = {role: Tensor(node.name, port) for port, role in enumerate(("y", "h", "c"))}
    if weight := graph.weight(packed):
        yield Match("rnn", inputs, outputs, {"packed": weight}, {"cell": "cudnn", **config})
