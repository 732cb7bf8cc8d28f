"""The constraints of a module with polymorphic shapes."""

from __future__ import annotations

import re

from tf2jax._eval.registry import Value, op
from tf2jax._values.tensors import known
from tf2jax.errors import DynamicShapeError, InvalidArgumentError

SHAPE_ASSERTION = "custom_call.shape_assertion"


@op(SHAPE_ASSERTION)
def shape_assertion(holds: Value, *sizes: Value, error_message: str) -> None:
    if (outcome := known(holds)) is not None and outcome.all():
        return
    shown = {str(position): known(size) for position, size in enumerate(sizes)}
    message = re.sub(r"\{(\d+)\}", lambda slot: str(shown.get(slot[1])), error_message)
    if outcome is not None:
        raise InvalidArgumentError(message)
    raise DynamicShapeError(
        "The symbolic shapes do not prove a constraint of the module; state it in them, as in"
        f' jax.export.symbolic_shape("2*b", constraints=["b >= 4"]). If it fails: {message}'
    )
