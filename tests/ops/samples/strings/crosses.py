import tensorflow as tf

from tests.ops.sample import i64
from tests.ops.samples.host import host_graph, on_host, text

INDICES = [i64([[0, 0], [0, 1], [2, 0]]), i64([[0, 0], [1, 0], [2, 0], [2, 3]])]
VALUES = [text(["a", "", "c"]), i64([5, -6, 2**40, 8])]
SHAPES = [i64([3, 2]), i64([3, 4])]
DENSE = [text([["x"], ["y"], ["z"]]), i64([[1, -2], [3, 4], [5, 2**35]])]
COLUMNS = (INDICES, VALUES, SHAPES, DENSE)


def ragged_cross(function):
    def cross(words):
        sparse = tf.SparseTensor(INDICES[1], VALUES[1], SHAPES[1])
        crossed = function([DENSE[1], tf.RaggedTensor.from_row_lengths(words, [2, 0, 1]), sparse])
        return crossed.values, crossed.row_splits

    return host_graph("RaggedCross", cross, VALUES[0], x64=True)


def cross_of_other_kinds(numbers):
    ragged = tf.RaggedTensor.from_row_lengths(numbers, tf.constant([2, 0, 2], tf.int32))
    sparse = tf.SparseTensor(INDICES[0], VALUES[0], SHAPES[0])
    crossed = tf.ragged.cross([DENSE[0], ragged, sparse])
    return crossed.values, crossed.row_splits


SAMPLES = [
    *(
        on_host(
            "SparseCross",
            *(COLUMNS if is_hashed else (INDICES[:1], VALUES[:1], SHAPES[:1], DENSE[:1])),
            hashed_output=count == 0,
            num_buckets=count,
            hash_key=0xDECAFCAFFE,
            out_type=tf.int64 if is_hashed else tf.string,
            internal_type=tf.int64 if is_hashed else tf.string,
            x64=True,
            except_in=([tf.string], "integers must be hashed") if is_hashed else None,
        )
        for is_hashed, count in ((False, 0), (False, 9), (True, 0), (True, 100))
    ),
    on_host("SparseCrossV2", *COLUMNS, "|", x64=True),
    on_host("SparseCrossHashed", *COLUMNS, 0, False, [3, -4], x64=True),
    on_host("SparseCrossHashed", *COLUMNS[:3], DENSE[:1], 1000, True, [3, -4], x64=True),
    ragged_cross(tf.ragged.cross),
    ragged_cross(tf.ragged.cross_hashed),
    ragged_cross(lambda columns: tf.ragged.cross_hashed(columns, 50, hash_key=9)),
    host_graph("RaggedCross", cross_of_other_kinds, VALUES[1], x64=True),
]
