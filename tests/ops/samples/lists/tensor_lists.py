import tensorflow as tf

from tests.ops.kernels import QUANTIZED
from tests.ops.sample import graph, i32, normal

raw = tf.raw_ops
X = normal(4, 3)


def rows(x, shape_type=tf.int32):
    return raw.TensorListFromTensor(tensor=x, element_shape=tf.constant([-1], shape_type))


def stack(handle, like):
    return raw.TensorListStack(input_handle=handle, element_shape=-1, element_dtype=like.dtype)


def item(handle, index, like, shape=-1):
    return raw.TensorListGetItem(
        input_handle=handle, index=index, element_shape=shape, element_dtype=like.dtype
    )


def reserve(count, like, shape=-1):
    return raw.TensorListReserve(element_shape=shape, num_elements=count, element_dtype=like.dtype)


def put(handle, index, value, **attrs):
    return raw.TensorListSetItem(input_handle=handle, index=index, item=value, **attrs)


def partly_set(x, i):
    handle = put(put(reserve(3, x), 0, x[0]), i, x[1])
    size, shape = (
        raw.TensorListLength(input_handle=handle),
        raw.TensorListElementShape(input_handle=rows(x), shape_type=tf.int32),
    )
    return stack(handle, x), item(handle, 1, x), size, shape, item(reserve(2, x), 1, x, [2])


def push_and_pop(x, most=3):
    like = {"element_shape": -1, "element_dtype": x.dtype}
    handle = raw.EmptyTensorList(max_num_elements=most, **like)
    for value in (x[0], x, x[1]):
        handle = raw.TensorListPushBack(input_handle=handle, tensor=value)
    handle, last = raw.TensorListPopBack(input_handle=handle, **like)
    return last, raw.TensorListPopBack(input_handle=handle, **like)[1]


def pushed_in_a_loop(x, count, most):
    def body(i, handle):
        return i + 1, raw.TensorListPushBack(input_handle=handle, tensor=x)

    start = raw.EmptyTensorList(element_shape=-1, max_num_elements=most, element_dtype=x.dtype)
    handle = tf.while_loop(lambda i, _: i < count, body, (0, start), maximum_iterations=50)[1]
    return item(handle, count - 1, x)


def rearranged(x):
    """With no op but those of lists, which take more dtypes than others do."""
    like = {"element_shape": [3], "element_dtype": x.dtype}
    gathered = raw.TensorListGather(input_handle=rows(x), indices=[2, 0], **like)
    handle = raw.TensorListScatterIntoExistingList(
        input_handle=rows(x), tensor=gathered, indices=[3, 1]
    )
    rest, last = raw.TensorListPopBack(input_handle=handle, **like)
    return stack(rest, x), last


def with_int64_shapes(x):
    shape, like = tf.constant([-1, 3], tf.int64), {"element_dtype": x.dtype}
    parts = raw.TensorListSplit(tensor=x, element_shape=shape, lengths=[1, 3])
    placed = {"tensor": x, "indices": [3, 0, 1, 2], "element_shape": shape[1:]}
    lists = [
        rows(x, tf.int64),
        reserve(2, x, shape[1:]),
        raw.EmptyTensorList(element_shape=shape[1:], max_num_elements=-1, **like),
        raw.TensorListScatter(**placed),
        raw.TensorListScatterV2(**placed, num_elements=5),
    ]
    return [
        *(stack(handle, x) for handle in lists),
        item(parts, 1, x, shape),
        raw.TensorListElementShape(input_handle=parts, shape_type=tf.int64),
        raw.TensorListConcatV2(input_handle=parts, element_shape=shape, leading_dims=[], **like),
    ]


def gather_and_scatter(x, indices):
    gathered = raw.TensorListGather(
        input_handle=rows(x), indices=indices, element_shape=[3], element_dtype=x.dtype
    )
    into = raw.TensorListScatterIntoExistingList(
        input_handle=rows(x), tensor=gathered[:, ::-1], indices=indices[::-1]
    )
    sized = raw.TensorListScatterV2(
        tensor=gathered, indices=indices, element_shape=[3], num_elements=5
    )
    return (
        gathered,
        stack(into, x),
        stack(sized, x),
        stack(raw.TensorListScatter(tensor=x[:2], indices=[4, 1], element_shape=[3]), x),
    )


def scatter_twice(x, indices):
    into = raw.TensorListScatterIntoExistingList(
        input_handle=rows(x), tensor=x * x, indices=indices
    )
    return stack(into, x), stack(
        raw.TensorListScatter(tensor=x, indices=[1, 0, 1, 1], element_shape=[3]), x
    )


def split_and_concat(lengths):
    def function(x):
        handle = raw.TensorListSplit(
            tensor=x, element_shape=[-1, 3], lengths=tf.constant(lengths, tf.int64)
        )
        newer = raw.TensorListConcatV2(
            input_handle=handle,
            element_shape=[-1, 3],
            leading_dims=tf.zeros([0], tf.int64),
            element_dtype=x.dtype,
        )
        return (
            item(handle, 1, x),
            *newer,
            *raw.TensorListConcat(input_handle=handle, element_dtype=x.dtype),
        )

    return function


def resized(x):
    return [stack(raw.TensorListResize(input_handle=rows(x), size=size), x) for size in (2, 6)]


def zeros_and_sums(x):
    nested = raw.TensorListPushBack(
        input_handle=raw.EmptyTensorList(
            element_shape=-1, max_num_elements=-1, element_dtype=tf.variant
        ),
        tensor=rows(x),
    )
    total = tf.add_n([nested, nested, raw.ZerosLike(x=nested)])
    inner = raw.TensorListPopBack(input_handle=total, element_shape=-1, element_dtype=tf.variant)[1]
    return stack(inner, x), stack(tf.add_n([put(reserve(4, x, [3]), 1, x[0]), rows(x)]), x)


def mapped(x, size=4, position=lambda i: i, **options):
    def body(i, written):
        return i + 1, written.write(position(i), tf.sin(x[i]) * tf.cast(i + 1, x.dtype))

    return tf.while_loop(lambda i, _: i < 4, body, (0, tf.TensorArray(x.dtype, size, **options)))[
        1
    ].stack()


def stops_early(x, count):
    def body(i, written):
        return i + 1, written.write(i, x[i] * 2)

    start = tf.TensorArray(x.dtype, 4).unstack(x)
    return tf.while_loop(lambda i, _: i < count, body, (0, start), maximum_iterations=4)[1].stack()


def reads_its_own_writes(x):
    def body(i, written):
        return i + 1, written.write(i, written.read(i - 1) * x[i])

    start = tf.TensorArray(x.dtype, 4, clear_after_read=False).write(0, x[0])
    return tf.while_loop(lambda i, _: i < 4, body, (1, start))[1].stack()


def ragged(x):
    def body(i, written):
        return i + 1, written.write(i, x[: i + 1])

    start = tf.TensorArray(x.dtype, 3, infer_shape=False)
    return tf.while_loop(lambda i, _: i < 3, body, (0, start))[1].concat()


def with_backward_pass(x):
    y = tf.scan(lambda total, row: tf.tanh(total * row), x, reverse=True)
    return y, tf.gradients(y, x)


def through_an_optional(x):
    optional = raw.OptionalFromValue(components=[x])
    value = raw.OptionalGetValue(optional=optional, output_types=[x.dtype], output_shapes=[None])
    return raw.OptionalHasValue(optional=optional), value


SAMPLES = [
    graph(
        ["TensorListFromTensor", "TensorListGetItem"], lambda x, i: item(rows(x), i, x), X, i32(2)
    ),
    graph("TensorListGetItem", lambda x, i: item(rows(x), i, x), X, i32(4), raises=True),
    graph(
        "TensorListSetItem", lambda x, i: stack(put(rows(x), i, x[0]), x), X, i32(-1), raises=True
    ),
    graph("TensorListGetItem", lambda: item(reserve(2, X), 0, X), raises=True),
    graph(
        [
            "TensorListReserve",
            "TensorListSetItem",
            "TensorListStack",
            "TensorListLength",
            "TensorListElementShape",
        ],
        partly_set,
        X,
        i32(2),
    ),
    graph(
        "TensorListSetItem",
        lambda x: stack(put(rows(x), 5, x[0], resize_if_index_out_of_bounds=True), x),
        X,
    ),
    graph(["EmptyTensorList", "TensorListPushBack", "TensorListPopBack"], push_and_pop, X),
    graph(
        [
            "TensorListGather",
            "TensorListScatterIntoExistingList",
            "TensorListScatter",
            "TensorListScatterV2",
        ],
        gather_and_scatter,
        X,
        i32([3, 0]),
    ),
    graph(
        ["TensorListScatterIntoExistingList", "TensorListScatter"],
        scatter_twice,
        X,
        i32([3, 0, 3, 0]),
    ),
    *(
        graph(
            ["TensorListSplit", "TensorListConcat", "TensorListConcatV2"],
            split_and_concat(lengths),
            X,
        )
        for lengths in ([2, 2], [3, 1, 0])
    ),
    graph("TensorListResize", resized, X),
    graph(
        "TensorListConcatLists",
        lambda x: stack(
            raw.TensorListConcatLists(
                input_a=rows(x), input_b=rows(x[::-1]), element_dtype=x.dtype
            ),
            x,
        ),
        X,
    ),
    graph(["ZerosLike", "AddN"], zeros_and_sums, X, grad="TF cannot size the nested gradient"),
    graph("TensorListSetItem", mapped, X),
    graph("TensorListSetItem", lambda x: mapped(x, 6, lambda i: 4 - i), X),
    graph("TensorListSetItem", lambda x: mapped(x, 2, lambda i: i // 2), X),
    graph("TensorListSetItem", lambda x: mapped(x, 0, dynamic_size=True), X),
    graph("TensorListSetItem", lambda x: mapped(x, 1, lambda i: 2 * i, dynamic_size=True), X),
    graph("TensorListSetItem", stops_early, X, i32(2)),
    graph("TensorListSetItem", reads_its_own_writes, X),
    graph("TensorListConcatV2", ragged, X, except_in=(QUANTIZED, "TF's loops cannot carry them")),
    graph("TensorListPopBack", with_backward_pass, X, grad="too slow in TF"),
    graph(
        ["OptionalFromValue", "OptionalHasValue", "OptionalGetValue"],
        through_an_optional,
        X,
    ),
    graph(
        "OptionalGetValue",
        lambda: raw.OptionalGetValue(
            optional=raw.OptionalNone(), output_types=[tf.float32], output_shapes=[[]]
        ),
        raises=True,
    ),
    graph("TensorListSplit", with_int64_shapes, X, grad="TF's needs int32 shapes"),
    graph("EmptyTensorList", push_and_pop, X, i32(2), raises=True),
    graph("EmptyTensorList", lambda x: push_and_pop(x, 2), X, raises=True),
    graph("EmptyTensorList", pushed_in_a_loop, X, i32(40), i32(40), grad="too slow in TF"),
    graph("EmptyTensorList", pushed_in_a_loop, X, i32(40), i32(39), raises=True),
    graph("EmptyTensorList", lambda x: pushed_in_a_loop(x, 40, 39), X, raises=True),
    graph("TensorListGather", rearranged, X),
]
