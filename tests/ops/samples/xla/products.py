import numpy as np
import tensorflow as tf

from tests.ops.kernels import COMPLEX, FLOATS, INTEGERS, UNSIGNED
from tests.ops.sample import complex_normal, integers, normal
from tests.ops.samples.xla.support import in_xla, message

HIGHEST = message("PrecisionConfig", operand_precision=["HIGHEST", "HIGH"])
BATCHED = message(
    "DotDimensionNumbers",
    lhs_contracting_dimensions=[0],
    rhs_contracting_dimensions=[2],
    lhs_batch_dimensions=[1],
    rhs_batch_dimensions=[0],
)
OUTER = message("DotDimensionNumbers")
CHANNELS_LAST = message(
    "ConvolutionDimensionNumbers",
    input_batch_dimension=0,
    input_feature_dimension=3,
    input_spatial_dimensions=[1, 2],
    kernel_input_feature_dimension=2,
    kernel_output_feature_dimension=3,
    kernel_spatial_dimensions=[0, 1],
    output_batch_dimension=1,
    output_feature_dimension=0,
    output_spatial_dimensions=[3, 2],
)
ITERATIVE = (10, "XLA's Jacobi iteration stops at its epsilon")
SYMMETRIC_BELOW = normal(2, 3, 3)


def without_signs(values, *vectors):
    return [values, *(tf.abs(x) for x in vectors)]


SAMPLES = [
    in_xla(
        "XlaDot",
        normal(4, 2, 3),
        normal(2, 5, 4),
        dimension_numbers=BATCHED,
        precision_config=HIGHEST,
    ),
    in_xla("XlaDot", normal(2), normal(3), dimension_numbers=OUTER, precision_config=b""),
    in_xla(
        "XlaDotV2",
        integers(4, 2, 3, high=127, dtype=np.int8),
        integers(2, 5, 4, high=127, dtype=np.int8),
        dimension_numbers=BATCHED,
        precision_config=b"",
        preferred_element_type=tf.int32,
        except_in=(FLOATS + COMPLEX, "the result is an integer"),
    ),
    in_xla(
        "XlaConv",
        normal(2, 5, 6, 4),
        normal(2, 3, 2, 6),
        [2, 1],
        [[1, -1], [2, 0]],
        [2, 1],
        [1, 2],
        2,
        dimension_numbers=CHANNELS_LAST,
        precision_config=HIGHEST,
    ),
    in_xla(
        "XlaConvV2",
        normal(4, 5, 6, 3),
        normal(2, 3, 3, 6),
        [1, 1],
        [[0, 0], [1, 1]],
        [1, 1],
        [1, 1],
        1,
        dimension_numbers=CHANNELS_LAST,
        precision_config=b"",
        preferred_element_type=tf.float32,
        batch_group_count=2,
        except_in=(
            (*INTEGERS, tf.bool, tf.float64),
            "the inputs are floats; from float64, TF gives garbage",
        ),
    ),
    in_xla(
        "XlaConvV2",
        integers(1, 3, 3, 2, high=127, dtype=np.int8),
        integers(2, 2, 2, 2, high=127, dtype=np.int8),
        [1, 1],
        [[0, 0], [0, 0]],
        [1, 1],
        [1, 1],
        1,
        dimension_numbers=CHANNELS_LAST,
        precision_config=b"",
        preferred_element_type=tf.int32,
        except_in=((*FLOATS, *COMPLEX, *UNSIGNED, tf.int64), "the result is int32"),
    ),
    in_xla("XlaEinsum", normal(2, 3, 4), normal(4, 2), equation="abc,ca->ba"),
    in_xla(
        "XlaEinsum",
        complex_normal(2, 3),
        complex_normal(3, 4),
        equation="ab,bc->ac",
        grad="TensorFlow's gradient of this op omits the conjugate",
    ),
    *(
        in_xla(
            "XlaSelfAdjointEig",
            SYMMETRIC_BELOW,
            lower=lower,
            max_iter=30,
            epsilon=1e-7,
            post=without_signs,
            tolerance=ITERATIVE,
            except_in=(
                (*INTEGERS, tf.float64, *COMPLEX),
                "XLA stops at float32's epsilon, and misreads complex matrices",
            ),
        )
        for lower in (True, False)
    ),
    in_xla(
        "XlaSvd",
        normal(2, 3, 4),
        max_iter=50,
        epsilon=1e-7,
        precision_config=HIGHEST,
        post=without_signs,
        tolerance=ITERATIVE,
        except_in=([tf.float64], "XLA stops at float32's epsilon"),
    ),
]
