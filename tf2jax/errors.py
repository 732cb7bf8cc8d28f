"""The errors and warnings of tf2jax.

Each error derives from `Tf2JaxError` and from the built-in that a caller would catch.
"""

from __future__ import annotations

__all__ = [
    "DynamicShapeError",
    "GradientError",
    "InputError",
    "InputTypeError",
    "InvalidArgumentError",
    "LimitError",
    "MissingDependencyError",
    "MissingInputError",
    "ModelFormatError",
    "ModelNotFoundError",
    "PortError",
    "PrecisionError",
    "PrecisionWarning",
    "SaveError",
    "TargetExistsError",
    "Tf2JaxError",
    "UnsupportedError",
]


class Tf2JaxError(Exception):
    """Base class of every error that tf2jax raises."""

    # The node at fault, then the nodes that called it; filled in as the error travels out.
    _trail: tuple[str, ...] = ()

    def __str__(self) -> str:
        steps = [f"  {'called from' if i else 'at'} {step}" for i, step in enumerate(self._trail)]
        if len(steps) > 30:
            steps[20:-5] = [f"  and {len(steps) - 25} more"]
        return "\n".join([Exception.__str__(self), *steps])


class ModelNotFoundError(Tf2JaxError, FileNotFoundError):
    """A file of the model is missing."""


class ModelFormatError(Tf2JaxError, ValueError):
    """A file of the model is damaged, or is not what it should be."""


class LimitError(ModelFormatError):
    """A model asks for more than a limit allows. The message names the option that raises it."""


class UnsupportedError(Tf2JaxError, NotImplementedError, ValueError):
    """The model is valid, but needs an op, attribute value or dtype that has no rule."""


class InputError(Tf2JaxError, ValueError):
    """The caller gave a wrong signature, option, param, input name, shape or dtype."""


class InputTypeError(InputError, TypeError):
    """The arguments of a call do not fit the function's parameters."""


class MissingInputError(InputTypeError):
    """A call lacks an input, a param or `rng`."""


class InvalidArgumentError(Tf2JaxError, ValueError):
    """An op got values or shapes for which TensorFlow raises too."""


class DynamicShapeError(Tf2JaxError, ValueError, TypeError):
    """A shape depends on a value that is traced, so JAX cannot compile it."""


class PrecisionError(Tf2JaxError, OverflowError, ValueError):
    """An argument or a result needs 64 bits while JAX's x64 mode is off."""


class GradientError(Tf2JaxError, LookupError, ValueError):
    """A gradient was asked for where there is none."""


class MissingDependencyError(Tf2JaxError, ImportError):
    """An optional package is needed, and is not installed or cannot be imported."""


class SaveError(Tf2JaxError, OSError):
    """A model could not be written, and its target is as it was."""


class TargetExistsError(SaveError, FileExistsError):
    """`save` would replace something that it was not told to, or that is not a model."""


class PortError(Tf2JaxError, RuntimeError):
    """The source that `port` made does not give the model's numbers, so it was not written."""


class PrecisionWarning(UserWarning):
    """For filters that name it. tf2jax computes in 64 bits or raises, and never warns instead."""
