"""Running one pass on the graph of a TensorFlow function."""

import re

import jax
import numpy as np
import tensorflow as tf

import tf2jax
from tf2jax._api.typed_graphs import typed_graph
from tf2jax._graph.printer import print_graph
from tf2jax._graph.verifier import verify
from tf2jax._passes.dead_code import remove_dead_code
from tf2jax._passes.pipeline import optimize
from tf2jax._passes.rewriter import PASSES, Stage

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def converted(function, *args):
    """With every size open, so that only specialising makes shapes known."""
    specs = [tf.TensorSpec([None] * x.ndim, x.dtype) for x in args]
    return tf2jax.convert(tf.function(function, autograph=False), *specs)


def typed(function, *args):
    fn, params = converted(function, *args)
    graph = typed_graph(fn.fn, fn.fn.traces[0], params, args)
    verify(graph)
    return graph


def after(name, function, *args):
    """The graph after this pass and all earlier stages, printed. It must give TF's numbers."""
    fn, params = converted(function, *args)
    got, want = jax.jit(fn.apply)(params, *args), function(*map(tf.constant, args))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-5, 1e-5), got, want)
    stage, run = PASSES[name]
    graph = typed(function, *args)
    graph = remove_dead_code(run(optimize(graph, Stage(stage - 1)) if stage > 1 else graph))
    verify(graph)
    return print_graph(graph)


def ops_in(text, but=("Const", "Identity", "NoOp")):
    """The ops of a printed graph's first function, in order."""
    found = re.findall(r"^  (?:%.* = )?([\w.]+)\(", text.split("\n\n")[0], re.MULTILINE)
    return [op for op in found if op not in but]
