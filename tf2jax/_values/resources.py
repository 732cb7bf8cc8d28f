"""Handles to mutable things, and the state that holds their values."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from tf2jax.errors import InvalidArgumentError


@dataclasses.dataclass(eq=False)
class Resource:
    """A handle to a variable, a TensorArray or a stack."""

    name: str
    dtype: np.dtype | None = None
    # A TF1 reference variable stands for its value wherever a tensor is needed.
    is_ref: bool = False
    # The depth of the state in which it was made; deeper ones end with their branch or step.
    depth: int = 0
    # Its value until it is first written.
    initial: Any = None
    # Resources that TensorFlow finds through this one, such as a TensorArray's gradients.
    children: dict[str, Resource] = dataclasses.field(default_factory=dict)

    def __repr__(self) -> str:
        return f"the resource {self.name!r}"


@dataclasses.dataclass(frozen=True, eq=False)
class ChosenResource:
    """One of several handles, as picked by a traced predicate."""

    candidates: tuple[Resource, ...]
    index: Any


class State:
    """The values of resources. A branch or a loop body writes into a layer of its own."""

    def __init__(self, parent: State | None = None) -> None:
        self.parent = parent
        self.depth: int = 0 if parent is None else parent.depth + 1
        self.written: dict[Resource, Any] = {}

    def copy(self) -> State:
        state = State(self.parent)
        state.written.update(self.written)
        return state

    def find(self, resource: Resource, default: Any = None) -> Any:
        """The resource's value, or `default` if it has none."""
        state: State | None = self
        while state is not None:
            if resource in state.written:
                return state.written[resource]
            state = state.parent
        return default if resource.initial is None else resource.initial

    def read(self, resource: Resource) -> Any:
        value = self.find(resource)
        if value is None:
            raise InvalidArgumentError(f"The variable {resource.name!r} is not initialised.")
        return value

    def escaping(self) -> dict[Resource, Any]:
        """This layer's writes to resources that outlive it."""
        return {key: value for key, value in self.written.items() if key.depth < self.depth}
