"""Calling one rule: preparing its inputs and attributes, and checking its results."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import InconclusiveDimensionOperation

from tf2jax._eval import folding
from tf2jax._eval.context import Context
from tf2jax._eval.registry import InputKind, Rule
from tf2jax._formats.dtypes import BFLOAT16, STRING, dtype_name
from tf2jax._graph.ir import Node
from tf2jax._values import bfloat16, tensors
from tf2jax._values.precision import (
    has_64_bits,
    is_64_bit,
    kind_of,
)
from tf2jax._values.tensors import Symbolic
from tf2jax.errors import InvalidArgumentError, Tf2JaxError

# The arguments of a rule that is folded are part of a cache's key.
_MAX_KEY_SIZE = 1024
_KEPT = (Tf2JaxError, InconclusiveDimensionOperation, jax.errors.JAXTypeError)


class _Slot(int):
    """The place of an array operand among a rule's arguments."""


def _attribute(value: Any, kind: InputKind) -> Any:
    if isinstance(value, tuple):
        return tuple(_attribute(item, kind) for item in value)
    if isinstance(value, bytes) and kind is not InputKind.BYTES:
        return value.decode(errors="replace")
    return value


def _flatten(result: Any) -> list[Any]:
    if isinstance(result, list | tuple):
        return [leaf for item in result for leaf in _flatten(item)]
    if isinstance(result, bytes | str):
        return [np.array(result.encode() if isinstance(result, str) else bytes(result), object)]
    if isinstance(result, np.generic | bool | int | float | complex):
        return [np.asarray(result)]
    return [] if result is None else [result]


def _conform(value: Any, dtype: np.dtype) -> Any:
    """Give a result the width that the op's definition declares."""
    if isinstance(value, Symbolic):
        return value if value.dtype == dtype else Symbolic(value.elements, dtype, value.array)
    if not isinstance(value, np.ndarray | jax.Array) or value.dtype == dtype == STRING:
        return value
    if dtype == STRING and value.dtype.kind in "SU":
        return np.array(np.char.encode(value) if value.dtype.kind == "U" else value, object)
    if value.dtype == object and kind_of(dtype) == "i":
        return tensors.host_tensor(value, dtype)
    if value.dtype == dtype and not getattr(value, "weak_type", False):
        return value
    if value.dtype == BFLOAT16 and bfloat16.stands_in_for(dtype):
        return value
    if kind_of(value.dtype) != kind_of(dtype):
        raise InvalidArgumentError(
            f"The rule returned {value.dtype} where the op gives {dtype_name(dtype)}."
        )
    return value.astype(dtype)


def hashable(value: Any) -> tuple[Any, ...]:
    if isinstance(value, list | tuple):
        return tuple(map(hashable, value))
    if isinstance(value, np.ndarray):
        content = tuple(value.flat) if value.dtype == object else value.tobytes()
        return (value.shape, value.dtype, content)
    # 0.0 == -0.0, and 1 == True, but a rule may tell them apart.
    return (type(value), repr(value) if isinstance(value, float) else value)


def _is_plain(argument: Any) -> bool:
    """Whether a non-array argument is small, and free of tracers and symbolic dimensions."""
    if isinstance(argument, list | tuple):
        return all(map(_is_plain, argument))
    if isinstance(argument, np.ndarray):
        return argument.dtype != object and argument.size <= _MAX_KEY_SIZE
    return isinstance(argument, int | float)


@contextlib.contextmanager
def shapes_left_to_jax(rule: Rule) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        if isinstance(error, _KEPT) or not rule.leaves_shapes_to_jax:
            raise
        raise InvalidArgumentError(f"The op cannot take these shapes: {error}") from error


class RuleCall:
    """One application of a rule to a node's inputs."""

    def __init__(
        self, rule: Rule, ctx: Context, inputs: Sequence[Any], makes_strings: bool = False
    ) -> None:
        self.rule, self.ctx, self.makes_strings = rule, ctx, makes_strings
        self.node: Node = ctx.node
        self.operands: list[Any] = []
        self.is_pure = not rule.parameters.wants_context
        self.arguments = []
        rest = iter(inputs)
        groups = (None,) * len(inputs) if self.node.groups is None else self.node.groups
        for position, length in enumerate(groups):
            prepare = functools.partial(self._prepare, *rule.parameters.input(position))
            self.arguments.append(
                prepare(next(rest))
                if length is None
                else [prepare(next(rest)) for _ in range(length)]
            )

    def _prepare(self, name: str, kind: InputKind, value: Any) -> Any:
        if kind is not InputKind.FORWARDED:
            value = self.ctx.dereference(value)
        is_users_host_op = self.rule.is_users and self.rule.on_host
        if kind is InputKind.STATIC or (kind is InputKind.ARRAY and is_users_host_op):
            return tensors.to_static(value, name)
        if kind is InputKind.INDICES:
            return tensors.to_indices(value)
        if kind is InputKind.BOUNDS:
            return value if (elements := tensors.known(value)) is None else elements
        if kind is InputKind.ARRAY:
            self.operands.append(value)
            return _Slot(len(self.operands) - 1)
        self.is_pure = False
        return value

    def _x64_mode(self, arguments: Sequence[Any]) -> contextlib.AbstractContextManager[Any]:
        """A user's rule makes arrays of JAX's default dtypes, which other nodes must not change."""
        if not self.rule.is_users or self.ctx.is_callers_x64 or has_64_bits(self.node):
            return contextlib.nullcontext()
        dtypes = (getattr(leaf, "dtype", None) for leaf in jax.tree.leaves(arguments))
        return jax.enable_x64(any(map(is_64_bit, dtypes)))

    def _compute(self, arrays: Sequence[Any]) -> list[Any]:
        def fill(argument: Any) -> Any:
            if isinstance(argument, list):
                return [fill(item) for item in argument]
            return arrays[argument] if isinstance(argument, _Slot) else argument

        parameters = self.rule.parameters
        attrs = {
            name: _attribute(value, parameters.attrs.get(name, InputKind.VALUE))
            for name, value in self.node.attrs.items()
            if name in parameters.attrs or parameters.takes_any_attr
        }
        context = [self.ctx] if parameters.wants_context else []
        arguments = [*context, *map(fill, self.arguments)]
        with self._x64_mode(arguments), shapes_left_to_jax(self.rule):
            results = _flatten(self.rule.function(*arguments, **attrs))
        if self.node.dtypes is None:
            return results
        if len(results) != len(self.node.dtypes):
            raise InvalidArgumentError(
                f"The rule returned {len(results)} values, and the op has {len(self.node.dtypes)}."
            )
        return [_conform(*pair) for pair in zip(results, self.node.dtypes, strict=True)]

    def _fold(self) -> tuple[list[Any] | None, bool]:
        if not (self.is_pure and self.arguments and _is_plain(self.arguments)):
            return None, False
        if not folding.is_foldable(self.operands):
            return None, False
        details = hashable([*self.node.attrs.items(), self.arguments])
        key = (self.rule, self.node.op, self.node.dtypes, self.ctx.is_callers_x64, details)
        limit = "max_expanded_bytes" if self.makes_strings else "max_tensor_bytes"
        folded, is_checked = folding.fold(key, self._compute, self.operands, limit) or (None, False)
        if folded is None or self.node.dtypes is None or all(map(tensors.is_host, self.operands)):
            return folded, is_checked
        pairs = zip(folded, self.node.dtypes, strict=True)
        return [
            x if folding.is_partial(x) else _conform(x, dtype) for x, dtype in pairs
        ], is_checked

    def _as_array(self, operand: Any) -> Any:
        is_text = isinstance(operand, np.ndarray) and operand.dtype == STRING
        return operand if is_text and self.rule.is_users else tensors.to_device(operand)

    def results(self) -> list[Any]:
        folded, is_checked = self._fold()
        if folded is not None and is_checked and not any(map(folding.is_partial, folded)):
            return folded
        results = self._compute(list(map(self._as_array, self.operands)))
        if folded is None or self.node.dtypes is None:
            return results
        return [
            result
            if part is None
            else Symbolic(part, dtype, result)
            if folding.is_partial(part)
            else part
            for part, result, dtype in zip(folded, results, self.node.dtypes, strict=True)
        ]
