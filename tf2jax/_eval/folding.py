"""Running a rule on the host, in TensorFlow's dtypes, when its inputs are known."""

from __future__ import annotations

import dataclasses
import functools
import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax._config import current_options
from tf2jax._eval import partial_eval
from tf2jax._eval.jax_internals import as_function
from tf2jax._eval.partial_eval import MAX_HOST_SIZE, MAX_PARTIAL_SIZE, HostValue, fits
from tf2jax._formats.budgets import enforce
from tf2jax._values.checks import CHECKING, check_p, raise_numbered
from tf2jax._values.precision import is_x64_on
from tf2jax._values.symbolic_ints import Linear, TracedScalar
from tf2jax._values.tensors import Marker, Symbolic, is_host, is_traced

Compute = Callable[[Sequence[Any]], list[Any]]


@dataclasses.dataclass
class _Traced:
    """A rule's jaxpr, for operands of certain types."""

    jaxpr: Any
    # Per result: the host value that the rule returned outright, or None if the jaxpr computes it.
    direct: list[Any]

    @staticmethod
    def of(compute: Compute, operands: Sequence[Any]) -> _Traced:
        direct: list[Any] = []

        def computed(*arrays: jax.Array) -> list[Any]:
            results = compute(arrays)
            direct.extend(result if _is_direct(result) else None for result in results)
            return [result for result in results if not _is_direct(result)]

        return _Traced(jax.make_jaxpr(computed)(*operands), direct)

    def results(self, computed: Iterable[Any]) -> list[Any]:
        rest = iter(computed)
        return [next(rest) if value is None else value for value in self.direct]

    @functools.cached_property
    def checks(self) -> list[Any]:
        return [eqn for eqn in self.jaxpr.eqns if eqn.primitive is check_p]

    @functools.cached_property
    def compiled(self) -> Callable[..., Any]:
        """Gives the results that the jaxpr computes, and whether each check passes."""
        closed, conditions = self.jaxpr, [eqn.invars[0] for eqn in self.checks]
        equations = [eqn for eqn in closed.eqns if not eqn.effects]
        inputs = [*closed.constvars, *closed.invars]
        function = as_function(closed, inputs, equations, [*closed.outvars, *conditions])
        return jax.jit(functools.partial(function, *closed.consts))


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


def _trace(
    compute: Compute, specs: Sequence[jax.ShapeDtypeStruct], x64: bool, limit: str
) -> _Traced | None:
    with jax.enable_x64(x64):
        traced = _Traced.of(compute, specs)
    # Small operands decide this size, as for a tiling, so it is the model that declares it.
    enforce(limit, largest_array_bytes(traced.jaxpr), "The op would make a tensor of {} bytes.")
    results = [*traced.jaxpr.out_avals, *filter(is_host, traced.direct)]
    is_small = all(fits(result.shape, MAX_HOST_SIZE) for result in results)
    is_closed = not any(map(is_traced, traced.jaxpr.consts))
    return traced if is_small and is_closed and traced.jaxpr.effects <= {CHECKING} else None


def _cached_trace(
    key: Hashable, compute: Compute, operands: Sequence[Any], limit: str
) -> _Traced | None:
    x64 = all(map(is_host, operands)) or is_x64_on()
    signature = tuple((x.shape, np.dtype(x.dtype)) for x in operands)
    key = (key, x64, *current_options().values())
    with _cache_lock:
        if (key, signature) in _cache:
            _cache.move_to_end((key, signature))
            return _cache[key, signature]
    traced = _trace(compute, [jax.ShapeDtypeStruct(*entry) for entry in signature], x64, limit)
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
        and partial_eval.is_index_like(x.dtype)
        for x in operands
    )


def fold(
    key: Hashable, compute: Compute, operands: Sequence[Any], limit: str
) -> tuple[list[Any], bool] | None:
    """What can be known of `compute(operands)`; `key` stands for `compute` in the cache.

    Each result is a host value, an object array with partly known elements, or None. `limit` is
    the option that bounds its size. The flag says whether all of the rule's checks were made.
    """
    traced = _cached_trace(key, compute, operands, limit)
    if traced is None:
        return None
    closed = traced.jaxpr
    found = partial_eval.bind(closed, list(map(_host_value, operands))).run(closed.eqns)
    outputs = [found[atom] for atom in (*closed.outvars, *(eqn.invars[0] for eqn in traced.checks))]
    is_numeric = all(isinstance(x, np.ndarray) for x in operands)
    if is_numeric and any(output is None or output.dtype == object for output in outputs):
        outputs = _run_in_xla(traced, operands)
    is_checked = True
    for condition, eqn in zip(outputs[len(closed.outvars) :], traced.checks, strict=True):
        if condition is None or condition.dtype == object:
            is_checked = False
        elif not condition:
            raise_numbered(1, eqn.params["failures"])
    return traced.results(map(_as_value, outputs, closed.out_avals)), is_checked


def _as_value(output: HostValue, aval: Any) -> Any:
    if output is not None and output.dtype == object and partial_eval.is_complete(output):
        return Symbolic(output, aval.dtype)
    return output


def is_partial(result: Any) -> bool:
    """Whether a result of `fold` still has to be computed on the device."""
    if isinstance(result, np.ndarray) and result.dtype == object:
        return not partial_eval.is_complete(result)
    return result is None
