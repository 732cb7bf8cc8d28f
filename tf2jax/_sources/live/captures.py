"""The variables and constants that a live function captured."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from tf2jax._formats import dtypes
from tf2jax._graph.ir import Capture, Node, Opaque, Shape, Table, Variable
from tf2jax._sources.graph_def import table_ops
from tf2jax._sources.graph_def.decode import Body
from tf2jax._sources.live import tf_internals
from tf2jax._sources.live.named_resources import VARIABLE_OPS, named_table, named_value
from tf2jax._sources.live.tables import live_table
from tf2jax._sources.live.tokenizers import tokenizer_model
from tf2jax.errors import UnsupportedError


def numpy_dtype(dtype: Any) -> np.dtype:
    return dtypes.from_enum(dtype.as_datatype_enum)


def plain_shape(shape: Any) -> Shape:
    return None if shape.rank is None else tuple(shape.as_list())


def _numpy(tensor: Any) -> np.ndarray:
    dtype, value = numpy_dtype(tensor.dtype), tensor.numpy()
    return np.array(value.view(dtype) if tensor.dtype.is_quantized else value, dtype)


class Captures:
    """Gives each captured variable its key in `params`, and keeps its value."""

    def __init__(self, owner: Any = None, key_of: Callable[[str], str] = str) -> None:
        self._key_of = key_of
        # tf-keras freezes a layer by listing its variables here, and leaves their flags alone.
        listed = getattr(owner, "non_trainable_variables", ())
        self._frozen = {id(variable) for variable in listed}
        self.values: dict[Variable, np.ndarray] = {}
        self.names: dict[Variable, str] = {}
        self.sources: dict[Variable, weakref.ref[Any]] = {}
        self._live: dict[int, Any] = {}
        self._variables: dict[Hashable, Variable] = {}
        self._tables: dict[Hashable, Table] = {}
        # The ops of the function, which tell whether it changes its tables.
        self.ops: set[str] = set()

    def learn(self, variables: Iterable[Any]) -> None:
        """Note which handles belong to which variables."""
        with tf.init_scope():
            for variable in variables:
                for component in tf_internals.variable_components(variable):
                    self._live[id(component.handle)] = component

    def capture(self, tensor: Any) -> Capture:
        if not tf_internals.is_eager(tensor):
            raise UnsupportedError(
                f"The function captures {tensor.name!r}, a symbolic tensor of another graph."
                " Pass it as an argument instead."
            )
        if tensor.dtype == tf.variant:
            return Opaque("a captured variant tensor")
        with tf.init_scope():
            if tensor.dtype != tf.resource:
                constant = _numpy(tensor)
                constant.flags.writeable = False
                return constant
            return self._variables.get(id(tensor)) or self._resource(tensor)

    def find(self, body: Body, node: Node) -> Table | Variable | None:
        """The table or the variable that a node stands for, if it outlives the call."""
        is_table = node.op in table_ops.MAKING_OPS and not node.op.startswith("Anonymous")
        if not (is_table or node.op in VARIABLE_OPS):
            return None
        proto = body.protos[node.name]
        place = table_ops.shared_as(proto)
        with tf.init_scope():
            if not is_table:
                return place and (self._variables.get(place) or self._named_variable(node, place))
            if place is not None:
                return self._table(named_table(body, node, *place))
        # Only this node's kernel can reach its table, so it starts afresh.
        key, contents = (body.name, node.name), table_ops.empty_contents(proto)
        new = Table(self._table_name(), contents=contents, is_static=table_ops.is_static(proto))
        return self._tables.get(key) or self._add_table(key, new)

    def _table_name(self) -> str:
        return f"table_{len(self._tables)}" if self._tables else "table"

    def _table(self, handle: Any) -> Table | None:
        # Several handles may lead to one table, and only their text tells.
        if (key := repr(handle)) not in self._tables:
            table = live_table(self._table_name(), handle)
            return table and self._add_table(key, table)
        return self._tables[key]

    def _add_table(self, key: Hashable, table: Table) -> Table:
        # If the function inserts into any table, all are part of `params`.
        inserts = not (table.is_unfilled or self.ops.isdisjoint(table_ops.WRITING_OPS))
        if table.contents and (inserts or table_ops.can_change(table, self.ops)):
            table.variables = table_ops.table_variables(table.name, *table.contents)
            self.values.update(zip(table.variables, table.contents, strict=True))
            self.names.update((variable, variable.key) for variable in table.variables)
        self._tables[key] = table
        return table

    def _named_variable(self, node: Node, place: tuple[bytes, bytes]) -> Variable | None:
        if (value := named_value(node, *place)) is None:
            return None
        shape = None if node.op == "Variable" else node.attrs["shape"]
        like = Variable(
            f"{node.name}:0", shape, node.attrs["dtype"], is_ref=node.op != "VarHandleOp"
        )
        return self._add_variable(place, like, value)

    def _resource(self, handle: Any) -> Capture:
        if (live := self._live.get(id(handle))) is not None:
            name, trainable, value, shape = live.name, live.trainable, live.read_value(), live.shape
        elif (dtype := tf_internals.handle_dtype(handle)) is not None:
            value = tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)
            name, trainable, shape = "Variable:0", False, value.shape
        else:
            return self._table(handle) or Opaque("a captured resource", tokenizer_model(handle))
        is_trained = bool(trainable) and id(live) not in self._frozen
        like = Variable(name, plain_shape(shape), numpy_dtype(value.dtype), is_trained)
        variable = self._add_variable(id(handle), like, value)
        if live is not None:
            self.sources[variable] = weakref.ref(live)
        return variable

    def _add_variable(self, identity: Hashable, like: Variable, value: Any) -> Variable:
        """`like` has TensorFlow's name in place of a key."""
        key = base = self._key_of(like.key.removesuffix(":0"))
        taken, repeats = {variable.key for variable in self.values}, 0
        while key in taken:
            repeats += 1
            key = f"{base}_{repeats}"
        variable = self._variables[identity] = dataclasses.replace(like, key=key)
        self.values[variable], self.names[variable] = _numpy(value), like.key
        return variable
