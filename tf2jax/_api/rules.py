"""The public view of the table of rules."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import jax

import tf2jax._ops  # noqa: F401 - registers the rules
from tf2jax._eval.registry import RULES, Rule
from tf2jax.errors import InputTypeError

F = TypeVar("F", bound=Callable[..., Any])


def supported_ops() -> list[str]:
    """Return the sorted names of all TensorFlow ops that have a rule."""
    # Our own ops and StableHLO's have a dot in their names.
    return sorted(name for name in RULES if "." not in name)


def register_op(
    name: str,
    *,
    elementwise: bool = False,
    reduces: float | None = None,
    moves_data: bool = False,
    has_effect: bool = False,
    on_host: bool = False,
) -> Callable[[F], F]:
    """Return a decorator that adds a rule for the op `name`, or replaces the one it has.

    The rule takes the op's inputs by position, as JAX arrays, and those attributes that it
    names as keyword-only parameters. An input annotated `tf2jax.Static` comes as a NumPy array
    that is known at trace time. It returns one array for each of the op's outputs.
    Strings come and go as NumPy arrays of `bytes`.

    Inside a model exported from JAX, the names are `stablehlo.OP`, `custom_call.TARGET` and
    `composite.NAME`.

    Args:
        name: The op's name.
        elementwise: Its inputs broadcast, and each element of a result follows from those at its
            place. It then takes padded tensors.
        reduces: It combines its first input along the axes in its second, and this number changes
            no result, as 0 in a sum. It then takes padded tensors.
        moves_data: Each element of a result is zero or an element of an input. It then takes
            strings, as integers that stand for them.
        has_effect: It runs even if nothing reads its results.
        on_host: It takes and gives NumPy arrays, so it runs in `preprocess` or `postprocess`.
    """
    if not isinstance(name, str):
        raise InputTypeError('register_op takes the name of the op: @register_op("MyOp").')

    def register(function: F) -> F:
        RULES[name] = Rule(
            function,
            is_users=True,
            elementwise=elementwise,
            reduces=None if reduces is None else lambda _: reduces,
            moves_data=moves_data,
            has_effect=has_effect,
            on_host=on_host,
        )
        # JAX would go on using what it has traced with the old rule.
        jax.clear_caches()
        return function

    return register
