"""Choosing params by name."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable, Collection, Iterable

from tf2jax._api.binding import suggestion
from tf2jax.errors import InputError, InputTypeError

Patterns = str | re.Pattern[str] | Iterable[str | re.Pattern[str]]


def matches(name: str, pattern: str | re.Pattern[str]) -> bool:
    if isinstance(pattern, re.Pattern):
        return pattern.search(name) is not None
    scope = pattern.rstrip("/")
    return name == pattern or any(
        fnmatch.fnmatchcase(name, form) for form in (pattern, f"{scope}/*", f"{scope}.*")
    )


def matching(
    names: Collection[str],
    patterns: Patterns,
    what: str,
    of_layer: Callable[[Collection[str], str], list[str] | None] | None = None,
) -> set[str]:
    """The names that a glob matches whole or as a scope, or that a compiled regex finds.

    `of_layer` gives the names that a string stands for, if it is a layer's.
    """
    is_several = isinstance(patterns, Iterable) and not isinstance(patterns, str)
    found: set[str] = set()
    for pattern in patterns if is_several else [patterns]:  # type: ignore[union-attr]
        if not isinstance(pattern, str | re.Pattern):
            raise InputTypeError(f"A pattern is a string or a compiled regex, not {pattern!r}.")
        layers = of_layer(names, pattern) if of_layer and isinstance(pattern, str) else None
        matched = set(layers or (name for name in names if matches(name, pattern)))
        if not matched:
            scopes = {name.rpartition("/")[0] for name in names}
            scopes.update(part for scope in list(scopes) for part in scope.split("/") if of_layer)
            raise InputError(
                f"The pattern {pattern!r} matches no {what}."
                f"{suggestion(pattern, {*names, *scopes})} The names begin {list(names)[:10]}."
            )
        found |= matched
    return found
