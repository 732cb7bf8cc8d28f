"""What the JAX side is held against: TensorFlow, a recording of it, or the original function."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tf2jax._check import progress, tolerance
from tf2jax._check.calls import Arrays, Key, Results, Runner, cotangent, is_same
from tf2jax._check.nodes import Answer, Kernels
from tf2jax._check.tolerance import is_inexact, most_noise, noise_between, nudged
from tf2jax._formats.dtypes import HALF_FLOATS
from tf2jax._graph.ir import Node

# Noise only grows with more trials, so stopping once all matches gives the same verdict.
_TRIALS, _NODE_TRIALS = 12, 8
_LONGEST_MESSAGE = 400
_STACK_LINE = r"\s+File \"|    |Detected at node|in user code|Node: |Original stack|\.\.\.which"

Noise = dict[Key, np.ndarray]


def is_gradient(key: Key) -> bool:
    return key[0].endswith("gradient")


def summary(error: BaseException) -> str:
    """The gist of one of TensorFlow's errors, which may come after a long Python stack."""
    message = str(getattr(error, "message", error)).replace("Graph execution error:", "")
    lines = [line for line in message.splitlines() if not re.match(_STACK_LINE, line)]
    return f"{type(error).__name__}: {' '.join(' '.join(lines).split())[:_LONGEST_MESSAGE]}"


@dataclasses.dataclass
class Reference:
    description: str
    inputs: Arrays
    results: Results
    # The outputs that the gradients are of.
    targets: list[str]
    # From the epsilon of each result in doubt to ever better measures of their noise.
    measure: Callable[[Mapping[Key, float]], Iterator[Noise]]
    # From whether gradients are wanted to the answers for single nodes.
    kernels: Callable[[bool], Kernels] | None = None
    notes: list[str] = dataclasses.field(default_factory=list)
    # The weights that the reference ran with, where they are at hand.
    variables: Arrays = dataclasses.field(default_factory=dict)
    # Whether a variable that is not among the results is known to be unchanged.
    has_state: bool = True


def cotangents_for(results: Results, targets: Sequence[str]) -> dict[str, np.ndarray]:
    return {name: cotangent(results["output", name], salt) for salt, name in enumerate(targets)}


def _nudged_all(arrays: Arrays, eps: float, trial: int, first_salt: int) -> dict[str, Any]:
    pairs = enumerate(arrays.items(), first_salt)
    return {name: nudged(array, eps, trial, salt) for salt, (name, array) in pairs}


def _measure(
    runner: Runner,
    inputs: Arrays,
    results: Results,
    cotangents: Arrays,
    doubted: Mapping[Key, float],
) -> Iterator[Noise]:
    """Reads `doubted` afresh for each trial, so that a caller may strike out what is settled."""
    noise: Noise = {}
    for trial in range(_TRIALS):
        progress.announce(f"measuring rounding noise, trial {trial + 1} of at most {_TRIALS}")
        for eps, of_gradients in sorted({(eps, is_gradient(key)) for key, eps in doubted.items()}):
            given = _nudged_all(inputs, eps, trial, 0)
            variables = _nudged_all(runner.variables, eps, trial, len(inputs))
            try:
                if of_gradients:
                    weights = _nudged_all(cotangents, eps, trial, len(inputs) + len(variables))
                    others = runner.gradients(given, variables, weights)
                else:
                    others = runner.values(given, variables)
            except Exception:
                # The changed inputs may fail an assertion, or give outputs of other shapes.
                continue
            for key, other in others.items():
                if doubted.get(key) == eps and other is not None and results.get(key) is not None:
                    found = most_noise(noise.get(key), noise_between(results[key], other))
                    noise.update({} if found is None else {key: found})
        if trial % 2:
            yield noise


def from_runner(
    description: str, runner: Runner, inputs: Arrays, values: Results, targets: list[str]
) -> Reference:
    """`values` is what the runner gave for these inputs."""
    results, notes, cotangents = dict(values), [], cotangents_for(values, targets)
    if targets:
        progress.announce("computing the reference's gradients")
        try:
            results |= runner.gradients(inputs, runner.variables, cotangents)
        except Exception as error:
            notes.append(f"TensorFlow has no gradient for this model. {summary(error)}")
    measure = functools.partial(_measure, runner, inputs, results, cotangents)
    return Reference(description, inputs, results, targets, measure, None, notes, runner.variables)


def _nudged_cotangent(eps: float, trial: int, like: np.ndarray, salt: int) -> np.ndarray:
    return nudged(cotangent(like, salt), eps, trial, salt)


@dataclasses.dataclass(frozen=True)
class LiveKernels:
    with_gradients: bool

    def _run(
        self, node: Node, inputs: Sequence[Any], weigh: Any = cotangent
    ) -> tuple[list[Any], list[Any]] | None:
        from tf2jax._check.tensorflow import kernels

        try:
            return kernels.run(node, inputs, weigh if self.with_gradients else None)
        except Exception:
            # Such as an op that only XLA has a kernel for.
            return None

    def answer(self, place: str, node: Node, inputs: Sequence[Any]) -> Answer | None:
        if (found := self._run(node, inputs)) is None:
            return None
        values = [x if isinstance(x, np.ndarray) else None for x in found[0]]
        lists = {port: x for port, x in enumerate(found[0]) if values[port] is None}
        noise = functools.cache(lambda: self._noise(node, inputs, [*values, *found[1]]))
        rounded_once = functools.cache(lambda: self._rounded_once(node, inputs, values + found[1]))
        return Answer(values, found[1], noise, lists, rounded_once)

    def _rounded_once(
        self, node: Node, inputs: Sequence[Any], wanted: Sequence[Any]
    ) -> dict[int, np.ndarray]:
        def weigh(like: np.ndarray, port: int) -> np.ndarray:
            return cotangent(wanted[port], port).astype(like.dtype)

        halves = [k for k, x in node.attrs.items() if isinstance(x, np.dtype) and x in HALF_FLOATS]
        if not halves:
            return {}
        wide = node.replace(attrs={**node.attrs, **dict.fromkeys(halves, np.dtype(np.float32))})
        given = [
            x.astype(np.float32) if isinstance(x, np.ndarray) and x.dtype in HALF_FLOATS else x
            for x in inputs
        ]
        values, gradients = self._run(wide, given, weigh) or ([], [])
        with np.errstate(over="ignore"):
            return {
                index: rounded
                for index, (want, other) in enumerate(zip(wanted, values + gradients, strict=False))
                if want is not None and other is not None and want.dtype in HALF_FLOATS
                if not is_same(rounded := other.astype(want.dtype), want)
            }

    def _noise(self, node: Node, inputs: Sequence[Any], wanted: Collection[Any]) -> list[Any]:
        arrays = {i: x for i, x in enumerate(inputs) if isinstance(x, np.ndarray)}
        eps = tolerance.epsilon(x.dtype for x in (*arrays.values(), *wanted) if x is not None)
        noise: list[np.ndarray | None] = [None] * len(wanted)
        for trial in range(_NODE_TRIALS if eps else 0):
            given = [nudged(x, eps, trial, i) if i in arrays else x for i, x in enumerate(inputs)]
            weigh = functools.partial(_nudged_cotangent, eps, trial)
            values, gradients = self._run(node, given, weigh) or ([], [])
            for index, (want, other) in enumerate(zip(wanted, values + gradients, strict=False)):
                if want is not None and other is not None and is_inexact(want.dtype):
                    noise[index] = most_noise(noise[index], noise_between(want, other))
        return noise
