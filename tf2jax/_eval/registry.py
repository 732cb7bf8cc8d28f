"""The table of rules, and how a rule's signature says what it needs."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Annotated, Any, TypeVar

import jax
import numpy as np

from tf2jax._graph.ir import Node, Tensor
from tf2jax._values.resources import Resource


class InputKind(enum.Enum):
    ARRAY = enum.auto()
    STATIC = enum.auto()
    INDICES = enum.auto()
    BOUNDS = enum.auto()
    VALUE = enum.auto()
    FORWARDED = enum.auto()
    BYTES = enum.auto()


Array = jax.Array
# An input that must be known at trace time. Symbolic dimensions come with dtype object.
Static = Annotated[np.ndarray, InputKind.STATIC]
# A scalar, or a vector as a tuple, of Python ints where known and traced scalars where not.
Indices = Annotated[Any, InputKind.INDICES]
# Small integers as a NumPy array if they are known; else as they are, with what is known of them.
Bounds = Annotated[Any, InputKind.BOUNDS]
# An input as it is: on the host, on the device, or not a tensor at all.
Value = Annotated[Any, InputKind.VALUE]
# Like Value, but a reference variable is passed on unread.
Forwarded = Annotated[Any, InputKind.FORWARDED]

_NAMED_KINDS = {"Static": InputKind.STATIC, "bytes": InputKind.BYTES}


def _kind_of(annotation: Any) -> InputKind:
    if typing.get_origin(annotation) is Annotated and isinstance(
        annotation.__metadata__[0], InputKind
    ):
        return annotation.__metadata__[0]
    if typing.get_origin(annotation) is not None:
        kinds = [_kind_of(argument) for argument in typing.get_args(annotation)]
        return next((kind for kind in kinds if kind is not InputKind.ARRAY), InputKind.ARRAY)
    return (
        InputKind.BYTES
        if annotation is bytes
        else InputKind.FORWARDED
        if annotation is Resource
        else InputKind.ARRAY
    )


def _parameter_kind(function: Callable[..., Any], parameter: inspect.Parameter) -> InputKind:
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
        return _NAMED_KINDS.get(
            annotation.rstrip("]").replace("[", ".").split(".")[-1], InputKind.ARRAY
        )


@dataclasses.dataclass(frozen=True)
class Parameters:
    wants_context: bool
    inputs: tuple[tuple[str, InputKind], ...]
    more_inputs: tuple[str, InputKind] | None
    attrs: dict[str, InputKind]
    takes_any_attr: bool

    def input(self, position: int) -> tuple[str, InputKind]:
        if position < len(self.inputs):
            return self.inputs[position]
        return self.more_inputs or (f"input {position}", InputKind.ARRAY)


@dataclasses.dataclass(frozen=True, eq=False)
class Rule:
    """All that we know about one op: how to compute it, and its traits."""

    function: Callable[..., Any]
    # Attributes that cannot change the result, such as performance hints.
    ignore: Collection[str] = ()
    # What the rule does not do, for the page of supported ops.
    limits: str = ""
    # The kernel computes in 64 bits even if its tensors have fewer. It may be a test of the node.
    needs_x64: bool | Callable[[Any], bool] = False
    # From a node to a function that it holds in a format of its own, and that needs rules too.
    embedded: Callable[[Any], Any] | None = None
    # It comes from `register_op`.
    is_users: bool = False

    # Each element of the result follows from those of the inputs at its place.
    elementwise: bool = False
    # With `elementwise`: an axis of size 1 stretches to the other inputs' size.
    broadcasts: bool = True
    # It combines its first input along the axes in its second. This gives, for a dtype, the value
    # that changes no result.
    reduces: Callable[[np.dtype], Any] | None = None
    # Each element of a result is zero or an element of an `Array` input.
    moves_data: bool = False
    # As `moves_data`, but it also tests those elements for equality.
    compares: bool = False
    # It writes to a resource, or is there to raise, so it runs even if nothing reads its results.
    has_effect: bool = False
    # It draws from the key that the call is given.
    is_random: bool = False
    # It multiplies matrices or the like, so it belongs on the device.
    is_heavy: bool = False
    # The values of its inputs decide the size of a result, as for a mask.
    dynamic_size: bool = False
    # It needs the indices of a sparse or ragged tensor at trace time.
    needs_structure: bool = False
    # It takes and gives NumPy arrays.
    on_host: bool = False
    # On the host: the shapes of its results follow from those of its inputs, and it takes zeros
    # for any number. It can then run in a callback, if its inputs are traced.
    fixed_shapes: bool = False
    # On the host: it spends its time in a library that lets other threads run.
    frees_gil: bool = False
    # The key in `sizes.RANGE_RULES` that bounds its result on integers.
    interval: str | None = None

    # The rule for strings, if they need one of their own.
    on_strings: Rule | None = None
    # Its kernel for the stages on the host. See `host_interpreter`.
    in_numpy: Rule | None = None
    # Each takes a `PaddedCall`: if an input is padded, if several axes are, and if a size of a
    # result is traced.
    on_padded: Callable[[Any], Any] | None = None
    on_several_axes: Callable[[Any], Any] | None = None
    on_traced_size: Callable[[Any], Any] | None = None
    # Whether a `PaddedCall` has such a size. By default: whether a `Static` input is traced.
    has_traced_size: Callable[[Any], bool] | None = None

    @property
    def leaves_shapes_to_jax(self) -> bool:
        """For such ops JAX refuses the shapes that TensorFlow does, so its error is no bug."""
        return (self.elementwise or self.moves_data or self.is_heavy) and not self.is_users

    @functools.cached_property
    def parameters(self) -> Parameters:
        listed = list(inspect.signature(self.function).parameters.values())
        wants_context = bool(listed) and listed[0].name == "ctx"
        by_kind: dict[Any, list[tuple[str, InputKind]]] = {}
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

    def inputs_of(self, node: Node, kind: InputKind) -> list[int]:
        """The positions of those inputs of a node that the rule takes in this way."""
        groups = (None,) * len(node.inputs) if node.groups is None else node.groups
        owners = (i for i, n in enumerate(groups) for _ in range(1 if n is None else n))
        return [at for at, i in enumerate(owners) if self.parameters.input(i)[1] is kind]


RULES: dict[str, Rule] = {}
# The limit of an op whose shapes depend on values.
PADDED_UNDER_JIT = (
    "Under `jit`, a size that depends on traced values is"
    " [padded](control-flow.md#shapes-that-depend-on-values)."
)

F = TypeVar("F", bound=Callable[..., Any])


def op(*names: str, **traits: Any) -> Callable[[F], F]:
    """Register a rule for the named ops. The keywords are fields of `Rule`."""

    def register(function: F) -> F:
        rule = Rule(function, **traits)
        for name in names:
            if RULES.setdefault(name, rule) is not rule:
                raise RuntimeError(f"{name} has two rules")
        return function

    return register


def host_op(*names: str, **traits: Any) -> Callable[[F], F]:
    """Register a rule that runs on the host: its inputs are `Static`, its results NumPy arrays."""
    return op(*names, on_host=True, **traits)


def elementwise(
    traits: Mapping[str, Any] | None = None, /, **functions: Callable[..., Any]
) -> None:
    """Register elementwise ops that have only array inputs and no attributes."""
    for name, function in functions.items():
        op(name, elementwise=True, **traits or {})(_positional(function))


def _positional(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arrays: function(*arrays)


def extend(names: Iterable[str], **fields: Any) -> None:
    """Add to the records of ops that have a rule."""
    for name in names:
        RULES[name] = dataclasses.replace(RULES[name], **fields)


_UNKNOWN = Rule(lambda: None)


def rule_of(node: Node) -> Rule:
    """For asking about traits. An op without a rule has none."""
    return RULES.get(node.op, _UNKNOWN)


def static_inputs(node: Node) -> list[Tensor]:
    """The inputs that a node's rule needs at trace time."""
    return [node.inputs[i] for i in rule_of(node).inputs_of(node, InputKind.STATIC)]


def _has_own_effect(node: Node) -> bool:
    """A node that takes something and gives nothing can only be there for its effect."""
    if node.callees:
        return False
    return rule_of(node).has_effect or (node.dtypes == () and bool(node.inputs))


def has_effect(node: Node) -> bool:
    inner = (other for callee in node.callees for _, other in callee.walk())
    return _has_own_effect(node) or (bool(node.callees) and any(map(_has_own_effect, inner)))
