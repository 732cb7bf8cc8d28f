"""`fn.layers`: a function's layers, for example inputs or for any sizes."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax import _config
from tf2jax._api import structure
from tf2jax._api.params import used_params
from tf2jax._api.program import Program
from tf2jax._api.tensor_listing import traceable
from tf2jax._api.traces import Trace
from tf2jax._api.typed_graphs import typed_graph
from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import Function, Variable
from tf2jax._passes import example_strings
from tf2jax._passes.layers.records import Layer
from tf2jax._passes.layers.search import find_layers
from tf2jax._passes.pipeline import optimize
from tf2jax._passes.rewriter import Stage
from tf2jax.errors import InputError, InvalidArgumentError, Tf2JaxError

# For an open batch and for other open dimensions, in the order in which they are tried.
_SIZES = (
    *((2, 96), (3, 160), (2, 224), (3, 256), (2, 32), (3, 16), (2, 8), (3, 4)),
    *((2, 16000), (3, 32000), (1, 96), (1, 224), (1, 8), (1, 1)),
)
_MOST_STRINGS = 1 << 12
_MOST_LISTED = 8


class Layers(dict[str, Layer]):
    """By name, in running order. It prints as a table."""

    def __init__(
        self, layers: Sequence[Layer], params: Mapping[str, Any], why_partial: str | None
    ) -> None:
        super().__init__((layer.name, layer) for layer in layers)
        # The sizes of the floating-point params.
        self.sizes = {key: math.prod(np.shape(x)) for key, x in params.items() if _is_float(x)}
        # Why some nodes were not looked at.
        self.why_partial = why_partial

    @property
    def other_params(self) -> list[str]:
        """The floating-point params that no layer reads."""
        read = {key for layer in self.values() for key in layer.params}
        return [key for key in self.sizes if key not in read]

    def _rows(self, layers: Mapping[str, Layer], indent: str = "") -> Iterator[tuple[str, ...]]:
        for layer in layers.values():
            shape = ", ".join("?" if size is None else str(size) for size in layer.output_shape)
            weights = (weight for part in layer.walk() for weight in part.weights.values())
            count = sum({w.name: math.prod(w.stored_shape) for w in weights}.values())
            detail = (layer.config.get(key) for key in ("cell", "reduction", "activation"))
            kind = layer.kind + next((f" ({text})" for text in detail if text), "")
            yield indent + layer.name, kind, f"[{shape}]", f"{count:,}" if count else ""
            yield from self._rows(layer.layers, f"{indent}  ")

    def __repr__(self) -> str:
        rows = [("name", "kind", "output shape", "weights"), *self._rows(self)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        form = "{:<%d}  {:<%d}  {:<%d}  {:>%d}" % tuple(widths)  # noqa: UP031
        lines = [form.format(*row).rstrip() for row in rows] if self else ["No layers were found."]
        if others := self.other_params:
            count, total = sum(map(self.sizes.__getitem__, others)), sum(self.sizes.values())
            more = f" and {len(others) - _MOST_LISTED} more" * (len(others) > _MOST_LISTED)
            lines.append(
                f"In no layer: {count:,} of {total:,} weights, in {others[:_MOST_LISTED]}{more}."
            )
        if self.why_partial:
            lines.append(f"What comes after this was not looked at: {self.why_partial}")
        return "\n".join(lines)


def _is_float(value: Any) -> bool:
    return jax.dtypes.issubdtype(getattr(value, "dtype", np.dtype(float)), np.floating)


def spec_of(variable: Variable) -> jax.ShapeDtypeStruct | None:
    """What can stand for a param in a search, if the model declares enough."""
    is_known = (
        variable.dtype != STRING and variable.shape is not None and None not in variable.shape
    )
    return jax.ShapeDtypeStruct(variable.shape, variable.dtype) if is_known else None


def _made_up(trace: Trace) -> Iterator[list[Any]]:
    """Inputs in each distinct size."""
    specs, seen = structure.specs(list(trace.inputs.values())), set[Any]()
    # An input of unknown rank may well go straight into the first weight.
    widths = [n for variable in trace.closure.variables[:2] for n in variable.shape or ()]
    guesses: list[tuple[Any, ...]] = [(), (None,) * 2, (None,), (None,) * 3]
    guesses += [(*[None] * rank, n) for rank in (1, 3, 2) for n in dict.fromkeys([*widths, 3, 1])]
    for unknown, (batch, other) in itertools.product(guesses, _SIZES):
        declared = (unknown if spec.shape is None else spec.shape for spec in specs)
        shapes = [
            tuple((other if i else batch) if n is None else n for i, n in enumerate(x))
            for x in declared
        ]
        pairs = list(zip(specs, shapes, strict=True))
        strings = sum(math.prod(shape) for spec, shape in pairs if spec.dtype == STRING)
        if tuple(shapes) not in seen and not (seen and strings > _MOST_STRINGS):
            seen.add(tuple(shapes))
            yield [
                example_strings.parsable(trace.closure, position, shape)
                if spec.dtype == STRING
                else jax.ShapeDtypeStruct(shape, spec.dtype)
                for position, (spec, shape) in enumerate(pairs)
            ]


def _common(first: Layer, second: Layer | None) -> Layer:
    """With None for each size that differs between two trials."""
    if second is None or len(first.output_shape) != len(second.output_shape):
        return first
    sizes = zip(first.output_shape, second.output_shape, strict=True)
    return dataclasses.replace(
        first,
        output_shape=tuple(a if a == b else None for a, b in sizes),
        config={
            key: x if second.config.get(key, x) == x else None for key, x in first.config.items()
        },
        layers={role: _common(x, second.layers.get(role)) for role, x in first.layers.items()},
    )


@dataclasses.dataclass(frozen=True)
class Search:
    """For the layers of one trace. Of numeric params and inputs, only shapes and dtypes count."""

    program: Program
    trace: Trace
    params: Mapping[str, Any]

    def typed(self, inputs: Sequence[Any], trace: Trace | None = None) -> Function:
        program = dataclasses.replace(self.program, _runners={}) if trace else self.program
        typed = typed_graph(program, trace or self.trace, self.params, inputs)
        with _config.overridden(self.program.options):
            return optimize(typed, Stage.INLINE)

    def _find(self, typed: Function) -> list[Layer]:
        count = len(typed.args) - len(self.trace.closure.captures)
        with _config.overridden(self.program.options), jax.enable_x64(True):
            return find_layers(typed, self.params, count)

    def _partial(self, inputs: Sequence[Any]) -> Function:
        with _config.overridden(self.program.options):
            return self.typed(inputs, traceable(self.trace, self.params, inputs))

    def run(self, examples: Sequence[Any] | None = None, *, is_lenient: bool = False) -> Layers:
        """Lenient, it makes do with the part before a node that no made-up input suits."""
        graphs, reason = list[Function](), None
        failures: list[tuple[Tf2JaxError, Sequence[Any]]] = []
        for inputs in _made_up(self.trace) if examples is None else [examples]:
            try:
                graphs.append(self.typed(inputs))
            except InvalidArgumentError as error:
                if examples is not None:
                    raise
                failures.append((error, inputs))
            except Tf2JaxError as error:
                # No other size will help an op that cannot be traced.
                graphs.append(self._partial(inputs))
                reason = str(error)
            if len(graphs) == 2:
                break
        if not (graphs or is_lenient):
            raise InputError(
                "No made-up input suits the model. Pass examples, as in fn.layers(params, x). The"
                f" first that was tried gave: {failures[0][0]}"
            )
        if not graphs:
            graphs, reason = [self._partial(failures[0][1])], str(failures[0][0])
        first, *others = map(self._find, graphs)
        second = {(x.within, x.anchor): x for layers in others for x in layers}
        found = [_common(x, second.get((x.within, x.anchor))) for x in first]
        return Layers(found, self.params, reason)


def list_layers(
    program: Program,
    params: Mapping[str, Any],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    *,
    is_lenient: bool = False,
) -> Layers:
    trace, examples = min(program.traces, key=lambda x: x.inputs.get("training") is True), None
    if args or kwargs:
        with _config.overridden(program.options):
            trace, examples = program.choose(args, kwargs)
    return Search(program, trace, used_params(trace.closure.variables, params)).run(
        examples, is_lenient=is_lenient
    )
