"""Loops and branches."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax._eval.context import Context
from tf2jax._eval.control.branches import switch
from tf2jax._eval.control.loops import run_loop
from tf2jax._eval.control.steps import Loop, truth
from tf2jax._eval.registry import Forwarded, Static, Value, op
from tf2jax._graph.ir import DEAD, Function, Node, Tensor
from tf2jax._ops.arrays.arguments import expect
from tf2jax._values.tensors import ABSENT, Unavailable, known, to_device


@op("If", "StatelessIf", "_If", ignore=["output_shapes"])
def if_(
    ctx: Context,
    cond: Value,
    args: list[Forwarded],
    *,
    then_branch: Function,
    else_branch: Function,
) -> list[Any]:
    return switch(ctx, truth(cond).astype(np.int32), [else_branch, then_branch], args)


@op("Case", "StatelessCase", ignore=["output_shapes"])
def case(
    ctx: Context, index: Value, args: list[Forwarded], *, branches: tuple[Function, ...]
) -> list[Any]:
    expect(index.shape == (), f"The branch index must be a scalar, not of shape {index.shape}.")
    last, chosen = len(branches) - 1, known(index)
    if chosen is not None and chosen.dtype != object:
        return switch(ctx, np.asarray(chosen if 0 <= chosen < last else last), branches, args)
    # Any index that is out of range, a negative one too, picks the last branch.
    return switch(ctx, jnp.where(to_device(index) < 0, last, to_device(index)), branches, args)


@op("While", "StatelessWhile", "_While", ignore=["output_shapes", "parallel_iterations"])
def while_(
    ctx: Context, variables: list[Forwarded], *, cond: Function, body: Function
) -> list[Any]:
    return run_loop(ctx, Loop(cond, body), variables)


@op("For", limits="The bounds must be known at trace time.")
def for_(
    ctx: Context,
    start: Static,
    limit: Static,
    delta: Static,
    variables: list[Value],
    *,
    body: Function,
) -> list[Any]:
    expect(delta != 0, "The loop's delta cannot be 0.")
    index, carried = Tensor("index"), [Tensor(f"variable{i}") for i in range(len(variables))]
    args = (index, Tensor("limit"), Tensor("delta"), *carried)
    test = Node("test", "Less" if delta > 0 else "Greater", args[:2])
    call = Node(
        "body", "PartitionedCall", (index, *carried), attrs={"f": body}, groups=(len(body.args),)
    )
    step = Node("step", "AddV2", (index, args[2]))
    results = (Tensor("step"), *args[1:3], *(Tensor("body", i) for i in range(len(carried))))
    loop = Loop(
        Function("For", args, (test,), (Tensor("test"),)),
        Function("For", args, (call, step), results),
    )
    return run_loop(ctx, loop, [start, limit, delta, *variables])[3:]


@op(DEAD)
def dead(*, name: str) -> Unavailable:
    return Unavailable(f"The tensor '{name}' has a value in only one branch of a conditional.")


@op("MutexV2", ignore=["container", "shared_name"])
def mutex() -> Any:
    """Nodes run one at a time here, so a critical section needs no lock."""
    return ABSENT


@op("MutexLock")
def lock(mutex: Value) -> Any:
    return ABSENT


@op("ConsumeMutexLock")
def unlock(lock: Value) -> None:
    """Ends a critical section."""
