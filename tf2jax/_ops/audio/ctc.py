"""Connectionist temporal classification: its loss and its greedy decoder."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval import manual_axes
from tf2jax._eval.registry import PADDED_UNDER_JIT, Array, Static, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.nn.arithmetic import with_derivative_of
from tf2jax._ops.nn.common import check_rank, check_shape
from tf2jax._values.checks import require

# Stands for the logarithm of 0, which would turn gradients into NaN.
_IMPOSSIBLE = -1e30


def _count_by_example(flags: Array, examples: Array, batch: int) -> Array:
    return jnp.zeros(batch, np.int32).at[examples].add(flags.astype(np.int32))


def _states(
    examples: Array, labels: Array, kept: Array, logits: Array, blank: int
) -> tuple[Array, Array]:
    """Each example's labels with blanks around and between them, and how many labels it has."""
    steps, batch, _ = logits.shape
    counts = _count_by_example(kept, examples, batch)
    places = jnp.cumsum(kept, dtype=np.int32) - 1 - (jnp.cumsum(counts) - counts)[examples]
    width = 2 * jax.core.min_dim(steps, labels.shape[0]) + 1
    states = jnp.full((batch, width), blank, np.int32)
    columns = jnp.where(kept, 2 * places + 1, width)
    return states.at[examples, columns].set(labels, mode="drop"), counts


def _shifted(x: Array, distance: int, filler: float) -> Array:
    return lax.pad(x, np.array(filler, x.dtype), [(0, 0, 0), (distance, -distance, 0)])


def _loss(
    logits: Array, states: Array, counts: Array, active: Array, blank: int, merge: bool
) -> Array:
    is_blank = states == blank
    may_stay = is_blank | merge
    may_skip = ~is_blank & ~(merge & (states == _shifted(states, 2, -1)))
    logits = jnp.where(active[..., None], logits, 0)
    emissions = jnp.take_along_axis(jax.nn.log_softmax(logits), states[None], 2, mode="clip")

    def advance(paths: Array, now: tuple[Array, Array]) -> tuple[Array, None]:
        sources = [
            jnp.where(may_stay, paths, _IMPOSSIBLE),
            _shifted(paths, 1, _IMPOSSIBLE),
            jnp.where(may_skip, _shifted(paths, 2, _IMPOSSIBLE), _IMPOSSIBLE),
        ]
        longer = jax.nn.logsumexp(jnp.stack(sources), 0) + now[0]
        return jnp.where(now[1][:, None], jnp.maximum(longer, _IMPOSSIBLE), paths), None

    start = jnp.full(states.shape, _IMPOSSIBLE, logits.dtype).at[:, 0].set(0)
    paths = manual_axes.scan(advance, start, (emissions, active))[0]
    to_end = 2 * counts[:, None] - jnp.arange(states.shape[1], dtype=np.int32)
    loss = -jax.nn.logsumexp(jnp.where((to_end == 0) | (to_end == 1), paths, _IMPOSSIBLE), 1)
    # Where no path gives the labels, TensorFlow's gradient is the softmax.
    endless = with_derivative_of(jnp.full_like(loss, np.inf), jax.nn.logsumexp(logits, 2).sum(0))
    return jnp.where(active.any(0), jnp.where(loss > -_IMPOSSIBLE / 2, endless, loss), 0)


def _ctc_loss(
    blank_is_last: bool,
    logits: Array,
    indices: Array,
    labels: Array,
    lengths: Array,
    *,
    preprocess_collapse_repeated: bool,
    ctc_merge_repeated: bool,
    ignore_longer_outputs_than_inputs: bool,
) -> tuple[Array, Array]:
    check_rank(logits, 3, "inputs")
    check_rank(labels, 1, "labels_values")
    steps, batch, classes = logits.shape
    expect(0 not in logits.shape, f"inputs must not be empty, but has shape {logits.shape}.")
    check_shape(indices, (labels.shape[0], 2), "labels_indices")
    check_shape(lengths, [batch], "sequence_length")
    require((lengths >= 0) & (lengths <= steps), "A sequence length exceeds the inputs' length.")
    examples, times = indices[:, 0], indices[:, 1]
    require((examples >= 0) & (examples < batch), "A label's index lies outside the batch.")
    follows = examples[1:] == examples[:-1]
    is_ordered = (examples[1:] > examples[:-1]) | (follows & (times[1:] > times[:-1]))
    require(is_ordered, "labels_indices must be in order, with no repeats.")
    require(labels >= 0, "Labels must not be negative.")
    # Labels from the blank upwards end their sequence.
    kept = labels < (classes - 1 if blank_is_last else classes)
    require(~(follows & kept[1:] & ~kept[:-1]), "A label follows one that ends its sequence.")
    if preprocess_collapse_repeated:
        kept = kept.at[1:].min(~(follows & (labels[1:] == labels[:-1])))
    given = _count_by_example(jnp.ones_like(kept), examples, batch)
    require(given > 0, "An example has no labels.")
    if not ignore_longer_outputs_than_inputs:
        require(given <= lengths, "An example has more labels than time steps.")
    active = (jnp.arange(steps, dtype=np.int32)[:, None] < lengths) & (given <= lengths)
    blank = classes - 1 if blank_is_last else 0
    states, counts = _states(examples, labels, kept, logits, blank)
    loss, pull_back = jax.vjp(
        lambda x: _loss(x, states, counts, active, blank, ctc_merge_repeated), logits
    )
    return loss, lax.stop_gradient(pull_back(jnp.ones_like(loss))[0])


op("CTCLoss")(functools.partial(_ctc_loss, True))
op("CTCLossV2")(functools.partial(_ctc_loss, False))


def best_path(xp: Any, logits: Any, lengths: Any, merges: bool, blank: int) -> list[Any]:
    """In NumPy or in JAX: the best class of each step, whether it is a label, and the scores."""
    check_rank(logits, 3, "inputs")
    steps, batch, classes = logits.shape
    check_shape(lengths, [batch], "sequence_length")
    expect(steps != 0, "The inputs have no steps.")
    require(lengths <= steps, "A sequence length exceeds the inputs' length.")
    expect(-classes <= blank < classes, f"blank_index {blank} is not a class.")
    # TensorFlow starts from the first class, and no comparison with a NaN holds.
    ranked = xp.where(xp.isnan(logits) & (xp.arange(classes) > 0), -np.inf, logits)
    best, active = ranked.argmax(2).T, xp.arange(steps) < lengths[:, None]
    kept = active & (best != blank % classes)
    if merges:
        kept &= xp.diff(best, axis=1, prepend=-1) != 0
    return [best, kept, -xp.where(active, ranked.max(2).T, 0).sum(1, keepdims=True)]


@op("CTCGreedyDecoder", dynamic_size=True, limits=PADDED_UNDER_JIT)
def greedy_decoder(
    logits: Static, lengths: Static, *, merge_repeated: bool, blank_index: int
) -> list[np.ndarray]:
    best, kept, scores = best_path(np, logits, lengths, merge_repeated, blank_index)
    indices = np.stack([kept.nonzero()[0], kept.cumsum(1)[kept] - 1], 1)
    return [indices, best[kept], np.array([len(kept), kept.sum(1).max(initial=0)]), scores]
