"""A layer's name, where a tensor or a pattern of params is taken.

Layers are only looked for if the name can be one, so other uses cost nothing.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable

from tf2jax._api.binding import suggestion
from tf2jax._api.patterns import matches
from tf2jax._api.tensor_names import MissingTensorError, TensorNames
from tf2jax._graph.ir import Tensor
from tf2jax._passes.inline import short_name
from tf2jax._passes.layers.records import Layer
from tf2jax.errors import InputError, Tf2JaxError

_MOST_LISTED = 8


def leaving_tensor(names: TensorNames, layer: Layer) -> Tensor | None:
    """Its author's layer may go on after ours, as with an activation of their own."""
    leaving = names.leaving(layer.scope) if layer.scope else []
    return leaving[0] if len(leaving) == 1 and leaving[0] in names.dtypes else None


class Handles:
    def __init__(self, search: Callable[[], Iterable[Layer]]) -> None:
        self._search = search

    @functools.cached_property
    def _layers(self) -> dict[str, Layer]:
        try:
            return {part.name: part for layer in self._search() for part in layer.walk()}
        except Tf2JaxError:
            return {}  # The name may still be a scope.

    def _find(self, name: str) -> Layer | None:
        """By its name, or by more of its path, which is its name in a larger model."""
        longer = (
            x
            for x in self._layers.values()
            if f"/{x.path}".endswith(f"/{name}") and len(name) > len(x.name)
        )
        return self._layers.get(name) or next(longer, None)

    def tensor(self, names: TensorNames, name: str) -> Tensor:
        """As `names.find`, or else a layer's output."""
        is_node = ":" in name or (names.is_node(name) and not names.has_part(name))
        if is_node or (layer := self._find(name)) is None:
            try:
                return names.find(name)
            except MissingTensorError as error:
                hint = (
                    ""
                    if is_node or "Did you mean" in str(error)
                    else suggestion(name, self._layers)
                )
                raise MissingTensorError(f"{error}{hint}") from None
        output, inside = self._output(names, layer), names.in_scope(name)
        if inside and inside.isdisjoint(layer.nodes):
            raise InputError(self._clash(names, name, output, inside))
        return output

    def _output(self, names: TensorNames, layer: Layer) -> Tensor:
        if leaving := leaving_tensor(names, layer):
            return leaving
        if layer.within or layer.output not in names.dtypes:
            caller = short_name(layer.within[0][0]) if layer.within else None
            raise InputError(
                f"The layer {layer.name!r} lies in a loop, a branch or a module, so its output"
                " cannot be reached." + f" Use a result of the node {caller!r}." * bool(caller)
            )
        return layer.output

    def _clash(self, names: TensorNames, name: str, output: Tensor, inside: Collection[str]) -> str:
        others = [x.name for x in self._layers.values() if x.anchor in inside]
        leaving = [names.name_of(tensor) for tensor in names.leaving(name)[:_MOST_LISTED]]
        owner = f", that of the layer {others[0]!r}" if len(others) == 1 else ""
        return (
            f"{name!r} is the name of a layer, and also of another name scope{owner}. Write"
            f" {names.name_of(output)!r} for the layer {name!r}, or"
            f" {' or '.join(map(repr, leaving))} for the scope."
        )

    def params(self, keys: Collection[str], pattern: str) -> list[str] | None:
        """Those of the layer with this name, unless it is named after the scope that is matched."""
        matched = {key for key in keys if matches(key, pattern)}
        # A layer is named after its params' scope, or after its nodes' if they have none.
        others = (key for key in keys if key not in matched)
        could_be = not matched or any(f"/{pattern}/" in key or "/" not in key for key in others)
        is_plain = (
            pattern not in keys and not pattern.endswith("/") and {*pattern}.isdisjoint("*?[")
        )
        if not (is_plain and could_be and (layer := self._find(pattern))):
            return None
        if not (matched or layer.params):
            advice = " Load it with lift_constants=True." if layer.weights else ""
            raise InputError(f"The layer {pattern!r} has no params.{advice}")
        if matched and layer.params and matched.isdisjoint(layer.params):
            raise InputError(
                f"{pattern!r} is the name of a layer, and also a scope of other params. Write"
                f" {list(layer.params)} for the layer, or {pattern + '/'!r} for the scope."
            )
        return None if matched else list(layer.params)
