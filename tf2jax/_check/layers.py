"""Finding the first layer at which a JAX function departs from the model.

The function has no layers that we could name, so each of the model's is looked for by its result,
among all that the function computes on the way.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax import _config
from tf2jax._api.watched_layers import LayerWatcher, typed_for_layers
from tf2jax._check.calls import Arrays, Call, input_specs, output_specs
from tf2jax._check.jax_side import split_numeric
from tf2jax._check.tolerance import epsilon, is_inexact
from tf2jax._eval import jax_internals
from tf2jax._eval.context import Context
from tf2jax._eval.edge import x64
from tf2jax._eval.edge.status import ignore_check
from tf2jax._eval.interpreter import Interpreter
from tf2jax._graph.ir import Function, Tensor
from tf2jax._passes.layers.records import Layer
from tf2jax._passes.layers.search import find_layers
from tf2jax._values.tensors import is_traced

# This many elements stand for a tensor.
_SAMPLE = 4096
# The error allowed, as a share of a tensor's largest value, and in its dtype's epsilons.
_TOLERANCE, _DIGITS = 1e-4, 8


def _layers(call: Call, params: Arrays, inputs: Arrays) -> tuple[list[Layer], Any, Any]:
    """Those outside loops and branches, the tensors that they read and give, and the outputs."""
    runner, layers, keys = call.program.runner(call.trace), list[Layer](), list[Tensor]()
    (numbers, texts), (weights, words) = split_numeric(inputs), split_numeric(params)

    def run(weights: Arrays, numbers: Arrays, rng: Any) -> Any:
        given, values = {**numbers, **texts}, {**weights, **words}
        tensors, found = [given[name] for name in input_specs(call.trace)], dict[Tensor, Any]()

        def keep(layer: Layer, _: str, value: Any, earlier: Mapping[Tensor, Any]) -> Any:
            found.update({x: earlier.get(x) for x in layer.inputs.values()})
            found.setdefault(layer.output, value)
            return value

        ctx = Context(Interpreter(), rng=rng, is_callers_x64=True)
        graph = typed_for_layers(runner, ctx, values, tensors)
        layers.extend(x for x in find_layers(graph, params, len(tensors)) if not x.within)
        ctx = Context(LayerWatcher(layers, keep), rng=rng, is_callers_x64=True)
        outputs, _ = runner.evaluate(ctx, values, tensors, graph)
        keys.extend(key for key, x in found.items() if is_traced(x) and is_inexact(x.dtype))
        named = zip(output_specs(call.trace), outputs, strict=True)
        return [found[key] for key in keys], {name: x for name, x in named if is_traced(x)}

    def unchecked(*args: Any) -> Any:
        return x64.staged(lambda: run(*args), False, ignore_check)

    with _config.overridden({**call.program.options, "optimize": False}), jax.enable_x64(True):
        values, outputs = jax.tree.map(
            np.asarray, jax.jit(unchecked)(weights, numbers, jax.random.key(0))
        )
    return layers, dict(zip(keys, values, strict=True)), outputs


def _all_values(function: Callable[[Arrays], Any], inputs: Arrays) -> list[np.ndarray]:
    """The floats that the function takes and computes, apart from those in loops and branches."""
    numbers, texts = split_numeric(inputs)
    closed = jax.make_jaxpr(lambda numbers: function({**numbers, **texts}))(numbers)

    def inline(jaxpr: Any, consts: Sequence[Any], args: Sequence[Any], found: list[Any]) -> Any:
        known = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*consts, *args), strict=True))

        def read(atoms: Sequence[Any]) -> list[Any]:
            return [known[x] if jax_internals.is_variable(x) else x.val for x in atoms]

        for eqn in jaxpr.eqns:
            if called := jax_internals.called_jaxpr(eqn):
                results = inline(called.jaxpr, called.consts, read(eqn.invars), found)
            else:
                results = jax_internals.bind(eqn, read(eqn.invars))
                found += results
            known.update(zip(eqn.outvars, results, strict=True))
        return read(jaxpr.outvars)

    def run(consts: Sequence[Any], args: Sequence[Any]) -> list[Any]:
        inline(closed.jaxpr, consts, args, found := list(args))
        return [x for x in found if jax.dtypes.issubdtype(x.dtype, np.inexact)]

    return list(map(np.asarray, jax.jit(run)(closed.consts, jax.tree.leaves(numbers))))


def _layouts(x: np.ndarray, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    """A port may order the axes otherwise, as with the channels first."""
    yield x
    orders = itertools.permutations(range(x.ndim)) if x.ndim <= 5 else ()
    yield from (y for y in map(x.transpose, itertools.islice(orders, 1, None)) if y.shape == shape)


def _error(candidates: Sequence[np.ndarray], want: np.ndarray) -> float:
    """That of the nearest one, as a share of the largest value."""
    places = np.random.default_rng(0).choice(want.size, min(want.size, _SAMPLE), replace=False)
    places = places[np.isfinite(want.flat[places])]
    sample, wide = want.flat[places].astype(np.complex128), np.complex128
    views = (view for x in candidates for view in _layouts(x, want.shape))
    errors = [np.abs(view.flat[places].astype(wide) - sample).max(initial=0) for view in views]
    return float(np.fmin.reduce([np.inf, *errors]) / np.abs(sample).max(initial=1e-30))


def _leading_to(graph: Function, tensors: Sequence[Tensor]) -> set[str]:
    """The nodes that these tensors depend on."""
    needed = {tensor.node for tensor in tensors}
    for node in reversed(graph.nodes):
        if node.name in needed:
            needed.update(tensor.node for tensor in node.inputs)
    return needed


def first_bad_layer(
    call: Call, params: Arrays, function: Callable[[Arrays], Any], inputs: Arrays, want: Arrays
) -> tuple[str | None, str]:
    """Its name, and what was found in words. `want` has TensorFlow's outputs."""
    layers, tensors, outputs = _layers(call, params, inputs)
    limit = max(_TOLERANCE, _DIGITS * epsilon(x.dtype for x in tensors.values()))
    if not (layers := [layer for layer in layers if layer.output in tensors]):
        return None, "The model has no layers to compare, outside of loops and branches."
    floats = [name for name, x in outputs.items() if is_inexact(x.dtype) and name in want]
    if any(
        _error([outputs[x]] * (outputs[x].size == want[x].size), want[x]) > limit for x in floats
    ):
        return None, "No layer was compared, because the converted model differs as well."
    by_size = collections.defaultdict(list)
    for value in _all_values(function, inputs):
        by_size[value.size].append(value)
    # A fault may be smaller than the usual limit, and then the outputs show its size.
    if seen := max((_error(by_size[want[x].size], want[x]) for x in floats), default=0):
        limit = min(limit, max(seen / 4, limit / 20))
    errors = {key: _error(by_size[x.size], x) for key, x in tensors.items()}
    good = [layer for layer in layers if errors[layer.output] <= limit]
    # A port may fuse a layer with what follows, so a layer is right if a later tensor is. One that
    # has a single value proves nothing: a dead ReLU gives zeros whatever came before.
    telling = [
        key for key, x in tensors.items() if errors[key] <= limit and np.any(x != x.flat[:1])
    ]
    cleared = _leading_to(layers[0].graph, telling)
    bad = next((x for x in layers if x not in good and x.output.node not in cleared), None)
    if bad is None:
        return None, (
            f"Every layer matches within {limit:.1g} of its largest value. The fault is smaller, or"
            f" lies after the last, {layers[-1].name!r}."
        )
    error = errors[bad.output]
    finding = (
        f"The nearest value that jax_fn computes is off by {error:.2g} of the largest."
        if error < np.inf
        else f"jax_fn computes nothing of its shape, {tensors[bad.output].shape}."
    )
    if all(errors.get(x, 0) <= limit or x.node in cleared for x in bad.inputs.values()):
        where = "Its inputs match."
    else:
        earlier = [x for x in layers[: layers.index(bad)] if x in good]
        start = f"layer {earlier[-1].name!r}" if earlier else "the model's inputs"
        where = f"Its input differs already, so look between {start} and it."
    return bad.name, f"The first layer that differs is {bad.name!r} ({bad.kind}). {finding} {where}"
