import numpy as np
import tensorflow as tf
from tensorflow.python.framework import function as v1_function
from tensorflow.python.framework import op_def_library

from tests.ops.kernels import COMPLEX
from tests.ops.sample import f32, graph, i32, normal, sample, variable
from tests.ops.v1 import in_v1_graph, v1

raw = tf.raw_ops
X, TRUE, FALSE = normal(3), np.array(True), np.array(False)
RAW = "TF differentiates only the loops and branches that it builds itself"
IMPORTED = "TF cannot differentiate an imported TF1 loop or branch"


def traced(function, *dtypes):
    specs = [tf.TensorSpec(None, dtype) for dtype in dtypes]
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def flipped(x):
    return x[::-1]


def raw_if(op):
    def function(cond, x):
        branches = {
            "then_branch": traced(flipped, x.dtype),
            "else_branch": traced(tf.identity, x.dtype),
        }
        return internal(op, cond=cond, input=[x], Tout=[x.dtype], **branches, **unset(op))

    return function


def unset(op):
    return {} if op.startswith("_") else {"output_shapes": None}


def internal(op, **arguments):
    return op_def_library.apply_op(op, name=op.lstrip("_"), **arguments)


def raw_case(op):
    def function(i, x):
        branches = [
            traced(f, x.dtype) for f in (flipped, tf.identity, lambda x: tf.stack([x[1]] * 3))
        ]
        return op(branch_index=i, input=[x], Tout=[x.dtype], branches=branches)

    return function


def raw_while(op):
    def function(x):
        cond = traced(lambda i, y: i < 3, tf.int32, x.dtype)
        body = traced(lambda i, y: (i + 1, flipped(y)), tf.int32, x.dtype)
        hints = unset(op) | ({} if op.startswith("_") else {"parallel_iterations": None})
        return internal(op, input=[0, x], cond=cond, body=body, **hints)

    return function


def repeat(x, count, **options):
    return tf.while_loop(
        lambda i, _: i < count, lambda i, y: (i + 1, tf.sin(y) * x), (0, x), **options
    )


def backward(function):
    """The graph that holds TensorFlow's own backward pass of `function`."""

    def both(x, *others):
        y = function(x, *others)
        return y, *map(tf.convert_to_tensor, tf.gradients(tf.reduce_sum(y * y), x))

    return both


def nested(x, flag):
    def outer(i, y):
        z = tf.cond(tf.logical_and(flag, i > 0), lambda: repeat(y, 2)[1], lambda: tf.cos(y) * x)
        return i + 1, z + tf.cond(z[0] > 0, lambda: z * z, lambda: x)

    return tf.while_loop(lambda i, _: i < 3, outer, (0, x))[1]


def growing(x):
    shapes = (tf.TensorShape([]), tf.TensorShape([None]))
    body = lambda i, y: (i + 1, tf.concat([y, tf.sin(y[-1:])], 0))  # noqa: E731
    return tf.while_loop(lambda i, _: i < 3, body, (0, x), shape_invariants=shapes)[1]


def until_small(x):
    return tf.while_loop(lambda y: tf.reduce_max(tf.abs(y)) > 0.1, lambda y: (y / 2,), (x,))


def counted_by(test, step, start):
    return lambda x: tf.while_loop(
        lambda i, _: test(i), lambda i, y: (step(i), tf.sin(y)), (start, x)
    )


def shape_from_loop(x):
    size = tf.while_loop(lambda i, _: i < 3, lambda i, n: (i + 1, n * 2), (0, 1))[1]
    return tf.tile(x, [size])


def write_in_condition(v, x):
    def goes_on(y):
        return v.assign_add(1.0) < 3.5

    return tf.while_loop(goes_on, lambda y: (y * v,), (x,))


def chosen_variable(a, b, flag):
    handle = tf.cond(flag, lambda: a.handle, lambda: b.handle)
    with tf.control_dependencies([raw.AssignAddVariableOp(resource=handle, value=tf.ones(3))]):
        result = raw.ReadVariableOp(resource=handle, dtype=tf.float32)
    with tf.control_dependencies([result]):
        return result, a.read_value(), b.read_value()


def chosen_by_name(a, b, flag):
    """TensorFlow does not order a later read after a write through a chosen handle."""
    result = tf.cond(flag, lambda: a.assign_add(tf.ones(3)), lambda: b.assign_add(tf.ones(3)))
    return result, a.read_value(), b.read_value()


def three_steps(x):
    """`tf.GradientTape` gets a loop's second derivative wrong, though `tf.gradients` does not."""
    return tf.sin(tf.sin(tf.sin(x) * x) * x) * x


def for_loop(x):
    body = v1_function.Defun(tf.int32, x.dtype)(lambda i, y: tf.gather(y, [i % 3, 0, 1]))
    return raw.For(start=7, limit=1, delta=-2, input=[x], body=body)


def critical_section(x):
    lock = raw.MutexLock(mutex=raw.MutexV2(shared_name="section"))
    with tf.control_dependencies([lock]):
        y = x * 2
    with (
        tf.control_dependencies([y]),
        tf.control_dependencies([raw.ConsumeMutexLock(mutex_lock=lock)]),
    ):
        return tf.identity(y)


def v1_case(x, i):
    return v1.case(
        [(i < 0, lambda: -x), (i < 2, lambda: x * x)], lambda: tf.sin(x), exclusive=False
    )


def merge_index(x, flag):
    off, on = raw.Switch(data=x, pred=flag)
    return raw.Merge(inputs=[on * 2, off + 1])


SAMPLES = [
    graph("StatelessIf", lambda p, x: tf.cond(p, lambda: tf.sqrt(x), lambda: -x), FALSE, X),
    *(
        graph("If", raw_if("If"), cond, X.astype(np.float16), grad=RAW)
        for cond in (f32(0), f32([0]), f32([]))
    ),
    *(graph(op, raw_if(op), i32(3), X, grad=RAW) for op in ("If", "StatelessIf", "_If")),
    graph("If", lambda v, p: tf.cond(p, lambda: v.assign_add(X), lambda: v * 2), variable(X), TRUE),
    graph(
        "StatelessIf", chosen_variable, variable(X), variable(-X), FALSE, reference=chosen_by_name
    ),
    graph("StatelessCase", lambda i, x: tf.switch_case(i, [lambda: x, lambda: x * x]), i32(1), X),
    *(graph("Case", raw_case(raw.Case), i32(i), X, grad=RAW) for i in (-1, 1, 5)),
    graph("StatelessWhile", lambda x: repeat(x, 4), X),
    graph("StatelessWhile", lambda x: repeat(x, 0), X),
    graph("StatelessWhile", lambda x: repeat(tf.abs(x) + 1, 40), X, except_in=(COMPLEX, "chaotic")),
    graph("StatelessWhile", lambda x, n: repeat(x, n, maximum_iterations=5), X, i32(3)),
    graph("StatelessWhile", lambda x, n: repeat(x, n, maximum_iterations=2), X, i32(3)),
    graph("StatelessWhile", lambda x, n: repeat(x, n, maximum_iterations=2), X, i32(0)),
    graph("StatelessWhile", until_small, X, grad="no bound on the steps"),
    graph("StatelessWhile", counted_by(lambda i: i >= 1, lambda i: i - 3, 10), X),
    graph("StatelessWhile", counted_by(lambda i: tf.not_equal(i, 6), lambda i: i + 2, 0), X),
    graph("StatelessWhile", counted_by(lambda t: t < 1.0, lambda t: t + 0.3, 0.0), X),
    graph("StatelessWhile", growing, X),
    graph("StatelessWhile", shape_from_loop, X),
    graph("StatelessWhile", nested, X, TRUE),
    graph("While", write_in_condition, variable(f32(0)), X, grad="no bound on the steps"),
    graph(
        "StatelessWhile", backward(lambda x: repeat(x, 3)[1]), X, reference=backward(three_steps)
    ),
    graph(
        "StatelessWhile",
        backward(lambda x, n: repeat(x, n, maximum_iterations=4)[1]),
        X,
        i32(2),
        grad="TF has none",
    ),
    graph(
        ["OptionalFromValue", "OptionalNone", "OptionalGetValue"],
        backward(nested),
        X,
        TRUE,
        grad="too slow in TF",
    ),
    graph("For", for_loop, X, grad="TF has none"),
    graph(["MutexV2", "MutexLock", "ConsumeMutexLock"], critical_section, X),
    graph("While", in_v1_graph(nested), X, TRUE, grad=IMPORTED),
    graph(
        ["StackV2", "StackPushV2", "StackPopV2", "FakeParam"],
        in_v1_graph(backward(nested)),
        X,
        TRUE,
        grad=IMPORTED,
    ),
    graph("If", in_v1_graph(backward(v1_case)), X, i32(1), grad=IMPORTED),
    graph("If", in_v1_graph(merge_index), X, FALSE, grad=IMPORTED),
    *(graph(op, raw_while(op), X, grad=RAW) for op in ("While", "StatelessWhile", "_While")),
    graph("StatelessCase", raw_case(raw.StatelessCase), i32(2), X, grad=RAW),
    sample("OptionalNone", post=lambda optional: raw.OptionalHasValue(optional=optional)),
]
