"""What training needs to know about a function's params."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from tf2jax._api.patterns import Patterns, matching
from tf2jax._graph.ir import Variable
from tf2jax._values.precision import kind_of
from tf2jax.errors import InputTypeError


def check_is_params(params: Any) -> None:
    if not isinstance(params, Mapping):
        raise InputTypeError(f"params must be a dict of arrays, not {type(params).__name__}.")


def split(
    variables: Iterable[Variable], params: Mapping[str, Any], freeze: Patterns
) -> tuple[dict[str, Any], dict[str, Any]]:
    check_is_params(params)
    keys = {v.key for v in variables if v.trainable and kind_of(v.dtype) in "fc"}
    keys -= matching([key for key in params if isinstance(key, str)], freeze, "param")
    return (
        {key: value for key, value in params.items() if key in keys},
        {key: value for key, value in params.items() if key not in keys},
    )
