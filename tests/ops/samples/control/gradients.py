import tensorflow as tf
from tensorflow.python.framework import function as v1_function

from tests.ops.sample import INF, NAN, f32, graph, normal, sample

X = normal(3)


def symbolic_gradient(x, y):
    @v1_function.Defun(x.dtype, y.dtype)
    def product(a, b):
        return tf.sin(a) * b

    return tf.gradients(product(x, y) ** 2, [x, y])


def replaced_gradient(x):
    @v1_function.Defun(tf.float32, tf.float32)
    def halved(a, upstream):
        return upstream * a / 2

    @v1_function.Defun(tf.float32, grad_func=halved)
    def sine(a):
        return tf.sin(a)

    return sine(x)


SAMPLES = [
    graph("StopGradient", lambda x: x * tf.stop_gradient(x), X),
    sample("PreventGradient", X, message="no", grad="it is refused"),
    sample("CheckNumerics", X, message="x"),
    sample("CheckNumerics", f32([1, INF]), message="x", raises=True),
    sample("CheckNumericsV2", f32([NAN]), message="x", raises=True),
    graph("SymbolicGradient", symbolic_gradient, X, normal(3, seed=1), grad="TF has none"),
    graph("PartitionedCall", replaced_gradient, X),
    # A session uses the function's named gradient here, but a `tf.function` loses it.
    graph(
        "PartitionedCall",
        lambda x: tf.gradients(replaced_gradient(x), x),
        X,
        reference=lambda x: x / 2,
    ),
    sample("StopGradient", X),
    sample("CheckNumericsV2", X, message="x"),
]
