"""Matrix products and convolutions in bfloat16, under the option `mixed_precision`."""

from __future__ import annotations

from collections.abc import Callable

import jax
import numpy as np

from tf2jax._config import get_config
from tf2jax._formats.dtypes import BFLOAT16


def is_on() -> bool:
    return bool(get_config("mixed_precision"))


def product(multiply: Callable[..., jax.Array], *operands: jax.Array) -> jax.Array:
    """`multiply(*operands)`. What it is given and what it returns keep their dtypes."""
    if not is_on() or any(operand.dtype != np.float32 for operand in operands):
        return multiply(*operands)
    return multiply(*(operand.astype(BFLOAT16) for operand in operands)).astype(np.float32)


def matmul(a: jax.Array, b: jax.Array) -> jax.Array:
    return product(jax.numpy.matmul, a, b)
