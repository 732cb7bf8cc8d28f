"""Regular expressions, which TensorFlow writes for RE2."""

from __future__ import annotations

import contextlib
import functools
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax._eval.registry import Static, host_op
from tf2jax._ops.strings.common import each, library, scalar
from tf2jax.errors import InvalidArgumentError, UnsupportedError

_ESCAPE = re.compile(rb"\\(.?)", re.DOTALL)
# One ASCII character, or a run of them, from a set: as Keras strips punctuation.
_PLAIN = rb"\\[!-/:-@\[-`{-~sdwtnr]|(?!\[:)[ -\[^-~]"
_ASCII_SET = re.compile(rb"(\[(?!\^)(?:%s)+\]|\\[sdw])(\+?)" % _PLAIN)


@functools.lru_cache(256)
def _compiled(pattern: bytes) -> Any:
    re2 = library("re2")
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise InvalidArgumentError(f"The pattern {pattern!r} is not valid: {error}") from None


@functools.lru_cache(256)
def _quick_replacer(pattern: bytes, rewrite: bytes) -> Callable[[bytes], bytes] | None:
    """Replaces all matches of a set of characters in one call. RE2 says which are in the set."""
    if not (parts := _ASCII_SET.fullmatch(pattern)):
        return None
    members = bytes(i for i in range(128) if _compiled(pattern).fullmatch(bytes([i])))
    if not rewrite:
        return operator.methodcaller("translate", None, members)
    return functools.partial(re.compile(b"[%s]%s" % (re.escape(members), parts[2])).sub, rewrite)


def _character_size(text: bytes, start: int) -> int:
    """As RE2 steps: over a UTF-8 sequence, a surrogate's too, or else over one byte."""
    for size in (1, 2, 3, 4):
        with contextlib.suppress(UnicodeDecodeError):
            text[start : start + size].decode(errors="surrogatepass")
            return size
    return 1


@host_op("StaticRegexReplace", fixed_shapes=True)
def replace(x: Static, *, pattern: bytes, rewrite: bytes, replace_global: bool) -> np.ndarray:
    compiled, escapes = _compiled(pattern), _ESCAPE.findall(rewrite)
    if not all(escape.isdigit() or escape == b"\\" for escape in escapes):
        raise UnsupportedError(f"In {rewrite!r}, a backslash must come before a digit or another.")
    if any(escape.isdigit() and int(escape) > compiled.groups for escape in escapes):
        return x
    if replace_global and not escapes and (replacer := _quick_replacer(pattern, rewrite)):
        return each(replacer, x)

    def rewritten(match: Any) -> bytes:
        return _ESCAPE.sub(lambda e: match[int(e[1])] or b"" if e[1].isdigit() else e[1], rewrite)

    # Python's `sub` also replaces an empty match right after another match; RE2 does not.
    def replaced(text: bytes) -> bytes:
        parts, position, last_end = [], 0, None
        while position <= len(text) and (match := compiled.search(text, position)):
            start, end = match.span()
            if start == end == last_end:
                end += _character_size(text, start)
                parts.append(text[position:end])
            else:
                parts += [text[position:start], rewritten(match) if escapes else rewrite]
                last_end = end
            position = end
            if not replace_global:
                break
        return b"".join([*parts, text[position:]])

    return each(replaced, x)


@host_op("RegexReplace", fixed_shapes=True)
def replace_with(x: Static, pattern: Static, rewrite: Static, *, replace_global: bool) -> Any:
    old, new = scalar(pattern, "pattern"), scalar(rewrite, "rewrite")
    return replace(x, pattern=old, rewrite=new, replace_global=replace_global)


@host_op("StaticRegexFullMatch", fixed_shapes=True)
def full_match(x: Static, *, pattern: bytes) -> np.ndarray:
    compiled = _compiled(pattern)
    return each(lambda text: compiled.fullmatch(text) is not None, x, dtype=bool)


@host_op("RegexFullMatch", fixed_shapes=True)
def full_match_with(x: Static, pattern: Static) -> Any:
    return full_match(x, pattern=scalar(pattern, "pattern"))
