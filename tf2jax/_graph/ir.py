"""The immutable graph that both `load` and `convert` produce."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tf2jax._graph.types import Type
from tf2jax._pickles import stored

Shape = tuple[int | None, ...] | None

# The ops that our rewrites make start with this, which no TensorFlow op can.
INTERNAL_PREFIX = "tf2jax."
# Reads its attribute `variable`, which stands for what was a constant.
LIFTED_CONSTANT = f"{INTERNAL_PREFIX}LiftedConstant"
# Runs its attribute `node` in TensorFlow, under the option `tensorflow_fallback`.
TENSORFLOW_KERNEL = f"{INTERNAL_PREFIX}TensorFlowKernel"
# Passes its first inputs on, with the gradient that TensorFlow stored for them.
CUSTOM_GRADIENT = f"{INTERNAL_PREFIX}CustomGradient"
# Puts a tensor in reach of the gradients that are stored in the functions called after it.
EXPOSE = f"{INTERNAL_PREFIX}Expose"
# Stands for a tensor that only one branch of a TF1 conditional computes.
DEAD = f"{INTERNAL_PREFIX}Dead"


@stored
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


@stored
class Place(NamedTuple):
    """Where a node stands in the model as it was stored."""

    node: str
    op: str
    function: str

    def __str__(self) -> str:
        return f"node {self.node!r} ({self.op}) in {self.function!r}"


@stored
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
    # If a pass has moved or replaced it: the stored node, then the calls that led to that.
    origin: tuple[Place, ...] = ()

    def places(self, function: str) -> tuple[Place, ...]:
        """Its origin, or else its own place in `function`."""
        return self.origin or (Place(self.name, self.op, function),)

    @property
    def sources(self) -> list[str]:
        """The names of the nodes that must run before this one."""
        return [tensor.node for tensor in self.inputs] + list(self.controls)

    def replace(self, **changes: Any) -> Node:
        # Several times faster than `dataclasses.replace`, and passes do little else.
        node = object.__new__(Node)
        node.__dict__.update(self.__dict__, **changes)
        if "attrs" in changes:
            for derived in ("callees", "memo"):
                node.__dict__.pop(derived, None)
        return node

    def rewired(self, rename: Callable[[Tensor], Tensor], controls: Iterable[str]) -> Node:
        inputs = tuple(map(rename, self.inputs))
        return self.replace(inputs=inputs, controls=tuple(dict.fromkeys(controls)))

    @functools.cached_property
    def callees(self) -> tuple[Function, ...]:
        """The functions that this node runs."""
        values = (x if isinstance(x, tuple) else (x,) for x in self.attrs.values())
        return tuple(item for items in values for item in items if isinstance(item, Function))

    @functools.cached_property
    def memo(self) -> dict[str, Any]:
        """For a rule to keep what it has made of the attributes. Copies of the node share it."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @property
    def output(self) -> Tensor:
        """The first."""
        return Tensor(self.name)

    @property
    def resource(self) -> Table | Variable | None:
        """The table or variable that this node reaches without being given a handle."""
        found = self.attrs.get("table", self.attrs.get("variable"))
        return found if isinstance(found, Table | Variable) else None

    @property
    def size(self) -> int:
        """How many nodes tracing this one comes to. Each further output counts as a node."""
        inner = sum(callee.size for callee in self.callees)
        # A loop's functions are traced at least twice, so nested loops multiply.
        passes = 2 if inner and ("body" in self.attrs or self.op.endswith(".while")) else 1
        return len(self.dtypes or (None,)) + passes * inner

    def __str__(self) -> str:
        name, op, _ = self.places("")[0]
        return f"node {name!r} ({op})"


@stored
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Function:
    """Nodes in an order in which they can run; every one of them is needed."""

    name: str
    args: tuple[Tensor, ...]
    nodes: tuple[Node, ...]
    results: tuple[Tensor, ...]
    # Once it is specialised: each tensor's type, and the nodes that may raise or use state.
    types: Mapping[Tensor, Type] = dataclasses.field(default_factory=dict)
    effects: frozenset[str] = frozenset()
    has_checks: bool = True

    @functools.cached_property
    def callees(self) -> tuple[Function, ...]:
        return tuple(dict.fromkeys(f for node in self.nodes for f in node.callees))

    def _after_callees(self, name: str) -> None:
        """Compute a property for each function below, so that nothing has to recurse."""
        pending = list(self.callees)
        while pending:
            missing = [callee for callee in pending[-1].callees if name not in vars(callee)]
            pending += missing
            if not missing:
                getattr(pending.pop(), name)

    @functools.cached_property
    def depth(self) -> int:
        """How many levels of functions lie below this one."""
        self._after_callees("depth")
        return max((callee.depth + 1 for callee in self.callees), default=0)

    @functools.cached_property
    def size(self) -> int:
        """The number of nodes, with every call written out."""
        self._after_callees("size")
        return sum(node.size for node in self.nodes)

    def outputs_of(self, node: Node) -> list[Tensor]:
        if node.dtypes is not None:
            return [Tensor(node.name, port) for port in range(len(node.dtypes))]
        tensors = (Tensor(node.name, port) for port in itertools.count())
        return list(itertools.takewhile(self.types.__contains__, tensors)) or [node.output]

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("name", "args", "nodes", "results")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Function.__init__(self, state["name"], state["args"], state["nodes"], state["results"])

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


@stored
@dataclasses.dataclass(frozen=True)
class OpReference:
    """A function attribute that names an op, or a function that the library lacks."""

    name: str


@stored
@dataclasses.dataclass(frozen=True)
class Variable:
    """A variable that a function captures; `key` is its name in `params`."""

    key: str
    shape: Shape
    dtype: np.dtype
    trainable: bool = False
    is_ref: bool = False


@stored
@dataclasses.dataclass(frozen=True)
class Opaque:
    """A captured resource that is not a variable, a lookup table or a forest."""

    description: str
    # The file that it was made from, if that is all there is to it, as for a tokenizer.
    contents: bytes | None = dataclasses.field(default=None, repr=False)


@stored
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


@stored
@dataclasses.dataclass(frozen=True, eq=False)
class StoredForest:
    """A captured decision forest, as read from the model's assets."""

    name: str
    # The param that holds its leaf values, and those that it was stored with.
    leaves: Variable
    values: np.ndarray
    contents: Any


Capture = Variable | Table | StoredForest | Opaque | np.ndarray


@stored
@dataclasses.dataclass(frozen=True)
class Cotangent:
    """The gradient that arrives at one output of a node."""

    port: int


@stored
@dataclasses.dataclass(frozen=True)
class Operand:
    """The value of one input of a node."""

    position: int


@stored
@dataclasses.dataclass(frozen=True)
class OuterTensor:
    """A tensor of a function that calls, perhaps through others, the one at hand."""

    function: str
    name: str


@stored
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


@stored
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


@stored
def _closure_of_last(functions: list[Function], captures: tuple[Capture, ...]) -> Closure:
    return Closure(functions[-1], captures)
