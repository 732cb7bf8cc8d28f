"""A function as three steps: on the host, on the device, and on the host again."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from tf2jax._api import running, structure
from tf2jax._api.inputs import Leeway, as_tensor
from tf2jax._api.padded_outputs import as_output, trim
from tf2jax._api.running import Input, Runner
from tf2jax._api.shortcuts import Shortcuts, shortcut_to_stage
from tf2jax._api.static_arrays import Constant, for_jit
from tf2jax._api.structure import TensorSpec
from tf2jax._api.traces import Trace
from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import Closure, Function, Tensor
from tf2jax._passes.demanded_bits import Need
from tf2jax._passes.inline import short_name
from tf2jax._passes.staging import Partition
from tf2jax._values.precision import NARROWER, fits, is_64_bit
from tf2jax._values.tensors import Restricted, is_traced, known, to_device
from tf2jax._values.x64_arrays import kept_whole
from tf2jax.errors import DynamicShapeError, InputTypeError, MissingInputError


class Stages:
    """The stages of one trace. Tensors go between them in dicts."""

    def __init__(self, trace: Trace, whole: Runner, parts: Partition) -> None:
        self._outputs, self.parts = running.outputs_like(trace.outputs), parts
        self._shortcuts = Shortcuts()
        self.feature_names = self._named(parts.features, self._keys(trace.inputs, parts.inputs))
        outputs = structure.children(trace.outputs) if isinstance(trace.outputs, Mapping) else None
        self.result_names = self._named(parts.results, self._keys(outputs, parts.outputs))

        def stage(function: Function, names: Sequence[str], args: Sequence[Tensor]) -> Runner:
            inputs = [
                Input(name, parts.dtypes.get(tensor, STRING), is_static=tensor in parts.static)
                for name, tensor in zip(names, args, strict=True)
            ]
            closure = Closure(function, trace.closure.captures)
            return Runner(closure, inputs, options=whole.options, is_on_host=True)

        self._before = stage(parts.before, [given.name for given in whole.inputs], parts.inputs)
        self._after, result_uses = None, None
        if parts.after is not None:
            names = [*self.result_names, *map(str, parts.inputs_after)]
            self._after = stage(parts.after, names, [*parts.results, *parts.inputs_after])
            result_uses = self._after.uses[: len(parts.results)]
        self._core = dataclasses.replace(
            stage(parts.core, self.feature_names, parts.features),
            originals=whole.originals,
            result_uses=result_uses,
            is_on_host=False,
        )

    @staticmethod
    def _keys(nest: Any, tensors: Sequence[Tensor]) -> dict[Tensor, str]:
        ends = structure.keyed(nest, tensors)
        return {tensor: key for key, (tensor, _) in ends.items() if isinstance(key, str)}

    def _named(self, tensors: Sequence[Tensor], keys: Mapping[Tensor, str]) -> list[str]:
        def short(tensor: Tensor) -> str:
            return str(Tensor(short_name(tensor.node), tensor.port))

        names = [keys.get(tensor) or short(tensor) for tensor in tensors]
        return [n if names.count(n) == 1 else str(t) for n, t in zip(names, tensors, strict=True)]

    def _features(self, values: Sequence[Any], is_x64: bool) -> dict[str, Any]:
        return self._as_features(values, is_x64, ())

    def _as_features(
        self, values: Sequence[Any], is_x64: bool, padded: Collection[int]
    ) -> dict[str, Any]:
        features: dict[str, Any] = {}
        for position, (name, tensor, value, use) in enumerate(
            zip(self.feature_names, self.parts.features, values, self._core.uses, strict=True)
        ):
            elements = None if isinstance(value, Restricted) else known(value)
            if elements is None:
                raise DynamicShapeError("preprocess runs on the host, so call it outside `jit`.")
            # Its elements alone would give a traced feature a derivative of zero.
            value = value if is_traced(value) else elements
            if tensor in self.parts.static and position not in padded:
                value = Constant.of(elements)
            elif is_64_bit(value.dtype) and not is_x64:
                dtype = NARROWER[value.dtype]
                is_narrow = use.need <= Need.LOW_BITS and fits(elements, dtype).all()
                value = value.astype(dtype) if is_narrow else kept_whole(value)
            features[name] = value
        return features

    def preprocess(self, tensors: Sequence[Any]) -> dict[str, Any]:
        return self._before.run({}, tensors, None, self._features)[0]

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

    def _results(self, values: Sequence[Any], is_x64: bool) -> dict[str, Any]:
        """What is an output has an output's dtype. The rest keeps all that `postprocess` needs."""
        results = {}
        for name, tensor, value, use in zip(
            self.result_names, self.parts.results, values, self._core.result_uses or (), strict=True
        ):
            what = f"The result {name!r}"
            is_inner = tensor not in self.parts.outputs and use.need > Need.LOW_BITS
            if is_inner and not is_x64 and is_64_bit(getattr(value, "dtype", None)):
                results[name] = as_output(value, what, lambda x: kept_whole(to_device(x)))
            else:
                results[name] = for_jit(running.in_jax_dtype(value, what, is_x64))
        return results

    def _for_core(self, features: Any) -> tuple[Runner, list[Any]]:
        names = self.feature_names
        return self._core, self._tensors(features, names, self.parts.features, "preprocess")

    def core(
        self, params: Mapping[str, Any], features: Mapping[str, Any], rng: Any
    ) -> tuple[Any, dict[str, Any]]:
        """The results and the written params."""
        core, tensors = self._for_core(features)
        return core.run(params, tensors, rng, self._results if self._after else self._outputs)

    def postprocess(self, results: Any, tensors: Sequence[Any] | None) -> Any:
        results = trim(results)
        if self._after is None:
            return results
        args = self._tensors(results, self.result_names, self.parts.results, "core")
        if self.parts.inputs_after and tensors is None:
            raise MissingInputError(
                "Some outputs hold strings from the inputs. Pass those again, as in"
                " fn.postprocess(results, *inputs)."
            )
        inputs = dict(zip(self.parts.inputs, tensors or (), strict=False))
        args += map(inputs.get, self.parts.inputs_after)
        return self._after.run({}, args, None, self._outputs)[0]

    @property
    def unpadded_core(self) -> Runner:
        """For features that have their true sizes."""
        return self._core

    def _for_plain_call(self, values: list[Any]) -> tuple[Runner, list[Any]]:
        return self._core, values

    def run(
        self, params: Mapping[str, Any], tensors: Sequence[Any], rng: Any
    ) -> tuple[Any, dict[str, Any]]:
        """All three, outside any transformation. Tensors go between them in TensorFlow's dtypes."""
        core, features = self._for_plain_call(_on_host(self._before.run_in_numpy(tensors), False))
        finish = _on_host if self._after else self._outputs
        cell = self._shortcuts.find_stage(core, features)
        found = cell[0](params, features, rng) if cell else None
        results, written = found or core.run(params, features, rng, finish)
        if not cell:
            cell += shortcut_to_stage(core, finish, features)
        if self._after is None:
            return results, written
        inputs = dict(zip(self.parts.inputs, tensors, strict=True))
        results += map(inputs.get, self.parts.inputs_after)
        return self._after.run({}, results, None, self._outputs)[0], written


def _on_host(values: Sequence[Any], _: bool) -> list[Any]:
    return [x if type(x) is np.ndarray else as_output(x, "A result", known) for x in values]
