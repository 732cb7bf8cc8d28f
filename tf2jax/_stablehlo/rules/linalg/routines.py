"""How native routines are named, and what they have in common."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax._values.tensors import Unavailable
from tf2jax.errors import UnsupportedError

WORKSPACE = Unavailable("The module reads the workspace of a native linear algebra routine.")


def lapack(real: str, complex_: str | None = None, suffix: str = "_ffi") -> list[str]:
    """The ops of a routine in its four dtypes. The complex one may have another name."""
    routines = [f"s{real}", f"d{real}", f"c{complex_ or real}", f"z{complex_ or real}"]
    return [f"custom_call.lapack_{routine}{suffix}" for routine in routines]


def on_gpus(*routines: str) -> list[str]:
    return [f"custom_call.{gpu}{routine}" for gpu in ("cu", "hip") for routine in routines]


def letter(code: int, choices: str) -> str:
    """One of LAPACK's options, which a module holds as a character's code."""
    if chr(code) not in choices:
        raise UnsupportedError(f"The option {chr(code)!r} is none of {', '.join(choices)}.")
    return chr(code)


def is_lower(uplo: int | None, lower: bool) -> bool:
    """LAPACK has the first attribute, and the GPU libraries the second."""
    return lower if uplo is None else letter(uplo, "LU") == "L"


def success(matrices: jax.Array) -> jax.Array:
    return jnp.zeros(matrices.shape[:-2], np.int32)


def first_of(failures: jax.Array) -> jax.Array:
    """LAPACK's status: the first position that failed, counted from 1, or else 0."""
    return jnp.argmax(jnp.insert(failures, 0, False, -1), -1).astype(np.int32)


def adjoint(matrices: jax.Array) -> jax.Array:
    return matrices.mT.conj()


def diagonal(matrices: jax.Array) -> jax.Array:
    """Unlike `jnp.diagonal`, it need not know which of two symbolic sizes is the smaller."""
    rows, columns = matrices.shape[-2:]
    is_on_it = jnp.arange(rows)[:, None] == jnp.arange(columns)
    return jnp.where(is_on_it, matrices, 0).sum(-1)[..., : jax.core.min_dim(rows, columns)]
