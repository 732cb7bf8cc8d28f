import numpy as np
import tensorflow as tf

from tests.ops.retired import retired
from tests.ops.sample import NAN, complex_normal, f32, normal, sample
from tests.ops.samples.linalg.banded import NO_NAN
from tests.ops.samples.linalg.matrices import COMPLEX, GENERAL, HERMITIAN, POSITIVE, SINGULAR

RANK_TWO = f32([[1, 2, 3, 4], [2, 4, 6, 8], [0, 1, 0, 0], [0, 2, 0, 0]])
RANK_THREE = f32([[0, 2, 3, 4], [0, 4, 1, 0], [0, 1, 0, 0], [0, 2, 0, 1]])


def lower(x):
    return tf.linalg.band_part(x, -1, 0)


SAMPLES = [
    sample("Cholesky", POSITIVE),
    sample("Cholesky", HERMITIAN),
    sample("Cholesky", f32([[[4, NAN], [1, 3]], [[1, 2], [2, 1]]]), post=lower, except_in=NO_NAN),
    sample("Cholesky", normal(2, 0, 0)),
    sample("Cholesky", normal(2, 3), raises=True),
    sample("CholeskyGrad", POSITIVE, GENERAL),
    sample("Qr", normal(2, 4, 3)),
    sample("Qr", complex_normal(3, 3), full_matrices=True),
    sample("Qr", normal(2, 4)),
    sample("Qr", normal(4, 2), full_matrices=True, grad="TF has none for the full form"),
    sample("Lu", GENERAL),
    sample("Lu", GENERAL, output_idx_type=tf.int64),
    sample("Lu", SINGULAR, raises=True),
    sample("MatrixDeterminant", GENERAL),
    sample("MatrixDeterminant", complex_normal(4, 4)),
    sample("MatrixDeterminant", np.stack([RANK_TWO, RANK_THREE, normal(4, 4)])),
    sample("MatrixDeterminant", SINGULAR),
    sample("MatrixDeterminant", normal(2, 0, 0), grad="TF's fails on empty matrices"),
    sample("LogMatrixDeterminant", GENERAL),
    sample("LogMatrixDeterminant", COMPLEX, post=lambda sign, log: (sign, tf.math.real(log))),
    sample("LogMatrixDeterminant", SINGULAR),
    retired(sample("BatchCholesky", POSITIVE), tf.linalg.cholesky),
    retired(
        sample("BatchCholeskyGrad", POSITIVE, GENERAL),
        lambda x, grad: tf.raw_ops.CholeskyGrad(l=x, grad=grad),
    ),
    retired(sample("BatchMatrixDeterminant", GENERAL), tf.linalg.det),
    sample(
        "MatrixDeterminant",
        1000 + np.eye(3, dtype=np.float64),
        except_in=([tf.float32, tf.complex64], "ill-conditioned"),
    ),
    sample("MatrixDeterminant", np.complex64([[1j, 2], [2, -4j]])),
    sample("Qr", f32([[-0.0, 1], [1, 0]])),
]
