"""Finding runs of statements that repeat, and making a class and a loop of them."""

from __future__ import annotations

import ast
import collections
import dataclasses
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tf2jax._port.parts import Part
from tf2jax._port.steps import Step, form_of, preparations
from tf2jax._port.syntax import Symbol, call, py, references, words

# In statements.
_LONGEST, _FAR = 80, 16
# How many values may be alive at a block's ends. Those with the fewest are looked for first, so
# that a block does not start or end inside a residual branch.
_MOST_ALIVE = 4


@dataclasses.dataclass(eq=False)
class Block:
    """A class. Its statements are those of its last instance."""

    steps: list[Step]
    inputs: list[Symbol]
    instances: list[Instance]


@dataclasses.dataclass(eq=False)
class Instance(Part):
    block: Block | None = None
    # In the same order for all instances of a class.
    parts: list[Part] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(eq=False)
class Stack(Part):
    """A list of blocks that run one after the other."""

    instances: list[Instance] = dataclasses.field(default_factory=list)


def _form(step: Step) -> Any:
    is_unique = any(isinstance(part, Instance) or part.kind == "state" for part in step.parts)
    return step if is_unique or step.functions else form_of(step)


def _windows(steps: Sequence[Step], ends: set[Any], most_alive: int) -> Iterator[list[range]]:
    """The runs that hand on only their last value, in groups of equal structure."""
    first: dict[Any, int] = {}
    last: dict[Any, int] = dict.fromkeys(ends, len(steps))
    for position, step in enumerate(steps):
        for x in (*step.targets, *step.parts):
            first.setdefault(x, position)
        for x in step.references:
            last[x] = max(last.get(x, 0), position)
    readers = collections.Counter(x for step in steps for x in set(step.reads))
    early, changes = preparations(steps), [0] * (len(steps) + 2)
    for position, step in enumerate(steps):
        for x in () if step in early else (x for x in step.targets if x in last):
            # What block after block reads, such as an encoder's output, is in no branch.
            if readers[x] < 3 or last[x] - position < _FAR:
                changes[position + 1] += 1
                changes[last[x] + 1] -= 1
    is_cut = [count <= most_alive for count in itertools.accumulate(changes)]
    keys: dict[Any, int] = {}
    forms = [keys.setdefault(_form(step), len(keys)) for step in steps]
    counts, groups = collections.Counter(forms), collections.defaultdict[int, list[range]](list)
    for start in (i for i, step in enumerate(steps) if is_cut[i] and step not in early):
        key, reach, numbers = -1, start, dict[Any, int]()
        for position in range(start, min(start + _LONGEST, len(steps))):
            step = steps[position]
            if counts[forms[position]] < 2 or any(first[x] < start for x in step.parts):
                break
            mentions = (
                numbers.setdefault(x, len(numbers)) for x in (*step.references, *step.targets)
            )
            key = keys.setdefault((key, forms[position], *mentions), len(keys))
            reach = max([reach, *(last[x] for x in step.parts)])
            if reach <= position and is_cut[position + 1] and len(step.targets) == 1:
                found = groups[key]
                if not found or found[-1].stop <= start:
                    found.append(range(start, position + 1))
            reach = max([reach, *(last.get(x, 0) for x in step.targets)])
    return iter(groups.values())


def _saving(steps: Sequence[Step], runs: Sequence[range]) -> int:
    """In lines. A class without a layer is worth none."""
    parts = {part for position in runs[0] for part in steps[position].parts}
    size = len(runs[0]) + len(parts)
    return (len(runs) - 1) * size - len(runs) - 6 if sum(x.is_layer for x in parts) > 1 else 0


def stem_of(parts: Iterable[Part]) -> list[str]:
    """The words that the names of all the layers with weights start with."""
    paths: Any = [words(part.path) for part in parts if part.entries and part.is_layer]
    return list(os.path.commonprefix(paths)) if len(paths) > 1 else []  # noqa: RUF071


def _named_blocks(steps: Sequence[Step]) -> Callable[[range], bool]:
    """Tells whether a run has all the layers of some name scope, and no others."""
    layers = {part for step in steps for part in step.parts if part.entries and part.is_layer}
    paths = [words(part.path) for part in layers]
    sizes = collections.Counter(tuple(x[: end + 1]) for x in paths for end in range(len(x)))

    def is_whole(run: range) -> bool:
        own = layers.intersection(part for position in run for part in steps[position].parts)
        return sizes[tuple(stem_of(own))] == len(own)

    return is_whole


def _inputs(steps: Sequence[Step]) -> list[Symbol]:
    own = {x for step in steps for x in step.targets}
    return list(dict.fromkeys(x for step in steps for x in step.reads if x not in own))


def _with_class(steps: list[Step], runs: Sequence[range]) -> tuple[list[Step], Block]:
    typical = steps[runs[-1].start : runs[-1].stop]
    made = {x: position for position, step in enumerate(steps) for x in step.targets}
    inputs = _inputs(typical)
    # The newest value is the one that flows from block to block.
    newest = max(inputs, key=lambda x: made.get(x, -1), default=None)
    order = sorted(range(len(inputs)), key=lambda i: inputs[i] is not newest)
    block, steps = Block(typical, [inputs[i] for i in order], []), list(steps)
    for run in reversed(runs):
        own = steps[run.start : run.stop]
        parts = list(dict.fromkeys(part for step in own for part in step.parts))
        instance, given = Instance("block", "", "", block=block, parts=parts), _inputs(own)
        block.instances.insert(0, instance)
        steps[run.start : run.stop] = [
            Step(own[-1].target, call(instance, *(given[i] for i in order)))
        ]
    return steps, block


def _with_loops(steps: Sequence[Step], ends: set[Any]) -> Iterator[Step]:
    uses = collections.Counter([*ends, *(x for step in steps for x in step.reads)])
    chains: list[list[Step]] = []
    for step in steps:
        before = chains[-1][-1] if chains else None
        if (
            before
            and all(x.parts and isinstance(x.parts[0], Instance) for x in (before, step))
            and before.reads
            and step.reads == [before.target, *before.reads[1:]]
            and uses[before.target] == 1
        ):
            chains[-1].append(step)
        else:
            chains.append([step])
    for chain in chains:
        if len(chain) == 1:
            yield chain[0]
            continue
        instances = [x for step in chain for x in step.parts if isinstance(x, Instance)]
        stack, (x, *others) = Stack("blocks", "blocks", "", instances=instances), chain[0].reads
        yield Step(chain[-1].target, call(py("block"), x, *others), loop=(stack, x))


def folded(steps: list[Step], results: Sequence[ast.expr]) -> tuple[list[Step], list[Block]]:
    ends, blocks = {x for result in results for x in references(result)}, []
    # Blocks that the author named come first, as the longest repeat may cut across them.
    for is_named, most_alive in itertools.product((True, False), range(1, _MOST_ALIVE + 1)):
        while True:
            groups = [runs for runs in _windows(steps, ends, most_alive) if len(runs) > 1]
            if is_named:
                is_whole = _named_blocks(steps)
                groups = [runs for runs in groups if sum(map(is_whole, runs)) > 0.75 * len(runs)]
            savings = [_saving(steps, runs) for runs in groups]
            if max(savings, default=0) <= 0:
                break
            steps, block = _with_class(steps, groups[savings.index(max(savings))])
            blocks.append(block)
    order = {part: position for position, step in enumerate(steps) for part in step.parts}
    return list(_with_loops(steps, ends)), sorted(blocks, key=lambda x: order[x.instances[0]])
