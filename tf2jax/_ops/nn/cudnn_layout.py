"""cuDNN's flat parameter buffer: all of the matrices, layer by layer, then all of the biases."""

from __future__ import annotations

import dataclasses
import itertools
import math

import jax.numpy as jnp
import numpy as np

from tf2jax._eval.registry import Array, Static, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.nn.common import check_shape
from tf2jax.errors import UnsupportedError

LIMITS = "No projection (num_proj) and no skip_input."
_GATES = {"rnn_relu": 1, "rnn_tanh": 1, "gru": 3, "lstm": 4}
_NO_EFFECT_ON_LAYOUT = ("dropout", "seed", "seed2", "T")


@dataclasses.dataclass(frozen=True)
class Layout:
    layers: int
    units: int
    inputs: int
    rnn_mode: str
    input_mode: str
    direction: str
    num_proj: int

    def __post_init__(self) -> None:
        if self.num_proj:
            raise UnsupportedError("A cuDNN LSTM with a projection (num_proj) is not supported.")
        if self.input_mode == "skip_input" or (
            self.input_mode == "auto_select" and self.inputs == self.units
        ):
            raise UnsupportedError("A cuDNN RNN that skips its input matrix is not supported.")

    @property
    def directions(self) -> int:
        return 2 if self.direction == "bidirectional" else 1

    @property
    def gates(self) -> int:
        return _GATES[self.rnn_mode]

    def shapes(self, rows: int) -> list[tuple[int, ...]]:
        """The buffer's parts, with `rows` rows each: one gate's, or those of all the gates."""
        widths = [
            width
            for layer in range(self.layers)
            for _ in range(self.directions)
            for width in (self.directions * self.units if layer else self.inputs, self.units)
            for _ in range(self.gates * self.units // rows)
        ]
        return [*((rows, width) for width in widths), *[(rows,)] * len(widths)]

    def split(self, params: Array, rows: int) -> tuple[list[Array], list[Array]]:
        """The matrices and the biases."""
        shapes = self.shapes(rows)
        ends = list(itertools.accumulate(map(math.prod, shapes)))
        check_shape(params, ends[-1:], "params")
        pieces = zip(jnp.split(params, ends[:-1]), shapes, strict=True)
        parts = [piece.reshape(shape) for piece, shape in pieces]
        return parts[: len(parts) // 2], parts[len(parts) // 2 :]


@op("CudnnRNNParamsSize", ignore=_NO_EFFECT_ON_LAYOUT, limits=LIMITS)
def params_size(
    layers: Static,
    units: Static,
    inputs: Static,
    *,
    rnn_mode: str,
    input_mode: str,
    direction: str,
    num_proj: int,
) -> np.ndarray:
    layout = Layout(
        layers.item(), units.item(), inputs.item(), rnn_mode, input_mode, direction, num_proj
    )
    return np.array([sum(map(math.prod, layout.shapes(layout.units)))])


@op(
    "CudnnRNNCanonicalToParams",
    "CudnnRNNCanonicalToParamsV2",
    ignore=_NO_EFFECT_ON_LAYOUT,
    limits=LIMITS,
)
def canonical_to_params(
    layers: Static,
    units: Static,
    inputs: Static,
    weights: list[Array],
    biases: list[Array],
    *,
    rnn_mode: str,
    input_mode: str,
    direction: str,
    num_proj: int = 0,
) -> Array:
    layout = Layout(
        layers.item(), units.item(), inputs.item(), rnn_mode, input_mode, direction, num_proj
    )
    parts, shapes = [part.ravel() for part in (*weights, *biases)], layout.shapes(layout.units)
    expect(
        [part.size for part in parts] == list(map(math.prod, shapes)),
        f"The weights and biases must have the shapes {shapes}.",
    )
    return jnp.concatenate(parts)


@op(
    "CudnnRNNParamsToCanonical",
    "CudnnRNNParamsToCanonicalV2",
    ignore=_NO_EFFECT_ON_LAYOUT,
    limits=LIMITS,
)
def params_to_canonical(
    layers: Static,
    units: Static,
    inputs: Static,
    params: Array,
    *,
    rnn_mode: str,
    input_mode: str,
    direction: str,
    num_proj: int = 0,
) -> tuple[list[Array], list[Array]]:
    layout = Layout(
        layers.item(), units.item(), inputs.item(), rnn_mode, input_mode, direction, num_proj
    )
    return layout.split(params, layout.units)
