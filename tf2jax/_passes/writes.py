"""The part of a function that decides what it leaves in some of its tables and variables.

Loading goes backwards through the steps of `_sources/saved_model/steps.py`. It keeps the nodes that
write to a needed table or variable, and what those read becomes needed too.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import NamedTuple

from tf2jax._formats import op_defs
from tf2jax._formats.dtypes import RESOURCE, from_enum
from tf2jax._graph.ir import (
    CUSTOM_GRADIENT,
    INTERNAL_PREFIX,
    Closure,
    Function,
    Node,
    Table,
    Tensor,
    Variable,
)
from tf2jax._graph.stack import stack_guard
from tf2jax._passes.inline import inline_calls, without_identities

# What a value may be a handle to: tables, variables, and nodes that make a resource of their own.
Owners = frozenset[Hashable]

_NONE: Owners = frozenset()
_READING_PREFIXES = (
    *("DisableCopyOnRead", "IsVariableInitialized", "LookupTableExport", "LookupTableFind"),
    *("LookupTableSize", "ReadVariableOp", "_ReadVariablesOp", "ResourceGather"),
    *("VarIsInitializedOp", "VariableShape"),
)


class Part(NamedTuple):
    """A closure without results, what it reads or writes, and what it may write."""

    closure: Closure
    used: Owners
    written: Owners


class _Use(NamedTuple):
    node: Node
    used: Owners
    written: Owners


@functools.cache
def _handle_inputs(op: str) -> tuple[bool, ...] | None:
    """For each input in an op's definition, whether the op takes a handle there, not a value."""
    definition = op_defs.op_def(op)
    return definition and tuple(
        arg.is_ref or (bool(arg.type) and from_enum(arg.type) == RESOURCE)
        for arg in definition.input_arg
    )


def _written_by(node: Node, inputs: Sequence[Owners]) -> Owners:
    if node.op.startswith((INTERNAL_PREFIX, *_READING_PREFIXES)):
        return _NONE
    if (is_handle := _handle_inputs(node.op)) is None or node.groups is None:
        # A custom op is taken to read a reference variable, and to write through any handle.
        return frozenset(x for x in _NONE.union(*inputs) if not getattr(x, "is_ref", False))
    pairs = zip(is_handle, node.groups, strict=False)
    flags = (flag for flag, count in pairs for _ in range(1 if count is None else count))
    return _NONE.union(*(owners for owners, flag in zip(inputs, flags, strict=False) if flag))


def _handles_made(node: Node, written: Owners) -> Iterator[Owners]:
    definition = op_defs.op_def(node.op)
    gives_ref = definition is not None and any(arg.is_ref for arg in definition.output_arg[:1])
    for port, dtype in enumerate(node.dtypes or ()):
        is_handle = dtype == RESOURCE or (gives_ref and not port)
        yield (written or frozenset([node])) if is_handle else _NONE


def _follow_node(node: Node, inputs: Sequence[Owners]) -> tuple[_Use, Sequence[Owners]]:
    used = _NONE.union(*inputs)
    if node.resource:
        own = frozenset([node.resource])
        # The inputs of a dense table's node are its reserved keys, which become part of it.
        return _Use(node, used | own, own if node.inputs else _NONE), [own]
    if node.op in (CUSTOM_GRADIENT, "RefIdentity"):
        return _Use(node, used, _NONE), inputs
    if not node.callees:
        written = _written_by(node, inputs)
        return _Use(node, used, written), list(_handles_made(node, written))
    written, outputs = _NONE, dict[int, Owners]()
    for callee in node.callees:
        # A callee's arguments are the node's last inputs, after any predicate.
        uses, results = _follow(callee, inputs[max(len(inputs) - len(callee.args), 0) :])
        used = used.union(*(use.used for use in uses))
        written = written.union(*(use.written for use in uses))
        outputs |= {port: outputs.get(port, _NONE) | x for port, x in enumerate(results)}
    return _Use(node, used, written), list(outputs.values())


def _follow(function: Function, args: Sequence[Owners]) -> tuple[list[_Use], list[Owners]]:
    """What each node does to resources once calls are inlined, and what each result refers to."""
    nodes, results = without_identities(inline_calls(function))
    owners, uses = dict(zip(function.args, args, strict=False)), []
    for node in nodes:
        use, outputs = _follow_node(node, [owners.get(tensor, _NONE) for tensor in node.inputs])
        owners |= {Tensor(node.name, port): x for port, x in enumerate(outputs) if x}
        uses.append(use)
    return uses, [owners.get(tensor, _NONE) for tensor in results]


def writing_part(closure: Closure, wanted: Collection[Hashable]) -> Part:
    """The nodes that write to `wanted`, and those that compute or store what they read."""
    function = closure.function
    args = [_NONE] * (len(function.args) - len(closure.captures))
    args += [frozenset([x]) if isinstance(x, Table | Variable) else _NONE for x in closure.captures]
    with stack_guard():
        uses, _ = _follow(function, args)
    kept, needed, used = [], set[str](), set[Hashable]()
    for use in reversed(uses):
        if use.node.name in needed or any(x in wanted or x in used for x in use.written):
            kept.append(use)
            needed.update(use.node.sources)
            used |= use.used
    part = dataclasses.replace(function, nodes=tuple(use.node for use in kept[::-1]), results=())
    written = _NONE.union(*(use.written for use in kept))
    return Part(Closure(part, closure.captures).pruned(), frozenset(used), written)
