"""One call of a model, with its inputs and results as flat arrays by name."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from tf2jax import _config
from tf2jax._api import structure
from tf2jax._api.binding import NamedBinding
from tf2jax._api.program import Program
from tf2jax._api.structure import TensorSpec
from tf2jax._api.traces import Trace
from tf2jax._check.report import Kind
from tf2jax._eval.interpreter import Interpreter
from tf2jax._graph.ir import Shape

Arrays = Mapping[str, Any]
Key = tuple[Kind, str]
# A gradient is None where there is none.
Results = dict[Key, Any]


class Runner(Protocol):
    """One of the two sides of a comparison."""

    @property
    def variables(self) -> Arrays:
        """The values that the model's variables start with."""

    @property
    def input_shapes(self) -> Mapping[str, Shape]:
        """What it knows of the inputs' shapes beyond what the signature says."""

    def values(self, inputs: Arrays, variables: Arrays) -> Results:
        """The outputs, and the variables that the call changes."""

    def gradients(self, inputs: Arrays, variables: Arrays, cotangents: Arrays) -> Results:
        """The gradients for the floating-point inputs and the trainable variables."""


def _paths(nest: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    items = structure.children(nest)
    if items is None:
        yield "/".join(path) or "output", nest
    for key, item in (items or {}).items():
        yield from _paths(
            item, (*path, nest._fields[key] if hasattr(nest, "_fields") else str(key))
        )


def _distinct(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for name, leaf in pairs:
        while name in named:
            name += "'"
        named[name] = leaf
    return named


def named_leaves(nest: Any) -> dict[str, Any]:
    return _distinct(_paths(nest, ()))


def input_specs(trace: Trace) -> dict[str, TensorSpec]:
    pairs = (pair for name, nest in trace.inputs.items() for pair in _paths(nest, (name,)))
    return _distinct(pair for pair in pairs if isinstance(pair[1], TensorSpec))


def output_specs(trace: Trace) -> dict[str, TensorSpec]:
    return {k: v for k, v in named_leaves(trace.outputs).items() if isinstance(v, TensorSpec)}


def is_same(a: np.ndarray, b: np.ndarray) -> bool:
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    return bool(np.all(a == b)) if a.dtype == object else a.tobytes() == b.tobytes()


@dataclasses.dataclass(frozen=True)
class Call:
    """A trace of a program, which fixes the layout and the literals of its arguments."""

    program: Program
    trace: Trace
    # To watch the nodes, or to change their results.
    interpreter: Interpreter | None = None

    @staticmethod
    def of(program: Program, args: Any, kwargs: Arrays) -> tuple[Call, dict[str, np.ndarray]]:
        """The call that these arguments make, and its tensors in TensorFlow's dtypes."""
        with _config.overridden(program.options):
            trace, tensors = program.choose(tuple(args), kwargs)
        pairs = zip(input_specs(trace).items(), tensors, strict=True)
        return Call(program, trace), {name: np.asarray(x, spec.dtype) for (name, spec), x in pairs}

    @property
    def has_mixed_precision(self) -> bool:
        with _config.overridden(self.program.options):
            return bool(_config.get_config("mixed_precision"))

    def in_full_precision(self) -> Call:
        options = {**self.program.options, "mixed_precision": False}
        return Call(dataclasses.replace(self.program, options=options), self.trace)

    def run_by(self, interpreter: Interpreter) -> Call:
        return dataclasses.replace(self, interpreter=interpreter)

    def arguments(self, inputs: Arrays) -> tuple[tuple[Any, ...], dict[str, Any]]:
        tensors = iter(inputs[name] for name in input_specs(self.trace))

        def fill(leaf: Any) -> Any:
            return next(tensors) if isinstance(leaf, TensorSpec) else leaf

        bound = {name: structure.map_leaves(fill, nest) for name, nest in self.trace.inputs.items()}
        binding = self.program.binding
        if isinstance(binding, NamedBinding):
            return (bound,), {}
        laid_out = inspect.BoundArguments(binding.signature, bound)
        return laid_out.args, laid_out.kwargs

    def __call__(self, params: Arrays, inputs: Arrays, rng: Any) -> tuple[Arrays, Arrays]:
        args, kwargs = self.arguments(inputs)
        outputs, params = self.program.run(params, args, kwargs, rng, self.interpreter)
        names = named_leaves(self.trace.outputs)
        by_name = dict(zip(names, structure.leaves(outputs), strict=True))
        return {name: by_name[name] for name in output_specs(self.trace)}, params


def has_literal(trace: Trace, keyword: str, value: Any) -> bool:
    """Whether the trace was made for this value of a parameter, or of an item of `**kwargs`."""
    nests = (trace.inputs, *(nest for nest in trace.inputs.values() if isinstance(nest, dict)))
    found = [nest[keyword] for nest in nests if keyword in nest]
    is_plain = isinstance(value, bool | int | float | str | None)
    return is_plain and bool(found) and type(found[0]) is type(value) and found[0] == value


def default_call(program: Program, traces: Sequence[Trace] = ()) -> Call:
    """The first of these traces, or of all, that is not for training if there is one."""
    traces = traces or program.traces
    return Call(program, min(traces, key=lambda trace: has_literal(trace, "training", True)))


def cotangent(like: np.ndarray, salt: int) -> np.ndarray:
    """Recordings rely on these numbers, so they come from NumPy's frozen generator."""
    real, imaginary = np.random.RandomState(salt).standard_normal((2, *like.shape))
    return np.asarray(real + 1j * imaginary if like.dtype.kind == "c" else real).astype(like.dtype)
