"""The fused LSTM and GRU cells, and their gradients."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval import manual_axes, mixed_precision
from tf2jax._eval.registry import Array, op
from tf2jax._ops.math.common import widened
from tf2jax._ops.nn.arithmetic import with_derivative_of
from tf2jax._ops.nn.common import check_rank, check_shape
from tf2jax._values.checks import require


class _Step(NamedTuple):
    """What an LSTM step gives: its gates, its cell state `cs` and its output `h`."""

    i: Array
    cs: Array
    f: Array
    o: Array
    ci: Array
    co: Array
    h: Array


class _Lstm(NamedTuple):
    w: Array
    wci: Array
    wcf: Array
    wco: Array
    b: Array
    use_peephole: bool
    # The order of the gates among the columns of `w`.
    order: str

    def check(self, x_shape: Sequence[Any], cs: Array, h: Array) -> None:
        check_rank(cs, 2, "cs_prev")
        (batch, inputs), units = x_shape, cs.shape[1]
        check_shape(cs, (batch, units), "cs_prev")
        check_shape(h, (batch, units), "h_prev")
        check_shape(self.w, (inputs + units, 4 * units), "w")
        check_shape(self.b, (4 * units,), "b")
        for peephole in (self.wci, self.wcf, self.wco) if self.use_peephole else ():
            check_shape(peephole, (units,), "A peephole weight")

    def peep(self, total: Array, state: Array, weights: Array) -> Array:
        return total + state * weights if self.use_peephole else total

    def forward(
        self, x: Array, cs_prev: Array, h_prev: Array, forget_bias: float, clip: float
    ) -> _Step:
        dtype, inputs = x.dtype, widened(jnp.concatenate([x, h_prev], 1))
        sums = mixed_precision.matmul(inputs, widened(self.w)) + self.b
        gates = dict(zip(self.order, jnp.split(sums, 4, 1), strict=True))
        i = lax.logistic(self.peep(gates["i"], cs_prev, self.wci))
        f = lax.logistic(self.peep(gates["f"] + forget_bias, cs_prev, self.wcf))
        ci = lax.tanh(gates["c"])
        cs = i * ci + f * cs_prev
        if clip > 0:
            # TensorFlow's gradient does not see the clipping.
            cs = with_derivative_of(jnp.clip(cs, -clip, clip), cs)
        o, co = lax.logistic(self.peep(gates["o"], cs, self.wco)), lax.tanh(cs)
        # It flows through `cs` and `h` alone.
        step = lax.stop_gradient(_Step(i, cs, f, o, ci, co, co))._replace(cs=cs, h=o * co)
        return _Step(*(part.astype(dtype) for part in step))

    def backward(self, cs_prev: Array, step: _Step, cs_grad: Array, h_grad: Array) -> list[Array]:
        """The gradients of the earlier cell state, the gates' sums and the three peepholes."""
        i, cs, f, o, ci, co, _ = step
        do = o * (1 - o) * h_grad * co
        dcs = self.peep((1 - co * co) * h_grad * o + cs_grad, do, self.wco)
        di, df = i * (1 - i) * dcs * ci, f * (1 - f) * dcs * cs_prev
        gates = {"i": di, "c": (1 - ci * ci) * dcs * i, "f": df, "o": do}
        peepholes = [(di * cs_prev).sum(0), (df * cs_prev).sum(0), (do * cs).sum(0)]
        return [
            self.peep(self.peep(dcs * f, di, self.wci), df, self.wcf),
            jnp.concatenate([gates[name] for name in self.order], 1),
            *(peepholes if self.use_peephole else map(jnp.zeros_like, self[1:4])),
        ]


@op("LSTMBlockCell", is_heavy=True)
def lstm_cell(
    x: Array,
    cs_prev: Array,
    h_prev: Array,
    *weights: Array,
    forget_bias: float,
    cell_clip: float,
    use_peephole: bool,
) -> _Step:
    lstm = _Lstm._make([*weights, use_peephole, "icfo"])
    check_rank(x, 2, "x")
    lstm.check(x.shape, cs_prev, h_prev)
    return lstm.forward(x, cs_prev, h_prev, forget_bias, cell_clip)


@op("LSTMBlockCellGrad", is_heavy=True)
def lstm_cell_grad(
    x: Array, cs_prev: Array, h_prev: Array, *rest: Array, use_peephole: bool
) -> list[Array]:
    lstm = _Lstm._make([*rest[:5], use_peephole, "icfo"])
    check_rank(x, 2, "x")
    lstm.check(x.shape, cs_prev, h_prev)
    for saved in rest[5:]:
        check_shape(saved, cs_prev.shape, "Each activation and gradient")
    return lstm.backward(cs_prev, _Step._make([*rest[5:11], h_prev]), *rest[11:])


def _active_steps(length: Array, x: Array) -> Array:
    check_rank(x, 3, "x")
    check_rank(length, 0, "seq_len_max")
    require((length >= 0) & (length <= x.shape[0]), "seq_len_max lies outside the length of x.")
    return jnp.arange(x.shape[0], dtype=np.int32) < length


def _block_lstm(
    order: str,
    length: Array,
    x: Array,
    cs_prev: Array,
    h_prev: Array,
    *weights: Array,
    cell_clip: float,
    use_peephole: bool,
    forget_bias: float = 0.0,
) -> _Step:
    lstm = _Lstm._make([*weights, use_peephole, order])
    active = _active_steps(length, x)
    lstm.check(x.shape[1:], cs_prev, h_prev)

    def advance(state: tuple[Array, Array], now: tuple[Array, Array]) -> tuple[Any, _Step]:
        step = lstm.forward(jnp.where(now[1], now[0], 0), *state, forget_bias, cell_clip)
        return (step.cs, step.h), _Step._make(jnp.where(now[1], part, 0) for part in step)

    return manual_axes.scan(advance, (cs_prev, h_prev), (x, active))[1]


def _block_lstm_grad(
    order: str,
    length: Array,
    x: Array,
    cs_prev: Array,
    h_prev: Array,
    *rest: Array,
    use_peephole: bool,
) -> list[Array]:
    lstm = _Lstm._make([*rest[:5], use_peephole, order])
    active = _active_steps(length, x)[:, None, None]
    lstm.check(x.shape[1:], cs_prev, h_prev)
    for saved in rest[5:]:
        check_shape(saved, (x.shape[0], *cs_prev.shape), "Each activation and gradient")
    x, *saved_steps, cs_grads, h_grads = (jnp.where(active, part, 0) for part in (x, *rest[5:]))
    steps, inputs = _Step._make(saved_steps), x.shape[2]
    earlier_cs = jnp.concatenate([cs_prev[None], steps.cs])[:-1]
    earlier_h = jnp.concatenate([h_prev[None], steps.h])[:-1]

    def retreat(later: tuple[Array, Array], now: Any) -> tuple[Any, Any]:
        cs, step, cs_grad, h_grad = now
        cs_grad, gates, *peepholes = lstm.backward(cs, step, cs_grad + later[0], h_grad + later[1])
        return (cs_grad, gates @ lstm.w[inputs:].T), (gates, peepholes)

    zeros = jnp.zeros_like(cs_prev)
    history = (earlier_cs, steps, cs_grads, h_grads)
    first, (gates, peepholes) = manual_axes.scan(retreat, (zeros, zeros), history, reverse=True)
    w_grad = jnp.einsum("tbi,tbg->ig", jnp.concatenate([x, earlier_h], 2), gates)
    x_grad = gates @ lstm.w[:inputs].T
    return [x_grad, *first, w_grad, *(part.sum(0) for part in peepholes), gates.sum((0, 1))]


op("BlockLSTM", is_heavy=True)(functools.partial(_block_lstm, "icfo"))
op(
    "BlockLSTMV2",
    is_heavy=True,
    limits="Its gradient is the true one; TensorFlow's swaps two of the gates.",
)(functools.partial(_block_lstm, "ifco"))
op("BlockLSTMGrad", is_heavy=True)(functools.partial(_block_lstm_grad, "icfo"))
op("BlockLSTMGradV2", is_heavy=True)(functools.partial(_block_lstm_grad, "ifco"))


def _check_gru(x: Array, h: Array, w_ru: Array, w_c: Array, b_ru: Array, b_c: Array) -> None:
    check_rank(x, 2, "x")
    check_rank(h, 2, "h_prev")
    (batch, inputs), units = x.shape, h.shape[1]
    check_shape(h, (batch, units), "h_prev")
    check_shape(w_ru, (inputs + units, 2 * units), "w_ru")
    check_shape(w_c, (inputs + units, units), "w_c")
    check_shape(b_ru, (2 * units,), "b_ru")
    check_shape(b_c, (units,), "b_c")


@op("GRUBlockCell")
def gru_cell(x: Array, h: Array, w_ru: Array, w_c: Array, b_ru: Array, b_c: Array) -> list[Array]:
    _check_gru(x, h, w_ru, w_c, b_ru, b_c)
    r, u = jnp.split(
        lax.logistic(mixed_precision.matmul(jnp.concatenate([x, h], 1), w_ru) + b_ru), 2, 1
    )
    c = lax.tanh(mixed_precision.matmul(jnp.concatenate([x, h * r], 1), w_c) + b_c)
    return [r, u, c, u * (h - c) + c]


@op("GRUBlockCellGrad")
def gru_cell_grad(
    x: Array,
    h: Array,
    w_ru: Array,
    w_c: Array,
    b_ru: Array,
    b_c: Array,
    r: Array,
    u: Array,
    c: Array,
    grad: Array,
) -> list[Array]:
    _check_gru(x, h, w_ru, w_c, b_ru, b_c)
    for saved in (r, u, c, grad):
        check_shape(saved, h.shape, "Each activation and gradient")
    c_grad = grad * (1 - u) * (1 - c * c)
    x_by_c, reset_grad = jnp.split(c_grad @ w_c.T, [x.shape[1]], 1)
    ru_grad = jnp.concatenate([reset_grad * h * r * (1 - r), grad * (h - c) * u * (1 - u)], 1)
    x_by_ru, h_by_ru = jnp.split(ru_grad @ w_ru.T, [x.shape[1]], 1)
    return [x_by_ru + x_by_c, h_by_ru + reset_grad * r + grad * u, c_grad, ru_grad]
