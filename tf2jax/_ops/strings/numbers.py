"""From strings to numbers, and back."""

from __future__ import annotations

import base64
import math
import re
from typing import Any

import numpy as np

from tf2jax._eval.registry import Forwarded, Static, host_op, op
from tf2jax._formats.dtypes import STRING, dtype_name
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.strings.common import each, scalar
from tf2jax._values.precision import kind_of
from tf2jax.errors import InvalidArgumentError

_INTEGER = re.compile(rb"\s*[-+]?[0-9]+\s*")
_HEXADECIMAL = re.compile(rb"\s*[-+]?0x[0-9a-f.]+(p[-+]?[0-9]+)?\s*", re.IGNORECASE)
_UNPRINTABLE = re.compile(rb"""[\0-\x1f\x7f"'\\]""")
_ESCAPES = {b"\n": b"n", b"\r": b"r", b"\t": b"t", b'"': b'"', b"'": b"'", b"\\": b"\\"}
_BASE64 = re.compile(rb"([-\w]{4})*([-\w]{2}(==)?|[-\w]{3}=?)?")


def parse_number(text: bytes, dtype: np.dtype) -> Any:
    try:
        if dtype.kind in "iu" and _INTEGER.fullmatch(text):
            return dtype.type(int(text))
        if dtype.kind == "f" and b"_" not in text:
            value = float.fromhex(text.decode()) if _HEXADECIMAL.fullmatch(text) else float(text)
            with np.errstate(over="ignore"):
                return dtype.type(value)
    except (OverflowError, ValueError):
        pass
    raise InvalidArgumentError(f"{text!r} is not a valid {dtype_name(dtype)}.")


@host_op("StringToNumber", elementwise=True, fixed_shapes=True)
def to_number(x: Static, *, out_type: np.dtype) -> np.ndarray:
    return each(lambda text: parse_number(text, out_type), x, dtype=out_type)


@host_op("AsString", fixed_shapes=True)
def as_string(
    x: Static, *, precision: int, scientific: bool, shortest: bool, width: int, fill: str
) -> np.ndarray:
    kind = kind_of(x.dtype)
    is_inexact = kind in "fc"
    takes_any = is_inexact or x.dtype == STRING
    expect(takes_any or not (scientific or shortest or precision >= 0), "It takes only floats.")
    expect(not (scientific and shortest), "Choose either scientific or shortest.")
    expect(fill in ("", " ", "+", "-", "0", "#"), f"The fill {fill!r} is not supported.")
    if kind == "b":
        return each(lambda truth: b"true" if truth else b"false", x)
    if x.dtype == STRING and width <= 0:
        return x
    letter = "g" if shortest else "e" if scientific else "f"
    letter = "s" if x.dtype == STRING else letter if is_inexact else "d"
    sizes = f"{width if width >= 0 else ''}{f'.{precision}' if precision >= 0 else ''}"
    form = f"%{fill}{sizes}{letter}".encode()

    def formatted(number: Any) -> bytes:
        if kind == "c" and isinstance(number, complex):
            return b"(%s,%s)" % (formatted(number.real), formatted(number.imag))
        if not is_inexact or math.isfinite(number):
            return bytes(form % number)
        # C shows the sign of a NaN, and pads words with spaces.
        sign = "-" if math.copysign(1, number) < 0 else fill if fill in ("+", " ") else ""
        word = f"{sign}{abs(number)}".encode()
        return word.ljust(width) if fill == "-" else word.rjust(width)

    return each(formatted, x.astype(np.float64) if kind == "f" else x)


def _escaped(match: re.Match[bytes]) -> bytes:
    return b"\\" + _ESCAPES.get(match[0], b"%03o" % ord(match[0]))


def _shown(item: Any) -> bytes:
    if isinstance(item, bytes):
        return b'"%s"' % _UNPRINTABLE.sub(_escaped, item)
    if kind_of(item.dtype) != "f":
        return b"%d" % item
    item = item.astype(np.float64 if item.dtype == np.float64 else np.float32)
    if np.isnan(item):
        return b"-nan" if np.signbit(item) else b"nan"
    few, all_ = (15, 17) if item.dtype == np.float64 else (6, 9)
    is_exact = item.dtype.type(float(b"%.*g" % (few, item))) == item
    return b"%.*g" % (few if is_exact else all_, item)


def _summary(x: np.ndarray, edge: int, depth: int = 0) -> bytes:
    if x.dtype.kind == "c":
        # TensorFlow shows no complex numbers, nor their shape.
        marks = b" ".join([b"?"] * (x.size if edge < 0 else min(edge, x.size)))
        marks += b"..." * (0 <= edge < x.size)
        return b"[%s]" % marks if x.ndim else marks
    if x.ndim == 0:
        return _shown(x[()])
    is_long = 0 <= 2 * edge < len(x)
    rows = [*range(edge), None, *range(len(x) - edge, len(x))] if is_long else range(len(x))
    gap = b" " if x.ndim == 1 else b"\n" * (x.ndim - 1) + b" " * (depth + 1)
    parts = (b"..." if i is None else _summary(x[i, ...], edge, depth + 1) for i in rows)
    return b"[%s]" % gap.join(parts)


@host_op("StringFormat", fixed_shapes=True)
def format_(xs: list[Static], *, template: bytes, placeholder: bytes, summarize: int) -> bytes:
    first, *rest = template.split(placeholder)
    expect(len(rest) == len(xs), f"The template has {len(rest)} places for {len(xs)} inputs.")
    shown = (_summary(x, summarize) for x in xs)
    return first + b"".join(summary + text for summary, text in zip(shown, rest, strict=True))


@op("PrintV2", ignore=["output_stream", "end"], limits="Prints nothing.")
def print_(text: Forwarded) -> None:
    """A pure function has no output but its results."""


def _numbers(x: np.ndarray, size: int, dtype: np.dtype, is_little: bool) -> np.ndarray:
    expect(size % dtype.itemsize == 0, f"{size} bytes are not a whole number of {dtype.name}.")
    data = b"".join(text[:size].ljust(size, b"\0") for text in x.flat)
    word = dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize
    words = np.frombuffer(data, f"{'<' if is_little else '>'}u{word}").astype(f"u{word}")
    return words.view(dtype).reshape(*x.shape, size // dtype.itemsize)


@host_op("DecodeRaw")
def decode_raw(x: Static, *, out_type: np.dtype, little_endian: bool) -> np.ndarray:
    sizes = set(map(len, x.flat)) or {0}
    expect(len(sizes) == 1, f"The strings must have one length, and have {sorted(sizes)[:5]}.")
    return _numbers(x, sizes.pop(), out_type, little_endian)


@host_op("DecodePaddedRaw")
def decode_padded(x: Static, size: Static, *, out_type: np.dtype, little_endian: bool) -> Any:
    expect(scalar(size, "fixed_length") > 0, "fixed_length must be positive.")
    return _numbers(x, size.item(), out_type, little_endian)


@host_op("EncodeBase64", fixed_shapes=True)
def encode_base64(x: Static, *, pad: bool) -> np.ndarray:
    return each(lambda data: base64.urlsafe_b64encode(data).rstrip(b"" if pad else b"="), x)


@host_op("DecodeBase64", elementwise=True, fixed_shapes=True)
def decode_base64(x: Static) -> np.ndarray:
    def decoded(text: bytes) -> bytes:
        expect(bool(_BASE64.fullmatch(text)), f"{text[:40]!r} is not web-safe base64.")
        return base64.urlsafe_b64decode(text + b"==")

    return each(decoded, x)
