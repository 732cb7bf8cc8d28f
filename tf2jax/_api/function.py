"""The object that `load` and `convert` return."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from tf2jax._api import staged_calls, training
from tf2jax._api.layer_listing import list_layers
from tf2jax._api.patterns import Patterns
from tf2jax._api.program import Program
from tf2jax._api.tensor_listing import list_tensors
from tf2jax._api.train_mode import Mode, in_train_mode
from tf2jax._api.train_settings import Setting, checked
from tf2jax._pickles import stored
from tf2jax.errors import InputTypeError


class _BoundOnce:
    """A method that is the same object at each use, so that `jit` does not trace it again."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, instance: Any, owner: type | None = None) -> Callable[..., Any]:
        if instance is None:
            return self._method
        bound = self._method.__get__(instance)
        return vars(instance).setdefault(f"_bound_{bound.__name__}", bound)


@stored
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class AnnotatedFunction:
    """A pure JAX function, with a description of what it takes and returns.

    Attributes:
        fn: The function itself.
        structured_inputs: `(args, kwargs)`, with a spec in place of each tensor.
        structured_outputs: The outputs, with a spec in place of each tensor.
        signature: The TensorFlow function's parameters, without `params` and `rng`.
    """

    fn: Callable[..., Any]
    structured_inputs: Any
    structured_outputs: Any
    signature: inspect.Signature

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.fn(*args, **kwargs)

    @_BoundOnce
    def apply(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call the function and return only its outputs; what it writes to params is dropped.

        For inference this is faster under `jit`, which would otherwise copy every param.
        """
        if type(self.fn) is Program and type(self).__call__ is AnnotatedFunction.__call__:
            return self.fn.apply(*args, **kwargs)
        result = self(*args, **kwargs)
        return result if isinstance(self.fn, WithoutParams) else result[0]

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if not key.startswith("_bound_")}

    def split(
        self, params: Mapping[str, Any], freeze: Patterns = ()
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the params that the model marks as trainable, and all others.

        Args:
            params: Any dict with this function's keys. `trainable | others` restores it.
            freeze: Params to leave out of the first dict: whole names, scopes such as
                "backbone", names of layers, globs such as "conv[12]_*", or compiled regular
                expressions. A pattern that matches nothing raises.
        """
        return training.split(self._program, params, freeze)

    def tensors(self, params: Mapping[str, Any], /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Return the shape and dtype of each inner tensor, under the name that `outputs=` takes.

        Example inputs are optional. They choose among traces and fix unknown dimensions.
        """
        training.check_is_params(params)
        return list_tensors(self._program, params, args, kwargs) if self._program else {}

    def layers(self, params: Mapping[str, Any], /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Return the layers in the graph by name, in running order. The result prints as a table.

        Each has a `kind`, the keys of its `params`, an `output_shape`, a `config`, and the `layers`
        that it is made of. `outputs=`, `inputs=` and `freeze=` take the names. Example inputs are
        optional. They choose among traces and fix unknown dimensions.
        """
        training.check_is_params(params)
        return list_layers(self._program, params, args, kwargs) if self._program else {}

    def train_mode(
        self, momentum: Setting = None, dropout: Setting = None, *, example: Any = None
    ) -> TrainModeFunction:
        """Return the function as it is in training. It has the same params, and prints its changes.

        Each batch norm that is not frozen uses the batch's statistics, and the returned params hold
        the new moving ones. Dropout draws from `rng`. A momentum or a rate that the model does not
        record must be given.

        Args:
            momentum: One for all batch norms, or a dict by pattern of layers, in which the last
                match holds. There, None keeps a layer's stored statistics.
            dropout: A rate for all of the model's dropouts, or a dict by pattern of layers. A
                layer that is no dropout gets one after it.
            example: An input, or a tuple of them, if the model takes only sizes that it does not
                declare.
        """
        original = self
        if isinstance(self, TrainModeFunction):
            original, earlier = self._original, self._mode
            momentum = earlier.momentum if momentum is None else momentum
            dropout = earlier.dropout if dropout is None else dropout
            example = earlier.example if example is None else example
        mode = Mode(checked(momentum, "momentum"), checked(dropout, "dropout"), example)
        program, changes = in_train_mode(original._required_program, mode)
        fn = WithoutParams(program) if isinstance(self.fn, WithoutParams) else program
        described = self.structured_inputs, self.structured_outputs, self.signature
        return TrainModeFunction(fn, *described, original, mode, changes)

    def preprocess(self, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Run the host's first part, such as tokenising, on the inputs. It needs no params."""
        return staged_calls.preprocess(self._required_program, args, kwargs)

    def core(
        self, params: Mapping[str, Any], features: Mapping[str, Any], *, rng: Any = None
    ) -> tuple[Any, dict[str, Any]]:
        """Run the numeric part on what `preprocess` gave; returns results and params.

        The results are the outputs, unless something is left for the host. Then they are a dict
        that has the numeric outputs under their own names.
        """
        return staged_calls.core(self._required_program, params, features, rng)

    def postprocess(self, results: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Make the outputs of the core's results. Pass the inputs too if outputs echo strings."""
        return staged_calls.postprocess(self._required_program, results, args, kwargs)

    @property
    def _required_program(self) -> Program:
        if self._program is None:
            raise InputTypeError("Only a function from `load` or `convert` has stages and modes.")
        return self._program

    @property
    def __signature__(self) -> inspect.Signature:
        return self.signature

    @property
    def _program(self) -> Program | None:
        inner = self.fn.program if isinstance(self.fn, WithoutParams) else self.fn
        return inner if isinstance(inner, Program) else None

    @property
    def __name__(self) -> str:
        name = self._program.name if self._program else getattr(self.fn, "__name__", "fn")
        return "".join(letter if letter.isascii() and letter.isalnum() else "_" for letter in name)

    def __repr__(self) -> str:
        return repr(self._program) if self._program else f"AnnotatedFunction({self.fn!r})"


@stored
class LoadedFunction(AnnotatedFunction):
    """What `load` returns. `inspect` sees its true parameters, so `static_argnames` works."""

    @property
    def __signature__(self) -> inspect.Signature:
        parameter, own = inspect.Parameter, list(self.signature.parameters.values())
        if "params" in self.signature.parameters:
            return inspect.signature(self.fn)
        own.insert(0, parameter("params", parameter.POSITIONAL_OR_KEYWORD))
        if "rng" not in self.signature.parameters:
            own.append(parameter("rng", parameter.KEYWORD_ONLY, default=None))
        return inspect.Signature(sorted(own, key=lambda entry: entry.kind))


@stored
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TrainModeFunction(AnnotatedFunction):
    """What `train_mode` returns. Its layers, and their names, are those of the original."""

    _original: AnnotatedFunction
    _mode: Mode
    _changes: tuple[str, ...]

    def split(
        self, params: Mapping[str, Any], freeze: Patterns = ()
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        return self._original.split(params, freeze)

    def layers(self, params: Mapping[str, Any], /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return self._original.layers(params, *args, **kwargs)

    @property
    def __signature__(self) -> inspect.Signature:
        return self._original.__signature__

    def __repr__(self) -> str:
        changes = self._changes or ["no batch norm or dropout was found, so nothing has changed"]
        return "\n    ".join([f"{super().__repr__()[:-1]}\n  in train mode:", *changes]) + ">"


@stored
@dataclasses.dataclass(frozen=True, eq=False)
class WithoutParams:
    """A program that has no variables, as `fn(*args, **kwargs) -> outputs`."""

    program: Program

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.program({}, *args, **kwargs)[0]
