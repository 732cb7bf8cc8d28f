"""Writing the classes of `model.py`, and saying where in them each weight lies."""

from __future__ import annotations

import ast
import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tf2jax._port.blocks import Block, Instance, Stack, stem_of
from tf2jax._port.parts import Part
from tf2jax._port.steps import Step, parts_in
from tf2jax._port.syntax import Code, call, literal, py, snake_case, text, unique, words
from tf2jax._port.variables import Scope, indented, name_for, returning

# What an `nnx.Module` has already.
_METHODS = frozenset(
    "train eval sow perturb set_attributes set_view iter_modules iter_children".split()  # noqa: SIM905
)
_WIDTH = re.compile(r"^(?!qkv_|in_kv_).*features(_\d+)?$")
_RNGS = Code("rngs")


def _constructor(part: Part, changed: Mapping[str, Code]) -> str:
    """Some settings are replaced by the arguments of a class."""
    tree = py(part.template, **{k: changed.get(k, x) for k, x in part.arguments.items()})
    assert isinstance(tree, ast.Call)
    options = [
        ast.keyword(name, literal(changed.get(name, value)))
        for name, (value, default) in part.options.items()
        if name in changed or type(value) is not type(default) or value != default
    ]
    tree.keywords = sorted([*tree.keywords, *options], key=lambda keyword: keyword.arg == "rngs")
    return ast.unparse(tree)


def _after(path: list[str], stem: list[str]) -> list[str]:
    """A dropout is named by its scope, which may start otherwise than the names of weights."""
    if path[: len(stem)] == stem:
        return path[len(stem) :]
    ends = (end for end in range(2, len(path)) if path[end - 2 : end] == stem[-2:])
    return path[next(ends, -3) :]


def _attribute_names(block: Block) -> list[str]:
    """From the words that a layer's name has in every instance."""
    names: list[str] = []
    stems = [stem_of(instance.parts) for instance in block.instances]
    for parts in zip(*(instance.parts for instance in block.instances), strict=True):
        rests = [_after(words(part.path), stem) for part, stem in zip(parts, stems, strict=True)]
        least = max(len(rests) - 1, 2)
        shared = [word for word in rests[-1] if sum(word in rest for rest in rests) >= least]
        name = snake_case(shared or words(parts[0].kind), parts[0].kind)
        names.append(unique(name, {*names, *_METHODS}))
    return names


def _class_name(block: Block) -> str:
    kinds = {part.kind for part in block.instances[0].parts}
    if "attention" in kinds:
        return "TransformerBlock"
    readers = [step for step in block.steps if block.inputs[:1] and block.inputs[0] in step.reads]
    calls = [x for step in readers for x in ast.walk(step.value) if isinstance(x, ast.Call)]
    direct = [x.func for x in calls if x.args and getattr(x.args[0], "value", 0) is block.inputs[0]]
    is_projected = sum(part.is_heavy for part in parts_in(direct)) > 1
    form = "Projection" if is_projected else "Residual" if len(readers) > 1 else ""
    return f"{form or ('Conv' if 'conv' in kinds else '')}Block"


@dataclasses.dataclass
class _Class:
    name: str
    attributes: list[str]
    # For each argument of the constructor, its value in each instance.
    arguments: dict[str, list[Any]]
    # For each attribute, the settings that are arguments.
    changed: list[dict[str, Code]]


def _is_width(setting: str) -> bool:
    return setting in ("in_features", "features")


def _width_names(slots: Sequence[Mapping[str, Any]], attributes: Sequence[str]) -> dict[Any, str]:
    """What goes in, what is in between, and what comes out."""
    owners: dict[Any, str] = {}
    for slot, attribute in zip(slots, attributes, strict=True):
        for key in (key for setting, key in slot.items() if _is_width(setting)):
            owners.setdefault(key, attribute)
    first = slots[0].get("in_features") if len(owners) > 1 else None
    last = slots[-1].get("features") if len(owners) > 2 else None
    inner = [key for key in owners if key not in (first, last)]
    names = {first: "in_features"} if first else {}
    for key in inner:
        names[key] = unique(
            f"{owners[key]}_features" if len(inner) > 1 else "features", names.values()
        )
    return names | ({last: "out_features"} if last and last != first else {})


def _class_of(block: Block, name: str) -> _Class:
    """Settings that differ in the same way are one argument."""
    columns: dict[Any, tuple[str, list[Any]]] = {}
    slots = []
    for parts in zip(*(instance.parts for instance in block.instances), strict=True):
        slots.append(dict[str, Any]())
        for setting in parts[0].settings:
            values = [part.settings[setting] for part in parts]
            if len(set(texts := tuple(map(text, values)))) > 1:
                slots[-1][setting] = key = (_is_width(setting) or setting, texts)
                columns.setdefault(key, (setting, values))
    attributes = _attribute_names(block)
    names = _width_names(slots, attributes)
    for key, (setting, _) in columns.items():
        names.setdefault(key, unique(setting, names.values()))
    changed = [{setting: Code(names[key]) for setting, key in slot.items()} for slot in slots]
    arguments = {name: columns[key][1] for key, name in names.items()}
    return _Class(name, attributes, arguments, changed)


def _short_stem(instance: Instance) -> str:
    return snake_case(stem_of(instance.parts)[-3:], "block")


def class_source(
    name: str, doc: str, arguments: Sequence[str], setup: Sequence[str], method: Sequence[str]
) -> str:
    head = f"def __init__({', '.join(['self', *arguments])}, *, rngs: nnx.Rngs):"
    body = [f'"""{doc}"""', "", head, *indented(setup or ["pass"]), "", *method]
    return "\n".join([f"class {name}(nnx.Module):", *indented(body)])


class Layout:
    """The names of all classes and attributes."""

    def __init__(
        self, steps: Sequence[Step], blocks: Sequence[Block], others: Sequence[Part]
    ) -> None:
        """`others` are the parts that only the results mention, or that are only written."""
        self._classes: dict[Any, _Class] = {}
        parts = list(dict.fromkeys([*(part for step in steps for part in step.parts), *others]))
        self.attributes: dict[Part, str] = {}
        taken = set(_METHODS)
        for part in parts:
            given = _short_stem(part) if isinstance(part, Instance) else part.name.partition(":")[0]
            self.attributes[part] = unique(snake_case(words(given), part.kind), taken)
            taken.add(self.attributes[part])
        # Of each part that is no block, as the weights file has it.
        self.paths: dict[Part, str] = {}
        names = {block: _attribute_names(block) for block in blocks}
        for part, name in self.attributes.items():
            self.paths.update(self._below(part, name, names))
        for part, path in self.paths.items():
            if part.kind == "constant":
                part.arguments["key"] = path
        kinds: list[str] = []
        for block in blocks:
            kinds.append(unique(_class_name(block), kinds))
            self._classes[block] = _class_of(block, kinds[-1].replace("_", ""))

    def _below(
        self, part: Part, path: str, names: Mapping[Any, list[str]]
    ) -> Iterator[tuple[Part, str]]:
        if isinstance(part, Stack):
            for number, instance in enumerate(part.instances):
                yield from self._below(instance, f"{path}.{number}", names)
        elif isinstance(part, Instance):
            yield from zip(part.parts, (f"{path}.{x}" for x in names[part.block]), strict=True)
        else:
            yield part, path

    def _made(self, part: Part) -> str:
        if not isinstance(part, Instance):
            return _constructor(part, {})
        assert part.block is not None
        kind, number = self._classes[part.block], part.block.instances.index(part)
        given = {name: values[number] for name, values in kind.arguments.items()}
        widths = [given.pop(x) for x in list(itertools.takewhile(_WIDTH.search, given))]
        return text(call(kind.name, *widths, **given, rngs=_RNGS))

    def setup(self) -> Iterator[str]:
        """The lines of the model's `__init__`."""
        for part, name in self.attributes.items():
            if not isinstance(part, Stack):
                yield f"self.{name} = {self._made(part)}"
                continue
            runs = [
                (x, len(list(run))) for x, run in itertools.groupby(map(self._made, part.instances))
            ]
            items = [x if count == 1 else f"*({x} for _ in range({count}))" for x, count in runs]
            listed = items[0][2:-1] if len(items) == 1 else ", ".join(items)
            yield f"self.{name} = nnx.List([{listed}])"

    def block_sources(self) -> Iterator[str]:
        for block, kind in self._classes.items():
            parts = block.instances[-1].parts
            setup = [
                f"self.{name} = {_constructor(part, changed)}"
                for name, part, changed in zip(kind.attributes, parts, kind.changed, strict=True)
            ]
            names: dict[Any, str] = {}
            for symbol in block.inputs:
                names[symbol] = name_for(symbol, names.values()) if names else "x"
            scope = Scope(names, dict(zip(parts, kind.attributes, strict=True)))
            end = literal(block.steps[-1].target)
            lines = returning(scope.lines(block.steps, [end]), scope.text(end))
            method = [f"def __call__({', '.join(['self', *names.values()])}):", *indented(lines)]
            first, last = (_short_stem(block.instances[i]) for i in (0, -1))
            doc = f"The original has {len(block.instances)} of these"
            doc += (
                f", from {first} to {last}."
                if "block" not in (first, last) and first != last
                else "."
            )
            yield class_source(kind.name, doc, list(kind.arguments), setup, method)
