"""The evaluator: runs a function's nodes in order, each through its rule."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import warnings
import zlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import InconclusiveDimensionOperation

from tf2jax._formats.allowances import enforce
from tf2jax._graph.ir import Function, Node, Tensor
from tf2jax._graph.locate import locate
from tf2jax._graph.stack import room_for
from tf2jax._runtime import checks
from tf2jax._runtime.assignments import assigned
from tf2jax._runtime.dispatch import apply_rule
from tf2jax._runtime.precision import HOW_TO_ENABLE_X64
from tf2jax._runtime.registry import RULES
from tf2jax._runtime.resources import ChosenResource, Resource, State
from tf2jax._runtime.support import check_supported
from tf2jax._runtime.values import Unavailable, to_device
from tf2jax._runtime.wide import as_array
from tf2jax.errors import (
    DynamicShapeError,
    InvalidArgumentError,
    MissingInputError,
    PrecisionWarning,
    Tf2JaxError,
    UnsupportedError,
)

_NO_NODE = Node("", "")
_NESTED_TOO_DEEPLY = "JAX would have to trace {} loops and branches inside each other."


@dataclasses.dataclass(frozen=True)
class Context:
    """What a rule can reach beyond its inputs: state, randomness and other functions."""

    state: State
    rng: Any = None
    # The kinds of warning that this converted function has already given.
    warned: set[str] = dataclasses.field(default_factory=set)
    # Variables by key, and tensors of calling functions, for stored gradients to capture.
    scope: dict[Hashable, Any] = dataclasses.field(default_factory=dict)
    in_stored_gradient: bool = False
    # If given, it comes to hold whether all checks on traced values passed.
    checks_passed: Resource | None = None
    # The call sites and loop steps that lead here; each path has its own random stream.
    path: tuple[Any, ...] = ()
    node: Node = _NO_NODE
    # The function that holds the node.
    function: Function | None = None

    def call(self, function: Function, args: Sequence[Any]) -> list[Any]:
        """Run a function on values."""
        if not isinstance(function, Function):
            raise UnsupportedError(f"{function} is not a function of the model.")
        if len(args) != len(function.args):
            raise InvalidArgumentError(
                f"{function.name!r} takes {len(function.args)} inputs, and is given {len(args)}."
            )
        path, scope = (*self.path, self.node.name), dict(self.scope)
        fields: dict[str, Any] = dict(self.__dict__, path=path, scope=scope, function=function)
        tensors: dict[Tensor, Any] = dict(zip(function.args, args, strict=True))
        with room_for(function.depth):
            for node, finished in zip(function.nodes, function.last_uses, strict=True):
                fields["node"] = node
                for port, value in enumerate(_run_node(Context(**fields), function, tensors)):
                    tensors[Tensor(node.name, port)] = value
                for tensor in finished:
                    del tensors[tensor]
        return [tensors[tensor] for tensor in function.results]

    def layered(self) -> Context:
        """A context whose writes stay apart, for code that JAX traces on its own."""
        enforce("max_traced_nesting", self.state.depth + 1, _NESTED_TOO_DEEPLY)
        return dataclasses.replace(self, state=State(self.state))

    def detached(self) -> Context:
        """A context for the same node that holds no state, and so no tracer."""
        return Context(State(), warned=self.warned, node=self.node)

    def at_node(self, node: Node) -> Context:
        return dataclasses.replace(self, node=node)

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
        return as_array(self.read(resource))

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
        for part in (*self.path, self.node.name):
            salt = np.uint32(zlib.crc32(part.encode())) if isinstance(part, str) else part
            key = jax.random.fold_in(key, salt)
        return key

    def note_check(self, condition: Any) -> None:
        if self.checks_passed is not None:
            self.write(self.checks_passed, self.read_array(self.checks_passed) & jnp.all(condition))

    def warn_once(self, kind: str, message: str) -> None:
        if kind not in self.warned:
            warnings.warn(message, PrecisionWarning, stacklevel=2)
            self.warned.add(kind)

    def warn_of_overflow(self, subject: str | None = None) -> None:
        self.warn_once(
            "int64",
            f"{subject or self.node} has 64-bit integers in 32 bits, because JAX's x64 mode is"
            f" off, and may overflow. {HOW_TO_ENABLE_X64}",
        )


def _as_resource(value: Any) -> Resource:
    if not isinstance(value, Resource):
        raise InvalidArgumentError("This op needs a variable or a resource, and got a tensor.")
    return value


# If set, it is called for each node in place of `apply_rule`, and loops outside `jit` take each
# step in Python. The cross-check uses it to compare and replace results.
watcher: contextvars.ContextVar[Callable[[Context, Function, list[Any]], list[Any]] | None] = (
    contextvars.ContextVar("tf2jax_watcher", default=None)
)


@contextlib.contextmanager
def watched_by(watch: Callable[[Context, Function, list[Any]], list[Any]]) -> Iterator[None]:
    token = watcher.set(watch)
    try:
        yield
    finally:
        watcher.reset(token)


def _run_node(ctx: Context, function: Function, tensors: dict[Tensor, Any]) -> list[Any]:
    node = ctx.node
    if node.op not in RULES:
        check_supported(function)
    token = checks.running.set(ctx)
    try:
        with jax.named_scope(node.name):
            inputs = [tensors[tensor] for tensor in node.inputs]
            watch = watcher.get()
            return watch(ctx, function, inputs) if watch else apply_rule(ctx, inputs)
    except Tf2JaxError as error:
        locate(error, node.name, node.op, function.name)
        raise
    except (
        ArithmeticError,
        AssertionError,
        AttributeError,
        InconclusiveDimensionOperation,
        LookupError,
        MemoryError,
        NotImplementedError,
        TypeError,
        ValueError,
    ) as error:
        ours = _translate(error)
        locate(ours, node.name, node.op, function.name)
        raise ours from error
    finally:
        checks.running.reset(token)


def _translate(error: Exception) -> Tf2JaxError:
    """One of our errors for what JAX, NumPy or a user's rule raised."""
    if isinstance(error, InconclusiveDimensionOperation | jax.errors.ConcretizationTypeError):
        return DynamicShapeError(f"The op needs a value that is not known at trace time: {error}")
    kind = UnsupportedError if isinstance(error, NotImplementedError) else InvalidArgumentError
    return kind(f"The op cannot take these inputs. {type(error).__name__}: {error}")
