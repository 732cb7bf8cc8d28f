"""Naming a function's variables, and writing its lines."""

from __future__ import annotations

import ast
import collections
import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import jax

from tf2jax._port.parts import Part
from tf2jax._port.steps import Local, Step
from tf2jax._port.syntax import GLOBALS, Symbol, py, references, resolved, snake_case, unique, words

_PLAIN = ("x", "y", "z")


def indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def returning(lines: list[str], result: str) -> list[str]:
    """The last assignment becomes the `return`, if it can."""
    if lines and (match := re.fullmatch(rf"{re.escape(result)} = (.*)", lines[-1])):
        return [*lines[:-1], f"return {match[1]}"]
    return [*lines, f"return {result}"]


def name_for(symbol: Symbol, taken: Collection[str]) -> str:
    return unique(snake_case(words(symbol.hint), "x"), {*taken, *GLOBALS, "block"})


def name_skips(steps: Sequence[Step]) -> None:
    """A value that bypasses some layers and is then concatenated to their result is a `skip`."""
    made = {x: position for position, step in enumerate(steps) for x in step.targets}
    readers = collections.Counter(x for step in steps for x in step.reads)
    for position, step in enumerate(steps):
        for node in ast.walk(step.value):
            match node:
                case ast.Call(ast.Attribute(_, "concatenate"), [ast.List(items)]):
                    for x in (x for item in items for x in references(item) if x in made):
                        between = steps[made[x] + 1 : position + 1]
                        is_far = any(part.is_layer for y in between for part in y.parts)
                        if is_far and readers[x] == 2 and not x.is_named:
                            x.hint, x.is_named = "skip", True


class Scope:
    """A value takes over the name of one that is no longer needed, as people write `x = f(x)`."""

    def __init__(
        self,
        names: Mapping[Symbol, str],
        attributes: Mapping[Part, str],
        kept: Collection[str] = (),
    ) -> None:
        """The names in `kept` are never given to another value."""
        self._names, self._attributes, self._kept = dict(names), attributes, set(kept)
        self._alive = set(names.values())

    def text(self, tree: ast.expr) -> str:
        def spell(x: Any) -> ast.expr:
            if isinstance(x, Part):
                return ast.Attribute(py("self"), self._attributes[x])
            return ast.Name(self._names[x])

        return ast.unparse(resolved(tree, spell))

    def _assign(self, symbol: Symbol, freed: Sequence[str] = ()) -> None:
        taken = self._alive | self._kept
        own = name_for(symbol, taken)
        choices = [*sorted(set(freed) & set(_PLAIN)), *_PLAIN]
        plain = next((name for name in choices if name not in taken), own)
        self._names[symbol] = own if symbol.is_named else plain
        self._alive.add(self._names[symbol])
        if symbol.is_named:
            self._kept.add(own)

    def _target(self, target: Any) -> str:
        if isinstance(target, Symbol):
            return self._names.get(target, "_")
        return f"({''.join(f'{self._target(item)}, ' for item in target)})" if target else "_"

    def _unpacked(self, target: Any) -> str:
        """Without the last commas, for which the formatter would give each name a line."""
        return ast.unparse(ast.parse(f"{self._target(target)} = 0")).removesuffix(" = 0")

    def _function(self, local: Local) -> Iterator[str]:
        outer = {x: self._names[x] for x in local.references() if isinstance(x, Symbol)}
        inner = Scope(outer, self._attributes, outer.values())
        read = {x for step in local.steps for x in step.reads} | {*references(local.result)}
        args, lines = [], []
        for arg, hint in zip(local.args, itertools.cycle(("carry", "inputs")), strict=False):
            whole = arg if isinstance(arg, Symbol) else Symbol(hint, is_named=True)
            inner._assign(whole)
            args.append(inner._names[whole])
            if whole is not arg and (needed := [x for x in jax.tree.leaves(arg) if x in read]):
                for symbol in needed:
                    inner._assign(symbol)
                lines.append(f"{inner._unpacked(arg)} = {args[-1]}")
        lines += inner.lines(local.steps, [local.result])
        yield f"def {self._names[local.name]}({', '.join(args)}):"
        yield from indented(returning(lines, inner.text(local.result)))

    def lines(self, steps: Sequence[Step], ends: Sequence[ast.expr]) -> list[str]:
        last = {x: position for position, step in enumerate(steps) for x in step.reads}
        last |= {x: len(steps) for end in ends for x in references(end)}
        lines: list[str] = []
        for position, step in enumerate(steps):
            for local in step.functions:
                self._assign(local.name)
                lines += self._function(local)
            value = self.text(step.value)
            done = [x for x in step.reads if last[x] == position]
            if step.loop:
                done = [x for x in done if x is step.loop[1]]
            freed = [self._names[x] for x in done]
            self._alive.difference_update(freed)
            for symbol in (x for x in step.targets if x in last and x not in self._names):
                self._assign(symbol, freed)
            target = self._unpacked(step.target)
            if not step.loop:
                lines.append(f"{target} = {value}")
                continue
            stack, start = step.loop
            lines += [f"{target} = {self._names[start]}"] * (target != self._names[start])
            value = self.text(resolved(step.value, {start: ast.Constant(step.target)}.get))
            lines += [f"for block in self.{self._attributes[stack]}:", f"    {target} = {value}"]
        return lines
