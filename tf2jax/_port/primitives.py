"""How each of JAX's primitives is spelled, in `jax.numpy` where that can be done."""

from __future__ import annotations

import ast
import contextlib
import string
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend.core import InconclusiveDimensionOperation

from tf2jax._eval.gradients.derivatives import is_inexact
from tf2jax._port.equations import Equation, without_ones
from tf2jax._port.syntax import call, public_name, py
from tf2jax.errors import UnsupportedError

_TEMPLATES = {
    **{
        name: f"{{}} {sign} {{}}"
        for name, sign in zip(
            "add add_any sub mul and or xor eq ne lt le gt ge".split(),  # noqa: SIM905
            "+ + - * & | ^ == != < <= > >=".split(),  # noqa: SIM905
            strict=True,
        )
    },
    **{
        name: f"jnp.{name}({{}})"
        for name in """abs acos acosh asin asinh atan atanh ceil conj cos cosh exp exp2 expm1 floor
        imag log log1p real sin sinh sqrt square tan tanh""".split()  # noqa: SIM905
    },
    "neg": "-{}",
    "not": "~{}",
    "max": "jnp.maximum({}, {})",
    "min": "jnp.minimum({}, {})",
    "pow": "jnp.pow({}, {})",
    "atan2": "jnp.atan2({}, {})",
    "where": "jnp.where({}, {}, {})",
    "logistic": "nnx.sigmoid({})",
    "is_finite": "jnp.isfinite({})",
    "random_fold_in": "jax.random.fold_in({}, {})",
    "random_unwrap": "jax.random.key_data({})",
}
_REDUCTIONS = {"sum": "sum", "prod": "prod", "max": "max", "min": "min", "and": "all", "or": "any"}
# Functions of `lax` that take the primitive's operands, and its parameters by the same names.
_DIRECT = frozenset(
    """bessel_i0e bessel_i1e cbrt clamp clz complex cumlogsumexp cummax cummin cumprod cumsum
    digamma
    div erf erf_inv erfc igamma igammac lgamma nextafter polygamma population_count reduce_precision
    reduce_xor rem round rsqrt select_n shift_left shift_right_arithmetic shift_right_logical sign
    stop_gradient zeta top_k""".split()  # noqa: SIM905
)
# From an equation, with its dtypes as they are written, and the operands.
_Spelling = Callable[..., ast.expr]
_SPELLINGS: dict[str, _Spelling] = {}


def _spells(*names: str) -> Callable[[_Spelling], _Spelling]:
    def register(function: _Spelling) -> _Spelling:
        _SPELLINGS.update(dict.fromkeys(names, function))
        return function

    return register


def _axes(axes: Any, rank: int) -> Any:
    counted = tuple(-1 if axis == rank - 1 and len(axes) == 1 else axis for axis in axes)
    return counted[0] if len(counted) == 1 else counted


def _index(x: ast.expr, items: list[Any]) -> ast.expr:
    whole = slice(None)
    while items and items[-1] is not None and items[-1] == whole:
        items.pop()
    return py("{}[{}]", x, items[0] if len(items) == 1 else tuple(items)) if items else x


@_spells("reshape")
def _reshape(eqn: Equation, x: ast.expr) -> ast.expr:
    old, new = eqn.inputs[0].shape, eqn.outputs[0].shape
    if order := eqn.params.get("dimensions"):
        return call("lax.reshape", x, new, order)
    if axes := without_ones(new, old):
        if axes == [len(old)] and len(old) > 1:
            return py("{}[..., None]", x)
        return _index(x, [None if axis in axes else slice(None) for axis in range(len(new))])
    if axes := without_ones(old, new):
        return py("{}.squeeze({})", x, _axes(axes, len(old)))
    is_open = list(map(jax.export.is_symbolic_dim, new))
    if sum(is_open) == 1 and 0 not in new:
        new = tuple(-1 if each else size for size, each in zip(new, is_open, strict=True))
    return call(py("{}.reshape", x), *new)


@_spells("broadcast")
def _broadcast(eqn: Equation, x: ast.expr) -> ast.expr:
    (given,), (y,) = eqn.inputs, eqn.outputs
    if not given.is_number:
        return call("jnp.broadcast_to", x, y.shape)
    if isinstance(given.value, np.ndarray) and given.value in (0, 1) and str(given.value)[0] != "-":
        return call("jnp.ones" if given.value else "jnp.zeros", y.shape, y.dtype)
    return call("jnp.full", y.shape, given.value, y.dtype)


@_spells("transpose")
def _transpose(eqn: Equation, x: ast.expr) -> ast.expr:
    order = eqn.params["order"]
    return py("{}.T", x) if len(order) == 2 else call(py("{}.transpose", x), *order)


@_spells("convert_element_type")
def _cast(eqn: Equation, x: ast.expr) -> ast.expr:
    dtype = eqn.outputs[0].dtype
    if eqn.inputs[0].dtype.kind == "c" and dtype.kind not in "cb":
        x = py("{}.real", x)
    return x if eqn.inputs[0].dtype == dtype else py("{}.astype({})", x, dtype)


@_spells("bitcast_convert_type")
def _bitcast(eqn: Equation, x: ast.expr) -> ast.expr:
    return call("lax.bitcast_convert_type", x, eqn.outputs[0].dtype)


@_spells("integer_pow")
def _power(eqn: Equation, x: ast.expr) -> ast.expr:
    return py("{} ** {}", x, eqn.params["y"])


def _sliced(eqn: Equation, x: ast.expr, starts: Any, stops: Any, strides: Any = None) -> ast.expr:
    shape = eqn.inputs[0].shape

    def end(position: Any, size: Any) -> Any:
        is_from_end = jax.export.is_symbolic_dim(size) and not jax.export.is_symbolic_dim(
            size - position
        )
        return position - size if is_from_end and position != size else position

    items = [
        slice(
            None if start == 0 else end(start, size),
            None if stop == size else end(stop, size),
            None if step == 1 else step,
        )
        for size, start, stop, step in zip(
            shape, starts, stops, strides or [1] * len(shape), strict=True
        )
    ]
    for axis in eqn.params.get("dropped", ()):
        items[axis] = end(starts[axis], shape[axis])
    return _index(x, items)


@_spells("slice")
def _slice(eqn: Equation, x: ast.expr) -> ast.expr:
    bounds = (eqn.params[name] for name in ("start_indices", "limit_indices", "strides"))
    return _sliced(eqn, x, *bounds)


@_spells("dynamic_slice")
def _dynamic_slice(eqn: Equation, x: ast.expr, *starts: ast.expr) -> ast.expr:
    shape, sizes = eqn.inputs[0].shape, tuple(eqn.params["slice_sizes"])
    if all(start.is_number for start in eqn.inputs[1:]):
        known = [
            y.value.item() if isinstance(y.value, np.ndarray) else y.value for y in eqn.inputs[1:]
        ]
        stops = [start + size for start, size in zip(known, sizes, strict=True)]
        with contextlib.suppress(InconclusiveDimensionOperation):
            if all(a >= 0 and b <= n for a, b, n in zip(known, stops, shape, strict=True)):
                return _sliced(eqn, x, known, stops)
    x = call("lax.dynamic_slice", x, starts, sizes, allow_negative_indices=False)
    return (
        py("{}.squeeze({})", x, _axes(axes, len(shape)))
        if (axes := eqn.params.get("dropped"))
        else x
    )


@_spells("dynamic_update_slice")
def _update_slice(_: Equation, x: ast.expr, update: ast.expr, *starts: ast.expr) -> ast.expr:
    return call("lax.dynamic_update_slice", x, update, starts, allow_negative_indices=False)


@_spells("concatenate", "stack")
def _join(eqn: Equation, *xs: ast.expr) -> ast.expr:
    axis = eqn.params.get("dimension", eqn.params.get("axis"))
    return call(f"jnp.{eqn.name}", list(xs), axis=_axes([axis], len(eqn.outputs[0].shape)))


@_spells("split")
def _split(eqn: Equation, x: ast.expr) -> ast.expr:
    sizes, axis = tuple(eqn.params["sizes"]), eqn.params["axis"]
    if len(sizes) == 1:
        return x
    if len(set(sizes)) == 1:
        return call("jnp.split", x, len(sizes), axis=_axes([axis], len(eqn.inputs[0].shape)))
    return call("lax.split", x, sizes, axis=axis)


@_spells("unstack")
def _unstack(eqn: Equation, x: ast.expr) -> ast.expr:
    return call("jnp.unstack", x, axis=eqn.params["axis"])


@_spells("tile")
def _tile(eqn: Equation, x: ast.expr) -> ast.expr:
    return call("jnp.tile", x, tuple(eqn.params["reps"]))


@_spells("rev")
def _flip(eqn: Equation, x: ast.expr) -> ast.expr:
    return call("jnp.flip", x, _axes(eqn.params["dimensions"], len(eqn.inputs[0].shape)))


@_spells("pad")
def _pad(eqn: Equation, x: ast.expr, fill: ast.expr) -> ast.expr:
    config, value = tuple(map(tuple, eqn.params["padding_config"])), eqn.inputs[1].value
    sizes = [size for sizes in config for size in sizes]
    if (
        any(map(jax.export.is_symbolic_dim, sizes))
        or min(sizes, default=-1) < 0
        or any(sizes[2::3])
    ):
        return call("lax.pad", x, fill, config)
    options = {} if isinstance(value, np.ndarray) and value == 0 else {"constant_values": fill}
    return call("jnp.pad", x, tuple(sizes[:2] for sizes in config), **options)


@_spells("iota")
def _iota(eqn: Equation) -> ast.expr:
    (y,) = eqn.outputs
    if len(y.shape) == 1:
        return call("jnp.arange", y.shape[0], dtype=y.dtype)
    return call("lax.broadcasted_iota", y.dtype, y.shape, eqn.params["dimension"])


@_spells(*(f"reduce_{name}" for name in _REDUCTIONS))
def _reduce(eqn: Equation, x: ast.expr) -> ast.expr:
    name, (given,) = _REDUCTIONS[eqn.name.removeprefix("reduce_")], eqn.inputs
    if name in ("all", "any") and given.dtype != bool:
        return call(f"lax.{eqn.name}", x, eqn.params["axes"])
    # Left to itself, `jax.numpy` sums integers in a wider type.
    options = {"dtype": given.dtype} if name in ("sum", "prod") and not is_inexact(given) else {}
    return call(py(f"{{}}.{name}", x), _axes(eqn.params["axes"], len(given.shape)), **options)


@_spells("argmax", "argmin")
def _position(eqn: Equation, x: ast.expr) -> ast.expr:
    return call(f"lax.{eqn.name}", x, eqn.params["axes"][0], eqn.outputs[0].dtype)


@_spells("dot_general")
def _product(eqn: Equation, x: ast.expr, y: ast.expr) -> ast.expr:
    (summed, batch), (a, b) = eqn.params["dimension_numbers"], eqn.inputs
    dtype, ranks = eqn.outputs[0].dtype, (len(a.shape), len(b.shape))
    if a.dtype != dtype or b.dtype != dtype or sum(ranks) > 26:
        return call("lax.dot_general", x, y, (summed, batch), preferred_element_type=dtype)
    leading = tuple(range(ranks[1] - 2))
    is_aligned = tuple(map(tuple, batch)) == (leading, leading) and (
        not leading or ranks[0] == ranks[1]
    )
    if is_aligned and tuple(map(tuple, summed)) == ((ranks[0] - 1,), (max(ranks[1] - 2, 0),)):
        return py("{} @ {}", x, y)
    letters = iter(string.ascii_lowercase)
    left = [next(letters) for _ in a.shape]
    paired = dict(zip((*summed[1], *batch[1]), (*summed[0], *batch[0]), strict=True))
    right = [left[paired[axis]] if axis in paired else next(letters) for axis in range(ranks[1])]
    result = [left[axis] for axis in batch[0]]
    result += [c for c in left if c not in right] + [c for c in right if c not in left]
    return call("jnp.einsum", "{},{}->{}".format(*map("".join, (left, right, result))), x, y)


def _changed(params: dict[str, Any], *names: str) -> dict[str, Any]:
    """Those of the counts and dilations that are not 1."""
    return {x: params[x] for x in names if any(n != 1 for n in jax.tree.leaves(params[x]))}


def _layouts(numbers: lax.ConvDimensionNumbers) -> Any:
    """As letters, such as NHWC."""
    if (count := len(numbers.lhs_spec) - 2) > 3:
        return numbers
    names = [f"{start}{'DHW'[3 - count :]}" for start in ("NC", "OI", "NC")]
    pairs = zip(names, numbers, strict=True)
    return tuple("".join(x[axes.index(i)] for i in range(len(x))) for x, axes in pairs)


@_spells("conv_general_dilated")
def _convolution(eqn: Equation, x: ast.expr, kernel: ast.expr) -> ast.expr:
    params = eqn.params
    options = _changed(
        params, "lhs_dilation", "rhs_dilation", "feature_group_count", "batch_group_count"
    )
    options["dimension_numbers"] = _layouts(params["dimension_numbers"])
    if eqn.outputs[0].dtype != eqn.inputs[0].dtype:
        options["preferred_element_type"] = eqn.outputs[0].dtype
    return call(
        f"lax.{eqn.name}", x, kernel, params["window_strides"], params["padding"], **options
    )


def window_call(eqn: Equation, *operands: Any) -> ast.expr:
    window = (eqn.params[name] for name in ("window_dimensions", "window_strides", "padding"))
    options = _changed(eqn.params, "base_dilation", "window_dilation")
    return call("lax.reduce_window", *operands, *window, **options)


@_spells("reduce_window_sum", "reduce_window_max", "reduce_window_min")
def _window(eqn: Equation, x: ast.expr) -> ast.expr:
    name, (y,) = eqn.name.rpartition("_")[2].replace("sum", "add"), eqn.outputs
    if is_inexact(y):
        start: Any = {"add": 0.0, "max": -np.inf, "min": np.inf}[name]
    else:
        limits = np.iinfo(y.dtype)
        start = call(y.dtype, {"add": 0, "max": limits.min, "min": limits.max}[name])
    return window_call(eqn, x, start, py(f"lax.{name}"))


def _indexing(eqn: Equation) -> dict[str, Any]:
    modes = lax.GatherScatterMode
    names = {modes.CLIP: "clip", modes.FILL_OR_DROP: "fill"}
    options = {"mode": names.get(eqn.params["mode"], "promise_in_bounds")}
    return options | {x: True for x in ("unique_indices",) if eqn.params[x]}


@_spells("take")
def _take(eqn: Equation, x: ast.expr, indices: ast.expr) -> ast.expr:
    return call("jnp.take", x, indices, axis=eqn.params["axis"], mode="clip")


@_spells("add_rows")
def _add_rows(_: Equation, x: ast.expr, ids: ast.expr, rows: ast.expr) -> ast.expr:
    return py("{}.at[{}].add({}, wrap_negative_indices=False)", x, ids, rows)


@_spells("repeat")
def _repeat(eqn: Equation, x: ast.expr) -> ast.expr:
    return py("{}.repeat({}, axis={})", x, eqn.params["count"], eqn.params["axis"])


@_spells("idiom")
def _idiom(eqn: Equation, x: ast.expr) -> ast.expr:
    template, values = eqn.params["idiom"]
    return py(template, x, *values)


@_spells("fft")
def _fourier(eqn: Equation, x: ast.expr) -> ast.expr:
    name, lengths = eqn.params["fft_type"].name.lower(), tuple(eqn.params["fft_lengths"])
    if len(lengths) == 1:
        return call(f"jnp.fft.{name}", x, *lengths)
    return call(f"jnp.fft.{name}n", x, lengths)


@_spells("gather")
def _gather(eqn: Equation, x: ast.expr, indices: ast.expr) -> ast.expr:
    options, params = _indexing(eqn), eqn.params
    if options["mode"] == "fill" and params["fill_value"] is not None:
        options["fill_value"] = np.asarray(params["fill_value"]).item()
    return call(
        "lax.gather", x, indices, params["dimension_numbers"], params["slice_sizes"], **options
    )


@_spells(*(f"scatter{x}" for x in ("", "-add", "-sub", "-mul", "-min", "-max")))
@_spells(*(f"scatter_{x}" for x in ("add", "sub", "mul", "min", "max")))
def _scatter(eqn: Equation, *operands: ast.expr) -> ast.expr:
    if eqn.params.get("update_jaxpr") is not None:
        raise UnsupportedError("A scatter with a function of its own cannot be written as source.")
    name = eqn.name.replace("-", "_")
    return call(f"lax.{name}", *operands, eqn.params["dimension_numbers"], **_indexing(eqn))


@_spells("sort")
def _sort(eqn: Equation, *xs: ast.expr) -> ast.expr:
    options = {name: eqn.params[name] for name in ("dimension", "is_stable", "num_keys")}
    return call("lax.sort", xs if len(xs) > 1 else xs[0], **options)


@_spells("random_wrap", "random_seed")
def _key(eqn: Equation, x: ast.expr) -> ast.expr:
    name, impl = "wrap_key_data" if eqn.name == "random_wrap" else "key", eqn.params["impl"]
    return call(f"jax.random.{name}", x, impl=getattr(impl, "name", impl))


@_spells("random_split")
def _split_key(eqn: Equation, key: ast.expr) -> ast.expr:
    return call("jax.random.split", key, eqn.params["shape"])


@_spells("random_bits")
def _bits(eqn: Equation, key: ast.expr) -> ast.expr:
    return call("jax.random.bits", key, eqn.params["shape"], eqn.outputs[0].dtype)


def spelled(eqn: Equation, operands: list[ast.expr]) -> ast.expr:
    """It gives a sequence if the equation has several outputs, and else the one."""
    params = {name: value for name, value in eqn.params.items() if name != "primitive"}
    match eqn.name, operands:
        case "ne" | "eq", [x, _] if operands[0] is operands[1]:
            return py("jnp.isnan({})" if eqn.name == "ne" else "~jnp.isnan({})", x)
        case "add", [x, ast.UnaryOp(ast.USub(), ast.Constant(float()) as y)]:
            return py("{} - {}", x, y)
    if eqn.name in _TEMPLATES:
        return py(_TEMPLATES[eqn.name], *operands)
    if eqn.name == "div" and is_inexact(eqn.outputs[0]):
        return py("{} / {}", *operands)
    if eqn.name in _SPELLINGS:
        found = _SPELLINGS[eqn.name](eqn, *operands)
        return py("{}[0]", found) if eqn.name == "unstack" and len(eqn.outputs) == 1 else found
    primitive = eqn.params["primitive"]
    public = public_name(primitive)
    if not (function := f"lax.{eqn.name}" if eqn.name in _DIRECT else public and f"{public}.bind"):
        raise UnsupportedError(f"JAX has no public function for its primitive {eqn.name!r}.")
    found = call(function, *operands, **params)
    return py("{}[0]", found) if primitive.multiple_results and len(eqn.outputs) == 1 else found
