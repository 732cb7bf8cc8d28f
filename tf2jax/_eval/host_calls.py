"""Ops that run on the host, and strings, which JAX cannot hold.

A string tensor is a NumPy array of `bytes`. One that depends on traced values is `Pending`: a
recipe, which runs in a callback if an op ever makes numbers of it.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval import manual_axes
from tf2jax._eval.context import Context
from tf2jax._eval.edge.status import are_checks_wanted
from tf2jax._eval.registry import Rule
from tf2jax._eval.rule_calls import RuleCall
from tf2jax._formats.dtypes import STRING
from tf2jax._values import checks
from tf2jax._values.carries import Carry, Container
from tf2jax._values.checks import Failure
from tf2jax._values.precision import from_words, is_64_bit, to_words
from tf2jax._values.tensors import Restricted, is_tensor, known, to_device
from tf2jax.errors import DynamicShapeError, Tf2JaxError

USE_STAGES = (
    "Call the function outside `jit`, or apply `jit` to fn.core, between fn.preprocess and"
    " fn.postprocess."
)
_INT32 = np.dtype(np.int32)


@dataclasses.dataclass(frozen=True, eq=False)
class Pending(Restricted, Container):
    """The strings that `compute` makes of the values of `sources`."""

    compute: Callable[[Sequence[np.ndarray]], np.ndarray]
    sources: tuple[jax.Array, ...]
    # What it gives if all sources are zero.
    example: np.ndarray
    dtype = STRING

    @property
    def shape(self) -> tuple[int, ...]:
        return self.example.shape

    def refusal(self) -> DynamicShapeError:
        return DynamicShapeError(f"These strings depend on traced values. {USE_STAGES}")

    def carry(self) -> Carry:
        raise self.refusal()


def is_text(value: Any) -> bool:
    return isinstance(value, Pending) or (isinstance(value, np.ndarray) and value.dtype == STRING)


def _is_unknown(value: Any) -> bool:
    return isinstance(value, Pending) or (is_tensor(value) and known(value) is None)


def _recipe(value: Any) -> Pending:
    if isinstance(value, Pending):
        return value
    if not _is_unknown(value):
        return Pending(lambda _: value, (), value)
    array = to_device(value)
    if not all(isinstance(size, int) for size in array.shape):
        raise DynamicShapeError("An op that runs on the host cannot take symbolic shapes.")
    return Pending(lambda xs: xs[0], (array,), np.zeros(array.shape, array.dtype))


def _for_callback(array: Any) -> Any:
    """JAX runs a callback with the process's x64 setting, which may cut what comes and goes."""
    return to_words(array) if is_64_bit(array.dtype) else array


def _from_callback(array: Any, dtype: np.dtype) -> Any:
    return from_words(array, dtype) if is_64_bit(dtype) else array


def now_or_later(run: Callable[[list[Any]], list[Any]], inputs: Sequence[Any]) -> list[Any]:
    return later(run, inputs) if any(map(_is_unknown, inputs)) else run(list(map(known, inputs)))


def later(
    run: Callable[[list[Any]], list[Any]], inputs: Sequence[Any], like: Sequence[Any] = ()
) -> list[Any]:
    """The results of `run`, once its inputs are known.

    They are shaped as `like`, or else as what it gives for zeros.
    """
    recipes = [_recipe(known(x) if is_tensor(x) and not _is_unknown(x) else x) for x in inputs]
    sources = tuple(source for recipe in recipes for source in recipe.sources)
    # Only these may be kept: a callback outlives the trace.
    steps = [(recipe.compute, len(recipe.sources)) for recipe in recipes]

    def compute(arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        rest = map(np.asarray, arrays)
        return run([step([next(rest) for _ in range(count)]) for step, count in steps])

    try:
        examples = like or run([recipe.example for recipe in recipes])
    except Tf2JaxError as error:
        error._trail = ()  # The interpreter adds it.
        raise
    ports = [port for port, example in enumerate(examples) if example.dtype != STRING]

    dtypes, is_checked = [source.dtype for source in sources], are_checks_wanted()
    failure = Failure("An op that runs on the host failed.")

    def numbers(*arrays: np.ndarray) -> tuple[list[np.ndarray], bool]:
        results, has_passed = examples, True
        try:
            with jax.enable_x64(True):
                results = compute(list(map(_from_callback, map(np.asarray, arrays), dtypes)))
        except Tf2JaxError as error:
            failure.message, failure.kind = error.args[0], type(error)
            failure.places, failure.has_all_places = error._trail, bool(error._trail)
            has_passed = False
            if not is_checked:
                raise failure.error() from None
        return [_for_callback(np.asarray(results[port])) for port in ports], has_passed

    computed = {}
    if ports:
        like = [*(_for_callback(examples[port]) for port in ports), np.True_]
        specs = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in like]
        operands = map(_for_callback, lax.stop_gradient(sources))
        found = jax.pure_callback(
            numbers, (specs[:-1], specs[-1]), *operands, vmap_method="sequential"
        )
        axes = frozenset().union(*(manual_axes.axes_of(jax.typeof(source)) for source in sources))
        arrays, has_passed = jax.tree.map(lambda x: manual_axes.vary(x, axes), found)
        checks.verify(has_passed, failure)
        computed = {
            p: _from_callback(x, examples[p].dtype) for p, x in zip(ports, arrays, strict=True)
        }

    def pending(port: int) -> Pending:
        return Pending(lambda arrays: compute(arrays)[port], sources, examples[port])

    return [computed[port] if port in computed else pending(port) for port in range(len(examples))]


def _detached(rule: Rule, ctx: Context) -> Callable[[list[Any]], list[Any]]:
    """The rule as a function of host values that keeps no tracer alive."""
    bare, places = ctx.detached(), ctx.places()

    def run(inputs: list[Any]) -> list[Any]:
        try:
            with jax.ensure_compile_time_eval():
                return [known(result) for result in RuleCall(rule, bare, inputs).results()]
        except Tf2JaxError as error:
            # In a callback, no interpreter is there to say which node it was.
            error._trail = places
            raise

    return run


def call_on_host(rule: Rule, ctx: Context, inputs: Sequence[Any]) -> list[Any]:
    inputs = [ctx.dereference(value) for value in inputs]
    if not any(map(_is_unknown, inputs)):
        return RuleCall(rule, ctx, inputs).results()
    if not rule.fixed_shapes:
        raise DynamicShapeError(
            "This op runs on the host, and the shapes of its results depend on values that are"
            f" traced. {USE_STAGES}"
        )
    like = []
    if rule.elementwise:  # It may refuse the strings that zeros would lead to.
        shape = np.broadcast_shapes(*(_recipe(value).shape for value in inputs))
        like = [np.full(shape, b"" if d == STRING else 0, d) for d in ctx.node.dtypes or ()]
    return later(_detached(rule, ctx), inputs, like)


def call_on_codes(rule: Rule, ctx: Context, inputs: Sequence[Any]) -> list[Any]:
    """Run a numeric rule on an integer for each string, where 0 is the empty one."""
    if any(isinstance(value, Pending) for value in inputs):
        if rule.dynamic_size:
            raise next(value for value in inputs if isinstance(value, Pending)).refusal()
        RuleCall(rule, ctx, inputs)  # Raises if a traced value decides a shape.
        bare = ctx.detached()
        return later(lambda xs: list(map(known, call_on_codes(rule, bare, xs))), inputs)

    table = np.concatenate([np.array([b""], object), *(x.ravel() for x in inputs if is_text(x))])
    codes = np.arange(len(table), dtype=_INT32)
    if rule.compares:
        firsts: dict[bytes, int] = {}
        codes = np.array([firsts.setdefault(text, i) for i, text in enumerate(table)], _INT32)
    coded, start = [], 1
    for value in inputs:
        size = value.size if is_text(value) else 0
        coded.append(codes[start : start + size].reshape(value.shape) if is_text(value) else value)
        start += size

    dtypes = ctx.node.dtypes or ()
    node = ctx.node.replace(dtypes=tuple(_INT32 if d == STRING else d for d in dtypes))
    is_known = not any(map(_is_unknown, inputs))
    with jax.ensure_compile_time_eval() if is_known else contextlib.nullcontext():
        results = RuleCall(rule, ctx.at_node(node), coded, STRING in dtypes).results()

    def decoded(result: Any) -> Any:
        if (elements := known(result)) is not None:
            return np.asarray(table[elements.ravel()]).reshape(elements.shape)
        # Under `jit`, an index out of range may give any integer.
        codes = jnp.clip(to_device(result), 0, len(table) - 1)
        return later(lambda xs: [table[xs[0].ravel()].reshape(xs[0].shape)], [codes])[0]

    return [decoded(x) if d == STRING else x for x, d in zip(results, dtypes, strict=True)]
