"""A converted function as a Flax NNX module."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax._api.dtype_conversion import narrowed
from tf2jax._api.function import AnnotatedFunction, TrainModeFunction
from tf2jax._api.patterns import Patterns
from tf2jax._api.string_arrays import Contents
from tf2jax._api.switched_modes import switched
from tf2jax._formats.dtypes import STRING
from tf2jax._optional import require
from tf2jax._pickles import stored
from tf2jax._values.precision import is_x64_on
from tf2jax._values.x64_arrays import WideArray, WidePair

if TYPE_CHECKING:
    from flax import nnx
else:
    nnx = require("flax.nnx", "tf2jax.nnx")

__all__ = ["Module"]


def _held(key: str, value: Any) -> Any:
    """As a JAX array, or as a pytree of them if 32 bits would change a whole number."""
    if isinstance(value, np.ndarray) and not is_x64_on():
        value = narrowed(np.asarray(value), f"The param {key!r}", is_state=True)
    if isinstance(value, WideArray):
        value = WidePair.of(np.asarray(value))
    return jax.tree.map(jnp.asarray, value) if isinstance(value, WidePair) else jnp.asarray(value)


class Module(nnx.Module):
    """Holds a function's params as NNX variables, and updates them when it is called.

    Trainable params are `nnx.Param`s. All others, frozen ones included, are `nnx.BatchStat`s.
    `train()` and `eval()` switch between `fn.train_mode()` and inference.

    Args:
        fn: What `load` or `convert` returned; or `train_mode`, to start in that mode.
        params: Its params.
        rngs: Its "dropout" stream, or else its default one, feeds the model's random ops.
        freeze: Patterns of params not to train, as in `fn.split`.
    """

    # Flax's `train` and `eval` set attributes of these names.
    use_running_average = deterministic = True

    def __init__(
        self,
        fn: AnnotatedFunction,
        params: Mapping[str, Any],
        *,
        rngs: nnx.Rngs | None = None,
        freeze: Patterns = (),
    ) -> None:
        trainable, _ = fn.split(params, freeze)
        texts = {key for key, value in params.items() if getattr(value, "dtype", None) == STRING}
        self.fn = fn
        self.use_running_average = self.deterministic = not isinstance(fn, TrainModeFunction)
        self._strings = nnx.static(_Strings({key: params[key] for key in texts}))
        self.weights = nnx.Dict(
            {
                key: (nnx.Param if key in trainable else nnx.BatchStat)(_held(key, value))
                for key, value in params.items()
                if key not in texts
            }
        )
        self.rngs = nnx.data(None if rngs is None else rngs["dropout"].fork())

    @property
    def params(self) -> dict[str, Any]:
        """The current values as a flat dict, for `tf2jax.save`."""
        values = {key: variable.get_value() for key, variable in self.weights.items()}
        return values | self._strings.values

    def set_view(
        self, deterministic: bool | None = None, use_running_average: bool | None = None
    ) -> None:
        """For `nnx.view`."""
        if deterministic is not None:
            self.deterministic = deterministic
        if use_running_average is not None:
            self.use_running_average = use_running_average

    def _in_mode(self, training: Any) -> Any:
        """A call that passes `training=` has chosen for itself."""
        trained = {key for key, x in self.weights.items() if isinstance(x, nnx.Param)}
        if training is None:
            return switched(self.fn, not self.use_running_average, not self.deterministic, trained)
        return self.fn if training is True else switched(self.fn, False, False, trained)

    def _for_saving(self) -> tuple[Any, Any]:
        """For `save_function`, whose inputs and variables then keep their names."""
        is_plain = type(self) is Module
        return (switched(self.fn, False, False, ()), self.params) if is_plain else (self, None)

    def __call__(self, /, *args: Any, rng: Any = None, **kwargs: Any) -> Any:
        if rng is None and self.rngs is not None:
            rng = self.rngs()
        before = self.params
        outputs, after = self._in_mode(kwargs.get("training"))(before, *args, rng=rng, **kwargs)
        for key, variable in self.weights.items():
            if after[key] is not before[key]:
                variable.set_value(_held(key, after[key]))
        if any(after[key] is not before[key] for key in self._strings.values):
            self._strings = _Strings({key: after[key] for key in self._strings.values})
        return outputs


@stored
class _Strings:
    """Params that JAX cannot hold, hidden from NNX."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.values = values

    def _contents(self) -> frozenset[Any]:
        return frozenset((key, Contents.of(x)) for key, x in self.values.items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Strings) and self._contents() == other._contents()

    def __hash__(self) -> int:
        return hash(self._contents())
