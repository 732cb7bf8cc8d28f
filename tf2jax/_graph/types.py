"""What is known of a tensor once a graph is specialised to its inputs."""

from __future__ import annotations

import dataclasses
import enum
from typing import Any

import numpy as np

from tf2jax._formats.dtypes import dtype_name


class Kind(enum.StrEnum):
    """Where a value lives."""

    DEVICE = enum.auto()
    # Known at trace time, or strings.
    HOST = enum.auto()
    # On the device, with sizes that depend on traced values.
    PADDED = enum.auto()
    # A TensorList, or another value that holds tensors.
    LIST = enum.auto()
    # A handle to a variable, a table or a TensorArray.
    RESOURCE = enum.auto()
    # No value, as for a result that only another branch computes.
    NONE = enum.auto()


@dataclasses.dataclass(frozen=True, eq=False)
class Type:
    kind: Kind
    dtype: np.dtype | None = None
    # Each size is an int or a symbolic dimension. That of a padded axis is its bound.
    shape: tuple[Any, ...] | None = None
    # A NumPy array, or a `Symbolic` whose elements are ints and symbolic dimensions.
    value: Any = None
    # The key in `params` of the variable that this is, or is the handle of.
    param: str | None = None
    # Unless there are several.
    padded_axis: int | None = None

    def __str__(self) -> str:
        text = "" if self.kind is Kind.DEVICE else f"{self.kind} "
        if self.shape is not None and self.dtype is not None:
            sizes = (f"{'<=' * (i == self.padded_axis)}{n}" for i, n in enumerate(self.shape))
            text += f"{dtype_name(self.dtype)}[{','.join(sizes)}] "
        return (text + f"(param {self.param!r})" * (self.param is not None)).strip()
