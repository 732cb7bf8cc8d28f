"""What is recorded of a layer.

A `Layer` says that its outputs follow from its inputs, weights and config alone, and names the
nodes in between, whose results nothing else reads. It holds for the types that it was found with,
which may be symbolic. Each kind has these weights and settings, whose meaning
`tests/with_tf/layers/reference.py` defines:

dense: `kernel` [*in, *out] and `bias`; `in_features`, `out_features` and `activation`.
conv: `kernel` [*window, in / groups, out], `bias`, and `pointwise_kernel` if `separable`; the
    settings of dense, `kernel_size`, `strides`, `padding`, `dilation`, `groups` and
    `channels_first`. If `transposed`, they are those of `lax.conv_transpose` with
    `transpose_kernel`.
batch_norm: `scale`, `bias`, `mean` and `variance`; `epsilon`, `axis` and `training`, and in
    training `momentum` and `unbiased_variance`.
layer_norm, rms_norm, group_norm: `scale` and `bias`; `epsilon`, and either `axes` and
    `feature_axes` or `groups`.
embedding: `embedding`; `wraps_negative`, and `clips` in a StableHLO module.
attention: `query_kernel` [in, heads, depth], `query_bias` and so on, or none without projections;
    `heads`, `key_depth`, `value_depth`, `scale`, the `steps` from logits to probabilities, the axes
    of the `scores`, and the `layouts` of the products.
rnn: the weights of each gate, as `cells.py` lists them; `cell`, `units`, `activation` and
    `gate_activation`; `steps`, or else `time_major`, `reverse` and `masking`; `forget_bias`, or
    `reset_after` and `update_keeps`.
pool: `reduction`, and either `window`, `strides` and `padding`, or `axes` and `keepdims`.
dropout: `training`, `rate` and `broadcast_axes`.
activation, scale, bias: `slope`, `scale` or `bias`; `activation`, `negative_slope` and `axes`.

A layer that covers a `tf.custom_gradient` also has the setting `custom_gradient`.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tf2jax._graph.ir import Function, Tensor

Dims = tuple[Any, ...]
# A start and a stop for each axis.
Bounds = tuple[tuple[int, int], ...]

_STEPS = {
    "reshape": lambda x, shape: x.reshape(shape),
    "transpose": lambda x, order: x.transpose(order),
    "slice": lambda x, bounds: x[tuple(slice(*pair) for pair in bounds)],
    "flip": np.flip,
}


@dataclasses.dataclass(frozen=True)
class Weight:
    """A stored array, and the steps that bring it into the layout that a layer's kind defines."""

    # Its key in `params`, or else the name of the constant's node.
    name: str
    stored_shape: Dims
    steps: tuple[tuple[str, Any], ...] = ()
    constant: np.ndarray | None = dataclasses.field(default=None, compare=False, repr=False)

    @property
    def key(self) -> str | None:
        return self.name if self.constant is None else None

    def read(self, params: Mapping[str, Any]) -> Any:
        x = params[self.name] if self.constant is None else self.constant
        for step, argument in self.steps:
            x = _STEPS[step](x, argument)
        return x

    @functools.cached_property
    def shape(self) -> Dims:
        x = np.empty(self.stored_shape, np.dtype([]))  # Its elements take no memory.
        for step, argument in self.steps:
            x = _STEPS[step](x, argument)
        return x.shape

    def then(self, step: str, argument: Any) -> Weight:
        return dataclasses.replace(self, steps=(*self.steps, (step, argument)))

    def reshaped(self, *shape: int) -> Weight:
        if self.steps and self.steps[-1][0] == "reshape":
            return dataclasses.replace(self, steps=self.steps[:-1]).reshaped(*shape)
        return self if shape == self.shape else self.then("reshape", shape)

    def transposed(self, order: Sequence[int]) -> Weight:
        return self if list(order) == sorted(order) else self.then("transpose", tuple(order))

    def sliced(self, axis: int, start: int, stop: int) -> Weight:
        bounds = [(0, size) for size in self.shape]
        if bounds[axis] == (start, stop):
            return self
        bounds[axis] = start, stop
        return self.then("slice", tuple(bounds))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Layer:
    """A part of a graph whose `outputs` follow from its `inputs`, `weights` and `config` alone."""

    kind: str
    # Each by its role. The first output is the main one.
    inputs: Mapping[str, Tensor]
    outputs: Mapping[str, Tensor]
    weights: Mapping[str, Weight]
    config: Mapping[str, Any]
    output_shape: Dims
    # That of the output. Weights of another dtype are cast on their way in.
    dtype: np.dtype | None
    # The typed function that has those tensors, and the nodes between them in running order. No
    # other node reads what these compute from the inputs, except for its shape.
    graph: Function
    nodes: tuple[str, ...]
    # The one of them at which it was recognised.
    anchor: str
    # The loops, branches and modules around it, from the outside in: a node and its attribute.
    within: tuple[tuple[str, str], ...] = ()
    # The parts of a composite, by role.
    layers: Mapping[str, Layer] = dataclasses.field(default_factory=dict)
    # Labels. The name is as much of the end of the path as tells it from other layers.
    name: str = ""
    path: str = ""
    # The name scope of its nodes, if the model has one for just this layer.
    scope: str = ""

    @property
    def params(self) -> tuple[str, ...]:
        """The keys that it reads, its parts included."""
        keys = (weight.key for part in self.walk() for weight in part.weights.values())
        return tuple(dict.fromkeys(key for key in keys if key is not None))

    @property
    def output(self) -> Tensor:
        return next(iter(self.outputs.values()))

    def walk(self) -> Iterator[Layer]:
        yield self
        for part in self.layers.values():
            yield from part.walk()

    def __repr__(self) -> str:
        return (
            f"Layer(name={self.name!r}, kind={self.kind!r}, output_shape={self.output_shape},"
            f" params={self.params}, config={dict(self.config)})"
        )
