"""The function that `from_model` returns."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax._runtime.precision import HOW_TO_ENABLE_X64, is_narrowed
from tf2jax._trees.encoding import encode
from tf2jax._trees.features import Feature
from tf2jax._trees.predictor import OUTPUTS, Predictor
from tf2jax.errors import InputError, InputTypeError, MissingInputError, PrecisionWarning

LEAVES = "leaves"


def check_output(output: str) -> None:
    if output not in OUTPUTS:
        raise InputError(f"output= takes one of {list(OUTPUTS)}, not {output!r}.")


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
        """A dict of columns or a data frame as a matrix of numbers, which `jit` can take."""
        is_frame = hasattr(data, "columns")
        if any(map(np.ma.is_masked, data.values() if isinstance(data, Mapping) else [data])):
            raise InputError("x has masked elements. Make them NaN, as with filled(np.nan).")
        if not (is_frame or isinstance(data, Mapping)):
            return data if isinstance(data, jax.Array) else self._numbers(data)
        narrowed = functools.partial(self._narrowed, stacklevel=5)
        if self._features is not None:
            knows_categories = any(f.kind == "category" for f in self._features)
            return encode(self._features, data, knows_categories, narrowed)
        if not is_frame:
            raise InputTypeError("This model takes its features by position. Pass a matrix.")
        return encode([Feature(name) for name in data.columns], data, False, narrowed)

    @staticmethod
    def _numbers(data: Any) -> np.ndarray:
        if (array := np.asarray(data)).dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
            raise InputTypeError(
                f"x must be a dense matrix of numbers, or named columns. It is a"
                f" {type(data).__name__} of {array.dtype}."
            )
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))

    def _narrowed(self, x: np.ndarray, stacklevel: int = 3) -> np.ndarray:
        """Rounds on the host, where subnormal numbers and large integers survive."""
        is_float64 = self._predictor.forest.reading.is_float64
        if is_float64 and not is_narrowed(np.dtype(np.float64)):
            return x
        with np.errstate(over="ignore"):
            rounded = x.astype(np.float32)
        if is_float64 and not np.array_equal(rounded, x, equal_nan=True):
            warnings.warn(
                "This model compares float64 features, but x is rounded to float32 because JAX's"
                f" x64 mode is off. A value next to a threshold may cross it. {HOW_TO_ENABLE_X64}",
                PrecisionWarning,
                stacklevel=stacklevel,
            )
        return rounded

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
        x = self.encode(x)
        if x.shape[-1:] != (forest.reading.features,):
            raise InputError(
                f"x has the shape {x.shape}, and needs {forest.reading.features} features on its"
                " last axis."
            )
        if isinstance(x, np.ndarray) and x.dtype != np.float32:
            x = self._narrowed(x)
        batch = x.shape[:-1]
        result = self._predictor.run(
            params[LEAVES], x.reshape(math.prod(batch), x.shape[-1]), output
        )
        is_scalar = result.shape[1] == 1 and output != "leaves" and not forest.head.has_class_axis
        return result.reshape(batch if is_scalar else (*batch, result.shape[1])), params
