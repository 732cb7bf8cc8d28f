"""Refusing what a newer library may have added, because it may change the predictions."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from tf2jax.errors import UnsupportedError


def check_known(
    subject: str, kind: str, found: Iterable[object], known: Collection[object]
) -> None:
    for item in found:
        if item not in known:
            raise UnsupportedError(
                f"{subject} has the {kind} {item!r}, which tf2jax does not know, and which may"
                " change its predictions."
            )
