"""The variables and assets of a graph, and functions cut from it that capture them."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from tf2jax._formats import dtypes, protos
from tf2jax._formats.protos import Message
from tf2jax._formats.tensors import decode_shape
from tf2jax._graph.ir import Capture, Closure, Node, Table, Tensor, Variable
from tf2jax._sources.graph_def.table_ops import shared_as
from tf2jax._sources.saved_model import endpoints
from tf2jax._sources.saved_model.model import Model
from tf2jax.errors import ModelFormatError


class Session:
    def __init__(self, model: Model) -> None:
        self.model = model
        # The objects of a TF2 model say for themselves how they are set up.
        self.init_ops = [] if model.objects else model.init_ops()
        self._decoded: dict[str, Node] = {}

    def node(self, name: str) -> Node:
        """A node of the graph, decoded once: a saver's nodes list all of the variables."""
        if name not in self._decoded:
            self._decoded[name] = self.model.graph.node(name)
        return self._decoded[name]

    def variable_defs(self, collection: str) -> list[Message]:
        items = self.model.collection(collection, "node_list", "bytes_list")
        return [
            protos.VariableDef(variable_name=item)
            if isinstance(item, str)
            else protos.parse(protos.VariableDef, item, f"The collection {collection!r}")
            for item in items
        ]

    @functools.cached_property
    def _variables(self) -> dict[str, Variable]:
        listed = self.variable_defs("trainable_variables")
        trainable = {Tensor.parse(entry.variable_name).node for entry in listed}
        has_flags = bool(listed or self.model.collection("variables", "node_list", "bytes_list"))
        shared: dict[tuple[bytes, bytes, bool], Variable] = {}
        found = {}
        for name, proto in self.model.graph.protos.items():
            if proto.op not in endpoints.VARIABLES or (place := shared_as(proto)) is None:
                continue
            if "dtype" not in proto.attr:
                raise ModelFormatError(f"The variable {name!r} has no dtype.")
            dtype, is_ref = (
                dtypes.from_enum(proto.attr["dtype"].type),
                proto.op in endpoints.REFERENCE_VARIABLES,
            )
            shape = decode_shape(proto.attr["shape"].shape) if "shape" in proto.attr else None
            # The oldest op cannot tell a scalar from an unknown shape.
            shape = None if proto.op == "Variable" and shape == () else shape
            is_trainable = name in trainable if has_flags else dtype.kind == "f"
            variable = Variable(name, shape, dtype, is_trainable, is_ref)
            found[name] = shared.setdefault((*place, is_ref), variable)
        return found

    @property
    def tables(self) -> list[Table]:
        return self.model.tables.all()

    @functools.cached_property
    def captures(self) -> dict[Tensor, Capture]:
        """The tensors that loading gives a value."""
        model = self.model
        named: dict[str, Capture] = (
            model.objects.graph_captures() if model.objects else dict(self._variables)
        )
        for index, asset in enumerate(model.asset_files):
            named[Tensor.parse(asset.tensor_info.name).node] = model.asset_path(index)
        return {Tensor(name): value for name, value in named.items() if name in model.graph.protos}

    @functools.cached_property
    def variables(self) -> dict[str, Variable]:
        """Every variable that some function of the model can use, by its key."""
        objects = self.model.objects
        found = objects.variables.values() if objects else self._variables.values()
        return {variable.key: variable for variable in found}

    def closure(
        self, feeds: Sequence[Tensor], results: Sequence[Tensor], targets: Sequence[str] = ()
    ) -> Closure:
        """The function from `feeds` to `results` that also runs the nodes in `targets`."""
        fed = set(feeds)
        bound = {tensor: value for tensor, value in self.captures.items() if tensor not in fed}
        function = self.model.graph.cut([*feeds, *bound], results, targets)
        return Closure(function, tuple(bound.values())).pruned()

    def written_by(self, proto: Message) -> Variable | None:
        """The variable that a node's first input is a handle to, if the node can change it."""
        if not proto.input or not proto.op.startswith(("Assign", "Scatter", "ResourceScatter")):
            return None
        capture = self.captures.get(self.through_identities(Tensor.parse(proto.input[0])))
        return capture if isinstance(capture, Variable) else None

    def through_identities(self, tensor: Tensor) -> Tensor:
        graph, seen = self.model.graph, set()
        while graph.op_of(tensor.node) in ("Identity", "RefIdentity") and tensor not in seen:
            seen.add(tensor)
            tensor = Tensor.parse(next(iter(graph.protos[tensor.node].input), ""))
        return tensor
