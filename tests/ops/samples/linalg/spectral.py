import numpy as np
import tensorflow as tf

from tests.ops.retired import retired
from tests.ops.sample import INF, NAN, complex_normal, f32, normal, sample
from tests.ops.samples.linalg.matrices import COMPLEX, GENERAL, HERMITIAN, POSITIVE

# The vectors of singular values that lie close together are sensitive to rounding.
SPREAD = f32([1, 2, 3])
IDENTITY = np.eye(3, dtype=np.float32)


def outer(u, v):
    """The outer product of each pair of columns, which their common sign does not change."""
    return u[..., :, None, :] * tf.math.conj(v[..., None, :, :])


def eigenspaces(values, vectors):
    return values, outer(vectors, vectors)


def ordered_eigenspaces(values, vectors):
    order = tf.argsort(tf.math.real(values) + tf.math.imag(values) / 4)
    return [tf.gather(x, order, axis=-1, batch_dims=1) for x in eigenspaces(values, vectors)]


def packed_eigenspaces(packed):
    return eigenspaces(packed[..., 0, :], tf.linalg.matrix_transpose(packed[..., 1:, :]))


def packed_eig(x):
    values, vectors = tf.linalg.eigh(x)
    return tf.concat([values[..., None, :], tf.linalg.matrix_transpose(vectors)], -2)


def singular_spaces(s, u, v):
    count = s.shape[-1]
    return tf.math.real(s), outer(u[..., :count], v[..., :count]), outer(u, u), outer(v, v)


def values_only(values, *_):
    return values


def real_values(values, *_):
    return tf.math.real(values)


def raw_svd(x):
    return tf.raw_ops.Svd(input=x)


SAMPLES = [
    sample("SelfAdjointEigV2", POSITIVE, post=eigenspaces),
    sample("SelfAdjointEigV2", HERMITIAN, post=eigenspaces),
    sample("SelfAdjointEigV2", POSITIVE, compute_v=False, post=values_only),
    sample("SelfAdjointEigV2", IDENTITY),
    sample("SelfAdjointEigV2", normal(2, 0, 0)),
    sample("SelfAdjointEigV2", f32([[NAN, 2], [2, 4]]), raises=True),
    sample("Eig", GENERAL, Tout=tf.complex64, post=ordered_eigenspaces),
    sample("Eig", f32([[[1, -2], [3, 1]]]), Tout=tf.complex64, post=ordered_eigenspaces),
    sample(
        "Eig",
        (COMPLEX + np.diag([4, 0, 2])).astype(np.complex128),
        Tout=tf.complex128,
        post=eigenspaces,
        except_in=([tf.float32, tf.float64], "their order is open"),
    ),
    sample("Eig", f32([[1, 2], [3, 4]]), Tout=tf.complex64, compute_v=False, post=values_only),
    sample("Svd", POSITIVE * SPREAD, post=singular_spaces),
    sample("Svd", normal(2, 4), post=singular_spaces),
    sample("Svd", complex_normal(3, 2), full_matrices=True, post=singular_spaces),
    sample("Svd", complex_normal(2, 3), compute_uv=False, post=real_values),
    sample(
        "Svd",
        IDENTITY,
        post=singular_spaces,
        except_in=([tf.complex64, tf.complex128], "equal values leave the vectors open"),
    ),
    sample("Svd", f32([[[INF, 1], [1, 1]], [[NAN, 1], [1, 1]]]), post=values_only),
    sample("Svd", normal(2, 0), full_matrices=True, grad="TF's fails on empty matrices"),
    retired(sample("SelfAdjointEig", POSITIVE[0], post=packed_eigenspaces), packed_eig),
    retired(sample("BatchSelfAdjointEig", POSITIVE, post=packed_eigenspaces), packed_eig),
    retired(sample("BatchSelfAdjointEigV2", POSITIVE, post=eigenspaces), tf.linalg.eigh),
    retired(sample("BatchSvd", POSITIVE * SPREAD, post=singular_spaces), raw_svd),
]
