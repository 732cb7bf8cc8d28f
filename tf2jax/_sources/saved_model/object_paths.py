"""Names for the objects of a TF2 SavedModel: attribute paths, and the keys of `params`."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterable, Mapping, Sequence

from tf2jax._formats.protos import Message
from tf2jax._graph.size_limits import check_nesting
from tf2jax.errors import ModelFormatError

_DEFAULT_NAME = re.compile(r"(Variable(_\d+)?)?")


def node_at(nodes: Sequence[Message], index: int) -> Message:
    if not 0 <= index < len(nodes):
        raise ModelFormatError(f"The model's object graph refers to the missing object {index}.")
    return nodes[index]


def attribute_paths(nodes: Sequence[Message]) -> dict[int, tuple[str, ...]]:
    """Each object's first shortest path from the root, in a model or in its checkpoint."""
    paths: dict[int, tuple[str, ...]] = {0: ()}
    queue = collections.deque([0])
    while queue:
        parent = queue.popleft()
        check_nesting(f"object {parent}", len(paths[parent]))
        for child in node_at(nodes, parent).children:
            if child.node_id not in paths:
                paths[child.node_id] = (*paths[parent], child.local_name)
                queue.append(child.node_id)
    for optimizer, path in list(paths.items()):
        for slot in nodes[optimizer].slot_variables:
            original = paths.get(slot.original_variable_node_id, ())
            paths.setdefault(slot.slot_variable_node_id, (*path, slot.slot_name, *original))
    return paths


def matching_objects(saved: Sequence[Message], stored: Sequence[Message]) -> dict[int, int]:
    """For each object of a model, the one that its checkpoint has in the same place."""
    matches, queue = {0: 0}, collections.deque([0])
    while queue:
        parent = queue.popleft()
        theirs = {c.local_name: c.node_id for c in node_at(stored, matches[parent]).children}
        for child in node_at(saved, parent).children:
            if child.node_id not in matches and child.local_name in theirs:
                matches[child.node_id] = theirs[child.local_name]
                queue.append(child.node_id)
    for optimizer, match in list(matches.items()):
        slots = {
            (slot.original_variable_node_id, slot.slot_name): slot.slot_variable_node_id
            for slot in stored[match].slot_variables
        }
        for slot in saved[optimizer].slot_variables:
            place = (matches.get(slot.original_variable_node_id), slot.slot_name)
            if place in slots:
                matches.setdefault(slot.slot_variable_node_id, slots[place])
    return matches


def param_keys(
    nodes: Sequence[Message], paths: Mapping[int, tuple[str, ...]], variables: Iterable[int]
) -> dict[int, str]:
    """A variable's name where that is its own and says something, and else its path.

    Users checkpoint these keys, so what this returns for a model must never change.
    """
    keys = {index: nodes[index].variable.name.removesuffix(":0") for index in sorted(variables)}
    named = set(keys)
    while True:
        counts = collections.Counter(keys.values())
        unfit = {i for i in named if counts[keys[i]] > 1 or _DEFAULT_NAME.fullmatch(keys[i])}
        if not unfit:
            break
        keys.update({i: ".".join(paths.get(i, ())) or keys[i] or "Variable" for i in unfit})
        named -= unfit
    taken: set[str] = set()
    for index, key in keys.items():
        repeats = 0
        while keys[index] in taken or (repeats and keys[index] in counts):
            repeats += 1
            keys[index] = f"{key}_{repeats}"
        taken.add(keys[index])
    return keys
