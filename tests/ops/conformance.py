"""Running one sample in TensorFlow and through tf2jax, and comparing the two."""

import contextlib
import dataclasses
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf

import tf2jax
from tests.compiled import assert_raises_when_compiled
from tests.ops.sample import normal, variable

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


def _placed(array):
    return array if array.dtype == object else jnp.asarray(array)


def _is_inexact(dtype):
    return jnp.issubdtype(dtype, jnp.inexact)


def assert_same(got, want, what="value", factor=1.0):
    """Compare flat lists of tensors: shapes, dtypes, and values with NaNs in place."""
    assert len(got) == len(want), f"{what}: {len(got)} results, TF has {len(want)}"
    for index, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        ours, theirs, label = np.asarray(ours), np.asarray(theirs), f"{what} [{index}]"
        if theirs.dtype.names:
            theirs = theirs.view(theirs.dtype[0])
        assert ours.shape == theirs.shape, f"{label}: shape {ours.shape}, TF has {theirs.shape}"
        allowed = (theirs.dtype, jax.dtypes.canonicalize_dtype(theirs.dtype))
        assert ours.dtype in allowed, f"{label}: dtype {ours.dtype}, TF has {theirs.dtype}"
        if not _is_inexact(ours.dtype):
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


class _Case:
    """A sample as a TensorFlow function of arrays that also returns its variables' values."""

    def __init__(self, sample):
        self.sample = sample
        self.wanted = {}
        self.arrays = [np.asarray(arg) for arg in sample.args if not isinstance(arg, variable)]
        # TF refuses some bad shapes while tracing, unless it does not know them yet.
        hidden = tf.TensorShape(None) if sample.raises else None
        self.variables = {
            index: tf.Variable(arg.value, name=f"v{index}", shape=hidden)
            for index, arg in enumerate(sample.args)
            if isinstance(arg, variable)
        }
        self.factor = 0.0 if sample.exact else sample.tolerance[0] if sample.tolerance else 1.0
        self.label = " ".join(
            [*sample.ops[:1], *(f"{a.dtype}{list(a.shape)}" for a in self.arrays)]
        )
        examples = [tf.TensorSpec(None, x.dtype) if sample.raises else x for x in self.arrays]
        self.fn, self.params = tf2jax.convert(self._wrap(sample.function), *examples)
        used = {node.op for _, node in self.fn.fn.traces[0].closure.function.walk()}
        self.unused_ops = set(sample.ops) - used

    def _call(self, function, tensors):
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

    def _wrap(self, function):
        return tf.function(lambda *tensors: self._call(function, tensors), autograph=False)

    def ours(self, *arrays):
        return self.fn(self.params, *arrays, rng=jax.random.key(0))[0]

    def _in_tf(self, function, xla):
        for index, live in self.variables.items():
            live.assign(self.sample.args[index].value)
        function = tf.function(function, autograph=False, jit_compile=xla)
        results = function(*self.arrays)
        return [np.asarray(x.numpy(), object if x.dtype == tf.string else None) for x in results]

    def tf_values(self, xla):
        function = self.sample.reference or self.sample.function
        if xla not in self.wanted:
            self.wanted[xla] = self._in_tf(lambda *tensors: self._call(function, tensors), xla)
        return self.wanted[xla]

    def tf_gradients(self, xla):
        """TF's gradients by argument position, or None where it has none."""
        function = self.sample.reference or self.sample.function
        positions = []

        def gradients(*tensors):
            sources = {
                i: x for i, x in enumerate(tensors) if x.dtype.is_floating or x.dtype.is_complex
            }
            with tf.GradientTape() as tape:
                tape.watch(list(sources.values()))
                outputs = self._call(function, tensors)
            pairs = [(y, c) for y, c in zip(outputs, self.cotangents, strict=True) if c is not None]
            found = tape.gradient(
                [y for y, _ in pairs], sources, [tf.constant(c) for _, c in pairs]
            )
            positions[:] = [i for i in sources if found[i] is not None]
            return [tf.convert_to_tensor(found[i]) for i in positions]

        try:
            values = self._in_tf(gradients, xla)
        except LookupError as error:
            if "gradient" not in str(error).lower():
                raise
            return {}
        return dict(zip(positions, values, strict=True))

    def choose_cotangents(self, outputs):
        def cotangent(y):
            noise = normal(*y.shape, seed=7) + (
                1j * normal(*y.shape, seed=8) if y.dtype.kind == "c" else 0
            )
            return np.asarray(noise).astype(y.dtype) if _is_inexact(y.dtype) else None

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
    return np.asarray(array * 0.75).astype(array.dtype) if _is_inexact(array.dtype) else array


def _check_error(case):
    with pytest.raises((tf.errors.OpError, ValueError)):
        case.tf_values(xla=False)
    with pytest.raises(tf2jax.Tf2JaxError):
        case.ours(*case.arrays)
    with pytest.raises(tf2jax.Tf2JaxError):
        case.ours(*map(_placed, case.arrays))
    if case.sample.jit is True:
        assert_raises_when_compiled(jax.jit(case.ours), *case.arrays)


def _check_plain(case, xla):
    got = case.ours(*case.arrays)
    assert_same(got, case.tf_values(xla), f"{case.label} called plainly", case.factor)


def _check_transformed(case, xla):
    sample, arrays = case.sample, case.arrays
    want = case.tf_values(xla)
    case.choose_cotangents(want)
    has_gradient = sample.grad is True and any(c is not None for c in case.cotangents)
    gradients = (
        case.tf_gradients(xla) if has_gradient and any(_is_inexact(x.dtype) for x in arrays) else {}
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
    got = run(list(map(_placed, arrays)), batch)
    assert_same(got["values"], want, f"{case.label} under jit", case.factor)
    if gradients:
        factor = max(case.factor, 1.0) * GRADIENT_FACTOR
        for ours, (position, theirs) in zip(got["gradients"], gradients.items(), strict=True):
            # TF's own gradient may be NaN where the true one is finite; ours need not be.
            ours = np.where(np.isnan(theirs), theirs, ours)
            assert_same([ours], [theirs], f"{case.label} gradient of argument {position}", factor)
    if is_mapped:
        second = run([jnp.asarray(x[1, ...]) for x in batch], batch)["values"]
        looped = [np.stack(pair) for pair in zip(got["values"], second, strict=True)]
        assert_same(got["mapped"], looped, f"{case.label} under vmap", case.factor)


def _check_variants(cases, xla):
    """Values under `jit`, for the same sample in several dtypes."""
    got = jax.jit(lambda all_arrays: [c.ours(*xs) for c, xs in zip(cases, all_arrays, strict=True)])
    if any(case.sample.jit is not True for case in cases):
        got = got.__wrapped__
    for case, ours in zip(cases, got([list(map(_placed, c.arrays)) for c in cases]), strict=True):
        assert_same(ours, case.tf_values(xla), f"{case.label} under jit", case.factor)


def _needs_x64(sample):
    dtypes = [np.asarray(getattr(arg, "value", arg)).dtype for arg in sample.args]
    return sample.x64 or any(dtype in (np.float64, np.complex128) for dtype in dtypes)


def _with_either_engine(sample, check, subject):
    try:
        check(subject, sample.xla)
    except AssertionError:
        if not sample.either_engine:
            raise
        check(subject, True)


@contextlib.contextmanager
def _settings():
    with warnings.catch_warnings(), tf2jax.override_config("assume_32_bit_inputs", True):
        warnings.simplefilter("error", UserWarning)
        # Another worker may be writing the entry, and then JAX compiles the program itself.
        warnings.filterwarnings("ignore", "Error reading persistent compilation cache")
        yield


def check(sample):
    """Fail unless tf2jax agrees with TensorFlow on the sample."""
    with _settings(), jax.enable_x64(_needs_x64(sample)):
        case = _Case(sample)
        assert not case.unused_ops, f"the sample's graph has no {case.unused_ops}"
        if sample.raises:
            return _check_error(case)
        _with_either_engine(sample, _check_plain, case)
        _with_either_engine(sample, _check_transformed, case)


def check_other_dtypes(sample):
    variants = sample.variants()
    for x64 in (False, True):
        with _settings(), jax.enable_x64(x64):
            if cases := [_Case(v) for v in variants if _needs_x64(v) == x64]:
                _with_either_engine(sample, _check_variants, cases)


def check_values(sample):
    """The cheap part of `check`, for property tests: values and gradients under `jit`."""
    check(dataclasses.replace(sample, vmap="covered by the table"))
