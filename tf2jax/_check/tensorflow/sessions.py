"""Running a stored graph in a TF1 session."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tf2jax._check.calls import Arrays, Call, input_specs, output_specs
from tf2jax._check.jax_side import trainable_keys
from tf2jax._check.tensorflow import plain_files
from tf2jax._check.tensorflow.runner import TensorFlowRunner
from tf2jax._check.tolerance import is_inexact
from tf2jax._formats.checkpoint import layout
from tf2jax._graph.ir import Tensor, Variable
from tf2jax._sources.live.captures import numpy_dtype, plain_shape
from tf2jax._sources.saved_model.model import Model
from tf2jax._sources.saved_model.session import Session

v1 = tf.compat.v1


def _as_array(value: Any, tensor: Any) -> np.ndarray:
    dtype = numpy_dtype(tensor.dtype)
    return np.array(value.view(dtype) if tensor.dtype.is_quantized else value, dtype)


def _restore_path(prefix: Path) -> str:
    """The oldest savers take a pattern for their shards."""
    counts = [] if layout.index_path(prefix).exists() else layout.v1_shard_counts(prefix)
    return f"{prefix}-?????-of-{counts[0]:05d}" if counts else str(prefix)


class _SessionRunner(TensorFlowRunner):
    def __init__(self, model: Model, call: Call, targets: list[str], session: Any) -> None:
        self._session, stored = session, Session(model)
        meta = v1.MetaGraphDef.FromString(model.meta.SerializeToString())
        for node in meta.graph_def.node:
            node.device = ""
            # Today's TensorFlow refuses the stale shapes and the version names of old files.
            node.attr.pop("_output_shapes", None)
        meta.meta_info_def.tensorflow_version = tf.__version__
        saver = v1.train.import_meta_graph(meta)
        tensor, trace = session.graph.get_tensor_by_name, call.trace
        self._feeds = {name: tensor(spec.name) for name, spec in input_specs(trace).items()}
        self._fetches = {name: tensor(spec.name) for name, spec in output_specs(trace).items()}
        is_op = [name for name, spec in trace.outputs.items() if spec is None]
        self._ops = [Tensor.parse(name.removeprefix("^")).node for name in is_op]
        captures = {tensor(str(source)): value for source, value in stored.captures.items()}
        self._assets = {t: x.item() for t, x in captures.items() if isinstance(x, np.ndarray)}
        self._handles: dict[str, Any] = {}
        self._readers: dict[str, Any] = {}
        self._writers: dict[str, Any] = {}
        for handle, variable in captures.items():
            if isinstance(variable, Variable) and variable in trace.closure.variables:
                self._add_variable(variable, handle)
        # TensorFlow changes a loop to differentiate it, which it can only before the first run.
        self._cotangents: dict[str, Any] = {}
        self._found: dict[Any, Any] | Exception = {}
        try:
            self._add_gradients(call, targets)
        except Exception as error:
            self._found = error
        if saver is not None and model.files.checkpoint is not None and meta.HasField("saver_def"):
            with plain_files.checkpoint_prefix(model.files.checkpoint) as prefix:
                saver.restore(session, _restore_path(prefix))
        session.run(v1.local_variables_initializer())
        session.run(model.init_ops() or v1.tables_initializer(), self._assets)
        super().__init__(call)
        self.input_shapes = {name: plain_shape(x.shape) for name, x in self._feeds.items()}

    def _add_variable(self, variable: Variable, handle: Any) -> None:
        new = v1.placeholder(tf.string if variable.dtype == object else variable.dtype)
        if variable.is_ref:
            read, write = handle, tf.raw_ops.Assign(ref=handle, value=new, validate_shape=False).op
        else:
            read = tf.raw_ops.ReadVariableOp(resource=handle, dtype=new.dtype)
            write = tf.raw_ops.AssignVariableOp(resource=handle, value=new)
        self._handles[variable.key], self._readers[variable.key] = handle, read
        self._writers[variable.key] = write, new

    def _add_gradients(self, call: Call, targets: list[str]) -> None:
        outputs = [self._fetches[name] for name in targets]
        self._cotangents = {
            name: v1.placeholder_with_default(tf.zeros_like(y), y.shape)
            for name, y in zip(targets, outputs, strict=True)
        }
        feeds = [x for x in self._feeds.values() if is_inexact(numpy_dtype(x.dtype))]
        sources = feeds + [self._handles[k] for k in trainable_keys(call) if k in self._handles]
        if outputs and sources:
            found = tf.gradients(
                outputs, sources, [*self._cotangents.values()], stop_gradients=feeds
            )
            pairs = zip(sources, found, strict=True)
            self._found = {x.name: tf.convert_to_tensor(g) for x, g in pairs if g is not None}

    def _run(self, fetches: Arrays, feeds: Any, ops: Any = ()) -> dict[str, np.ndarray]:
        values, _ = self._session.run((dict(fetches), list(ops)), feeds)
        return {name: _as_array(values[name], tensor) for name, tensor in fetches.items()}

    def _read(self) -> dict[str, np.ndarray]:
        return self._run(self._readers, {})

    def _write(self, values: Arrays) -> None:
        feeds = {self._writers[key][1]: value for key, value in values.items()}
        self._run({}, feeds, [self._writers[key][0] for key in values])

    def _fed(self, inputs: Arrays) -> dict[Any, Any]:
        return self._assets | {tensor: inputs[name] for name, tensor in self._feeds.items()}

    def _outputs(self, inputs: Arrays) -> list[np.ndarray]:
        return list(self._run(self._fetches, self._fed(inputs), self._ops).values())

    def _gradients(
        self, inputs: Arrays, cotangents: Arrays, names: list[str], keys: list[str]
    ) -> list[np.ndarray | None]:
        if isinstance(self._found, Exception):
            raise self._found
        feeds = self._fed(inputs) | {self._cotangents[name]: x for name, x in cotangents.items()}
        found = self._run(self._found, feeds)
        sources = [*(self._feeds[name] for name in names), *(self._handles[key] for key in keys)]
        return [found.get(source.name) for source in sources]


@contextlib.contextmanager
def opened(model: Model, call: Call, targets: list[str]) -> Iterator[TensorFlowRunner]:
    # A new graph does not inherit the device that the caller has chosen.
    is_on_cpu = "CPU" in tf.identity(0.0).device
    config = v1.ConfigProto(allow_soft_placement=True, device_count={"GPU": 0} if is_on_cpu else {})
    with contextlib.closing(v1.Session(graph=tf.Graph(), config=config)) as session:
        with session.graph.as_default():
            runner = _SessionRunner(model, call, targets, session)
        yield runner
