"""Finding how far the sizes of a core's inputs can stay open."""

from __future__ import annotations

import dataclasses
import math
import warnings
from collections.abc import Mapping, Sequence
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
    fixes_others: bool = False
    fixes_batch: bool = False


_TRIALS = (
    _Trial(),
    _Trial(least=2),
    _Trial(least=8),
    _Trial(is_multiple=True),
    _Trial(least=1 << 30),
    _Trial(fixes_others=True),
    _Trial(fixes_batch=True),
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


def _shapes(
    core: Core, declared: Mapping[str, Any], first: Arrays, named: _Named, trial: _Trial
) -> Shapes:
    words, origins, constraints = _friendly(named), {}, []
    conditions, spelled = [], dict[str, str]()
    for position, name in enumerate(core.inputs):
        promised, shape = declared[name], first[name].shape
        if promised is None:
            conditions.append((position, f"jnp.ndim({{}}) != {len(shape)}", f"{len(shape)} axes"))
        for axis, (dim, size) in enumerate(zip(named[name], shape, strict=True)):
            actual, where = f"jnp.shape({{}})[{axis}]", f"along axis {axis}"
            if dim.isdigit() or (trial.fixes_others if axis else trial.fixes_batch):
                named[name][axis] = str(size)
                if promised is None or promised[axis] is None:
                    conditions.append(
                        (position, f"{actual} != {size}", f"a size of {size} {where}")
                    )
                continue
            if dim not in spelled:
                factor = math.gcd(size, 32) if trial.is_multiple and axis else 1
                origins[words[dim]] = position, axis, factor
                spelled[dim] = words[dim] if factor == 1 else f"{factor}*{words[dim]}"
                if factor > 1:
                    conditions.append(
                        (position, f"{actual} % {factor}", f"a multiple of {factor} {where}")
                    )
                if axis and (least := min(trial.least, size)) > 1:
                    constraints.append(f"{words[dim]} >= {least}")
                    conditions.append(
                        (position, f"{actual} < {least}", f"at least {least} {where}")
                    )
            named[name][axis] = spelled[dim]
    scope = jax.export.SymbolicScope(constraints)
    specs = [
        jax.ShapeDtypeStruct(
            jax.export.symbolic_shape(",".join(named[x]), scope=scope), first[x].dtype
        )
        for x in core.inputs
    ]
    with warnings.catch_warnings(action="ignore"):
        return Shapes(specs, tracing.typed(core, specs), origins, conditions)


def _by_examples(core: Core, examples: Sequence[Arrays]) -> _Named:
    """Sizes that vary together are one dimension."""
    named = {}
    for name in core.inputs:
        columns = zip(*(example[name].shape for example in examples), strict=True)
        named[name] = [str(x[0]) if len(set(x)) == 1 else f"size {x}" for x in columns]
    return named


def _by_signature(core: Core, declared: Mapping[str, Any], first: Arrays, trial: _Trial) -> Shapes:
    """Dimensions are told apart wherever the model lets them differ."""
    specs = {
        name: TensorSpec((None,) * x.ndim if declared[name] is None else declared[name], x.dtype)
        for name, x in ((name, first[name]) for name in core.inputs)
    }
    found: dict[str, Shapes | Tf2JaxError] = {}

    def traces(named: _Named) -> bool:
        # Sizes that differ in the example are never the same dimension.
        apart = {
            name: [
                x if x.isdigit() else f"{x} {n}"
                for x, n in zip(dims, first[name].shape, strict=True)
            ]
            for name, dims in named.items()
        }
        if str(named) not in found:
            try:
                found[str(named)] = _shapes(core, declared, first, apart, trial)
            except Tf2JaxError as error:
                found[str(named)] = error
        return isinstance(found[str(named)], Shapes)

    best = most_general(specs, {}, traces)
    traces(best)
    if isinstance(shapes := found[str(best)], Tf2JaxError):
        raise shapes
    return shapes


def most_open(core: Core, declared: Mapping[str, Any] | None, examples: Sequence[Arrays]) -> Shapes:
    """Without `declared` shapes, those sizes are open that differ among the examples."""
    failure, first = None, examples[0]
    unknown = {name: (None,) * first[name].ndim for name in core.inputs}
    for trial in _TRIALS:
        try:
            if declared is not None:
                return _by_signature(core, declared, first, trial)
            return _shapes(core, unknown, first, _by_examples(core, examples), trial)
        except Tf2JaxError as error:
            failure = error
    raise UnsupportedError(
        f"Only a model that JAX can compile can be ported. {failure}"
    ) from failure
