"""A small graph: its nodes as TensorFlow's eager kernels, as a GraphDef, and as text."""

import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_library, op_def_registry

# What kernels raise for bad values. `TruncateMod` takes a division by zero for an internal error.
KERNEL_ERRORS = (tf.errors.InvalidArgumentError, tf.errors.InternalError)


@dataclasses.dataclass(eq=False)
class Tensor:
    """An edge, with the value that TensorFlow gives it."""

    name: str
    value: np.ndarray
    # Known at trace time, so that it may decide a shape.
    is_static: bool
    # Whether it is read as an "index", a "size" or the "end" of a range. That says what other
    # values TensorFlow can be given without running out of memory.
    role: str | None = None

    shape = property(lambda self: self.value.shape)
    ndim = property(lambda self: self.value.ndim)
    dtype = property(lambda self: self.value.dtype)


@dataclasses.dataclass(eq=False)
class Node:
    name: str
    op: str
    # One entry for each input of the op: a tensor, or a tuple of them.
    arguments: list
    attrs: dict
    outputs: list
    # If set, the node calls this function of its inputs, and `op` only says how to judge it.
    function: Callable | None = None
    # Whether it takes too long to be run on other values too.
    is_slow: bool = False
    # Whether it has a branch that is not taken, and would raise.
    hides_failure: bool = False

    @property
    def inputs(self):
        return tf.nest.flatten(self.arguments)

    @property
    def is_leaf(self):
        return self.op in ("Placeholder", "Const")

    def run(self, *inputs):
        """TensorFlow's kernel on these values."""
        tensors = tf.nest.pack_sequence_as(self.arguments, list(map(tf.convert_to_tensor, inputs)))
        if self.function:
            return tf.nest.flatten(self.function(*tensors))
        named = dict(zip(_input_names(self.op), tensors, strict=True))
        return tf.nest.flatten(getattr(tf.raw_ops, self.op)(**named, **self.attrs))

    def values(self, *inputs):
        return [np.asarray(y.numpy()) for y in self.run(*inputs)]


def in_branch(node, *tensors):
    """The node's results if the last tensor is true, and zeros otherwise."""
    return tf.cond(
        tensors[-1],
        lambda: node.run(*tensors[:-1])[: len(node.outputs)],
        lambda: [tf.zeros(y.shape, y.dtype) for y in node.outputs],
    )


def is_inexact(x):
    dtype = tf.as_dtype(x.dtype)
    return dtype.is_floating or dtype.is_complex


def is_cast_defined(value, dtype):
    """C++ leaves it open what integer a float outside of the range becomes."""
    if not (dtype.is_integer and is_inexact(value)):
        return True
    wide = value.astype(np.complex128).real
    return np.all((wide > dtype.min - 1) & (wide < dtype.max))


def leaf(name, value, is_constant, role=None):
    output = Tensor(f"{name}:0", np.asarray(value), is_constant, role)
    return Node(name, "Const" if is_constant else "Placeholder", [], {}, [output])


@functools.cache
def definition(op):
    return op_def_registry.get(op)


@functools.cache
def _input_names(op):
    names = inspect.signature(getattr(tf.raw_ops, op)).parameters
    return list(names)[: len(definition(op).input_arg)]


def ancestors(nodes, last):
    """The nodes that `last` needs, and itself."""
    kept, needed = [], set(last.outputs)
    for node in reversed(nodes):
        if needed.intersection(node.outputs):
            kept.append(node)
            needed.update(node.inputs)
    return kept[::-1]


def without(nodes, dropped):
    """The nodes that do not need `dropped`."""
    kept, missing = [], set()
    for node in nodes:
        if node is dropped or missing.intersection(node.inputs):
            missing.update(node.outputs)
        else:
            kept.append(node)
    return kept


def _as_call(node, library):
    # With shapes left open, TensorFlow raises only when the function runs.
    is_needed = node.op.endswith("ND")
    specs = [
        tf.TensorSpec(x.shape if is_needed and x.is_static else None, x.dtype) for x in node.inputs
    ]
    traced = tf.function(node.run, autograph=False).get_concrete_function(*specs)
    library.function.extend([traced.function_def, *traced.graph.as_graph_def().library.function])
    dtypes = {"Tin": [x.dtype for x in node.inputs], "Tout": [y.dtype for y in node.outputs]}
    return {"f": traced.name.decode(), **dtypes}


def _all_attrs(node):
    if node.is_leaf:
        value = node.outputs[0].value
        detail = {"value": tf.make_tensor_proto(value)} if node.op == "Const" else {}
        return {"dtype": value.dtype, **detail}
    attrs = dict(node.attrs)
    for arg, given in zip(definition(node.op).input_arg, node.arguments, strict=True):
        attrs[arg.type_attr] = (given[0] if arg.number_attr else given).dtype
        attrs[arg.number_attr] = len(given) if arg.number_attr else None
    return attrs


def graph_def(nodes):
    graph = tf.compat.v1.GraphDef(versions={"producer": tf.version.GRAPH_DEF_VERSION})
    for node in nodes:
        op = "PartitionedCall" if node.function else node.op
        proto = graph.node.add(name=node.name, op=op, input=[x.name for x in node.inputs])
        if definition(op) is None:
            continue
        attrs = _as_call(node, graph.library) if node.function else _all_attrs(node)
        for attr in definition(op).attr:
            if attr.name in attrs:
                value = op_def_library.value_to_attr_value(attrs[attr.name], attr.type, attr.name)
                proto.attr[attr.name].CopyFrom(value)
    return graph


def array_text(value):
    text = np.array2string(
        value.astype(np.float32) if value.dtype.kind == "V" else value,
        separator=", ",
        floatmode="unique",
        threshold=1000,
        max_line_width=sys.maxsize,
    )
    return " ".join(text.split())


def _function_text(function):
    inner = getattr(function, "args", None)
    details = [inner[0].op, inner[0].attrs] if inner else getattr(function, "keywords", "")
    return f"{getattr(function, 'func', function).__name__}{details or ''}"


def listing(nodes):
    """The graph as Python, in which `argument` marks what is fed and not a constant."""

    def spelled(x):
        if isinstance(x, tuple):
            return f"[{', '.join(map(spelled, x))}]"
        return x.name.removesuffix(":0").replace(":", "_")

    lines = []
    for node in nodes:
        if node.is_leaf:
            x = node.outputs[0]
            call = f"tf.constant({array_text(x.value)}, tf.{x.dtype.name}, {list(x.shape)})"
            call = call if node.op == "Const" else f"argument({call})"
        elif node.function:
            call = f"{_function_text(node.function)}({', '.join(map(spelled, node.inputs))})"
        else:
            named = zip(_input_names(node.op), map(spelled, node.arguments), strict=True)
            attrs = [(name, repr(value)) for name, value in node.attrs.items()]
            call = f"tf.raw_ops.{node.op}({', '.join(f'{k}={v}' for k, v in [*named, *attrs])})"
        lines.append(f"{', '.join(map(spelled, node.outputs))} = {call}")
    return "\n".join(lines)
