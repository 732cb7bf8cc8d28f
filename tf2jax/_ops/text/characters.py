"""Characters and their properties, as in the version of ICU that TensorFlow is built with."""

from __future__ import annotations

import functools
import json
import re
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from tf2jax._eval.registry import Static, host_op
from tf2jax._formats.protos import packaged_data

# One character of UTF-8, or as much of one as is there, or a stray byte.
CHARACTER = re.compile(
    rb"[\xc2-\xdf][\x80-\xbf]"
    rb"|(?:\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|[\xe1-\xec\xee\xef][\x80-\xbf])[\x80-\xbf]?"
    rb"|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{0,2}"
    rb"|.",
    re.DOTALL,
)
# Unicode's property White_Space.
SPACES = (
    *(*range(0x09, 0x0E), 0x20, 0x85, 0xA0, 0x1680, *range(0x2000, 0x200B)),
    *(0x2028, 0x2029, 0x202F, 0x205F, 0x3000),
)
ENCODED_SPACES = frozenset(chr(point).encode() for point in SPACES)
_NO_SCRIPT, _UNKNOWN_SCRIPT = -1, 103


@functools.cache
def unicode_data() -> dict[str, Any]:
    return json.loads(packaged_data("unicode.json.zlib"))


def character_class(ranges: Iterable[tuple[int, int]]) -> str:
    """A regular expression for a character from the first to the last of any pair."""
    return "[" + "".join(f"\\U{first:08x}-\\U{last:08x}" for first, last in ranges) + "]"


@functools.cache
def assigned() -> re.Pattern[str]:
    """A run of the characters that TensorFlow knows. A newer Unicode has more."""
    data = unicode_data()
    starts, ends = data["script_starts"], [*data["script_starts"][1:], sys.maxunicode + 1]
    spans = zip(starts, ends, data["scripts"], strict=True)
    gaps = [(start, end - 1) for start, end, script in spans if script == _UNKNOWN_SCRIPT]
    return re.compile("[^" + character_class(gaps)[1:] + "+")


@host_op("UnicodeScript", elementwise=True, fixed_shapes=True)
def scripts_of(points: Static) -> np.ndarray:
    data = unicode_data()
    scripts = np.take(data["scripts"], np.searchsorted(data["script_starts"], points, "right") - 1)
    return np.where((points >= 0) & (points <= sys.maxunicode), scripts, _NO_SCRIPT)
