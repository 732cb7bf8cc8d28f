"""Where bfloat16 may stand in for a wider float, under the `force_const_*` options."""

from __future__ import annotations

from typing import Any

import numpy as np

from tf2jax._config import get_config
from tf2jax._formats.dtypes import BFLOAT16

_OPTIONS: dict[np.dtype, str] = {
    np.dtype(np.float32): "force_const_float32_to_bfloat16",
    np.dtype(np.float64): "force_const_float64_to_bfloat16",
}


def stands_in_for(dtype: Any) -> bool:
    """Whether bfloat16 may take the place of `dtype`."""
    return dtype in _OPTIONS and get_config(_OPTIONS[dtype])


def in_force() -> tuple[np.dtype, ...]:
    return tuple(dtype for dtype in _OPTIONS if stands_in_for(dtype))


def demoted(constant: np.ndarray) -> np.ndarray:
    return constant.astype(BFLOAT16) if stands_in_for(constant.dtype) else constant
