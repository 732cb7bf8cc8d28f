"""The variables and assets of a graph, and functions cut from it that capture them."""

from __future__ import annotations

import collections
import functools
from collections.abc import Sequence

from tf2jax._formats import dtypes, protos
from tf2jax._formats.protos import Message
from tf2jax._formats.tensors import decode_shape
from tf2jax._graph.ir import Capture, Closure, Node, Table, Tensor, Variable
from tf2jax._graph.tables import MAKING_OPS, table_of
from tf2jax._load import endpoints
from tf2jax._load.model import INIT_OP_SIGNATURE, Model
from tf2jax.errors import ModelFormatError


def _shared_as(proto: Message) -> tuple[bytes, bytes]:
    """The container and the name under which a node's resource is kept."""
    container, name = (
        proto.attr[attr].s if attr in proto.attr else b"" for attr in ("container", "shared_name")
    )
    return container, name or proto.name.encode()


class Session:
    def __init__(self, model: Model) -> None:
        self.model = model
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
            if proto.op not in endpoints.VARIABLES:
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
            found[name] = shared.setdefault((*_shared_as(proto), is_ref), variable)
        return found

    @functools.cached_property
    def _by_first_input(self) -> dict[str, list[Message]]:
        readers = collections.defaultdict(list)
        for proto in self.model.graph.protos.values():
            if proto.input:
                readers[Tensor.parse(proto.input[0]).node].append(proto)
        return readers

    def _reaching(self, names: Sequence[str]) -> list[Message]:
        """The nodes whose first input is one of these nodes, or what passes one on."""
        found, pending = [], list(names)
        while pending:
            readers = self._by_first_input.get(pending.pop(), [])
            found += readers
            pending += [p.name for p in readers if p.op.endswith(("Identity", "Enter", "Switch"))]
        return sorted(found, key=lambda proto: self.model.graph.positions[proto.name])

    @functools.cached_property
    def _tables(self) -> dict[str, Table]:
        """The table that each node makes. Nodes with one shared name make the same one."""
        graph, sharing = self.model.graph, collections.defaultdict(list)
        for name, proto in graph.protos.items():
            if proto.op in MAKING_OPS:
                sharing[_shared_as(proto)].append(name)
        at_start = {proto.name for proto in endpoints.ancestors(graph, self.init_ops())}
        found: dict[str, Table] = {}
        for names in sharing.values():
            ops = (proto.op for proto in self._reaching(names) if proto.name not in at_start)
            found |= dict.fromkeys(names, table_of(names[0], graph.protos[names[0]], ops))
        return found

    def users_of(self, table: Table) -> list[Message]:
        return self._reaching([name for name, other in self._tables.items() if other is table])

    @property
    def tables(self) -> list[Table]:
        objects = self.model.objects
        return objects.tables() if objects else list(dict.fromkeys(self._tables.values()))

    @functools.cached_property
    def captures(self) -> dict[Tensor, Capture]:
        """The tensors that loading gives a value."""
        model = self.model
        named: dict[str, Capture] = (
            model.objects.graph_captures() if model.objects else {**self._variables, **self._tables}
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

    def init_ops(self) -> list[str]:
        """The nodes that TensorFlow runs once it has restored a SavedModel's variables."""
        signatures = self.model.meta.signature_def
        if INIT_OP_SIGNATURE in signatures:
            names = [info.name for info in signatures[INIT_OP_SIGNATURE].outputs.values()]
        else:
            names = self.model.collection("saved_model_main_op", "node_list")
            names = names or self.model.collection("legacy_init_op", "node_list")
        return [Tensor.parse(name).node for name in names]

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
