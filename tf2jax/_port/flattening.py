"""A jaxpr without calls, checks, repeats and the broadcasts that NumPy's rules make needless."""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend import core

from tf2jax._eval import jax_internals, partial_eval
from tf2jax._eval.gradients.derivatives import is_inexact, pull_back
from tf2jax._graph.locate import Scope
from tf2jax._port.equations import BROADCASTING, Body, Equation, Var, without_ones
from tf2jax._port.tracing import AUTHORS_GRADIENT
from tf2jax._values.checks import check_p
from tf2jax.errors import GradientError

_NEUTRAL = {"mul": 1, "div": 1, "add": 0, "sub": 0, "or": 0, "and": 1}
_CALLS = {"custom_vjp_call": "call_jaxpr", "checkpoint": "jaxpr", "remat2": "jaxpr"}
_IDENTITIES = ("copy", "copy_p", "name", "sharding_constraint", "pvary", "optimization_barrier")
# What only tells a compiler how to work.
_HINTS = ("sharding", "out_sharding", "precision", "accuracy", "weak_type")


def _like(aval: Any) -> Var:
    return Var(tuple(aval.shape), aval.dtype)


def _broadcast(shapes: Sequence[tuple[Any, ...]]) -> tuple[Any, ...]:
    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    return tuple(next((size for size in column if size != 1), 1) for column in columns)


def _unchanged(name: str, inputs: Sequence[Var]) -> Var | None:
    """The operand that the result equals, as in `x * 1`."""
    if name == "where" and inputs[0].is_number:
        return inputs[1] if inputs[0].value else inputs[2]
    if name == "where":
        test, fill, x = inputs[0].made_by("ne"), inputs[1].value, inputs[2]
        is_nan = isinstance(fill, np.ndarray) and bool(np.all(fill != fill))
        return x if is_nan and test and test.inputs == [x, x] else None
    if name == "add" and not is_inexact(inputs[0]) and (less := inputs[0].made_by("sub")):
        return less.inputs[0] if less.inputs[1] is inputs[1] else None
    # -0.0 + 0.0 is not -0.0.
    is_exact = {"and": inputs[0].dtype == bool, "add": not is_inexact(inputs[0])}.get(name, True)
    if name not in _NEUTRAL or not is_exact:
        return None
    for x, other in (inputs, inputs[::-1])[: 1 if name in ("sub", "div") else 2]:
        if other.is_number and other.value == _NEUTRAL[name] and x.value is None:
            return x
    return None


def _same_ranks(outer: Sequence[Any], inner: Sequence[Any]) -> int:
    return sum(x.aval.ndim == y.aval.ndim for x, y in zip(outer, inner, strict=True))


def _as_bool(index: Var) -> Var | None:
    """What a branch's index was cast from, and then perhaps clipped to 0 or 1."""
    if cast := index.made_by("convert_element_type"):
        return cast.inputs[0] if cast.inputs[0].dtype == bool else None
    if clip := index.made_by("clamp") or index.made_by("min"):
        *low, x, high = clip.inputs
        if all(y.is_number and y.value == n for y, n in zip((high, *low), (1, 0), strict=False)):
            return _as_bool(x)
    return None


def _taken_axis(inputs: Sequence[Var], params: Any) -> int | None:
    """The axis along which a gather does what `jnp.take` does."""
    (x, indices), numbers = inputs, params["dimension_numbers"]
    if len(numbers.start_index_map) != 1 or params["mode"] == lax.GatherScatterMode.FILL_OR_DROP:
        return None
    (axis,), count = numbers.start_index_map, len(indices.shape) - 1
    offsets = (*range(axis), *range(axis + count, len(x.shape) - 1 + count))
    sizes = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    is_take = numbers == lax.GatherDimensionNumbers(offsets, (axis,), (axis,))
    return axis if is_take and tuple(params["slice_sizes"]) == sizes else None


def _is_by_rows(inputs: Sequence[Var], params: Any) -> bool:
    """Whether a scatter does what `x.at[ids]` does."""
    x, indices, rows = inputs
    windows = tuple(range(len(indices.shape) - 1, len(rows.shape)))
    return (
        params["dimension_numbers"] == lax.ScatterDimensionNumbers(windows, (0,), (0,))
        and rows.shape == (*indices.shape[:-1], *x.shape[1:])
        and params["mode"] != lax.GatherScatterMode.CLIP
    )


class Flattener:
    def __init__(self, keeps_gradients: bool) -> None:
        """Unless it keeps all custom gradients, only those that plainly matter stay."""
        self._keeps_gradients, self._scope = keeps_gradients, ""
        self._equations: list[Equation] = []
        self._seen = collections.ChainMap[Any, list[Var]]()
        self._constants: dict[Any, Var] = {}
        self._is_in_gradient = False
        # The message of each run-time check, and how often it is made.
        self.checks = collections.Counter[str]()

    def constant(self, value: Any, aval: Any) -> Var:
        if jax.dtypes.issubdtype(aval.dtype, jax.dtypes.prng_key):
            data = np.asarray(jax.random.key_data(value))
            wrapped = {"impl": jax.random.key_impl(value)}
            return self._add("random_wrap", [self.constant(data, data)], wrapped, [aval])[0]
        array = np.asarray(value, aval.dtype)
        flat = array.reshape(-1)
        if array.ndim and array.size and flat.tobytes() == flat[:1].tobytes() * array.size:
            return self._broadcast(self._known(flat[0], array.dtype), array.shape)
        return self._known(array, array.dtype)

    def _known(self, value: Any, dtype: Any) -> Var:
        if jax.export.is_symbolic_dim(value):
            return self._constants.setdefault((str(value), dtype), Var((), dtype, value))
        array = np.asarray(value, dtype)
        key = array.shape, array.dtype, array.tobytes()
        return self._constants.setdefault(key, Var(array.shape, array.dtype, array))

    def _add(
        self,
        name: str,
        inputs: list[Var],
        params: dict[str, Any],
        avals: Sequence[Any],
        *bodies: Body,
    ) -> list[Var]:
        is_plain = not bodies and name != "layer"
        key = (name, *inputs, repr(params), str([(x.shape, x.dtype) for x in avals]))
        if is_plain and key in self._seen:
            return self._seen[key]
        equation = Equation(
            name, inputs, params, list(map(_like, avals)), self._scope, list(bodies)
        )
        for output in equation.outputs:
            output.source = equation
        self._equations.append(equation)
        if is_plain:
            self._seen[key] = equation.outputs
        return equation.outputs

    def _reshape(self, x: Var, shape: tuple[Any, ...]) -> Var:
        x = earlier.inputs[0] if (earlier := x.made_by("reshape")) else x
        if x.shape == shape:
            return x
        if (fill := x.made_by("broadcast")) and fill.inputs[0].is_number:
            return self._broadcast(fill.inputs[0], shape)
        if x.is_number:
            return self._broadcast(x, shape)
        if x.value is not None:
            return self._known(x.value.reshape(shape), x.dtype)
        cut = x.made_by("slice") or x.made_by("dynamic_slice")
        if cut and "dropped" not in cut.params and (axes := without_ones(x.shape, shape)):
            params = cut.params | {"dropped": axes}
            return self._add(cut.name, cut.inputs, params, [Var(shape, x.dtype)])[0]
        if fill and (simpler := self._around_broadcast(fill.inputs[0], x.shape, shape)):
            return simpler
        return self._add("reshape", [x], {}, [Var(shape, x.dtype)])[0]

    def _around_broadcast(
        self, x: Var, wide: tuple[Any, ...], shape: tuple[Any, ...]
    ) -> Var | None:
        """A reshape of a broadcast may be a smaller broadcast, or repeat each element."""
        aligned = (1,) * (len(wide) - len(x.shape)) + x.shape
        pairs = [(old, new) for old, new in zip(aligned, wide, strict=True) if new != 1]
        sizes = [size for size in shape if size != 1]
        if [new for _, new in pairs] == sizes:
            olds = (old for old, _ in pairs)
            narrow = tuple(1 if size == 1 else next(olds) for size in shape)
            return self._broadcast(self._reshape(x, narrow), shape)
        grown = [axis for axis, (old, _) in enumerate(pairs) if old == 1]
        if len(grown) != 1 or not grown[0] or jax.export.is_symbolic_dim(pairs[grown[0]][1]):
            return None
        axis, count, plain = grown[0] - 1, pairs[grown[0]][1], [old for old, _ in pairs if old != 1]
        if [*plain[:axis], plain[axis] * count, *plain[axis + 1 :]] != sizes:
            return None
        inputs, params = [self._reshape(x, tuple(plain))], {"count": count, "axis": axis}
        (repeated,) = self._add("repeat", inputs, params, [Var(tuple(sizes), x.dtype)])
        return self._reshape(repeated, shape)

    def _broadcast(self, x: Var, shape: tuple[Any, ...]) -> Var:
        x = earlier.inputs[0] if (earlier := x.made_by("broadcast")) else x
        if x.shape == shape:
            return x
        if not x.is_number and math.prod(x.shape) == math.prod(shape):
            return self._reshape(x, shape)
        return self._add("broadcast", [x], {}, [Var(shape, x.dtype)])[0]

    def _unbroadcast(self, inputs: list[Var], shape: tuple[Any, ...]) -> list[Var]:
        inputs = list(inputs)
        for position in range(len(inputs)):
            while source := inputs[position].made_by("broadcast") or inputs[position].made_by(
                "reshape"
            ):
                old, new = inputs[position], source.inputs[0]
                trial = [*inputs[:position], new, *inputs[position + 1 :]]
                only_adds = old.shape == (1,) * (len(old.shape) - len(new.shape)) + new.shape
                is_same = _broadcast([x.shape for x in trial]) == shape
                if not (is_same and (source.name == "broadcast" or only_adds)):
                    break
                inputs = trial
            while (x := inputs[position]).value is not None and x.shape[:1] == (1,):
                trial = [*inputs[:position], self._reshape(x, x.shape[1:]), *inputs[position + 1 :]]
                if _broadcast([y.shape for y in trial]) != shape:
                    break
                inputs = trial
        return inputs

    def body(self, closed: Any, bound: Sequence[Var] = ()) -> Body:
        """The first arguments are bound to outer variables."""
        outer, self._equations, self._seen = self._equations, [], self._seen.new_child()
        args = [_like(x.aval) for x in getattr(closed, "jaxpr", closed).invars[len(bound) :]]
        results = self._inline(closed, [*bound, *args])
        body = Body(args, self._equations, results)
        self._equations, self._seen = outer, self._seen.parents
        return body

    def _inline(self, closed: Any, args: Sequence[Var]) -> list[Var]:
        jaxpr = getattr(closed, "jaxpr", closed)
        known = dict(zip(jaxpr.invars, args, strict=True))
        for var, value in zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=True):
            known[var] = self.constant(value, var.aval)

        def read(atom: Any) -> Var:
            is_variable = jax_internals.is_variable(atom)
            return known[atom] if is_variable else self.constant(atom.val, atom.aval)

        outer = self._scope
        for eqn in jax_internals.needed_equations(jaxpr.eqns, jaxpr.outvars):
            scopes = [x for x in jax_internals.scopes_of(eqn) if isinstance(x, Scope)]
            self._scope = scopes[0] if scopes else outer
            results = self._equation(eqn, list(map(read, eqn.invars)))
            known.update(zip(eqn.outvars, results, strict=True))
        self._scope = outer
        return list(map(read, jaxpr.outvars))

    def _needs_its_gradient(self, eqn: Any, inputs: Sequence[Var]) -> bool:
        if self._is_in_gradient or not any(is_inexact(x) and x.value is None for x in inputs):
            return False
        inner = [x.primitive.name for x in jax_internals.leaf_equations(eqn.params["call_jaxpr"])]
        if "layer" in inner or "idiom" in inner:
            return False
        if self._keeps_gradients or AUTHORS_GRADIENT in jax_internals.scopes_of(eqn):
            return True
        return "round" in inner or "floor" in inner

    def _with_gradient(self, eqn: Any, inputs: list[Var]) -> list[Var]:
        count, outputs = len(inputs), [x.aval for x in eqn.outvars]

        def backward(*args: Any) -> list[Any]:
            cotangents = list(args[count:])
            _, pulled = pull_back(lambda *xs: jax_internals.bind(eqn, xs), args[:count], cotangents)
            return [x for x in pulled if x is not None]

        specs = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in (*inputs, *outputs)]
        try:
            closed = jax.make_jaxpr(backward)(*specs)
        except GradientError:  # The model has none here, and the source gets JAX's own.
            return self._inline(eqn.params["call_jaxpr"], inputs)
        # These run later, when the variables around them may hold other values, so share none.
        seen, self._seen, self._is_in_gradient = self._seen, collections.ChainMap(), True
        bodies = self.body(eqn.params["call_jaxpr"]), self.body(closed)
        self._seen, self._is_in_gradient = seen, False
        return self._add("with_gradient", inputs, {}, outputs, *bodies)

    def _control(self, eqn: Any, inputs: list[Var]) -> list[Var]:
        name, params, avals = eqn.primitive.name, eqn.params, [x.aval for x in eqn.outvars]
        if name == "cond":
            branches, (index, *operands) = params["branches"], inputs
            if platforms := params.get("branches_platforms"):
                portable = platforms.index(None) if None in platforms else 0
                return self._inline(branches[portable], operands)
            if isinstance(index.value, np.ndarray):
                return self._inline(branches[int(index.value)], operands)
            index = (_as_bool(index) if len(branches) == 2 else None) or index
            return self._add(name, [index], {}, avals, *(self.body(x, operands) for x in branches))
        if name == "while":
            first, second = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
            test = self.body(params["cond_jaxpr"], inputs[:first])
            step = self.body(params["body_jaxpr"], inputs[first:second])
            return self._add(name, inputs[second:], {}, avals, test, step)
        # Each JAX records these counts in its own way. What is scanned has one more axis outside.
        inner = getattr(params["jaxpr"], "jaxpr", params["jaxpr"])
        carried = _same_ranks(eqn.outvars, inner.outvars)
        count = _same_ranks(eqn.invars, inner.invars) - carried
        step = self.body(params["jaxpr"], inputs[:count])
        kept = {"num_carry": carried, "length": params["length"], "reverse": params["reverse"]}
        return self._add(name, inputs[count:], kept, avals, step)

    def _folded(self, eqn: Any, inputs: Sequence[Var]) -> list[Var] | None:
        values = [x.value for x in inputs]
        largest = max([8, *(math.prod(x.shape) for x in inputs if x.value is not None)])
        if not (values and all(isinstance(value, np.ndarray) for value in values)):
            return None
        if not all(partial_eval.fits(x.aval.shape, largest) for x in eqn.outvars):
            return None
        pairs = [
            (x, v) for x, v in zip(eqn.invars, values, strict=True) if jax_internals.is_variable(x)
        ]
        found = partial_eval.Environment([x for x, _ in pairs], [v for _, v in pairs]).run([eqn])
        if any(found[x] is None or found[x].dtype == object for x in eqn.outvars):  # type: ignore[union-attr]
            return None
        return [self.constant(found[x], x.aval) for x in eqn.outvars]

    def _equation(self, eqn: Any, inputs: list[Var]) -> list[Var]:
        name, avals = eqn.primitive.name, [x.aval for x in eqn.outvars]
        params = {key: value for key, value in eqn.params.items() if key not in _HINTS}
        if eqn.primitive is check_p:
            self.checks.update(failure.message for failure, _ in params["failures"])
            return [self._known(True, np.dtype(bool))]
        if name in ("custom_jvp_call", "tf2jax_sealed") and self._needs_its_gradient(eqn, inputs):
            return self._with_gradient(eqn, inputs)
        if called := jax_internals.called_jaxpr(eqn) or params.get(_CALLS.get(name)):
            return self._inline(called, inputs)
        if name in ("cond", "while", "scan"):
            return self._control(eqn, inputs)
        if name.startswith("tf2jax_"):
            specs = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in inputs]
            plain = functools.partial(eqn.primitive.impl, **eqn.params)
            return self._inline(jax.make_jaxpr(plain)(*specs), inputs)
        if name in _IDENTITIES:
            return inputs
        if name == "dim_as_value":
            return [self._known(params["dim"], avals[0].dtype)]
        if name in ("reduce", "reduce_window"):
            return self._add(name, inputs, params, avals, self.body(params.pop("jaxpr")))
        if name == "layer":
            return self._add(name, inputs, params, avals)
        if name == "idiom":
            return self._add(name, inputs, {"idiom": params["idiom"]}, avals)
        if (found := self._folded(eqn, inputs)) is not None:
            return found
        if len(avals) == 1 and (result := self._simplified(name, inputs, params, avals[0])):
            return [result]
        inner = {key for key, x in params.items() if isinstance(x, core.Jaxpr | core.ClosedJaxpr)}
        if name.startswith("scatter") and (name != "scatter" or not inner):
            params = {key: x for key, x in params.items() if not key.startswith("update_")}
        return self._add(name, inputs, params | {"primitive": eqn.primitive}, avals)

    def _simplified(self, name: str, inputs: list[Var], params: Any, aval: Any) -> Var | None:
        shape = tuple(aval.shape)
        is_lone = name in ("stack", "concatenate") and len(inputs) == 1
        if name == "squeeze" or is_lone or (name == "reshape" and params["dimensions"] is None):
            return self._reshape(inputs[0], shape)
        if name == "broadcast_in_dim":
            sizes = dict(zip(params["broadcast_dimensions"], inputs[0].shape, strict=True))
            aligned = tuple(
                sizes.get(i, 1) for i in range(min(sizes, default=len(shape)), len(shape))
            )
            return self._broadcast(self._reshape(inputs[0], aligned), shape)
        if name == "convert_element_type":
            (x,) = inputs
            if x.dtype == aval.dtype:
                return x
            if jax.export.is_symbolic_dim(x.value) and aval.dtype in (
                np.int32,
                np.int64,
                np.float32,
            ):
                return self._known(x.value, aval.dtype)
        if name == "transpose":
            x, order = inputs[0], tuple(params["permutation"])
            if earlier := x.made_by(name):
                x, order = earlier.inputs[0], tuple(earlier.params["order"][i] for i in order)
            is_same = order == tuple(range(len(order)))
            return x if is_same else self._add(name, [x], {"order": order}, [aval])[0]
        if name == "select_n" and inputs[0].dtype == bool and len(inputs) == 3:
            if isinstance(inputs[0].value, np.ndarray) and inputs[0].is_number:
                return inputs[1 + int(inputs[0].value)]
            name, inputs = "where", [inputs[0], inputs[2], inputs[1]]
        if name == "gather" and (axis := _taken_axis(inputs, params)) is not None:
            indices = self._reshape(inputs[1], inputs[1].shape[:-1])
            return self._add("take", [inputs[0], indices], {"axis": axis}, [aval])[0]
        if name in ("scatter-add", "scatter_add") and _is_by_rows(inputs, params):
            x, indices, rows = inputs
            inputs = [x, self._reshape(indices, indices.shape[:-1]), rows]
            return self._add("add_rows", inputs, {}, [aval])[0]
        if name in BROADCASTING or (name == "div" and is_inexact(aval)):
            inputs = self._unbroadcast(inputs, shape)
            same = _unchanged(name, inputs)
            return same if same and same.shape == shape else self._add(name, inputs, {}, [aval])[0]
        return None
