"""Import TensorFlow before or after us. Run as a module."""

import importlib
import os
import pkgutil
import sys

import numpy as np

from tests.programs.threads import in_sixteen_threads

X = np.float32([1, 2, 3])


def import_all_of_us_and_change_nothing():
    import jax

    settings, environment = dict(jax.config.values), dict(os.environ)
    tf2jax = importlib.import_module("tf2jax")
    for module in pkgutil.walk_packages(tf2jax.__path__, "tf2jax."):
        if not module.name.endswith(("__main__", ".nnx")):
            importlib.import_module(module.name)
    assert {name: jax.config.values[name] for name in settings} == settings
    assert os.environ == environment
    # JAX refuses this once a backend has started.
    jax.config.update("jax_num_cpu_devices", 2)


def convert(number):
    import tensorflow as tf

    import tf2jax

    scale = tf.Variable(float(number))
    fn, params = tf2jax.convert(tf.function(lambda x: x * scale, autograph=False), X)
    np.testing.assert_array_equal(fn.apply(params, X), X * number)


def tensorflow_first():
    importlib.import_module("tensorflow")
    assert "tf2jax" not in sys.modules
    import_all_of_us_and_change_nothing()
    importlib.import_module("tests.programs.cold_start").load_and_call(0)
    convert(2)


def tensorflow_last():
    importlib.import_module("tests.programs.cold_start").race()
    assert "tensorflow" not in sys.modules
    importlib.import_module("tensorflow")
    in_sixteen_threads(convert)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
