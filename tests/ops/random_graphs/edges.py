"""What may happen to 64-bit values at a function's edge while x64 is off, as the docs have it."""

import jax
import numpy as np

from tests.ops.random_graphs.graphs import is_inexact
from tests.ops.random_graphs.judging import MismatchError, agrees
from tf2jax._values.precision import NARROWER, is_64_bit

# An int64 input that only these read is taken to be an index, a label, padding or a mask.
_TRUSTING = ("Cast", "Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual")


def overflows(value):
    if not is_64_bit(value.dtype):
        return False
    narrow = value.astype(NARROWER[value.dtype])
    is_lost = np.isfinite(value) & ~np.isfinite(narrow) if is_inexact(value) else narrow != value
    return bool(is_lost.any())


def judge_narrowed(value, given, is_traced):
    """`given` is the output for a tensor that has this value."""
    if isinstance(given, np.ndarray) and not is_traced:
        loses_digits = is_inexact(value) and np.any(value.astype(NARROWER[value.dtype]) != value)
        is_right = given.tobytes() == value.tobytes() and (overflows(value) or loses_digits)
    else:
        narrow = value.astype(NARROWER[value.dtype])
        is_right = isinstance(given, jax.Array) and given.dtype == narrow.dtype
        is_right = is_right and not overflows(value) and agrees(np.asarray(given), narrow, 1).all()
    if not is_right:
        raise MismatchError(f"The output is {given!r}, for the value {value!r}.")


def may_refuse_input(x):
    """An index that fits must be taken, and so must a float that is not too large."""
    if is_inexact(x):
        return bool(np.any(np.abs(x.value) >= 2**24 - 1))
    return x.role != "index" or overflows(x.value)


def is_trusted(node, inputs):
    """Whether the node has an index, a label or a mask of more than 32 bits, which we rule out."""
    return any(
        x.dtype.kind in "iu" and overflows(value) and (x.role or node.op in (*_TRUSTING, "OneHot"))
        for x, value in zip(node.inputs, inputs, strict=True)
    )
