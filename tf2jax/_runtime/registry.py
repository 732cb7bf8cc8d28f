"""The table of rules, and how a rule's signature says what it needs."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import typing
from collections.abc import Callable, Collection
from typing import Annotated, Any, TypeVar

import jax
import numpy as np

from tf2jax._runtime.resources import Resource


class Kind(enum.Enum):
    ARRAY = enum.auto()
    STATIC = enum.auto()
    INDICES = enum.auto()
    BOUNDS = enum.auto()
    VALUE = enum.auto()
    FORWARDED = enum.auto()
    BYTES = enum.auto()


Array = jax.Array
# An input that must be known at trace time. Symbolic dimensions come with dtype object.
Static = Annotated[np.ndarray, Kind.STATIC]
# A scalar, or a vector as a tuple, of Python ints where known and traced scalars where not.
Indices = Annotated[Any, Kind.INDICES]
# Small integers as a NumPy array if they are known; else as they are, with what is known of them.
Bounds = Annotated[Any, Kind.BOUNDS]
# An input as it is: on the host, on the device, or not a tensor at all.
Value = Annotated[Any, Kind.VALUE]
# Like Value, but a reference variable is passed on unread.
Forwarded = Annotated[Any, Kind.FORWARDED]

_NAMED_KINDS = {"Static": Kind.STATIC, "bytes": Kind.BYTES}


def _kind_of(annotation: Any) -> Kind:
    if typing.get_origin(annotation) is Annotated and isinstance(annotation.__metadata__[0], Kind):
        return annotation.__metadata__[0]
    if typing.get_origin(annotation) is not None:
        kinds = [_kind_of(argument) for argument in typing.get_args(annotation)]
        return next((kind for kind in kinds if kind is not Kind.ARRAY), Kind.ARRAY)
    return (
        Kind.BYTES
        if annotation is bytes
        else Kind.FORWARDED
        if annotation is Resource
        else Kind.ARRAY
    )


def _parameter_kind(function: Callable[..., Any], parameter: inspect.Parameter) -> Kind:
    annotation = parameter.annotation
    if not isinstance(annotation, str):
        return _kind_of(annotation)
    while isinstance(function, functools.partial):
        function = function.func
    holder = type("Holder", (), {"__annotations__": {"value": annotation}})
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    try:
        return _kind_of(typing.get_type_hints(holder, namespace, include_extras=True)["value"])
    except NameError:
        # A user's rule may name something that it imported inside a function.
        return _NAMED_KINDS.get(annotation.rstrip("]").replace("[", ".").split(".")[-1], Kind.ARRAY)


@dataclasses.dataclass(frozen=True)
class Parameters:
    wants_context: bool
    inputs: tuple[tuple[str, Kind], ...]
    more_inputs: tuple[str, Kind] | None
    attrs: dict[str, Kind]
    takes_any_attr: bool

    def input(self, position: int) -> tuple[str, Kind]:
        if position < len(self.inputs):
            return self.inputs[position]
        return self.more_inputs or (f"input {position}", Kind.ARRAY)


@dataclasses.dataclass(frozen=True, eq=False)
class Rule:
    """How to compute one op."""

    function: Callable[..., Any]
    ignore: Collection[str] = ()
    needs_x64: bool | Callable[[Any], bool] = False
    moves_data: bool = False
    limits: str = ""
    embedded: Callable[[Any], Any] | None = None
    on_host: bool = False
    fixed_shapes: bool = False
    # It comes from `register_op`. Nothing that we know about the op's own rule applies to it.
    is_users: bool = False

    @functools.cached_property
    def parameters(self) -> Parameters:
        listed = list(inspect.signature(self.function).parameters.values())
        wants_context = bool(listed) and listed[0].name == "ctx"
        by_kind: dict[Any, list[tuple[str, Kind]]] = {}
        for parameter in listed[wants_context:]:
            kind = parameter.kind or inspect.Parameter.POSITIONAL_OR_KEYWORD
            entry = (parameter.name, _parameter_kind(self.function, parameter))
            by_kind.setdefault(kind, []).append(entry)
        return Parameters(
            wants_context,
            tuple(by_kind.get(inspect.Parameter.POSITIONAL_OR_KEYWORD, ())),
            next(iter(by_kind.get(inspect.Parameter.VAR_POSITIONAL, ())), None),
            dict(by_kind.get(inspect.Parameter.KEYWORD_ONLY, ())),
            inspect.Parameter.VAR_KEYWORD in by_kind,
        )


RULES: dict[str, Rule] = {}
# The limit of an op whose shapes depend on values.
PADDED_UNDER_JIT = (
    "Under `jit`, a size that depends on traced values is"
    " [padded](strings-and-shapes.md#shapes-that-depend-on-values)."
)

F = TypeVar("F", bound=Callable[..., Any])


def op(
    *names: str,
    ignore: Collection[str] = (),
    needs_x64: bool | Callable[[Any], bool] = False,
    moves_data: bool = False,
    limits: str = "",
    embedded: Callable[[Any], Any] | None = None,
) -> Callable[[F], F]:
    """Register a rule for the named ops.

    Args:
        ignore: Attributes that cannot change the result, such as performance hints.
        needs_x64: The kernel computes in 64 bits even if its tensors have fewer. It may be a test
            of the node.
        moves_data: The rule only rearranges the elements of its `Array` inputs.
        limits: What the rule does not do, for the page of supported ops.
        embedded: From a node to a function that it holds in a format of its own, and that needs
            rules too.
    """

    def register(function: F) -> F:
        rule = Rule(function, tuple(ignore), needs_x64, moves_data, limits, embedded)
        for name in names:
            if RULES.setdefault(name, rule) is not rule:
                raise RuntimeError(f"{name} has two rules")
        return function

    return register


def host_op(
    *names: str, ignore: Collection[str] = (), fixed_shapes: bool = False, limits: str = ""
) -> Callable[[F], F]:
    """Register a rule that runs on the host: its inputs are `Static`, its results NumPy arrays.

    Args:
        fixed_shapes: The shapes of the results follow from those of the inputs, and the rule takes
            zeros for any number. It can then run in a callback, if its inputs are traced.
    """

    def register(function: F) -> F:
        op(*names, ignore=ignore, limits=limits)(function)
        rule = dataclasses.replace(RULES[names[0]], on_host=True, fixed_shapes=fixed_shapes)
        RULES.update(dict.fromkeys(names, rule))
        return function

    return register


def elementwise(**functions: Callable[..., Any]) -> None:
    """Register ops that have only array inputs and no attributes."""
    for name, function in functions.items():
        op(name)(_positional(function))


def _positional(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arrays: function(*arrays)
