"""Functions that have one implementation for a CPU and another for all else."""

import functools
import uuid

import jax
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops.control_flow_switch_case import execute_fn_for_device

import tf2jax
from tf2jax.errors import UnsupportedError

function = functools.partial(tf.function, autograph=False)
X = np.float32(1)


def triple(x):
    return x * 3


def wave(x):
    return tf.exp(x) * tf.sin(x * x)


def by_attribute(on_cpu=triple, has_gradient=True, **options):
    """As TensorFlow Probability declares its samplers: the CPU's is registered and never called."""
    name = {"api_implements": str(uuid.uuid4())}
    default = function(lambda x: x * 2, experimental_attributes=name)
    cpu = function(
        on_cpu, experimental_attributes={"api_preferred_device": "CPU", **name, **options}
    )

    def call(x):
        (concrete := cpu.get_concrete_function(x)).add_to_graph()
        if has_gradient:
            concrete.add_gradient_functions_to_graph()
        return default(x)

    return call


def by_index():
    return lambda x: execute_fn_for_device({"GPU": lambda: -x, "CPU": lambda: x * 3}, lambda: x * 2)


def differentiated(f):
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = f(x)
        return tape.gradient(y, x)

    return slope


def saved(f, folder):
    module = tf.Module()
    module.f = function(lambda x: f(x), [tf.TensorSpec([])])
    tf.saved_model.save(module, str(folder))
    return module


def through_every_door(f, folder):
    """TensorFlow's result, and our functions."""
    module, restored = saved(f, folder), tf.saved_model.load(str(folder))
    doors = [
        tf2jax.convert(module.f, X),
        tf2jax.convert_from_restored(restored.f),
        tf2jax.load(folder, function="f"),
    ]
    want = module.f(X).numpy()
    assert restored.f(X).numpy() == want
    return want, [functools.partial(fn.apply, params) for fn, params in doors]


def compiled_and_not(f):
    inner = function(f)
    return lambda x: inner(x) + function(lambda x: inner(x), jit_compile=True)(x) * 10


PLACES = {
    "plain": (lambda f: f, 3),
    "nested": (function, 3),
    "branch": (lambda f: lambda x: tf.cond(x > 0, lambda: f(x), lambda: x), 3),
    "compiled and not": (compiled_and_not, 23),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("choice", [by_attribute, by_index])
def test_a_cpu_takes_its_own_unless_xla_compiles_the_call(choice, place, tmp_path):
    wrap, factor = PLACES[place]
    want, ours = through_every_door(wrap(choice()), tmp_path)
    assert want == factor
    for fn in ours:
        assert jax.value_and_grad(fn)(X) == (factor, factor)


@pytest.mark.parametrize("choice", [by_attribute, by_index])
def test_a_live_function_that_xla_compiles(choice):
    compiled = function(choice(), jit_compile=True)
    assert tf2jax.convert_functional(compiled, X)(X) == compiled(X).numpy() == 2


def test_an_implementation_that_only_the_restored_model_holds(tmp_path):
    saved(by_attribute(), tmp_path)
    model = tf.saved_model.load(str(tmp_path))
    assert tf2jax.convert_functional_from_restored(model.f)(X) == model.f(X).numpy() == 3


@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (by_attribute(), 3),
        (function(by_attribute()), 3),
        (by_attribute(has_gradient=False), 2),
        (by_attribute(wave), np.e * (np.sin(1) + 2 * np.cos(1))),
    ],
)
def test_a_gradient_inside_the_graph(f, slope, tmp_path):
    want, ours = through_every_door(differentiated(f), tmp_path)
    np.testing.assert_allclose([want, *(fn(X) for fn in ours)], slope, rtol=1e-6)


def test_intermediate_values_that_would_have_to_change_a_signature():
    with pytest.raises(UnsupportedError, match=r"another implementation.*jax\.grad"):
        tf2jax.convert(function(differentiated(function(by_attribute(wave)))), X)


def test_an_implementation_of_another_signature_is_not_taken(tmp_path):
    want, ours = through_every_door(by_attribute(lambda x: tf.cast(x, tf.int32), False), tmp_path)
    assert [want, *(fn(X) for fn in ours)] == [2] * 4


def test_a_saved_function_that_is_itself_an_implementation(tmp_path):
    def on(device, f):
        attributes = {"api_implements": tmp_path.name, "api_preferred_device": device}
        return function(f, [tf.TensorSpec([])], experimental_attributes=attributes)

    module = tf.Module()
    module.gpu, module.cpu = on("GPU", lambda x: x * 2), on("CPU", triple)
    module.concrete = module.gpu.get_concrete_function()
    tf.saved_model.save(module, tmp_path)
    restored = tf.saved_model.load(tmp_path)
    assert (restored.gpu(X), restored.concrete(X)) == (3, 2)
    for name in ("gpu", "concrete"):
        fn, params = tf2jax.load(tmp_path, function=name)
        converted = tf2jax.convert_functional_from_restored(getattr(restored, name))
        assert fn(params, X)[0] == converted(X) == getattr(restored, name)(X)
