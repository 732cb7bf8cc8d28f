"""TensorFlow's devices and settings, and its tensors as NumPy arrays."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tf2jax._sources.live.captures import numpy_dtype

version: str = tf.__version__


def available_platforms() -> list[str]:
    kinds = {device.device_type for device in tf.config.list_logical_devices()}
    gpu = "ROCM" if tf.test.is_built_with_rocm() else "CUDA"
    return sorted(gpu if kind == "GPU" else kind for kind in kinds)


def on(platform: str) -> contextlib.AbstractContextManager[Any]:
    return tf.device(f"/{'GPU' if platform in ('CUDA', 'ROCM') else platform}:0")


@contextlib.contextmanager
def without_tensor_float_32() -> Iterator[None]:
    was_on = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(was_on)


def to_numpy(tensor: Any) -> np.ndarray:
    tensor = tf.convert_to_tensor(tensor)
    dtype, value = numpy_dtype(tensor.dtype), tensor.numpy()
    return np.asarray(value.view(dtype) if tensor.dtype.is_quantized else value, dtype)


def to_tensor(array: Any, dtype: Any) -> Any:
    array = np.asarray(array, numpy_dtype(dtype))
    if dtype.is_quantized:
        return tf.bitcast(tf.constant(array), dtype)
    return tf.constant(array, dtype)


def encode_image(pixels: np.ndarray, is_jpeg: bool) -> bytes:
    return (tf.io.encode_jpeg(pixels, quality=100) if is_jpeg else tf.io.encode_png(pixels)).numpy()
