"""The rectangular parts in which partitioned variables are stored and restored."""

from __future__ import annotations

import dataclasses
import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from tf2jax._formats import dtypes
from tf2jax._formats.budgets import enforce
from tf2jax._formats.protos import Message
from tf2jax.errors import ModelFormatError

Shape: TypeAlias = tuple[int, ...]
Box: TypeAlias = tuple[tuple[int, int], ...]  # A start and a stop for each axis.

_ALIGNMENT = 64  # XLA's CPU client adopts such a buffer without copying it.
_WHOLE_AXIS = -1
_NUMBER = "[0-9]{1,19}"
_EXTENT = f"(-|{_NUMBER},{_NUMBER})"
_SPEC = re.compile(f"({_NUMBER} +)+{_EXTENT}(:{_EXTENT})*")


@dataclasses.dataclass(frozen=True)
class Piece:
    """A stored part of a tensor."""

    box: Box
    read: Callable[[], np.ndarray]
    # Where the format allows it: a view of the file, which is first verified if asked.
    view: Callable[[bool], np.ndarray] | None = None


def aligned_empty(shape: Shape, dtype: np.dtype) -> np.ndarray:
    try:
        if dtype == dtypes.STRING:
            return np.empty(shape, dtype)
        memory = np.empty(math.prod(shape) * dtype.itemsize + _ALIGNMENT, np.uint8)
    except MemoryError:
        raise ModelFormatError(f"A tensor of shape {shape} does not fit in memory.") from None
    return np.ndarray(shape, dtype, memory.data, -memory.ctypes.data % _ALIGNMENT)


def whole(shape: Shape) -> Box:
    return tuple((0, size) for size in shape)


def box_shape(box: Box) -> Shape:
    return tuple(stop - start for start, stop in box)


def stored_piece(
    name: str, stored: Message, shape: Shape, read: Callable[[bytes, Shape], np.ndarray]
) -> Piece:
    """The piece for a TensorSliceProto. `read` gets its key in the table, and its shape."""
    box = _to_box(extents(stored), shape)
    return Piece(box, functools.partial(read, slice_key(name, extents(stored)), box_shape(box)))


def extents(stored: Message) -> list[tuple[int, int]]:
    return [(e.start, e.length if e.HasField("length") else _WHOLE_AXIS) for e in stored.extent]


def parse_spec(spec: str, shape: Shape) -> Box:
    """The part of a tensor that a `shape_and_slice` such as "10 4 0,5:-" asks for."""
    if not spec:
        return whole(shape)
    if not _SPEC.fullmatch(spec.strip()):
        raise ModelFormatError(f"{spec!r} is not a shape and a slice, such as '10 4 0,5:-'.")
    *dims, parts = spec.split()
    if tuple(map(int, dims)) != shape:
        raise ModelFormatError(f"The slice {spec!r} does not match the stored shape {shape}.")
    pairs = [(0, _WHOLE_AXIS) if part == "-" else part.split(",") for part in parts.split(":")]
    return _to_box([(int(start), int(length)) for start, length in pairs], shape)


def within(box: Box, index: Sequence[slice]) -> Box:
    """The part of a box that slices, counted from its corner, select."""
    ranges = (range(*axis)[part] for axis, part in zip(box, index, strict=True))
    return tuple((part.start, max(part.start, part.stop)) for part in ranges)


def meet(a: Box, b: Box) -> bool:
    return _volume(_intersect(a, b)) > 0


def overlay(target: np.ndarray, target_box: Box, source: np.ndarray, source_box: Box) -> None:
    """Copies what two parts of one tensor have in common from the second to the first."""
    if _volume(part := _intersect(target_box, source_box)):
        target[_index(part, target_box)] = source[_index(part, source_box)]


def assemble(
    wanted: Box, dtype: np.dtype, pieces: Sequence[Piece], verify: bool = True
) -> np.ndarray:
    """Copies `wanted` out of the pieces that it meets, which must cover it exactly once.

    `verify` says whether to read all of a piece for its checksum where only a part is wanted.
    """
    met = [(piece, part) for piece in pieces if _volume(part := _intersect(piece.box, wanted))]
    _check_cover(wanted, [part for _, part in met])
    enforce("max_tensor_bytes", _volume(wanted) * dtype.itemsize, "It would take {} bytes.")
    if len(met) == 1 and met[0][0].box == wanted:
        return met[0][0].read()
    out = None
    # The largest comes first, so that the data bear out most of the shape that we allocate.
    for piece, part in sorted(met, key=lambda pair: -_volume(pair[1])):
        values = piece.view(verify) if piece.view and part != piece.box else piece.read()
        if out is None:
            out = aligned_empty(box_shape(wanted), dtype)
        out[_index(part, wanted)] = values[_index(part, piece.box)]
    return aligned_empty(box_shape(wanted), dtype) if out is None else out


def slice_key(name: str, extents: Sequence[tuple[int, int]]) -> bytes:
    """The table key of a slice: 0, the name, the rank and the extents, in ordered code."""
    escaped = re.sub(
        rb"[\x00\xff]",
        lambda match: b"\x00\xff" if match[0] == b"\x00" else b"\xff\x00",
        name.encode(errors="surrogateescape"),
    )
    numbers = b"".join(_ordered_signed(number) for extent in extents for number in extent)
    return _ordered_unsigned(0) + escaped + b"\x00\x01" + _ordered_unsigned(len(extents)) + numbers


def _ordered_unsigned(number: int) -> bytes:
    size = -(-number.bit_length() // 8)
    return bytes([size]) + number.to_bytes(size, "big")


def _ordered_signed(number: int) -> bytes:
    """Two's complement in n bytes, with the n leading bits inverted."""
    size = (~number if number < 0 else number).bit_length() // 7 + 1
    return (number % 256**size ^ (2**size - 1) << 7 * size).to_bytes(size, "big")


def _to_box(extents: Sequence[tuple[int, int]], shape: Shape) -> Box:
    if len(extents) == len(shape):
        box = tuple(
            (start, size if (start, length) == (0, _WHOLE_AXIS) else start + length)
            for (start, length), size in zip(extents, shape, strict=True)
        )
        if all(0 <= start <= stop <= size for (start, stop), size in zip(box, shape, strict=True)):
            return box
    raise ModelFormatError(f"A slice with (start, length) {extents} lies outside shape {shape}.")


def _intersect(a: Box, b: Box) -> Box:
    return tuple((max(x[0], y[0]), min(x[1], y[1])) for x, y in zip(a, b, strict=True))


def _volume(box: Box) -> int:
    return math.prod(max(size, 0) for size in box_shape(box))


def _index(part: Box, outer: Box) -> tuple[slice, ...]:
    pairs = zip(part, outer, strict=True)
    return tuple(slice(start - origin, stop - origin) for (start, stop), (origin, _) in pairs)


def _check_cover(wanted: Box, parts: Sequence[Box]) -> None:
    if len(parts) > 1:
        bounds = np.array(parts, np.int64).reshape(len(parts), len(wanted), 2)
        starts, stops = bounds[..., 0], bounds[..., 1]
        for i in range(1, len(parts)):
            if ((starts[:i] < stops[i]) & (starts[i] < stops[:i])).all(axis=1).any():
                raise ModelFormatError("Its stored slices overlap.")
    covered = sum(map(_volume, parts))
    if covered != _volume(wanted):
        raise ModelFormatError(
            f"Its stored slices cover only {covered} of {_volume(wanted)} elements."
        )
