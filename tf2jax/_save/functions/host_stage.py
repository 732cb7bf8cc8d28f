"""The host stage of an imported model, as TensorFlow's nodes again."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tf2jax import _config
from tf2jax._api import staged_calls, structure
from tf2jax._api.function import AnnotatedFunction
from tf2jax._api.static_arrays import Constant
from tf2jax._api.structure import TensorSpec
from tf2jax._eval.registry import has_effect
from tf2jax._formats import op_defs
from tf2jax._formats.dtypes import STRING
from tf2jax._formats.protos import Message
from tf2jax._graph.ir import (
    CUSTOM_GRADIENT,
    EXPOSE,
    TENSORFLOW_KERNEL,
    Function,
    Node,
    Opaque,
    Table,
    Tensor,
)
from tf2jax._graph.order import build_function
from tf2jax._passes import example_strings
from tf2jax._save.functions import inputs as inputs_
from tf2jax._save.functions.bodies import Body, FunctionBody, Value, encoded_tensor
from tf2jax._sources.graph_def.table_ops import FILLING_OPS
from tf2jax.errors import InputError, InputTypeError, Tf2JaxError, UnsupportedError

# The sizes of the batch, and of the other open axes, in made-up inputs.
_TRIALS = ((7, 3), (11, 5))


class HostStage:
    """`example` is a batch as `fn.preprocess` takes it, or None to make some up."""

    def __init__(self, fn: Any, example: Any) -> None:
        program = fn._program if isinstance(fn, AnnotatedFunction) else None
        if program is None:
            raise InputTypeError(
                f"preprocess= takes what `load` or `convert` returned, not {fn!r}."
            )
        self._program, self._tensors = program, None
        self.trace = min(program.traces, key=lambda trace: trace.inputs.get("training") is True)
        with _config.overridden(program.options):
            if example is not None:
                args = example if isinstance(example, tuple) else (example,)
                self.trace, self._tensors = program.choose(args, {})
            self._stages = program.stages(self.trace)
        self.defaults: Mapping[str, Any] = getattr(program.binding, "defaults", {})
        self.names = self._stages.feature_names
        self.inputs: dict[str, TensorSpec] = {}
        for name, nest in self.trace.inputs.items():
            specs = structure.specs(nest)
            self.inputs |= {
                f"{name}_{i}" if len(specs) > 1 else name: x for i, x in enumerate(specs)
            }

    def marked(self, features: dict[str, Any]) -> dict[str, Any]:
        """As `fn.preprocess` would return them."""
        return staged_calls._marked(self._program, self.trace, features)

    def _made_up(self, batch: int, other: int) -> list[np.ndarray]:
        def one(position: int, spec: TensorSpec) -> np.ndarray:
            sizes = enumerate((None,) if spec.shape is None else spec.shape)
            shape = tuple((other if axis else batch) if n is None else n for axis, n in sizes)
            if spec.dtype == STRING:
                return example_strings.parsable(self.trace.closure, position, shape)
            return np.zeros(shape, spec.dtype)

        return list(itertools.starmap(one, enumerate(self.inputs.values())))

    def _batches(self) -> list[Sequence[Any]]:
        if self._tensors is None:
            return [self._made_up(*trial) for trial in _TRIALS]
        pairs = zip(map(np.asarray, self._tensors), self.inputs.values(), strict=True)
        twice = [
            np.concatenate([x, x]) if x.ndim and (spec.shape or [None])[0] is None else x
            for x, spec in pairs
        ]
        return [self._tensors, twice]

    def features(self) -> inputs_.Inputs:
        batches, parts = self._batches(), self._stages.parts
        try:
            with _config.overridden(self._program.options):
                runs = [self._stages.preprocess(batch) for batch in batches]
        except Tf2JaxError as error:
            if self._tensors is not None:
                raise
            raise InputError(
                f"No made-up input suits the host stage. Pass a real batch as inputs=. {error}"
            ) from error
        runs = [
            {k: x.array() if isinstance(x, Constant) else x for k, x in run.items()} for run in runs
        ]
        pairs = zip(self.names, parts.features, strict=True)
        dtypes = {name: parts.dtypes.get(tensor, runs[0][name].dtype) for name, tensor in pairs}
        sizes = [next((len(x) for x in batch if x.ndim), 0) for batch in batches]
        return inputs_.observed(runs, sizes, dtypes)

    def write(
        self, body: Body, args: Sequence[Value], library: Message
    ) -> tuple[list[Value], Tables]:
        """The features, and the tables that must be filled when the model is loaded."""
        before, writer = self._stages.parts.before, _Writer(library)
        before = _without_filling(before, before.args)
        read = {*before.results, *(tensor for node in before.nodes for tensor in node.inputs)}
        values = dict(zip(before.args, args, strict=False))
        for arg, capture in zip(before.args[len(args) :], self.trace.closure.captures, strict=True):
            if arg in read:
                values[arg] = writer.captured(body, capture)
        return writer.inline(body, before, values), writer.tables


class Tables(dict[Table, str]):
    """Each with the name under which every function finds it."""

    def handle(self, body: Body, table: Table) -> Value:
        if table.contents is None or table.variables:
            raise UnsupportedError(f"The host stage's table {table.name!r} has no fixed contents.")
        keys, values = table.contents
        if table not in self:
            # Models in one process share a name only if they have the same table.
            stored = b"".join(encoded_tensor(x).SerializeToString() for x in table.contents)
            self[table] = f"table_{hashlib.sha256(stored).hexdigest()[:32]}_{len(self)}"
        op = "MutableHashTableOfTensorsV2" if values.ndim > 1 else "MutableHashTableV2"
        return body.add(
            "HashTableV2" if table.is_static else op,
            shared_name=self[table],
            use_node_name_sharing=True,
            key_dtype=keys.dtype,
            value_dtype=values.dtype,
            value_shape=values.shape[1:],
        )

    def fill(self, body: Body, table: Table) -> None:
        if table.contents and len(table.contents[0]):
            contents = map(body.constant, table.contents)
            body.node("LookupTableImportV2", [self.handle(body, table), *contents], {})


def _without_filling(function: Function, captured: Sequence[Tensor] = ()) -> Function:
    """A lasting table is filled from its contents as the model loads, so its file is not needed."""
    lasting = {*captured, *(node.output for node in function.nodes if node.resource)}
    effects = (
        node.name
        for node in function.nodes
        if has_effect(node) and not (node.op in FILLING_OPS and node.inputs[0] in lasting)
    )
    return build_function(function.name, function.args, function.nodes, function.results, effects)


def _grouped(definition: Message, node: Node, values: list[Value]) -> list[Any]:
    lists = [bool(arg.number_attr or arg.type_list_attr) for arg in definition.input_arg]
    spare, rest = len(values) - lists.count(False), iter(values)
    groups = node.groups if lists.count(True) > 1 else [spare if x else None for x in lists]
    return [next(rest) if n is None else list(itertools.islice(rest, n)) for n in groups or ()]


class _Writer:
    def __init__(self, library: Message) -> None:
        self._library, self.tables = library, Tables()
        self._written: dict[Function, FunctionBody] = {}

    def captured(self, body: Body, capture: Any) -> Value:
        if isinstance(capture, np.ndarray):
            return body.constant(capture)
        if isinstance(capture, Table):
            return self.tables.handle(body, capture)
        if isinstance(capture, Opaque) and (model := capture.contents):
            name = f"tokenizer_{hashlib.sha256(model).hexdigest()[:32]}"
            return body.add("SentencepieceOp", model=model, shared_name=name)
        raise UnsupportedError(f"The host stage uses {capture}, which cannot be stored.")

    def _function(self, function: Function, given: Sequence[Value]) -> FunctionBody:
        """A callee takes the last of its node's inputs."""
        if function not in self._written:
            body = self._written[function] = FunctionBody(self._library, "host")
            passed = given[len(given) - len(function.args) :]
            args = [body.argument(x._replace(shape=None)) for x in passed]
            values = dict(zip(function.args, args, strict=True))
            body.finish(self.inline(body, _without_filling(function), values))
        return self._written[function]

    def _node(self, body: Body, node: Node, given: list[Value]) -> list[Value]:
        node = node.attrs["node"] if node.op == TENSORFLOW_KERNEL else node
        if node.op in (CUSTOM_GRADIENT, EXPOSE, "Identity", "IdentityN", "NoOp"):
            return given
        if isinstance(node.resource, Table):
            return [self.tables.handle(body, node.resource)]
        # The oldest ops take a table as a reference to a string.
        is_old = node.op.startswith("LookupTable") and not node.op.endswith("V2")
        definition = op_defs.op_def(node.op + "V2" * is_old)
        if definition is None or node.resource:
            raise UnsupportedError(f"The host stage has the {node}, which cannot be stored.")

        def attribute(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(attribute, value))
            return self._function(value, given).name if isinstance(value, Function) else value

        attrs = {name: attribute(value) for name, value in node.attrs.items()}
        if node.callees:
            attrs["Tout"] = [x.dtype for x in self._written[node.callees[0]].results]
        if node.op == "Const":
            attrs["dtype"] = attrs["value"].dtype
        inputs = _grouped(definition, node, given)
        return body.node(definition.name, inputs, attrs, f"host/{node.name}")[1]

    def inline(self, body: Body, function: Function, values: dict[Tensor, Value]) -> list[Value]:
        for node in function.nodes:
            outputs = self._node(body, node, [values[tensor] for tensor in node.inputs])
            values.update((Tensor(node.name, port), x) for port, x in enumerate(outputs))
        return [values[tensor] for tensor in function.results]
