"""From a parsed module to a function that can run here, or to the ops that stop it."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import jax

from tf2jax._eval.registry import RULES
from tf2jax._eval.support import unsupported_ops
from tf2jax._graph.ir import Function, Node
from tf2jax._graph.locate import locate
from tf2jax._stablehlo import rules
from tf2jax._stablehlo.records import TYPE_ATTRS, Module
from tf2jax._stablehlo.rewriting import calls, idioms, quantization, shardings
from tf2jax._stablehlo.rewriting.editing import Rewrite, each_node, everywhere, pruned, with_nodes
from tf2jax._stablehlo.rewriting.platforms import for_platform
from tf2jax._stablehlo.rules import native
from tf2jax._stablehlo.rules.assertions import SHAPE_ASSERTION
from tf2jax.errors import UnsupportedError

# Beside these, any attribute of another dialect has a dot in its name, and may be dropped.
_ONLY_DESCRIPTIVE = TYPE_ATTRS | {"xla_shape"}


def _without_assertions(function: Function) -> Function:
    return with_nodes(function, (node for node in function.nodes if node.op != SHAPE_ASSERTION))


def _check_attributes(node: Node, owner: Function) -> None:
    rule = RULES.get(node.op)
    if rule not in rules.BUILT_IN or rule is None or rule.parameters.takes_any_attr:
        return
    unused = node.attrs.keys() - {*rule.parameters.attrs, *rule.ignore, *_ONLY_DESCRIPTIVE}
    if unknown := [name for name in unused if "." not in name]:
        error = UnsupportedError(f"The attribute {min(unknown)!r} of {node.op} is not supported.")
        locate(error, *node.places(owner.name))
        raise error


def _preferred_order(platforms: Sequence[str]) -> list[int]:
    """The index of this process's platform, then of the CPU, then of the others."""
    backend = jax.default_backend().upper()
    here = ("CUDA", "ROCM") if backend == "GPU" else (backend,)
    return sorted(
        range(len(platforms)), key=lambda i: (platforms[i] not in here, platforms[i] != "CPU")
    )


def prepare(
    module: Module, platforms: Sequence[str], *, checks_shapes: bool, is_strict: bool
) -> Function:
    """The main function, for the best of its platforms. It may still have ops without a rule."""
    rewrites: list[Rewrite] = [
        quantization.on_real_values,
        each_node(calls.named),
        functools.partial(shardings.resolved, meshes=module.meshes),
        idioms.restored,
        *([] if checks_shapes else [_without_assertions]),
        pruned,
    ]
    tried = []
    for index in _preferred_order(platforms) or [0]:
        version = for_platform(module, index) if len(platforms) > 1 else module.main
        tried.append(everywhere(version, rewrites))
        if not unsupported_ops(tried[-1]):
            main = tried[-1]
            break
    else:
        main = tried[0] if is_strict else everywhere(tried[0], [each_node(native.passed_on)])
    for owner, node in main.walk():
        _check_attributes(node, owner)
    return main
