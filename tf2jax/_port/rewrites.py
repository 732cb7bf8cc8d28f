"""Changes to a whole body that make its source shorter."""

from __future__ import annotations

import collections
import itertools

import jax
import numpy as np

from tf2jax._eval.gradients.derivatives import is_inexact
from tf2jax._port.equations import Body, Equation, Var
from tf2jax._port.stock import with_padding


def merge_paddings(body: Body) -> None:
    """Zeros that are added for one convolution become its padding."""
    uses = body.uses()
    layers = [x for x in body.walk() if x.name == "layer"]
    calls = collections.Counter(part for x in layers for part in x.params["stock"].parts)
    for equation in layers:
        stock, pad = equation.params["stock"], equation.inputs[0].made_by("pad")
        if not (pad and uses[pad.outputs[0]] == 1 and all(calls[x] == 1 for x in stock.parts)):
            continue
        config, fill = pad.params["padding_config"], pad.inputs[1].value
        sizes = [size for sizes in config for size in sizes]
        if any(map(jax.export.is_symbolic_dim, sizes)) or not isinstance(fill, np.ndarray):
            continue
        is_plain = fill == 0 and min(sizes) >= 0 and not any(inner for *_, inner in config)
        pairs = [(int(low), int(high)) for low, high, _ in config]
        if is_plain and with_padding(stock, pairs, pad.inputs[0].shape):
            equation.inputs[0] = pad.inputs[0]


def _needed(body: Body, results: list[Var]) -> set[Var]:
    live = set(results)
    for equation in reversed(body.equations):
        if not live.isdisjoint(equation.outputs):
            live.update(equation.inputs, *(inner.uses() for inner in equation.bodies))
    return live


def _trim(loop: Equation, read: collections.Counter[Var]) -> None:
    *tests, step = loop.bodies
    count, gives = (
        loop.params.get("num_carry", len(loop.outputs)),
        [y in read for y in loop.outputs],
    )
    for test in tests:
        live = _needed(test, test.results)
        gives = [is_read or x in live for is_read, x in zip(gives, test.args, strict=True)]
    while True:
        live = _needed(step, list(itertools.compress(step.results, gives)))
        takes = [x in live or (i < count and gives[i]) for i, x in enumerate(step.args)]
        if takes[:count] == gives[:count]:
            break
        gives[:count] = takes[:count]
    loop.params = loop.params | {"num_carry": sum(takes[:count])}
    loop.inputs = list(itertools.compress(loop.inputs, takes))
    loop.outputs = list(itertools.compress(loop.outputs, gives))
    step.results = list(itertools.compress(step.results, gives))
    for body in loop.bodies:
        body.args = list(itertools.compress(body.args, takes))


def trim_loops(body: Body) -> None:
    """Leave out what a loop carries or gives for nothing, such as TensorFlow's counters."""
    for loop in [x for x in body.walk() if x.name in ("scan", "while")]:
        _trim(loop, body.uses())
        body.prune(set())


def trim_gradients(body: Body) -> None:
    """A custom gradient takes no key or flag that neither of its functions reads."""
    for equation in [x for x in body.walk() if x.name == "with_gradient"]:
        forward, backward = equation.bodies
        read = forward.uses() + backward.uses()
        pairs = zip(forward.args, backward.args, strict=False)
        takes = [is_inexact(x) or x in read or y in read for x, y in pairs]
        equation.inputs = list(itertools.compress(equation.inputs, takes))
        for inner in equation.bodies:
            inner.args = [*itertools.compress(inner.args, takes), *inner.args[len(takes) :]]
