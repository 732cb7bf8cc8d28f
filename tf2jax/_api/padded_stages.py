"""Stages whose features are padded to a few sizes, so that batches of any length share a core.

This second cut gives the host all work on indices (`_passes/ragged.py`). On the first batch,
`_passes/varying_axes.py` finds the axes that vary, and the core is traced once with those padded.
If that fails, the ordinary stages stay.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax._api.padded_outputs import Padded
from tf2jax._api.running import Input, Runner
from tf2jax._api.stages import Stages
from tf2jax._api.traces import Trace
from tf2jax._api.trials import check_traceable
from tf2jax._config import get_config, label
from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import Closure, Tensor
from tf2jax._passes.demanded_bits import Need
from tf2jax._passes.ragged import taking_lengths
from tf2jax._passes.staging import partition_for_padding
from tf2jax._passes.varying_axes import Axis, all_tensors, varying_axes
from tf2jax._values.tensors import is_transforming
from tf2jax.errors import DynamicShapeError, InputError

# For a number of values, and for the length of a row: the smallest bucket, and the option.
_LEAST, _OPTIONS = (64, 8), ("max_ragged_values", "max_ragged_length")


def _bucket(size: int, least: int) -> int:
    return max(least, 1 << max(size - 1, 0).bit_length())


def _resized(x: np.ndarray, axis: int, size: int) -> np.ndarray:
    result = np.zeros((*x.shape[:axis], size, *x.shape[axis + 1 :]), x.dtype)
    result[(slice(None),) * axis + (slice(x.shape[axis]),)] = x
    return result


class PaddedStages(Stages):
    def __init__(self, trace: Trace, whole: Runner, exact: Stages) -> None:
        self._extra_rows = [given.extra_rows for given in whole.inputs]
        varying = [extra is not None for extra in self._extra_rows]
        super().__init__(trace, whole, partition_for_padding(trace.closure, exact.parts, varying))
        self._has_same_results = self.parts.results == exact.parts.results
        self._cores: dict[tuple[tuple[int, int], ...], Runner] = {}
        # By the options: the axes to pad, or why the core cannot take them so.
        self._found: dict[Any, dict[int, Axis] | str] = {}

    def _core_for(self, axes: Mapping[int, int]) -> Runner:
        if (key := tuple(axes.items())) not in self._cores:
            core = self._core
            inputs = [
                given._replace(limit=use.need, is_static=given.is_static and i not in axes)
                for i, (given, use) in enumerate(zip(core.inputs, core.uses, strict=True))
            ]
            self._cores[key] = dataclasses.replace(
                core,
                closure=Closure(taking_lengths(core.closure.function, axes), core.closure.captures),
                inputs=[Input("lengths", np.dtype(np.int32), Need.LOW_BITS), *inputs],
            )
        return self._cores[key]

    def _padded(
        self, values: Sequence[Any], axes: Mapping[int, Axis], is_fixed: bool = False
    ) -> tuple[list[int], list[Any]]:
        """The true sizes and the features. All numbers of values share a bucket, as do all rows."""
        lengths, longest, padded = [], [0, 0], list(values)
        for position, (index, kind) in axes.items():
            lengths.append(values[position].shape[index])
            longest[kind] = max(longest[kind], lengths[-1])
        sizes = list(map(_bucket, longest, _LEAST))
        for kind, option in zip((False, True), _OPTIONS if is_fixed else (), strict=False):
            sizes[kind] = get_config(option) or sizes[kind]
            if longest[kind] > sizes[kind]:
                raise InputError(
                    f"This batch needs {option}={longest[kind]}, and that option is {sizes[kind]}."
                )
        for position, (index, kind) in axes.items():
            padded[position] = _resized(values[position], index, sizes[kind])
        return lengths, padded

    def _all_values(self, tensors: Sequence[Any]) -> dict[Tensor, Any]:
        before = self._before.closure
        everything = all_tensors(before.function)
        watched = dataclasses.replace(before.function, results=tuple(everything))
        runner = dataclasses.replace(self._before, closure=Closure(watched, before.captures))
        return dict(zip(everything, runner.run_in_numpy(tensors, reads=False), strict=True))

    def _tried_axes(self, real: Mapping[Tensor, Any]) -> dict[int, Axis]:
        before = self._before.closure.function
        if not (axes := varying_axes(before, real, self._extra_rows)):
            return axes
        values = [real[tensor] for tensor in before.results]
        if not self._has_same_results or any(values[i].dtype == STRING for i in axes):
            raise DynamicShapeError("Strings or indices of varying number pass through it.")
        check_traceable(*self._with_lengths(values, axes))
        return axes

    def can_pad(self, tensors: Sequence[Any], *, is_asked: bool = False) -> bool:
        """Whether the features have axes that vary, and the core can take them padded."""
        if not (get_config("pad_features") and get_config("optimize")) or is_transforming():
            return False
        if (key := label()) not in self._found:
            real = self._all_values(tensors)
            try:
                self._found[key] = self._tried_axes(real)
            except Exception as error:  # Whatever the cause, exact shapes still serve.
                self._found[key] = str(error)
        if not isinstance(found := self._found[key], str):
            return bool(found)
        if is_asked and any(map(get_config, _OPTIONS)):
            raise DynamicShapeError(f"This model's core cannot take padded features. {found}")
        return False

    @property
    def _axes(self) -> Any:
        return self._found[label()]

    @property
    def unpadded_core(self) -> Runner:
        _, *inputs = self._core_for({i: axis.number for i, axis in self._axes.items()}).inputs
        return dataclasses.replace(self._core, inputs=inputs)

    def _features(self, values: Sequence[Any], is_x64: bool) -> dict[str, Any]:
        lengths, padded = self._padded(values, self._axes, is_fixed=True)
        features = self._as_features(padded, is_x64, self._axes)
        for length, (position, axis) in zip(lengths, self._axes.items(), strict=True):
            name, index = self.feature_names[position], axis.number - padded[position].ndim
            size: Any = np.asarray(length, np.int32)
            features[name] = Padded(features[name], size, index)
        return features

    def _for_core(self, features: Any) -> tuple[Runner, list[Any]]:
        padded = {name: x for name, x in features.items() if isinstance(x, Padded)}
        _, tensors = super()._for_core({**features, **{k: x.data for k, x in padded.items()}})
        places = [(i, padded[k]) for i, k in enumerate(self.feature_names) if k in padded]
        is_on_host = all(isinstance(x.length, np.ndarray) for _, x in places)
        lengths = (np if is_on_host else jnp).stack([x.length for _, x in places])
        axes = {i: len(x.data.shape) + x.axis for i, x in places}
        return self._core_for(axes), [lengths, *tensors]

    def _with_lengths(
        self, values: list[Any], axes: Mapping[int, Axis]
    ) -> tuple[Runner, list[Any]]:
        lengths, padded = self._padded(values, axes)
        core = self._core_for({position: axis.number for position, axis in axes.items()})
        return core, [np.array(lengths, np.int32), *padded]

    def _for_plain_call(self, values: list[Any]) -> tuple[Runner, list[Any]]:
        return self._with_lengths(values, self._axes)
