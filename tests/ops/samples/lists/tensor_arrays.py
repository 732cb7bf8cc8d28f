import tensorflow as tf
from tensorflow.python.framework import op_def_library, op_def_registry

from tests.ops.retired import retired
from tests.ops.sample import graph, i32, normal
from tests.ops.v1 import in_v1_graph, v1

X = normal(4, 3)
IMPORTED = "TF cannot differentiate an imported TF1 graph"
FAMILY = ["", "Write", "Read", "Size", "Scatter", "Gather", "Split", "Concat", "Grad", "Close"]


def apply(op, **arguments):
    unset = {
        attr.name: None for attr in op_def_registry.get(op).attr if attr.HasField("default_value")
    }
    return op_def_library.apply_op(op, **unset | arguments)


def whole_family(version):
    def run(name, **arguments):
        return apply(f"TensorArray{name}{version}", **arguments)

    def create(size, dtype):
        made = run("", size=size, dtype=dtype, dynamic_size=True, clear_after_read=False)
        return made[0] if version == "V3" else made

    def function(x, i):
        handle, parts, dtype = create(1, x.dtype), create(2, x.dtype), {"dtype": x.dtype}
        flow = run("Scatter", handle=handle, indices=[2, 0], value=x[:2], flow_in=0.0)
        flow = run("Write", handle=handle, index=1, value=x[3], flow_in=flow)
        results = [
            run("Read", handle=handle, index=i, flow_in=flow, **dtype),
            run("Size", handle=handle, flow_in=flow),
            run("Gather", handle=handle, indices=[1, 2], flow_in=flow, **dtype),
        ]
        if x.dtype.is_floating or x.dtype.is_complex:
            gradient = run("Grad", handle=handle, flow_in=flow, source="gradients")
            gradient = gradient[0] if version == "V3" else gradient
            for row in range(2):
                flow = run("Write", handle=gradient, index=i, value=x[row], flow_in=flow)
            results.append(run("Gather", handle=gradient, indices=[0, 1, 2], flow_in=flow, **dtype))
        flow = run(
            "Split", handle=parts, value=x, lengths=tf.constant([3, 1], tf.int64), flow_in=0.0
        )
        results += run("Concat", handle=parts, flow_in=flow, **dtype)
        with (
            tf.control_dependencies(results),
            tf.control_dependencies([run("Close", handle=parts)]),
        ):
            return [tf.identity(result) for result in results]

    return function


def with_gradient(function):
    def both(x):
        y = function(x)
        return y, tf.convert_to_tensor(tf.gradients(tf.reduce_sum(y * y), x)[0])

    return in_v1_graph(both)


def scanned(x):
    return v1.scan(lambda total, row: tf.tanh(total * row), x)


def nested_maps(x):
    return v1.map_fn(lambda row: v1.map_fn(lambda element: tf.sin(element) * row[0], row), x)


def grown(x):
    start = tf.TensorArray(x.dtype, 0, dynamic_size=True)
    return v1.while_loop(
        lambda i, _: i < 4, lambda i, array: (i + 1, array.write(i, x[i] ** 2)), (0, start)
    )[1].stack()


def gradient_with_shape(x):
    handle, flow = tf.raw_ops.TensorArrayV3(size=2, dtype=x.dtype)
    flow = tf.raw_ops.TensorArrayScatterV3(handle=handle, indices=[0, 1], value=x[:2], flow_in=flow)
    handle, flow = tf.raw_ops.TensorArrayGradWithShape(
        handle=handle, flow_in=flow, shape_to_prepend=[4], source="g"
    )
    flow = tf.raw_ops.TensorArrayWriteV3(handle=handle, index=1, value=x, flow_in=flow)
    return tf.raw_ops.TensorArrayGatherV3(
        handle=handle, indices=[0, 1], flow_in=flow, dtype=x.dtype
    )


def stacks(version, most=2):
    def function(x):
        sized = {"max_size": most} if version else {}
        handle, done, popped = apply(f"Stack{version}", elem_type=x.dtype, **sized), [], []
        for value in (x, x[0]):
            with tf.control_dependencies(done):
                done = [apply(f"StackPush{version}", handle=handle, elem=value)]
        for _ in range(2):
            with tf.control_dependencies(done + popped):
                popped.append(apply(f"StackPop{version}", handle=handle, elem_type=x.dtype))
        with (
            tf.control_dependencies(popped),
            tf.control_dependencies([apply(f"StackClose{version}", handle=handle)]),
        ):
            return [tf.identity(value) for value in popped]

    return function


def unpacked_and_packed(x):
    handle = apply("TensorArray", size=4, dtype=x.dtype)
    flow = apply("TensorArrayUnpack", handle=handle, value=x, flow_in=0.0)
    return apply("TensorArrayPack", handle=handle, flow_in=flow, dtype=x.dtype)


def accessed(*steps, **attrs):
    """Each step reads or writes the element at a constant index, or with None at the argument."""

    def function(x, i):
        handle, flow = tf.raw_ops.TensorArrayV3(size=2, dtype=x.dtype, element_shape=[3], **attrs)
        results = []
        for name, index in steps:
            at = i if index is None else index
            given = {"indices": tf.stack([at])} if name in ("Gather", "Scatter") else {"index": at}
            values = {"Write": x[0], "Scatter": x[:1]}
            given |= {"value": values[name]} if name in values else {"dtype": x.dtype}
            with tf.control_dependencies(results):
                results.append(apply(f"TensorArray{name}V3", handle=handle, flow_in=flow, **given))
        return results

    return function


def misused(*steps, **attrs):
    return graph("TensorArrayV3", accessed(*steps, **attrs), X, i32(1), raises=True)


def family(version):
    names = [f"TensorArray{name}{version}" for name in FAMILY]
    return graph(names, whole_family(version), X, i32(2), grad=IMPORTED)


SAMPLES = [
    family("V3"),
    *(retired(family(version), whole_family("V3")) for version in ("", "V2")),
    retired(graph(["TensorArrayUnpack", "TensorArrayPack"], unpacked_and_packed, X), tf.identity),
    *(
        graph("TensorArrayGradV3", with_gradient(f), X, grad=IMPORTED)
        for f in (scanned, nested_maps, grown)
    ),
    graph("TensorArrayGradWithShape", in_v1_graph(gradient_with_shape), X, grad=IMPORTED),
    *(
        graph(
            [f"Stack{name}{version}" for name in ("", "Push", "Pop", "Close")],
            in_v1_graph(stacks(version)),
            X,
            grad=IMPORTED,
        )
        for version in ("", "V2")
    ),
    graph("StackV2", in_v1_graph(stacks("V2", 1)), X, raises=True),
    misused(("Write", 1), ("Write", 1)),
    misused(("Scatter", 1), ("Write", None)),
    misused(("Write", None), ("Scatter", None)),
    misused(("Write", 5), ("Write", 5), dynamic_size=True),
    misused(("Read", 1), ("Write", 1), clear_after_read=False),
    misused(("Write", 1), ("Read", 1), ("Read", None)),
    misused(("Write", 1), ("Gather", 1), ("Read", 1)),
    graph(
        "TensorArrayV3",
        accessed(("Write", 0), ("Write", None), ("Read", 0), ("Gather", None)),
        X,
        i32(1),
        grad=IMPORTED,
    ),
    graph(
        "TensorArrayV3",
        accessed(("Write", 1), ("Read", 1), ("Read", None), clear_after_read=False),
        X,
        i32(1),
        grad=IMPORTED,
    ),
]
