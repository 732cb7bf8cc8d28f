"""Constants, identities, calls, and the shapes of tensors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tf2jax._eval.context import Context
from tf2jax._eval.registry import Forwarded, Value, op
from tf2jax._graph.ir import LIFTED_CONSTANT, Function, Shape, Variable
from tf2jax._values.checks import require
from tf2jax._values.tensors import ABSENT, host_tensor, known, to_device
from tf2jax.errors import InvalidArgumentError, MissingInputError


@op("Const", "HostConst")
def const(*, value: np.ndarray) -> np.ndarray:
    return value


@op(LIFTED_CONSTANT)
def lifted_constant(ctx: Context, *, variable: Variable) -> Any:
    return ctx.read(ctx.scope[variable])


@op("Identity", "IdentityN", "RefIdentity", "_ArrayToList", "_ListToArray")
def identity(x: Forwarded) -> Any:
    # TensorFlow's Identity shares a reference variable's buffer, so later writes show through.
    return x


@op("Snapshot", "DeepCopy", "GuaranteeConst", "DebugGradientIdentity", "_EagerConst")
@op("PlaceholderWithDefault", ignore=["shape"])
def snapshot(x: Value) -> Any:
    return x


@op("_Arg", "Placeholder", "PlaceholderV2", ignore=["index", "shape"])
def placeholder() -> None:
    raise MissingInputError("This placeholder is not fed. Name it in inputs=.")


@op("_Retval", ignore=["index"])
def return_value(x: Value) -> None:
    """A function's results are taken from its signature, so this marker has nothing to do."""


@op("NoOp", "ControlTrigger")
def no_op() -> None:
    """Only orders other nodes."""


@op("FakeParam", ignore=["shape"])
def fake_param() -> Any:
    return ABSENT


@op(
    "PartitionedCall", "StatefulPartitionedCall", ignore=["config", "config_proto", "executor_type"]
)
def call(ctx: Context, args: list[Value], *, f: Function) -> list[Any]:
    return ctx.call(f, args)


@op("DeviceIndex")
def device_index(*, device_names: tuple[str, ...]) -> int:
    # Models use this to choose a kernel, and the CPU's is the one whose numbers we give.
    return device_names.index("CPU") if "CPU" in device_names else len(device_names)


def shape_of(x: Any) -> tuple[Any, ...]:
    """A tensor's shape. Lists and handles are scalars to TensorFlow."""
    return tuple(getattr(x, "shape", ()))


@op("Shape")
def shape(x: Value, *, out_type: np.dtype) -> Any:
    return host_tensor(shape_of(x), out_type)


@op("ShapeN")
def shape_n(xs: list[Value], *, out_type: np.dtype) -> list[Any]:
    return [host_tensor(shape_of(x), out_type) for x in xs]


@op("Size")
def size(x: Value, *, out_type: np.dtype) -> Any:
    return host_tensor(math.prod(shape_of(x)), out_type)


@op("Rank")
def rank(x: Value) -> int:
    return len(shape_of(x))


@op("EnsureShape")
def ensure_shape(x: Value, *, shape: Shape) -> Any:
    actual = shape_of(x)
    if shape is not None and (
        len(actual) != len(shape)
        or any(want not in (None, got) for got, want in zip(actual, shape, strict=True))
    ):
        raise InvalidArgumentError(f"The shape {actual} is not the expected {shape}.")
    return x


def _summary(value: Any, limit: int) -> str:
    elements = known(value)
    if elements is None:
        return "<traced>"
    shown = elements.flat[:limit] if limit >= 0 else elements.flat
    words = [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in shown]
    return " ".join(words) + "..." * (len(words) < elements.size)


@op("Print", ignore=["message", "first_n", "summarize"], limits="Prints nothing.")
def print_(x: Forwarded, data: list[Forwarded]) -> Any:
    return x


@op("Assert")
def assert_(condition: Value, data: list[Forwarded], *, summarize: int) -> None:
    details = " ".join(f"[{_summary(item, summarize)}]" for item in data)
    outcome = known(condition)
    require(to_device(condition) if outcome is None else outcome, f"Assertion failed: {details}")
