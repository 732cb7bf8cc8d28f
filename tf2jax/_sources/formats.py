"""Choosing the reader for a stored graph."""

from __future__ import annotations

import os
from pathlib import Path

from tf2jax._formats.model_files import ModelFiles, read_model
from tf2jax._formats.model_search import find_other_format
from tf2jax._formats.tfjs.model import read_tfjs
from tf2jax._sources.tflite.model import read_tflite


def keras_path(path: str | os.PathLike[str]) -> Path | None:
    kind, file = find_other_format(Path(path).absolute())
    return file if kind == "keras" else None


def read_graphs(path: str | os.PathLike[str], dequantize: bool = False) -> ModelFiles:
    """Like `read_model`, and for the formats that are translated to TensorFlow's graphs too."""
    kind, file = find_other_format(Path(path).absolute())
    if kind == "tflite":
        return read_tflite(file, dequantize)
    return read_tfjs(file) if kind == "tfjs" else read_model(path)
