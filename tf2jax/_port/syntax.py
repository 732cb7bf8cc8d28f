"""Building Python expressions. A model's text gets in only as an identifier or a string literal."""

from __future__ import annotations

import ast
import dataclasses
import enum
import functools
import keyword
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive

from tf2jax.errors import UnsupportedError

# What the written code calls, and so no variable may hide.
GLOBALS = frozenset(
    """self jax jnp lax nnx np stored attention with_gradient quick_gelu upsample int max min range
    tuple len ValueError""".split()  # noqa: SIM905
)


class Reference:
    """Stands in an expression for something whose spelling is decided later."""


@dataclasses.dataclass(eq=False)
class Symbol(Reference):
    """A variable that is assigned once."""

    hint: str = ""
    # It is named after its hint, and never takes the name of a variable that is no longer needed.
    is_named: bool = False


@dataclasses.dataclass(frozen=True)
class Size(Reference):
    """A symbolic dimension."""

    dim: Any


class Code(str):
    """An expression that the porter itself spells."""


def _number(value: int | float) -> ast.expr:
    if isinstance(value, float) and math.isnan(value):
        return py("jnp.nan")
    if math.copysign(1, value) < 0:
        return ast.UnaryOp(ast.USub(), _number(-value))
    return py("jnp.inf") if value == math.inf else ast.Constant(value)


def short(value: float) -> float:
    """With no more digits than a float32 holds, if it is one."""
    with np.errstate(over="ignore"):
        return float(str(np.float32(value))) if float(np.float32(value)) == value else value


def literal(value: Any) -> ast.expr:
    match value:
        case ast.expr():
            return value
        case Code():
            return py(value)
        case enum.Enum():
            owner = lax_class(type(value))
            return py(f"{owner}.{value.name}")
        case Reference() | str() | bool() | None | complex() if not isinstance(value, np.generic):
            return ast.Constant(value)  # type: ignore[arg-type]
        case Primitive() if name := public_name(value):
            return py(name)
        case np.dtype():
            return py(f"jnp.{value.name}")
        case np.ndarray():
            return literal(list(value) if value.ndim else value[()])
        case np.generic():
            is_single = value.dtype == np.float32
            return literal(short(float(value)) if is_single else value.item())
        case int() | float():
            return _number(value)
        case slice():
            ends = (value.start, value.stop, value.step)
            return ast.Slice(*(None if end is None else literal(end) for end in ends))
        case tuple() if hasattr(value, "_fields"):
            given = {k: x for k, x in value._asdict().items() if x != () or "batching" not in k}  # type: ignore[attr-defined]
            return call(lax_class(type(value)), **given)
        case tuple():
            return ast.Tuple(list(map(literal, value)), ast.Load())
        case list():
            return ast.List(list(map(literal, value)), ast.Load())
        case dict():
            return ast.Dict(list(map(literal, value)), list(map(literal, value.values())))
    if value is ...:
        return ast.Constant(...)
    if jax.export.is_symbolic_dim(value):
        return literal(Size(value))
    raise UnsupportedError(f"A {type(value).__name__} cannot be written as source.")


def public_name(primitive: Primitive) -> str | None:
    names = (
        f"{prefix}.{name}"
        for prefix, module in (("lax", jax.lax), ("lax.linalg", jax.lax.linalg))
        for name in sorted(vars(module))
        if vars(module)[name] is primitive
    )
    return next(names, None)


def lax_class(kind: type) -> str:
    for name, owner in (("lax", jax.lax), ("lax.linalg", jax.lax.linalg)):
        if getattr(owner, kind.__name__, None) is kind:
            return f"{name}.{kind.__name__}"
    raise UnsupportedError(f"JAX has no public name for a {kind.__name__}.")


def replaced(node: Any, replace: Callable[[ast.AST], Any]) -> Any:
    """A copy, but for the subtrees for which `replace` gives another."""
    if isinstance(node, list):
        return [replaced(item, replace) for item in node]
    if not isinstance(node, ast.AST):
        return node
    if (new := replace(node)) is not None:
        return new
    return type(node)(**{name: replaced(value, replace) for name, value in ast.iter_fields(node)})


@functools.cache
def _parsed(template: str, count: int, names: tuple[str, ...]) -> ast.expr:
    text = template.format(*(f"__{i}" for i in range(count)), **{x: f"__{x}" for x in names})
    return ast.parse(text, mode="eval").body


def py(template: str, /, *args: Any, **kwargs: Any) -> ast.expr:
    """Like `str.format`, but each value becomes a subtree, and so cannot change the syntax."""
    values = {f"__{key}": value for key, value in (*enumerate(args), *kwargs.items())}

    def fill(node: ast.AST) -> ast.expr | None:
        return (
            literal(values[node.id]) if isinstance(node, ast.Name) and node.id in values else None
        )

    return replaced(_parsed(str(template), len(args), tuple(kwargs)), fill)


def call(function: Any, /, *args: Any, **kwargs: Any) -> ast.Call:
    """A function that is given as text must be the porter's own."""
    callee = py(function) if isinstance(function, str) else literal(function)
    keywords = [ast.keyword(name, literal(value)) for name, value in kwargs.items()]
    return ast.Call(callee, list(map(literal, args)), keywords)


def resolved(tree: ast.expr, spell: Callable[[Any], ast.expr | None]) -> ast.expr:
    """A copy in which `spell` has replaced the references that it knows."""

    def replace(node: ast.AST) -> ast.expr | None:
        is_reference = isinstance(node, ast.Constant) and isinstance(node.value, Reference)
        return spell(node.value) if is_reference else None  # type: ignore[attr-defined]

    return replaced(tree, replace)


def references(tree: ast.AST) -> Iterator[Any]:
    """In the order in which they run: the arguments of a call come before what it calls."""
    if isinstance(tree, ast.Constant) and isinstance(tree.value, Reference):
        yield tree.value
    children = list(ast.iter_child_nodes(tree))
    for child in [*children[1:], children[0]] if isinstance(tree, ast.Call) else children:
        yield from references(child)


def text(value: Any) -> str:
    return ast.unparse(literal(value))


def unique(name: str, taken: Collection[str]) -> str:
    numbered = (f"{name.removesuffix('_')}_{number}" for number in range(2, len(taken) + 3))
    return name if name not in taken else next(x for x in numbered if x not in taken)


def argument_name(name: str) -> str:
    """With `_` for each character that Python forbids, or would read as another."""
    kept = (c if f"a{c}".isidentifier() else "_" for c in name)
    name = "".join(c if unicodedata.is_normalized("NFKC", f"a{c}") else "_" for c in kept)
    # In a class, Python renames what starts with two underscores.
    name = re.sub("^_+", "_", name if name.isidentifier() else f"_{name}")
    return f"{name}_" if keyword.iskeyword(name) or name in GLOBALS or name == "_" else name


def words(name: str) -> list[str]:
    """The parts of a name, in lower case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", name[-200:])
    return re.findall("[a-z0-9]+", spaced.lower())


def snake_case(parts: list[str], default: str) -> str:
    first = next((i for i, word in enumerate(parts) if not word[0].isdigit()), None)
    parts = [default, *parts] if first is None else parts[first:] + parts[:first]
    name = "_".join(word for i, word in enumerate(parts) if parts[i - 1 : i] != [word])[:60]
    return f"{name}_" if keyword.iskeyword(name) else name
