"""How a sample of the conformance table is written."""

import dataclasses
import zlib
from collections.abc import Callable, Collection

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import backprop
from tensorflow.python.framework import op_def_library, op_def_registry

from tests.ops import kernels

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
    """An input that is a constant of the graph, with this dtype."""

    value: np.ndarray


@dataclasses.dataclass(frozen=True)
class variable:
    """An input that is a variable with this value; its final value is compared too."""

    value: np.ndarray


@dataclasses.dataclass(frozen=True)
class subgraph:
    """An attribute that is a function of scalars of these dtypes."""

    function: Callable
    dtypes: tuple

    def traced(self):
        specs = [tf.TensorSpec((), dtype) for dtype in self.dtypes]
        return tf.function(self.function, autograph=False).get_concrete_function(*specs)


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
    spurious_nans: str | None = None
    raises: bool = False
    tolerance: tuple[float, str] | None = None
    exact: bool = False
    post: Callable | None = None
    x64: bool = False
    except_in: tuple[Collection[tf.DType], str] | None = None
    # From the sample's NodeDefs to the sample in other dtypes, by its (what, old, new) changes.
    retyped: Callable[[list], dict[tuple, "Sample"]] | None = None


_OPTIONS = {field.name for field in dataclasses.fields(Sample)} - {"ops", "function", "args"}


def apply_op(op, **arguments):
    """Build any op, private ones too, and show it to the tape, as TF's `apply_op` does not."""
    result = op_def_library.apply_op(op, **arguments)
    tensors = [x for x in tf.nest.flatten(result) if tf.is_tensor(x)]
    if tensors:
        node = tensors[0].op
        attrs = tuple(x for attr in node.op_def.attr for x in (attr.name, node.get_attr(attr.name)))
        backprop.record_gradient(op, list(node.inputs), attrs, node.outputs)
    return result


def dtype_of(arg):
    return tf.as_dtype(np.asarray(getattr(arg, "value", arg)).dtype)


def graph(ops, function, *args, **options):
    """A sample for `ops` (a name, or several) that is any TensorFlow function of arrays.

    It is repeated with its arguments of one dtype cast to each other one that its ops take there.
    """
    ops = (ops,) if isinstance(ops, str) else tuple(ops)

    def retyped(nodes):
        made, given = {}, set(map(dtype_of, args))
        for node in (node for node in nodes if node.op in ops):
            for taken in _choices(node.op, options):
                for attr, found in kernels.types_of(node).items():
                    made |= {
                        (old, new): None for old in found if old in given for new in taken[attr]
                    }
        return {
            (("arguments", old, new),): graph(
                ops,
                function,
                *(_cast(x, new) if dtype_of(x) == old else x for x in args),
                **options,
            )
            for old, new in made
            if old not in (new, tf.string, tf.bool)
        }

    return Sample(ops, function, args, **options, retyped=retyped)


def sample(op, *inputs, **settings):
    """A sample of one raw op, which the full tier repeats in every dtype of each type attribute.

    `inputs` follow the op's definition. NumPy arrays are arguments, and so are traced under
    `jit`; Python numbers and lists of them, and `const(array)`, are constants of the graph.
    A list input is a list of arrays. A reference input starts at the given value, and its final
    one is compared. Keywords are the op's attributes, or these options:

    grad, vmap, jit: In place of True, the reason why that comparison cannot be made.
    except_in: (dtypes, reason), for dtypes in which the sample makes no sense.
    reference: Where TF has no CPU kernel, an equivalent TF function of the array arguments.
    xla: TF's XLA kernel is the reference, as only it exists, takes these inputs or defines
        the result.
    spurious_nans: Why TF's gradient has NaNs where the derivative is finite. There, ours must be
        the slope of TF's values.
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
    references = [arg.name for arg in definition.input_arg if arg.is_ref]
    if references:
        options.setdefault("grad", "references have none")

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
        named |= {name: _temporary(named[name], name) for name in references}
        attrs = _unset_attrs(definition) | settings
        attrs |= {name: x.traced() for name, x in attrs.items() if isinstance(x, subgraph)}
        result = apply_op(op, name=op.lstrip("_"), **named, **attrs)
        if references:
            return _final_values({name: named[name] for name in references}, result)
        return [] if isinstance(result, tf.Operation) else result

    def with_types(old, new):
        pairs = zip(inputs, definition.input_arg, strict=True)
        cast = [_retyped_input(x, arg, old, new) for x, arg in pairs]
        implied = _implied_attrs(definition)
        attrs = {
            name: [dtype] * len(settings[name]) if isinstance(settings.get(name), list) else dtype
            for name, dtype in new.items()
            if name in settings or name not in implied
        }
        data = {old[name]: dtype for name, dtype in new.items() if name in ("T", "Tin")}
        attrs |= {
            name: subgraph(x.function, tuple(data.get(dtype, dtype) for dtype in x.dtypes))
            for name, x in settings.items()
            if isinstance(x, subgraph)
        }
        return sample(op, *cast, **settings | attrs, **options)

    def retyped(nodes):
        node = next(node for node in nodes if node.op == op)
        old = {name: found[0] for name, found in kernels.types_of(node).items() if found}
        texts = {name for name in _implied_attrs(definition) if old.get(name) == tf.string}
        return {
            tuple((name, old[name], dtype) for name, dtype in new.items()): with_types(old, new)
            for new in kernels.other_types(old, _choices(op, options))
            if not texts & set(new)
        }

    return Sample((op,), function, args, **options, retyped=retyped)


def _choices(op, options):
    return kernels.signatures(op, options.get("xla", False)) or kernels.declared(op)


def _temporary(start, name):
    """A reference variable, which a tf.function can make in no other way."""
    empty = tf.raw_ops.TemporaryVariable(shape=start.shape, dtype=start.dtype, var_name=name)
    return tf.raw_ops.RefIdentity(input=tf.raw_ops.Assign(ref=empty, value=start))


def _final_values(references, result):
    with tf.control_dependencies([result := tf.identity(result)]):
        destroy = tf.raw_ops.DestroyTemporaryVariable
        return [result, *(destroy(ref=ref, var_name=name) for name, ref in references.items())]


def _implied_attrs(definition):
    return {n for a in definition.input_arg for n in (a.type_attr, a.type_list_attr, a.number_attr)}


def _unset_attrs(definition):
    """None for each optional attribute that the inputs do not imply, which gives its default."""
    implied = _implied_attrs(definition)
    return {
        a.name: None
        for a in definition.attr
        if a.HasField("default_value") and a.name not in implied
    }


def _is_argument(leaf):
    return isinstance(leaf, np.ndarray | np.generic | variable)


def _leaves(nest):
    return [x for item in nest for x in _leaves(item)] if isinstance(nest, list | tuple) else [nest]


def _map(function, nest):
    return [_map(function, x) for x in nest] if isinstance(nest, list | tuple) else function(nest)


def cpu_dtypes(op, attr="T"):
    """The numeric dtypes for which `op` has a CPU kernel."""
    return [dtype for dtype in kernels.NUMBERS if (op, attr, dtype) in kernels.cpu_uses(op)]


def _retyped_input(value, arg, old, new):
    if arg.type == tf.resource and not arg.number_attr:
        # A handle does not name the attribute that holds its variable's dtype.
        dtype = next((new[name] for name in ("dtype", "T") if name in new), None)
        is_state = dtype_of(value) == tf.int64 and "T" not in new
        return value if dtype is None or is_state else _cast(value, dtype)
    attr = arg.type_attr or arg.type_list_attr
    if attr not in new:
        return value

    def cast(tensor):
        if not isinstance(tensor, const | np.ndarray | np.generic):
            tensor = const(np.array(tensor, old[attr].as_numpy_dtype))
        return _cast(tensor, new[attr]) if dtype_of(tensor) == old[attr] else tensor

    return list(map(cast, value)) if arg.number_attr or arg.type_list_attr else cast(value)


def _cast(arg, dtype):
    if isinstance(arg, const | variable):
        return type(arg)(cast_array(arg.value, dtype))
    return cast_array(arg, dtype)


def cast_array(array, dtype):
    """The array in another dtype, changed so that it stays varied and keeps away from zero."""
    array = np.asarray(array)
    if array.dtype.names:
        array = array.view(array.dtype[0])
    if array.dtype.kind == "V":
        array = array.astype(np.float32)
    if dtype == tf.bool:
        return np.asarray(array.real > 0)
    if dtype == tf.string:
        return np.vectorize(lambda x: b"%.2g" % x.real, [object])(array)
    if array.dtype.kind == "c" and not dtype.is_complex:
        array = array.real
    if (dtype.is_integer or dtype.is_quantized) and array.dtype.kind == "f":
        array = np.sign(np.nan_to_num(array, nan=7)) * np.ceil(np.fmin(np.abs(array), 30) * 3)
    if dtype.is_unsigned or dtype in (tf.quint8, tf.quint16):
        array = np.abs(array)
    if dtype.is_complex and array.dtype.kind != "c":
        # No standard says what arithmetic does with a complex number that is not finite.
        array = np.nan_to_num(array.astype(np.float32), nan=0.7, posinf=3, neginf=-3)
        array = array + 0.5j * np.roll(array, 1) * (array != 0)
    with np.errstate(over="ignore"):
        return np.asarray(array).astype(dtype.as_numpy_dtype)
