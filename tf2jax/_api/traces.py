"""A graph, with the layout of the arguments and the results that it was traced for."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

from tf2jax._api import inputs, structure
from tf2jax._api.binding import Binding, PythonBinding, in_call_order
from tf2jax._api.composites import Ragged, Sparse
from tf2jax._api.inputs import Leeway
from tf2jax._api.structure import TensorSpec
from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import Closure, Function, Node
from tf2jax._graph.rewriting import map_nodes
from tf2jax._pickles import stored
from tf2jax.errors import ModelFormatError


@stored
@dataclasses.dataclass(frozen=True, eq=False)
class Trace:
    """A graph for arguments of one layout. Leaves of the nests are specs or literals."""

    closure: Closure
    inputs: Mapping[str, Any]
    outputs: Any

    def __post_init__(self) -> None:
        function = self.closure.function
        taken = len(structure.specs(list(self.inputs.values()))) + len(self.closure.captures)
        given = len(structure.specs(self.outputs))
        if (taken, given) != (len(function.args), len(function.results)):
            raise ModelFormatError(f"The signature of {function.name!r} does not fit its graph.")

    @staticmethod
    def of_call(
        closure: Closure, binding: PythonBinding, args: Any, kwargs: Any, outputs: Any
    ) -> Trace:
        """The trace that TensorFlow made for a call with these specs and literals."""
        # TensorFlow sorts keywords, which may not be the order of the parameters.
        args, kwargs = structure.map_leaves(_distinct, (tuple(args), kwargs))
        flat = structure.specs((args, kwargs))
        function, bound = closure.function, binding.bind(args, kwargs)
        by_spec = dict(zip(map(id, flat), function.args, strict=False))
        ordered = [
            by_spec[id(s)] for s in structure.specs(list(bound.values())) if id(s) in by_spec
        ]
        function = dataclasses.replace(function, args=(*ordered, *function.args[len(flat) :]))
        return Trace(Closure(function, closure.captures), bound, outputs)

    @functools.cached_property
    def has_strings(self) -> bool:
        return any(
            spec.dtype == STRING for spec in structure.specs([dict(self.inputs), self.outputs])
        )

    @functools.cached_property
    def has_composites(self) -> bool:
        """Whether an input is a ragged or sparse tensor."""
        pending = [dict(self.inputs)]
        for nest in pending:
            pending += (structure.children(nest) or {}).values()
        return any(isinstance(nest, Ragged | Sparse) for nest in pending)

    def with_nodes(self, replace: Callable[[Node], Node], done: dict[Function, Function]) -> Trace:
        function = map_nodes(self.closure.function, replace, done)
        return dataclasses.replace(self, closure=Closure(function, self.closure.captures))

    def match(self, bound: Mapping[str, Any], leeway: Leeway, check_shapes: bool) -> list[Any]:
        return [
            tensor
            for name, expected in self.inputs.items()
            for tensor in inputs.match(
                bound[name], expected, f"The input {name!r}", leeway, check_shapes
            )
        ]

    def describe(self, binding: Binding) -> str:
        inputs = in_call_order(self.inputs, binding)
        listed = ", ".join(f"{name}: {value!r}" for name, value in inputs.items())
        return f"({listed}) -> {self.outputs!r}"


def _distinct(leaf: Any) -> Any:
    return dataclasses.replace(leaf) if isinstance(leaf, TensorSpec) else leaf
