"""Where in a model's files each param belongs."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tf2jax._api.stored_values import check_params, in_tf_dtype
from tf2jax._formats.checkpoint.slices import Box, box_shape
from tf2jax._formats.model_files import ModelFiles
from tf2jax._formats.protos import Message
from tf2jax._graph.ir import StoredForest, Variable
from tf2jax._save.constants import Constant, constants_of, places_to_write
from tf2jax._save.gathering import gathered
from tf2jax._sources.saved_model.meta_graph import choose_meta_graph, listing
from tf2jax._sources.saved_model.model import each_model
from tf2jax._sources.saved_model.session import Session
from tf2jax._sources.saved_model.tables import fill_tables
from tf2jax._sources.saved_model.weights import plain_entries, read_variables
from tf2jax.errors import InputError


@dataclasses.dataclass
class Plan:
    variables: dict[str, Variable] = dataclasses.field(default_factory=dict)
    # For each tensor of the checkpoint, the params that replace it or its parts.
    tensors: dict[str, dict[str, Box]] = dataclasses.field(default_factory=dict)
    # For each lifted constant, the TensorProtos that hold it or a copy of it.
    constants: dict[str, list[Message]] = dataclasses.field(default_factory=dict)
    # The forest whose leaf values each of these params replaces.
    forests: dict[str, StoredForest] = dataclasses.field(default_factory=dict)

    @property
    def order(self) -> list[str]:
        """The order in which the params are written."""
        stored = (key for parts in self.tensors.values() for key in parts)
        return [*self.constants, *self.forests, *stored]


def _sessions(files: ModelFiles, tags: str | Iterable[str] | None) -> dict[Session, bool]:
    """Each graph, and whether the keys of params refer to it."""
    chosen = None if tags is None else choose_meta_graph(files, tags)
    return {Session(model): chosen is None or model.meta is chosen for model in each_model(files)}


def _add_variables(plan: Plan, session: Session, wanted: list[Variable]) -> list[Variable]:
    """Returns the variables whose values the checkpoint does not decide."""
    with session.model.checkpoint() as checkpoint:
        entries = plain_entries(session, checkpoint, wanted)
        for variable, entry in sorted(entries.items(), key=lambda item: item[0].key):
            box = checkpoint.box(entry.key, entry.shape_and_slice)
            plan.tensors.setdefault(entry.key, {})[variable.key] = box
            # A TF2 variable may be declared with open sizes, and then restores a value of any.
            if not session.model.objects or entry.shape_and_slice:
                plan.variables[variable.key] = dataclasses.replace(variable, shape=box_shape(box))
    return [variable for variable in wanted if variable not in entries]


def _add_tables(plan: Plan, session: Session, params: Mapping[str, Any]) -> None:
    for table in session.tables:
        keys = [variable.key for variable in table.variables]
        if params.keys().isdisjoint(keys) or keys[0] in plan.variables:
            continue
        fill_tables(session, [table])
        if table.reserved or not table.stored_as:
            why = "is a dense table" if table.reserved else "is not in the checkpoint"
            raise InputError(f"{table.name!r} {why}, so {keys} cannot be saved. Leave them out.")
        if len({np.shape(params.get(key, 0))[:1] for key in keys}) > 1:
            raise InputError(f"{keys} must both be given, with one value for each key.")
        with session.model.checkpoint() as checkpoint:
            for variable, name in zip(table.variables, table.stored_as, strict=True):
                plan.variables[variable.key] = variable
                plan.tensors[name] = {variable.key: checkpoint.box(name)}


def _add_forests(plan: Plan, session: Session, params: Mapping[str, Any]) -> None:
    objects = session.model.objects
    for forest in objects.resources() if objects else ():
        if isinstance(forest, StoredForest) and (key := forest.leaves.key) in params:
            plan.variables[key], plan.forests[key] = forest.leaves, forest


def _is_unchanged(variable: Variable, value: Any, loaded: np.ndarray) -> bool:
    new = in_tf_dtype(variable, gathered(value), lambda: loaded)
    return np.array_equal(new, loaded, equal_nan=new.dtype.kind in "fc")


def make_plan(
    files: ModelFiles, tags: str | Iterable[str] | None, params: Mapping[str, Any]
) -> Plan:
    """Raises for any param that the model cannot take."""
    plan, unstored = Plan(), []
    constants: list[Constant] = []
    lifted: list[Constant] = []
    for session, is_chosen in _sessions(files, tags).items():
        constants += (own := constants_of(session))
        if not is_chosen:
            continue
        new = {key: v for key, v in session.variables.items() if key not in plan.variables}
        plan.variables |= new
        if wanted := [variable for key, variable in new.items() if key in params]:
            unstored.append((session, _add_variables(plan, session, wanted)))
        _add_tables(plan, session, params)
        _add_forests(plan, session, params)
        for constant in own:
            variable = plan.variables.setdefault(constant.key, constant.variable)
            if constant.key in params and variable == constant.variable:
                lifted.append(constant)
    check_params(params, plan.variables)
    plan.constants = places_to_write(lifted, constants, params)
    changed = [
        variable.key
        for session, variables in unstored
        for variable, loaded in read_variables(session, variables).items()
        if not _is_unchanged(variable, params[variable.key], loaded)
    ]
    if changed:
        raise InputError(
            f"The params {listing(changed)} have changed, but TensorFlow computes them anew"
            " whenever it loads this model, so their values would be lost. Leave them out."
        )
    return plan
