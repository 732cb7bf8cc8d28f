"""The statements of a function, before its variables have names."""

from __future__ import annotations

import ast
import collections
import dataclasses
import functools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import jax

from tf2jax._port.parts import Part
from tf2jax._port.syntax import Symbol, references, resolved

# Of a statement that others are merged into, in calls, operators, names and numbers.
_LARGEST, _LARGEST_ARGUMENT = 15, 5
# How many steps back two values must be alike to count as the same place in two blocks.
_DEPTH = 3


@dataclasses.dataclass(frozen=True, eq=False)
class Step:
    """`target = value`, after the definitions of the functions that the value calls."""

    # A symbol, or nested tuples of them.
    target: Any
    value: ast.expr
    functions: tuple[Local, ...] = ()
    # It is not merged into the statement that reads it.
    stands_alone: bool = False
    # It is a norm, an activation or arithmetic, which may wrap a layer's result.
    is_pointwise: bool = False
    # For `for block in blocks`: that attribute, and the variable that each block replaces.
    loop: tuple[Part, Symbol] | None = None

    @functools.cached_property
    def targets(self) -> list[Symbol]:
        return jax.tree.leaves(self.target)

    @functools.cached_property
    def references(self) -> list[Any]:
        """All that it needs from outside, once for each mention."""
        found = [*references(self.value), *(x for f in self.functions for x in f.references())]
        own = [function.name for function in self.functions]
        return [x for x in found if x not in own] + ([self.loop[0]] if self.loop else [])

    @functools.cached_property
    def reads(self) -> list[Symbol]:
        return [x for x in self.references if isinstance(x, Symbol)]

    @functools.cached_property
    def parts(self) -> list[Part]:
        return [x for x in self.references if isinstance(x, Part)]


@dataclasses.dataclass(frozen=True, eq=False)
class Local:
    """A function inside another. An argument that is a tuple is unpacked."""

    name: Symbol
    args: tuple[Any, ...]
    steps: list[Step]
    result: ast.expr

    def references(self) -> Iterator[Any]:
        own = {*jax.tree.leaves(self.args), *(x for step in self.steps for x in step.targets)}
        found = [*(x for step in self.steps for x in step.references), *references(self.result)]
        return (x for x in found if x not in own)


def parts_in(trees: Sequence[ast.expr]) -> list[Part]:
    return [x for tree in trees for x in references(tree) if isinstance(x, Part)]


def _size(tree: ast.expr) -> int:
    if isinstance(tree, ast.Tuple) and not any(isinstance(x, Symbol) for x in references(tree)):
        return 1 + len(tree.elts) // 2
    children = [x.value if isinstance(x, ast.keyword) else x for x in ast.iter_child_nodes(tree)]
    inner = sum(_size(child) for child in children if isinstance(child, ast.expr))
    return inner + (not isinstance(tree, ast.Attribute))


def _fits(inner: Step, outer: Step) -> bool:
    """A line has one heavy layer at most, with a short argument, and then what finishes it."""
    size = _size(inner.value)
    layers = sum(part.is_layer for part in (*inner.parts, *outer.parts))
    if size + _size(outer.value) > _LARGEST or layers > 2:
        return False
    if any(part.is_heavy for part in outer.parts):
        is_short = size <= _LARGEST_ARGUMENT and len(inner.reads) < 2
        return is_short and not any(part.is_heavy for part in inner.parts)
    is_bare = size <= 3
    return is_bare or outer.is_pointwise or not any(part.is_layer for part in inner.parts)


def _merged(steps: Sequence[Step], ends: Sequence[ast.expr], alone: Collection[Any]) -> list[Step]:
    """Values that are read once move into their reader, as far as that stays one short thought."""
    uses = collections.Counter(x for step in steps for x in step.reads)
    uses.update(x for end in ends for x in references(end))
    waiting: dict[Symbol, Step] = {}
    kept: dict[Step, None] = {}
    for step in steps:
        for symbol in [x for x in references(step.value) if x in waiting]:
            inner = waiting[symbol]
            if _fits(inner, step):
                step = dataclasses.replace(
                    step, value=resolved(step.value, {symbol: inner.value}.get)
                )
                del kept[inner]
        kept[step] = None
        is_simple = isinstance(step.target, Symbol) and not (step.functions or step.stands_alone)
        if is_simple and uses[step.target] == 1 and step.target not in alone:
            waiting[step.target] = step
    return list(kept)


def form_of(step: Step) -> Any:
    """What is left without variables and without the settings of layers."""
    blank = ast.dump(resolved(step.value, lambda x: ast.Name(type(x).__name__)))
    return blank, len(step.targets), *((x.template, *x.options) for x in step.parts)


def _likenesses(steps: Sequence[Step]) -> dict[Symbol, int]:
    """Equal for the values whose last few steps are alike."""
    numbers: dict[Any, int] = {}
    forms = {step: numbers.setdefault(form_of(step), len(numbers)) for step in steps}
    found: dict[Symbol, int] = {}
    for _ in range(_DEPTH):
        keys = {x: (forms[s], *map(found.get, s.reads)) for s in steps for x in s.targets}
        found = {x: numbers.setdefault(key, len(numbers)) for x, key in keys.items()}
    return found


def merged(steps: Sequence[Step], ends: Sequence[ast.expr]) -> list[Step]:
    """What mostly ends a line ends one everywhere, or a last block would run into the head."""
    likenesses, lines = _likenesses(steps), _merged(steps, ends, ())
    early = preparations(lines)
    ending = collections.Counter(likenesses[x] for s in lines if s not in early for x in s.targets)
    total = collections.Counter(likenesses.values())
    usual = {number for number, count in ending.items() if count > max(1, total[number] / 2)}
    return _merged(steps, ends, {x for x, number in likenesses.items() if number in usual})


def preparations(steps: Sequence[Step]) -> set[Step]:
    """Those that no layer or weight has a part in, such as making a mask."""
    later: set[Symbol] = set()
    for step in steps:
        if step.parts or not later.isdisjoint(step.reads):
            later.update(step.targets)
    return {step for step in steps if later.isdisjoint(step.targets)}


def ordered(
    steps: Sequence[Step], ends: Sequence[ast.expr], first: Collection[Step] = ()
) -> list[Step]:
    """Those that are needed, depth first, so that equal structure gives an equal order."""
    makers = {symbol: step for step in steps for symbol in step.targets}
    done: dict[Step, None] = {}
    pending = [makers[x] for end in ends for x in references(end) if x in makers][::-1]
    while pending:
        missing = [makers[x] for x in pending[-1].reads if x in makers and makers[x] not in done]
        pending += reversed(missing)
        if not missing:
            done.setdefault(pending.pop())
    return sorted(done, key=lambda step: step not in first)


def tidied(steps: Sequence[Step], ends: Sequence[ast.expr]) -> list[Step]:
    steps = merged(ordered(steps, ends), ends)
    return ordered(steps, ends, preparations(steps))
