"""A call outside `jit` is compiled too, once for each signature of its inputs.

The compiled function returns its status, which costs less than raising. If that is not zero, or if
JAX cannot trace the graph, the caller runs it op by op, which gives TensorFlow's result or error.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax import _config
from tf2jax._api.meshes import run_on_any_mesh
from tf2jax._api.padded_outputs import Padded, as_output, trim
from tf2jax._api.static_arrays import Constant, for_jit
from tf2jax._api.string_arrays import Strings
from tf2jax._eval.control.compiled_loops import EndlessListError
from tf2jax._eval.partial_eval import MAX_PARTIAL_SIZE
from tf2jax._formats.dtypes import STRING
from tf2jax._values.checks import require
from tf2jax._values.precision import NARROWER, fits, is_x64_on
from tf2jax._values.tensors import is_traced, known, to_device
from tf2jax.errors import DynamicShapeError, Tf2JaxError

# For each function. The one that was used longest ago is dropped first.
MAX_SIGNATURES = 64
# The lengths that a list which grows without a bound is given room for, in turn.
_ROOMS = (1 << 7, 1 << 11, 1 << 15)

Results = tuple[list[Any], dict[str, Any]]
# From params, tensors, a key, the caller's x64 setting and a function of the `Results`, to what
# that function returns, and to the status if there are checks.
Trace = Callable[[dict[str, Any], list[Any], Any, bool, Callable[..., Any]], tuple[Any, Any]]


def new_cache() -> Callable[[Hashable], list[Any]]:
    """From a key to its cell, a list that is empty until the caller fills it."""
    return functools.lru_cache(MAX_SIGNATURES)(lambda _: [])


class Compiled:
    """A function for one signature. `static` holds the tensors whose values are built into it."""

    def __init__(self, trace: Trace, keys: Sequence[str], static: dict[int, Any], is_x64: bool):
        # Whether a shape has turned out to depend on the values of the other tensors.
        self.is_refused = False
        # Whether that was only for want of a bound on a list.
        self.needs_room = False

        def run(params: Any, tensors: Any, rng: Any) -> tuple[Any, dict[str, Any]]:
            (results, written), status = trace(params, tensors, rng, is_x64, _as_arrays)
            everything = [*results, *(written[key] for key in sorted(written))]
            # Narrowing an integer here spares it a trip through NumPy.
            narrow = {
                place: x.astype(NARROWER[x.dtype])
                for place, x in enumerate(everything)
                if isinstance(x, jax.Array) and x.dtype in (np.int64, np.uint64) and not is_x64
            }
            do_fit = [fits(everything[place], x.dtype).all() for place, x in narrow.items()]
            has_passed = True if status is None else status == 0
            is_plain = status is None and not narrow
            flags = None if is_plain else jnp.array([has_passed, jnp.array(do_fit, bool).all()])
            return (results, narrow, flags), written

        def plain_call(values: Sequence[Any], traced: Sequence[Any], rng: Any) -> Any:
            rest = (x.astype(x.dtype) if getattr(x, "weak_type", False) else x for x in traced)
            count = len(static) + len(traced)
            tensors = [static[i] if i in static else next(rest) for i in range(count)]
            params = dict(zip(keys, values, strict=True))
            return run_on_any_mesh(functools.partial(run, rng=rng), params, tensors)

        self._jitted = jax.jit(plain_call)

    def __call__(
        self, values: Sequence[Any], traced: Sequence[Any], rng: Any, may_narrow: bool
    ) -> Results | None:
        """None if a check fails. Integers that fit come in 32 bits if `may_narrow`."""
        (results, narrow, flags), written = self._jitted(tuple(values), tuple(traced), rng)
        if flags is not None:
            if (found := known(flags)) is None:
                require(flags[0], "A check failed under `vmap`.")
            elif not found[0]:
                return None
            elif found[1] and may_narrow:
                results = [narrow.get(place, x) for place, x in enumerate(results)]
                places = enumerate(sorted(written), len(results))
                written = {key: narrow.get(place, written[key]) for place, key in places}
        for position, x in enumerate(results):
            if isinstance(x, Strings):
                results[position] = np.asarray(x)
            elif isinstance(x, Padded):
                if is_traced(x.length) and known(x.length) is None:
                    return None
                results[position] = trim(x)
        return results, written


def _as_arrays(values: Sequence[Any], written: dict[str, Any]) -> Results:
    def as_array(value: Any) -> Any:
        return value if value.dtype == STRING else to_device(value)

    results = [for_jit(as_output(value, "A result", as_array)) for value in values]
    return results, {key: to_device(value) for key, value in written.items()}


def _may_decide_shapes(tensor: Any) -> bool:
    is_small = tensor.dtype.kind in "biu" and np.prod(tensor.shape) <= MAX_PARTIAL_SIZE
    return is_small and known(tensor) is not None


@dataclasses.dataclass(eq=False)
class CompiledCalls:
    trace: Trace
    # Of the params, in the order in which their values are passed.
    keys: Sequence[str]

    def __post_init__(self) -> None:
        self._cell = new_cache()

    def find(self, tensors: Sequence[Any], static: Collection[int], is_x64: bool) -> Compiled:
        fixed = {position: np.array(known(tensors[position])) for position in static}
        types = (
            Constant.of(fixed[i]) if i in fixed else (x.shape, x.dtype)
            for i, x in enumerate(tensors)
        )
        cell = self._cell((_config.label(), is_x64, is_x64_on(), *types))
        if not cell:
            cell.append(Compiled(self.trace, self.keys, fixed, is_x64))
        return cell[0]

    def __call__(
        self,
        values: Sequence[Any],
        tensors: Sequence[Any],
        static: Collection[int],
        rng: Any,
        is_x64: bool,
        may_narrow: bool,
        may_retry: bool = True,
    ) -> Results | None:
        """None if the function has to run op by op."""
        compiled = self.find(tensors, static, is_x64)
        if not compiled.is_refused:
            traced = [x for position, x in enumerate(tensors) if position not in static]
            try:
                return compiled(values, traced, rng, may_narrow)
            except DynamicShapeError as error:
                compiled.is_refused, compiled.needs_room = True, isinstance(error, EndlessListError)
            except Tf2JaxError:
                return None
        for room in _ROOMS if compiled.needs_room and may_retry else ():
            with _config.overridden({"max_dynamic_size": room}, is_callers=True):
                if found := self(values, tensors, static, rng, is_x64, may_narrow, may_retry=False):
                    return found
        more = {position for position, x in enumerate(tensors) if _may_decide_shapes(x)}
        if more.issubset(static) or not may_retry:
            return None
        return self(values, tensors, {*static, *more}, rng, is_x64, may_narrow)
