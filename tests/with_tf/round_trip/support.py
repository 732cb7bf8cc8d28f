"""JAX, to TensorFlow, and back."""

import contextlib
import functools
import tempfile

import jax
import jax.numpy as jnp
import numpy as np
import tensorflow as tf
from jax.experimental import jax2tf

import tf2jax
from tests.stablehlo.support import assert_same, normal


def _traced(function, args, exporting):
    converted = jax2tf.convert(function, **exporting)

    def spec(shape, x):
        return tf.TensorSpec(
            [None if n.strip().isalpha() else int(n) for n in shape.split(",")]
            if shape
            else x.shape,
            x.dtype,
        )

    shapes = exporting.get("polymorphic_shapes", [None] * len(args))
    specs = [jax.tree.map(functools.partial(spec, s), x) for s, x in zip(shapes, args, strict=True)]
    return tf.function(converted, specs, autograph=False), specs


def through_function(function, *args, options=None, **exporting):
    traced, specs = _traced(function, args, exporting)
    with contextlib.ExitStack() as overrides:
        for name, value in (options or {}).items():
            overrides.enter_context(tf2jax.override_config(name, value))
        fn, params = tf2jax.convert(traced, *specs)
    return lambda *args: fn(params, *args)[0]


def through_saved_model(function, *args, options=None, saves_gradients=True, **exporting):
    module = tf.Module()
    module.call, _ = _traced(function, args, exporting)
    with tempfile.TemporaryDirectory() as folder:
        how = tf.saved_model.SaveOptions(experimental_custom_gradients=saves_gradients)
        tf.saved_model.save(module, folder, options=how)
        fn, params = tf2jax.load(folder, function="call", **options or {})
    return lambda *args: fn(params, *args)[0]


ROUTES = [through_function, through_saved_model]


def is_inexact(x):
    return jnp.issubdtype(x.dtype, jnp.inexact)


def _noise(arrays):
    return [normal(*x.shape, seed=7, dtype=x.dtype) for x in arrays]


def observe(function, args, transformations):
    """The results of a function and of its transformations, from one compilation."""
    flat, tree = jax.tree.flatten(args)
    moving = [position for position, x in enumerate(flat) if is_inexact(x)]

    def of_floats(*floats):
        given = dict(enumerate(flat)) | dict(zip(moving, floats, strict=True))
        results = function(*tree.unflatten(map(jnp.asarray, given.values())))
        return jax.tree.map(lambda y: y if is_inexact(y) else None, results)

    def everything(flat):
        args, floats = tree.unflatten(flat), [flat[position] for position in moving]
        found = {"values": function(*args)}
        if "grad" in transformations:
            results, pull_back = jax.vjp(of_floats, *floats)
            pulled = iter(pull_back(jax.tree.map(lambda y: _noise([y])[0], results)))
            found["grad"] = tree.unflatten(next(pulled) if is_inexact(x) else None for x in flat)
        if "jvp" in transformations:
            found["jvp"] = jax.jvp(of_floats, floats, _noise(floats))[1]
        if "vmap" in transformations:
            batch = [jnp.stack([x, x * 0.75 if is_inexact(x) else x]) for x in flat]
            found["vmap"] = jax.vmap(function)(*tree.unflatten(batch))
        return found

    return jax.jit(everything)(flat)


def check(
    function,
    *args,
    route=through_function,
    transformations=("grad", "vmap"),
    roundings=8,
    **exporting,
):
    args = jax.tree.map(np.asarray, args)
    imported = route(function, *args, **exporting)
    got, want = (observe(f, args, transformations) for f in (imported, function))
    assert_same(got, want, roundings)
