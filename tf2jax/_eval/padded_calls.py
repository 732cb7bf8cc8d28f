"""Running the ordinary rules on padded tensors. `_ops/padded` says how, for each kind of op."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._config import get_config
from tf2jax._eval.context import Context
from tf2jax._eval.edge import x64
from tf2jax._eval.jax_internals import bind
from tf2jax._eval.registry import RULES, InputKind, Rule, extend
from tf2jax._eval.rule_calls import RuleCall, shapes_left_to_jax
from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import Node
from tf2jax._values import checks, padded, sizes
from tf2jax._values.padded import PaddedTensor
from tf2jax._values.symbolic_ints import is_number
from tf2jax._values.tensors import Restricted, known, to_device
from tf2jax.errors import DynamicShapeError, InvalidArgumentError

Handler = Callable[["PaddedCall"], Any]
F = TypeVar("F", bound=Handler)


def takes_padded(
    names: str, *, also_makes: bool | Callable[[PaddedCall], bool] = False
) -> Callable[[F], F]:
    """Register how some ops, whose names white space separates, run on a padded tensor.

    With `also_makes`, the handler also serves `makes_padded`, whose `when` that may be.
    """

    def register(handler: F) -> F:
        extend(names.split(), on_padded=handler)
        when = also_makes if callable(also_makes) else None
        return makes_padded(names, when)(handler) if also_makes else handler

    return register


def makes_padded(names: str, when: Callable[[PaddedCall], bool] | None = None) -> Callable[[F], F]:
    """Register how some ops run if a size of their result is traced. See `Rule`."""

    def register(handler: F) -> F:
        extend(names.split(), on_traced_size=handler, has_traced_size=when)
        return handler

    return register


def users_rule_refusal(op: str) -> str:
    return (
        f"The rule that was registered for {op} cannot take a size that depends on traced values."
        " Call the function outside `jit`."
    )


def is_padded(value: Any) -> bool:
    return isinstance(value, PaddedTensor)


@dataclasses.dataclass(frozen=True)
class PaddedCall:
    ctx: Context
    inputs: list[Any]

    @property
    def node(self) -> Node:
        return self.ctx.node

    @property
    def first(self) -> PaddedTensor:
        return next(filter(is_padded, self.inputs))

    @property
    def origin(self) -> str:
        return next((x.origin for x in self.inputs if padded.sizes_by_axis(x)), str(self.node))

    def refusal(self) -> DynamicShapeError:
        for x in filter(padded.sizes_by_axis, self.inputs):
            return x.refusal("This op cannot take that with these inputs")
        return DynamicShapeError(
            "The shape of this op's result depends on traced values, and `jit` must know it in"
            " advance. Close over the inputs that decide the shape, as Python or NumPy values, or"
            " call the function outside `jit`."
        )

    def expect(self, is_handled: Any) -> None:
        if not is_handled:
            raise self.refusal()

    def only(self, *positions: int) -> None:
        """No input but these may be padded."""
        self.expect(all(i in positions for i, x in enumerate(self.inputs) if is_padded(x)))

    def static(self, position: int) -> Any:
        """An input that must be known, as Python numbers."""
        elements = known(self.inputs[position])
        if elements is None:
            raise self.refusal()
        return elements.tolist()

    def axes(self, position: int, rank: int) -> list[int]:
        listed = np.ravel(self.static(position)).tolist()
        checks.require(all(-rank <= a < rank for a in listed), f"{listed} are not all axes.")
        return [axis % rank for axis in listed]

    def run(self, *inputs: Any, **changes: Any) -> list[Any]:
        """The node's ordinary rule. `changes` are fields of the node, to make it another op."""
        ctx = self.ctx.at_node(self.node.replace(**changes))
        if RULES[ctx.node.op].is_users and ctx.node.op != self.node.op:
            raise DynamicShapeError(users_rule_refusal(ctx.node.op))
        return RuleCall(RULES[ctx.node.op], ctx, inputs).results()

    def run_on_rows(self, size: Any, inputs: Sequence[Any]) -> list[Any]:
        """As `run`. Without a real row, what stands in for one must not fail a check."""
        if is_number(size):
            return self.run(*inputs)

        def unless_empty(eqn: Any, has_passed: Any, number: Any) -> Any:
            return bind(eqn, [has_passed | (sizes.value_of(size) == 0), number])[0]

        return x64.staged(lambda: self.run(*inputs), False, unless_empty)

    def fixed(self, value: Any, size: Any) -> jax.Array:
        """A padded tensor as a plain one, where TensorFlow needs it to have this size."""
        checks.require(value.length == size, f"A size of {size} is needed, and the data decide it.")
        return value.harmless(size)

    def aligned(self, axes: dict[int, int], *, broadcasts: bool = False) -> tuple[list[Any], Any]:
        """The inputs as arrays, and the size that these axes of these inputs have in common."""
        inputs, members = list(self.inputs), {i: self.inputs[i] for i in axes}
        self.only(*axes)
        self.expect(all(x.axis == axes[i] for i, x in members.items() if is_padded(x)))
        plain = [x.shape[axes[i]] for i, x in members.items() if not is_padded(x)]
        fixed = [size for size in plain if size != 1 or not broadcasts]
        tensors = list(filter(is_padded, members.values()))
        size = fixed[0] if fixed else tensors[0].size
        bound = (
            fixed[0] if fixed else functools.reduce(jax.core.max_dim, (x.bound for x in tensors))
        )
        for tensor in tensors:
            if tensor.size != size:
                own, common = tensor.length, sizes.value_of(size)
                fits = (own == common) | (broadcasts & ((own == 1) | ((common == 1) & (not fixed))))
                checks.require(fits, "The sizes of the inputs, which the data decide, differ.")
                if broadcasts and not fixed:
                    size = sizes.ranged(jnp.where(common == 1, own, common), 0, bound)
        for position, value in enumerate(inputs):
            if is_padded(value):
                inputs[position] = value.harmless(
                    bound, may_broadcast=broadcasts and value.size != size
                )
            elif not fixed and isinstance(value, jax.Array) and value.dtype.kind not in "biu":
                # Without a real row, the op may have a NaN derivative on what stands in for it.
                is_used = sizes.value_of(size) > 0
                inputs[position] = jnp.where(is_used, value, lax.stop_gradient(value))
        return inputs, size

    def broadcast(self, *, stretches: bool = True) -> tuple[list[Any], Any, int]:
        """As `aligned`, for inputs that broadcast; also the padded axis, counted from the end."""
        from_end = len(self.first.shape) - self.first.axis
        ranks = enumerate(len(value.shape) for value in self.inputs)
        axes = {i: rank - from_end for i, rank in ranks if rank >= from_end}
        return *self.aligned(axes, broadcasts=stretches), from_end

    def row_by_row(self, axes: dict[int, int], *, broadcasts: bool = False) -> list[Any]:
        """For an op that treats each position along these axes on its own."""
        inputs, size = self.aligned(axes, broadcasts=broadcasts)
        results = self.run_on_rows(size, inputs)
        if is_number(size):
            return results
        self.expect(STRING not in (self.node.dtypes or ()))
        # A result has the padded axis, so if only one axis has its size there is no doubt.
        bound = next(inputs[i].shape[axis] for i, axis in axes.items() if is_padded(self.inputs[i]))
        if all(result.shape.count(bound) == 1 for result in results):
            return [padded.make(x, x.shape.index(bound), size, self.origin) for x in results]
        grown = {
            i: jax.ShapeDtypeStruct(
                tuple(n + (a == axis) for a, n in enumerate(inputs[i].shape)), inputs[i].dtype
            )
            for i, axis in axes.items()
            if is_padded(self.inputs[i])
        }

        def run_grown(arrays: dict[int, jax.Array]) -> list[jax.Array]:
            probed = self.run(*(arrays.get(i, x) for i, x in enumerate(inputs)))
            return list(map(to_device, probed))

        # The results' axes that grow with the inputs' are the padded ones.
        pairs = zip(results, jax.eval_shape(run_grown, grown), strict=True)
        return [self._padded_where_grown(result, larger.shape, size) for result, larger in pairs]

    def _padded_where_grown(self, result: Any, larger: Sequence[Any], size: Any) -> Any:
        self.expect(len(larger) == len(result.shape))
        axes = [axis for axis, n in enumerate(result.shape) if n != larger[axis]]
        if not axes:
            return result
        self.expect(len(axes) == 1 and larger[axes[0]] == result.shape[axes[0]] + 1)
        return padded.make(result, axes[0], size, self.origin)

    def bounded(self, size: Any, guess: Any = None) -> tuple[Any, Any]:
        """A size that is sure to be within a bound, and that bound."""
        if isinstance(size, int) and size < 0:
            raise InvalidArgumentError("A size is negative.")
        if is_number(size):
            return size, size
        low, high = sizes.range_of(size)
        if not sizes.is_finite(low) or low < 0:
            checks.require(sizes.value_of(size) >= 0, "A size is negative.")
        if sizes.is_finite(high):
            high = jax.core.max_dim(high, 0)
            is_sure = sizes.is_finite(low) and low >= 0
            return size if is_sure else sizes.ranged(
                jnp.maximum(sizes.value_of(size), 0), 0, high
            ), high
        bound = get_config("max_dynamic_size") or guess
        if bound is None:
            raise DynamicShapeError(
                "The size of this op's result depends on traced values, and has no known bound."
                " Give it one, as in tf2jax.load(path, max_dynamic_size=1000); or pass what it is"
                " computed from as Python or NumPy values, or call the function outside `jit`."
            )
        length = sizes.value_of(size)
        message = f"The result of {self.node} has more than {bound} rows. Raise max_dynamic_size."
        checks.require(length <= bound, message, DynamicShapeError)
        return sizes.ranged(jnp.clip(length, 0, bound), 0, bound), bound


def elementwise(call: PaddedCall) -> list[Any]:
    inputs, size, from_end = call.broadcast(stretches=RULES[call.node.op].broadcasts)
    results = call.run_on_rows(size, inputs)
    return [padded.make(x, len(x.shape) - from_end, size, call.origin) for x in results]


def reduction(call: PaddedCall) -> list[Any]:
    call.only(0)
    x, neutral = call.first, RULES[call.node.op].reduces
    assert neutral is not None
    if x.axis not in call.axes(1, len(x.shape)):
        return call.row_by_row({0: x.axis})
    return call.run(x.filled(neutral(x.dtype)), *call.inputs[1:])


def padded_handler(rule: Rule) -> Handler | None:
    by_trait = elementwise if rule.elementwise else reduction if rule.reduces else None
    return rule.on_padded or (None if rule.on_host else by_trait)


def _call(ctx: Context, inputs: Sequence[Any]) -> PaddedCall:
    return PaddedCall(ctx, [ctx.dereference(value) for value in inputs])


def _listed(result: Any) -> list[Any]:
    return list(result) if isinstance(result, list | tuple) else [result]


def call_on_padded(rule: Rule, ctx: Context, inputs: Sequence[Any]) -> list[Any]:
    if (handler := padded_handler(rule)) is None:
        who = f"The rule that was registered for {ctx.node.op}" if rule.is_users else "This op"
        raise next(filter(is_padded, inputs)).refusal(f"{who} cannot take that")
    with shapes_left_to_jax(rule):
        return _listed(handler(_call(ctx, inputs)))


def has_traced_size(rule: Rule, ctx: Context, inputs: Sequence[Any]) -> bool:
    if rule.on_traced_size is None or any(isinstance(value, Restricted) for value in inputs):
        return False
    call = _call(ctx, inputs)
    if any(
        known(call.inputs[position]) is None
        for position in rule.inputs_of(ctx.node, InputKind.STATIC)
    ):
        return True
    return rule.has_traced_size is not None and rule.has_traced_size(call)


def call_with_traced_size(rule: Rule, ctx: Context, inputs: Sequence[Any]) -> list[Any]:
    assert rule.on_traced_size is not None
    with shapes_left_to_jax(rule):
        return _listed(rule.on_traced_size(_call(ctx, inputs)))
