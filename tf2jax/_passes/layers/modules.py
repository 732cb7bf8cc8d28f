"""The module in an XlaCallModule, spelled so that the patterns for TensorFlow's ops fit it."""

from __future__ import annotations

import functools
import string

import jax
import numpy as np

from tf2jax._eval.context import Context
from tf2jax._eval.interpreter import Interpreter
from tf2jax._eval.specialize import specialize
from tf2jax._graph.ir import Function, Node, Tensor
from tf2jax._graph.rewriting import map_nodes
from tf2jax._graph.types import Kind, Type
from tf2jax._ops.xla.modules import program_of
from tf2jax._passes.inline import inline_calls
from tf2jax._passes.layers.graph import Graph
from tf2jax._passes.layers.spellings import transpose, with_data
from tf2jax._stablehlo.rewriting.idioms import RELU

_ELEMENTWISE = {
    **{f"stablehlo.{op.lower()}": op for op in ("Abs", "Add", "Maximum", "Minimum", "Rsqrt")},
    **{f"stablehlo.{op.lower()}": op for op in ("Sqrt", "Tanh")},
    **{f"{kind}.{op.lower()}": op for op in ("Erf", "Erfc") for kind in ("chlo", "composite.chlo")},
    "chlo.square": "Square",
    "stablehlo.convert": "Cast",
    "stablehlo.divide": "Div",
    "stablehlo.exponential": "Exp",
    "stablehlo.logistic": "Sigmoid",
    "stablehlo.multiply": "Mul",
    "stablehlo.negate": "Neg",
    "stablehlo.power": "Pow",
    "stablehlo.subtract": "Sub",
    RELU: "Relu",
}
_BROADCASTS = ("stablehlo.broadcast_in_dim", "stablehlo.dynamic_broadcast_in_dim")
# What each reduction starts from.
_REDUCTIONS = {"stablehlo.add": ("Sum", 0), "stablehlo.maximum": ("Max", -np.inf)}


def _labels(node: Node, ranks: list[int]) -> tuple[str, str, str]:
    numbers = node.attrs["dot_dimension_numbers"]
    a, b = string.ascii_lowercase[: ranks[0]], list(string.ascii_uppercase[: ranks[1]])
    for part in ("batching", "contracting"):
        left, right = (numbers.get(f"{side}_{part}_dimensions", ()) for side in ("lhs", "rhs"))
        for i, j in zip(left, right, strict=True):
            b[j] = a[i]
    batch = [a[i] for i in numbers.get("lhs_batching_dimensions", ())]
    return a, "".join(b), "".join([*batch, *(x for x in [*a, *b] if (x in a) != (x in b))])


class _Module(Graph):
    @functools.cached_property
    def _spelled_out(self) -> set[Tensor]:
        """The tensors whose readers need them in full, and do not broadcast by themselves."""
        found = set(self.function.results)
        for node in reversed(self.function.nodes):
            if node.op in ("IdentityN", *_BROADCASTS):
                found.update(x for i, x in enumerate(node.inputs) if Tensor(node.name, i) in found)
            elif node.op not in _ELEMENTWISE:
                found.update(node.inputs)
        return found

    def _broadcast(self, node: Node) -> Node:
        axes, type_ = tuple(node.attrs["broadcast_dimensions"]), self.type(node.output)
        sizes, full = dict(zip(axes, self.shape(node.inputs[0]), strict=True)), type_.shape or ()
        shape = tuple(sizes.get(axis, 1) for axis in range(len(full)))
        if list(axes) != sorted(axes) or (shape != full and node.output in self._spelled_out):
            return node
        self.types[node.output] = Type(Kind.DEVICE, type_.dtype, shape)
        return with_data(node, "Reshape")

    def _reduction(self, node: Node) -> Node:
        region = node.attrs["regions"][0]
        step = region.nodes[0] if len(region.nodes) == 1 and len(node.inputs) == 2 else node
        op, start = _REDUCTIONS.get(step.op, ("", None))
        if not op or {*step.inputs} != {*region.args} or self.fill(node.inputs[1]) != start:
            return node
        if node.op == "stablehlo.reduce":
            return with_data(node, op, axes=tuple(sorted(node.attrs["dimensions"])))
        return with_data(node, f"Window{op}", **{**node.attrs, "regions": ()})

    def _spelled(self, node: Node) -> Node:
        if node.op in _ELEMENTWISE:
            return node.replace(op=_ELEMENTWISE[node.op])
        if node.op in _BROADCASTS:
            return self._broadcast(node)
        match node.op.removeprefix("stablehlo."):
            case "reshape" | "dynamic_reshape":
                return with_data(node, "Reshape")
            case "transpose":
                return transpose(node, node.attrs["permutation"])
            case "reverse":
                return with_data(node, "ReverseV2", axes=tuple(sorted(node.attrs["dimensions"])))
            case "reduce" | "reduce_window":
                return self._reduction(node)
            case "get_dimension_size":
                return node.replace(op="Shape")
            case "dot_general" if not node.attrs.get("algorithm"):
                ranks = [len(self.shape(tensor)) for tensor in node.inputs]
                return with_data(node, "Einsum", 2, labels=_labels(node, ranks))
        return node


def _as_call(node: Node) -> Node:
    if node.op != "func.call":
        return node
    return node.replace(
        op="PartitionedCall", attrs={"f": node.attrs["callee"]}, groups=(len(node.inputs),)
    )


def inlined_module(node: Node) -> Function:
    return inline_calls(map_nodes(program_of(node).main, _as_call, {}))


def graph_of(graph: Graph, node: Node) -> Graph | None:
    """Of the node's module, if it has one that only computes."""
    if node.op != "XlaCallModule" or not (program := program_of(node)).is_pure:
        return None
    main, typed = inlined_module(node), list[Function]()
    pairs = list(zip(node.inputs, program.arg_types, strict=True))
    specs = [jax.ShapeDtypeStruct(graph.shape(x), type_.dtype) for x, type_ in pairs]
    jax.eval_shape(
        lambda *args: typed.append(specialize(Context(Interpreter()), main, args)), *specs
    )
    passed = zip(main.args, node.inputs, strict=True)
    fixed = {arg: (graph, x) for arg, x in passed if not graph.is_data(x)}
    inputs, within = set(main.args) - fixed.keys(), (*graph.within, (node.name, "module"))
    return _Module(typed[0], graph.shapes, inputs, fixed, within)
