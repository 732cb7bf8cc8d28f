"""Running a rule on the host, in TensorFlow's dtypes, when its inputs are known."""

from __future__ import annotations

import dataclasses
import functools
import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from tf2jax._config import current_options
from tf2jax._formats.allowances import enforce
from tf2jax._formats.dtypes import STRING
from tf2jax._runtime import checks, host_jaxprs
from tf2jax._runtime.elements import Linear, TracedScalar
from tf2jax._runtime.failures import Failure
from tf2jax._runtime.host_jaxprs import MAX_HOST_SIZE, MAX_PARTIAL_SIZE, HostValue, fits
from tf2jax._runtime.precision import is_x64_on
from tf2jax._runtime.values import Marker, Symbolic, is_host, is_traced

Compute = Callable[[Sequence[Any]], list[Any]]


@dataclasses.dataclass
class _Traced:
    """A rule's jaxpr: first the results that it computes, then the conditions that it checks."""

    jaxpr: Any
    # Per result: the host value that the rule returned outright, or None.
    direct: list[Any]
    failures: list[Failure]

    @functools.cached_property
    def compiled(self) -> Callable[..., Any]:
        return jax.jit(jaxpr_as_fun(self.jaxpr))


_CACHE_SIZE = 4096
_cache: OrderedDict[Hashable, _Traced | None] = OrderedDict()
_cache_lock = threading.Lock()


def _is_direct(result: Any) -> bool:
    return is_host(result) or isinstance(result, Marker)


def largest_array_bytes(closed: Any) -> int:
    """Of the arrays that a jaxpr computes, as far as their shapes are numbers."""
    avals = (var.aval for equation in closed.eqns for var in equation.outvars)
    sizes = (
        math.prod(aval.shape) * aval.dtype.itemsize for aval in avals if hasattr(aval, "shape")
    )
    return max((size for size in sizes if isinstance(size, int)), default=0)


def _check_size(size: int) -> None:
    """Small operands decide this size, as for Fill or Tile, so it is the model that declares it."""
    ctx = checks.running.get(None)
    is_text = ctx is not None and STRING in (ctx.node.dtypes or ())
    option = "max_expanded_bytes" if is_text else "max_tensor_bytes"
    enforce(option, size, "The op would make a tensor of {} bytes.")


def _trace(compute: Compute, specs: Sequence[jax.ShapeDtypeStruct], x64: bool) -> _Traced | None:
    direct: list[Any] = []
    failures: list[Failure] = []

    def computed_and_checked(*arrays: jax.Array) -> list[Any]:
        with checks.collecting() as collected:
            results = compute(arrays)
        direct.extend(result if _is_direct(result) else None for result in results)
        failures.extend(failure for _, failure in collected)
        conditions = [condition for condition, _ in collected]
        return [result for result in results if not _is_direct(result)] + conditions

    with jax.enable_x64(x64):
        jaxpr = jax.make_jaxpr(computed_and_checked)(*specs)
    results = jaxpr.out_avals[: len(jaxpr.out_avals) - len(failures)]
    _check_size(largest_array_bytes(jaxpr))
    is_small = all(fits(aval.shape, MAX_HOST_SIZE) for aval in results) and all(
        fits(value.shape, MAX_HOST_SIZE) for value in filter(is_host, direct)
    )
    is_closed = not any(isinstance(const, jax.core.Tracer) for const in jaxpr.consts)
    return (
        _Traced(jaxpr, direct, failures) if is_small and is_closed and not jaxpr.effects else None
    )


def _cached_trace(key: Hashable, compute: Compute, operands: Sequence[Any]) -> _Traced | None:
    x64 = all(map(is_host, operands)) or is_x64_on()
    signature = tuple((x.shape, np.dtype(x.dtype)) for x in operands)
    key = (key, x64, *current_options().values())
    with _cache_lock:
        if (key, signature) in _cache:
            _cache.move_to_end((key, signature))
            return _cache[key, signature]
    traced = _trace(compute, [jax.ShapeDtypeStruct(*entry) for entry in signature], x64)
    with _cache_lock:
        _cache[key, signature] = traced
        if len(_cache) > _CACHE_SIZE:
            _cache.popitem(last=False)
    return traced


@functools.cache
def _host_device() -> Any:
    """An accelerator rounds in its own way, and may lack a dtype."""
    is_cpu_allowed = "cpu" in (jax.config.jax_platforms or "cpu")  # type: ignore[attr-defined]
    return jax.local_devices(backend="cpu")[0] if is_cpu_allowed else None


def _run_in_xla(traced: _Traced, operands: Sequence[Any]) -> list[HostValue]:
    with jax.enable_x64(True), jax.core.eval_context(), jax.default_device(_host_device()):
        return [np.asarray(result) for result in traced.compiled(*operands)]


def _host_value(operand: Any) -> HostValue:
    if isinstance(operand, np.ndarray | Symbolic):
        return operand if isinstance(operand, np.ndarray) else operand.elements
    # Following a traced integer through sums shows that a slice from i to i + 3 has length 3.
    if is_traced(operand) and operand.shape == () and operand.dtype in (np.int32, np.int64):
        return np.array(Linear(TracedScalar(operand), 1, 0))
    return None


def is_foldable(operands: Sequence[Any]) -> bool:
    """Whether something of an op's result may follow from what is known of these operands."""
    if all(isinstance(x, np.ndarray) for x in operands):
        return all(x.size <= MAX_HOST_SIZE and x.dtype != object for x in operands)
    return any(_host_value(x) is not None for x in operands) and all(
        isinstance(x, np.ndarray | Symbolic | jax.Array)
        and fits(x.shape, MAX_PARTIAL_SIZE)
        and host_jaxprs.is_index_like(x.dtype)
        for x in operands
    )


def fold(key: Hashable, compute: Compute, operands: Sequence[Any]) -> tuple[list[Any], bool] | None:
    """What can be known of `compute(operands)`; `key` stands for `compute` in the cache.

    Each result is a host value, an object array with partly known elements, or None. The flag says
    whether all of the rule's checks were made.
    """
    traced = _cached_trace(key, compute, operands)
    if traced is None:
        return None
    outputs = host_jaxprs.run(traced.jaxpr, list(map(_host_value, operands)))
    is_numeric = all(isinstance(x, np.ndarray) for x in operands)
    if is_numeric and any(output is None or output.dtype == object for output in outputs):
        outputs = _run_in_xla(traced, operands)
    count, is_checked = len(outputs) - len(traced.failures), True
    for condition, failure in zip(outputs[count:], traced.failures, strict=True):
        if condition is not None and condition.dtype != object:
            checks.require(condition, failure.message, failure.kind)
        else:
            is_checked = False
    computed = iter(zip(outputs, traced.jaxpr.out_avals, strict=True))
    results = [_as_value(*next(computed)) if value is None else value for value in traced.direct]
    return results, is_checked


def _as_value(output: HostValue, aval: Any) -> Any:
    if output is not None and output.dtype == object and host_jaxprs.is_complete(output):
        return Symbolic(output, aval.dtype)
    return output


def is_partial(result: Any) -> bool:
    """Whether a result of `fold` still has to be computed on the device."""
    if isinstance(result, np.ndarray) and result.dtype == object:
        return not host_jaxprs.is_complete(result)
    return result is None
