"""Running a TFLite model in its own interpreter, with the reference kernels."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tf2jax._check.calls import Arrays, Results
from tf2jax._formats.tflite import enum_name, read_flatbuffer
from tf2jax._graph.ir import Shape
from tf2jax._sources.tflite.model import signatures_of
from tf2jax._sources.tflite.subgraph import operator_name


def _sums_signed_bytes(model: Any) -> bool:
    """The reference kernel of SUM reads int8 as uint8, so its results mean nothing."""
    return any(
        operator_name(model, op) == "SUM"
        and enum_name("TensorType", graph.tensors[op.inputs[0]].type) == "INT8"
        for graph in model.subgraphs
        for op in graph.operators
    )


class _LiteRunner:
    def __init__(self, path: Path, signature: str) -> None:
        self.variables: Arrays = {}
        self.input_shapes: dict[str, Shape] = {}
        self._content, model = path.read_bytes(), read_flatbuffer(path)
        self._key = signature if model.signature_defs else None
        self._ends = signatures_of(model)[signature]
        resolvers = tf.lite.experimental.OpResolverType
        self._resolver, kernels = resolvers.BUILTIN_REF, "reference"
        if _sums_signed_bytes(model) or not self._has_kernels():
            self._resolver, kernels = resolvers.BUILTIN_WITHOUT_DEFAULT_DELEGATES, "optimised"
            self.interpreter()
        self.description = f"TFLite {tf.__version__}, {kernels} kernels"

    def _has_kernels(self) -> bool:
        """A few ops, such as ELU, are missing among the reference kernels."""
        try:
            self.interpreter()
        except ValueError:
            return False
        return True

    def interpreter(self, **settings: Any) -> Any:
        """A new one for each run, since it keeps the state of the last."""
        with warnings.catch_warnings(action="ignore"):
            return tf.lite.Interpreter(
                model_content=self._content,
                experimental_op_resolver_type=self._resolver,
                **settings,
            )

    def values(self, inputs: Arrays, variables: Arrays) -> Results:
        interpreter, ends = self.interpreter(), self._ends
        if self._key is not None:
            outputs = interpreter.get_signature_runner(self._key)(**inputs)
        else:
            for key, index in ends.inputs.items():
                interpreter.resize_tensor_input(index, np.array(inputs[key].shape, np.int32))
            interpreter.allocate_tensors()
            for key, index in ends.inputs.items():
                interpreter.set_tensor(index, inputs[key])
            interpreter.invoke()
            outputs = {key: interpreter.get_tensor(index) for key, index in ends.outputs.items()}
        return {("output", key): np.asarray(value) for key, value in outputs.items()}

    def gradients(self, inputs: Arrays, variables: Arrays, cotangents: Arrays) -> Results:
        raise NotImplementedError("TFLite computes no gradients.")


@contextlib.contextmanager
def opened(path: Path, signature: str) -> Iterator[_LiteRunner]:
    yield _LiteRunner(path, signature)
