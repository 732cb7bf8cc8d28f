import numpy as np
import tensorflow as tf

from tests.ops.retired import retired
from tests.ops.sample import complex_normal, const, f32, normal, sample
from tests.ops.samples.linalg.matrices import COMPLEX, GENERAL, POSITIVE, SINGULAR

RHS = normal(2, 3, 2)
TALL = normal(2, 5, 2)
RANK_ONE = f32([[1, 2], [2, 4], [-1, -2]])


def weight(value):
    return const(np.float64(value))


SAMPLES = [
    sample("MatrixInverse", GENERAL),
    sample("MatrixInverse", COMPLEX, adjoint=True),
    sample("MatrixInverse", normal(2, 0, 0)),
    sample("MatrixInverse", SINGULAR, raises=True),
    sample("MatrixSolve", GENERAL, RHS),
    sample("MatrixSolve", COMPLEX, complex_normal(2, 3, 1), adjoint=True),
    sample("MatrixSolve", SINGULAR, normal(2, 1), raises=True),
    sample("MatrixSolve", GENERAL, RHS[0], raises=True),
    sample("MatrixTriangularSolve", POSITIVE, normal(2, 1, 3, 2)),
    sample("MatrixTriangularSolve", COMPLEX, complex_normal(3, 2), lower=False, adjoint=True),
    sample("MatrixTriangularSolve", POSITIVE, normal(2, 2, 2), raises=True),
    sample("MatrixSolveLs", TALL, normal(2, 5, 3), weight(0.5)),
    sample("MatrixSolveLs", complex_normal(2, 4), complex_normal(2, 1), weight(0)),
    sample("MatrixSolveLs", RANK_ONE, RHS[0], weight(3), fast=False, grad="TF has none"),
    sample("MatrixSolveLs", f32([[1, 0], [2, 0]]), normal(2, 1), weight(0), raises=True),
    retired(sample("BatchMatrixInverse", GENERAL), tf.linalg.inv),
    retired(sample("BatchMatrixSolve", GENERAL, RHS), tf.linalg.solve),
    retired(sample("BatchMatrixTriangularSolve", POSITIVE, RHS), tf.linalg.triangular_solve),
    retired(sample("BatchMatrixSolveLs", GENERAL, RHS, weight(0)), tf.linalg.lstsq),
]
