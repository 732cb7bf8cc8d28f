"""Finding how far the sizes of a core's inputs can stay open."""

from __future__ import annotations

import copy
import dataclasses
import functools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax

from tf2jax._api.open_dimensions import most_general
from tf2jax._api.structure import TensorSpec
from tf2jax._graph.ir import Function
from tf2jax._port import tracing
from tf2jax._port.cores import Arrays, Core
from tf2jax.errors import Tf2JaxError, UnsupportedError

# For each input and axis, a size or the name of one.
_Named = dict[str, list[str]]
# From each input's dimensions, and the constraints on them, to specs and the typed graph.
_Typed = Callable[[tuple[str, ...], tuple[str, ...]], tuple[list[jax.ShapeDtypeStruct], Function]]


@dataclasses.dataclass(frozen=True)
class Shapes:
    specs: list[jax.ShapeDtypeStruct]
    # The core's typed graph for those.
    graph: Function
    # For each symbolic dimension: an input, an axis, and by what its size there is divided.
    origins: dict[str, tuple[int, int, int]]
    # What the signature does not promise: an input, the test that it fails, and what it must have.
    conditions: list[tuple[int, str, str]]

    def resized(self, first: Sequence[Any], growth: Sequence[int]) -> list[tuple[int, ...]]:
        """The shapes of these inputs, with each open dimension some steps larger."""
        more = dict(zip(self.origins, growth, strict=False))

        def grown(size: int, dim: Any) -> int:
            factor, _, name = str(dim).rpartition("*")
            return size + more.get(name, 0) * int(factor or 1)

        return [tuple(map(grown, x.shape, y.shape)) for x, y in zip(first, self.specs, strict=True)]


@dataclasses.dataclass(frozen=True)
class _Trial:
    """What is assumed of the open dimensions, other than the first axis."""

    least: int = 1
    is_multiple: bool = False
    fixes_last: bool = False
    fixes_others: bool = False
    fixes_batch: bool = False

    def fixes(self, axis: int, rank: int) -> bool:
        if not axis:
            return self.fixes_batch
        return self.fixes_others or (self.fixes_last and axis == rank - 1)


_TRIALS = (
    *(
        dataclasses.replace(trial, fixes_last=fixes_last)
        for trial in (
            _Trial(),
            _Trial(least=2),
            _Trial(least=8),
            _Trial(is_multiple=True),
            _Trial(least=1 << 30),
        )
        for fixes_last in (False, True)
    ),
    _Trial(fixes_others=True),
    _Trial(fixes_batch=True),
    _Trial(fixes_last=True, fixes_batch=True),
    _Trial(fixes_others=True, fixes_batch=True),
)


def _friendly(named: _Named) -> dict[str, str]:
    """A word for each symbolic dimension."""
    words: dict[str, str] = {}
    for dims in named.values():
        for axis, dim in enumerate(dims):
            if not (dim.isdigit() or dim in words):
                image = {1: "height", 2: "width"} if len(dims) == 4 else {}
                word = ({0: "batch", 1: "length"} | image).get(axis, "size")
                count = sum(x.partition("_")[0] == word for x in words.values())
                words[dim] = f"{word}_{count + 1}" if count else word
    return words


def _fixed_sizes(position: int, sizes: Sequence[str], has_rank: bool) -> tuple[int, str, str]:
    """The condition that an input has those of these sizes that are numbers."""
    fixed = [axis for axis, size in enumerate(sizes) if size.isdigit()]
    start = len(sizes) - len(fixed)
    if fixed == list(range(start, len(sizes))) and (fixed or not sizes):
        rest = f"[{start}:]" if start else ""
        test = f"jnp.shape({{0}}){rest} != {tuple(int(sizes[axis]) for axis in fixed)}"
    else:
        tests = [f"jnp.ndim({{0}}) != {len(sizes)}"] * (not has_rank)
        test = " or ".join(tests + [f"jnp.shape({{0}})[{i}] != {sizes[i]}" for i in fixed])
    return position, test, f"the shape [{', '.join(sizes)}]"


def _shapes(
    core: Core,
    declared: Mapping[str, Any],
    first: Arrays,
    named: _Named,
    trial: _Trial,
    typed: _Typed,
) -> Shapes:
    words, origins, constraints = _friendly(named), {}, []
    conditions, spelled = [], dict[str, str]()
    for position, name in enumerate(core.inputs):
        promised, shape, own = declared[name], first[name].shape, []
        for axis, (dim, size) in enumerate(zip(named[name], shape, strict=True)):
            actual, where = f"jnp.shape({{}})[{axis}]", f"along axis {axis}"
            if dim.isdigit() or trial.fixes(axis, len(shape)):
                named[name][axis] = str(size)
                continue
            if dim not in spelled:
                factor = math.gcd(size, 32) if trial.is_multiple and axis else 1
                origins[words[dim]] = position, axis, factor
                spelled[dim] = words[dim] if factor == 1 else f"{factor}*{words[dim]}"
                if factor > 1:
                    own.append(
                        (position, f"{actual} % {factor}", f"a multiple of {factor} {where}")
                    )
                if axis and (least := min(trial.least, size)) > 1:
                    constraints.append(f"{words[dim]} >= {least}")
                    own.append((position, f"{actual} < {least}", f"at least {least} {where}"))
            named[name][axis] = spelled[dim]
        pairs = zip(promised or (), named[name], strict=False)
        if promised is None or any(size is None and dim.isdigit() for size, dim in pairs):
            conditions.append(_fixed_sizes(position, named[name], promised is not None))
        conditions += own
    specs, graph = typed(tuple(",".join(named[x]) for x in core.inputs), tuple(constraints))
    return Shapes(specs, graph, origins, conditions)


def _typing(core: Core, first: Arrays) -> _Typed:
    """Many trials come to the same shapes, and those are traced once."""

    @functools.cache
    def tried(shapes: tuple[str, ...], constraints: tuple[str, ...]) -> Any:
        scope = jax.export.SymbolicScope(constraints)
        specs = [
            jax.ShapeDtypeStruct(jax.export.symbolic_shape(dims, scope=scope), first[name].dtype)
            for name, dims in zip(core.inputs, shapes, strict=True)
        ]
        try:
            with warnings.catch_warnings(action="ignore"):
                return specs, tracing.typed(core, specs)
        except Tf2JaxError as error:
            return error

    def typed(shapes: tuple[str, ...], constraints: tuple[str, ...]) -> Any:
        if isinstance(found := tried(shapes, constraints), Tf2JaxError):
            raise found
        return found

    return typed


def _by_examples(
    core: Core,
    declared: Mapping[str, Any],
    examples: Sequence[Arrays],
    trial: _Trial,
    typed: _Typed,
) -> Shapes:
    """Sizes that agree in all examples are one dimension, or a number, if the core needs that."""
    first, named = examples[0], {}
    for name in core.inputs:
        columns = zip(*(example[name].shape for example in examples), strict=True)
        named[name] = [str(x[0]) if len(set(x)) == 1 else f"size {x}" for x in columns]
    promised = {name: declared.get(name) or (None,) * first[name].ndim for name in core.inputs}
    best = _shapes(core, promised, first, copy.deepcopy(named), trial, typed)
    places = [(name, axis) for name in named for axis in range(len(named[name]))]
    for name, axis in reversed(places):
        if (dim := named[name][axis]).isdigit():
            may_differ = name not in core.sizes and (dim != "1" or not axis)
        else:
            may_differ = sum(dims.count(dim) for dims in named.values()) > 1
        if may_differ and promised[name][axis] is None:
            named[name][axis] = f"{name} {axis}"
            try:
                best = _shapes(core, promised, first, copy.deepcopy(named), trial, typed)
            except Tf2JaxError:
                named[name][axis] = dim
    return best


def _by_signature(
    core: Core, declared: Mapping[str, Any], first: Arrays, trial: _Trial, typed: _Typed
) -> Shapes:
    """Dimensions are told apart wherever the model lets them differ."""
    specs = {
        name: TensorSpec((None,) * x.ndim if declared[name] is None else declared[name], x.dtype)
        for name, x in ((name, first[name]) for name in core.inputs)
    }

    def shapes_for(named: _Named) -> Shapes:
        # Sizes that differ in the example are never the same dimension.
        apart = {
            name: [
                x if x.isdigit() else f"{x} {n}"
                for x, n in zip(dims, first[name].shape, strict=True)
            ]
            for name, dims in named.items()
        }
        return _shapes(core, declared, first, apart, trial, typed)

    def traces(named: _Named) -> bool:
        try:
            shapes_for(named)
        except Tf2JaxError:
            return False
        return True

    return shapes_for(most_general(specs, {}, traces))


def most_open(core: Core, declared: Mapping[str, Any], examples: Sequence[Arrays]) -> Shapes:
    """The features that the host makes have no `declared` shapes, and come with more examples."""
    failure, first = None, examples[0]
    typed = _typing(core, first)
    for trial in _TRIALS:
        try:
            if len(examples) == 1 and declared.keys() >= set(core.inputs):
                return _by_signature(core, declared, first, trial, typed)
            return _by_examples(core, declared, examples, trial, typed)
        except Tf2JaxError as error:
            failure = error
    raise UnsupportedError(
        f"Only a model that JAX can compile can be ported. {failure}"
    ) from failure
