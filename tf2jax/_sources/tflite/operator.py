"""One operator of a model, as the functions that lower it see it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax._formats.graph_writer import Edge
from tf2jax._formats.tflite import enum_name
from tf2jax._sources.tflite.tensors import FLOAT32, INT32, LiteTensor
from tf2jax._sources.tflite.writer import Writer
from tf2jax.errors import ModelFormatError, UnsupportedError

# What each fused activation clips to.
BOUNDS = {
    "NONE": (-np.inf, np.inf),
    "RELU": (0, np.inf),
    "RELU6": (0, 6),
    "RELU_N1_TO_1": (-1, 1),
    "RELU_0_TO_1": (0, 1),
}


def refuse_if(condition: Any, what: str) -> None:
    """`what` completes "The model uses CONV_2D with"."""
    if condition:
        raise UnsupportedError(what)


@dataclasses.dataclass
class Operator:
    name: str
    record: Any
    # An input that is left out is None.
    inputs: list[Any]
    outputs: list[LiteTensor]
    writer: Writer
    # The `Subgraph` that it is in.
    graph: Any

    def option(self, name: str) -> Any:
        """As in TFLite, all are zero if the operator has none."""
        return getattr(self.record.builtin_options, name, 0)

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def __getitem__(self, index: int) -> Edge:
        if not self.has(index):
            raise ModelFormatError(f"Its input {index} is missing.")
        return self.graph.edge(self.inputs[index])

    @property
    def edges(self) -> list[Edge]:
        return [self[index] for index in range(len(self.inputs))]

    def real(self, index: int) -> Edge:
        """An input, in float32 if it is quantised."""
        x, w, tensor = self[index], self.writer, self.inputs[index]
        if (found := tensor.quantization) is None:
            return x
        zeros, scales = (
            found.along(y, len(tensor.shape)) for y in (found.zero_points, found.scales)
        )
        x = w.add("Sub", w.cast(x, INT32), zeros) if zeros.any() else x
        return w.add("Mul", w.cast(x, FLOAT32), scales)

    def _sizes(self, *names: str) -> tuple[int, ...]:
        if min(sizes := tuple(map(self.option, names))) < 1:
            raise ModelFormatError(f"Its options {names} are {sizes}.")
        return sizes

    @property
    def _axes(self) -> str:
        return "dhw" if "3D" in self.name else "hw"

    @property
    def strides(self) -> tuple[int, ...]:
        return self._sizes(*(f"stride_{axis}" for axis in self._axes))

    @property
    def dilations(self) -> tuple[int, ...]:
        return self._sizes(*(f"dilation_{axis}_factor" for axis in self._axes))

    @property
    def window(self) -> tuple[int, ...]:
        return self._sizes("filter_height", "filter_width")

    @property
    def padding(self) -> str:
        return ("SAME", "VALID")[self.option("padding") % 256]

    @property
    def activation(self) -> str:
        name = enum_name("ActivationFunctionType", self.option("fused_activation_function"))
        refuse_if(name not in BOUNDS, f"the fused activation {name}")
        return name

    def as_rows(self, x: Edge) -> Edge:
        """The input of a FULLY_CONNECTED as a matrix, unless the operator keeps its axes."""
        refuse_if(self.option("weights_format"), "shuffled weights")
        shape, (_, depth) = self.inputs[0].shape, self.inputs[1].shape
        is_ready = self.option("keep_num_dims") or shape[1:] == (depth,)
        return x if is_ready else self.writer.add("Reshape", x, (-1, depth))


Lowering = Callable[[Operator], Edge | list[Edge]]


class Lowerings(dict[str, Lowering]):
    """As a decorator, it adds a function for the operators with these names."""

    def __call__(self, *names: str) -> Callable[[Lowering], Lowering]:
        def register(function: Lowering) -> Lowering:
            self.update(dict.fromkeys(names, function))
            return function

        return register
