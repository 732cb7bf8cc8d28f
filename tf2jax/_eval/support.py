"""Finding, before anything runs, every op that has no rule."""

from __future__ import annotations

from collections import defaultdict

from tf2jax._eval.registry import RULES
from tf2jax._formats.op_defs import is_unsafe
from tf2jax._graph.ir import Function, Node
from tf2jax._graph.locate import locate
from tf2jax.errors import Tf2JaxError, UnsupportedError


def unsupported_ops(*functions: Function) -> dict[str, dict[Node, Function]]:
    """For each op without a rule, its nodes and the functions that hold them."""
    missing: dict[str, dict[Node, Function]] = defaultdict(dict)
    for function in functions:
        for owner, node in function.walk():
            if node.op not in RULES:
                missing[node.op][node] = owner
            elif embedded := RULES[node.op].embedded:
                try:
                    inner = unsupported_ops(embedded(node))
                except Tf2JaxError as error:
                    locate(error, *node.places(owner.name))
                    raise
                for name, uses in inner.items():
                    missing[name] |= uses
    return missing


def check_supported(*functions: Function) -> None:
    """Raise one error that lists all the ops without a rule."""
    missing = unsupported_ops(*functions)
    if not missing:
        return
    lines = [f"The model uses {len(missing)} unsupported op{'s' * (len(missing) > 1)}:"]
    for name, uses in sorted(missing.items()):
        node, owner = next(iter(uses.items()))
        count = f"{len(uses)} node{'s' * (len(uses) > 1)}"
        lines.append(f"  {name}: {count}, such as {node.name!r} in {owner.name!r}")
        lines[-1] += ". A model is not trusted to run Python or to use files." * is_unsafe(name)
    if any(name.startswith("TFLite ") for name in missing):
        lines.append(
            "Cut the graph around them with inputs= and outputs=. If only their quantised form is"
            " unsupported, dequantize=True gives a float model."
        )
        raise UnsupportedError("\n".join(lines))
    lines += [
        "Cut the graph around them with inputs= and outputs=, or implement each one in JAX:",
        f"  @tf2jax.register_op({min(missing)!r})",
        "  def rule(x, *, some_attribute):  # inputs by position, attributes by keyword",
        "      return ...                   # JAX arrays",
    ]
    if any(name.startswith("custom_call.") for name in missing):
        lines += [
            "A custom call is native code of the platform that the model was exported for, and",
            "cannot be moved. If this process has that code, let the backend call it with the",
            "option xlacallmodule_strict_checks=False. That does not cover Python callbacks.",
        ]
    if not all(map(is_unsafe, missing)):
        lines.append(
            "Where TensorFlow is installed, the option tensorflow_fallback=True runs its own CPU"
            " kernel for an op that has no state, or only reads tables."
        )
    raise UnsupportedError("\n".join(lines))
