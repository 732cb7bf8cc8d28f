"""The two ways in which a call's arguments are given names."""

from __future__ import annotations

import dataclasses
import difflib
import inspect
import keyword
import re
from collections.abc import Iterable, Mapping
from typing import Any

from tf2jax._api.arrays import is_frame
from tf2jax._pickles import stored
from tf2jax.errors import InputTypeError, MissingInputError

Parameter = inspect.Parameter


def suggestion(name: object, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(str(name), list(known), n=3)
    return f" Did you mean {' or '.join(map(repr, close))}?" if close else ""


def python_name(name: str) -> str:
    return name.replace("$", "___")


def is_parameter_name(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


@stored
@dataclasses.dataclass(frozen=True)
class PythonBinding:
    """As a Python function with this signature takes them."""

    signature: inspect.Signature
    # The keywords of the traced calls, in which TensorFlow has replaced odd characters.
    keywords: frozenset[str] = frozenset()

    def _keyword(self, name: str) -> str:
        spelled = python_name(name)
        cleaned = re.sub(r"\W", "_", name.replace("___", "$"))
        cleaned = cleaned if cleaned[:1].isalpha() else f"arg_{cleaned}"
        is_cleaned = spelled not in self.keywords and cleaned in self.keywords
        return cleaned if is_cleaned else spelled

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        try:
            bound = self.signature.bind(*args, **{self._keyword(k): v for k, v in kwargs.items()})
        except TypeError as error:
            kind = MissingInputError if "missing" in str(error) else InputTypeError
            raise kind(f"The call does not fit the parameters {self.signature}: {error}.") from None
        bound.apply_defaults()
        return dict(bound.arguments)


@stored
@dataclasses.dataclass(frozen=True)
class NamedBinding:
    """As a signature or a graph takes them: by position, by keyword, or as one dict."""

    names: tuple[str, ...]
    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def signature(self) -> inspect.Signature:
        names = [self._keyword(name) for name in self.names]
        if len(set(names)) == len(names) and all(map(is_parameter_name, names)):
            return inspect.Signature([Parameter(n, Parameter.POSITIONAL_OR_KEYWORD) for n in names])
        any_inputs = [("inputs", Parameter.VAR_POSITIONAL), ("named", Parameter.VAR_KEYWORD)]
        return inspect.Signature([Parameter(*entry) for entry in any_inputs])

    @staticmethod
    def _keyword(name: str) -> str:
        return python_name(name).removesuffix(":0")

    def _resolve(self, key: Any) -> str:
        if key in self.names:
            return key
        spelled = [name for name in self.names if self._keyword(name) == self._keyword(str(key))]
        if len(spelled) != 1:
            raise InputTypeError(
                f"There is no input {key!r}. The inputs are {list(self.names)}."
                + suggestion(key, self.names)
            )
        return spelled[0]

    def columns(self, args: tuple[Any, ...]) -> dict[str, Any]:
        """If the only argument is a data frame: its columns that are named after inputs."""
        if len(args) != 1 or not is_frame(frame := args[0]):
            return {}
        keywords = set(map(self._keyword, self.names))
        return {key: frame[key] for key in frame.columns if self._keyword(str(key)) in keywords}

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        named = list(kwargs.items())
        if len(args) == 1 and isinstance(by_name := args[0], Mapping):
            args, named = (), [*by_name.items(), *named]
        if len(args) > len(self.names):
            raise InputTypeError(
                f"Too many inputs: got {len(args)} by position, but the model takes"
                f" {len(self.names)}: {list(self.names)}."
            )
        bound = dict(zip(self.names, args, strict=False))
        for key, value in named:
            name = self._resolve(key)
            if name in bound:
                raise InputTypeError(f"The input {name!r} was given twice.")
            bound[name] = value
        bound = {**self.defaults, **bound}
        if missing := [name for name in self.names if name not in bound]:
            raise MissingInputError(
                f"The inputs {missing} are missing. The model takes {list(self.names)}, by name or"
                " in that order."
            )
        return bound


Binding = PythonBinding | NamedBinding


def in_call_order(inputs: Mapping[str, Any], binding: Binding) -> dict[str, Any]:
    """As positions take them. A signature's graph has its inputs in alphabetical order."""
    first = binding.names if isinstance(binding, NamedBinding) else ()
    return {name: inputs[name] for name in (*first, *inputs) if name in inputs}
