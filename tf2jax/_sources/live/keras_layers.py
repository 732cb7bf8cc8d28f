"""The settings of the layers of a live Keras model."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tf2jax._passes.layers.keras_configs import SETTINGS, KerasConfig, kept
from tf2jax._sources.live import tf_internals


def _plain(value: Any) -> Any:
    """As it would be saved. A variable or a function is there, but has no fixed value."""
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    return value if isinstance(value, int | float | str | None) else type(value).__name__


def keras_configs(owner: Any) -> tuple[KerasConfig, ...]:
    seen = set[int]()

    def walk(layer: Any, outer: tuple[str, ...]) -> Iterator[KerasConfig]:
        seen.add(id(layer))
        values = {key: getattr(layer, key, None) for key in SETTINGS}
        # A block may hold its dropout layer under the name of a setting.
        settings = {key: _plain(x) for key, x in values.items() if not hasattr(x, "get_config")}
        yield KerasConfig(path := (*outer, layer.name), type(layer).__name__, settings)
        for inner in tf_internals.keras_sublayers(layer) or ():
            if id(inner) not in seen:
                yield from walk(inner, path)

    return () if tf_internals.keras_sublayers(owner) is None else kept(walk(owner, ()))
