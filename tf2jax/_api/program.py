"""One converted TensorFlow function: its traces, and how a call picks and runs one."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import tf2jax._api.options  # extends the key of JAX's caches before anything of ours is traced
import tf2jax._ops  # noqa: F401 - registers the rules
from tf2jax import _config
from tf2jax._api import inputs, running
from tf2jax._api.binding import Binding, NamedBinding
from tf2jax._api.inputs import Leeway, as_key
from tf2jax._api.padded_stages import PaddedStages
from tf2jax._api.params import used_params
from tf2jax._api.running import Runner
from tf2jax._api.shortcuts import Shortcuts, shortcut
from tf2jax._api.stages import Stages
from tf2jax._api.traces import Trace
from tf2jax._eval.interpreter import Interpreter
from tf2jax._eval.support import check_supported, unsupported_ops
from tf2jax._graph.ir import Variable
from tf2jax._passes.layers.keras_configs import KerasConfig
from tf2jax._passes.staging import partition
from tf2jax._pickles import stored
from tf2jax._values.tensors import is_transforming
from tf2jax.errors import InputError, InputTypeError

INFERENCE_ONLY = (
    "Only an inference graph was exported here, as in any signature and in all that Keras 3's"
    " `export` writes. To train it with batch statistics and dropout, use fn.train_mode()."
    ' A tf-keras SavedModel also has a training graph under function="__call__".'
)
_JIT_THE_CORE = (
    "`jit` takes no strings. Call this function without it, or call"
    " jax.jit(fn.core)(params, fn.preprocess(*inputs))."
)


@stored
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Program:
    """The pure function `(params, *args, rng=None, **kwargs) -> (outputs, params)`."""

    name: str
    binding: Binding
    traces: Sequence[Trace]
    options: Mapping[str, Any]
    # The stored values of those float64 variables that lose digits in float32, by key.
    originals: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    keras_configs: tuple[KerasConfig, ...] = ()

    @functools.cached_property
    def _runners(self) -> dict[Trace, Runner]:
        return {}

    @functools.cached_property
    def _stages(self) -> dict[Trace, Stages]:
        return {}

    @functools.cached_property
    def _padded_stages(self) -> dict[Trace, PaddedStages]:
        return {}

    @functools.cached_property
    def _shortcuts(self) -> Shortcuts:
        return Shortcuts()

    def check_supported(self) -> None:
        """A trace with unsupported ops need not stop the use of another."""
        with _config.overridden(self.options):
            if len(self._unsupported) == len(self.traces):
                check_supported(*(trace.closure.function for trace in self.traces))

    @functools.cached_property
    def _unsupported(self) -> list[Trace]:
        return [trace for trace in self.traces if unsupported_ops(trace.closure.function)]

    @property
    def variables(self) -> list[Variable]:
        return list(dict.fromkeys(v for trace in self.traces for v in trace.closure.variables))

    def choose(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Trace, list[Any]]:
        """The trace that fits a call, and the call's tensors in that trace's order."""
        try:
            return self._choose(self.binding.bind(args, kwargs))
        except InputError as error:
            # A data frame that does not fit as a matrix may be the dict of inputs.
            if isinstance(self.binding, NamedBinding) and (columns := self.binding.columns(args)):
                return self.choose((columns,), kwargs)
            modes = (trace.inputs.get("training", False) for trace in self.traces)
            if kwargs.get("training") is not True or any(modes):
                raise
            raise type(error)(f"{error} {INFERENCE_ONLY}") from None

    def _choose(self, bound: Mapping[str, Any]) -> tuple[Trace, list[Any]]:
        most, is_strict = inputs.most_leeway(), _config.get_config("strict_shape_check")
        if len(self.traces) == 1:
            return self.traces[0], self.traces[0].match(bound, most, is_strict)
        reasons = {}
        for check_shapes in (True, is_strict):
            for leeway in [leeway for leeway in Leeway if leeway <= most]:
                for trace in self.traces:
                    try:
                        return trace, trace.match(bound, leeway, check_shapes)
                    except InputError as error:
                        reasons[trace] = error
        lines = [
            f"  {trace.describe(self.binding)}\n    {reason}" for trace, reason in reasons.items()
        ]
        heading = f"No saved trace of {self.name!r} fits the call. It was saved for these inputs:"
        raise InputError("\n".join([heading, *lines]))

    def __call__(self, /, *args: Any, rng: Any = None, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        return self.run(_params(args, kwargs), args[1:], kwargs, rng)

    def apply(self, /, *args: Any, rng: Any = None, **kwargs: Any) -> Any:
        return self.run(_params(args, kwargs), args[1:], kwargs, rng, drops_writes=True)[0]

    def run(
        self,
        params: Mapping[str, Any],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        rng: Any,
        interpreter: Interpreter | None = None,
        drops_writes: bool = False,
    ) -> tuple[Any, dict[str, Any]]:
        """An `interpreter` of the caller's meets each node as it was stored."""
        is_plain = not (interpreter or is_transforming())
        may_skip = is_plain and not all(trace.has_strings for trace in self.traces)
        cell, leaves = self._shortcuts.find(args, kwargs, drops_writes) if may_skip else ([], [])
        if cell and (found := cell[0](params, leaves, rng)):
            return found
        with _config.overridden(self.options):
            trace, tensors = self.choose(args, kwargs)
            self._check_runnable(trace)
            key, used = as_key(rng), used_params(trace.closure.variables, params)
            if is_plain and (stages := self._stages_of_plain_call(trace, tensors)):
                outputs, written = stages.run(used, tensors, key)
            else:
                runner = self.runner(trace).without_writes if drops_writes else self.runner(trace)
                finish = running.outputs_like(trace.outputs)
                outputs, written = runner.run(used, tensors, key, finish, interpreter)
                if may_skip and not cell:
                    cell += shortcut(runner, finish, leaves, tensors)
        return outputs, {**params, **written}

    def _check_runnable(self, trace: Trace) -> None:
        if trace in self._unsupported:
            check_supported(trace.closure.function)

    def runner(self, trace: Trace) -> Runner:
        if trace not in self._runners:
            named = [x for item in trace.inputs.items() for x in running.inputs_in(*item)]
            self._runners[trace] = Runner(trace.closure, named, self.originals, self.options)
        return self._runners[trace]

    def stages(self, trace: Trace) -> Stages:
        if trace not in self._stages:
            self._check_runnable(trace)
            whole = self.runner(trace)
            parts = partition(trace.closure, [given.dtype for given in whole.inputs])
            self._stages[trace] = Stages(trace, whole, parts)
        return self._stages[trace]

    def padded_stages(self, trace: Trace) -> PaddedStages:
        if trace not in self._padded_stages:
            self._padded_stages[trace] = PaddedStages(trace, self.runner(trace), self.stages(trace))
        return self._padded_stages[trace]

    def stages_for(self, trace: Trace, tensors: Sequence[Any], *, is_asked: bool = False) -> Stages:
        """Padded ones, if the shapes of the features vary. `is_asked` if the user will see them."""
        if self.stages(trace).parts.has_structure or trace.has_composites:
            padded = self.padded_stages(trace)
            if padded.can_pad(tensors, is_asked=is_asked):
                return padded
        return self.stages(trace)

    def _stages_of_plain_call(self, trace: Trace, tensors: Sequence[Any]) -> Stages | None:
        if not ((trace.has_strings or trace.has_composites) and _config.get_config("optimize")):
            return None
        stages = self.stages_for(trace, tensors)
        return stages if trace.has_strings or isinstance(stages, PaddedStages) else None

    def __repr__(self) -> str:
        lines = [f"tf2jax function {self.name!r} with {len(self.variables)} params:"]
        lines += (trace.describe(self.binding) for trace in self.traces)
        if any(trace.has_strings for trace in self.traces):
            # JAX quotes this text when it refuses a string.
            lines.append(_JIT_THE_CORE)
        return "<" + "\n  ".join(lines) + ">"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"originals": {}, **state})


def _params(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Mapping[str, Any]:
    params = args[0] if args else kwargs.pop("params", None)
    if type(params) is not dict and not isinstance(params, Mapping):
        given = "but it is missing" if params is None else f"not {type(params).__name__}"
        raise InputTypeError(
            f"The first argument must be the params dict that came with this function, {given}."
            " Call fn(params, *inputs) or fn.apply(params, *inputs)."
        )
    return params
