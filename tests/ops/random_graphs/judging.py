"""Telling faults from rounding.

Each node is judged alone: TensorFlow's kernel gets the inputs that tf2jax had there, and in
gradient mode the cotangents too. So an early rounding error cannot grow into a false alarm at a
later `floor` or `argmax`, and a badly conditioned node cannot excuse its neighbours.

Integers, and the results of ops that are marked exact, must be equal. For the others, an element
that misses its dtype's tolerance has four excuses, which are tried in turn and counted:

conditioning: TensorFlow's own result moves as much when its inputs move by that tolerance.
precision: It agrees with TensorFlow's kernel in a wider dtype.
fusion: Under `jit`, XLA may compute an input anew for each reader, and round it another way. So
    an exact op that reads a computed float is judged like the others, and a cotangent may move as
    much as the rounding of its terms explains.
xla: It agrees with TensorFlow's XLA kernel. Only this and fusion can excuse an exact op.

XLA also rewrites across nodes: it makes a choice of a product with a mask. So a compiled node that
has no excuse alone is last compared with TensorFlow's XLA on all that leads to it.
"""

import dataclasses

import jax
import numpy as np
import tensorflow as tf

from tests.ops.conformance import GRADIENT_FACTOR, TOLERANCES
from tests.ops.random_graphs.graphs import ancestors, array_text, is_inexact
from tests.ops.random_graphs.recipes import RECIPES

_NUDGES = 12
# TensorFlow takes their slopes from differences such as 1 - y, which keep no digits near the limit.
_SATURATING = ("Tanh", "Sigmoid", "Elu", "Selu", "Softmax")
# Their complex gradients in TensorFlow are right only for conjugated inputs, or real cotangents.
_WITHOUT_CONJUGATE = ("MulNoNan", "Xlogy", "Xlog1py", "Xdivy", "Cumprod")
_REAL_VALUED = ("SquaredDifference", "EuclideanNorm")
_WIDER = {
    "float16": np.float32,
    "bfloat16": np.float32,
    "float32": np.float64,
    "complex64": np.complex128,
}
_NO_KERNEL = (tf.errors.OpError, LookupError, TypeError, ValueError, NotImplementedError)


class MismatchError(AssertionError):
    pass


def _widest(x):
    return np.asarray(x).astype(np.complex128 if x.dtype.kind == "c" else np.float64)


def agrees(ours, theirs, factor, slack=0.0):
    """Which elements are the same, within `factor` times the dtype's tolerance."""
    if not is_inexact(ours):
        return np.asarray(ours == theirs)
    tolerance = TOLERANCES[ours.dtype.name] * factor
    # Either side may flush subnormal numbers to zero.
    floor = float(jax.numpy.finfo(ours.dtype).tiny) * (1 if factor else ours.dtype != np.float16)
    ours, theirs = _widest(ours), _widest(theirs.astype(ours.dtype))
    is_close = np.abs(ours - theirs) <= tolerance * np.abs(theirs) + slack + floor
    is_same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    if ours.dtype.kind == "c":
        # Libraries differ on which part of a complex infinity is NaN.
        is_same |= ~np.isfinite(ours) & ~np.isfinite(theirs)
    return np.asarray(is_same | (is_close & np.isfinite(theirs)))


@dataclasses.dataclass
class _Comparison:
    """Our results, and the TensorFlow function that should give them."""

    what: str
    ours: list
    function: object
    inputs: list
    # The positions of the inputs whose rounding may matter.
    sensitive: list
    factor: float
    # The positions of the inputs that XLA may compute anew.
    fused: list = dataclasses.field(default_factory=list)
    # An error that is allowed in any element.
    floor: float = 0.0
    # By position: how much rounding may move an input, where that is more than its dtype says.
    coarse: dict = dataclasses.field(default_factory=dict)
    # The same, but only where fusion is the excuse.
    fused_floor: float = 0.0

    def theirs(self, inputs, function=None):
        results = (function or self.function)(*map(tf.convert_to_tensor, inputs))
        return [np.asarray(y.numpy()) for y in results[: len(self.ours)]]

    def agreement(self, theirs, slacks=None):
        slacks = slacks or [0.0] * len(theirs)
        triples = zip(self.ours, theirs, slacks, strict=True)
        return [
            agrees(ours, other, self.factor, slack + self.floor) for ours, other, slack in triples
        ]

    def conditioning(self, want, coarse=None):
        coarse = coarse or {}
        draw, slacks = np.random.default_rng(0), [np.zeros(y.shape) for y in want]
        for _ in range(_NUDGES if self.sensitive else 0):
            inputs = list(self.inputs)
            for i in self.sensitive:
                x = inputs[i]
                change = coarse.get(i, TOLERANCES[x.dtype.name]) * draw.choice([-1, 1], x.shape)
                inputs[i] = np.asarray(_widest(x) * (1 + change)).astype(x.dtype)
            for slack, moved, y in zip(slacks, self.theirs(inputs), want, strict=True):
                distance = np.abs(_widest(moved) - _widest(y))
                np.maximum(slack, np.where(np.isfinite(distance), distance, 0), out=slack)
        return self.agreement(want, slacks)

    def precision(self, want):
        if not self.factor:
            return self.agreement(want)
        wide = [x.astype(_WIDER.get(x.dtype.name, x.dtype)) for x in self.inputs]
        return self.agreement(self.theirs(wide))

    def fusion(self, want):
        factor = self.factor or bool(self.fused)
        fused = dataclasses.replace(self, factor=factor, sensitive=[*self.fused, *self.coarse])
        fused.floor = self.floor + self.fused_floor
        return fused.conditioning(want, self.coarse)

    def xla(self, want):
        compiled = tf.function(self.function, autograph=False, jit_compile=True)
        return self.agreement(self.theirs(self.inputs, compiled))

    def excuse(self, want, agreement):
        """The last excuse that was needed, or None. Raises if they do not suffice."""
        if all(map(np.all, agreement)):
            return None
        for excuse in (self.conditioning, self.precision, self.fusion, self.xla):
            try:
                agreement = [a | b for a, b in zip(agreement, excuse(want), strict=True)]
            except _NO_KERNEL:
                continue
            if all(map(np.all, agreement)):
                return excuse.__name__
        index, is_wrong = next((i, ~a) for i, a in enumerate(agreement) if not a.all())
        raise MismatchError(
            f"{self.what} {index} at {np.argwhere(is_wrong)[:4].tolist()} is"
            f" {array_text(self.ours[index][is_wrong][:4])}, and TensorFlow has"
            f" {array_text(want[index][is_wrong][:4])}."
        )


def inputs_of(node, results):
    """The values that tf2jax gave a node."""
    return [results.values.get(x, x.value) for x in node.inputs]


def _sensitive(node, inputs):
    return [] if RECIPES[node.op].is_exact else [i for i, x in enumerate(inputs) if is_inexact(x)]


def judge_values(nodes, node, results):
    ours, inputs = [results.values[y] for y in node.outputs], inputs_of(node, results)
    factor = 0.0 if RECIPES[node.op].is_exact else 1.0
    comparison = _Comparison("Output", ours, node.run, inputs, _sensitive(node, inputs), factor)
    if node.op.startswith("Resize") and factor and inputs[0].dtype == np.float64:
        # They compute in float32, whatever they are given.
        comparison.coarse[0] = TOLERANCES["float32"]
    if results.is_compiled:
        comparison.fused = [
            i for i, x in enumerate(node.inputs) if is_inexact(x) and x in results.values
        ]
    if "Softmax" in node.op and 0 in comparison.fused:
        # Then the largest logit, less itself, is not quite zero.
        sizes = np.abs(_widest(inputs[0]))
        comparison.fused_floor = np.finfo(
            np.float32 if inputs[0].itemsize < 8 else float
        ).eps * sizes[np.isfinite(sizes)].max(initial=0)
    is_unchanged = all(
        x.value.tobytes() == y.tobytes() for x, y in zip(node.inputs, inputs, strict=True)
    )
    want = [y.value for y in node.outputs] if is_unchanged else comparison.theirs(inputs)
    for got, y in zip(ours, want, strict=True):
        if (got.shape, got.dtype) != (y.shape, y.dtype):
            raise MismatchError(f"It gives {got.dtype}{got.shape}, not {y.dtype}{y.shape}.")
    try:
        return comparison.excuse(want, comparison.agreement(want))
    except MismatchError:
        if results.is_compiled and _agrees_with_xla_as_a_whole(ancestors(nodes, node), results):
            return "xla"
        raise


def _agrees_with_xla_as_a_whole(nodes, results):
    """Whether the last node's results are those of TensorFlow's XLA on the whole graph."""
    fed = [node.outputs[0] for node in nodes if node.op == "Placeholder"]

    def graph(*tensors):
        values = dict(zip(fed, tensors, strict=True))
        for node in nodes:
            if not node.is_leaf:
                outputs = node.run(*(values.get(x, x.value) for x in node.inputs))
                values.update(zip(node.outputs, outputs, strict=False))
        return [values[y] for y in nodes[-1].outputs]

    ours = [results.values[y] for y in nodes[-1].outputs]
    factor = 0.0 if RECIPES[nodes[-1].op].is_exact else 1.0
    comparison = _Comparison("Output", ours, graph, [x.value for x in fed], [], factor)
    try:
        return all(map(np.all, comparison.xla(None)))
    except _NO_KERNEL:
        return False


def _rounding_of_cotangent(nodes, y, results):
    """Relative to each element. Its terms may cancel, or come back through a narrower dtype."""
    casts = [node.outputs[0] for node in nodes if node.op == "Cast" and node.inputs[0] is y]
    tolerance = max(TOLERANCES[x.dtype.name] for x in filter(is_inexact, [y, *casts]))
    total = sum(np.abs(_widest(term)) for term in results.terms[y])
    growth = total / np.abs(_widest(results.cotangents[y]))
    return tolerance * np.where(np.isfinite(growth), growth, 1)


def judge_gradients(nodes, node, results):
    positions = [i for i in range(len(node.inputs)) if (node, i) in results.edge_gradients]
    ports = [port for port, y in enumerate(node.outputs) if y in results.cotangents]
    if not positions or not ports:
        return None
    count = len(node.inputs)

    def gradients(*tensors):
        sources = [tensors[i] for i in positions]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            outputs = node.run(*tensors[:count])
        targets, cotangents = [outputs[port] for port in ports], list(tensors[count:])
        found = tape.gradient(targets, sources, cotangents, unconnected_gradients="zero")
        return list(map(tf.convert_to_tensor, found))

    inputs = inputs_of(node, results)
    if node.op == "MaxPool" and np.isnan(inputs[0]).any():
        return "the op's stated limit"
    cotangents = [results.cotangents[node.outputs[port]] for port in ports]
    if node.op == "CumulativeLogsumexp" and not np.isfinite(cotangents[0]).all():
        return "a cotangent that TensorFlow drops for not being finite"
    if node.op in _WITHOUT_CONJUGATE and inputs[0].dtype.kind == "c":
        inputs = [np.asarray(x.conj()) for x in inputs]
    if node.op in _REAL_VALUED:
        cotangents = [c.real.astype(c.dtype) for c in cotangents]
    sensitive = [*_sensitive(node, inputs), *range(count, count + len(ports))]
    ours = [results.edge_gradients[node, i] for i in positions]
    comparison = _Comparison(
        "Gradient", ours, gradients, inputs + cotangents, sensitive, GRADIENT_FACTOR
    )
    for position, port in enumerate(ports, count) if results.is_compiled else ():
        comparison.coarse[position] = _rounding_of_cotangent(nodes, node.outputs[port], results)
    if node.op in _SATURATING:
        comparison.floor = TOLERANCES[ours[0].dtype.name] * np.abs(_widest(cotangents[0]))
    try:
        want = comparison.theirs(comparison.inputs)
    except _NO_KERNEL:
        return "no gradient in TensorFlow"
    # Only for these is TensorFlow's gradient NaN where the derivative is finite.
    is_spurious = node.op.startswith(("Pow", "Cumprod", "CumulativeLogsumexp", "Conv", "Depthwise"))
    if node.op in ("Cholesky", "DynamicStitch"):
        is_spurious = not np.isfinite(cotangents[0]).all()
    pairs = zip(comparison.agreement(want), want, strict=True)
    try:
        return comparison.excuse(want, [ok | (np.isnan(y) & is_spurious) for ok, y in pairs])
    except MismatchError as error:
        raise MismatchError(
            f"{error} Cotangents: {', '.join(map(array_text, cotangents))}"
        ) from None
