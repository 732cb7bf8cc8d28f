"""Reading the model of a live SentencePiece tokenizer."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from tf2jax._formats import protos
from tf2jax._ops.text.sentencepiece import MAKING_OP


def tokenizer_model(handle: Any) -> bytes | None:
    """No op reads it, but a dataset that holds the handle is serialised with all that it needs."""
    if "Sentencepiece" not in repr(handle):
        return None
    dataset = tf.data.experimental.to_variant(tf.data.Dataset.from_tensors(handle))
    data = tf.raw_ops.DatasetToGraphV2(input_dataset=dataset).numpy()
    nodes = protos.parse(protos.GraphDef, data, "A tokenizer").node
    return next((node.attr["model"].s for node in nodes if node.op == MAKING_OP), None)
