"""Which axes of the host's results change from batch to batch, while the batch size stays.

Shapes are followed through the graph for two imagined batches, with few values and with many. An
axis that differs between the two varies. One real batch supplies ranks, and what cannot be
followed. A mistake here costs compilations or padding, and never changes a result.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from tf2jax._eval.partial_eval import MAX_PARTIAL_SIZE, fits
from tf2jax._eval.registry import InputKind, rule_of
from tf2jax._eval.specialize import result_types
from tf2jax._formats.dtypes import STRING
from tf2jax._graph.ir import Function, Node, Tensor
from tf2jax._graph.types import Kind, Type
from tf2jax._ops.padded.ragged import DENSE_ROWS, SEGMENT_IDS
from tf2jax.errors import Tf2JaxError

_CODE = np.dtype(np.int32)


class Axis(NamedTuple):
    number: int
    # Whether its size is that of the longest row, rather than a number of values.
    is_row_length: bool


class _Batch(NamedTuple):
    values: int
    row_length: int


_FEW, _MANY = _Batch(5, 3), _Batch(100_003, 1009)


class _Imagined(NamedTuple):
    shape: tuple[int, ...]
    # If it is small, and follows from shapes and constants.
    value: np.ndarray | None = None


def _vector(items: Sequence[int]) -> _Imagined:
    return _Imagined((len(items),), np.array(items, np.int64))


@dataclasses.dataclass
class _Call:
    """A node with its real inputs and results, and its inputs in an imagined batch."""

    node: Node
    batch: _Batch
    real: Sequence[Any]
    results: Sequence[Any]
    inputs: Sequence[_Imagined]

    def counterpart(self, size: int) -> int:
        """Of the size of an input's axis, if it is one."""
        for real, imagined in zip(self.real, self.inputs, strict=True):
            if size in (shape := np.shape(real)):
                return imagined.shape[shape.index(size)]
        return size

    def unchanged(self, result: Any) -> _Imagined:
        return _Imagined(tuple(map(self.counterpart, np.shape(result))))

    def values(self, result: Any) -> _Imagined:
        return _Imagined((self.batch.values, *result.shape[1:]))

    def splits(self, result: Any) -> _Imagined:
        is_like_input = any(x.shape == result.shape for x in self.real if _is_splits(x))
        extra = 0 if is_like_input else 1
        return _Imagined((self.counterpart(len(result) - extra) + extra,))

    def dense_shape(self, result: Any) -> _Imagined:
        rows, *rest = result.tolist()
        return _vector([self.counterpart(rows), *[self.batch.row_length] * len(rest)])

    def known(self, position: int) -> Any:
        value = self.inputs[position].value
        return (self.real[position] if value is None else value).tolist()


def _is_splits(x: Any) -> bool:
    is_vector = isinstance(x, np.ndarray) and x.ndim == 1 and x.size and x.dtype.kind == "i"
    return bool(is_vector and x[0] == 0 and (x[1:] >= x[:-1]).all())


def _parsed(call: _Call) -> Iterator[_Imagined]:
    attrs, rest = call.node.attrs, iter(call.results)
    for imagine in (call.values, call.values, call.dense_shape):
        yield from (imagine(next(rest)) for _ in attrs["sparse_types"])
    for shape in attrs["dense_shapes"]:
        dims = [call.batch.row_length if size is None else size for size in shape]
        yield _Imagined((*call.inputs[0].shape, *dims))
        next(rest)
    for imagine in (call.values, call.splits):
        yield from (imagine(next(rest)) for _ in attrs.get("ragged_value_types", ()))


def _dense_shape(call: _Call, partitions: Sequence[int]) -> list[int]:
    kinds = call.node.attrs["row_partition_types"]
    has_count = kinds[0] == b"FIRST_DIM_SIZE"
    rows = call.known(partitions[0]) if has_count else call.inputs[partitions[0]].shape[0] - 1
    natural = [rows, *[call.batch.row_length] * (len(kinds) - has_count)]
    wanted = call.known(0) if call.inputs[0].shape else [-1] * len(natural)
    return [own if size < 0 else size for size, own in zip(wanted, natural, strict=False)]


def _to_tensor(call: _Call) -> list[_Imagined]:
    return [_Imagined((*_dense_shape(call, [3]), *call.inputs[1].shape[1:]))]


def _dense_rows(call: _Call) -> list[_Imagined]:
    return [_Imagined(tuple(_dense_shape(call, [1]))), _Imagined(()), _vector(call.results[2])]


def _sparse_reshape(call: _Call) -> list[_Imagined]:
    new = call.known(2)
    dims = [np.prod(call.known(1)) // -np.prod(new) if size < 0 else size for size in new]
    return [_Imagined((call.inputs[0].shape[0], len(new))), _vector(dims)]


def _filled_rows(call: _Call) -> list[_Imagined]:
    rows = _Imagined((call.known(2)[0],))
    return [*map(call.values, call.results[:2]), rows, _Imagined(call.inputs[1].shape)]


def _unique(call: _Call) -> list[_Imagined]:
    kept, _, *counts = map(call.values, call.results)
    return [kept, _Imagined(call.inputs[0].shape), *counts]


def _selected(call: _Call) -> list[_Imagined]:
    return list(map(call.values, call.results))


def _segments(call: _Call) -> list[_Imagined]:
    """There is mostly one for each example."""
    return [_Imagined(call.results[0].shape)]


_SPECIAL: dict[str, Callable[[_Call], Any]] = {
    **dict.fromkeys(("ParseExample", "ParseExampleV2"), _parsed),
    **dict.fromkeys(("Unique", "UniqueWithCounts"), _unique),
    **dict.fromkeys(("Where", "DynamicPartition", "ListDiff"), _selected),
    **{f"Segment{kind}": _segments for kind in ("Sum", "Prod", "Mean", "Max", "Min")},
    "RaggedTensorToTensor": _to_tensor,
    "SparseReshape": _sparse_reshape,
    "SparseFillEmptyRows": _filled_rows,
    DENSE_ROWS: _dense_rows,
    SEGMENT_IDS: lambda call: [_Imagined(call.inputs[0].shape), _Imagined(())],
}


def _by_looks(call: _Call) -> list[_Imagined]:
    """For an op that JAX cannot trace, whose results may make a sparse or ragged tensor."""
    results, rule = call.results, rule_of(call.node)
    is_open = (rule.on_host or rule.needs_structure) and not rule.fixed_shapes
    if not (is_open and all(x.ndim for x in results)):
        return list(map(call.unchanged, results))
    if len(results) == 3 and results[0].shape == (*results[1].shape, *results[2].shape):
        return [*map(call.values, results[:2]), call.dense_shape(results[2])]
    ends = {
        port: x[-1]
        for port, x in enumerate(results)
        if _is_splits(x) and any(y is not x and len(y) - x[-1] in (0, 1) for y in results)
    }
    if not ends:
        return list(map(call.unchanged, results))
    outer = min(ends, key=lambda port: len(results[port]))
    found = [
        _Imagined((call.batch.values + 1,)) if port in ends else call.values(x)
        for port, x in enumerate(results)
    ]
    found[outer] = call.splits(results[outer])
    return found


def _traced(call: _Call) -> list[_Imagined]:
    """By the op's own rule, with integers for strings."""
    types = []
    for real, (shape, value) in zip(call.real, call.inputs, strict=True):
        dtype = _CODE if real.dtype == STRING else real.dtype
        types.append(
            Type(Kind.DEVICE, dtype, shape, None if value is None else value.astype(dtype))
        )
    dtypes = tuple(_CODE if dtype == STRING else dtype for dtype in call.node.dtypes or ())
    found = result_types(call.node.replace(dtypes=dtypes), types)
    return [_Imagined(x.shape or (), x.value) for x in found]


def _imagine(call: _Call) -> Sequence[_Imagined]:
    node, rule = call.node, rule_of(call.node)
    if node.op in _SPECIAL:
        return list(_SPECIAL[node.op](call))
    if node.callees or not all(isinstance(x, np.ndarray) for x in call.results):
        return list(map(call.unchanged, call.results))
    is_open = any(call.inputs[i].value is None for i in rule.inputs_of(node, InputKind.STATIC))
    is_numeric = all(isinstance(x, np.ndarray) for x in call.real) and not rule.on_host
    if is_numeric and not (rule.parameters.wants_context or rule.is_users or is_open):
        return _traced(call)
    for real, imagined in zip(call.real, call.inputs, strict=True):
        if [np.shape(real)] == [x.shape for x in call.results]:
            return [_Imagined(imagined.shape)]
    return _by_looks(call)


def _settled(imagined: _Imagined, real: Any, batch: _Batch) -> _Imagined:
    if not isinstance(real, np.ndarray) or real.dtype.kind not in "biu":
        return _Imagined(imagined.shape)
    if imagined.shape == () and imagined.value is None and real.dtype.kind == "i":
        # If such a number decides a shape, it is the length of the longest row.
        return _Imagined((), np.asarray(batch.row_length))
    return imagined if fits(imagined.shape, MAX_PARTIAL_SIZE) else _Imagined(imagined.shape)


def _constant(x: Any, batch: _Batch) -> _Imagined:
    return _settled(_Imagined(np.shape(x), x), x, batch)


def _shapes(
    function: Function, real: Mapping[Tensor, Any], extra_rows: Sequence[int | None], batch: _Batch
) -> list[tuple[int, ...]]:
    # What is not found otherwise stays as it is in the real batch.
    found = {tensor: _constant(x, batch) for tensor, x in real.items()}
    for arg, extra in zip(function.args, extra_rows, strict=False):
        if shape := real[arg].shape:
            found[arg] = _Imagined(shape if extra is None else (batch.values + extra, *shape[1:]))
    for node in (node for node in function.nodes if node.inputs and node.dtypes):
        outputs = function.outputs_of(node)
        given, results = ([real[tensor] for tensor in ends] for ends in (node.inputs, outputs))
        call = _Call(node, batch, given, results, [found[tensor] for tensor in node.inputs])
        try:
            imagined = _imagine(call)
        except (Tf2JaxError, LookupError, TypeError, ValueError):  # The sizes do not fit the op.
            imagined = list(map(call.unchanged, results))
        for tensor, x, result in zip(outputs, imagined, results, strict=True):
            found[tensor] = _settled(x, result, batch)
    return [found[tensor].shape for tensor in function.results]


def all_tensors(function: Function) -> list[Tensor]:
    made = (t for node in function.nodes if node.dtypes for t in function.outputs_of(node))
    read = (tensor for node in function.nodes for tensor in node.inputs)
    return list(dict.fromkeys([*function.args, *made, *read, *function.results]))


def varying_axes(
    function: Function, real: Mapping[Tensor, Any], extra_rows: Sequence[int | None]
) -> dict[int, Axis]:
    """By position, the results that have one such axis. `real` has a value for `all_tensors`.

    `extra_rows` is None for an input of fixed shape, 0 for values, and 1 for their row splits.
    """
    with jax.enable_x64(True):
        few, many = (_shapes(function, real, extra_rows, batch) for batch in (_FEW, _MANY))
    found = {}
    for position, (small, large) in enumerate(zip(few, many, strict=True)):
        axes = [axis for axis, (m, n) in enumerate(zip(small, large, strict=False)) if m != n]
        if len(axes) == 1 and len(large) == np.ndim(real[function.results[position]]):
            found[position] = Axis(axes[0], large[axes[0]] < 2 * _MANY.row_length)
    return found
