"""How a sample of the conformance table is written."""

import dataclasses
import zlib
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import backprop
from tensorflow.python.framework import kernels, op_def_library, op_def_registry

NAN, INF = float("nan"), float("inf")


def _random(*seed):
    return np.random.default_rng(zlib.crc32(repr(seed).encode()))


def normal(*shape, seed=0):
    return np.asarray(_random(shape, seed).standard_normal(shape), np.float32)


def uniform(*shape, low=0.0, high=1.0, seed=0):
    return np.asarray(_random(shape, seed).uniform(low, high, shape), np.float32)


def integers(*shape, low=0, high=10, seed=0, dtype=np.int32):
    return np.asarray(_random(shape, seed).integers(low, high, shape), dtype)


def complex_normal(*shape, seed=0):
    return np.asarray(normal(*shape, seed=seed) + 1j * normal(*shape, seed=~seed), np.complex64)


def f32(values):
    return np.array(values, np.float32)


def i32(values):
    return np.array(values, np.int32)


def i64(values):
    return np.array(values, np.int64)


@dataclasses.dataclass(frozen=True)
class const:
    """An input that is a constant of the graph, and that `every_dtype` casts."""

    value: np.ndarray


@dataclasses.dataclass(frozen=True)
class variable:
    """An input that is a variable with this value; its final value is compared too."""

    value: np.ndarray


@dataclasses.dataclass(frozen=True)
class Sample:
    """A TensorFlow function and its arguments, and how to compare it. See `sample`."""

    ops: tuple[str, ...]
    function: Callable
    args: tuple
    grad: bool | str = True
    vmap: bool | str = True
    jit: bool | str = True
    reference: Callable | None = None
    xla: bool = False
    either_engine: bool = False
    raises: bool = False
    tolerance: tuple[float, str] | None = None
    exact: bool = False
    post: Callable | None = None
    x64: bool = False
    variants: Callable[[], list["Sample"]] = list


_OPTIONS = {field.name for field in dataclasses.fields(Sample)} - {"ops", "function", "args"}
_TESTED_DTYPES = (
    *(tf.bool, tf.int8, tf.int16, tf.int32, tf.int64, tf.uint8, tf.uint16, tf.uint32, tf.uint64),
    *(tf.float16, tf.bfloat16, tf.float32, tf.float64, tf.complex64, tf.complex128),
)


def apply_op(op, **arguments):
    """Build any op, private ones too, and show it to the tape, as TF's `apply_op` does not."""
    result = op_def_library.apply_op(op, **arguments)
    tensors = [x for x in tf.nest.flatten(result) if tf.is_tensor(x)]
    if tensors:
        node = tensors[0].op
        attrs = tuple(x for attr in node.op_def.attr for x in (attr.name, node.get_attr(attr.name)))
        backprop.record_gradient(op, list(node.inputs), attrs, node.outputs)
    return result


def graph(ops, function, *args, **options):
    """A sample for `ops` (a name, or several) that is any TensorFlow function of arrays."""
    return Sample((ops,) if isinstance(ops, str) else tuple(ops), function, args, **options)


def sample(op, *inputs, every_dtype=False, **settings):
    """A sample of one raw op.

    `inputs` follow the op's definition. NumPy arrays are arguments, and so are traced under
    `jit`; Python numbers and lists of them, and `const(array)`, are constants of the graph.
    A list input is a list of arrays. Keywords are the op's attributes, or these options:

    every_dtype: Repeat the sample in each dtype that the CPU kernel takes for `T` (True), for
        another type attribute (its name), or in the given dtypes (a list).
    grad, vmap, jit: In place of True, the reason why that comparison cannot be made.
    reference: Where TF has no CPU kernel, an equivalent TF function of the array arguments.
    xla: TF's XLA kernel is the reference, as only it exists or takes these inputs.
    either_engine: TF's CPU and XLA kernels disagree here, so either is right.
    raises: TF's CPU kernel raises, and so must we, under `jit` too.
    tolerance: (factor, reason), to widen the dtype's tolerance.
    exact: Floats must be equal too.
    post: A TF function of the op's outputs, for results that are unique only up to a choice.
    x64: Run with JAX's x64 mode on. Samples with float64 arguments always do.
    """
    options = {name: settings.pop(name) for name in list(settings) if name in _OPTIONS}
    definition = op_def_registry.get(op)
    names = [arg.name for arg in definition.input_arg]
    assert len(names) == len(inputs), f"{op} takes {names}"
    args = tuple(leaf for leaf in _leaves(inputs) if _is_argument(leaf))

    def function(*tensors):
        feed = iter(tensors)

        def fill(leaf):
            if isinstance(leaf, const):
                return tf.constant(leaf.value)
            if not _is_argument(leaf):
                return leaf
            tensor = next(feed)
            return tensor.handle if isinstance(leaf, variable) else tensor

        named = dict(zip(names, _map(fill, inputs), strict=True))
        attrs = _unset_attrs(definition) | settings
        result = apply_op(op, name=op.lstrip("_"), **named, **attrs)
        return [] if isinstance(result, tf.Operation) else result

    def variants():
        attr = every_dtype if isinstance(every_dtype, str) else _main_type_attr(definition)
        dtypes = every_dtype if isinstance(every_dtype, list) else cpu_dtypes(op, attr)
        typed = [attr in (arg.type_attr, arg.type_list_attr) for arg in definition.input_arg]
        made = []
        for dtype in map(tf.as_dtype, dtypes):
            cast = [
                _cast_input(x, dtype, is_typed) for x, is_typed in zip(inputs, typed, strict=True)
            ]
            attrs = settings | ({attr: dtype} if attr in settings else {})
            made.append(sample(op, *cast, **attrs, **options | {"x64": _is_wide(dtype)}))
        return made

    return Sample((op,), function, args, **options, variants=variants if every_dtype else list)


def _unset_attrs(definition):
    """None for each optional attribute that the inputs do not imply, which gives its default."""
    implied = {
        n for a in definition.input_arg for n in (a.type_attr, a.type_list_attr, a.number_attr)
    }
    return {
        a.name: None
        for a in definition.attr
        if a.HasField("default_value") and a.name not in implied
    }


def _is_wide(dtype):
    return dtype in (tf.int64, tf.uint64, tf.float64, tf.complex128)


def _is_argument(leaf):
    return isinstance(leaf, np.ndarray | np.generic | variable)


def _leaves(nest):
    return [x for item in nest for x in _leaves(item)] if isinstance(nest, list | tuple) else [nest]


def _map(function, nest):
    return [_map(function, x) for x in nest] if isinstance(nest, list | tuple) else function(nest)


def _main_type_attr(definition):
    names = [attr.name for attr in definition.attr if attr.type == "type"]
    return "T" if "T" in names else names[0]


def cpu_dtypes(op, attr="T"):
    """The numeric dtypes for which `op` has a CPU kernel."""
    declared = next(a for a in op_def_registry.get(op).attr if a.name == attr)
    allowed = set(declared.allowed_values.list.type) or {d.as_datatype_enum for d in _TESTED_DTYPES}
    registered = set()
    for kernel in kernels.get_registered_kernels_for_op(op).kernel:
        if kernel.device_type == "CPU" and not kernel.label:
            limits = [c.allowed_values.list.type for c in kernel.constraint if c.name == attr]
            registered |= set(limits[0]) if limits else allowed
    assert registered, f"{op} has no CPU kernel; list its dtypes"
    return [d for d in _TESTED_DTYPES if d.as_datatype_enum in allowed & registered]


def _cast_input(value, dtype, is_typed):
    def cast(leaf):
        if isinstance(leaf, variable):
            return variable(cast_array(leaf.value, dtype))
        if is_typed and isinstance(leaf, const):
            return const(cast_array(leaf.value, dtype))
        return cast_array(leaf, dtype) if is_typed and _is_argument(leaf) else leaf

    return _map(cast, value)


def cast_array(array, dtype):
    """The array in another dtype, changed so that it stays varied and keeps away from zero."""
    array = np.asarray(array)
    if dtype == tf.bool:
        return np.asarray(array.real > 0)
    if array.dtype.kind == "c" and not dtype.is_complex:
        array = array.real
    if dtype.is_integer and array.dtype.kind == "f":
        array = np.sign(array) * np.ceil(np.abs(np.nan_to_num(array)).clip(0, 30) * 3)
    if dtype.is_unsigned:
        array = np.abs(array)
    if dtype.is_complex and array.dtype.kind != "c":
        array = array + 0.5j * np.roll(array, 1)
    return np.asarray(array).astype(dtype.as_numpy_dtype)
