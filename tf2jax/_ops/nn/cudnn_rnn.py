"""cuDNN's recurrent networks, on any device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval import manual_axes, mixed_precision
from tf2jax._eval.context import Context
from tf2jax._eval.registry import Array, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.math.common import widened
from tf2jax._ops.nn.activations import relu
from tf2jax._ops.nn.common import check_rank, check_shape
from tf2jax._ops.nn.cudnn_layout import LIMITS, Layout
from tf2jax._values.checks import require
from tf2jax.errors import UnsupportedError

State = tuple[Array, Array]
_SEEDS = ("seed", "seed2")


def _cell(mode: str, from_input: Array, from_state: Array, h: Array, c: Array) -> State:
    if mode == "lstm":
        i, f, candidate, o = jnp.split(from_input + from_state, 4, 1)
        c = lax.logistic(f) * c + lax.logistic(i) * lax.tanh(candidate)
        return lax.logistic(o) * lax.tanh(c), c
    if mode == "gru":
        (xr, xz, xn), (hr, hz, hn) = jnp.split(from_input, 3, 1), jnp.split(from_state, 3, 1)
        update = lax.logistic(xz + hz)
        return (1 - update) * lax.tanh(xn + lax.logistic(xr + hr) * hn) + update * h, c
    return (relu if mode == "rnn_relu" else lax.tanh)(from_input + from_state), c


def _sweep(
    mode: str,
    x: Array,
    active: Array,
    start: State,
    matrices: Sequence[Array],
    biases: Sequence[Array],
    reverse: bool,
) -> tuple[State, Array]:
    """One layer in one direction. A step that is not active keeps the state and gives zeros."""

    def advance(state: State, now: tuple[Array, Array]) -> tuple[State, Array]:
        from_input, is_active = now
        h, c = _cell(
            mode, from_input, mixed_precision.matmul(state[0], matrices[1].T) + biases[1], *state
        )
        kept = jnp.where(is_active, h, state[0]), jnp.where(is_active, c, state[1])
        return kept, jnp.where(is_active, h, 0)

    from_inputs = mixed_precision.matmul(jnp.where(active, x, 0), matrices[0].T) + biases[0]
    return manual_axes.scan(advance, start, (from_inputs, active), reverse=reverse)


def _prepare(
    x: Array, h: Array, lengths: Array | None, time_major: bool, *modes: Any
) -> tuple[Layout, Array]:
    """The network's layout, and which steps of which examples are active."""
    check_rank(x, 3, "input")
    check_rank(h, 3, "input_h")
    steps, batch = x.shape[:2] if time_major else x.shape[1::-1]
    states, examples = h.shape[:2] if time_major else h.shape[1::-1]
    layers, odd = divmod(states, 2 if "bidirectional" in modes else 1)
    expect(examples == batch and not odd, f"input_h {h.shape} does not fit the input {x.shape}.")
    layout = Layout(layers, h.shape[2], x.shape[2], *modes)
    if lengths is None:
        return layout, jnp.ones((steps, 1, 1), bool)
    check_shape(lengths, [batch], "sequence_lengths")
    require((lengths >= 0) & (lengths <= steps), "A sequence length exceeds the input's length.")
    return layout, (jnp.arange(steps, dtype=np.int32)[:, None] < lengths)[..., None]


def _run(
    layout: Layout,
    active: Array,
    time_major: bool,
    between_layers: Callable[[Array, int], Array],
    *arrays: Array,
) -> list[Array]:
    def turned(array: Array) -> Array:
        return array if time_major else array.swapaxes(0, 1)

    x, h, c, params = map(widened, arrays)
    has_cell = layout.rnn_mode == "lstm"
    if has_cell:
        check_shape(c, h.shape, "input_c")
    x, h, c = turned(x), turned(h), turned(c if has_cell else jnp.zeros_like(h))
    matrices, biases = layout.split(params, layout.gates * layout.units)
    finals: list[State] = []
    for layer in range(layout.layers):
        x, outputs = between_layers(x, layer) if layer else x, []
        for reverse in (False, True)[: layout.directions]:
            index = len(finals)
            pair = slice(2 * index, 2 * index + 2)
            start = h[index], c[index]
            final, output = _sweep(
                layout.rnn_mode, x, active, start, matrices[pair], biases[pair], reverse
            )
            finals.append(final)
            outputs.append(output)
        x = jnp.concatenate(outputs, 2)
    h, c = (turned(jnp.stack(part)) for part in zip(*finals, strict=True))
    return [turned(x), h, c if has_cell else jnp.zeros((), h.dtype)]


@op("CudnnRNN", "CudnnRNNV2", "CudnnRNNV3", is_heavy=True, ignore=_SEEDS, limits=LIMITS)
def cudnn_rnn(
    ctx: Context,
    x: Array,
    h: Array,
    c: Array,
    params: Array,
    lengths: Array | None = None,
    *,
    rnn_mode: str,
    input_mode: str,
    direction: str,
    dropout: float,
    is_training: bool,
    num_proj: int = 0,
    time_major: bool = True,
) -> list[Array]:
    def drop(y: Array, layer: int) -> Array:
        if not (is_training and dropout):
            return y
        keep = jax.random.bernoulli(ctx.at_step(layer).key(), 1 - dropout, y.shape)
        return jnp.where(keep, y / (1 - dropout), 0)

    layout, active = _prepare(x, h, lengths, time_major, rnn_mode, input_mode, direction, num_proj)
    # The gradient op computes the steps again, so nothing is reserved for it.
    reserved = [jnp.zeros(0, x.dtype), jnp.zeros(0, np.int8)]
    results = _run(layout, active, time_major, drop, x, h, c, params)
    return results + reserved[: 1 if ctx.node.op == "CudnnRNN" else 2]


@op(
    "CudnnRNNBackprop",
    "CudnnRNNBackpropV2",
    "CudnnRNNBackpropV3",
    is_heavy=True,
    ignore=_SEEDS,
    limits=f"{LIMITS} No dropout between layers.",
)
def cudnn_rnn_backprop(
    ctx: Context,
    x: Array,
    h: Array,
    c: Array,
    params: Array,
    *rest: Array,
    rnn_mode: str,
    input_mode: str,
    direction: str,
    dropout: float,
    num_proj: int = 0,
    time_major: bool = True,
) -> list[Array]:
    lengths, rest = (rest[0], rest[1:]) if ctx.node.op.endswith("V3") else (None, rest)
    layout, active = _prepare(x, h, lengths, time_major, rnn_mode, input_mode, direction, num_proj)
    if dropout and layout.layers > 1:
        raise UnsupportedError("The gradient op of a cuDNN RNN with dropout is not supported.")

    def run(*arrays: Array) -> list[Array]:
        outputs = _run(layout, active, time_major, lambda y, _: y, *arrays)
        return outputs if rnn_mode == "lstm" else outputs[:2]

    outputs, pull_back = jax.vjp(run, x, h, c, params)
    return list(pull_back([widened(grad) for grad in rest[3 : 3 + len(outputs)]]))
