"""What `convert` returns: a function that remembers the variables that it came from."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Mapping
from typing import Any

from tf2jax._api.function import AnnotatedFunction
from tf2jax._api.stored_values import check_params, in_tf_dtype
from tf2jax._graph.ir import Variable
from tf2jax._pickles import stored
from tf2jax.errors import InputError


@stored
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ConvertedFunction(AnnotatedFunction):
    _live: Mapping[Variable, weakref.ref[Any]] = dataclasses.field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_live": {}}

    def assign(self, params: Mapping[str, Any]) -> None:
        """Write `params` to the TensorFlow variables that this function was converted from.

        Variables that are not in `params` keep their values. If any param is refused, none is
        written.
        """
        variables = {v.key: v for v in (self._program.variables if self._program else ())}
        check_params(params, variables)
        live = {variable.key: reference() for variable, reference in self._live.items()}
        if gone := [key for key in params if live.get(key) is None]:
            raise InputError(
                f"The TensorFlow variables of {gone[:20]} are out of reach: they were deleted, or"
                " this function was unpickled."
            )
        targets: dict[str, Any] = {key: live[key] for key in params}
        values = {k: in_tf_dtype(variables[k], params[k], v.numpy) for k, v in targets.items()}
        for key, value in values.items():
            targets[key].assign(value)
