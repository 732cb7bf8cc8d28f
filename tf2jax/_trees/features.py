"""A model's named inputs, and where each lies in the matrix that the forest reads."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Literal

from tf2jax._pickles import stored


@stored
@dataclasses.dataclass(frozen=True, eq=False)
class Feature:
    name: str
    kind: Literal["number", "boolean", "category", "set"] = "number"
    # Its place in the matrix. A set has a column for each item, and a last one for "missing".
    start: int = 0
    # The number of categories or items. Number 0 stands for those that the model never saw.
    size: int = 0
    # The numbers of categories or items, unless the data holds those numbers itself.
    vocabulary: Mapping[bytes, int] | None = None
    # The input with several columns that it is a part of, and which part.
    part_of: tuple[str, int] | None = None

    @property
    def width(self) -> int:
        return self.size + 1 if self.kind == "set" else 1
