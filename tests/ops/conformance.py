"""Running one sample in TensorFlow and through tf2jax, and comparing the two."""

import contextlib
import dataclasses
import functools
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf

import tf2jax
from tests.compiled import assert_raises_when_compiled
from tests.ops.sample import dtype_of, normal, variable

# The error allowed in an element, as a share of its own size plus the tensor's mean size.
TOLERANCES = {
    "bfloat16": 1.6e-2,
    "float16": 2e-3,
    "float32": 2e-6,
    "complex64": 2e-6,
    "float64": 1e-13,
    "complex128": 1e-13,
}
# A gradient takes about this many times more rounding steps than its value.
GRADIENT_FACTOR = 4


def placed(array):
    return array if array.dtype == object else jnp.asarray(array)


def _stored(array):
    """A quantized array as the integers that it holds."""
    return array.view(array.dtype[0]) if array.dtype.names else array


def is_inexact(dtype):
    return jnp.issubdtype(dtype, jnp.inexact)


def assert_same(got, want, what="value", factor=1.0):
    """Compare flat lists of tensors: shapes, dtypes, and values with NaNs in place."""
    assert len(got) == len(want), f"{what}: {len(got)} results, TF has {len(want)}"
    for index, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        ours, theirs, label = np.asarray(ours), np.asarray(theirs), f"{what} [{index}]"
        assert ours.shape == theirs.shape, f"{label}: shape {ours.shape}, TF has {theirs.shape}"
        allowed = (theirs.dtype, jax.dtypes.canonicalize_dtype(theirs.dtype))
        assert ours.dtype in allowed, f"{label}: dtype {ours.dtype}, TF has {theirs.dtype}"
        if not is_inexact(ours.dtype):
            np.testing.assert_array_equal(ours, theirs, err_msg=label)
            continue
        tolerance = TOLERANCES.get(ours.dtype.name, 0.0) * factor
        wide = np.complex128 if ours.dtype.kind == "c" else np.float64
        with np.errstate(invalid="ignore"):
            ours, theirs = ours.astype(wide), theirs.astype(wide)
        # The largest numbers stand for 'none', and say nothing of the tensor's size.
        sizes = np.abs(theirs[np.abs(theirs) < np.finfo(np.float32).max])
        # One huge element must not excuse errors in all the others.
        typical = min(sizes.mean(), max(4 * np.median(sizes), 1.0)) if sizes.size else 0.0
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance * typical, err_msg=label)


class Case:
    """A sample as a TensorFlow function of arrays that also returns its variables' values."""

    def __init__(self, sample):
        self.sample = sample
        given = [np.asarray(arg) for arg in sample.args if not isinstance(arg, variable)]
        self.arrays = list(map(_stored, given))
        # TF refuses some bad shapes while tracing, unless it does not know them yet.
        hidden = tf.TensorShape(None) if sample.raises else None
        self.specs = [tf.TensorSpec(x.shape, dtype_of(x)) for x in given]
        self.examples = [tf.TensorSpec(None, x.dtype) if sample.raises else x for x in self.specs]
        self.variables = {
            index: tf.Variable(arg.value, name=f"v{index}", shape=hidden)
            for index, arg in enumerate(sample.args)
            if isinstance(arg, variable)
        }
        self.factor = 0.0 if sample.exact else sample.tolerance[0] if sample.tolerance else 1.0
        self.label = " ".join([*sample.ops[:1], *(f"{a.dtype}{list(a.shape)}" for a in given)])
        function = tf.function(lambda *xs: self.call(sample.function, xs), autograph=False)
        self.traced = function.get_concrete_function(*self.examples)

    def _trace(self, function, xla):
        function = tf.function(function, autograph=False, jit_compile=xla)
        return function.get_concrete_function(*self.specs)

    def call(self, function, tensors):
        feed = iter(tensors)
        args = [
            self.variables[i] if i in self.variables else next(feed)
            for i in range(len(self.sample.args))
        ]
        outputs = function(*args)
        if self.sample.post:
            outputs = self.sample.post(
                *(outputs if isinstance(outputs, list | tuple) else [outputs])
            )
        finals = [v.read_value() for v in self.variables.values()]
        return [tf.convert_to_tensor(x) for x in tf.nest.flatten(outputs) + finals]

    def reset(self):
        for index, live in self.variables.items():
            live.assign(self.sample.args[index].value)

    @functools.cached_property
    def converted(self):
        self.reset()
        return tf2jax.convert(self.traced, *self.examples)

    def ours(self, *arrays):
        fn, params = self.converted
        return fn(params, *arrays, rng=jax.random.key(0))[0]

    @functools.cached_property
    def oracle(self):
        """The function that gives TensorFlow's values."""
        function, xla = self.sample.reference or self.sample.function, self.sample.xla
        if function is self.sample.function and not (xla or self.sample.raises):
            return self.traced
        return self._trace(lambda *tensors: self.call(function, tensors), xla)

    def _in_tf(self, traced, arrays):
        self.reset()
        pairs = zip(arrays, self.specs, strict=True)
        results = traced(*(tf.constant(x, spec.dtype) for x, spec in pairs))
        return [np.asarray(x.numpy(), object if x.dtype == tf.string else None) for x in results]

    @functools.cached_property
    def tf_values(self):
        return list(map(_stored, self._in_tf(self.oracle, self.arrays)))

    def tf_gradients(self):
        """TF's gradients by argument position, or None where it has none."""
        function = self.sample.reference or self.sample.function
        positions = []

        def gradients(*tensors):
            sources = {
                i: x for i, x in enumerate(tensors) if x.dtype.is_floating or x.dtype.is_complex
            }
            with tf.GradientTape() as tape:
                tape.watch(list(sources.values()))
                outputs = self.call(function, tensors)
            pairs = [(y, c) for y, c in zip(outputs, self.cotangents, strict=True) if c is not None]
            found = tape.gradient(
                [y for y, _ in pairs], sources, [tf.constant(c) for _, c in pairs]
            )
            positions[:] = [i for i in sources if found[i] is not None]
            return [tf.convert_to_tensor(found[i]) for i in positions]

        try:
            values = self._in_tf(self._trace(gradients, self.sample.xla), self.arrays)
        except LookupError as error:
            if "gradient" not in str(error).lower():
                raise
            return {}
        return dict(zip(positions, values, strict=True))

    def tf_slope(self, position, index, step=2.0**-10):
        """The gradient of one element, by a central difference."""

        def moved_by(change):
            arrays = list(map(np.array, self.arrays))
            arrays[position][index] += change
            return self._in_tf(self.oracle, arrays)

        with np.errstate(invalid="ignore"):
            changes = [
                c * np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, a - b)
                for a, b, c in zip(moved_by(step), moved_by(-step), self.cotangents, strict=True)
                if c is not None
            ]
        return sum(map(np.sum, changes)) / (2 * step)

    def choose_cotangents(self, outputs):
        def cotangent(y):
            noise = normal(*y.shape, seed=7) + (
                1j * normal(*y.shape, seed=8) if y.dtype.kind == "c" else 0
            )
            return np.asarray(noise).astype(y.dtype) if is_inexact(y.dtype) else None

        self.cotangents = [cotangent(y) for y in outputs]

    def our_gradients(self, arrays, positions):
        def inexact_outputs(*chosen):
            given = dict(zip(positions, chosen, strict=True))
            outputs = self.ours(*(given.get(i, x) for i, x in enumerate(arrays)))
            return [y for y, c in zip(outputs, self.cotangents, strict=True) if c is not None]

        outputs, pull_back = jax.vjp(inexact_outputs, *(arrays[i] for i in positions))
        cotangents = [c for c in self.cotangents if c is not None]
        # TF's gradient of a complex function is the conjugate of JAX's.
        conjugates = [jnp.conj(c).astype(y.dtype) for c, y in zip(cotangents, outputs, strict=True)]
        return [jnp.conj(gradient) for gradient in pull_back(conjugates)]


def _second_example(array):
    """Other values of the same kind: a real tensor a little smaller, anything else the same."""
    return np.asarray(array * 0.75).astype(array.dtype) if is_inexact(array.dtype) else array


def _mended(case, position, ours, theirs):
    """TF's gradient, with the slope of TF's own values for each NaN that we do not have."""
    mended = np.array(theirs)
    for index in map(tuple, np.argwhere(np.isnan(theirs) & ~np.isnan(ours))):
        mended[index] = case.tf_slope(position, index)
    return mended


def _op_by_op():
    return tf2jax.override_config("optimize", False)


def _check_error(case):
    with pytest.raises((tf.errors.OpError, ValueError)):
        assert Case(dataclasses.replace(case.sample, xla=False)).tf_values
    with pytest.raises(tf2jax.Tf2JaxError):
        case.ours(*case.arrays)
    with pytest.raises(tf2jax.Tf2JaxError), _op_by_op():
        case.ours(*map(placed, case.arrays))
    if case.sample.jit is True:
        assert_raises_when_compiled(jax.jit(case.ours), *case.arrays)


def _check_plain(case):
    # A compiled call is as under `jit`, if the sample can be traced.
    with _op_by_op() if case.sample.jit is True else contextlib.nullcontext():
        got = case.ours(*case.arrays)
    assert_same(got, case.tf_values, f"{case.label} called plainly", case.factor)


def _check_transformed(case):
    sample, arrays = case.sample, case.arrays
    want = case.tf_values
    case.choose_cotangents(want)
    has_gradient = sample.grad is True and any(c is not None for c in case.cotangents)
    gradients = (
        case.tf_gradients() if has_gradient and any(is_inexact(x.dtype) for x in arrays) else {}
    )
    is_mapped = sample.vmap is True and sample.jit is True and bool(arrays)
    batch = [np.stack([x, _second_example(x)]) for x in arrays]

    # One program does it all, because compiling takes most of the time.
    def everything(arrays, batch):
        results = {"values": case.ours(*arrays)}
        if gradients:
            results["gradients"] = case.our_gradients(arrays, list(gradients))
        if is_mapped:
            results["mapped"] = jax.vmap(case.ours)(*batch)
        return results

    run = jax.jit(everything) if sample.jit is True else everything
    got = run(list(map(placed, arrays)), batch)
    assert_same(got["values"], want, f"{case.label} under jit", case.factor)
    if gradients:
        factor = max(case.factor, 1.0) * GRADIENT_FACTOR
        for ours, (position, theirs) in zip(got["gradients"], gradients.items(), strict=True):
            if sample.spurious_nans:
                ours, theirs = np.asarray(ours), _mended(case, position, ours, theirs)
            assert_same([ours], [theirs], f"{case.label} gradient of argument {position}", factor)
    if is_mapped:
        second = run([jnp.asarray(x[1, ...]) for x in batch], batch)["values"]
        looped = [np.stack(pair) for pair in zip(got["values"], second, strict=True)]
        assert_same(got["mapped"], looped, f"{case.label} under vmap", case.factor)


def needs_x64(sample):
    dtypes = [np.asarray(getattr(arg, "value", arg)).dtype for arg in sample.args]
    return sample.x64 or any(dtype in (np.float64, np.complex128) for dtype in dtypes)


@contextlib.contextmanager
def settings():
    with warnings.catch_warnings(), tf2jax.override_config("assume_32_bit_inputs", True):
        warnings.simplefilter("error", UserWarning)
        # Another worker may be writing the entry, and then JAX compiles the program itself.
        warnings.filterwarnings("ignore", "Error reading persistent compilation cache")
        yield


def check(sample):
    """Fail unless tf2jax agrees with TensorFlow on the sample."""
    with settings(), jax.enable_x64(needs_x64(sample)):
        case = Case(sample)
        used = {node.op for _, node in case.converted[0].fn.traces[0].closure.function.walk()}
        assert used >= set(sample.ops), f"the sample's graph has no {set(sample.ops) - used}"
        if sample.raises:
            return _check_error(case)
        _check_plain(case)
        _check_transformed(case)


def check_values(sample):
    """The cheap part of `check`, for property tests: values and gradients under `jit`."""
    check(dataclasses.replace(sample, vmap="covered by the table"))
