"""The function that `from_model` returns."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax._config import get_config
from tf2jax._eval.edge import boundary
from tf2jax._pickles import stored
from tf2jax._trees import narrowing
from tf2jax._trees.encoding import encode
from tf2jax._trees.features import Feature
from tf2jax._trees.predictor import OUTPUTS, Predictor
from tf2jax._values.precision import NARROWER, is_x64_on
from tf2jax._values.tensors import is_traced
from tf2jax._values.x64_arrays import WideArray, WidePair, kept_whole
from tf2jax.errors import InputError, InputTypeError, MissingInputError

LEAVES = "leaves"


def check_output(output: str) -> None:
    if output not in OUTPUTS:
        raise InputError(f"output= takes one of {list(OUTPUTS)}, not {output!r}.")


def _is_float32_matrix(x: Any) -> bool:
    return type(x) is np.ndarray and x.dtype == np.float32


@stored
class ForestFunction:
    """A forest as `fn(params, x) -> (predictions, params)`."""

    def __init__(
        self, predictor: Predictor, features: Sequence[Feature] | None, output: str
    ) -> None:
        self._predictor, self._features, self._output = predictor, features, output
        self.__name__ = "forest"

    @property
    def feature_names(self) -> list[str] | None:
        """The features in the order of the matrix, if the model takes them by name."""
        return None if self._features is None else [feature.name for feature in self._features]

    def strategy_for(self, rows: int) -> str:
        """The strategy that a batch of this size runs with."""
        return self._predictor.strategy_name(rows)

    def split(self, params: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The trainable params, and the others."""
        return {LEAVES: params[LEAVES]}, {k: v for k, v in params.items() if k != LEAVES}

    def encode(self, data: Any) -> Any:
        """A dict of columns or a data frame as a matrix of numbers, which `jit` takes whole."""
        x = self._matrix(data)
        if isinstance(x, np.ndarray) and self._predictor.forest.reading.is_float64:
            return x.astype(np.float64) if is_x64_on() else kept_whole(x.astype(np.float64))
        if not isinstance(x, np.ndarray) or x.dtype == np.float32:
            return x
        # Rounding on the host keeps subnormal numbers and large integers.
        with np.errstate(over="ignore"):
            return x.astype(np.float32)

    def _matrix(self, data: Any) -> Any:
        is_frame = hasattr(data, "columns")
        if any(map(np.ma.is_masked, data.values() if isinstance(data, Mapping) else [data])):
            raise InputError("x has masked elements. Make them NaN, as with filled(np.nan).")
        if not (is_frame or isinstance(data, Mapping)):
            return data if isinstance(data, jax.Array | WidePair) else self._numbers(data)
        if self._features is not None:
            knows_categories = any(f.kind == "category" for f in self._features)
            return encode(self._features, data, knows_categories)
        if not is_frame:
            raise InputTypeError("This model takes its features by position. Pass a matrix.")
        return encode([Feature(name) for name in data.columns], data, False)

    @staticmethod
    def _numbers(data: Any) -> np.ndarray:
        if (array := np.asarray(data)).dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
            raise InputTypeError(
                f"x must be a dense matrix of numbers, or named columns. It is a"
                f" {type(data).__name__} of {array.dtype}."
            )
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))

    @functools.cached_property
    def _rounded_thresholds(self) -> np.ndarray:
        return narrowing.rounded_thresholds(self._predictor.forest)

    def _run(self, leaves: Any, data: Any, x: Any, output: str) -> jax.Array:
        is_x64, is_wide = is_x64_on(), isinstance(x, WideArray | WidePair)
        may_be_cut = is_traced(x) and not is_x64 and not get_config("assume_32_bit_inputs")
        shape = (math.prod(x.shape[:-1]), x.shape[-1])
        if not (is_wide or may_be_cut):
            return self._predictor.run(leaves, x.reshape(shape), output)
        may_tie = may_be_cut and self._predictor.forest.reading.is_float64

        def run(leaves: Any, x: Any) -> jax.Array:
            x = x.joined() if isinstance(x, WidePair) else np.asarray(x) if is_wide else x
            result = self._predictor.run(leaves, x.reshape(shape), output)
            result = result if is_x64 else result.astype(NARROWER.get(result.dtype, result.dtype))
            if may_be_cut:
                thresholds = self._rounded_thresholds if may_tie else None
                narrowing.check_uncut(data, x.reshape(shape), thresholds)
            return result

        return boundary.call(run, leaves, x, needs_x64=is_wide)

    def __call__(
        self, params: Mapping[str, Any], x: Any, *, output: str | None = None, rng: Any = None
    ) -> tuple[jax.Array, Mapping[str, Any]]:
        """`x` has the features on its last axis. `rng` is accepted, and not needed."""
        forest, output = self._predictor.forest, output or self._output
        check_output(output)
        if not isinstance(params, Mapping) or LEAVES not in params:
            raise MissingInputError(f"The first argument must be params, a dict with {LEAVES!r}.")
        if np.shape(params[LEAVES]) != forest.leaf_values.shape:
            raise InputError(
                f"params[{LEAVES!r}] has the shape {np.shape(params[LEAVES])}, and this forest's"
                f" is {forest.leaf_values.shape}."
            )
        data, x = x, x if _is_float32_matrix(x) else self.encode(x)
        if x.shape[-1:] != (forest.reading.features,):
            raise InputError(
                f"x has the shape {x.shape}, and needs {forest.reading.features} features on its"
                " last axis."
            )
        batch, result = x.shape[:-1], self._run(params[LEAVES], data, x, output)
        is_scalar = result.shape[1] == 1 and output != "leaves" and not forest.head.has_class_axis
        return result.reshape(batch if is_scalar else (*batch, result.shape[1])), params
