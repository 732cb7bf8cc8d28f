"""Running a concrete function, be it live or restored from a TF2 SavedModel."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf2jax._check.calls import Arrays, Call, input_specs, output_specs
from tf2jax._check.tensorflow import plain_files
from tf2jax._check.tensorflow.runner import TensorFlowRunner
from tf2jax._check.tensorflow.setup import to_numpy, to_tensor
from tf2jax._graph.ir import Table, Tensor, Variable
from tf2jax._sources.live import tf_internals
from tf2jax._sources.saved_model.model import Model


class _FunctionRunner(TensorFlowRunner):
    def __init__(self, concrete: Any, call: Call, argument_names: Sequence[str]) -> None:
        self._concrete, closure = concrete, call.trace.closure
        captured = list(zip(closure.captures, concrete.captured_inputs, strict=True))
        self._tables = [
            (handle, _exported(handle, *table.variables))
            for table, handle in captured
            if isinstance(table, Table) and table.variables
        ]
        self._handles = {v: handle for v, handle in captured if isinstance(v, Variable)}
        # A trace has its arguments in the order of the Python parameters, and TensorFlow has not.
        ours = zip(closure.function.args, input_specs(call.trace), strict=False)
        by_argument = {arg.node: name for arg, name in ours}
        self._order = [by_argument[name] for name in argument_names[: len(by_argument)]]
        super().__init__(call)

    def _read(self) -> dict[str, np.ndarray]:
        return {
            variable.key: to_numpy(
                tf.raw_ops.ReadVariableOp(resource=handle, dtype=_dtype(variable))
            )
            for variable, handle in self._handles.items()
        }

    def _write(self, values: Arrays) -> None:
        for handle, (keys, held) in self._tables:
            tf.raw_ops.LookupTableImportV2(table_handle=handle, keys=keys, values=held)
        for variable, handle in self._handles.items():
            if variable.key in values:
                value = to_tensor(values[variable.key], _dtype(variable))
                tf.raw_ops.AssignVariableOp(resource=handle, value=value)

    def _tensors(self, inputs: Arrays) -> dict[str, Any]:
        pairs = zip(self._order, self._concrete.inputs, strict=False)
        return {name: to_tensor(inputs[name], placeholder.dtype) for name, placeholder in pairs}

    def _run(self, tensors: Arrays) -> list[Any]:
        outputs = tf_internals.call_flat(self._concrete, list(tensors.values()))
        return list(filter(tf.is_tensor, tf.nest.flatten(outputs, expand_composites=True)))

    def _outputs(self, inputs: Arrays) -> list[np.ndarray]:
        return list(map(to_numpy, self._run(self._tensors(inputs))))

    def _gradients(
        self, inputs: Arrays, cotangents: Arrays, names: list[str], keys: list[str]
    ) -> list[np.ndarray | None]:
        tensors = self._tensors(inputs)
        handles = {variable.key: handle for variable, handle in self._handles.items()}
        sources = [*(tensors[name] for name in names), *(handles[key] for key in keys)]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            outputs = dict(zip(output_specs(self.call.trace), self._run(tensors), strict=True))
        targets = [outputs[name] for name in cotangents]
        found = tape.gradient(targets, sources, list(map(tf.constant, cotangents.values())))
        return [None if gradient is None else to_numpy(gradient) for gradient in found]


def _dtype(variable: Variable) -> Any:
    return tf.string if variable.dtype == object else tf.as_dtype(variable.dtype)


def _exported(table: Any, keys: Variable, values: Variable) -> Any:
    return tf.raw_ops.LookupTableExportV2(
        table_handle=table, Tkeys=_dtype(keys), Tvalues=_dtype(values)
    )


@contextlib.contextmanager
def live(concrete: Any, call: Call) -> Iterator[TensorFlowRunner]:
    """The user's variables get their values back at the end."""
    runner = _FunctionRunner(concrete, call, [tensor.name for tensor in concrete.inputs])
    try:
        yield runner
    finally:
        runner.assign(runner.variables)


def _follow(holder: Any, path: str) -> Any:
    """The object at an attribute path, in which a name may itself hold dots."""
    if isinstance(holder, Mapping):
        children = holder
    elif isinstance(holder, Sequence):
        children = {str(index): item for index, item in enumerate(holder)}
    else:
        children = vars(holder)
    if path in children:
        return children[path]
    name = max((name for name in children if path.startswith(f"{name}.")), key=len)
    return _follow(children[name], path[len(name) + 1 :])


def _saved_trace(model: Model, root: Any, path: str, name: str) -> Any:
    function = _follow(root, path)
    if isinstance(function, tf.types.experimental.ConcreteFunction):
        return function
    function = function if hasattr(function, "concrete_functions") else function.__call__
    assert model.objects is not None
    names = list(model.objects.function(path).function.concrete_functions)
    return function.concrete_functions[names.index(name)]


@contextlib.contextmanager
def restored(model: Model, call: Call, is_function: bool) -> Iterator[TensorFlowRunner]:
    with plain_files.saved_model_folder(model.files) as folder:
        root = tf.saved_model.load(str(folder), list(model.meta.meta_info_def.tags))
        path, name = call.program.name, call.trace.closure.function.name
        if path in model.signatures and not is_function:
            concrete = root.signatures[path]
        else:
            concrete = _saved_trace(model, root, path, name)
        arguments = model.library.protos[name].signature.input_arg
        yield _FunctionRunner(
            concrete, call, [str(Tensor(argument.name)) for argument in arguments]
        )
