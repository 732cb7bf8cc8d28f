"""From equations to statements."""

from __future__ import annotations

import ast
import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax._eval.gradients.derivatives import is_inexact
from tf2jax._passes.layers.records import Weight
from tf2jax._port import primitives
from tf2jax._port.equations import BROADCASTING, Body, Equation, Var
from tf2jax._port.parts import Entry, Part
from tf2jax._port.steps import Local, Step, tidied
from tf2jax._port.syntax import (
    Size,
    Symbol,
    call,
    literal,
    py,
    references,
    replaced,
    resolved,
    words,
)
from tf2jax.errors import UnsupportedError

# A constant with more elements goes to the weights file.
_MOST_FLOATS, _MOST_INTEGERS = 4, 12


def constant_part(name: str, entry: Entry) -> Part:
    """A newly initialised model reads it from the file too."""
    return Part(
        "constant",
        name,
        "nnx.Variable(stored({key}))",
        {"key": name},
        entries={"": entry},
        path=name,
    )


def _label(scope: str) -> str:
    """The innermost name of a node that its author chose."""
    names = [name for name in scope.split("/") if name and not name[0].isupper()]
    names = [name for name in names if name.partition("_")[0] not in ("while", "cond", "body")]
    return re.sub(r"_\d+$", "", "_".join(words(names[-1]))) if names else ""


def _one_or_tuple(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else tuple(items)


def _triangle(value: np.ndarray) -> int | None:
    """The size of a causal mask."""
    size = value.shape[-1]
    return size if value.shape == (size, size) and np.array_equal(value, np.tri(size)) else None


def _hoisted(tree: ast.expr, part: Part) -> tuple[ast.expr, Step]:
    """With a variable in place of the call of this part, and the step that gives it its value."""
    calls = [x for x in ast.walk(tree) if isinstance(x, ast.Call)]
    inner = next(x for x in calls if getattr(x.func, "value", None) is part)
    symbol = Symbol()
    return replaced(tree, lambda x: literal(symbol) if x is inner else None), Step(symbol, inner)


class Printer:
    def __init__(self, is_x64: bool, sizes: Mapping[str, Symbol]) -> None:
        """`sizes` has the variable for each symbolic dimension."""
        self._is_x64, self._sizes = is_x64, sizes
        self.known: dict[Var, ast.expr] = {}
        self._scope = ""

    def dtype(self, x: Var) -> Any:
        return np.dtype(np.int32) if x.dtype == np.int64 and not self._is_x64 else x.dtype

    def _spelled_size(self, dim: Any, near: Sequence[Var]) -> ast.expr:
        for x in near:
            is_variable = x in self.known and isinstance(self.known[x], ast.Constant)
            if is_variable and dim in x.shape:
                return py("{}.shape[{}]", self.known[x], x.shape.index(dim))

        def rewritten(node: ast.expr) -> ast.expr:
            match node:
                case ast.Name(name):
                    return literal(self._sizes[name])
                case ast.Call(ast.Name(name), args):
                    spellings = {"floordiv": "{} // {}", "mod": "{} % {}"}
                    return py(spellings.get(name, f"{name}({{}}, {{}})"), *map(rewritten, args))
                case ast.BinOp(left, operator, right):
                    return ast.BinOp(rewritten(left), operator, rewritten(right))
                case ast.UnaryOp(sign, operand):
                    return ast.UnaryOp(sign, rewritten(operand))
            return node

        return rewritten(ast.parse(str(dim).replace("^", "**").strip(), mode="eval").body)

    def sized(self, tree: ast.expr, near: Sequence[Var] = ()) -> ast.expr:
        """Each symbolic dimension is read from one of these variables, or else from an input."""
        return resolved(
            tree, lambda x: self._spelled_size(x.dim, near) if isinstance(x, Size) else None
        )

    def read(self, x: Var, is_weak: bool = False) -> ast.expr:
        """A weak number gets its dtype from the other operand."""
        if x.value is None or x in self.known:
            return self.known[x]
        value, dtype = x.value, self.dtype(x)
        if x.is_number:
            is_large = (
                isinstance(value, np.ndarray) and dtype.kind in "iu" and abs(int(value)) >> 31
            )
            is_bare = is_weak and not is_large and dtype.kind != "b"
            return literal(value) if is_bare else call(dtype, value)
        if (
            dtype.kind in "iu"
            and np.array_equal(value.ravel(), np.arange(value.size))
            and value.size > 2
        ):
            steps = call("jnp.arange", value.size, dtype=dtype)
            return steps if value.ndim == 1 else call(py("{}.reshape", steps), *value.shape)
        if value.size > 4 and value.ndim > 1 and (rows := _triangle(value)):
            return call("jnp.tri", rows, dtype=dtype)
        if not value.size:
            return call("jnp.zeros", value.shape, dtype)
        if value.size <= (_MOST_FLOATS if is_inexact(x) else _MOST_INTEGERS):
            return call("jnp.array", value, dtype)
        name = f"{_label(self._scope)}_constant"
        weight = Weight(name, value.shape, constant=value.astype(dtype))
        return self.known.setdefault(x, py("{}[...]", constant_part(name, Entry.of(weight))))

    def _operands(self, eqn: Equation) -> list[ast.expr]:
        if eqn.name in BROADCASTING or (eqn.name == "div" and is_inexact(eqn.outputs[0])):
            peers = eqn.inputs[eqn.name == "where" :]
            typed = [x.dtype for x in peers if not x.is_number]
            return [self.read(x, x.dtype in typed and x in peers) for x in eqn.inputs]
        return [self.read(x) for x in eqn.inputs]

    def _symbols(self, variables: Sequence[Var], hint: str = "") -> list[Symbol]:
        symbols = [Symbol(hint) for _ in variables]
        self.known.update(zip(variables, map(literal, symbols), strict=True))
        return symbols

    def _local(
        self,
        name: str,
        body: Body,
        pack: Callable[[list[Any]], Any],
        result: Callable[[list[Any]], Any],
    ) -> Local:
        args = pack(self._symbols(body.args))
        steps = self.steps(body)
        end = self.sized(literal(result([self.read(x) for x in body.results])))
        return Local(Symbol(name, is_named=True), tuple(args), tidied(steps, [end]), end)

    def _control(self, eqn: Equation, xs: list[ast.expr], ys: list[Symbol]) -> Step:
        target, bodies, params = _one_or_tuple(ys), eqn.bodies, eqn.params
        value: ast.expr
        if eqn.name == "cond":
            is_bool = eqn.inputs[0].dtype == bool
            names = ("if_false", "if_true") if is_bool else ["branch"] * len(bodies)
            local = [
                self._local(n, x, list, _one_or_tuple) for n, x in zip(names, bodies, strict=True)
            ]
            called = [each.name for each in local]
            value = (
                call("lax.cond", *xs, *called[::-1]) if is_bool else call("lax.switch", *xs, called)
            )
        elif eqn.name == "while":
            local = [
                self._local(name, body, lambda args: [_one_or_tuple(args)], _one_or_tuple)
                for name, body in zip(("goes_on", "step"), bodies, strict=True)
            ]
            value = call("lax.while_loop", local[0].name, local[1].name, _one_or_tuple(xs))
        elif eqn.name == "scan":

            def halves(items: Sequence[Any]) -> tuple[Any, Any]:
                count = params["num_carry"]
                return _one_or_tuple(items[:count]), _one_or_tuple(items[count:])

            local, target = [self._local("step", bodies[0], halves, halves)], halves(ys)
            options = {"length": params["length"]} if len(xs) == params["num_carry"] else {}
            options |= {"reverse": True} if params["reverse"] else {}
            value = call("lax.scan", local[0].name, *halves(xs), **options)
        elif eqn.name == "with_gradient":

            def gradients(found: list[Any]) -> tuple[Any, ...]:
                rest = iter(found)
                return tuple(next(rest) if is_inexact(x) else None for x in eqn.inputs)

            local = [
                self._local("forward", bodies[0], list, _one_or_tuple),
                self._local("backward", bodies[1], list, gradients),
            ]
            value = call(call("with_gradient", local[0].name, local[1].name), *xs)
        else:

            def pair(items: Sequence[Any]) -> tuple[Any, Any]:
                return _one_or_tuple(items[: len(ys)]), _one_or_tuple(items[len(ys) :])

            local = [self._local("combine", bodies[0], pair, _one_or_tuple)]
            if eqn.name == "reduce":
                value = call("lax.reduce", *pair(xs), local[0].name, params["dimensions"])
            else:
                value = primitives.window_call(eqn, *pair(xs), local[0].name)
        return Step(target, self.sized(value), tuple(local))

    def _layer(self, eqn: Equation, xs: list[ast.expr], ys: list[Symbol]) -> list[Step]:
        stock = eqn.params["stock"]
        layer, inputs = stock.layer, dict(zip(stock.layer.inputs, xs, strict=True))
        for (role, x), given in zip(inputs.items(), eqn.inputs, strict=True):
            if is_inexact(given) and given.dtype != layer.dtype and not layer.weights:
                inputs[role] = py("{}.astype({})", x, layer.dtype)
            is_operand = role not in ("x", "query", "key", "value") and layer.kind == "attention"
            name = re.sub(r"_\d+$", "", role)
            if role == "key" and layer.inputs[role] != layer.inputs["query"] and layer.weights:
                name, is_operand = "memory", True
            if (is_operand or role == "mask") and isinstance(x, ast.Constant):
                for symbol in (each for each in references(x) if isinstance(each, Symbol)):
                    if not symbol.is_named:
                        symbol.hint, symbol.is_named = name, True
        value, hint = stock.call(inputs), "_".join(words(layer.name.rpartition("/")[2]))
        names, picks = jax.tree.leaves(stock.returns), [stock.picks[x] for x in layer.outputs]
        results = {name: Symbol(hint if name == "y" else name) for name in names}
        steps = []
        for part in stock.parts[:-1]:  # Each gets a line.
            value, step = _hoisted(self.sized(value), part)
            steps.append(step)
        target = jax.tree.map(results.get, stock.returns)
        steps.append(Step(target, self.sized(value), is_pointwise=layer.kind != "pool"))
        for output, y, pick in zip(eqn.outputs, ys, picks, strict=True):
            if isinstance(picked := py(pick, **results), ast.Constant):
                self.known[output] = picked
            else:
                steps.append(Step(y, picked))
        return steps

    def _equation(self, eqn: Equation) -> list[Step]:
        self._scope = eqn.scope
        xs, ys = self._operands(eqn), self._symbols(eqn.outputs, _label(eqn.scope))
        if eqn.name == "layer":
            return self._layer(eqn, xs, ys)
        if eqn.bodies:
            return [self._control(eqn, xs, ys)]
        inputs, outputs = (
            [dataclasses.replace(x, dtype=self.dtype(x)) for x in variables]
            for variables in (eqn.inputs, eqn.outputs)
        )
        value = primitives.spelled(dataclasses.replace(eqn, inputs=inputs, outputs=outputs), xs)
        if xs and value is xs[0] and not eqn.inputs[0].is_number:
            self.known[eqn.outputs[0]] = value
            return []
        is_pointwise = eqn.name in (*BROADCASTING, "div", "tanh", "logistic")
        return [Step(_one_or_tuple(ys), self.sized(value, eqn.inputs), is_pointwise=is_pointwise)]

    def steps(self, body: Body) -> list[Step]:
        steps = []
        for eqn in body.equations:
            try:
                steps += self._equation(eqn)
            except UnsupportedError as error:
                if not error._trail and eqn.scope:
                    error._trail = (f"node {str(eqn.scope)!r}",)
                raise
        return steps
