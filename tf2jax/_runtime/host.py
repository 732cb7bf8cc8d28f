"""Ops that run on the host, and strings, which JAX cannot hold.

A string tensor is a NumPy array of `bytes`. One that depends on traced values is `Pending`: a
recipe, which runs in a callback if an op ever makes numbers of it.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._formats.dtypes import STRING
from tf2jax._runtime import checks, varying
from tf2jax._runtime.failures import Failure
from tf2jax._runtime.forms import Container, Form
from tf2jax._runtime.precision import from_words, is_64_bit, to_words
from tf2jax._runtime.registry import Rule
from tf2jax._runtime.rule_calls import RuleCall
from tf2jax._runtime.values import Restricted, is_tensor, known, to_device
from tf2jax.errors import DynamicShapeError, Tf2JaxError

if TYPE_CHECKING:
    from tf2jax._runtime.evaluator import Context

USE_STAGES = (
    "Call the function outside `jit`, or apply `jit` to fn.core, between fn.preprocess and"
    " fn.postprocess."
)
_INT32 = np.dtype(np.int32)
# Beside the rules that move data: those that only pick, compare or zero their string inputs.
_PICKING = frozenset(
    """ConjugateTranspose DynamicPartition DynamicStitch Gather GatherNd GatherV2 InplaceUpdate
    MatrixDiagPartV3 OneHot ParallelDynamicStitch RandomShuffle ReverseSequence ScatterNd Select
    SelectV2 SparseToDense StatelessShuffle StridedSliceGrad
    TensorScatterUpdate TensorStridedSliceUpdate ZerosLike""".split()  # noqa: SIM905
)
_COMPARING = frozenset(
    "Equal ListDiff NotEqual Unique UniqueV2 UniqueWithCounts UniqueWithCountsV2".split()  # noqa: SIM905
)
# These work element by element, and may refuse the strings that zeros would lead to.
_PARSING = frozenset(("DecodeBase64", "StringToNumber", "Substr", "UnicodeTranscode"))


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

    def form(self) -> Form:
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

    with checks.collecting():
        examples = like or run([recipe.example for recipe in recipes])
    ports = [port for port, example in enumerate(examples) if example.dtype != STRING]

    dtypes, ctx = [source.dtype for source in sources], checks.running.get()
    failure, is_checked = Failure("An op that runs on the host failed."), ctx.status is not None
    places = ctx.places()

    def numbers(*arrays: np.ndarray) -> tuple[list[np.ndarray], bool]:
        results, has_passed = examples, True
        try:
            with jax.enable_x64(True):
                results = compute(list(map(_from_callback, map(np.asarray, arrays), dtypes)))
        except Tf2JaxError as error:
            failure.message, failure.kind = error.args[0], type(error)
            failure.places, has_passed = error._trail or places, False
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
        axes = frozenset().union(*(varying.axes_of(jax.typeof(source)) for source in sources))
        arrays, has_passed = jax.tree.map(lambda x: varying.vary(x, axes), found)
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
            # In a callback, no evaluator is there to say which node it was.
            error._trail = () if checks.running.get(None) else places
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
    if ctx.node.op in _PARSING:
        shape = np.broadcast_shapes(*(_recipe(value).shape for value in inputs))
        like = [np.full(shape, b"" if d == STRING else 0, d) for d in ctx.node.dtypes or ()]
    return later(_detached(rule, ctx), inputs, like)


def needs_codes(rule: Rule, ctx: Context, inputs: Sequence[Any]) -> bool:
    """Whether the op only rearranges or compares strings."""
    is_plain = rule.moves_data or ctx.node.op in _PICKING or ctx.node.op in _COMPARING
    return is_plain and any(map(is_text, inputs))


def call_on_codes(rule: Rule, ctx: Context, inputs: Sequence[Any]) -> list[Any]:
    """Run a numeric rule on an integer for each string, where 0 is the empty one."""
    if any(isinstance(value, Pending) for value in inputs):
        if ctx.node.op.startswith(("Unique", "ListDiff", "Dynamic")):
            raise next(value for value in inputs if isinstance(value, Pending)).refusal()
        RuleCall(rule, ctx, inputs)  # Raises if a traced value decides a shape.
        bare = ctx.detached()
        return later(lambda xs: list(map(known, call_on_codes(rule, bare, xs))), inputs)

    table = np.concatenate([np.array([b""], object), *(x.ravel() for x in inputs if is_text(x))])
    codes = np.arange(len(table), dtype=_INT32)
    if ctx.node.op in _COMPARING:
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
        results = RuleCall(rule, dataclasses.replace(ctx, node=node), coded).results()

    def decoded(result: Any) -> Any:
        if (elements := known(result)) is not None:
            return np.asarray(table[elements.ravel()]).reshape(elements.shape)
        # Under `jit`, an index out of range may give any integer.
        codes = jnp.clip(to_device(result), 0, len(table) - 1)
        return later(lambda xs: [table[xs[0].ravel()].reshape(xs[0].shape)], [codes])[0]

    return [decoded(x) if d == STRING else x for x, d in zip(results, dtypes, strict=True)]
