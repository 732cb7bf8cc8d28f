"""A function as three steps: on the host, on the device, and on the host again."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from tf2jax import _config
from tf2jax._api import running, structure
from tf2jax._api.inputs import Leeway, as_tensor
from tf2jax._api.padded_outputs import trim
from tf2jax._api.partition import partition
from tf2jax._api.structure import TensorSpec
from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import Closure, Function, Tensor
from tf2jax._runtime.precision import narrow
from tf2jax._runtime.registry import RULES
from tf2jax._runtime.values import Restricted, is_staging, is_traced, known
from tf2jax.errors import DynamicShapeError, InputTypeError, MissingInputError, PrecisionError

if TYPE_CHECKING:
    from tf2jax._api.program import Trace


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Constant:
    """A feature that decides shapes, or holds strings, so that `jit` must not trace it."""

    shape: tuple[int, ...]
    dtype: np.dtype
    items: tuple[Any, ...] = dataclasses.field(repr=False)

    @staticmethod
    def of(array: np.ndarray) -> Constant:
        return Constant(array.shape, array.dtype, tuple(array.ravel().tolist()))

    def array(self) -> np.ndarray:
        return np.array(self.items, self.dtype).reshape(self.shape)


def _for_jit(value: Any) -> Any:
    """Strings that the core knows at trace time, such as a forest's classes, leave it as static."""
    is_text = isinstance(value, np.ndarray) and value.dtype == STRING
    return Constant.of(value) if is_text else value


class Stages:
    """The stages of one trace. Tensors go between them in dicts."""

    def __init__(self, trace: Trace, warned: set[str]) -> None:
        self._trace, self._warned = trace, warned
        specs = structure.specs(list(trace.inputs.values()))
        self.parts = parts = partition(trace.closure, [spec.dtype for spec in specs])
        self.feature_names = self._named(parts.features, self._keys(trace.inputs, parts.inputs))
        self.result_names = self._named(parts.results, self._keys(trace.outputs, parts.outputs))
        self._cannot_compile = False

    @staticmethod
    def _keys(nest: Any, tensors: Sequence[Tensor]) -> dict[Tensor, str]:
        items = structure.children(nest) if isinstance(nest, Mapping) else None
        ends = structure.keyed(items, tensors)
        return {tensor: key for key, (tensor, _) in ends.items() if isinstance(key, str)}

    def _named(self, tensors: Sequence[Tensor], keys: Mapping[Tensor, str]) -> list[str]:
        def short(tensor: Tensor) -> str:
            return str(Tensor(self.parts.short_names.get(tensor.node, tensor.node), tensor.port))

        names = [keys.get(tensor) or short(tensor) for tensor in tensors]
        return [n if names.count(n) == 1 else str(t) for n, t in zip(names, tensors, strict=True)]

    def _on_host(self, function: Function, args: Sequence[Any]) -> list[Any]:
        closure = Closure(function, self._trace.closure.captures)
        return running.without_params(closure, args, self._warned)

    def _before(self, tensors: Sequence[Any]) -> list[Any]:
        """The first stage, in TensorFlow's own dtypes unless a transformation is watching."""
        if is_staging() or any(map(is_traced, tensors)):
            return self._on_host(self.parts.before, tensors)
        dtypes = map(self.parts.dtypes.get, self.parts.inputs)
        wide = [
            np.asarray(x, dtype) if isinstance(x, jax.Array) else x
            for x, dtype in zip(tensors, dtypes, strict=True)
        ]
        with jax.enable_x64(True):
            values = self._on_host(self.parts.before, wide)
        return [np.asarray(x) if isinstance(x, jax.Array) else x for x in values]

    def preprocess(self, tensors: Sequence[Any]) -> dict[str, Any]:
        features: dict[str, Any] = {}
        values = self._before(tensors)
        for name, tensor, value in zip(
            self.feature_names, self.parts.features, values, strict=True
        ):
            elements = None if isinstance(value, Restricted) else known(value)
            if elements is None:
                raise DynamicShapeError("preprocess runs on the host, so call it outside `jit`.")
            if tensor in self.parts.static:
                features[name] = Constant.of(elements)
            elif is_traced(value):
                # Its elements alone would give it a derivative of zero.
                features[name] = value
            else:
                features[name] = narrow(elements, f"The feature {name!r}")
        return features

    def _tensors(
        self, given: Any, names: Sequence[str], tensors: Sequence[Tensor], step: str
    ) -> list[Any]:
        if not isinstance(given, Mapping) or given.keys() != set(names):
            raise InputTypeError(f"This takes what {step} returns: a dict with the keys {names}.")

        def checked(name: str, tensor: Tensor) -> Any:
            if isinstance(value := given[name], Constant):
                return value.array()
            dtype = self.parts.dtypes.get(tensor)
            spec = TensorSpec(None, value.dtype if dtype is None else dtype)
            return as_tensor(value, spec, repr(name), Leeway.CONVERTIBLE, False)

        return list(map(checked, names, tensors))

    def core(
        self, params: Mapping[str, Any], features: Mapping[str, Any], rng: Any, verify: bool = False
    ) -> tuple[Any, ...]:
        """The results and the written params; with `verify`, also whether all checks passed."""
        tensors = self._tensors(features, self.feature_names, self.parts.features, "preprocess")
        outputs = self._trace.outputs
        if self.parts.after is not None:
            outputs = [TensorSpec(None, STRING, name) for name in self.result_names]
        closure = Closure(self.parts.core, self._trace.closure.captures)
        results, *rest = running.run(closure, outputs, params, tensors, rng, self._warned, verify)
        if self.parts.after is not None:
            results = dict(zip(self.result_names, map(_for_jit, results), strict=True))
        return results, *rest

    def postprocess(self, results: Any, tensors: Sequence[Any] | None) -> Any:
        results = trim(results)
        if self.parts.after is None:
            return results
        args = self._tensors(results, self.result_names, self.parts.results, "core")
        if self.parts.inputs_after and tensors is None:
            raise MissingInputError(
                "Some outputs hold strings from the inputs. Pass those again, as in"
                " fn.postprocess(results, *inputs)."
            )
        inputs = dict(zip(self.parts.inputs, tensors or (), strict=False))
        values = self._on_host(self.parts.after, [*args, *map(inputs.get, self.parts.inputs_after)])
        return running.as_outputs(self._trace.outputs, values)

    @functools.cached_property
    def _compiled(self) -> Any:
        def core(_: Any, params: Any, features: Any, rng: Any) -> Any:
            return self.core(params, features, rng, verify=True)

        return jax.jit(core, static_argnums=0)

    def run_compiled(
        self, params: Mapping[str, Any], tensors: Sequence[Any], rng: Any
    ) -> tuple[Any, dict[str, Any]] | None:
        """None if only running it op by op gives TensorFlow's result, or its error."""
        is_numeric = all(v.dtype != STRING for v in self._trace.closure.variables)
        if (
            self._cannot_compile
            or not is_numeric
            or any(t.variables for t in self._trace.closure.tables)
        ):
            return None
        try:
            features = self.preprocess(tensors)
        except PrecisionError:
            # Op by op, integers that JAX cannot hold may stay on the host.
            return None
        settings = (tuple(_config.current_options().items()), tuple(RULES.values()))
        try:
            results, written, is_sound = jax.block_until_ready(
                self._compiled(settings, params, features, rng)
            )
        except DynamicShapeError:
            self._cannot_compile = True
            return None
        except (jax.errors.JaxRuntimeError, ValueError):
            # The error of an op in a callback comes wrapped, and without its node.
            return None
        return (self.postprocess(results, tensors), written) if is_sound else None
