"""`save_function`: from the user's arguments to a model in its place."""

from __future__ import annotations

import dataclasses
import inspect
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tf2jax._api.function import AnnotatedFunction, TrainModeFunction, WithoutParams
from tf2jax._api.patterns import Patterns
from tf2jax._api.structure import TensorSpec
from tf2jax._formats import protos
from tf2jax._formats.graph_file import saved_model_bytes
from tf2jax._save import staging
from tf2jax._save.entry import check_target, target_of
from tf2jax._save.functions import inputs as inputs_
from tf2jax._save.functions import leaves, model, modules
from tf2jax._save.functions.graphs import write_functions
from tf2jax._save.functions.host_stage import HostStage
from tf2jax._save.functions.inputs import Inputs
from tf2jax._save.gathering import Values, write_once
from tf2jax.errors import DynamicShapeError, InputError, InputTypeError, UnsupportedError

_PLATFORMS = ("cpu", "cuda", "rocm", "tpu")


def save_function(
    path: str | os.PathLike[str],
    function: Callable[..., Any],
    params: Any = None,
    inputs: Any = None,
    *,
    preprocess: AnnotatedFunction | None = None,
    freeze: Patterns = (),
    platforms: str | Sequence[str] = ("cpu", "cuda"),
    overwrite: bool = False,
) -> None:
    """Write a JAX function, or a Flax NNX module, as a SavedModel for TensorFlow 2.18 and later.

    It needs no TensorFlow. The target appears whole or not at all.

    Args:
        path: The new model's folder.
        function: `function(params, **inputs)`, which returns a dict of arrays; or an NNX module,
            which is saved in eval mode. Without `params` it is called with the inputs alone.
        params: A pytree or an NNX module. Its arrays become variables, named by their paths.
        inputs: A `jax.ShapeDtypeStruct` or an array for each input, by name or in a tuple. A size
            that is symbolic or None stays open. With `preprocess`, a real batch, if made-up ones
            do not suit the model.
        preprocess: A loaded function, whose inputs and host stage the model gets. `function` is
            then given what `fn.preprocess` returns, as one dict.
        freeze: Patterns of variables to mark as not trainable.
        platforms: Where the model can run: "cpu", "cuda", "rocm" or "tpu".
        overwrite: Whether to replace a model at `path`, as in `save`.
    """
    target, chosen = target_of(path), _platforms(platforms)
    check_target(target, overwrite, False)
    if params is None and hasattr(function, "_for_saving"):
        function, params = function._for_saving()
    weights, run = _with_params(function, params, freeze)
    stage = None if preprocess is None else HostStage(preprocess, inputs)
    skipped = int(params is not None)
    if stage:
        given, call = stage.features(), _on_features(run, function, skipped, stage)
    else:
        given, call = _on_inputs(run, function, skipped, inputs)

    def traces(trial: Inputs) -> bool:
        try:
            with warnings.catch_warnings(action="ignore"):
                return bool(modules.trace(call, weights, trial))
        except Exception:  # If the sizes are not its cause, the last trace raises it again.
            return False

    given = inputs_.most_general(given, traces)
    try:
        traced = modules.trace(call, weights, given)
    except DynamicShapeError as error:
        if stage is None:
            raise
        raise UnsupportedError(
            "The function cannot be traced once for all that the host stage may give, as with a"
            f" sparse or ragged feature. {error}"
        ) from error
    exported, meta = modules.export(traced, chosen), protos.MetaGraphDef()
    functions = write_functions(meta.graph_def.library, exported, weights.variables, given, stage)
    names = list(stage.inputs if stage else given), list(exported.outputs)
    model.complete(meta, functions, weights.variables, names, stage.defaults if stage else {})

    def write(values: Values) -> None:
        with staging.staged(target, overwrite) as folder:
            check_target(target, overwrite, False)
            folder.mkdir()
            (folder / "saved_model.pb").write_bytes(saved_model_bytes((meta,)))
            model.write_checkpoint(folder / "variables" / "variables", meta, values)

    write_once(weights.values, list(weights.values), write)


def _platforms(given: str | Sequence[str]) -> list[str]:
    names = list(dict.fromkeys([given] if isinstance(given, str) else given))
    if not names or not set(names) <= set(_PLATFORMS):
        raise InputError(f"platforms= takes some of {_PLATFORMS}, not {given!r}.")
    return names


def _with_params(function: Any, params: Any, freeze: Patterns) -> tuple[leaves.Weights, Any]:
    """The weights, and a function of the params and then the inputs."""
    if not callable(function):
        raise InputTypeError(
            f"The second argument is a function or an NNX module, not {type(function).__name__}."
            " To write params into the model that they came from, use tf2jax.save."
        )
    if isinstance(function, TrainModeFunction):
        raise InputError(
            "A function in train mode would serve each batch's own statistics. Save the function"
            " that train_mode was called on, with the trained params."
        )
    if leaves.is_module(function):
        if params is not None:
            raise InputTypeError("An NNX module holds its own params. Pass its inputs as inputs=.")
        return leaves.weights_of(function, freeze), lambda module, /, *a, **k: module(*a, **k)
    weights = leaves.weights_of(params, freeze)
    if isinstance(function, AnnotatedFunction) and not isinstance(function.fn, WithoutParams):
        trainable, _ = function.split({} if params is None else params)
        marked = [
            dataclasses.replace(v, trainable=v.trainable and v.key in trainable)
            for v in weights.variables
        ]
        return dataclasses.replace(weights, variables=marked), lambda p, /, *a, **k: function.apply(
            p or {}, *a, **k
        )
    return weights, (lambda _, /, *a, **k: function(*a, **k)) if params is None else function


def _why_unfit(function: Any, skipped: int, args: Sequence[Any], names: Any) -> str | None:
    if isinstance(function, AnnotatedFunction):
        return None  # It explains for itself.
    try:
        inspect.signature(function).bind(*[None] * skipped, *args, **dict.fromkeys(names))
    except TypeError as error:
        return str(error)
    except ValueError:  # It has no signature.
        pass
    return None


def _on_features(run: Any, function: Any, skipped: int, stage: HostStage) -> modules.Call:
    if isinstance(function, AnnotatedFunction):
        raise InputTypeError(
            "With preprocess=, the function takes the features: call `fn.core` in one of your own."
            " To keep the model as it is, use tf2jax.save."
        )
    if _why_unfit(function, skipped, [None], ()) and not _why_unfit(
        function, skipped, (), stage.names
    ):
        return lambda params, features: run(params, **stage.marked(features))
    return lambda params, features: run(params, stage.marked(features))


def _on_inputs(run: Any, function: Any, skipped: int, inputs: Any) -> tuple[Inputs, modules.Call]:
    program = function._program if isinstance(function, AnnotatedFunction) else None
    if inputs is None and program:
        trace = min(program.traces, key=lambda trace: trace.inputs.get("training") is True)
        names = getattr(program.binding, "names", trace.inputs)
        inputs = {name: x for name in names if isinstance(x := trace.inputs[name], TensorSpec)}
    if inputs is None:
        raise InputTypeError('Describe the inputs, as in inputs={"x": jax.ShapeDtypeStruct(...)}.')
    is_named = isinstance(inputs, Mapping)
    specs = list(
        inputs.values() if is_named else inputs if isinstance(inputs, tuple | list) else [inputs]
    )
    names = list(inputs) if is_named else inputs_.by_position(function, specs, skipped)
    given = {
        name: dataclasses.replace(inputs_.declared(name, spec), is_whole=bool(program))
        for name, spec in zip(names, specs, strict=True)
    }
    if reason := _why_unfit(function, skipped, *(((), names) if is_named else (specs, ()))):
        raise InputTypeError(
            f"The function does not take {'params and ' * skipped}the inputs {names}: {reason}."
        )
    if is_named:
        return given, lambda params, arrays: run(params, **arrays)
    return given, lambda params, arrays: run(params, *arrays.values())
