"""The arrays in a user's params, which become the model's variables."""

from __future__ import annotations

import collections
import dataclasses
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax._api.patterns import Patterns, matching
from tf2jax._formats import dtypes
from tf2jax._graph.ir import Variable
from tf2jax._values.precision import kind_of, narrow
from tf2jax._values.tensors import is_traced
from tf2jax.errors import InputError, InputTypeError

# What Keras and Flax call the statistics of a batch norm.
_STATISTIC = re.compile(r"(^|[/.])(moving_mean|moving_variance|batch_stats)(/|$)")


@dataclasses.dataclass(frozen=True)
class Weights:
    variables: Sequence[Variable]
    values: dict[str, Any]
    # From an array for each variable to the params, in the form in which the user gave them.
    rebuilt: Callable[[Sequence[Any]], Any]


def is_module(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("flax.nnx"), "Module", ()))


def path_name(path: Sequence[Any]) -> str:
    return jax.tree_util.keystr(tuple(path), simple=True, separator="/")


def check_distinct(names: Sequence[str], what: str) -> None:
    if repeated := [name for name, count in collections.Counter(names).items() if count > 1]:
        raise InputError(f"Two {what} would both be named {repeated[0]!r}. Rename one.")


def check_dtype(dtype: Any, what: str) -> None:
    try:
        if dtypes.from_name(np.dtype(dtype).name) != dtypes.STRING:
            return
    except (KeyError, TypeError):
        pass
    raise InputTypeError(f"{what} has the dtype {dtype}, and only numbers can be stored there.")


def _is_variable(leaf: Any) -> bool:
    """Python's own values, strings and random keys are built into the function."""
    is_array = isinstance(leaf, np.ndarray | np.generic | jax.Array)
    is_key = is_array and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return is_array and not is_key and leaf.dtype.kind not in "OSUT"


def _as_jax_has_it(name: str, value: Any) -> Any:
    if is_traced(value):
        raise InputTypeError(f"The param {name!r} is traced; save outside of `jit` and `grad`.")
    if np.ma.is_masked(value):
        raise InputError(f"The param {name!r} has masked elements.")
    check_dtype(value.dtype, f"The param {name!r}")
    return (
        value if isinstance(value, jax.Array) else narrow(np.asarray(value), f"The param {name!r}")
    )


def _of_tree(tree: Any, freeze: Patterns, is_trained: Callable[[Any], bool]) -> Weights:
    pairs, treedef = jax.tree.flatten_with_path(tree)
    chosen = {i: path for i, (path, leaf) in enumerate(pairs) if _is_variable(leaf)}
    # NNX keeps an array in the attribute `value` of its variable.
    value = jax.tree_util.GetAttrKey("value")
    names = [
        path_name(path[: -1 if path[-1:] == (value,) else None]) or "params"
        for path in chosen.values()
    ]
    check_distinct(names, "params")
    if dotted := [name for name in names if ".ATTRIBUTES" in name]:
        raise InputError(f"A checkpoint reserves .ATTRIBUTES. Rename the param {dotted[0]!r}.")
    values = {
        name: _as_jax_has_it(name, pairs[i][1]) for name, i in zip(names, chosen, strict=True)
    }
    frozen = matching(names, freeze, "param") | set(filter(_STATISTIC.search, names))
    variables = [
        Variable(
            name,
            x.shape,
            x.dtype,
            kind_of(x.dtype) in "fc" and name not in frozen and is_trained(path),
        )
        for (name, x), path in zip(values.items(), chosen.values(), strict=True)
    ]

    def rebuilt(arrays: Sequence[Any]) -> Any:
        given = dict(zip(chosen, arrays, strict=True))
        return jax.tree.unflatten(
            treedef, [given.get(i, leaf) for i, (_, leaf) in enumerate(pairs)]
        )

    return Weights(variables, values, rebuilt)


def weights_of(params: Any, freeze: Patterns) -> Weights:
    """Of a pytree, or of an NNX module, which is rebuilt in eval mode."""
    if not is_module(params):
        return _of_tree(params, freeze, lambda _: True)
    nnx = sys.modules["flax.nnx"]
    (module := nnx.clone(params)).eval()
    graph, streams, state = nnx.split(module, nnx.RngState, ...)
    trained = {path for path, _ in jax.tree.leaves_with_path(nnx.state(module, nnx.Param))}
    found = _of_tree(state, freeze, trained.__contains__)
    return dataclasses.replace(
        found, rebuilt=lambda xs: nnx.merge(graph, streams, found.rebuilt(xs), copy=True)
    )
