"""What a program may rely on, as one fact a line.

python -m tests.promises.surface adds the new facts to the stored ones.
"""

import argparse
import dataclasses
import importlib
import importlib.util
import inspect
import pkgutil

import tf2jax
from tests.promises.support import DATA
from tf2jax import _config, _limits
from tf2jax._cli.arguments import parser

STORED = DATA / "surface.txt"
Parameter = inspect.Parameter
_OWN = ("self", "_cls")
# Without Flax, this one cannot be imported.
ABSENT = () if importlib.util.find_spec("flax") else ("tf2jax.nnx",)


def public_objects():
    """By dotted name: what each public module lists in `__all__`."""
    inner = [m.name for m in pkgutil.walk_packages(tf2jax.__path__, "tf2jax.", lambda _: None)]
    found = {}
    for name in ["tf2jax", *inner]:
        if "._" not in name and name not in ABSENT:
            found[name] = module = importlib.import_module(name)
            found |= {f"{name}.{x}": getattr(module, x) for x in getattr(module, "__all__", ())}
    return found


def members(cls):
    """Those that our own classes define, and not what they inherit from other libraries."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("tf2jax")]
    names = {name for base in ours for name in vars(base)}
    names |= (
        {field.name for field in dataclasses.fields(cls)}
        if dataclasses.is_dataclass(cls)
        else set()
    )
    return sorted(name for name in names if not name.startswith("_") and name != "setUp")


def _call_facts(name, function):
    listed = [p for p in inspect.signature(function).parameters.values() if p.name not in _OWN]
    variadic = {Parameter.VAR_POSITIONAL: "more by position", Parameter.VAR_KEYWORD: "any keyword"}
    required = [p.name for p in listed if p.default is p.empty and p.kind not in variadic]
    yield f"{name} requires only ({', '.join(required)})"
    for position, parameter in enumerate(listed):
        if parameter.kind in variadic:
            yield f"{name} takes {variadic[parameter.kind]}"
            continue
        if parameter.kind is not Parameter.KEYWORD_ONLY:
            yield f"{name} takes {parameter.name} at {position}"
        if parameter.kind is not Parameter.POSITIONAL_ONLY:
            default = "" if parameter.default is parameter.empty else repr(parameter.default)
            yield f"{name} takes {parameter.name}={default}"


def _class_facts(name, cls):
    if issubclass(cls, Exception):
        yield from (f"{name} is a {base.__name__}" for base in cls.__mro__[1:-3])
    elif not name.endswith(("TestCase", "ForestFunction")):
        yield from _call_facts(name, cls.__new__ if issubclass(cls, tuple) else cls.__init__)
    for member in [*members(cls), *["__call__"] * ("__call__" in vars(cls))]:
        yield f"{name}.{member}"
        if inspect.isfunction(method := getattr(cls, member, None)):
            yield from _call_facts(f"{name}.{member}", method)


def _command_facts(name, command):
    for action in command._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, inner in action.choices.items():
                yield from _command_facts(f"{name} {word}", inner)
        else:
            value = " VALUE" * (action.nargs != 0 and bool(action.option_strings))
            yield from (f"{name} {x}{value}" for x in action.option_strings or [action.metavar])


def facts():
    from tf2jax._sources.live.live_function import ConvertedFunction

    for name, value in public_objects().items():
        yield name
        if inspect.isclass(value):
            yield from _class_facts(name, value)
        elif inspect.isfunction(value):
            yield from _call_facts(name, value)
    yield from _call_facts("tf2jax.convert(...)[0].assign", ConvertedFunction.assign)
    for name, option in _config._OPTIONS.items():
        yield f"option {name}" + ("" if name in _limits.DEFAULTS else f"={option.default!r}")
    yield from _command_facts("$ tf2jax", parser())


if __name__ == "__main__":
    STORED.touch()
    STORED.write_text("\n".join(sorted({*STORED.read_text().splitlines(), *facts()})) + "\n")
