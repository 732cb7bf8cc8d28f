"""Errors of compiled code, which JAX wraps in its own."""

import re

import jax
import pytest

import tf2jax


def assert_raises_when_compiled(function, *args, kind=tf2jax.Tf2JaxError, match=""):
    """The call raises one of our errors, while it is traced or while it runs."""
    # JAX raises the last of these from a function that has run before.
    with pytest.raises((kind, jax.errors.JaxRuntimeError, ValueError)) as caught:
        jax.block_until_ready(function(*args))
    text = str(caught.value)
    if not isinstance(caught.value, kind):
        name = "|".join(
            n for n, c in vars(tf2jax.errors).items() if isinstance(c, type) and issubclass(c, kind)
        )
        assert not isinstance(caught.value, tf2jax.Tf2JaxError), text
        assert re.search(f"({name}): ", text), text
    assert re.search(match, text, re.DOTALL), text
