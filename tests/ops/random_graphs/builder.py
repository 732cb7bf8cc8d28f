"""Growing a graph at random. TensorFlow runs each node as it is added, or refuses it."""

import functools
import math

import jax.numpy as jnp
import numpy as np
import tensorflow as tf

from tests.ops.random_graphs.draws import Draws, RefusedError, need
from tests.ops.random_graphs.graphs import (
    KERNEL_ERRORS,
    Node,
    Tensor,
    definition,
    in_branch,
    is_cast_defined,
    is_inexact,
    leaf,
)
from tests.ops.random_graphs.recipes import RECIPES
from tests.ops.random_graphs.spoiling import can_spoil, is_defined
from tests.ops.sample import cpu_dtypes
from tf2jax._eval.registry import RULES
from tf2jax._values.precision import NARROWER

_SHAPE_OPS = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike")
# These inputs must be known even to the ops that take a traced size.
_ALWAYS_STATIC = ("axis", "strides", "delta")


@functools.cache
def _first_input_dtypes(op):
    arg = definition(op).input_arg[0]
    return cpu_dtypes(op, arg.type_attr) if arg.type_attr else [tf.as_dtype(arg.type)]


def _is_near_overflow(x):
    """Whether a sum of such numbers is finite, infinite or NaN depends on its order."""
    if not is_inexact(x):
        return False
    sizes = np.abs(x.value.astype(np.complex128))
    return np.any(np.isfinite(sizes) & (sizes > float(jnp.finfo(x.dtype).max) / 4))


class Builder(Draws):
    def __init__(self, seed, mode):
        super().__init__(seed)
        self.prefix, self.mode = f"g{seed}_", mode
        # Whether fed values decide some of this graph's shapes.
        self.pads = mode.is_dynamic and (mode.is_traced or self.flip(0.3))
        self.nodes = []
        # What later nodes choose their inputs from.
        self.pool = []
        # The op whose recipe is running.
        self._op = None

    def reached_thresholds(self):
        sizes = {y.value.size for node in self.nodes for y in node.outputs}
        return self.thresholds[bool(self.large) and self.large not in sizes :]

    def _name(self):
        return f"{self.prefix}{len(self.nodes)}"

    def _leaf(self, value, is_constant, role=None):
        value = np.asarray(value)
        if (
            self.mode.cuts_inputs
            and not is_constant
            and value.dtype in NARROWER
            and is_inexact(value)
        ):
            # `jit` rounds a float64 argument, and that must not count as a fault.
            rounded = value.astype(NARROWER[value.dtype]).astype(value.dtype)
            rounded = np.where(np.abs(value) < np.finfo(np.float32).tiny, 0, rounded)
            value = np.where(np.abs(value) < 2**24, rounded, value)
        self.nodes.append(leaf(self._name(), value, is_constant, role))
        return self.nodes[-1].outputs[0]

    def _padded(self, value, role):
        """The value as the first rows of a longer one, whose other rows must not matter."""
        axis = self.choice([0, self.randrange(value.ndim)])
        shape = [self.randint(1, 2) if i == axis else n for i, n in enumerate(value.shape)]
        rest = (
            self.values(shape, value.dtype)
            if role in (None, "index")
            else np.full(shape, -1, value.dtype)
        )
        longer = self._leaf(np.concatenate([value, rest], axis), False, role)
        length = self._leaf(np.int32(value.shape[axis]), False, "size")
        ends = [length if i == axis else self._leaf(np.int32(0), True) for i in range(axis + 1)]
        zeros, ones, end = [0] * len(ends), [1] * len(ends), self.add("Pack", tuple(ends))
        begin, strides = self._leaf(np.int32(zeros), True), self._leaf(np.int32(ones), True)
        return self.add("StridedSlice", longer, begin, end, strides, end_mask=2**axis - 1)

    def leaf(self, value, is_constant=None, role=None):
        is_constant, value = (
            self.flip(0.3) if is_constant is None else is_constant,
            np.asarray(value),
        )
        if self.pads and not is_constant and value.ndim and self.flip(0.4):
            return self._padded(value, role)
        return self._leaf(value, is_constant, role)

    def index_leaf(self, values, is_constant=None):
        """Indices, of which now and then one is wild, or all are a difference of large numbers."""
        values = np.asarray(values)
        if values.size and self.flip(0.15):
            values = self.spoiled(values, "index")
        if values.dtype != np.int64 or values.size > self.max_size or not self.flip(0.2):
            return self.leaf(values, is_constant, "index")
        base = self.values((), np.int64)
        difference = self.add("Sub", self.leaf(values + base), self.leaf(base))
        difference.role = "index"
        return difference

    def indices(self, shape, limit, low=0, dtype=None, is_constant=None):
        need(limit > low or 0 in shape)
        values = self.numpy.integers(low, max(limit, low + 1), shape)
        dtype = dtype or self.choice([np.int32, np.int64])
        return self.index_leaf(values.astype(dtype), is_constant)

    def like(self, x, shape):
        """A tensor of `x`'s dtype: an earlier one, or a new one."""
        earlier = [y for y in self.pool if (y.dtype, y.shape) == (x.dtype, tuple(shape))]
        if earlier and self.flip(0.5):
            return self.choice(earlier)
        return self.leaf(self.values(shape, x.dtype))

    def partner(self, x):
        """A tensor that broadcasts with `x`."""
        if self.flip():
            return self.like(x, x.shape)
        sizes = [self.size() if n == 1 else self.choice([n, n, 1]) for n in x.shape]
        return self.like(x, [self.size(), *sizes][self.randint(0, x.ndim + 1) :])

    def pick(self, op, low=0, high=4, dtypes=None):
        """A first input for `op`, of a rank from `low` to `high`. Mostly it is the last result."""
        dtypes = dtypes or _first_input_dtypes(op)
        if not self.pool or self.flip(0.12):
            self.pool.append(self.leaf(self.values(self.shape(low, high), self.dtype(dtypes))))
            return self.pool[-1]
        x = self.pool[-1] if self.flip(0.6) else self.choice(self.pool)
        self.has_room &= x.value.size <= 4
        if tf.as_dtype(x.dtype) not in dtypes:
            x = self.cast(x, self.dtype(dtypes))
        if not low <= x.ndim <= high:
            x = self.add("Reshape", x, self.factors(x.value.size, self.randint(low, high)))
        return x

    def cast(self, x, dtype, **attrs):
        need(is_cast_defined(x.value, dtype))
        return self.add("Cast", x, DstT=dtype, **attrs)

    def _computed_number(self, number, dtype):
        """A scalar that is known at trace time, by way of some tensor's shape."""
        x = self.choice(self.pool)
        if x.ndim and self.flip(0.8):
            shape, i = self.add("Shape", x, out_type=dtype), self.randrange(x.ndim)
            bounds = (self._leaf(np.int32([n]), True) for n in (i, i + 1, 1))
            size = self.add("StridedSlice", shape, *bounds, shrink_axis_mask=1)
        else:
            size = self.add("Size", x, out_type=dtype)
        if self.flip(0.3):
            op = self.choice(["Mul", "FloorDiv", "FloorMod", "Maximum", "Minimum", "Sub"])
            size = self.add(
                op, size, self.leaf(np.array(self.choice([-2, 2, 3]), dtype.name), True)
            )
        rest = np.array(number - int(size.value), dtype.name)
        return self.add("AddV2", size, self.leaf(rest, True)) if rest else size

    def _traced(self, numbers, role):
        """One of the numbers is fed. All are, if they are the ids of a tensor's rows."""
        if not numbers.ndim or self._op.startswith(("Segment", "SparseSegment", "Dynamic")):
            return self.leaf(numbers, False, role)
        place = self.randrange(numbers.size)
        items = tuple(self._leaf(n, i != place, role) for i, n in enumerate(numbers.flat))
        packed = self.add("Pack", items)
        if numbers.ndim == 1:
            return packed
        return self.add("Reshape", packed, self._leaf(np.int32(numbers.shape), True))

    def static(self, numbers, dtype, may_vary=True):
        """Integers that decide a shape: a constant, or the result of shape arithmetic."""
        numbers, role = np.array(numbers, dtype.name), None
        if may_vary and self._op in RULES and RULES[self._op].on_traced_size:
            role = "index" if self._op.endswith(("Slice", "TopKV2", "Partition")) else "size"
            role = "end" if self._op == "Range" else role
        if role and self.pads and numbers.size and self.flip(0.6):
            return self._traced(numbers, role)
        if numbers.ndim > 1 or not 0 < numbers.size < 9 or not self.pool or self.flip(0.85):
            return self.leaf(numbers, True, role)
        if numbers.ndim == 0:
            return self._computed_number(int(numbers), dtype)
        items = [
            self._computed_number(int(n), dtype) if self.flip(0.4) else self.leaf(n, True)
            for n in numbers
        ]
        if self.flip(0.7):
            return self.add("Pack", tuple(items))
        # A traced element must not hide those beside it.
        mixed = self.add("Pack", (self.leaf(numbers[0], False), *items))
        known = self.add(
            "Slice", mixed, *(self._leaf(np.int32([n]), True) for n in (1, len(items)))
        )
        known.is_static = True
        return known

    def _argument(self, arg, given, index_dtypes):
        if isinstance(given, Tensor | tuple):
            return given
        dtype = tf.as_dtype(arg.type) if arg.type else tf.int64 if self.flip(0.3) else tf.int32
        dtype = dtype if arg.type else index_dtypes.setdefault(arg.type_attr, dtype)
        return self.static(given, dtype, arg.name not in _ALWAYS_STATIC)

    def _append(self, node, is_static):
        need(RECIPES[node.op].is_exact or not any(map(_is_near_overflow, node.inputs)))
        try:
            values = node.values(*(x.value for x in node.inputs))
        except tf.errors.OpError as error:
            raise RefusedError from error
        for port, value in enumerate(values):
            size = math.prod(n or 1 for n in value.shape)
            need(value.ndim <= 5 and (size <= self.max_size or node.is_slow))
            node.outputs.append(Tensor(f"{node.name}:{port}", value, is_static))
        need(values)
        self.nodes.append(node)
        return node.outputs[0]

    def add(self, op, *arguments, **attrs):
        """Add a node and return its first output. Python ints and lists become static tensors."""
        index_dtypes = {}
        pairs = zip(definition(op).input_arg, arguments, strict=True)
        arguments = [self._argument(*pair, index_dtypes) for pair in pairs]
        node = Node(self._name(), op, arguments, attrs, [])
        return self._append(node, op in _SHAPE_OPS or all(x.is_static for x in node.inputs))

    def call(self, label, function, *tensors, is_slow=False):
        """Add a node that calls a Python function of TensorFlow's tensors."""
        node = Node(self._name(), label, list(tensors), {}, [], function, is_slow)
        return self._append(node, False)

    def _failing_inputs(self, node):
        """Inputs on which the node raises, if a few tries find any."""
        inputs = node.inputs
        places = [i for i, x in enumerate(inputs) if can_spoil(x) and x.dtype.kind in "iu"]
        for place in self.choices(places, k=4) if places else ():
            x, values = inputs[place], [x.value for x in inputs]
            values[place] = self.spoiled(x.value, x.role)
            try:
                if is_defined(node, values):
                    node.values(*values)
            except KERNEL_ERRORS:
                inputs[place] = self._leaf(values[place], x.is_static, x.role)
                return inputs
            except tf.errors.OpError:
                pass
        return None

    def _move_into_branch(self):
        """Now and then, let a fed flag say whether the last node runs. If not, it may fail."""
        node = self.nodes.pop()
        failing = self._failing_inputs(node) if self.flip(0.6) else None
        if not failing and self.flip(0.93):
            return self.nodes.append(node)
        flag = self._leaf(failing is None and self.flip(0.7), False)
        self.call(node.op, functools.partial(in_branch, node), *(failing or node.inputs), flag)
        self.nodes[-1].attrs, self.nodes[-1].hides_failure = node.attrs, failing is not None

    def attempt(self, recipe, op):
        """Add `op` by its recipe, or leave the graph as it was."""
        nodes, pool, thresholds = len(self.nodes), len(self.pool), len(self.thresholds)
        self._op, self.has_room = op, bool(self.large)
        try:
            recipe(self, op)
            if self.nodes[-1].function is None and self.flip(0.35):
                self._move_into_branch()
        except RefusedError:
            del self.nodes[nodes:], self.pool[pool:], self.thresholds[thresholds:]
            return False
        self.pool.extend(y for y in self.nodes[-1].outputs[::-1] if y.value.size <= self.max_size)
        return True
