"""Loops outside `jit`, compiled once.

JAX knows a loop's body by its identity, and ours are made anew at each call. So here a program is
known by its text.
"""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Hashable
from typing import Any

import jax

from tf2jax._eval import jax_internals
from tf2jax._values.tensors import is_staging, is_traced


@functools.lru_cache(256)
def _executables(key: Hashable) -> list[Callable[..., Any]]:
    """Empty, until the caller has compiled the program."""
    return []


def _placement(value: Any) -> Hashable:
    return (value.sharding, value.committed) if isinstance(value, jax.Array) else None


def _is_plain(args: Any) -> bool:
    config: Any = jax.config
    is_debugged = config.jax_disable_jit or config.jax_debug_nans or config.jax_debug_infs
    is_meshed = not jax.sharding.get_abstract_mesh().empty
    return not (is_debugged or is_meshed or any(map(is_traced, args)) or is_staging())


def compiled_once(loop: Callable[..., Any], *args: Any) -> Any:
    """`loop(*args)`, for nests of arrays."""
    leaves = jax.tree.leaves(args)
    if not _is_plain(leaves):
        return loop(*args)
    closed, shapes = jax.make_jaxpr(loop, return_shape=True)(*args)
    inputs = [*closed.constvars, *closed.invars]
    flat = jax_internals.as_function(closed, inputs, closed.eqns, closed.outvars)

    def run(consts: Any, *leaves: Any) -> Any:
        return flat(*consts, *leaves)

    if closed.effects or any(map(is_traced, closed.consts)):
        return jax.tree.unflatten(jax.tree.structure(shapes), run(closed.consts, *leaves))
    lowered = jax.jit(run, keep_unused=True).lower(closed.consts, *leaves)
    inputs = [*jax_internals.hoisted_constants(lowered), *closed.consts, *leaves]
    text = lowered.as_text()
    key = (
        hashlib.sha256(text.encode()).digest(),
        *(*closed.in_avals, *closed.out_avals),
        *(*map(_placement, inputs), jax.config.jax_default_device),  # type: ignore[attr-defined]
    )
    # The text does not say which Python function a callback runs.
    found = [] if "callback" in text else _executables(key)
    if not found:
        found.append(jax_internals.executable(lowered))
    return jax.tree.unflatten(jax.tree.structure(shapes), found[0](*inputs))
