"""Running a TFLite model in its own interpreter, with the reference kernels."""

from __future__ import annotations

import contextlib
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from flatbuffers.table import Table

from tf2jax._check.calls import Arrays, Results
from tf2jax._formats.tflite import enum_name, read_flatbuffer
from tf2jax._graph.ir import Shape
from tf2jax._sources.tflite.model import signatures_of
from tf2jax._sources.tflite.subgraph import code_name, operator_name

# Where their tables keep them.
_CODES_FIELD, _VERSION_FIELD = 6, 8


def _sums_signed_bytes(model: Any) -> bool:
    """The reference kernel of SUM reads int8 as uint8, so its results mean nothing."""
    return any(
        operator_name(model, op) == "SUM"
        and enum_name("TensorType", graph.tensors[op.inputs[0]].type) == "INT8"
        for graph in model.subgraphs
        for op in graph.operators
    )


def _with_version(content: bytes, is_chosen: list[bool], newest: int) -> bytes:
    """The chosen ones of `Model.operator_codes` get at most this `version`."""
    data = bytearray(content)
    model = Table(data, int.from_bytes(data[:4], "little"))
    start = model.Vector(model.Offset(_CODES_FIELD))
    for index in np.flatnonzero(is_chosen).tolist():
        code = Table(data, model.Indirect(start + 4 * index))
        if offset := code.Offset(_VERSION_FIELD):
            version = np.frombuffer(data, "<i4", 1, code.Pos + offset)
            np.minimum(version, newest, out=version)
    return bytes(data)


class _LiteRunner:
    def __init__(self, path: Path, signature: str) -> None:
        self.variables: Arrays = {}
        self.input_shapes: dict[str, Shape] = {}
        model = read_flatbuffer(path)
        self._content = path.read_bytes()
        self._key = signature if model.signature_defs else None
        self._ends = signatures_of(model)[signature]
        resolvers = tf.lite.experimental.OpResolverType
        self._resolver, kernels = resolvers.BUILTIN_REF, "reference"
        if _sums_signed_bytes(model) or not self._find_kernels(model):
            self._resolver, kernels = resolvers.BUILTIN_WITHOUT_DEFAULT_DELEGATES, "optimised"
            self._content = path.read_bytes()
            self.interpreter()
        self.description = f"TFLite {tf.__version__}, {kernels} kernels"

    def _find_kernels(self, model: Any) -> bool:
        """The table of reference kernels lacks a few ops, such as ELU, and the newest versions of
        others. One kernel serves all versions of an op, so the model asks for an older one."""
        names = [code_name(code) for code in model.operator_codes]
        while True:
            try:
                self.interpreter()
                return True
            except ValueError as error:
                found = re.search(r"opcode '(\w+)' version '(\d+)'", str(error))
            if not found or int(found[2]) < 2:
                return False
            older = _with_version(self._content, [x == found[1] for x in names], int(found[2]) - 1)
            if older == self._content:
                return False
            self._content = older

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
