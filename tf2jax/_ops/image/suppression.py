"""Non-maximum suppression of overlapping boxes."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval import manual_axes
from tf2jax._eval.registry import PADDED_UNDER_JIT, Array, Static, Value, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.math.common import finite_limits, widened
from tf2jax._ops.nn.arithmetic import quotient, rounded
from tf2jax._ops.nn.common import check_rank, check_shape
from tf2jax._values.checks import require
from tf2jax._values.tensors import known, to_device
from tf2jax.errors import DynamicShapeError

Similarity = Callable[[Array, Array], Array]


def _lesser(a: Array, b: Array) -> Array:
    """The minimum as C++ has it, where only a NaN in the first place comes through."""
    return jnp.where(b < a, b, a)


def _greater(a: Array, b: Array) -> Array:
    return jnp.where(b > a, b, a)


def _overlap_of_boxes(boxes: Array, chosen: Array) -> Array:
    """Every box's intersection over union with one of them."""
    low, high = _lesser(boxes[:, :2], boxes[:, 2:]), _greater(boxes[:, :2], boxes[:, 2:])
    areas = rounded((high - low).prod(1))
    sides = _lesser(high, high[chosen]) - _greater(low, low[chosen])
    shared = rounded(jnp.maximum(sides, 0).prod(1))
    overlap = quotient(shared, areas + areas[chosen] - shared)
    return jnp.where((areas <= 0) | (areas[chosen] <= 0), 0, overlap)


def _overlap_within_class(boxes: Array, chosen: Array) -> Array:
    return jnp.nan_to_num(_overlap_of_boxes(boxes, chosen))


def _given_overlap(overlaps: Array, chosen: Array) -> Array:
    return overlaps[:, chosen]


class _Search(NamedTuple):
    found: Array
    selected: Array
    # Each candidate's place in TensorFlow's queue: -inf once it is selected or suppressed.
    priority: Array
    decay: Array


@functools.partial(jax.jit, static_argnums=(0, 1))
def _select(
    similarity: Similarity, size: int, boxes: Array, scores: Array, limits: tuple[Array, ...]
) -> tuple[Array, Array, Array]:
    """The indices and scores of at most `size` boxes, padded with zeros, and their number."""
    selected, found = jnp.zeros(size, np.int32), jnp.zeros((), np.int32)
    if 0 in (size, scores.shape[0]):
        return selected, jnp.zeros(size, scores.dtype), found
    given, dtype = widened(scores), scores.dtype
    boxes, scores = lax.stop_gradient((widened(boxes), given))
    most_overlap, least_score, sigma = (lax.stop_gradient(x).astype(scores.dtype) for x in limits)
    sharpness = jnp.where(sigma > 0, -0.5 / sigma, 0)

    def is_open(search: _Search) -> Array:
        return (search.found < size) & (search.priority > -np.inf).any()

    def visit(search: _Search) -> _Search:
        found, selected, priority, decay = search
        best = lax.argmax(priority, 0, np.int32)
        score, overlap = scores[best] * decay[best], similarity(boxes, best)
        stays = (priority > -np.inf).at[best].set(False) & ((sigma > 0) | ~(overlap > most_overlap))
        # Without a sigma, TensorFlow takes a box's score to 0 if its overlap is NaN.
        weight = jnp.where(sigma > 0, jnp.exp(sharpness * overlap * overlap), ~jnp.isnan(overlap))
        weaker = jnp.where(stays, decay * weight, decay)
        stays &= scores * weaker > least_score
        lowered = jnp.where(stays, jnp.minimum(priority, scores * weaker), -np.inf)
        taken = _Search(found + 1, selected.at[found].set(best), lowered, weaker)
        # Decay raises a negative score, which TensorFlow sees only when the box's turn comes.
        requeued = search._replace(priority=priority.at[best].set(score))
        return jax.tree.map(functools.partial(jnp.where, score > priority[best]), requeued, taken)

    priority = jnp.where(scores > least_score, scores, -np.inf)
    start = _Search(found, selected, priority, jnp.ones_like(scores))
    found, selected, _, decay = manual_axes.while_loop(is_open, visit, start)
    kept = jnp.where(jnp.arange(size) < found, (given * decay)[selected], 0)
    return selected, kept.astype(dtype), found


def _suppress(
    similarity: Similarity,
    boxes: Value,
    scores: Value,
    most: Static,
    limits: list[Value],
    padded: bool,
) -> tuple[Any, Any, Any]:
    expect(len(scores.shape) == 1, f"scores must be a vector, not of shape {scores.shape}.")
    count, has_boxes = scores.shape[0], similarity is _overlap_of_boxes
    check_shape(boxes, (count, 4 if has_boxes else count), "boxes" if has_boxes else "overlaps")
    for scalar in (most, *limits):
        check_shape(scalar, (), "Each threshold, and max_output_size,")
    size = most.item()
    expect(size >= 0, f"max_output_size must not be negative, but is {size}.")
    inputs = [boxes, scores, *limits]
    if not padded:
        inputs, size = [known(x) for x in inputs], jax.core.min_dim(size, count)
        if any(x is None for x in inputs):
            raise DynamicShapeError(
                "How many boxes survive depends on traced values. Call the function outside"
                " `jit`, or export it with tf.image.non_max_suppression_padded or"
                " tf.image.combined_non_max_suppression."
            )
    with contextlib.nullcontext() if padded else jax.core.eval_context():
        boxes, scores, most_overlap, least_score, sigma = map(to_device, inputs)
        if has_boxes:
            require((most_overlap >= 0) & (most_overlap <= 1), "iou_threshold must be in [0, 1].")
        require(sigma >= 0, "soft_nms_sigma must not be negative.")
        results = _select(similarity, size, boxes, scores, (most_overlap, least_score, sigma))
    if padded:
        return results
    selected, kept_scores, found = map(np.asarray, results)
    return selected[:found], kept_scores[:found], found


_NO_SIGMA = np.zeros((), np.float32)


def suppress_to_fixed_size(
    boxes: Value, scores: Value, most: Any, limits: list[Value], *, has_overlaps: bool
) -> tuple[Any, Any, Any]:
    """`limits` begins with the threshold of the overlap; that of the score and sigma may follow."""
    defaults = [None, finite_limits(scores.dtype)[0], _NO_SIGMA]
    similarity = _given_overlap if has_overlaps else _overlap_of_boxes
    return _suppress(
        similarity, boxes, scores, np.asarray(known(most)), limits + defaults[len(limits) :], True
    )


@op("NonMaxSuppression", dynamic_size=True, limits=PADDED_UNDER_JIT)
def suppress_v1(boxes: Value, scores: Value, most: Static, *, iou_threshold: float) -> Any:
    return suppress_v3(boxes, scores, most, np.array(iou_threshold, np.float32))


@op("NonMaxSuppressionV2", "NonMaxSuppressionV3", dynamic_size=True, limits=PADDED_UNDER_JIT)
def suppress_v3(
    boxes: Value, scores: Value, most: Static, most_overlap: Value, least_score: Value = None
) -> Any:
    least_score = finite_limits(scores.dtype)[0] if least_score is None else least_score
    return suppress_v4(
        boxes, scores, most, most_overlap, least_score, pad_to_max_output_size=False
    )[0]


@op("NonMaxSuppressionV4", dynamic_size=True, limits=PADDED_UNDER_JIT)
def suppress_v4(
    boxes: Value, scores: Value, most: Static, *limits: Value, pad_to_max_output_size: bool
) -> tuple[Any, ...]:
    return _suppress(
        _overlap_of_boxes, boxes, scores, most, [*limits, _NO_SIGMA], pad_to_max_output_size
    )[::2]


@op("NonMaxSuppressionV5", dynamic_size=True, limits=PADDED_UNDER_JIT)
def suppress_v5(
    boxes: Value, scores: Value, most: Static, *limits: Value, pad_to_max_output_size: bool
) -> tuple[Any, ...]:
    return _suppress(_overlap_of_boxes, boxes, scores, most, [*limits], pad_to_max_output_size)


@op("NonMaxSuppressionWithOverlaps", dynamic_size=True, limits=PADDED_UNDER_JIT)
def suppress_with_overlaps(overlaps: Value, scores: Value, most: Static, *limits: Value) -> Any:
    return _suppress(_given_overlap, overlaps, scores, most, [*limits, _NO_SIGMA], False)[0]


@op(
    "CombinedNonMaxSuppression",
    limits="Equal scores come in order of class, then of box; TensorFlow leaves their order open.",
)
def suppress_by_class(
    boxes: Array,
    scores: Array,
    most_per_class: Static,
    most: Static,
    most_overlap: Array,
    least_score: Array,
    *,
    pad_per_class: bool,
    clip_boxes: bool,
) -> list[Array]:
    check_rank(scores, 3, "scores")
    batch, count, classes = scores.shape
    expect(
        boxes.shape in ((batch, count, 1, 4), (batch, count, classes, 4)),
        f"Boxes of shape {boxes.shape} do not fit scores of shape {scores.shape}.",
    )
    per_class, total = most_per_class.item(), most.item()
    expect(per_class > 0 and total > 0, "The largest numbers of boxes must be positive.")
    require((most_overlap >= 0) & (most_overlap <= 1), "iou_threshold must be in [0, 1].")
    total = min(total, per_class * classes) if pad_per_class else total
    size, limits = jax.core.min_dim(per_class, count), (most_overlap, least_score, _NO_SIGMA)

    def of_class(boxes: Array, scores: Array, label: Array) -> list[Array]:
        selected, kept, found = _select(_overlap_within_class, size, boxes, scores, limits)
        # TensorFlow sorts its empty places too, with a score and a class of -1.
        is_kept = jnp.arange(size) < found
        places = jnp.where(is_kept[:, None], boxes[selected], 0)
        return [places, jnp.where(is_kept, kept, -1), jnp.where(is_kept, label, -1), found]

    def of_example(boxes: Array, scores: Array) -> list[Array]:
        boxes = jnp.broadcast_to(boxes, (count, classes, 4))
        labels = jnp.arange(classes, dtype=np.float32)
        *columns, found = jax.vmap(of_class, (1, 1, 0))(boxes, scores, labels)
        places, kept, labels = (x.reshape(classes * size, *x.shape[2:]) for x in columns)
        places = jnp.clip(places, 0, 1) if clip_boxes else places
        order = jnp.argsort(-kept, stable=True)[:total]
        found = jnp.minimum(found.sum(), total)
        table = jnp.column_stack([places, kept, labels])[order]
        table = jnp.pad(table, [(0, total - table.shape[0]), (0, 0)])
        table = jnp.where(jnp.arange(total)[:, None] < found, table, 0)
        return [table[:, :4], table[:, 4], table[:, 5], found]

    return jax.vmap(of_example)(boxes, scores)
