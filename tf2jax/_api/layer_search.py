"""Typing a trace in order to find its layers, for example inputs or for made-up ones."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax

from tf2jax import _config
from tf2jax._api import structure
from tf2jax._api.program import Program
from tf2jax._api.tensor_listing import traceable
from tf2jax._api.traces import Trace
from tf2jax._api.typed_graphs import typed_graph
from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import Function, Shape, Variable
from tf2jax._passes import example_strings
from tf2jax._passes.layers.records import Layer
from tf2jax._passes.pipeline import optimize
from tf2jax._passes.rewriter import Stage
from tf2jax.errors import InputError, InvalidArgumentError, Tf2JaxError

# For the open dimensions other than the batch, in the order in which they are tried.
_SIZES = (96, 160, 224, 256, 32, 16, 8, 4, 16000, 32000, 1)
_MOST_STRINGS = 1 << 12

# The shape that stands for an unknown rank, the size of an open batch, and that of other axes.
Trial = tuple[Shape, int, int]


def spec_of(variable: Variable) -> jax.ShapeDtypeStruct | None:
    """What can stand for a param in a search, if the model declares enough."""
    shape, dtype = variable.shape, variable.dtype
    is_known = dtype != STRING and shape is not None and None not in shape
    return jax.ShapeDtypeStruct(shape, dtype) if is_known else None


def _common(first: Layer, second: Layer | None) -> Layer:
    """With None for each size that differs between two trials."""
    if second is None or len(first.output_shape) != len(second.output_shape):
        return first
    sizes = zip(first.output_shape, second.output_shape, strict=True)
    return dataclasses.replace(
        first,
        output_shape=tuple(a if a == b else None for a, b in sizes),
        config={k: x if second.config.get(k, x) == x else None for k, x in first.config.items()},
        layers={role: _common(x, second.layers.get(role)) for role, x in first.layers.items()},
    )


class Search:
    """For the layers of one trace. Of numeric params and inputs, only shapes and dtypes count."""

    def __init__(self, program: Program, trace: Trace, params: Mapping[str, Any]) -> None:
        self._program, self._trace, self._params = program, trace, params
        self._specs = structure.specs(list(trace.inputs.values()))
        self._tried: set[Any] = set()
        self._failures: list[tuple[Tf2JaxError, Sequence[Any]]] = []
        # The error of a node that cannot be traced. What comes after it is not looked at.
        self.why_partial: str | None = None

    def typed(self, inputs: Sequence[Any], part: Trace | None = None) -> Function:
        """The graph that the records refer to."""
        program = dataclasses.replace(self._program) if part else self._program
        typed = typed_graph(program, part or self._trace, self._params, inputs)
        with _config.overridden(program.options):
            return optimize(typed, Stage.INLINE)

    def _partly_typed(self, error: Tf2JaxError, inputs: Sequence[Any]) -> Function:
        self.why_partial = str(error)
        with _config.overridden(self._program.options):
            return self.typed(inputs, traceable(self._trace, self._params, inputs))

    def _typed_if_suited(self, inputs: Sequence[Any]) -> Function:
        try:
            return self.typed(inputs)
        except InvalidArgumentError:
            raise
        except Tf2JaxError as error:
            return self._partly_typed(error, inputs)

    def _made_up(self, unknown: Shape, batch: int, other: int) -> list[Any] | None:
        """None if these have been tried, or are too large."""
        declared = (unknown if spec.shape is None else spec.shape for spec in self._specs)
        shapes = tuple(
            tuple(
                (other if axis else batch) if n is None else n for axis, n in enumerate(dims or ())
            )
            for dims in declared
        )
        pairs = list(zip(self._specs, shapes, strict=True))
        strings = sum(math.prod(shape) for spec, shape in pairs if spec.dtype == STRING)
        if shapes in self._tried or (self._tried and strings > _MOST_STRINGS):
            return None
        self._tried.add(shapes)
        return [
            example_strings.parsable(self._trace.closure, position, shape)
            if spec.dtype == STRING
            else jax.ShapeDtypeStruct(shape, spec.dtype)
            for position, (spec, shape) in enumerate(pairs)
        ]

    def _suited(self, trials: Iterable[Trial]) -> Iterator[tuple[Trial, Function]]:
        for trial in trials:
            if (inputs := self._made_up(*trial)) is not None:
                try:
                    yield trial, self._typed_if_suited(inputs)
                except InvalidArgumentError as error:
                    self._failures.append((error, inputs))

    def _graphs(self) -> Iterator[Function]:
        """Two in which all open sizes differ, if the model allows it."""
        # An input of unknown rank may well go straight into the first weight.
        widths = [n for variable in self._trace.closure.variables[:2] for n in variable.shape or ()]
        ranks: list[Shape] = [(None,) * rank for rank in (0, 2, 1, 3)]
        ranks += [(None,) * rank + (n,) for rank in (1, 3, 2) for n in [*widths, 3, 1]]
        if first := next(self._suited(itertools.product(ranks, (2, 1), _SIZES)), None):
            (unknown, batch, other), graph = first
            yield graph
            sizes = _SIZES[_SIZES.index(other) + 1 :][:3]
            trials = [
                (unknown, n, m) for n, ms in ((3, sizes), (3, [other]), (batch, sizes)) for m in ms
            ]
            yield from (graph for _, graph in itertools.islice(self._suited(trials), 1))

    def run(
        self, examples: Sequence[Any] | None = None, *, is_lenient: bool = False
    ) -> list[Layer]:
        """Lenient, it makes do with the part before a node that no made-up input suits."""
        # Only those who ask for layers pay for this import.
        from tf2jax._passes.layers.search import find_layers

        graphs = list(self._graphs()) if examples is None else [self._typed_if_suited(examples)]
        if not (graphs or is_lenient):
            raise InputError(
                "No made-up input suits the model. Pass examples, as in fn.layers(params, x). The"
                f" first that was tried gave: {self._failures[0][0]}"
            )
        graphs = graphs or [self._partly_typed(*self._failures[0])]
        with _config.overridden(self._program.options), jax.enable_x64(True):
            first, *others = (find_layers(x, self._params, len(self._specs)) for x in graphs)
        second = {(x.within, x.anchor): x for layers in others for x in layers}
        return [_common(layer, second.get((layer.within, layer.anchor))) for layer in first]
