import itertools

import numpy as np
import tensorflow as tf

from tests.ops.kernels import COMPLEX
from tests.ops.sample import complex_normal, f32, normal, sample

DIAGONALS = normal(2, 3, 4) / 2 + f32([[0], [3], [0]])
NEEDS_PIVOT = f32([[2, 1, 9], [0, 1, 3], [9, 1, 1]])
NO_NAN = (COMPLEX, "by mistake, TF gives zeros for the NaNs of a complex failure")
SINGULAR = f32([[1, 1, 0], [1, 1, 0], [0, 1, 0]])


def banded(lower, adjoint):
    bands = (
        complex_normal(2, 3, 5) / 3 + 2 * np.eye(3, dtype=np.float32)[0 if lower else 2, :, None]
    )
    return sample(
        "BandedTriangularSolve", bands, complex_normal(5, 2), lower=lower, adjoint=adjoint
    )


def dense_solve(diagonals, rhs):
    return tf.linalg.solve(tf.linalg.diag(diagonals, k=(-1, 1), align="LEFT_RIGHT"), rhs)


SAMPLES = [
    sample(
        "TridiagonalMatMul",
        *(complex_normal(2, 1, 4, seed=i) for i in range(3)),
        complex_normal(2, 4, 2),
    ),
    sample(
        "TridiagonalMatMul",
        *(normal(1, 1, seed=i) for i in range(3)),
        normal(1, 2),
    ),
    sample("TridiagonalSolve", DIAGONALS, normal(2, 4, 2)),
    sample("TridiagonalSolve", DIAGONALS, normal(2, 4, 2), partial_pivoting=False),
    sample("TridiagonalSolve", DIAGONALS, normal(2, 4, 2), perturb_singular=True),
    sample("TridiagonalSolve", NEEDS_PIVOT, normal(3, 1)),
    sample(
        "TridiagonalSolve",
        NEEDS_PIVOT,
        normal(3, 1),
        partial_pivoting=False,
        except_in=NO_NAN,
        spurious_nans="the two corners are not read",
    ),
    sample(
        "TridiagonalSolve",
        SINGULAR,
        normal(3, 1),
        except_in=NO_NAN,
        spurious_nans="the two corners are not read",
    ),
    sample(
        "TridiagonalSolve", f32([[1, 9], [1, 1], [9, 1]]), f32([[1], [2]]), perturb_singular=True
    ),
    sample("TridiagonalSolve", f32([[5], [2], [7]]), normal(1, 2)),
    sample("TridiagonalSolve", DIAGONALS, normal(2, 3, 2), raises=True),
    *itertools.starmap(banded, itertools.product([True, False], repeat=2)),
    sample(
        "BandedTriangularSolve",
        f32([[2, 3, 4]]),
        normal(3, 2),
        grad="TF's drops the axis of a single band",
    ),
    sample("BandedTriangularSolve", normal(3, 2), normal(2, 2), raises=True),
    # TensorFlow's own gradient leaves out a conjugate.
    sample(
        "TridiagonalSolve",
        DIAGONALS[0] + complex_normal(3, 4) / 3,
        complex_normal(4, 2),
        reference=dense_solve,
    ),
]
