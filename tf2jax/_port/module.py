"""Putting `model.py` together."""

from __future__ import annotations

import ast
import dataclasses
import importlib.resources
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax._eval.gradients.derivatives import is_inexact
from tf2jax._passes.layers.records import Layer, Weight
from tf2jax._port import tracing
from tf2jax._port.blocks import folded
from tf2jax._port.classes import Layout, class_source
from tf2jax._port.cores import Core
from tf2jax._port.equations import BROADCASTING, Body, Var
from tf2jax._port.flattening import Flattener
from tf2jax._port.parts import Entry, Part
from tf2jax._port.precision import needs_x64
from tf2jax._port.printing import Printer, constant_part
from tf2jax._port.rewrites import merge_paddings, trim_gradients, trim_loops
from tf2jax._port.shapes import Shapes
from tf2jax._port.steps import Step, parts_in, tidied
from tf2jax._port.stock import Planner
from tf2jax._port.syntax import Symbol, argument_name, call, literal, py, text, unique
from tf2jax._port.variables import Scope, indented, name_skips

_HEAD = '''"""A model ported from TensorFlow. `load()` gives it with its trained weights."""

import warnings
from pathlib import Path

'''
_IMPORTS = {
    "jax": "import jax",
    "jnp": "import jax.numpy as jnp",
    "nnx": "from flax import nnx",
    "lax": "from jax import lax",
    "safe_open": "from safetensors import safe_open",
    "load_file": "from safetensors.flax import load_file",
}
_X64 = '# The model computes with 64-bit types.\njax.config.update("jax_enable_x64", True)\n\n'


def template(name: str) -> str:
    return (importlib.resources.files(__package__) / "templates" / f"{name}.txt").read_text("utf-8")


@dataclasses.dataclass(frozen=True)
class Module:
    source: str
    # By key in the weights file, each with the part that holds it.
    entries: dict[str, tuple[Part, Entry]]
    # For each param that a call writes, its key there.
    state: dict[str, str]
    is_x64: bool
    takes_rng: bool
    # Whether the data decide the size of an output.
    trims: bool
    has_16_bits: bool
    checks: Mapping[str, int]
    notes: list[str]


@dataclasses.dataclass(frozen=True)
class _Program:
    body: Body
    traced: tracing.Traced
    planner: Planner
    checks: Mapping[str, int]
    # For a param that a stock layer holds and other code reads: the layer, and its attribute.
    tied: dict[str, tuple[Part, str]]


def _without_idle_writes(core: Core, traced: tracing.Traced, body: Body) -> tracing.Traced:
    """Some exports write back every variable as they read it."""
    params = dict(zip(core.params, body.args, strict=False))
    start, writes = len(body.results) - len(traced.written), {}
    for key, value in zip(traced.written, body.results[start:], strict=True):
        source = value
        while stopped := source.made_by("stop_gradient"):
            source = stopped.inputs[0]
        if source is not params[key]:
            writes[key] = value
    body.results[start:] = writes.values()
    return dataclasses.replace(traced, written=list(writes))


def _program(
    core: Core, shapes: Shapes, layers: Sequence[Layer], keeps_gradients: bool
) -> _Program:
    """A param that is written, or is needed in another layout too, belongs to no stock layer."""
    loose: set[str] = set()
    while True:
        planner, flattener = Planner(core.params, core.configs, loose), Flattener(keeps_gradients)
        stocks = list(planner.plan(layers, keeps_gradients))
        traced = tracing.trace(core, shapes.specs, shapes.graph, stocks, not keeps_gradients)
        body = flattener.body(traced.jaxpr)
        traced = _without_idle_writes(core, traced, body)
        body.prune(set())
        trim_gradients(body)
        trim_loops(body)
        merge_paddings(body)
        body.prune(set())
        uses = body.uses()
        held = {p for x in body.walk() if x.name == "layer" for p in x.params["stock"].parts}
        read = {key for key, x in zip(core.params, body.args, strict=False) if x in uses}
        owners = {key: part for key, part in planner.owners.items() if part in held}
        tied = {
            key: (owners[key], name)
            for key in read & owners.keys() - {*traced.written}
            for name, entry in owners[key].entries.items()
            if "." not in name and entry.weights == (Weight(key, core.params[key].shape),)
        }
        if not (clashes := (read | {*traced.written}) & owners.keys() - tied.keys()):
            return _Program(body, traced, planner, flattener.checks, tied)
        loose |= clashes


def _is_factor(body: Body, x: Var) -> bool:
    """Whether it scales something, and so must not start at zero."""
    aliases = {x}
    for equation in (each for each in body.walk() if not aliases.isdisjoint(each.inputs)):
        if equation.name in ("mul", "div", "dot_general", "conv_general_dilated"):
            return True
        if equation.name in ("reshape", "broadcast", "transpose", "convert_element_type"):
            aliases.update(equation.outputs)
    return False


def _loose_part(core: Core, key: str, is_written: bool, is_factor: bool) -> Part:
    value = np.asarray(core.params[key])
    entry, arguments = Entry.of(Weight(key, value.shape)), {"shape": value.shape}
    is_trained = key in core.trainable and is_inexact(value)
    if not (is_trained or is_written):
        return constant_part(key, entry)
    dtype = f"jnp.{value.dtype.name}"
    if is_trained and value.squeeze().ndim > 1 and value.any():
        start = f"0.02 * rngs.params.normal({{shape}}, {dtype})"
    else:
        is_scale = is_inexact(value) and value.size and value.real.astype(float).mean() > 0.5
        is_scale = is_scale or (is_trained and is_factor and value.any())
        start = f"jnp.{'ones' if is_scale else 'zeros'}({{shape}}, {dtype})"
    kind, name = "state" if is_written else "param", key.partition(":")[0]
    made = f"nnx.{'Param' if is_trained else 'Variable'}({start})"
    return Part(
        kind, "/".join(name.split("/")[-2:]), made, arguments, entries={"": entry}, path=name
    )


def _is_elementwise(body: Body) -> bool:
    return all(x.name in (*BROADCASTING, "div", "convert_element_type") for x in body.walk())


class _Writer:
    def __init__(self, core: Core, shapes: Shapes, program: _Program) -> None:
        self._core, self._shapes, self._program = core, shapes, program
        body, count = program.body, len(core.params)
        self._uses = body.uses()
        self._params = dict(zip(core.params, body.args[:count], strict=True))
        *self._inputs, self._key = body.args[count:]
        given = [x for x in body.args[:-1] if x in self._uses]
        self.is_x64, self.takes_rng = needs_x64(body, given), self._key in self._uses
        self._sizes = {name: Symbol(name, is_named=True) for name in shapes.origins}
        self._printer = Printer(self.is_x64, self._sizes)
        self._names: dict[Symbol, str] = {}
        self.state: dict[str, Part] = {}
        self.rng = unique("rng", core.arguments)

    def _variable(self, name: str) -> Symbol:
        symbol = Symbol(name, is_named=True)
        self._names[symbol] = name
        return symbol

    def _arguments(self) -> Iterator[Step]:
        known, given = self._printer.known, list(map(self._variable, self._core.arguments))
        known[self._key] = literal(self._variable(self.rng)) if self.takes_rng else literal(None)
        for name, symbol, x in zip(self._core.arguments, given, self._inputs, strict=True):
            # `jax.numpy` has methods and rules for dtypes that NumPy lacks.
            array = self._variable(name)
            known[x] = literal(array)
            yield Step(
                array, call("jnp.asarray", symbol, self._printer.dtype(x)), stands_alone=True
            )
        for name, (position, axis, factor) in self._shapes.origins.items():
            x = self._inputs[position]
            shape = (
                py("{}.shape", known[x]) if x in self._uses else call("jnp.shape", given[position])
            )
            size = py("{}[{}]", shape, axis)
            size = size if factor == 1 else py("{} // {}", size, factor)
            yield Step(self._sizes[name], size, stands_alone=True)

    def _weights(self) -> Iterator[Step]:
        known, written = self._printer.known, self._program.traced.written
        for key, x in self._params.items():
            if key in self._program.tied:
                owner, name = self._program.tied[key]
                known[x] = py(f"{{}}.{name}[...]", owner)
            elif x in self._uses or key in written:
                part = _loose_part(
                    self._core, key, key in written, _is_factor(self._program.body, x)
                )
                known[x] = py("{}[...]", part)
                if key in written:
                    self.state[key], before = part, Symbol("state")
                    yield Step(before, known[x])
                    known[x] = literal(before)

    def _end(self, x: Var) -> ast.expr:
        return self._printer.sized(self._printer.read(x))

    def guards(self) -> Iterator[tuple[str, str]]:
        """What the source assumes and the signature does not say: in code and words."""
        if _is_elementwise(self._program.body):
            return
        for position, test, meaning in self._shapes.conditions:
            name = self._core.arguments[position]
            if self._core.inputs[position] not in self._core.sizes:
                yield test.format(name), f"{name} must have {meaning}"

    def classes(self) -> tuple[Layout, str]:
        traced, results = self._program.traced, self._program.body.results
        opening = list(self._arguments())
        steps = [*opening, *self._weights()]
        steps += self._printer.steps(self._program.body)
        ends = list(map(self._end, results))
        count = len(self._core.outputs)
        outputs, lengths = ends[:count], ends[count : count + len(traced.padded)]
        for (position, axis), length in zip(traced.padded.items(), lengths, strict=True):
            outputs[position] = py(
                "lax.slice_in_dim({}, 0, int({}), axis={})", outputs[position], length, axis
            )
        writes = dict(zip(traced.written, ends[count + len(lengths) :], strict=True))
        result = literal(dict(zip(self._core.outputs, outputs, strict=True)))
        ends = [result, *writes.values()]
        places = {step.target: position for position, step in enumerate(opening)}
        steps = sorted(tidied(steps, ends), key=lambda x: places.get(x.target, len(places)))
        steps, blocks = folded(steps, ends)
        name_skips(steps)
        layout = Layout(steps, blocks, [*self.state.values(), *parts_in(ends)])
        scope = Scope(self._names, layout.attributes, self._names.values())
        lines = [
            line
            for test, meaning in self.guards()
            for line in (f"if {test}:", f"    raise ValueError({text(f'{meaning}.')})")
        ]
        lines += scope.lines(steps, ends)
        lines += [
            f"{scope.text(literal(self.state[key]))}[...] = {scope.text(value)}"
            for key, value in writes.items()
        ]
        arguments = [f"{name}: jax.Array" for name in self._core.arguments]
        arguments += ["*", f"{self.rng}: jax.Array"] * self.takes_rng
        method = [
            f"def __call__({', '.join(['self', *arguments])}) -> dict[str, jax.Array]:",
            *indented([*lines, f"return {scope.text(result)}"]),
        ]
        model = class_source("Model", self._description(), [], list(layout.setup()), method)
        return layout, "\n\n\n".join([*layout.block_sources(), model])

    def _description(self) -> str:
        def listed(names: Sequence[str], values: Sequence[Any]) -> list[str]:
            types = (
                f"{self._printer.dtype(x).name}[{', '.join(map(str, x.shape))}]" for x in values
            )
            return [f"{argument_name(name)}: {x}" for name, x in zip(names, types, strict=False)]

        takes = listed(self._core.arguments, self._inputs) or ["nothing"]
        gives = listed(self._core.outputs, self._program.body.results) or ["nothing"]
        if len(line := f"Takes {', '.join(takes)}. Returns {', '.join(gives)}.") < 90:
            return line
        lines = ["Args:", *indented(takes), "", "Returns:", *indented(gives), ""]
        return "\n".join(
            ["Call it with keywords, or with the inputs in this order.\n", *indented(lines)]
        )


def _names_in(source: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}


def write(core: Core, shapes: Shapes, layers: Sequence[Layer], keeps_gradients: bool) -> Module:
    program = _program(core, shapes, layers, keeps_gradients)
    writer = _Writer(core, shapes, program)
    layout, classes = writer.classes()
    used, helpers = _names_in(classes), template("helpers").split("\n\n\n")
    sections: list[Any] = [x for x in helpers if x.split()[1].partition("(")[0] in used]
    sections += [f"def {n}{x}" for x, n in program.planner.functions.items() if n in used]
    code = "\n\n\n".join([*sections, classes, template("load")])
    used = _names_in(code) | ({"jax"} if writer.is_x64 else set())
    imports = "\n".join(line for name, line in _IMPORTS.items() if name in used)
    weights = 'WEIGHTS = Path(__file__).with_name("weights.safetensors")'
    entries = {
        f"{path}.{name}" if name else path: (part, entry)
        for part, path in layout.paths.items()
        for name, entry in part.entries.items()
    }
    notes = [f"{meaning}, or the source raises." for _, meaning in writer.guards()]
    if program.planner.lacks_rates and any(part.kind == "dropout" for part in layout.paths):
        notes.append("The model does not record the rate of each dropout. Those have a rate of 0.")
    dropouts = sum(part.kind == "dropout" for part in layout.paths)
    if not dropouts and any(x.is_plain_dropout and x.settings.get("rate") for x in core.configs):
        notes.append("The original's dropout leaves no trace in its graph. Add it for training.")
    dtypes = [
        x.dtype
        for x in program.body.uses()
        if not jax.dtypes.issubdtype(x.dtype, jax.dtypes.extended)
    ]
    return Module(
        f"{_HEAD}{imports}\n\n{_X64 * writer.is_x64}{weights}\n\n\n{code}",
        entries,
        {key: layout.paths[part] for key, part in writer.state.items()},
        writer.is_x64,
        writer.takes_rng,
        bool(program.traced.padded),
        any(jax.dtypes.issubdtype(x, np.floating) and x.itemsize < 4 for x in dtypes),
        program.checks,
        notes,
    )
