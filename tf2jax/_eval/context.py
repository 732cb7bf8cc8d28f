"""What a rule can reach beyond its inputs: state, randomness and other functions."""

from __future__ import annotations

import dataclasses
import functools
import operator
import zlib
from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._formats.budgets import enforce
from tf2jax._graph.ir import Function, Node
from tf2jax._values.assignments import assigned
from tf2jax._values.resources import ChosenResource, Resource, State
from tf2jax._values.tensors import Unavailable, to_device
from tf2jax.errors import (
    DynamicShapeError,
    InvalidArgumentError,
    MissingInputError,
    UnsupportedError,
)

_NO_NODE = Node("", "")
_NESTED_TOO_DEEPLY = "JAX would have to trace {} loops and branches inside each other."


class RunsNodes(Protocol):
    """What rules need of the `Interpreter`, which imports them."""

    steps_in_python: bool

    def run_whole(self, ctx: Context, function: Function, args: Sequence[Any]) -> list[Any]: ...

    def run_function(self, ctx: Context, function: Function, args: Sequence[Any]) -> list[Any]: ...

    def run_node(self, ctx: Context, inputs: Sequence[Any]) -> list[Any]: ...

    def apart(self) -> RunsNodes: ...


@dataclasses.dataclass(frozen=True)
class Context:
    """The place that the interpreter has reached, and the state there."""

    interpreter: RunsNodes
    state: State = dataclasses.field(default_factory=State)
    rng: Any = None
    # Variables by key, and tensors of calling functions, for stored gradients to capture.
    scope: dict[Hashable, Any] = dataclasses.field(default_factory=dict)
    in_stored_gradient: bool = False
    # Whether branches and loops keep the checks that they have on traced values.
    makes_checks: bool = True
    # Under `vmap` every branch runs. This one counts if each traced index has its number.
    choices: tuple[tuple[Any, Any], ...] = ()
    # Whether x64 is on outside of the function too.
    is_callers_x64: bool = False
    # The call sites and loop steps that lead here; each path has its own random stream.
    path: tuple[Any, ...] = ()
    node: Node = _NO_NODE
    function: Function | None = None
    caller: Context | None = None

    def call(self, function: Function, args: Sequence[Any]) -> list[Any]:
        """Run a function on values."""
        if not isinstance(function, Function):
            raise UnsupportedError(f"{function} is not a function of the model.")
        if len(args) != len(function.args):
            raise InvalidArgumentError(
                f"{function.name!r} takes {len(function.args)} inputs, and is given {len(args)}."
            )
        path, scope = self._node_path(), dict(self.scope)
        inner = dataclasses.replace(
            self, path=path, scope=scope, node=_NO_NODE, function=function, caller=self
        )
        return self.interpreter.run_function(inner, function, args)

    def _node_path(self) -> tuple[Any, ...]:
        """Inlining does not change it."""
        return (*self.path, *(place.node for place in reversed(self.node.places(""))))

    def layered(self) -> Context:
        """A context whose writes stay apart, for code that JAX traces on its own."""
        enforce("max_traced_nesting", self.state.depth + 1, _NESTED_TOO_DEEPLY)
        return dataclasses.replace(self, state=State(self.state))

    def detached(self) -> Context:
        """A context for the same node that holds no state, and so no tracer."""
        return Context(self.interpreter.apart(), is_callers_x64=self.is_callers_x64, node=self.node)

    def at_node(self, node: Node) -> Context:
        # This runs for every node, and `dataclasses.replace` is slow.
        ctx = object.__new__(Context)
        ctx.__dict__.update(self.__dict__, node=node)
        return ctx

    def if_chosen(self, index: Any, number: Any) -> Context:
        """The context of code that TensorFlow runs only if a traced index has this number."""
        return dataclasses.replace(self, choices=(*self.choices, (index, number)))

    def at_step(self, step: Any) -> Context:
        """The context of one step of a loop, or of one of a node's functions."""
        return dataclasses.replace(self, path=(*self.path, step))

    def new_resource(
        self, initial: Any = None, kind: type[Resource] = Resource, **fields: Any
    ) -> Resource:
        resource = kind(self.node.name, depth=self.state.depth, **fields)
        if initial is not None:
            self.write(resource, initial)
        return resource

    def read(self, resource: Resource | ChosenResource) -> Any:
        """A resource's current value, on the host or on the device."""
        if isinstance(resource, ChosenResource):
            return lax.select_n(resource.index, *self._candidate_values(resource))
        return self.dereference(self.state.read(_as_resource(resource)))

    def read_array(self, resource: Resource | ChosenResource) -> jax.Array:
        return to_device(self.read(resource))

    def write(self, resource: Resource | ChosenResource, value: Any) -> None:
        if not isinstance(resource, ChosenResource):
            if _as_resource(resource).initial is not None:
                value = assigned(self.state.read(resource), value)
            self.state.written[resource] = value
            return
        pairs = zip(resource.candidates, self._candidate_values(resource), strict=True)
        for index, (candidate, old) in enumerate(pairs):
            self.write(candidate, jnp.where(resource.index == index, to_device(value), old))

    def _candidate_values(self, chosen: ChosenResource) -> list[jax.Array]:
        arrays = [self.read_array(candidate) for candidate in chosen.candidates]
        if len({(array.shape, array.dtype) for array in arrays}) > 1:
            raise DynamicShapeError(
                f"A traced value chooses between variables of unequal shapes: {chosen.candidates}."
            )
        return arrays

    def dereference(self, value: Any) -> Any:
        """Read a reference variable; any other value is returned as it is."""
        if isinstance(value, Unavailable):
            raise DynamicShapeError(value.description)
        handle = value.candidates[0] if isinstance(value, ChosenResource) else value
        return self.read(value) if isinstance(handle, Resource) and handle.is_ref else value

    def key(self) -> jax.Array:
        """A random key that no other node, call site or loop step gets."""
        if self.rng is None:
            raise MissingInputError(
                "This op draws random numbers. Pass a key to the call: rng=jax.random.key(0)."
            )
        key = self.rng
        for part in self._node_path():
            salt = np.uint32(zlib.crc32(part.encode())) if isinstance(part, str) else part
            key = jax.random.fold_in(key, salt)
        return key

    def places(self) -> tuple[str, ...]:
        """This node, and then those that called it, as an error lists them."""
        found: list[str] = []
        ctx = self
        while ctx.function is not None and ctx.caller is not None:
            found += map(str, ctx.node.places(ctx.function.name))
            ctx = ctx.caller
        return tuple(found)

    def is_taken(self) -> Any:
        """Whether TensorFlow would be running this node: True, or a traced bool."""
        return functools.reduce(operator.and_, (a == b for a, b in self.choices), True)


def _as_resource(value: Any) -> Resource:
    if not isinstance(value, Resource):
        raise InvalidArgumentError("This op needs a variable or a resource, and got a tensor.")
    return value
