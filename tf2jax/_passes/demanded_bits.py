"""How much of a 64-bit input a function depends on.

With x64 off, `jit` cuts such an argument to 32 bits before we see it. That does no harm to an index
or a mask, and it changes a timestamp or a hashed id. So each tensor's uses are followed backwards.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tf2jax._eval.registry import RULES, has_effect
from tf2jax._formats.dtypes import STRING, VARIANT
from tf2jax._formats.op_defs import op_def
from tf2jax._graph.ir import CUSTOM_GRADIENT, Function, Node, Tensor
from tf2jax._graph.stack import stack_guard
from tf2jax._passes.cuts import downstream
from tf2jax._passes.inline import inline_calls
from tf2jax._values.precision import LARGEST_EXACT_FLOAT32, is_64_bit, kind_of


class Need(enum.IntEnum):
    NOTHING = enum.auto()
    # It is narrowed, so no value of its high bits could matter.
    NARROWED = enum.auto()
    # It ends up as an index, a label or a test for padding, so it is taken to fit.
    LOW_BITS = enum.auto()
    # It is compared with a position. A number that was cut is very unlikely to be small.
    SMALL = enum.auto()
    # It becomes a float beside other data: a mask if it is 0 or ±1, and a quantity otherwise.
    MASK = enum.auto()
    ALL_BITS = enum.auto()


class Use(NamedTuple):
    need: Need
    # The node that has this need, or None for an output of the function.
    node: Node | None = None


UNUSED, RETURNED = Use(Need.NOTHING), Use(Need.ALL_BITS)


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Beside the rules that move data: the low bits of these results follow from the inputs' low bits.
_WRAPPING = _names(
    """Add AddN AddV2 BitwiseAnd BitwiseOr BitwiseXor Cumsum EnsureShape Identity IdentityN Mul Neg
    PlaceholderWithDefault Snapshot StopGradient Sub Sum TensorListFromTensor
    TensorListGather TensorListGetItem TensorListSetItem TensorListStack"""
)
_ARITHMETIC = _names("Add AddN AddV2 Cumsum Mul Sub Sum")
_BITWISE = _names("BitwiseAnd BitwiseOr BitwiseXor")
_COMBINING = _BITWISE | _names("Add AddV2 Mul Sub")
_SHAPE_ONLY = _names("Assert OnesLike Print PrintV2 Rank Shape ShapeN Size ZerosLike")
_EQUALITY, _ORDER = _names("Equal NotEqual"), _names("Greater GreaterEqual Less LessEqual")
_POSITIONS = _names("ArgMax ArgMin Shape Size")
# TensorFlow's definitions give indices and sizes these types.
_INDEX_TYPES = _names(
    """Index TI Taxis Tidx Tindex Tindices Tk Tlabels Tlen Tmultiples Tnumsegments Tpaddings Tperm
    Tsegmentids Tshape Tsplits index_type"""
)


def _greatest(uses: Sequence[Use]) -> Use:
    return max(uses, key=lambda use: use.need, default=UNUSED)


def _index_inputs(node: Node) -> list[bool]:
    definition = op_def(node.op)
    if definition is None or node.groups is None or node.op == "Range":
        return [False] * len(node.inputs)
    if node.op == "InvertPermutation":
        return [True]
    return [
        arg.type_attr in _INDEX_TYPES or arg.name.endswith(("indices", "targets"))
        for arg, length in zip(definition.input_arg, node.groups, strict=True)
        for _ in range(1 if length is None else length)
    ]


def _of_sparse_indices(node: Node, after: Sequence[Use]) -> list[Use]:
    """The uses of the indices that a sparse op hands on. A column may be a hashed id."""
    definition = op_def(node.op)
    if definition is None or not node.op.startswith("Sparse"):
        return []
    parts = [arg.name.endswith("indices") for arg in definition.output_arg[:1]]
    return list(after[: node.attrs.get("num_split", 1)]) if any(parts) else []


def _is_users(node: Node) -> bool:
    return node.op in RULES and RULES[node.op].is_users


def _wraps(node: Node) -> bool:
    return node.op in _WRAPPING or (node.op in RULES and RULES[node.op].moves_data)


class _Analysis:
    def __init__(self, function: Function) -> None:
        self.function = inline_calls(function)
        self.nodes = {node.name: node for node in self.function.nodes}
        self.varying = downstream(self.function.nodes, set(self.function.args))

    def _origin(self, tensor: Tensor) -> Node | None:
        """The node that made a tensor's values, before they were moved or cast."""
        node = self.nodes.get(tensor.node)
        while node and node.op in ("Cast", "ExpandDims", "Identity", "Reshape", "Squeeze"):
            node = self.nodes.get(node.inputs[0].node)
        return node

    def _size(self, tensor: Tensor) -> float | None:
        """The largest element of a constant, or 0 for a position. None if it could be anything."""
        if (origin := self._origin(tensor)) is None:
            return None
        if origin.op == "Const" and origin.attrs["value"].dtype != STRING:
            return np.abs(origin.attrs["value"].astype(np.complex128)).max(initial=0)
        if origin.op == "Range":
            sizes = map(self._size, origin.inputs[::2])
            return 0 if all(n is not None and n <= LARGEST_EXACT_FLOAT32 for n in sizes) else None
        return 0 if origin.op in _POSITIONS else None

    def _compared(self, node: Node, other: Tensor) -> Need:
        size, is_ordered = self._size(other), node.op in _ORDER
        is_modest = size is not None and size <= (1 if is_ordered else LARGEST_EXACT_FLOAT32)
        if not is_modest:
            return Need.ALL_BITS
        return Need.SMALL if is_ordered or kind_of(node.attrs["T"]) != "i" else Need.LOW_BITS

    def _combined(self, node: Node, other: Tensor) -> Need:
        """What an operand needs, as a small result does not show that it is small: `t - start`."""
        if (size := self._size(other)) is not None:
            return Need.NOTHING if size < 2**31 else Need.ALL_BITS
        if node.op in _BITWISE:
            return Need.ALL_BITS
        is_constant = other.node in self.nodes and other.node not in self.varying
        origins = filter(None, map(self._origin, node.inputs))
        may_cancel = node.op == "Sub" or any(origin.op == "Neg" for origin in origins)
        return Need.SMALL if is_constant or may_cancel else Need.NOTHING

    def _cast(self, node: Node, after: Use, meets_data: bool) -> Use:
        source, target = kind_of(node.attrs["SrcT"]), node.attrs["DstT"]
        if kind_of(target) == source or {source, kind_of(target)} == {"f", "c"}:
            is_rounded_alike = source == "i" or not node.attrs.get("Truncate")
            narrowed = Use(Need.NARROWED if is_rounded_alike else Need.ALL_BITS, node)
            return after if is_64_bit(target) else narrowed
        if source == "i" and kind_of(target) == "b":
            return Use(Need.LOW_BITS, node)
        # Keras takes ids and labels through float32.
        is_index = source == "f" and kind_of(target) == "i" and after.need == Need.LOW_BITS
        if is_index or (source == "i" and after.need == Need.SMALL):
            return Use(Need.SMALL, node)
        return Use(Need.MASK if source == "i" and meets_data else Need.ALL_BITS, node)

    def _through_functions(self, node: Node, after: list[Use]) -> list[Use] | None:
        functions = node.callees
        if "body" in node.attrs and "cond" in node.attrs and len(functions) == 2:
            body, tested = _Analysis(node.attrs["body"]), uses(node.attrs["cond"], [RETURNED])
            found = list(map(_greatest, zip(after, tested, strict=True)))
            while True:
                more = list(map(_greatest, zip(found, body.uses(found), strict=True)))
                if more == found:
                    return found
                found = more
        if functions and node.op.endswith(("If", "Case")):
            branches = zip(*(uses(branch, after) for branch in functions), strict=True)
            return [Use(Need.ALL_BITS, node), *map(_greatest, branches)]
        return None

    def _of_inputs(self, node: Node, after: list[Use], meets_data: bool) -> list[Use]:
        count, greatest, whole = len(node.inputs), _greatest(after), Use(Need.ALL_BITS, node)
        if _is_users(node):
            return [whole] * count
        if node.op in _SHAPE_ONLY or (greatest == UNUSED and not _changes_state(node)):
            return [UNUSED] * count
        if node.op == "IdentityN":
            return after
        if node.op == CUSTOM_GRADIENT:
            return [*after, *[UNUSED] * (count - len(after))]
        if node.op == "Cast":
            return [self._cast(node, greatest, meets_data)]
        if node.op == "Unique":
            # Which elements are equal depends on all bits, unless the elements are indices.
            is_index = after[0].need == Need.LOW_BITS and kind_of(node.attrs["T"]) == "i"
            return [after[0] if is_index else whole]
        if node.op in _EQUALITY | _ORDER:
            return [Use(self._compared(node, other), node) for other in node.inputs[::-1]]
        if (found := self._through_functions(node, after)) is not None:
            return found
        dtype = next(iter(node.dtypes or ()), STRING)
        # Rounding before a sum of floats is not the same as rounding after it.
        is_exact = kind_of(dtype) == "i" or node.op not in _ARITHMETIC
        keeps_dtype = is_64_bit(dtype) or dtype in (VARIANT, node.attrs.get("T", VARIANT))
        data = greatest if _wraps(node) and is_exact and keeps_dtype else whole
        if node.op in _COMBINING and data.need > Need.NARROWED:
            needs = (self._combined(node, other) for other in node.inputs[::-1])
            return [_greatest([data, Use(need, node)]) for need in needs]
        index = _greatest([Use(Need.LOW_BITS, node), *_of_sparse_indices(node, after)])
        return [index if is_it else data for is_it in _index_inputs(node)]

    def uses(self, of_results: Sequence[Use]) -> list[Use]:
        found: dict[Tensor, Use] = {}
        # The tensors that reach a result without meeting any other that varies.
        alone = set(self.function.results)
        for tensor, use in zip(self.function.results, of_results, strict=True):
            found[tensor] = _greatest([found.get(tensor, UNUSED), use])
        for node in reversed(self.function.nodes):
            count = len(node.inputs) if node.dtypes is None else len(node.dtypes)
            outputs = [Tensor(node.name, port) for port in range(max(count, 1))]
            after = [found.get(tensor, UNUSED) for tensor in outputs]
            if node.dtypes is None and node.op != "IdentityN":
                after = [RETURNED]
            is_alone = not alone.isdisjoint(outputs)
            varying = {t for t in node.inputs if t.node in self.varying or t.node not in self.nodes}
            if is_alone and (len(varying) == 1 or _wraps(node) > (node.op in _ARITHMETIC)):
                alone |= varying
            for tensor, use in zip(
                node.inputs, self._of_inputs(node, after, not is_alone), strict=False
            ):
                found[tensor] = _greatest([found.get(tensor, UNUSED), use])
        return [found.get(arg, UNUSED) for arg in self.function.args]


def _changes_state(node: Node) -> bool:
    """Whether it does more than raise. What only feeds an assertion gives no wrong number."""
    inner = (other for callee in node.callees for _, other in callee.walk())
    leaves = (each for each in (node, *inner) if not each.callees)
    return any(has_effect(each) and each.op not in _SHAPE_ONLY for each in leaves)


def uses(function: Function, of_results: Sequence[Use] | None = None) -> list[Use]:
    """For each argument, its most demanding use. By default all bits of the results count."""
    with stack_guard():
        return _Analysis(function).uses(of_results or [RETURNED] * len(function.results))
