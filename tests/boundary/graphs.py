"""Small graphs with run-time checks and 64-bit types, built without TensorFlow."""

import tempfile
from pathlib import Path

import numpy as np

import tf2jax
from tests.built import FLOAT, Model

BOOL, DOUBLE, INT, LONG = map(np.dtype, (bool, np.float64, np.int32, np.int64))
TABLE = np.float32([10, 20, 30])


def loaded(build, shape=(-1,), **options):
    """A function of x, and of `i` if `build(model)` reads that. It returns one array."""
    model = Model(shape)
    model.add("Placeholder", name="i", dtype=options.pop("index", INT))
    result = build(model)
    inputs = ["x", "i"] if any("i" in node.input for node in model.graph.node) else ["x"]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "graph.pb")).write_bytes(model.graph.SerializeToString())
        fn, _ = tf2jax.load(path, inputs=inputs, outputs=[result], **options)
    return lambda *args: fn.apply({}, *args)[result]


def cast(model, x, source, target):
    return model.add("Cast", x, SrcT=source, DstT=target)


def gather(model, x, i, index=INT):
    axis = model.const(0, INT)
    return model.add("GatherV2", x, i, axis, Tparams=FLOAT, Tindices=index, Taxis=INT, name="pick")


def lookup(**options):
    """x[i]"""
    return loaded(lambda m: gather(m, "x", "i", options.get("index", INT)), **options)
