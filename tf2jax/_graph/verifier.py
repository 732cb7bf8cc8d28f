"""Checking that a pass has left a typed graph whole."""

from __future__ import annotations

from collections.abc import Iterator

from tf2jax._graph.ir import Function, Tensor
from tf2jax._graph.types import Kind


def _faults(function: Function) -> Iterator[str]:
    defined, names = set(function.args), {arg.node for arg in function.args}
    for node in function.nodes:
        if node.name in names:
            yield f"two things are named {node.name!r}"
        names.add(node.name)
        for tensor in node.inputs:
            if tensor not in defined:
                yield f"{node} reads {tensor} before anything gives it"
        lengths = (1,) * len(node.inputs) if node.groups is None else node.groups
        if sum(1 if n is None else n for n in lengths) != len(node.inputs):
            yield f"the groups of {node} do not add up to its inputs"
        defined.update(function.outputs_of(node))
        if function.types and node.dtypes is not None:
            for port, dtype in enumerate(node.dtypes):
                found = function.types.get(Tensor(node.name, port))
                if found is None:
                    yield f"output {port} of {node} has no type"
                elif found.kind is Kind.DEVICE and found.dtype != dtype:
                    yield f"output {port} of {node} is declared {dtype}, and is {found}"
    yield from (f"nothing gives the result {x}" for x in function.results if x not in defined)
    yield from (f"the effect {name!r} has been dropped" for name in function.effects - names)


def verify(function: Function) -> None:
    for each in function.callees_first():
        if fault := next(_faults(each), None):
            raise AssertionError(f"In {each.name!r}, {fault}.")
