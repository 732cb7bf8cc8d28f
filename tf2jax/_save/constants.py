"""Finding every place where a model holds a lifted constant.

TensorFlow writes a constant anew into each function that is traced with it, and records no tie
between the copies. So they are found by their value, and told apart by their names.

A copy is a constant with the same old value, in code that does not run together with the param.
Where values may be equal by chance, as 0.5 or a bias of zeros may, a copy must also stand in the
same place in another trace of the same code.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tf2jax._api.stored_values import in_tf_dtype
from tf2jax._formats import dtypes
from tf2jax._formats.protos import Message
from tf2jax._formats.tensors import decode_static_shape, decode_tensor
from tf2jax._graph.ir import Tensor, Variable
from tf2jax._save.gathering import gathered
from tf2jax._sources.saved_model.lifting import float_constants
from tf2jax._sources.saved_model.meta_graph import listing
from tf2jax._sources.saved_model.model import Model
from tf2jax._sources.saved_model.session import Session
from tf2jax.errors import InputError

# A graph, and one of its functions or "" for the graph itself.
Place = tuple[Model, str]


@dataclasses.dataclass(eq=False)
class Constant:
    key: str
    model: Model
    # The function that holds the node, or "" for the graph itself.
    owner: str
    node: Message

    @property
    def tensor(self) -> Message:
        return self.node.attr["value"].tensor

    @functools.cached_property
    def variable(self) -> Variable:
        shape = decode_static_shape(self.tensor.tensor_shape)
        return Variable(self.key, shape, dtypes.from_enum(self.tensor.dtype))

    @property
    def type(self) -> tuple[Any, ...]:
        return self.variable.shape, self.variable.dtype

    @functools.cached_property
    def digest(self) -> tuple[Any, ...]:
        return self.type, _digest(decode_tensor(self.tensor))

    @functools.cached_property
    def is_uniform(self) -> bool:
        """Such a value, as 0.5 or all zeros, turns up in unrelated places too."""
        value = decode_tensor(self.tensor)
        return bool((value == value.flat[:1]).all())


def _digest(value: np.ndarray) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(value).view(np.uint8).data).digest()


def constants_of(session: Session) -> list[Constant]:
    found = float_constants(session).items()
    return [Constant(key, session.model, owner, node) for key, ((owner, _), node) in found]


def _callees(nodes: Iterable[Message]) -> set[str]:
    values = (value for node in nodes for value in node.attr.values())
    return {function.name for value in values for function in (value.func, *value.list.func)}


def _entry_points(model: Model) -> Iterator[tuple[list[Message], set[str]]]:
    """For each signature and saved function: its nodes in the graph, and what they call."""
    for name in model.signatures:
        outputs = model.meta.signature_def[name].outputs.values()
        infos = (x for info in outputs for x in (info, *info.composite_tensor.components))
        names = (name for x in infos for name in (x.name, x.coo_sparse.values_tensor_name) if name)
        nodes = model.graph.ancestors(Tensor.parse(name).node for name in names)
        yield nodes, _callees(nodes)
    objects = model.meta.object_graph_def
    for name, function in objects.concrete_functions.items():
        captured = (objects.nodes[i] for i in function.bound_inputs if 0 <= i < len(objects.nodes))
        yield model.graph.ancestors(x.constant.operation for x in captured), {name}
    if not (model.signatures or objects.concrete_functions):
        yield list(model.meta.graph_def.node), _callees(model.meta.graph_def.node)


def _users(constants: Sequence[Constant]) -> dict[Constant, frozenset[Any]]:
    """For each constant, the entry points that run it."""
    users: dict[tuple[Model, str, str], set[Any]] = collections.defaultdict(set)
    for model in {constant.model for constant in constants}:
        calls = {name: _callees(f.node_def) for name, f in model.library.protos.items()}
        for index, (nodes, pending) in enumerate(_entry_points(model)):
            for node in nodes:
                users[model, "", node.name].add((model, index))
            while pending:
                name = pending.pop()
                if name in calls and (model, index) not in users[model, name, ""]:
                    users[model, name, ""].add((model, index))
                    pending |= calls[name]
    return {
        c: frozenset(users[c.model, c.owner, "" if c.owner else c.node.name]) for c in constants
    }


class _Copies:
    """Decides, for each constant that is not among the params, whether it is a copy of one."""

    def __init__(
        self, constants: Sequence[Constant], new: Mapping[Constant, tuple[Any, ...]]
    ) -> None:
        """`new` has the digest of the value that each param brings."""
        self._new, self._users = new, _users(constants)
        self._held = collections.defaultdict(list)
        for constant in constants:
            self._held[constant.model, constant.owner].append(constant)
        self._outline = functools.cache(self._find_outline)

    def _value(self, constant: Constant) -> tuple[Any, ...]:
        return self._new.get(constant, constant.digest)

    def originals(self, equals: Sequence[Constant]) -> Iterator[tuple[Constant, Constant | None]]:
        """Each copy of a changed param, with that param, or with None if it is in doubt."""
        users = self._users
        changed = frozenset().union(*(users[c] for c in equals if self._value(c) != c.digest))
        if not changed:
            return
        loaded = {users[constant] for constant in equals if constant in self._new} - {frozenset()}
        # What runs whenever a param does was loaded with it, and was trained as it is.
        known = {c for c in equals if c in self._new or any(some <= users[c] for some in loaded)}
        value_tells = len(set(map(self._value, known))) == 1 and not equals[0].is_uniform
        for copy in equals:
            if copy in known or not users[copy]:
                continue
            best = list(known) if value_tells else self._namesakes(copy, known)
            if len(set(map(self._value, best))) != 1:
                yield copy, None
            elif self._value(best[0]) != copy.digest:
                # Writing it must not change a function that may be the one that was trained.
                yield copy, best[0] if changed.isdisjoint(users[copy]) else None

    def _namesakes(self, copy: Constant, known: Iterable[Constant]) -> list[Constant]:
        found = [other for other in known if self._is_retrace(other, copy)]
        return [other for other in found if other.node.name == copy.node.name] or found

    def _is_retrace(self, a: Constant, b: Constant) -> bool:
        """Whether two equal constants stand in the same place, in two traces of the same code."""
        inner, outer = sorted((a, b), key=lambda constant: len(constant.node.name))
        # A caller puts its own scopes in front of a name.
        if not f"/{outer.node.name}".endswith(f"/{inner.node.name}"):
            return False
        scope = outer.node.name.removesuffix(inner.node.name)
        (ops, marks), (outer_ops, outer_marks) = (
            self._outline((constant.model, constant.owner)) for constant in (inner, outer)
        )
        shared = (x for name, x in marks.items() if outer_marks.get(scope + name) == x)
        return any(digest != a.digest for digest in shared) or (
            ops == outer_ops and list(marks.values()) == list(outer_marks.values())
        )

    def _find_outline(self, place: Place) -> tuple[list[str], dict[str, Any]]:
        """A function's ops, and the digests of its constants that are not uniform, by name."""
        model, owner = place
        nodes = model.library.protos[owner].node_def if owner else model.meta.graph_def.node
        marks = {c.node.name: c.digest for c in self._held[place] if not c.is_uniform}
        return [node.op for node in nodes], marks


def places_to_write(
    given: Sequence[Constant], constants: Sequence[Constant], params: Mapping[str, Any]
) -> dict[str, list[Message]]:
    """For each key of the `given` constants, its tensors and their copies among all `constants`."""
    tensors, new = collections.defaultdict(list), {}
    first: dict[str, Constant] = {}
    for constant in given:
        if first.setdefault(constant.key, constant).digest != constant.digest:
            raise InputError(
                f"{constant.key!r} names different constants in the model's graphs. Say with tags="
                " which graph the params are of."
            )
        old = functools.partial(decode_tensor, constant.tensor)
        value = in_tf_dtype(constant.variable, gathered(params[constant.key]), old)
        new[constant] = constant.type, _digest(value)
        tensors[constant.key].append(constant.tensor)
    types = {constant.type for constant in given if new[constant] != constant.digest}
    if not types:
        return tensors
    groups = collections.defaultdict(list)
    for constant in constants:
        if constant.type in types:
            groups[constant.digest].append(constant)
    copies, doubted = _Copies(constants, new), []
    for equals in groups.values():
        for copy, original in copies.originals(equals):
            if original is None:
                doubted.append(copy.key)
            else:
                tensors[original.key].append(copy.tensor)
    if doubted:
        raise InputError(
            f"The constants {listing(doubted)} equal the old value of a param that has changed, and"
            " may or may not be copies of it. Add them to params: with the new value if they are,"
            " or else with the old one."
        )
    return tensors
