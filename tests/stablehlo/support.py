"""Loading a module as the one node of a graph, without TensorFlow."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import tf2jax
from tf2jax._formats import protos

_ENUMS = {
    "float32": 1,
    "float64": 2,
    "int32": 3,
    "uint8": 4,
    "int16": 5,
    "int8": 6,
    "complex64": 8,
    "int64": 9,
    "bool": 10,
    "bfloat16": 14,
    "uint16": 17,
    "complex128": 18,
    "float16": 19,
    "uint32": 22,
    "uint64": 23,
    "float8_e5m2": 24,
    "float8_e4m3fn": 25,
    "int4": 29,
    "uint4": 30,
}


def _enum(dtype):
    return _ENUMS["bool" if dtype == jax.dtypes.float0 else np.dtype(dtype).name]


def graph_of(module, in_dtypes, out_dtypes, *, version=9, platforms=("CPU",), **lists):
    graph = protos.GraphDef()
    for position, dtype in enumerate(in_dtypes):
        graph.node.add(name=f"x{position}", op="Placeholder").attr["dtype"].type = _enum(dtype)
    node = graph.node.add(name="call", op="XlaCallModule", input=[n.name for n in graph.node])
    node.attr["version"].i = version
    node.attr["module"].s = module.encode() if isinstance(module, str) else module
    node.attr["Tin"].list.type.extend(map(_enum, in_dtypes))
    node.attr["Tout"].list.type.extend(map(_enum, out_dtypes))
    for _ in out_dtypes:
        node.attr["Sout"].list.shape.add(unknown_rank=True)
    node.attr["Sout"].list.SetInParent()
    for name, words in {"platforms": platforms, **lists}.items():
        node.attr[name].list.s.extend(word.encode() for word in words)
    return graph


def load_module(module, in_dtypes, out_dtypes, options=None, **attrs):
    """A function from arrays to a list of arrays, whose derivative is that of its ops."""
    options = {"raise_on_prevent_gradient": False} | (options or {})
    inputs = [f"x{position}" for position in range(len(in_dtypes))]
    outputs = [f"call:{port}" for port in range(len(out_dtypes))]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph.pb")
        path.write_bytes(graph_of(module, in_dtypes, out_dtypes, **attrs).SerializeToString())
        fn, params = tf2jax.load(path, inputs=inputs, outputs=outputs, **options)

    def call(*args, rng=None):
        results, _ = fn(params, *args, rng=rng)
        return [results[name] for name in outputs]

    return call


def load_exported(exported, options=None, **attrs):
    """The export as jax2tf would hold it, but without a gradient."""
    kept = exported.module_kept_var_idx
    function = load_module(
        exported.mlir_module_serialized,
        [exported.in_avals[position].dtype for position in kept],
        [aval.dtype for aval in exported.out_avals],
        options,
        version=exported.calling_convention_version,
        platforms=[name.upper() for name in exported.platforms],
        **attrs,
    )

    def call(*args):
        flat = jax.tree.leaves(args)
        return exported.out_tree.unflatten(function(*(flat[position] for position in kept)))

    return call


ANY_CUSTOM_CALL = [jax.export.DisabledSafetyCheck.custom_call("ALL")]


def reimported(function, *examples, platforms=("cpu",), options=None, **attrs):
    export = jax.export.export(
        jax.jit(function), platforms=platforms, disabled_checks=ANY_CUSTOM_CALL
    )
    return load_exported(export(*examples), options, **attrs)


def polymorphic(*shapes, dtype=np.float32, constraints=()):
    scope = jax.export.SymbolicScope(constraints)
    return [jax.ShapeDtypeStruct(jax.export.symbolic_shape(s, scope=scope), dtype) for s in shapes]


def normal(*shape, seed=0, dtype=np.float32):
    parts = np.random.default_rng([seed, *shape]).standard_normal((2, *shape))
    return np.asarray(parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0], dtype)


def assert_same(got, want, roundings=8):
    """Equal nests of equal dtypes. Floats may differ by so many roundings of the largest."""
    paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(want)]
    got, want = jax.tree.leaves(got), jax.tree.leaves(want)
    assert [(x.dtype, x.shape) for x in got] == [(x.dtype, x.shape) for x in want]
    for path, ours, theirs in zip(paths, got, want, strict=True):
        if not jnp.issubdtype(theirs.dtype, jnp.inexact):
            np.testing.assert_array_equal(ours, theirs, path)
            continue
        error = roundings * float(jnp.finfo(theirs.dtype).eps)
        wide = np.complex128 if theirs.dtype.kind == "c" else np.float64
        ours, theirs = np.asarray(ours).astype(wide), np.asarray(theirs).astype(wide)
        largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours, theirs, 0, error * largest, err_msg=path)


def text_of(short):
    """A module from a text without `stablehlo.` before its ops and `tensor` before its types."""
    text = re.sub(r"(%[\w:]+ = )([a-z_2]+ )", r"\1stablehlo.\2", short)
    return re.sub(r"(^|[\s(<])<(?=[\d?a-z])", r"\1tensor<", text)


def run_on_eight_devices(tests):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", str(tests)]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "8", "JAX_PLATFORMS": "cpu"}
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
