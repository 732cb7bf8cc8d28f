"""The name scopes of a layer's nodes and weights."""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Collection, Iterable

from tf2jax._graph.ir import Function, Node
from tf2jax._passes.inline import short_name
from tf2jax._passes.layers.records import Layer

Path = tuple[str, ...]

_DROPOUT = re.compile(r"dropout|(?<![a-z])drop(?![a-z])", re.IGNORECASE)
NUMBER = re.compile(r"_\d+$")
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
    levels = itertools.takewhile(lambda parts: len({*parts}) == 1, zip(*paths, strict=False))
    return tuple(parts[0] for parts in levels)


def dropout_traces(function: Function, known: Collection[str] = ()) -> set[str]:
    """The Identity nodes that are all that is left of a `known` layer, or one like "dropout"."""
    members: dict[Path, list[Node]] = collections.defaultdict(list)
    for node in function.nodes:
        if known or _DROPOUT.search(node.name):
            scope = scope_of(node.name)
            for end, part in enumerate(scope, 1):
                members[scope[:end]] += [node] * bool(part in known or _DROPOUT.search(part))
    found: set[str] = set()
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


def place_of(layer: Layer) -> Path:
    """The scope that its nodes stand in."""
    place = scope_of(layer.anchor)
    for caller, attribute in reversed(layer.within):
        outer = scope_of(caller)
        place = outer if attribute == "module" else place
        place = place if place[:1] == outer[:1] else outer + place
    if layer.kind == "dropout" and layer.config["training"]:
        place = place[:-1] or place  # The last is that of `tf.nn.dropout`.
    return _stripped(_stripped(place, _CELL) if layer.kind == "rnn" else place, _HELPER)


def weight_names(layer: Layer) -> list[str]:
    return [weight.name for part in layer.walk() for weight in part.weights.values()]


def home(layer: Layer) -> Path:
    """The scope that its weights stand in."""
    homes = [
        scope_of(_FROZEN.sub("", name)) or tuple(name.rsplit(".", 1)[:-1])
        for name in weight_names(layer)
    ]
    found = _stripped(_common(homes) or next(iter(homes), ()), _HELPER)
    return _stripped(found, _CELL) if layer.kind == "rnn" else found


def own_scope(layer: Layer, path: Path) -> Path:
    """The scope of its nodes that is named as the end of the path is, but for an added number."""
    scope, name = scope_of(layer.anchor), path[-1] if path else None
    ends = [i + 1 for i, part in enumerate(scope) if name in (part, NUMBER.sub("", part))]
    # The last is the layer's, unless TensorFlow's function opened one of the same name in it.
    is_twice = len(ends) > 1 and name and (_HELPER.fullmatch(name) or name.startswith("separable"))
    return scope[: ends[-2 if is_twice else -1]] if ends else ()
