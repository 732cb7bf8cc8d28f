"""Following resource handles into the functions that they are passed to."""

from __future__ import annotations

from tf2jax._graph.ir import Closure, Function, Tensor, Variable

_FORWARDING_OPS = ("Identity", "IdentityN")
_GENERATOR_OPS = frozenset(
    {
        "RngReadAndSkip",
        "RngSkip",
        "StatefulRandomBinomial",
        "StatefulStandardNormal",
        "StatefulStandardNormalV2",
        "StatefulTruncatedNormal",
        "StatefulUniform",
        "StatefulUniformFullInt",
        "StatefulUniformInt",
    }
)


def generator_states(closure: Closure) -> set[Variable]:
    """The captured variables that hold the state of a `tf.random.Generator`."""
    # For each function, the positions of the arguments that are such states.
    state_args: dict[Function, list[int]] = {}
    for function in closure.function.callees_first():
        states: set[Tensor] = set()
        for node in reversed(function.nodes):
            if node.op in _GENERATOR_OPS and node.inputs:
                states.add(node.inputs[0])
            elif node.op in _FORWARDING_OPS:
                states.update(
                    x for i, x in enumerate(node.inputs) if Tensor(node.name, i) in states
                )
            for callee in node.callees:
                # A callee's arguments are the node's last inputs, after any predicate.
                passed = node.inputs[-len(callee.args) :]
                states.update(passed[i] for i in state_args[callee] if i < len(passed))
        state_args[function] = [i for i, arg in enumerate(function.args) if arg in states]

    first = len(closure.function.args) - len(closure.captures)
    found = [closure.captures[i - first] for i in state_args[closure.function] if i >= first]
    return {capture for capture in found if isinstance(capture, Variable)}
