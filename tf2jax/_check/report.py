"""What a comparison found."""

from __future__ import annotations

import collections
import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from tf2jax._pickles import stored

Kind = Literal["output", "state", "input gradient", "param gradient"]
Status = Literal["match", "mismatch", "not comparable"]

# Of each status but "match", the text lists this many tensors of a kind.
_MOST_LISTED = 8


def printable(text: str) -> str:
    """The text with each character that a terminal would obey spelled out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


@stored
@dataclasses.dataclass(frozen=True)
class Difference:
    """How far one tensor is from TensorFlow's.

    Attributes:
        status: "match", "mismatch" or "not comparable".
        detail: The finding in words.
        error: The absolute error of the element that is worst for its tolerance.
        tolerance: The error allowed in that element.
    """

    status: Status
    detail: str
    error: float = 0.0
    tolerance: float = 0.0

    @property
    def ratio(self) -> float:
        """The error in units of the tolerance; above 1 is a mismatch."""
        if self.tolerance > 0:
            return self.error / self.tolerance
        return math.inf if self.status == "mismatch" else 0.0


@stored
@dataclasses.dataclass(frozen=True, kw_only=True)
class TensorResult(Difference):
    """One output, updated variable or gradient."""

    kind: Kind
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name!r}: {self.status}: {self.detail}"


@stored
@dataclasses.dataclass(frozen=True, kw_only=True)
class NodeResult(Difference):
    """One node, run on TensorFlow's own inputs.

    Attributes:
        chain: The function that holds the node, then each call or loop that leads to it.
    """

    name: str
    op: str
    attributes: Mapping[str, str]
    chain: tuple[str, ...]

    def lines(self) -> Iterator[str]:
        yield f"node {self.name!r} ({self.op})"
        yield f"  {self.detail}"
        if self.attributes:
            yield "  attributes: " + ", ".join(f"{k}={v}" for k, v in self.attributes.items())
        yield from (f"  {step}" for step in self.chain)


@stored
@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """The result of `compare`. It is true if it passed, and `str` gives it as text.

    Attributes:
        model: The model's name or path.
        status: "match", "mismatch", "unchecked" if no output could be compared (or no gradient, if
            they were asked for), or "skipped" if this machine has nothing to compare with.
        reference: What stood for TensorFlow, and where it ran.
        inputs: A description of each input that was used.
        tensors: Each output, updated variable and gradient.
        nodes: Each node in running order, if they were compared.
        notes: Whatever else a reader should know.
        first_bad_layer: With `jax_fn`, the name of the first layer whose result it gets wrong.
    """

    model: str
    status: Literal["match", "mismatch", "unchecked", "skipped"]
    reference: str = ""
    inputs: Mapping[str, str] = dataclasses.field(default_factory=dict)
    tensors: tuple[TensorResult, ...] = ()
    nodes: tuple[NodeResult, ...] = ()
    notes: tuple[str, ...] = ()
    first_bad_node: NodeResult | None = None
    first_bad_layer: str | None = None

    @property
    def passed(self) -> bool:
        return self.status == "match"

    def __bool__(self) -> bool:
        return self.passed

    def to_dict(self) -> dict[str, Any]:
        """The report as data that JSON can hold. An infinite error becomes None."""

        def plain(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            return {
                k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in pairs
            }

        return dataclasses.asdict(self, dict_factory=plain)

    def _tensor_lines(self) -> Iterator[str]:
        groups = collections.defaultdict(list)
        for tensor in self.tensors:
            groups[tensor.kind, tensor.status].append(tensor)
        for (kind, status), group in groups.items():
            most = 1 if status == "match" and kind != "output" and len(group) > 4 else _MOST_LISTED
            if len(group) > most:
                group.sort(key=lambda tensor: -tensor.ratio)
            yield from map(str, group[:most])
            if len(group) > most:
                yield f"  and {len(group) - most} more of kind {kind!r}: {status}"

    def __str__(self) -> str:
        lines = [f"reference: {self.reference}"] if self.reference else []
        lines += [f"input {name!r}: {text}" for name, text in self.inputs.items()]
        lines += self._tensor_lines()
        if self.first_bad_node:
            first, *rest = self.first_bad_node.lines()
            lines += [f"first bad {first}", *rest]
        lines += [line for note in self.notes for line in f"note: {note}".split("\n")]
        lines = [f"{self.status.upper()}: {self.model}", *(f"  {line}" for line in lines)]
        return "\n".join(map(printable, lines))

    __repr__ = __str__
