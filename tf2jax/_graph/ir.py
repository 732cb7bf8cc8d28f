"""The immutable graph that both `load` and `convert` produce."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int | None, ...] | None

# The ops that our rewrites make start with this, which no TensorFlow op can.
INTERNAL_PREFIX = "tf2jax."
# Reads its attribute `variable`, which stands for what was a constant.
LIFTED_CONSTANT = f"{INTERNAL_PREFIX}LiftedConstant"


class Tensor(NamedTuple):
    """One output of a node, or an argument of a function."""

    node: str
    port: int = 0

    @staticmethod
    def parse(name: str) -> Tensor:
        """From `"node:1"` or `"node"`, as a GraphDef spells its tensors."""
        node, colon, port = name.rpartition(":")
        is_port = colon and port.isascii() and port.isdigit() and len(port) < 20
        return Tensor(node, int(port)) if is_port else Tensor(name)

    def __str__(self) -> str:
        return f"{self.node}:{self.port}"


@dataclasses.dataclass(frozen=True, eq=False)
class Node:
    """One op with its attributes decoded and their defaults filled in."""

    name: str
    op: str
    inputs: tuple[Tensor, ...] = ()
    controls: tuple[str, ...] = ()
    attrs: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    # Per input of the op's definition: the length of a list, or None for a single tensor.
    # Both this and `dtypes` are None for an op without a definition.
    groups: tuple[int | None, ...] | None = None
    dtypes: tuple[np.dtype, ...] | None = None

    @property
    def sources(self) -> list[str]:
        """The names of the nodes that must run before this one."""
        return [tensor.node for tensor in self.inputs] + list(self.controls)

    def replace(self, **changes: Any) -> Node:
        return Node(**(self.__dict__ | changes))

    def rewired(self, rename: Callable[[Tensor], Tensor], controls: Iterable[str]) -> Node:
        inputs = tuple(map(rename, self.inputs))
        return self.replace(inputs=inputs, controls=tuple(dict.fromkeys(controls)))

    def functions(self) -> Iterator[Function]:
        """The functions that this node runs."""
        for value in self.attrs.values():
            if isinstance(value, Function):
                yield value
            elif isinstance(value, tuple):
                yield from (item for item in value if isinstance(item, Function))

    @property
    def resource(self) -> Table | Variable | None:
        """The table or variable that this node reaches without being given a handle."""
        found = self.attrs.get("table", self.attrs.get("variable"))
        return found if isinstance(found, Table | Variable) else None

    @property
    def size(self) -> int:
        """How many nodes tracing this one comes to. Each further output counts as a node."""
        inner = sum(callee.size for callee in self.functions())
        # A loop's functions are traced at least twice, so nested loops multiply.
        passes = 2 if inner and self.op.lower().endswith(("while", "for")) else 1
        return len(self.dtypes or (None,)) + passes * inner

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.op})"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Function:
    """Nodes in an order in which they can run; every one of them is needed."""

    name: str
    args: tuple[Tensor, ...]
    nodes: tuple[Node, ...]
    results: tuple[Tensor, ...]
    callees: tuple[Function, ...] = dataclasses.field(init=False)
    # How many levels of functions lie below this one.
    depth: int = dataclasses.field(init=False)
    # The number of nodes, with every call written out.
    size: int = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        callees = tuple(dict.fromkeys(f for node in self.nodes for f in node.functions()))
        object.__setattr__(self, "callees", callees)
        object.__setattr__(self, "depth", max((f.depth + 1 for f in callees), default=0))
        object.__setattr__(self, "size", sum(node.size for node in self.nodes))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()

    def callees_first(self) -> list[Function]:
        """Each function that this one leads to, before any that calls it, and then this one."""
        found, seen = [self], {self}
        for function in found:
            found += (callee for callee in function.callees if callee not in seen)
            seen.update(function.callees)
        return sorted(found, key=lambda function: function.depth)

    @functools.cached_property
    def last_uses(self) -> tuple[tuple[Tensor, ...], ...]:
        """For each node, the tensors that nothing reads after it."""
        last = {tensor: index for index, node in enumerate(self.nodes) for tensor in node.inputs}
        for tensor in self.results:
            last.pop(tensor, None)
        uses: list[list[Tensor]] = [[] for _ in self.nodes]
        for tensor, index in last.items():
            uses[index].append(tensor)
        return tuple(map(tuple, uses))

    def walk(self) -> Iterator[tuple[Function, Node]]:
        """Each node of this function and, once, of each function that it leads to."""
        seen, pending = {self}, [self]
        while pending:
            function = pending.pop()
            yield from zip(itertools.repeat(function), function.nodes)
            pending += [callee for callee in function.callees if callee not in seen]
            seen.update(function.callees)

    def stored_gradients(self) -> list[StoredGradient]:
        attrs = (value for _, node in self.walk() for value in node.attrs.values())
        return [value for value in attrs if isinstance(value, StoredGradient)]

    @functools.cached_property
    def outer_tensors(self) -> frozenset[OuterTensor]:
        """What the gradients stored in this function need from the functions that call it."""
        needed = set[OuterTensor]().union(*(callee.outer_tensors for callee in self.callees))
        for node in self.nodes:
            if isinstance(gradient := node.attrs.get("gradient"), StoredGradient):
                needed.update(arg for arg in gradient.args if isinstance(arg, OuterTensor))
        return frozenset(tensor for tensor in needed if tensor.function != self.name)

    def __repr__(self) -> str:
        return f"<function {self.name!r}>"


@dataclasses.dataclass(frozen=True)
class OpReference:
    """A function attribute that names an op, or a function that the library lacks."""

    name: str


@dataclasses.dataclass(frozen=True)
class Variable:
    """A variable that a function captures; `key` is its name in `params`."""

    key: str
    shape: Shape
    dtype: np.dtype
    trainable: bool = False
    is_ref: bool = False


@dataclasses.dataclass(frozen=True)
class Opaque:
    """A captured resource that is not a variable, a lookup table or a forest."""

    description: str


@dataclasses.dataclass(eq=False)
class Table:
    """A lookup table that outlives a call. It gets its contents once it is known to be needed.

    A function captures it, or has a node that finds it by name and holds it as an attribute.
    """

    name: str
    # If the model changes the table: the params that hold its keys and its values.
    variables: tuple[Variable, ...] = ()
    contents: tuple[np.ndarray, np.ndarray] | None = None
    reserved: tuple[Any, ...] = ()
    is_static: bool = False
    # The names of its keys and values in the checkpoint.
    stored_as: tuple[str, ...] = ()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        for array in self.contents or ():
            array.flags.writeable = False

    @property
    def is_unfilled(self) -> bool:
        """TensorFlow cannot fill a static table with nothing, and raises if one is searched."""
        return self.is_static and not (self.contents and len(self.contents[0]))


@dataclasses.dataclass(frozen=True, eq=False)
class StoredForest:
    """A captured decision forest, as read from the model's assets."""

    name: str
    # The param that holds its leaf values, and those that it was stored with.
    leaves: Variable
    values: np.ndarray
    contents: Any


Capture = Variable | Table | StoredForest | Opaque | np.ndarray


@dataclasses.dataclass(frozen=True)
class Cotangent:
    """The gradient that arrives at one output of a node."""

    port: int


@dataclasses.dataclass(frozen=True)
class Operand:
    """The value of one input of a node."""

    position: int


@dataclasses.dataclass(frozen=True)
class OuterTensor:
    """A tensor of a function that calls, perhaps through others, the one at hand."""

    function: str
    name: str


@dataclasses.dataclass(frozen=True, eq=False)
class StoredGradient:
    """A function that replaces a node's own gradient, and where its arguments come from."""

    function: Function
    args: tuple[Cotangent | Operand | OuterTensor | Tensor | Capture, ...]
    # Per input of the node, how many results make up its gradient: none, one for a dense
    # tensor, or the values, indices and (perhaps) shape of an IndexedSlices.
    layout: tuple[int, ...]
    # The JAX function whose VJP this is. The node's inputs are its results, then its arguments.
    jax_function: Function | None = None
    # If `function` takes further arguments from the forward pass: the one that does not.
    standalone: Function | None = None
    # Gives that function with gradients of its own, if it can. Only live TensorFlow has those.
    next_order: Callable[[], Function | None] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"next_order": None}


@dataclasses.dataclass(frozen=True, eq=False)
class Closure:
    """A function whose last arguments are bound to what it captured."""

    function: Function
    captures: tuple[Capture, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        # Once its callees are written, `pickle` need not recurse into those of a function.
        return _closure_of_last, (self.function.callees_first(), self.captures)

    def pruned(self) -> Closure:
        """Without the captures that the function does not use."""
        function, first = self.function, len(self.function.args) - len(self.captures)
        used = {*function.results, *(tensor for node in function.nodes for tensor in node.inputs)}
        pairs = zip(function.args[first:], self.captures, strict=True)
        kept = {arg: capture for arg, capture in pairs if arg in used}
        args = (*function.args[:first], *kept)
        return Closure(dataclasses.replace(function, args=args), tuple(kept.values()))

    @functools.cached_property
    def _held(self) -> list[Any]:
        """All that the function, or a gradient stored in it, captures, lifts or finds by name."""
        held: list[Any] = list(self.captures)
        for gradient in self.function.stored_gradients():
            held += gradient.args
        return held + [node.resource for _, node in self.function.walk()]

    @property
    def tables(self) -> list[Table]:
        return list(dict.fromkeys(item for item in self._held if isinstance(item, Table)))

    @functools.cached_property
    def variables(self) -> tuple[Variable, ...]:
        found: list[Any] = [
            *self.captures,
            *(v for table in self.tables for v in table.variables),
            *(forest.leaves for forest in self.captures if isinstance(forest, StoredForest)),
            *self._held,
        ]
        return tuple(dict.fromkeys(item for item in found if isinstance(item, Variable)))


def _closure_of_last(functions: list[Function], captures: tuple[Capture, ...]) -> Closure:
    return Closure(functions[-1], captures)
