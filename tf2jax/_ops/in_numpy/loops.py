"""Loops over strings, as `map_fn` makes them, and their lists."""

from __future__ import annotations

import collections
import concurrent.futures
import dataclasses
import os
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from tf2jax import _config
from tf2jax._eval.context import Context
from tf2jax._eval.control.steps import truth
from tf2jax._eval.host_interpreter import HostInterpreter, in_numpy
from tf2jax._eval.registry import Value, has_effect, rule_of
from tf2jax._formats.dtypes import RESOURCE, STRING
from tf2jax._graph.ir import Function, Node, Tensor
from tf2jax._graph.order import build_function
from tf2jax._ops.lists.bulk import partial_shape
from tf2jax._values.lists import TensorList, merge_shapes
from tf2jax._values.tensors import UNSET

# Shorter steps spend too much of their time in Python, where threads only wait for each other.
_SECONDS_WORTH_A_THREAD = 2e-4


@in_numpy("TensorListFromTensor")
def from_tensor(tensor: ndarray, element_shape: ndarray, *, element_dtype: np.dtype) -> Any:
    merge_shapes(shape := partial_shape(element_shape), tensor.shape[1:])
    rows = tuple(tensor[row, ...] for row in range(len(tensor)))
    return TensorList(element_dtype, shape, len(rows), rows) if rows else None


@in_numpy("TensorListGetItem")
def get_item(source: Value, index: ndarray, element_shape: ndarray) -> Any:
    position = index.tolist()
    item = source.storage[position] if position >= 0 else None
    return item if type(item) is ndarray else None


@in_numpy("TensorListStack")
def stack(source: Value, element_shape: ndarray, *, num_elements: int) -> Any:
    items = source.storage
    if set(map(type, items)) != {ndarray} or num_elements not in (-1, len(items)):
        return None
    merge_shapes(partial_shape(element_shape), items[0].shape)
    return np.stack(items)


def _with_writes(target: TensorList, writes: Sequence[Sequence[Any]], may_grow: bool) -> Any:
    """One at a time, each write would copy the list."""
    indices = [index.item() for index, _ in writes]
    length = max(target.length, max(indices) + 1) if may_grow else target.length
    is_tuple = isinstance(target.storage, tuple)
    items = [*(target.items() if is_tuple or target.stacked().buffers else ())]
    items += [UNSET] * (length - len(items))
    for index, (_, item) in zip(indices, writes, strict=True):
        if not 0 <= index < length:
            return target.set(index, item)  # It raises.
        items[index] = item
    for shape in {item.shape for item in items if type(item) is ndarray}:
        merge_shapes(target.element_shape, shape)
    return target.with_items(tuple(items))


@dataclasses.dataclass(frozen=True)
class _Body:
    """A loop's body without its writes to lists that it never reads."""

    # The loop variable that each of those lists is, and whether it may grow.
    lists: dict[int, bool]
    # Gives the variables, and then an index and an item for each list.
    whole: Function
    # If the items can be computed on threads: `whole` in two parts.
    parts: tuple[Function, Function] | None

    @staticmethod
    def of(cond: Function, body: Function) -> _Body:
        nodes = {node.name: node for node in body.nodes}

        def source(tensor: Tensor) -> Tensor:
            while tensor.node in nodes and nodes[tensor.node].op == "Identity":
                (tensor,) = nodes[tensor.node].inputs
            return tensor

        kept = [node for node in body.nodes if node.op != "Identity"]
        reads = collections.Counter(source(t) for n in kept for t in n.inputs)
        reads.update(results := list(map(source, body.results)))
        tested = {*cond.results, *(tensor for node in cond.nodes for tensor in node.inputs)}
        writers = {
            i: node
            for i, (arg, result) in enumerate(zip(body.args, results, strict=True))
            if (node := nodes.get(result.node))
            and node.op == "TensorListSetItem"
            and not rule_of(node).is_users
            and source(node.inputs[0]) == arg
            and reads[arg] == reads[result] == 1
            and cond.args[i] not in tested
        }
        carried = [body.args[i] if i in writers else x for i, x in enumerate(results)]
        writes = [tensor for node in writers.values() for tensor in node.inputs[1:]]
        others = [node.name for node in kept if node not in writers.values()]
        whole = build_function(body.name, body.args, body.nodes, carried + writes, others)
        advance = build_function(body.name, body.args, body.nodes, carried)
        rest = build_function(body.name, body.args, body.nodes, writes, others)
        can_split = _decodes(rest) and not _decodes(advance) and all(map(_is_pure, kept))
        lists = {i: node.attrs["resize_if_index_out_of_bounds"] for i, node in writers.items()}
        return _Body(lists, whole, (advance, rest) if can_split else None)


def _decodes(function: Function) -> bool:
    return any(rule_of(node).frees_gil for _, node in function.walk())


def _is_pure(node: Node) -> bool:
    is_stateful = has_effect(node) or RESOURCE in (node.dtypes or ())
    return not (
        is_stateful
        or any(rule_of(n).is_users for f in node.callees for _, n in f.walk())
        or rule_of(node).is_users
    )


def _on_threads(function: Callable[[Any], Any], inputs: Sequence[Any]) -> list[Any]:
    """The first steps show whether threads are worth it."""
    results, seconds = [], []
    for x in inputs[:2]:
        start = time.perf_counter()
        results.append(function(x))
        seconds.append(time.perf_counter() - start)
    if len(inputs) < 4 or min(seconds) < _SECONDS_WORTH_A_THREAD:
        return results + list(map(function, inputs[2:]))
    options = _config.current_options()

    def run(x: Any) -> Any:
        with _config.overridden(options), np.errstate(all="ignore"):
            return function(x)

    with concurrent.futures.ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        return results + list(pool.map(run, inputs[2:]))


@in_numpy("While StatelessWhile")
def while_(ctx: Context, variables: list[Value], *, cond: Function, body: Function) -> Any:
    if "on_host" not in ctx.node.memo:
        # A loop on numbers alone may be long, and its rule can compile it.
        has_strings = any(STRING in (n.dtypes or ()) for _, n in body.walk() if n.inputs)
        ctx.node.memo["on_host"] = _Body.of(cond, body) if has_strings else None
    if (split := ctx.node.memo["on_host"]) is None:
        return None
    assert isinstance(ctx.interpreter, HostInterpreter)
    goes_on, count = ctx.interpreter.runner(cond), len(variables)
    step = ctx.interpreter.runner(split.parts[0] if split.parts else split.whole)
    steps = []
    while truth(ctx.dereference(*goes_on(ctx, variables))):
        results = step(ctx, variables)
        steps.append(variables if split.parts else results[count:])
        variables = results[:count]
    if split.parts:
        rest = ctx.interpreter.runner(split.parts[1])
        steps = _on_threads(lambda values: rest(ctx, values), steps)
    for place, (i, may_grow) in enumerate(split.lists.items() if steps else ()):
        writes = [found[2 * place : 2 * place + 2] for found in steps]
        variables[i] = _with_writes(variables[i], writes, may_grow)
    return variables
