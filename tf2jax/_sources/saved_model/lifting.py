"""Turning the weight constants of a frozen graph into params."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence

import numpy as np

from tf2jax._api.binding import Binding
from tf2jax._api.layer_handles import Handles
from tf2jax._api.patterns import Patterns, matching
from tf2jax._api.traces import Trace
from tf2jax._eval.registry import static_inputs
from tf2jax._formats.graph_writer import PARAM_KEY
from tf2jax._formats.protos import Message
from tf2jax._graph.ir import LIFTED_CONSTANT, Function, Node, Variable
from tf2jax._passes.weight_constants import Constants
from tf2jax._sources.saved_model.inner_cuts import layers_of
from tf2jax._sources.saved_model.session import Session
from tf2jax.errors import InputError

# The function that holds a node ("" for the graph itself), and the node's name.
Place = tuple[str, str]
_FLOAT_ENUMS = (1, 2, 14, 19)


def float_constants(session: Session) -> dict[str, tuple[Place, Message]]:
    """Each floating-point Const of a model, by the key that it has in `params` when lifted.

    The key is the node's name, or `function/node` for a function's node whose name is not unique.
    Users checkpoint these keys, so what this returns for a model must never change.
    """
    graph = session.model.meta.graph_def
    bodies = [("", graph.node), *((f.signature.name, f.node_def) for f in graph.library.function)]
    found = {
        (owner, proto.name): proto
        for owner, protos in bodies
        for proto in protos
        if proto.op == "Const"
        and "value" in proto.attr
        and proto.attr["value"].tensor.dtype in _FLOAT_ENUMS
    }
    counts = collections.Counter([*(name for _, name in found), *session.variables])
    keys = {}
    for (owner, name), proto in found.items():
        is_own = counts[name] == 1 or not (owner or name in session.variables)
        keys[name if is_own else f"{owner or 'graph'}/{name}"] = ((owner, name), proto)
    return keys


def _marked_weights(session: Session) -> dict[Place, str]:
    graph = session.model.meta.graph_def
    bodies = [("", graph.node), *((f.signature.name, f.node_def) for f in graph.library.function)]
    return {
        (owner, proto.name): proto.attr[PARAM_KEY].s.decode()
        for owner, protos in bodies
        for proto in protos
        if PARAM_KEY in proto.attr
    }


class _Lifter:
    def __init__(self, session: Session) -> None:
        self._library = session.model.library.protos
        self._keys = (
            _marked_weights(session)
            if session.model.files.kind == "tflite"
            else {place: key for key, (place, _) in float_constants(session).items()}
        )

    def _owner(self, function: Function, outer: str) -> str:
        """The bodies made of TF1 loops and branches are parts of the function around them."""
        return function.name if function.name in self._library else outer

    def _nodes(self, function: Function, outer: str) -> Iterator[tuple[Node, str, Constants]]:
        owner, constants = self._owner(function, outer), Constants(function, static_inputs)
        return ((node, owner, constants) for node in function.nodes)

    def candidates(
        self, function: Function, seen: set[Function]
    ) -> Iterator[tuple[Node, Variable, bool]]:
        """Each floating-point constant, what it would become, and whether it is a weight."""
        pending = [self._nodes(function, "")]
        while pending:
            if (found := next(pending[-1], None)) is None:
                pending.pop()
                continue
            node, owner, constants = found
            if node.op == "Const" and (key := self._keys.get((owner, node.name))):
                value, trainable = node.attrs["value"], not constants.is_statistic(node)
                trainable &= value.dtype.kind not in "iu"
                variable = Variable(key, value.shape, value.dtype, trainable)
                yield node, variable, constants.is_weight(node)
            pending += [self._nodes(f, owner) for f in reversed(node.callees) if f not in seen]
            seen.update(node.callees)


def lift(
    session: Session, binding: Binding, traces: Sequence[Trace], which: bool | Patterns
) -> tuple[list[Trace], dict[Variable, np.ndarray]]:
    """Traces that read the chosen constants from `params`, and the constants' values."""
    lifter, seen = _Lifter(session), set[Function]()
    found = [c for trace in traces for c in lifter.candidates(trace.closure.function, seen)]
    if isinstance(which, bool):
        keys = {variable.key for _, variable, is_weight in found if is_weight}
    else:
        handles = Handles(
            lambda: layers_of(session, binding, lift(session, binding, traces, True)[0][0])
        )
        keys = matching([v.key for _, v, _ in found], which, "float constant", handles.params)
    has_params = keys or any(trace.closure.variables for trace in traces)
    if not (has_params or session.model.files.is_translated):
        raise InputError("lift_constants found no floating-point weights in this graph.")
    by_key: dict[str, Variable] = {}
    lifted = {node: by_key.setdefault(v.key, v) for node, v, _ in found if v.key in keys}
    done: dict[Function, Function] = {}

    def replace(node: Node) -> Node:
        is_lifted = node in lifted
        return (
            node.replace(op=LIFTED_CONSTANT, attrs={"variable": lifted[node]})
            if is_lifted
            else node
        )

    rewritten = [trace.with_nodes(replace, done) for trace in traces]
    return rewritten, {variable: node.attrs["value"] for node, variable in lifted.items()}
