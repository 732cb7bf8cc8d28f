"""When a rule may be written differently for a CPU, under the option `optimize`."""

from __future__ import annotations

import jax
import numpy as np

from tf2jax._config import get_config
from tf2jax._runtime import mixed_precision


def apply_to(*operands: jax.Array) -> bool:
    """Only float32 has been measured to gain."""
    is_on = get_config("optimize") and not mixed_precision.is_on()
    return is_on and all(operand.dtype == np.float32 for operand in operands)
