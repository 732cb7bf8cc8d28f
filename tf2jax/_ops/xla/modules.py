"""XlaCallModule, the one node of a model that JAX exported."""

from __future__ import annotations

import dataclasses
import weakref
from typing import Any

from jax import lax

from tf2jax._config import get_config
from tf2jax._eval.context import Context
from tf2jax._eval.gradients.derivatives import refused
from tf2jax._eval.gradients.stored_gradients import IN_SAVED_VJP
from tf2jax._eval.registry import RULES, Value, op
from tf2jax._graph.ir import CUSTOM_GRADIENT, Function, Node, StoredGradient
from tf2jax._stablehlo.execution import Program
from tf2jax._stablehlo.parsing.artifact import parse
from tf2jax._stablehlo.preparation import prepare
from tf2jax._stablehlo.records import Module
from tf2jax._values.tensors import is_traced
from tf2jax.errors import ModelFormatError, UnsupportedError

# The ops in a function that jax2tf wrote.
AROUND_A_MODULE = ("XlaCallModule", "XlaSharding", "Cast", "Identity")


def modules_with_vjps(function: Function) -> frozenset[str]:
    """The names of the XlaCallModules whose results go only to nodes that have their VJPs."""
    exposed = {tensor.node for tensor in function.results}
    modules = {node.name for node in function.nodes if node.op == "XlaCallModule"}
    for node in reversed(function.nodes):
        if node.op in AROUND_A_MODULE and node.name not in exposed and node.name not in modules:
            continue
        gradient = node.attrs["gradient"] if node.op == CUSTOM_GRADIENT else None
        original = gradient.jax_function if isinstance(gradient, StoredGradient) else None
        covered = node.inputs[: len(original.results)] if original else ()
        exposed.update(tensor.node for tensor in node.inputs if tensor not in covered)
    return frozenset(modules - exposed)


_VERSIONS = range(4, 11)
_FIRST_VERSION_WITH_ASSERTIONS = 7
_NO_VJP = (
    "The model holds no VJP for {}, and a module keeps no trace of stop_gradient or custom"
    " derivatives. If the original had none, load or convert with the option"
    " raise_on_prevent_gradient=False, which differentiates the module's ops."
)


@dataclasses.dataclass
class _Loaded:
    module: Module
    # The program, and the rules and the option for which it was prepared.
    latest: tuple[Any, Program] | None = None


_parsed: weakref.WeakValueDictionary[bytes, Module] = weakref.WeakValueDictionary()
_with_vjps: weakref.WeakKeyDictionary[Function, frozenset[str]] = weakref.WeakKeyDictionary()


def _parse(node: Node) -> Module:
    if (version := node.attrs["version"]) not in _VERSIONS:
        advice = "Upgrade tf2jax." if version > _VERSIONS[-1] else "Export the model again."
        raise UnsupportedError(
            f"XlaCallModule has version {version}, not one from {_VERSIONS[0]} to"
            f" {_VERSIONS[-1]}. {advice}"
        )
    if node.attrs["dim_args_spec"]:
        raise UnsupportedError("TensorFlow has retired dim_args_spec. Export the model again.")
    data = node.attrs["module"]
    return _parsed.get(data) or _parsed.setdefault(data, parse(data))


def _prepare(node: Node, module: Module, is_strict: bool) -> Program:
    attrs = node.attrs
    platforms = [name.decode(errors="replace") for name in attrs["platforms"]]
    has_index = len(platforms) > 1
    if has_index and [type_.shape for type_ in module.arg_types[:1]] != [()]:
        raise ModelFormatError("A module for several platforms must take the index of one.")
    checks_shapes = (
        attrs["version"] >= _FIRST_VERSION_WITH_ASSERTIONS
        and b"shape_assertions" not in attrs["disabled_checks"]
    )
    return Program(
        prepare(module, platforms, checks_shapes=checks_shapes, is_strict=is_strict),
        module.arg_types[has_index:],
        module.result_types,
        attrs["function_list"],
    )


def program_of(node: Node) -> Program:
    if "module" not in node.memo:
        node.memo["module"] = _Loaded(_parse(node))
    loaded, is_strict = node.memo["module"], get_config("xlacallmodule_strict_checks")
    key = (is_strict, *RULES.values())
    if loaded.latest is None or loaded.latest[0] != key:
        loaded.latest = key, _prepare(node, loaded.module, is_strict)
    return loaded.latest[1]


def _main(node: Node) -> Function:
    return program_of(node).main


def _has_vjp(ctx: Context) -> bool:
    if ctx.function is None:
        return False
    if ctx.function not in _with_vjps:
        _with_vjps[ctx.function] = modules_with_vjps(ctx.function)
    return ctx.node.name in _with_vjps[ctx.function]


@op(
    "XlaCallModule",
    is_heavy=True,
    # `program_of` reads the first six from the node. The module itself says what the others do.
    ignore=[
        *("version", "module", "dim_args_spec", "platforms", "function_list", "disabled_checks"),
        *("Sout", "has_token_input_output", "use_shardy_partitioner"),
    ],
    embedded=_main,
    limits="See [Models exported from JAX](jax-exports.md).",
)
def call_module(ctx: Context, args: list[Value]) -> list[Any]:
    program = program_of(ctx.node)
    if _has_vjp(ctx):
        return program(ctx, [lax.stop_gradient(x) if is_traced(x) else x for x in args])
    is_strict = get_config("raise_on_prevent_gradient") and get_config("convert_custom_gradient")
    if not is_strict or ctx.scope.get(IN_SAVED_VJP):
        return program(ctx, args)
    return [refused(result, _NO_VJP.format(ctx.node)) for result in program(ctx, args)]
