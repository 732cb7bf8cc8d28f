"""Making seeded, valid inputs from a model's signature and from what its graph does with them."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax import _config
from tf2jax._api.binding import NamedBinding
from tf2jax._api.structure import TensorSpec
from tf2jax._check import devices
from tf2jax._check.calls import Arrays, Call, input_specs
from tf2jax._check.flow import NONE, Flow, Labels
from tf2jax._check.jax_side import split_numeric
from tf2jax._check.tolerance import is_inexact
from tf2jax._eval.context import Context
from tf2jax._eval.interpreter import Watcher
from tf2jax._formats.dtypes import STRING, dtype_name
from tf2jax._graph.ir import Node, Shape
from tf2jax._passes import example_strings
from tf2jax._values.precision import narrow
from tf2jax._values.resources import Resource
from tf2jax._values.tensors import known
from tf2jax.errors import DynamicShapeError, Tf2JaxError

# Sizes for unknown dimensions, for the first axis and for the others, in the order of trying.
_SIZES = ((3, 8), (1, 8), (2, 32), (1, 1), (1, 96), (1, 224), (1, 16000))
_MOST_ELEMENTS = 1 << 22
_RANKS = (2, 1, 0, 3, 4)

# An integer is still an index after these ops.
_KEEPING_OPS = frozenset(
    """Add AddV2 BroadcastTo Cast ConcatV2 EnsureShape ExpandDims Gather GatherNd GatherV2 Maximum
    Minimum Mul Pack Pad PadV2 PlaceholderWithDefault Reshape ReverseV2 Select SelectV2 Slice
    Snapshot Split SplitV Squeeze StopGradient StridedSlice Sub TensorArrayReadV3
    TensorArrayScatterV3 TensorListFromTensor TensorListGetItem Tile Transpose Unique
    Unpack""".split()  # noqa: SIM905
)


def _axis(table: Any, axis: Any) -> Any:
    return table.shape[np.asarray(known(axis)).item()]


def _number(value: Any) -> Any:
    return np.asarray(known(value)).min()


def _bound_of(node: Node) -> tuple[int, Callable[..., Any]] | None:
    """Which input of a node holds indices, and how to find their bound from all of its inputs."""
    if node.op.startswith("UnsortedSegment"):
        return 1, lambda _, __, count: _number(count)
    if node.op.startswith("Segment"):
        return 1, lambda data, *_: (data.shape[0] + 1) // 2
    if node.op.startswith(("ResourceScatter", "TensorScatter", "SparseSegment", "Scatter")):
        return (0, lambda *xs: _number(xs[2])) if node.op == "ScatterNd" else (1, _first_axis)
    if node.op in ("GatherNd", "ResourceGatherNd"):
        return 1, lambda table, indices: min(table.shape[: indices.shape[-1]])
    table: dict[str, tuple[int, Callable[..., Any]]] = {
        "Gather": (1, _first_axis),
        "GatherV2": (1, lambda table, _, axis: _axis(table, axis)),
        "ResourceGather": (1, lambda table, _: table.shape[node.attrs["batch_dims"]]),
        "OneHot": (0, lambda _, depth, *__: _number(depth)),
        "SparseSoftmaxCrossEntropyWithLogits": (1, lambda logits, _: logits.shape[1]),
        "SparseTensorDenseMatMul": (0, lambda _, __, shape, ___: _number(shape)),
        "SparseToDense": (0, lambda _, shape, *__: _number(shape)),
        "ReverseSequence": (1, lambda x, _: x.shape[node.attrs["seq_dim"]] + 1),
    }
    return table.get(node.op)


def _first_axis(table: Any, *_: Any) -> Any:
    return table.shape[0]


def _readers(call: Call, names: Sequence[str]) -> dict[str, list[Node]]:
    """For each input, the nodes that take it as indices or parse it."""
    found: dict[str, list[Node]] = collections.defaultdict(list)

    def transfer(node: Node, inputs: Sequence[Labels]) -> Labels:
        bound = _bound_of(node)
        position = bound[0] if bound else 0
        if inputs and (bound or example_strings.parses(node)):
            for name in inputs[position]:
                found[str(name)].append(node)
        if node.op not in _KEEPING_OPS:
            return NONE
        if node.op.startswith(("Gather", "Reshape", "Tile", "Slice", "Strided", "Broadcast")):
            return inputs[0]
        return NONE.union(*inputs[node.op.startswith("Select") :])

    Flow(call.trace.closure, [frozenset([name]) for name in names], transfer)
    return found


def _probe(call: Call, params: Arrays, inputs: Arrays, nodes: set[Node]) -> dict[Node, Any]:
    """The bound or the known operands of each node, from tracing as far as the graph allows."""
    seen: dict[Node, Any] = {}

    class Probe(Watcher):
        def run_node(self, ctx: Context, inputs: Sequence[Any]) -> list[Any]:
            if ctx.node in nodes:
                values = [ctx.state.find(x) if isinstance(x, Resource) else x for x in inputs]
                bound = _bound_of(ctx.node)
                with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
                    seen[ctx.node] = int(bound[1](*values)) if bound else list(map(known, values))
                if len(seen) == len(nodes):
                    raise _Done
            return super().run_node(ctx, inputs)

    call = call.run_by(Probe())
    with (
        contextlib.suppress(Tf2JaxError, _Done),
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            trace_shapes(call, params, inputs)
        except (DynamicShapeError, TypeError):
            call(params, inputs, jax.random.key(0))
    return seen


class _Done(Exception):
    """Ends a probe that has seen all that it came for."""


def trace_shapes(call: Call, params: Arrays, inputs: Arrays) -> Arrays:
    """The shapes of the outputs under `jit`; raises what `jit` would."""
    (params, text_params), (inputs, texts) = split_numeric(params), split_numeric(inputs)

    def outputs(params: Arrays, inputs: Arrays) -> Arrays:
        return call({**params, **text_params}, {**inputs, **texts}, jax.random.key(0))[0]

    with _config.overridden({"assume_32_bit_inputs": True}):
        return jax.eval_shape(outputs, params, {k: narrow(x, k) for k, x in inputs.items()})


@dataclasses.dataclass(frozen=True)
class Example:
    inputs: dict[str, np.ndarray]
    # How each input was made.
    notes: dict[str, str]


def describe(array: np.ndarray, how: str) -> str:
    return f"{dtype_name(array.dtype)}{list(array.shape)}, {how}"


def _is_keep_rate(name: str) -> bool:
    """TF1 graphs take the share that dropout keeps as an input, with no shape."""
    return "keep_prob" in name.lower()


def _mask(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Ones, with the last quarter of every second row padded."""
    mask = np.ones(shape, dtype)
    if shape:
        rows = mask[1::2] if len(shape) > 1 else mask
        rows[..., shape[-1] - shape[-1] // 4 :] = 0
    return mask


def _encode_image(pixels: np.ndarray, is_jpeg: bool) -> bytes:
    from tf2jax._check.tensorflow import setup

    return setup.encode_image(pixels, is_jpeg)


@dataclasses.dataclass(frozen=True)
class _Maker:
    rng: np.random.Generator
    is_careful: bool
    words: list[bytes]

    def make(self, name: str, spec: TensorSpec, readers: dict[Node, Any]) -> tuple[np.ndarray, str]:
        shape: Any = spec.shape
        if spec.dtype == STRING:
            encode = _encode_image if devices.has_tensorflow() else None
            return example_strings.make(self.rng, shape, readers, self.words, encode)
        if spec.dtype == bool and shape == () and "mask" not in name.lower():
            return np.asarray(False), "False"
        if spec.dtype == bool or "mask" in name.lower():
            return _mask(shape, spec.dtype), "a mask"
        if not is_inexact(spec.dtype):
            return self._integers(shape, spec.dtype, readers)
        if _is_keep_rate(name):
            return np.ones(shape, spec.dtype), "1, to turn dropout off"
        if self.is_careful or shape == ():
            return self.rng.uniform(0.1, 1, shape).astype(spec.dtype), "uniform in [0.1, 1)"
        real, imaginary = self.rng.standard_normal((2, *shape))
        values = real + 1j * imaginary if spec.dtype.kind == "c" else real
        return values.astype(spec.dtype), "standard normal"

    def _integers(self, shape: Any, dtype: Any, readers: dict[Node, Any]) -> tuple[np.ndarray, str]:
        bounds = [bound for bound in readers.values() if isinstance(bound, int) and bound > 0]
        low, high = (0, min(bounds)) if bounds else (0, 256) if dtype == np.uint8 else (1, 5)
        if self.is_careful and dtype != np.uint8:
            low, high = (0, min(high, 2)) if readers else (1, 2)
        high = min(high, int(jax.numpy.iinfo(dtype).max) + 1)
        values, how = self.rng.integers(low, high, shape), f"integers in [{low}, {high})"
        if any(node.op.startswith("Segment") for node in readers):
            values, how = (
                np.arange(values.size).reshape(shape) * high // values.size,
                f"sorted {how}",
            )
        return np.asarray(values, dtype), how


def _composite_parts(arrays: Arrays) -> dict[str, tuple[np.ndarray, str]]:
    """The parts of ragged and sparse inputs that must agree with the other parts."""
    parts = {}
    for name, array in arrays.items():
        owner, is_ragged, level = name.rpartition("/nested_row_splits/")
        if is_ragged:
            inner = arrays.get(f"{owner}{is_ragged}{int(level) + 1}")
            total = len(arrays[f"{owner}/flat_values"]) if inner is None else len(inner) - 1
            parts[name] = np.linspace(0, total, len(array)).astype(array.dtype), "row splits"
        owner = name.removesuffix("/dense_shape")
        if owner != name and (indices := arrays.get(f"{owner}/indices")) is not None:
            diagonal = np.indices(indices.shape, indices.dtype)[0]
            parts[f"{owner}/indices"] = diagonal, "a diagonal"
            parts[name] = np.full_like(array, len(indices)), "a square"
    return parts


def _layouts(specs: dict[str, TensorSpec]) -> Iterator[dict[str, TensorSpec]]:
    """Each distinct way in which we fill the unknown dimensions and ranks."""
    seen: list[Any] = []
    for (first, other), rank in itertools.product(_SIZES, _RANKS):
        shapes = [
            tuple((other if axis else first) if n is None else n for axis, n in enumerate(dims))
            for dims in ((None,) * rank if s.shape is None else s.shape for s in specs.values())
        ]
        if shapes not in seen and (not seen or sum(map(np.prod, shapes)) <= _MOST_ELEMENTS):
            seen.append(shapes)
            pairs = zip(specs.items(), shapes, strict=True)
            yield {name: TensorSpec(shape, spec.dtype) for (name, spec), shape in pairs}


def candidates(
    call: Call,
    params: Arrays,
    seed: int,
    shapes: Mapping[str, Shape] | None = None,
) -> Iterator[Example]:
    """Inputs to try in turn, the most telling first. `shapes` stand in for unknown ranks."""
    specs, binding = input_specs(call.trace), call.program.binding
    defaults = binding.defaults if isinstance(binding, NamedBinding) else {}
    for name, spec in specs.items():
        if spec.shape is None:
            shape = () if _is_keep_rate(name) else (shapes or {}).get(name)
            specs[name] = TensorSpec(shape, spec.dtype)
    readers = _readers(call, list(specs))
    watched = {
        node
        for name, spec in specs.items()
        for node in readers[name]
        if not is_inexact(spec.dtype) and name not in defaults
    }
    vocabulary = example_strings.vocabulary(call.trace.closure)

    def example(layout: dict[str, TensorSpec], seen: dict[Node, Any], is_careful: bool) -> Example:
        maker = _Maker(np.random.default_rng(seed), is_careful, vocabulary)
        made = {
            name: (np.asarray(defaults[name]), "its default")
            if name in defaults
            else maker.make(name, spec, {node: seen.get(node) for node in readers[name]})
            for name, spec in layout.items()
        }
        made |= _composite_parts({name: array for name, (array, _) in made.items()})
        return Example(
            {name: array for name, (array, _) in made.items()},
            {name: describe(array, f"{how} (seed {seed})") for name, (array, how) in made.items()},
        )

    for layout in _layouts(specs):
        seen = _probe(call, params, example(layout, {}, True).inputs, watched) if watched else {}
        yield example(layout, seen, False)
        yield example(layout, seen, True)
