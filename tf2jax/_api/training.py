"""What training needs to know about a function's params."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from tf2jax._api.layer_handles import Handles
from tf2jax._api.layer_listing import list_layers
from tf2jax._api.layer_search import spec_of
from tf2jax._api.patterns import Patterns, matching
from tf2jax._api.program import Program
from tf2jax._passes.layers.records import Layer
from tf2jax._values.precision import kind_of
from tf2jax.errors import InputTypeError


def check_is_params(params: Any) -> None:
    if not isinstance(params, Mapping):
        raise InputTypeError(f"params must be a dict of arrays, not {type(params).__name__}.")


def split(
    program: Program | None, params: Mapping[str, Any], freeze: Patterns
) -> tuple[dict[str, Any], dict[str, Any]]:
    check_is_params(params)
    variables = program.variables if program else []

    def layers() -> Iterable[Layer]:
        # `params` may be a part, and only the shapes count.
        specs = {v.key: spec_of(v) for v in variables}
        known = {key: spec for key, spec in specs.items() if spec is not None} | dict(params)
        return list_layers(program, known, (), {}, is_lenient=True).values() if program else ()

    keys = {v.key for v in variables if v.trainable and kind_of(v.dtype) in "fc"}
    keys -= matching(
        [key for key in params if isinstance(key, str)], freeze, "param", Handles(layers).params
    )
    return (
        {key: value for key, value in params.items() if key in keys},
        {key: value for key, value in params.items() if key not in keys},
    )
