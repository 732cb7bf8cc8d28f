"""`fn.train_mode`: from a program for inference to one for training, and what that changed."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tf2jax import _config
from tf2jax._api.layer_search import Search, spec_of
from tf2jax._api.program import Program
from tf2jax._api.traces import Trace
from tf2jax._api.train_settings import Chooser, Setting, few
from tf2jax._graph.ir import Closure, Variable
from tf2jax._passes import train_mode
from tf2jax._passes.layers.records import Layer
from tf2jax._passes.train_mode import BatchStatistics, Change
from tf2jax._pickles import stored
from tf2jax._values.precision import kind_of
from tf2jax.errors import InputError, UnsupportedError


@stored
@dataclasses.dataclass(frozen=True)
class Mode:
    momentum: Setting = None
    dropout: Setting = None
    # The arguments of a call, for a model that takes no made-up ones.
    example: Any = None
    # Flax switches these two apart, and freezes further params.
    uses_batch: bool = True
    drops: bool = True
    frozen: frozenset[str] = frozenset()


def _flag(trace: Trace) -> Any:
    return trace.inputs.get("training")


def _for_training(program: Program, trace: Trace) -> Trace:
    """The trace that was stored for the same call with `training=True`, or else this one."""

    def call(trace: Trace) -> str:
        return repr({**trace.inputs, "training": None})

    twins = (other for other in program.traces if _flag(other) is True)
    return next((twin for twin in twins if call(twin) == call(trace)), trace)


def _stand_in(variable: Variable) -> Any:
    spec, shape = spec_of(variable), [size or 0 for size in variable.shape or ()]
    zero = b"" if variable.dtype == object else 0
    return np.full(shape, zero, variable.dtype) if spec is None else spec


def _layers(program: Program, trace: Trace, example: Sequence[Any] | None) -> list[Layer]:
    variables = trace.closure.variables
    own = dataclasses.replace(program, traces=[trace])
    search = Search(own, trace, {v.key: _stand_in(v) for v in variables})
    layers = search.run(example, is_lenient=True)
    read = {key for layer in layers for key in layer.params}
    unseen = [v.key for v in variables if v.key not in read and kind_of(v.dtype) == "f"]
    if search.why_partial and unseen:
        raise InputError(
            f"The layers of {few(unseen)} cannot be found. If the model takes only some inputs,"
            f" pass one as example=. It stopped at this: {search.why_partial}"
        )
    for layer in layers:
        if layer.config.get("training") and any("branch" in name for _, name in layer.within):
            raise UnsupportedError(
                f"The layer {layer.name!r} has a training mode already, which an input of the graph"
                " switches on. Pass that input instead."
            )
    return layers


def _described(changes: Sequence[Change], chooser: Chooser) -> Iterator[str]:
    groups: dict[str, dict[str, None]] = collections.defaultdict(dict)
    for x in changes:
        what = (
            f"batch statistics, momentum {x.momentum:g}"
            if isinstance(x, BatchStatistics)
            else f"dropout, rate {x.rate:g}"
        )
        groups[what][x.name] = None
    groups["frozen, with stored statistics"] = dict.fromkeys(chooser.kept)
    for config in chooser.configs:
        if config.path not in chooser.used and not config.is_batch_norm:
            groups[f"{config.class_name} left no trace, and is as in inference"][
                config.path[-1]
            ] = None
    yield from (f"{what}: {few(names)}" for what, names in groups.items() if names)


def _changed(
    program: Program, trace: Trace, mode: Mode, example: Sequence[Any] | None
) -> tuple[Trace, list[str]]:
    closure = Closure(train_mode.flattened(trace.closure.function), trace.closure.captures)
    layers = _layers(program, dataclasses.replace(trace, closure=closure), example)
    is_training = _flag(trace) is True or any(
        layer.kind == "batch_norm" and layer.config["training"] for layer in layers
    )
    chooser = Chooser(closure, layers, () if is_training else program.keras_configs, mode.frozen)
    changes: list[Change] = []
    faults = []
    for is_on, choose, setting in (
        (mode.uses_batch, chooser.batch_norms, mode.momentum),
        (mode.drops, chooser.dropouts, mode.dropout),
    ):
        try:
            changes += choose(setting, is_training) if is_on else ()
        except InputError as error:
            faults.append(error)
    if faults:
        raise InputError("\n".join(map(str, faults)))
    lines = ["the model's own training graph runs"] * is_training + [*_described(changes, chooser)]
    if changes:
        trace = dataclasses.replace(trace, closure=train_mode.for_training(closure, changes))
    return trace, lines


def in_train_mode(program: Program, mode: Mode) -> tuple[Program, tuple[str, ...]]:
    """The program, and a line for each kind of change."""
    # A stored training graph has all layers in training, so it serves only if that is wanted.
    is_whole = mode.uses_batch and mode.drops
    sources = {x: _for_training(program, x) if is_whole else x for x in program.traces}
    examples = {}
    with _config.overridden(program.options):
        if (given := mode.example) is not None:
            trace, tensors = program.choose(given if isinstance(given, tuple) else (given,), {})
            examples[sources[trace]] = tensors
        done = {
            source: _changed(program, source, mode, examples.get(source))
            for source in dict.fromkeys(sources.values())
        }
    traces = [dataclasses.replace(done[x][0], inputs=trace.inputs) for trace, x in sources.items()]
    lines = tuple(dict.fromkeys(line for _, lines in done.values() for line in lines))
    return dataclasses.replace(program, traces=traces), lines
