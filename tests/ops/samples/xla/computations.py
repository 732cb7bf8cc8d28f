import tensorflow as tf

from tests.ops.kernels import COMPLEX
from tests.ops.sample import INF, NAN, const, f32, i32, integers, normal
from tests.ops.samples.xla.support import in_xla, message, scalars

F, I = tf.float32, tf.int32  # noqa: E741
ADD, MAX = scalars(lambda a, b: a + b), scalars(lambda a, b: tf.maximum(a, b))
HYPOT = scalars(lambda a, b: tf.sqrt(a * a + b * b))
ROWS = message(
    "ScatterDimensionNumbers",
    update_window_dims=[1],
    inserted_window_dims=[0],
    scatter_dims_to_operand_dims=[0],
    index_vector_dim=1,
)
SPECIAL = f32([[3, NAN, -0.0, 0.0, -INF, -NAN, 1], [5, 4, 3, 2, 1, INF, 0]])
TIED = integers(3, 11, high=4).astype("float32")
UNORDERED = (COMPLEX, "they have no order")
ZERO = const(f32(0))


def bits(*arrays):
    return [tf.bitcast(x, tf.int32) for x in arrays]


def sort(comparator):
    function = scalars(comparator, F, F, I, I)
    return in_xla(
        "XlaVariadicSort", [TIED, integers(3, 11, seed=1)], 1, comparator=function, is_stable=True
    )


SAMPLES = [
    in_xla("XlaReduce", normal(2, 3, 4), ZERO, dimensions_to_reduce=[2, 0], reducer=ADD),
    in_xla(
        "XlaReduce",
        normal(2, 3),
        f32(0.5),
        dimensions_to_reduce=[1],
        reducer=MAX,
        vmap="JAX cannot batch the initial value",
    ),
    in_xla("XlaReduce", normal(2, 3), ZERO, dimensions_to_reduce=[1], reducer=HYPOT),
    in_xla(
        "XlaVariadicReduce",
        [normal(2, 3), normal(2, 3, seed=1)],
        [ZERO, const(f32(1))],
        dimensions_to_reduce=[1],
        reducer=scalars(lambda a, b, c, d: (a + c, b * d), F, F, F, F),
    ),
    in_xla(
        "XlaVariadicReduceV2",
        [normal(2, 3), integers(2, 3)],
        [const(f32(-INF)), const(i32(0))],
        dimensions_to_reduce=[0],
        reducer=scalars(lambda a, i, b, j: (tf.maximum(a, b), tf.where(a > b, i, j)), F, I, F, I),
    ),
    *(
        in_xla(
            "XlaReduceWindow",
            normal(4, 5),
            initial,
            [2, 3],
            [2, 1],
            [2, 1],
            [1, 2],
            [[1, 0], [1, 2]],
            computation=function,
        )
        for initial, function in [(ZERO, ADD), (const(f32(-INF)), MAX), (ZERO, HYPOT)]
    ),
    *(
        in_xla(
            "XlaReduceWindow",
            normal(2, 4),
            ZERO,
            [1, 4],
            [1, 1],
            [1, 1],
            [1, 1],
            [[0, 0], padding],
            computation=function,
        )
        for padding, function in [([3, 0], ADD), ([0, 3], ADD), ([3, 0], MAX)]
    ),
    *(
        in_xla(
            "XlaScatter",
            normal(4, 3),
            i32([3, -1, 1, 4, 3]),
            normal(5, 2),
            update_computation=function,
            dimension_numbers=ROWS,
            indices_are_sorted=False,
        )
        for function in (ADD, MAX, HYPOT, scalars(lambda a, b: b), scalars(lambda a, b: b - a))
    ),
    *(
        in_xla(
            "XlaSelectAndScatter",
            TIED,
            [2, 3],
            [1, 2],
            [[1, 0], [1, 1]],
            normal(3, 6),
            initial,
            select=scalars(select),
            scatter=function,
        )
        for select, function, initial in [
            (lambda a, b: a >= b, ADD, ZERO),
            (lambda a, b: a <= b, ADD, f32(2)),
            (lambda a, b: a > b, MAX, ZERO),
        ]
    ),
    in_xla("XlaSort", SPECIAL, post=bits, except_in=UNORDERED),
    in_xla("XlaSort", integers(2, 5, low=-5), except_in=UNORDERED),
    in_xla("XlaKeyValueSort", SPECIAL, integers(2, 7), post=bits),
    sort(lambda a, b, i, j: a > b),
    sort(lambda a, b, i, j: (a < b) | (tf.equal(a, b) & (j < i))),
    sort(lambda a, b, i, j: a - b < 0),
    # TensorFlow's own kernel fails on an attribute that the op lacks.
    in_xla(
        "XlaIf",
        f32([1]).all(),
        [normal(), normal(seed=1)],
        then_branch=ADD,
        else_branch=HYPOT,
        Tout=[F],
        reference=lambda which, a, b: tf.cond(which, lambda: a + b, lambda: HYPOT.function(a, b)),
    ),
    in_xla(
        "XlaWhile",
        [f32(1.5), i32(0)],
        cond=scalars(lambda x, i: x < 100, F, I),
        body=scalars(lambda x, i: (x * x, i + 1), F, I),
    ),
]
