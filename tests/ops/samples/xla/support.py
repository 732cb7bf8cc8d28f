"""XLA's messages and functions of scalars, as attributes of samples."""

import functools

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla  # noqa: F401 - registers the gradients
from tensorflow.compiler.xla import xla_data_pb2

from tests.ops import sample

in_xla = functools.partial(sample.sample, xla=True)


def message(name, **fields):
    return getattr(xla_data_pb2, name)(**fields).SerializeToString()


def scalars(function, *dtypes):
    return sample.subgraph(function, dtypes or (tf.float32,) * 2)
