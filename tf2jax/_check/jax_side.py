"""Running the JAX side: a converted model, or a function that a user wrote."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax._api.binding import NamedBinding
from tf2jax._api.padded_outputs import Padded, trim
from tf2jax._check.calls import Arrays, Call, Results, is_same, named_leaves, output_specs
from tf2jax._check.tolerance import is_inexact
from tf2jax._formats.dtypes import STRING
from tf2jax._values.precision import narrow
from tf2jax.errors import InputError, PrecisionError, Tf2JaxError

# From params and inputs to outputs and new params.
Flat = Callable[[Arrays, Arrays], tuple[Arrays, Arrays]]
_REFUSAL = re.compile("(PrecisionError|DynamicShapeError): .*")


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def split_numeric(arrays: Arrays) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arrays that JAX can trace, and the strings."""
    numeric = {k: v for k, v in arrays.items() if getattr(v, "dtype", None) != STRING}
    return numeric, {k: v for k, v in arrays.items() if k not in numeric}


def _padded(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    widths = [(0, new - old) for old, new in zip(array.shape, shape, strict=True)]
    return array if array.shape == shape else np.pad(array, widths)


class JaxRunner:
    """Runs under `jit` if that is asked for and the function allows it, and otherwise plainly."""

    def __init__(self, function: Flat, variables: Arrays, trainable: list[str], jit: bool) -> None:
        self._function, self._trainable, self._jit = function, trainable, jit
        self.variables = variables
        self.input_shapes: dict[str, Any] = {}
        self.notes: list[str] = []

    def _run(self, what: str, function: Callable[..., Any], params: Arrays, inputs: Arrays) -> Any:
        (params, text_params), (inputs, texts) = split_numeric(params), split_numeric(inputs)

        def numeric(params: Arrays, inputs: Arrays) -> Any:
            return function({**params, **text_params}, {**inputs, **texts})

        def plainly() -> Any:
            try:
                return numeric(params, inputs)
            except PrecisionError:
                self.notes.append(f"JAX computed the {what} with x64 on, which these inputs need.")
                with jax.enable_x64(True):
                    return numeric(params, inputs)

        if not self._jit:
            return plainly()
        try:
            narrowed = {k: narrow(v, f"The input {k!r}") for k, v in inputs.items()}
            return jax.block_until_ready(jax.jit(numeric)(params, narrowed))
        except jax.errors.JaxRuntimeError as error:
            # Compiled code may refuse what it cannot do. Any other error is its result.
            if not (refusal := _REFUSAL.search(str(error))):
                raise
            cause = refusal[0]
        except (Tf2JaxError, TypeError, ValueError) as error:
            cause = first_line(error)
        results = plainly()
        self.notes.append(f"JAX computed the {what} outside `jit`, which raised: {cause}")
        return results

    def outputs(self, inputs: Arrays) -> Arrays:
        """For JAX to trace."""
        return self._function(self.variables, inputs)[0]

    def values(self, inputs: Arrays, variables: Arrays) -> Results:
        def outputs_and_writes(params: Arrays, inputs: Arrays) -> Any:
            outputs, updated = self._function(params, inputs)
            return outputs, {k: v for k, v in updated.items() if v is not params[k]}

        outputs, written = self._run("outputs", outputs_and_writes, variables, inputs)
        results: Results = {("output", name): np.asarray(trim(x)) for name, x in outputs.items()}
        for key, value in written.items():
            if not is_same(np.asarray(value), np.asarray(variables[key])):
                results["state", key] = np.asarray(value)
        return results

    def gradients(self, inputs: Arrays, variables: Arrays, cotangents: Arrays) -> Results:
        def pulled_back(params: Arrays, inputs: Arrays) -> Any:
            def outputs(some_params: Arrays, some_inputs: Arrays) -> list[Any]:
                found, _ = self._function({**params, **some_params}, {**inputs, **some_inputs})
                chosen = [found[name] for name in cotangents]
                return [y.data if isinstance(y, Padded) else y for y in chosen]

            sources = (
                {key: jnp.asarray(params[key]) for key in self._trainable},
                {name: jnp.asarray(x) for name, x in inputs.items() if is_inexact(x.dtype)},
            )
            results, pull_back = jax.vjp(outputs, *sources)
            # TensorFlow's gradient of a complex function is the conjugate of JAX's.
            pairs = zip(cotangents.values(), results, strict=True)
            return pull_back([jnp.asarray(np.conj(_padded(c, y.shape)), y.dtype) for c, y in pairs])

        of_params, of_inputs = self._run("gradients", pulled_back, variables, inputs)
        results: Results = {("input gradient", k): np.conj(v) for k, v in of_inputs.items()}
        return results | {("param gradient", k): np.conj(v) for k, v in of_params.items()}


def trainable_keys(call: Call) -> list[str]:
    return [v.key for v in call.trace.closure.variables if v.trainable and is_inexact(v.dtype)]


def converted(call: Call, params: Arrays, seed: int, jit: bool) -> JaxRunner:
    def function(params: Arrays, inputs: Arrays) -> tuple[Arrays, Arrays]:
        return call(params, inputs, jax.random.key(seed))

    return JaxRunner(function, params, trainable_keys(call), jit)


def _by_our_names(outputs: Any, names: list[str], is_dict: bool) -> Arrays:
    leaves = {name: leaf for name, leaf in named_leaves(outputs).items() if leaf is not None}
    if leaves.keys() == set(names):
        return leaves
    if len(leaves) != len(names) or (is_dict and isinstance(outputs, Mapping)):
        raise InputError(f"The JAX function returns {list(leaves)}, and the model returns {names}.")
    return dict(zip(names, leaves.values(), strict=True))


def handwritten(call: Call, function: Callable[..., Any], jit: bool) -> JaxRunner:
    """A function that takes the model's inputs as the model does, and has no params."""
    names, binding = list(output_specs(call.trace)), call.program.binding

    def flat(params: Arrays, inputs: Arrays) -> tuple[Arrays, Arrays]:
        numeric, texts = split_numeric(inputs)
        args, kwargs = call.arguments(texts | {k: jnp.asarray(x) for k, x in numeric.items()})
        if isinstance(binding, NamedBinding):
            args = tuple(args[0][name] for name in binding.names)
        else:
            args, kwargs = _without_defaults(binding.signature, args, kwargs)
        outputs = function(*args, **kwargs)
        return _by_our_names(outputs, names, isinstance(call.trace.outputs, Mapping)), {}

    return JaxRunner(flat, {}, [], jit)


def _without_defaults(
    signature: inspect.Signature, args: Any, kwargs: Arrays
) -> tuple[Any, dict[str, Any]]:
    """A port need not have the optional parameters that the call leaves alone."""
    defaults = {name: parameter.default for name, parameter in signature.parameters.items()}
    args = list(args)
    while 0 < len(args) <= len(defaults) and args[-1] is list(defaults.values())[len(args) - 1]:
        args.pop()
    return args, {k: v for k, v in kwargs.items() if k not in defaults or v is not defaults[k]}
