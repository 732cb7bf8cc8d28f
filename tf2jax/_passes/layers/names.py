"""Labelling layers with the names that their author gave them.

A variable's key has the name of its layer. A node's scope has it too, but Keras 3 may add a number
to each scope, so scopes only name the layers without variables. A layer with neither is named
after its kind.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Mapping, Sequence

from tf2jax._passes.inline import short_name
from tf2jax._passes.layers.records import Layer
from tf2jax._passes.layers.scopes import NUMBER, Path, home, own_scope, place_of, weight_names


def _by_prefix(paths: Mapping[Layer, Path]) -> dict[Path, list[Layer]]:
    found = collections.defaultdict(list)
    for layer, path in paths.items():
        for end in range(len(path) + 1):
            found[path[:end]].append(layer)
    return found


def _ends(path: Path) -> list[Path]:
    return [path[-count:] for count in range(1, len(path) + 1)]


def _shortest(paths: Mapping[Layer, Path], least: int) -> dict[Layer, Path]:
    """For each path, the shortest end that no other has."""
    counts = collections.Counter(end for path in paths.values() for end in _ends(path))
    return {
        layer: next((end for end in _ends(path)[least - 1 :] if counts[end] == 1), path)
        for layer, path in paths.items()
    }


def _node_ends(name: str) -> list[Path]:
    return _ends(tuple(short_name(name).split("/")))[:2]


class _Names:
    def __init__(self, layers: Sequence[Layer]) -> None:
        self._order = {layer: index for index, layer in enumerate(layers)}
        self._homes = {layer: home(layer) for layer in layers if weight_names(layer)}
        self._places = {layer: place_of(layer) for layer in layers}
        self._in_home, self._in_place = _by_prefix(self._homes), _by_prefix(self._places)
        # Two calls of one layer have the same.
        self._identities = {layer: (layer.kind, frozenset(weight_names(layer))) for layer in layers}
        ends = [(path[-1:], own_scope(layer, path)[-1:]) for layer, path in self._homes.items()]
        self._is_numbered = {name != scope for name, scope in ends if scope} == {True}
        graphs = {layer.graph for layer in layers if not layer.within}
        self._nodes = {end for x in graphs for node in x.nodes for end in _node_ends(node.name)}
        self._taken, self._repeats = set[Path](), collections.Counter[Path]()
        self._paths: dict[Layer, Path] = {}
        self._scopes: dict[Layer, Path] = {}
        # The model's own names come first, so that none that we make up gets in their way.
        for layer in layers:
            self._take_given(layer)
        given = _shortest(self._paths, 1)
        self._taken.update(given.values())
        for layer in layers:
            self._make_up(layer)
        self._names = _shortest(self._paths, 2) | given

    def _owns_home(self, layer: Layer) -> bool:
        """Tied weights name the first layer that reads them."""
        path, (_, weights) = self._homes.get(layer, ()), self._identities[layer]
        return bool(path) and all(
            self._identities[other] == self._identities[layer]
            or not (layer.layers or self._homes[other] == path)
            or (weights & self._identities[other][1] and self._order[other] > self._order[layer])
            for other in self._in_home[path]
        )

    def _owns_place(self, layer: Layer) -> bool:
        own = self._places[layer], self._identities[layer]
        others = self._in_place[self._places[layer]]
        return bool(own[0]) and all((self._places[x], self._identities[x]) == own for x in others)

    def _unnumbered(self, place: Path) -> Path:
        return tuple(NUMBER.sub("", part) for part in place) if self._is_numbered else place

    def _take(self, layer: Layer, path: Path, mark: str) -> None:
        """A second call of a layer is `name@2`, and a second nameless one `kind_2`."""
        # `outputs=` takes the end of a node's name too, so we make up none that is another's.
        is_node = path[-2:] in self._nodes and path[-2:] not in _node_ends(layer.output.node)
        taken = path
        while taken in self._taken or (taken == path and mark == "_" and is_node):
            self._repeats[path] += 1
            taken = (*path[:-1], f"{path[-1]}{mark}{self._repeats[path] + 1}")
        self._taken.add(taken)
        self._paths[layer] = taken

    def _take_given(self, layer: Layer) -> None:
        if self._owns_home(layer):
            self._scopes[layer] = own_scope(layer, self._homes[layer])
            self._take(layer, self._homes[layer], "@")
        elif self._owns_place(layer) and not layer.layers:
            self._scopes[layer] = self._places[layer]
            self._take(layer, self._unnumbered(self._places[layer]), "@")

    def _make_up(self, layer: Layer) -> None:
        if layer not in self._paths:
            outer = (layer.layers and self._homes.get(layer)) or self._unnumbered(
                self._places[layer]
            )
            kind = layer.config["activation"] if layer.kind == "activation" else layer.kind
            self._take(layer, (*outer, kind), "_")
        for role, part in layer.layers.items():
            its = home(part) if part.weights else self._unnumbered(place_of(part))
            self._take(
                part, its if its and its != home(layer) else (*self._paths[layer], role), "@"
            )

    def named(self, layer: Layer) -> Layer:
        return dataclasses.replace(
            layer,
            name="/".join(self._names[layer]),
            path="/".join(self._paths[layer]),
            scope="" if layer.within else "/".join(self._scopes.get(layer, ())),
            layers={role: self.named(part) for role, part in layer.layers.items()},
        )


def named(layers: Sequence[Layer]) -> list[Layer]:
    return list(map(_Names(layers).named, layers))
