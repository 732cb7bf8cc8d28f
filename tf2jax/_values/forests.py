"""A handle to a decision forest."""

from __future__ import annotations

import dataclasses
from typing import Any

from tf2jax._values.resources import Resource


@dataclasses.dataclass(eq=False)
class ForestHandle(Resource):
    """Its child "leaves" is the variable that holds the leaf values."""

    contents: Any = None

    def __repr__(self) -> str:
        return f"the forest {self.name!r}"
