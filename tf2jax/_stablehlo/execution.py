"""Calling a prepared module as one JAX function."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax

from tf2jax import _config
from tf2jax._eval.context import Context
from tf2jax._eval.edge import boundary
from tf2jax._eval.edge.status import Status
from tf2jax._eval.gradients import derivatives
from tf2jax._eval.registry import rule_of
from tf2jax._graph.ir import Function
from tf2jax._stablehlo import records
from tf2jax._stablehlo.records import Type
from tf2jax._stablehlo.rewriting.sharing import share
from tf2jax._stablehlo.rules.regions import TF_FUNCTIONS
from tf2jax._values.precision import kind_of
from tf2jax._values.resources import State
from tf2jax._values.tensors import to_device
from tf2jax.errors import InvalidArgumentError

# A module states the dtype of each value, and gets no other.
_OWN_DTYPES = {"force_const_float32_to_bfloat16": False, "force_const_float64_to_bfloat16": False}


def _packed(value: Any, type_: Type) -> jax.Array:
    return to_device(value).astype(type_.dtype)


def _check_arguments(args: Sequence[Any], types: Sequence[Type]) -> None:
    if len(args) != len(types):
        raise InvalidArgumentError(
            f"The module takes {len(types)} inputs, and is given {len(args)}."
        )
    for position, (x, type_) in enumerate(zip(args, types, strict=True)):
        wanted = x.shape if type_.shape is None else type_.shape
        sizes = zip(wanted, x.shape, strict=False)
        fits = len(wanted) == len(x.shape) and all(n is None or n == m for n, m in sizes)
        if not fits or kind_of(x.dtype) != kind_of(type_.dtype):
            raise InvalidArgumentError(
                f"Input {position} of the module must be {type_}, not {Type(x.shape, x.dtype)}."
            )


@dataclasses.dataclass(eq=False)
class Program:
    main: Function
    arg_types: Sequence[Type]
    result_types: Sequence[Type]
    tf_functions: Sequence[Function]
    _functions: dict[Any, Callable[..., Any]] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def _inputs(self) -> list[Type]:
        return [type_ for type_ in self.arg_types if not type_.is_token]

    @functools.cached_property
    def _outputs(self) -> dict[int, Type]:
        return {port: type_ for port, type_ in enumerate(self.result_types) if not type_.is_token}

    @functools.cached_property
    def is_pure(self) -> bool:
        draws = any(node.op == "stablehlo.rng" for _, node in self.main.walk())
        return not (draws or self.tf_functions or len(self._inputs) < len(self.arg_types))

    @functools.cached_property
    def _has_checks(self) -> bool:
        """TensorFlow's ops check their inputs, and few of StableHLO's do."""
        return bool(self.tf_functions) or any(rule_of(x).has_effect for _, x in self.main.walk())

    def sharing(
        self, origins: Sequence[Any], vjp: Program, vjp_origins: Sequence[Any]
    ) -> tuple[Program, Program]:
        """This program with further results, and its VJP with those as further inputs."""
        keeping, taking, kept = share(self.main, origins, vjp.main, vjp_origins)
        return (
            Program(keeping, self.arg_types, (*self.result_types, *kept), ()),
            Program(taking, (*vjp.arg_types, *kept), vjp.result_types, ()),
        )

    def _evaluate(self, ctx: Context, *arrays: Any) -> list[jax.Array]:
        """A random key may follow the inputs."""
        given, keys = iter(arrays), arrays[len(self._inputs) :]
        args = [records.token() if t.is_token else next(given) for t in self.arg_types]
        scope: dict[Any, Any] = {TF_FUNCTIONS: self.tf_functions}
        ctx = dataclasses.replace(ctx, state=State(), rng=keys[0] if keys else None, scope=scope)
        results = ctx.call(self.main, args)
        return [_packed(results[port], type_) for port, type_ in self._outputs.items()]

    def _compiled(self, ctx: Context, options: dict[str, Any]) -> Callable[..., Any]:
        def run(*arrays: Any) -> list[jax.Array]:
            with _config.overridden(options):
                return self._evaluate(dataclasses.replace(ctx, makes_checks=False), *arrays)

        # A saved gradient takes the place of the module's own, which is then never traced.
        return derivatives.lazily_differentiated(jax.jit(run, inline=True))

    def _checked(self, ctx: Context, options: dict[str, Any], arrays: Sequence[Any]) -> list[Any]:
        """Outside `jit`, TensorFlow's functions need values, to check them or to size results."""
        statuses = []

        def run(*arrays: Any) -> list[jax.Array]:
            statuses.append(status := Status())
            with _config.overridden(options):
                results = boundary.with_status(lambda: self._evaluate(ctx, *arrays), status)
            return [*results, to_device(status.number)]

        *results, number = derivatives.lazily_differentiated(run)(*arrays)
        Status(number, statuses[0].failures).pass_on()
        return results

    def __call__(self, ctx: Context, args: Sequence[Any]) -> list[Any]:
        _check_arguments(args, self._inputs)
        options = _config.current_options() | _OWN_DTYPES
        arrays = [_packed(x, type_) for x, type_ in zip(args, self._inputs, strict=True)]
        arrays += [] if ctx.rng is None else [ctx.key()]
        if self._has_checks:
            return self._checked(ctx.detached(), options, arrays)
        if (key := (ctx.is_callers_x64, *options.values())) not in self._functions:
            self._functions[key] = self._compiled(ctx.detached(), options)
        return self._functions[key](*arrays)
