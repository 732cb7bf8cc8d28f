"""The spelling of each activation that a layer's record may name."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import Any

from tf2jax._port.syntax import Code, call, py, short

_SPELLINGS = {
    "gelu": "nnx.gelu({0}, approximate=False)",
    "gelu_tanh": "nnx.gelu({0}, approximate=True)",
    "gelu_sigmoid": "quick_gelu({0})",
    "hard_sigmoid_keras2": "jnp.clip(0.2 * {0} + 0.5, 0, 1)",
    "mish": "jax.nn.mish({0})",
}


def activated(config: Mapping[str, Any], x: ast.expr) -> ast.expr:
    if (name := config.get("activation")) is None:
        return x
    if name in _SPELLINGS:
        return py(_SPELLINGS[name], x)
    slope = [short(float(config["negative_slope"]))] if "negative_slope" in config else []
    return call(f"nnx.{name}", x, *slope)


def as_function(name: str | None) -> Code:
    if name is None or name in _SPELLINGS:
        return Code(f"lambda x: {ast.unparse(activated({'activation': name}, py('x')))}")
    return Code(f"nnx.{name}")
