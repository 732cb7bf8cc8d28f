"""The beam search of connectionist temporal classification."""

from __future__ import annotations

import dataclasses
import heapq
import itertools
from typing import Any

import numpy as np

from tf2jax._eval.registry import Static, host_op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.nn.common import check_rank, check_shape
from tf2jax._ops.strings.common import as_sparse

_NEVER = -np.inf


@dataclasses.dataclass(eq=False, slots=True)
class _Prefix:
    """A sequence of labels, with the log probabilities of the paths that spell it."""

    parent: _Prefix | None = None
    label: int = -1
    # Of all those paths, of those that end in a blank, and of those that end in the label.
    total: Any = _NEVER
    blank: Any = _NEVER
    spoken: Any = _NEVER
    children: dict[int, _Prefix] = dataclasses.field(default_factory=dict)

    def __lt__(self, other: _Prefix) -> bool:
        return bool(self.total < other.total)

    def labels(self) -> list[int]:
        found, prefix = [], self
        while prefix.parent is not None:
            found.append(prefix.label)
            prefix = prefix.parent
        return found[::-1]


def _log_sum(a: Any, b: Any) -> Any:
    """TensorFlow computes the correction in float32, whatever the dtype."""
    high, low = (a, b) if a > b else (b, a)
    return high if low == _NEVER else high + np.log1p(np.exp(np.float32(low - high)))


def _step(beam: list[_Prefix], scores: np.ndarray, width: int) -> list[_Prefix]:
    """The beam after one more frame, the likeliest first. The last score is the blank's."""
    before = {prefix: (prefix.total, prefix.blank) for prefix in beam}
    for prefix in beam:
        if (parent := prefix.parent) is not None:
            if parent in before:
                reached = before[parent][prefix.label == parent.label]
                prefix.spoken = _log_sum(prefix.spoken, reached)
            prefix.spoken += scores[prefix.label]
        prefix.blank = prefix.total + scores[-1]
        prefix.total = _log_sum(prefix.blank, prefix.spoken)
    heap = sorted(beam)

    def bar() -> Any:
        return heap[0].total if len(heap) == width else _NEVER

    for prefix in beam:
        if prefix not in before or not before[prefix][0] > bar():
            continue
        totals = scores[:-1] + before[prefix][0]
        if prefix.parent is not None:
            totals[prefix.label] = scores[prefix.label] + before[prefix][1]
        known = (label for label, child in prefix.children.items() if child in before)
        for label in sorted({*np.flatnonzero(totals > bar()).tolist(), *known}):
            child = prefix.children.get(label)
            if child is not None and child.total != _NEVER:
                continue
            if not totals[label] > bar():
                # One that this step has pushed out, and that fails to return, has no children.
                before.pop(child, None)  # type: ignore[arg-type]
                continue
            child = child or prefix.children.setdefault(label, _Prefix(prefix, label))
            if len(heap) == width:
                heapq.heappop(heap).total = _NEVER
            child.total, child.blank, child.spoken = totals[label], _NEVER, totals[label]
            heapq.heappush(heap, child)
    return sorted(heap, reverse=True)


@host_op("CTCBeamSearchDecoder", limits="Paths that are equally likely may come in another order.")
def beam_search(
    logits: Static, lengths: Static, *, beam_width: int, top_paths: int, merge_repeated: bool
) -> list[Any]:
    check_rank(logits, 3, "inputs")
    steps, batch, classes = logits.shape
    check_shape(lengths, [batch], "sequence_length")
    expect(steps and classes and (lengths <= steps).all(), "A length exceeds that of the inputs.")
    expect(0 < top_paths <= beam_width, f"A beam of {beam_width} cannot give {top_paths} paths.")
    best, zero = [], logits.dtype.type(0)
    for example, length in enumerate(lengths.tolist()):
        frames, beam = logits[: max(length, 0), example], [_Prefix(total=zero, blank=zero)]
        highest = frames.max(1, keepdims=True)
        expect(
            np.isfinite(highest).all(), "A frame has a NaN, or no greatest logit that is finite."
        )
        for scores in frames - (highest + np.log(np.exp(frames - highest).sum(1, keepdims=True))):
            beam = _step(beam, scores, beam_width)
        expect(len(beam) >= top_paths, f"There are only {len(beam)} paths, and not {top_paths}.")
        best.append(beam[:top_paths])

    def spelled(prefix: _Prefix) -> list[int]:
        labels = prefix.labels()
        return [label for label, _ in itertools.groupby(labels)] if merge_repeated else labels

    paths = [as_sparse([spelled(row[rank]) for row in best], np.int64) for rank in range(top_paths)]
    totals = np.array([[prefix.total for prefix in row] for row in best], logits.dtype)
    return [*zip(*paths, strict=True), totals.reshape(batch, top_paths)]
