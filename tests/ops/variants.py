"""Repeating a sample in the other dtypes that TensorFlow's kernels take."""

import contextlib

import jax
import numpy as np
import tensorflow as tf

import tf2jax
from tests.ops import kernels
from tests.ops.conformance import Case, assert_same, placed, settings

_WIDE = (tf.int64, tf.uint64, tf.float64, tf.complex128)


def nodes_of(traced):
    """The NodeDefs of a concrete function, with those of the functions that it calls."""
    definition = traced.graph.as_graph_def()
    return [*definition.node, *(n for f in definition.library.function for n in f.node_def)]


def _built(sample):
    """The case, or None if TensorFlow cannot build its graph or has no kernel for a node."""
    try:
        case = Case(sample)
        nodes = nodes_of(case.oracle)
    except (TypeError, ValueError):
        return None
    return case if all(kernels.has_kernel(node, sample.xla) for node in nodes) else None


def _has_64_bits(case):
    return any(x.dtype in _WIDE for op in case.traced.graph.get_operations() for x in op.outputs)


def cases_of(sample):
    """The sample as it is written, and then in each other dtype."""
    cases, left_out = [Case(sample)], sample.except_in[0] if sample.except_in else ()
    for changes, other in sample.retyped(nodes_of(cases[0].traced)).items():
        if not any(new in left_out for _, _, new in changes) and (case := _built(other)):
            case.label = " ".join([other.ops[0], *(f"{x}={new.name}" for x, _, new in changes)])
            cases.append(case)
    return cases


def _fits_in_32_bits(array):
    return array.dtype.kind in "iu" and (array == array.astype(f"{array.dtype.kind}4")).all()


def _to_words(x):
    return np.ascontiguousarray(x).reshape(-1).view(np.uint32).reshape(*x.shape, x.itemsize // 4)


class _With32BitEdges:
    """A case for x64 off. Its 64-bit values go in and out as words, so that all digits count.

    Integers that fit go in as they are, since tf2jax may then compute with them in 32 bits.
    """

    def __init__(self, case):
        self.case, self.arrays = case, case.arrays
        if not _has_64_bits(case):
            self.ours = case.ours
            return
        pairs = list(zip(case.arrays, case.specs, strict=True))
        packed = {
            i for i, (x, s) in enumerate(pairs) if s.dtype in _WIDE and not _fits_in_32_bits(x)
        }
        self.arrays = [_to_words(x) if i in packed else x for i, x in enumerate(case.arrays)]

        def function(*tensors):
            inputs = [
                tf.bitcast(x, case.specs[i].dtype) if i in packed else x
                for i, x in enumerate(tensors)
            ]
            outputs = case.call(case.sample.function, inputs)
            return [tf.bitcast(y, tf.uint32) if y.dtype in _WIDE else y for y in outputs]

        case.reset()
        examples = [self.arrays[i] if i in packed else x for i, x in enumerate(case.specs)]
        fn, params = tf2jax.convert(tf.function(function, autograph=False), *examples)
        self.ours = lambda *arrays: fn(params, *arrays, rng=jax.random.key(0))[0]

    def unpacked(self, results):
        arrays = map(np.array, tf2jax.trim(results))
        return [
            x.view(y.dtype.as_numpy_dtype)[..., 0] if y.dtype in _WIDE else x
            for x, y in zip(arrays, self.case.traced.structured_outputs, strict=True)
        ]


_FINER = dict.fromkeys(kernels.HALVES, tf.float32) | {tf.complex64: tf.complex128}


def _in_a_finer_dtype(case):
    """The case with the same numbers in more bits, if there is one."""
    for changes, sample in case.sample.retyped(nodes_of(case.traced)).items():
        if any(_FINER.get(old) == new for _, old, new in changes):
            return _built(sample)
    return None


def _nearer(ours, theirs, finer):
    """Of each element of a result and of that in more bits, the one that is nearer to ours."""
    if tf.as_dtype(theirs.dtype) not in _FINER:
        return theirs
    with np.errstate(all="ignore"):
        finer = finer.astype(theirs.dtype)
        error, finer_error = (
            np.abs(np.complex128(ours) - np.complex128(x)) for x in (theirs, finer)
        )
    return np.where((finer_error < error) | (ours == finer), finer, theirs)


def _with_one_complex_infinity(x):
    """Libraries differ on which parts of a complex number that is not finite are NaN."""
    return np.where(np.isfinite(x), x, np.nan).astype(x.dtype) if x.dtype.kind == "c" else x


def _compare(case, results, how):
    got = [_with_one_complex_infinity(np.asarray(x)) for x in results]
    want, label = list(map(_with_one_complex_infinity, case.tf_values)), f"{case.label} {how}"
    try:
        assert_same(got, want, label, case.factor)
    except AssertionError:
        # TensorFlow may round to 16 bits at each step. To round less often is no fault.
        if case.sample.exact or (finer := _in_a_finer_dtype(case)) is None:
            raise
        assert_same(got, list(map(_nearer, got, want, finer.tf_values)), label, case.factor)


def _can_jit(case):
    tensors = [*case.specs, *case.traced.outputs]
    return case.sample.jit is True and all(x.dtype != tf.string for x in tensors)


@contextlib.contextmanager
def _without_rewrites():
    """Grappler's are not TensorFlow's kernels, and in rare dtypes some of them are wrong."""
    rewrites = (
        "arithmetic_optimization",
        "constant_folding",
        "dependency_optimization",
        "remapping",
    )
    tf.config.optimizer.set_experimental_options(dict.fromkeys(rewrites, False))
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options(dict.fromkeys(rewrites, True))


def compare(cases):
    """Each case under `jit` with x64 off, and one that has 64 bits also plainly with x64 on."""
    with settings(), _without_rewrites():
        with jax.enable_x64(True):
            for case in filter(_has_64_bits, cases):
                _compare(case, case.ours(*case.arrays), "with x64 on")
        compiled = [_With32BitEdges(case) for case in cases if _can_jit(case)]
        # One program does it all, because compiling takes most of the time.
        program = jax.jit(lambda xs: [x.ours(*ys) for x, ys in zip(compiled, xs, strict=True)])
        results = program([list(map(placed, x.arrays)) for x in compiled])
        for edges, got in zip(compiled, results, strict=True):
            _compare(edges.case, edges.unpacked(got), "under jit")
        for edges in (_With32BitEdges(case) for case in cases if not _can_jit(case)):
            _compare(edges.case, edges.unpacked(edges.ours(*edges.arrays)), "called plainly")


def check(sample):
    """Fail unless tf2jax agrees with TensorFlow on the sample in all of its dtypes."""
    written, *others = cases_of(sample)
    compare([*[written] * _has_64_bits(written), *others])


def uses_of(sample):
    """Each (op, attribute, dtype) that the sample compares."""
    nodes = (node for case in cases_of(sample) for node in nodes_of(case.traced))
    return {use for node in nodes for use in kernels.uses_of(node)}
