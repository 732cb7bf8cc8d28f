import numpy as np
import tensorflow as tf

from tests.ops.retired import retired
from tests.ops.sample import f32, normal, sample
from tests.ops.samples.linalg.matrices import COMPLEX, POSITIVE

SAMPLES = [
    sample("MatrixSquareRoot", POSITIVE),
    sample("MatrixSquareRoot", COMPLEX, grad="TF's leaves out a conjugate"),
    sample(
        "MatrixSquareRoot",
        f32([[[0, -1], [1, 0]], [[-1, 0], [0, 1]], [[4, 0], [0, 0]]]),
        grad="singular",
    ),
    sample("MatrixSquareRoot", normal(0, 2, 2), grad="TF's fails on an empty batch"),
    retired(sample("MatrixExponential", normal(2, 3, 3).astype(np.float64)), tf.linalg.expm),
]
