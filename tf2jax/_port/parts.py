"""The attributes of a ported module: stock layers, loose weights and constants."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tf2jax._passes.layers.records import Layer, Weight
from tf2jax._port.syntax import Reference

Read = Callable[[Mapping[str, Any]], Any]


@dataclasses.dataclass(frozen=True)
class Entry:
    """One array of the weights file."""

    weights: tuple[Weight, ...]
    # From `params` to its value, and from their gradients to its gradient.
    read: Read
    gradient: Read | None

    @staticmethod
    def of(*weights: Weight) -> Entry:
        """Several lie side by side along the last axis."""

        def read(params: Mapping[str, Any]) -> Any:
            arrays = [np.asarray(weight.read(params)) for weight in weights]
            return np.concatenate(arrays, -1) if len(arrays) > 1 else arrays[0]

        return Entry(weights, read, read if all(weight.key for weight in weights) else None)


@dataclasses.dataclass(eq=False)
class Part(Reference):
    """`self.name = template`."""

    # That of a layer, or "param", "state" or "constant"; "block" or "blocks" for our classes.
    kind: str
    name: str
    # The call of its constructor, with a field for each of `arguments`.
    template: str
    arguments: dict[str, Any] = dataclasses.field(default_factory=dict)
    # Further keywords, each with the default at which it is left out.
    options: dict[str, tuple[Any, Any]] = dataclasses.field(default_factory=dict)
    # By their path below the attribute.
    entries: dict[str, Entry] = dataclasses.field(default_factory=dict)
    # The layer's whole path in the model.
    path: str = ""

    @property
    def is_layer(self) -> bool:
        return self.kind not in ("param", "state", "constant")

    @property
    def is_heavy(self) -> bool:
        """It gets a line of its own."""
        return self.kind in ("dense", "conv", "attention", "rnn", "embedding")

    @property
    def settings(self) -> dict[str, Any]:
        return self.arguments | {name: value for name, (value, _) in self.options.items()}


@dataclasses.dataclass(eq=False)
class Stock:
    """How Flax spells a layer."""

    layer: Layer
    parts: list[Part]
    # From the expressions of the inputs, by role.
    call: Callable[[Mapping[str, ast.expr]], ast.expr]
    # For each output, how to take it from the values that the call returns, nested as here.
    picks: Mapping[str, str] = dataclasses.field(default_factory=lambda: {"y": "{y}"})
    returns: Any = "y"
