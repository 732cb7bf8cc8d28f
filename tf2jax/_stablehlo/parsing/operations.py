"""MLIR's functions, regions and operations as functions and nodes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from tf2jax._graph.ir import Function, Node, Tensor
from tf2jax._graph.size_limits import check_nesting, checked
from tf2jax._graph.stack import stack_guard
from tf2jax._stablehlo.parsing.attributes import attributes_of, decode
from tf2jax._stablehlo.parsing.types import type_of
from tf2jax._stablehlo.records import Module, Type, make_node
from tf2jax.errors import ModelFormatError, UnsupportedError


def _leaves(type_: Any) -> list[Type]:
    if isinstance(type_, ir.TupleType):
        return [leaf for i in range(type_.num_types) for leaf in _leaves(type_.get_type(i))]
    if (text := str(type_)).startswith("!stablehlo.future<"):
        return [leaf for inner in stablehlo.FutureType(type_).types for leaf in _leaves(inner)]
    return [type_of(text)]


class _Reader:
    def __init__(self, definitions: dict[str, Any]) -> None:
        self._definitions = definitions
        self._functions: dict[str, Function | None] = {}
        self._tensors: dict[Any, list[Tensor]] = {}
        self._constants: dict[str, Node] = {}
        self._numbers = itertools.count()
        self._depth = -1
        self.types: dict[Tensor, Type] = {}

    def function(self, name: str) -> Function:
        if name not in self._definitions or not self._definitions[name].regions[0].blocks:
            raise ModelFormatError(f"The StableHLO module lacks the function {name!r}.")
        if name not in self._functions:
            self._functions[name] = None
            (self._functions[name],), _ = self._regions(name, self._definitions[name])
        if (function := self._functions[name]) is None:
            raise UnsupportedError(f"The StableHLO function {name!r} calls itself.")
        return function

    def _define(self, name: str, values: Any) -> list[Tensor]:
        ports = itertools.count()
        tensors: list[Tensor] = []
        for value in values:
            types = {Tensor(name, next(ports)): type_ for type_ in _leaves(value.type)}
            self.types |= types
            self._tensors[value] = list(types)
            tensors += types
        return tensors

    def _inputs(self, operation: Any) -> list[Tensor]:
        return [tensor for value in operation.operands for tensor in self._tensors[value]]

    def _nodes(self, operations: Sequence[Any]) -> Iterator[Node]:
        for operation in operations:
            op, inputs = operation.name, self._inputs(operation)
            attrs = attributes_of(operation, self.function)
            if op == "stablehlo.get_tuple_element":
                whole = operation.operands[0].type
                skipped = sum(len(_leaves(whole.get_type(i))) for i in range(attrs["index"]))
                inputs = inputs[skipped : skipped + len(_leaves(operation.result.type))]
            if op in ("stablehlo.tuple", "stablehlo.get_tuple_element"):
                self._tensors[operation.result] = inputs
                continue
            name, groups = f"{op.partition('.')[2]}_{next(self._numbers)}", None
            attrs["operand_types"] = tuple(self.types[tensor] for tensor in inputs)
            if len(operation.regions):
                attrs["regions"], captured = self._regions(name, operation)
                inputs, groups = inputs + captured, (len(inputs), len(captured))
            types = [self.types[tensor] for tensor in self._define(name, operation.results)]
            node = make_node(name, op, inputs, types, **attrs)
            if op == "stablehlo.constant":
                self._constants[name] = node
            yield node.replace(groups=groups) if groups else node

    def _block(self, name: str, block: Any) -> tuple[Function, list[Tensor]]:
        """The block as a function, and what it needs from outside. Constants are copied in."""
        *operations, last = (view.operation for view in block.operations)
        args = self._define(f"argument_{next(self._numbers)}", block.arguments)
        nodes, results = list(self._nodes(operations)), self._inputs(last)
        own = {node.name for node in nodes} | {arg.node for arg in args}
        used = [*(tensor for node in nodes for tensor in node.inputs), *results]
        free = [tensor for tensor in dict.fromkeys(used) if tensor.node not in own]
        constants = [self._constants[x.node] for x in free if x.node in self._constants]
        function = Function(name, tuple(args), (*constants, *nodes), tuple(results))
        return function, [tensor for tensor in free if tensor.node not in self._constants]

    def _regions(self, name: str, operation: Any) -> tuple[tuple[Function, ...], list[Tensor]]:
        self._depth += 1
        check_nesting(name, self._depth)
        with stack_guard():
            blocks = [self._block(name, region.blocks[0]) for region in operation.regions]
        self._depth -= 1
        captured = list(dict.fromkeys(tensor for _, free in blocks for tensor in free))
        closed = (Function(name, (*f.args, *captured), f.nodes, f.results) for f, _ in blocks)
        return tuple(map(checked, closed)), captured


def read_module(module: Any) -> Module:
    symbols: dict[str, dict[str, Any]] = {"func.func": {}, "sdy.mesh": {}}
    for operation in (view.operation for view in module.body.operations):
        if operation.name in symbols:
            symbols[operation.name][operation.attributes["sym_name"].value] = operation
    meshes = {name: str(mesh.attributes["mesh"]) for name, mesh in symbols["sdy.mesh"].items()}
    reader = _Reader(symbols["func.func"])
    if "mhlo.frontend_attributes" in module.operation.attributes:
        # Before modules could hold Shardy's ops, its meshes travelled as one string.
        frontend = decode(module.operation.attributes["mhlo.frontend_attributes"], reader.function)
        for entry in frontend.get("xla.sdy.meshes", b"").decode().split(">")[:-1]:
            name, _, text = entry.partition("=")
            meshes[name.strip("{, ")] = text
    main = reader.function("main")
    return Module(
        main,
        tuple(reader.types[tensor] for tensor in main.args),
        tuple(reader.types[tensor] for tensor in main.results),
        meshes,
    )
