"""The models that tools/make_text_models.py wrote, and TensorFlow's results."""

import tarfile
from pathlib import Path

import numpy as np

from tf2jax._eval.registry import RULES
from tf2jax._formats import protos

ARCHIVE = Path(__file__).with_name("data") / "models.tar.xz"


def unpack(folder):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder


def text_ops():
    """TensorFlow itself lacks these, so the recorded results stand in for samples."""
    defined = protos.OpList.FromString(protos.packaged_data("text_ops.pb.zlib")).op
    return {op.name for op in defined} & RULES.keys()


def as_array(dtype, shape, items):
    items = [item.encode("latin-1") for item in items] if dtype == "object" else items
    return np.array(items, dtype).reshape(shape)
