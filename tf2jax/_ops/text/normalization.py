"""Unicode's normal forms, and case folding."""

from __future__ import annotations

import functools

import numpy as np

from tf2jax._eval.registry import Static, host_op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.strings.common import each, library
from tf2jax._ops.text.characters import assigned, unicode_data

_FORMS = ("NFC", "NFD", "NFKC", "NFKD")


def as_form(name: str) -> str:
    expect(name.upper() in _FORMS, f"The normal form {name!r} is none of {_FORMS}.")
    return name.upper()


def decoded(data: bytes) -> str:
    """A byte that is no part of a character becomes a surrogate, which no form changes."""
    return data.decode(errors="surrogateescape")


def normalized(text: str, form: str) -> bytes:
    # Normal forms never change once a character is assigned, so any newer data will do.
    normalize = library("unicodedata2").normalize
    if (result := normalize(form, text)) != text:
        result = assigned().sub(lambda run: normalize(form, run[0]), text)
    return result.encode(errors="surrogateescape")


@host_op("NormalizeUTF8", elementwise=True, fixed_shapes=True)
def normalize_utf8(x: Static, *, normalization_form: str) -> np.ndarray:
    form = as_form(normalization_form)
    return each(lambda data: data if data.isascii() else normalized(decoded(data), form), x)


@functools.cache
def _case_folding() -> dict[int, str]:
    return str.maketrans(unicode_data()["case_folding"])


@host_op("CaseFoldUTF8", elementwise=True, fixed_shapes=True)
def case_fold(x: Static) -> np.ndarray:
    """Unicode's NFKC_Casefold, which also drops invisible characters."""

    def folded(data: bytes) -> bytes:
        if data.isascii():
            return data.lower()
        return normalized(decoded(data).translate(_case_folding()), "NFKC")

    return each(folded, x)
