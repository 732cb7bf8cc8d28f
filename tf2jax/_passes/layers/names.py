"""Labelling layers with the names that their author gave them. Nothing here decides what matches.

A variable's key has the name of its layer. A node's scope has it too, but Keras 3 may add a number
to each scope, so scopes only name the layers without variables.
"""

from __future__ import annotations

import collections
import dataclasses
import os
import re
from collections.abc import Iterable, Mapping, Sequence

from tf2jax._graph.ir import Function
from tf2jax._passes.inline import short_name
from tf2jax._passes.layers.records import Layer

Path = tuple[str, ...]

_DROPOUT = re.compile(r"dropout|(?<![a-z])drop(?![a-z])", re.IGNORECASE)
_NUMBER = re.compile(r"_\d+$")
# The scopes that TensorFlow's own functions open, and those of a recurrent layer's cell.
_HELPER = re.compile(
    r"(Tensordot|batchnorm|moments|Gelu|einsum|Conv1D|conv1d|convolution|while)(_\d+)?"
)
# Freezing names a variable's constant after the node that read it.
_FROZEN = re.compile(r"(/ReadVariableOp(_\d+)?)?(/resource)?$")
_CELL = re.compile(r"(\w*cell|gates|candidate|projection)(_\d+)?", re.IGNORECASE)


def scope_of(name: str) -> Path:
    return tuple(short_name(name).split("/")[:-1])


def _common(paths: Iterable[Path]) -> Path:
    return tuple(os.path.commonprefix(list(paths)))


def dropout_traces(function: Function) -> set[str]:
    """The Identity nodes that are all that is left of a layer with a name like "dropout"."""
    members = collections.defaultdict(list)
    for node in function.nodes:
        if _DROPOUT.search(node.name):
            scope = scope_of(node.name)
            for end in range(1, len(scope) + 1):
                members[scope[:end]] += [node] * bool(_DROPOUT.search(scope[end - 1]))
    found = set()
    for scope, nodes in members.items():
        if all(node.op in ("Identity", "IdentityN", "NoOp") for node in nodes):
            names = {node.name for node in nodes}
            firsts = (
                node for node in nodes if node.op == "Identity" and node.inputs[0].node not in names
            )
            found.update(node.name for node in firsts if scope_of(node.name) == scope)
    return found


def _stripped(path: Path, helpers: re.Pattern[str]) -> Path:
    while len(path) > 1 and helpers.fullmatch(path[-1]):
        path = path[:-1]
    return path


def is_under(path: Path, outer: Path) -> bool:
    return path[: len(outer)] == outer


def _place(layer: Layer) -> Path:
    """The scope that its nodes stand in."""
    place = scope_of(layer.anchor)
    for caller, _ in reversed(layer.within):
        outer = scope_of(caller)
        place = place if place[:1] == outer[:1] else outer + place
    if layer.kind == "dropout" and layer.config["training"]:
        place = place[:-1] or place  # The last is that of `tf.nn.dropout`.
    return _stripped(_stripped(place, _CELL) if layer.kind == "rnn" else place, _HELPER)


def _weights(layer: Layer) -> list[str]:
    return [weight.name for part in layer.walk() for weight in part.weights.values()]


def home(layer: Layer) -> Path:
    """The scope that its weights stand in."""
    homes = [
        scope_of(_FROZEN.sub("", name)) or tuple(name.rsplit(".", 1)[:-1])
        for name in _weights(layer)
    ]
    found = _stripped(_common(homes) or next(iter(homes), ()), _HELPER)
    return _stripped(found, _CELL) if layer.kind == "rnn" else found


def own_scope(layer: Layer, path: Path) -> Path:
    """The scope of its nodes that is named as the end of the path is, but for an added number."""
    scope, name = scope_of(layer.anchor), path[-1] if path else None
    ends = [i + 1 for i, part in enumerate(scope) if name in (part, _NUMBER.sub("", part))]
    # The last is the layer's, unless TensorFlow's function opened one of the same name in it.
    is_twice = len(ends) > 1 and name and (_HELPER.fullmatch(name) or name.startswith("separable"))
    return scope[: ends[-2 if is_twice else -1]] if ends else ()


def _by_prefix(paths: Mapping[Layer, Path]) -> dict[Path, list[Layer]]:
    found = collections.defaultdict(list)
    for layer, path in paths.items():
        for end in range(len(path) + 1):
            found[path[:end]].append(layer)
    return found


class _Names:
    def __init__(self, layers: Sequence[Layer]) -> None:
        self._order = {layer: index for index, layer in enumerate(layers)}
        self._homes = {layer: home(layer) for layer in layers if _weights(layer)}
        self._places = {layer: _place(layer) for layer in layers}
        self._in_home, self._in_place = _by_prefix(self._homes), _by_prefix(self._places)
        # Two calls of one layer have the same.
        self._identities = {layer: (layer.kind, frozenset(_weights(layer))) for layer in layers}
        ends = [(path[-1], own_scope(x, path)[-1:]) for x, path in self._homes.items() if path]
        numbered = {(name,) != scope for name, scope in ends if scope}
        self._is_numbered = numbered == {True}
        self._counts = collections.Counter[Path]()
        self._paths: dict[Layer, Path] = {}
        # Of those that have a name of the model's own, and not one that we made up.
        self._scopes: dict[Layer, Path] = {}
        for layer in layers:
            self._add(layer)
        self._ends = collections.Counter(
            end for path in self._paths.values() for end in _ends(path)
        )
        self._given_ends = collections.Counter(
            end for x in self._scopes for end in _ends(self._paths[x])
        )

    def _owns_home(self, layer: Layer) -> bool:
        """Tied weights name the first layer that reads them."""
        path, (_, weights) = self._homes.get(layer), self._identities[layer]
        return bool(path) and all(
            self._identities[other] == self._identities[layer]
            or not (layer.layers or self._homes[other] == path)
            or (weights & self._identities[other][1] and self._order[other] > self._order[layer])
            for other in self._in_home[path or ()]
        )

    def _owns_place(self, layer: Layer) -> bool:
        place, identity = self._places[layer], self._identities[layer]
        others = self._in_place[place]
        return bool(place) and all(
            (self._places[x], self._identities[x]) == (place, identity) for x in others
        )

    def _add(self, layer: Layer) -> None:
        place = self._places[layer]
        path = tuple(_NUMBER.sub("", part) for part in place) if self._is_numbered else place
        if self._owns_home(layer):
            path = self._homes[layer]
            self._scopes[layer] = own_scope(layer, path)
        elif self._owns_place(layer) and not layer.layers:
            self._scopes[layer] = place
        else:
            outer = (self._homes.get(layer) if layer.layers else ()) or path
            self._claim(
                layer,
                (*outer, layer.config["activation"] if layer.kind == "activation" else layer.kind),
                "_",
            )
        if layer in self._scopes:
            self._claim(layer, path, "@")
        for role, part in layer.layers.items():
            its = home(part) if part.weights else ()
            self._claim(
                part, its if its and its != home(layer) else (*self._paths[layer], role), "@"
            )

    def _claim(self, layer: Layer, path: Path, mark: str) -> None:
        """A second call of a layer is `name@2`, and a second nameless one `kind_2`."""
        claimed = path
        while self._counts[claimed]:
            self._counts[path] += 1
            claimed = (*path[:-1], f"{path[-1]}{mark}{self._counts[path]}")
        self._counts[claimed] += 1
        self._paths[layer] = claimed

    def named(self, layer: Layer) -> Layer:
        path = self._paths[layer]
        counts, least = (self._given_ends, 1) if layer in self._scopes else (self._ends, 2)
        name = next((end for end in _ends(path) if counts[end] == 1 and len(end) >= least), path)
        return dataclasses.replace(
            layer,
            name="/".join(name),
            path="/".join(path),
            scope="" if layer.within else "/".join(self._scopes.get(layer, ())),
            layers={role: self.named(part) for role, part in layer.layers.items()},
        )


def _ends(path: Path) -> list[Path]:
    return [path[-count:] for count in range(1, len(path) + 1)]


def named(layers: Sequence[Layer]) -> list[Layer]:
    return list(map(_Names(layers).named, layers))
