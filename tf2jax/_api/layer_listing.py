"""`fn.layers`: a function's layers by name, and as a table."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax import _config
from tf2jax._api.layer_search import Search
from tf2jax._api.params import used_params
from tf2jax._api.program import Program
from tf2jax._passes.layers.records import Layer

_MOST_LISTED = 8


class Layers(dict[str, Layer]):
    """By name, in running order. It prints as a table."""

    def __init__(
        self, layers: Sequence[Layer], params: Mapping[str, Any], why_partial: str | None
    ) -> None:
        super().__init__((layer.name, layer) for layer in layers)
        # The sizes of the floating-point params.
        self.sizes = {key: math.prod(np.shape(x)) for key, x in params.items() if _is_float(x)}
        # Why some nodes were not looked at.
        self.why_partial = why_partial

    @property
    def other_params(self) -> list[str]:
        """The floating-point params that no layer reads."""
        read = {key for layer in self.values() for key in layer.params}
        return [key for key in self.sizes if key not in read]

    def _rows(self, layers: Mapping[str, Layer], indent: str = "") -> Iterator[tuple[str, ...]]:
        for layer in layers.values():
            shape = ", ".join("?" if size is None else str(size) for size in layer.output_shape)
            weights = (weight for part in layer.walk() for weight in part.weights.values())
            count = sum({w.name: math.prod(w.stored_shape) for w in weights}.values())
            detail = (layer.config.get(key) for key in ("cell", "reduction", "activation"))
            kind = layer.kind + next((f" ({text})" for text in detail if text), "")
            yield indent + layer.name, kind, f"[{shape}]", f"{count:,}" if count else ""
            yield from self._rows(layer.layers, f"{indent}  ")

    def __repr__(self) -> str:
        rows = [("name", "kind", "output shape", "weights"), *self._rows(self)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        form = "{:<%d}  {:<%d}  {:<%d}  {:>%d}" % tuple(widths)  # noqa: UP031
        lines = [form.format(*row).rstrip() for row in rows] if self else ["No layers were found."]
        if others := self.other_params:
            count, total = sum(map(self.sizes.__getitem__, others)), sum(self.sizes.values())
            more = f" and {len(others) - _MOST_LISTED} more" * (len(others) > _MOST_LISTED)
            lines.append(
                f"In no layer: {count:,} of {total:,} weights, in {others[:_MOST_LISTED]}{more}."
            )
        if self.why_partial:
            lines.append(f"What comes after this was not looked at: {self.why_partial}")
        return "\n".join(lines)


def _is_float(value: Any) -> bool:
    return jax.dtypes.issubdtype(getattr(value, "dtype", np.dtype(float)), np.floating)


def list_layers(
    program: Program,
    params: Mapping[str, Any],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    *,
    is_lenient: bool = False,
) -> Layers:
    trace, examples = min(program.traces, key=lambda x: x.inputs.get("training") is True), None
    if args or kwargs:
        with _config.overridden(program.options):
            trace, examples = program.choose(args, kwargs)
    used = used_params(trace.closure.variables, params)
    search = Search(program, trace, used)
    return Layers(search.run(examples, is_lenient=is_lenient), used, search.why_partial)
