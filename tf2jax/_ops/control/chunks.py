"""Running part of a graph on a few examples at a time."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval import manual_axes
from tf2jax._eval.context import Context
from tf2jax._eval.gradients import derivatives
from tf2jax._eval.registry import Value, op
from tf2jax._graph.ir import INTERNAL_PREFIX, Function
from tf2jax._values.tensors import is_host, to_device

IN_CHUNKS = f"{INTERNAL_PREFIX}InChunks"


@op(IN_CHUNKS)
def in_chunks(ctx: Context, *inputs: Value, f: Function, size: int) -> list[Any]:
    """`f` treats each row of its first input apart, and has neither state nor checks."""
    bare = ctx.detached()
    traced = [position for position, x in enumerate(inputs) if position == 0 or not is_host(x)]
    constants = derivatives.replaced(inputs, traced, [None] * len(traced))

    def whole(*arrays: jax.Array) -> list[jax.Array]:
        return list(map(to_device, bare.call(f, derivatives.replaced(constants, traced, arrays))))

    def chunked(x: jax.Array, *rest: jax.Array) -> list[jax.Array]:
        count, steps = len(x), -(-len(x) // size)
        rows = -(-count // steps)
        # The last chunk overlaps the one before, so that all have one shape.
        starts = np.minimum(np.arange(steps, dtype=np.int32) * rows, count - rows)

        def step(_: None, start: jax.Array) -> tuple[None, list[jax.Array]]:
            return None, whole(lax.dynamic_slice_in_dim(x, start, rows), *rest)

        found = manual_axes.scan(step, None, starts)[1]
        if steps * rows == count:
            return [lax.collapse(y, 0, 2) for y in found]
        kept = count - (steps - 1) * rows
        return [jnp.concatenate([lax.collapse(y[:-1], 0, 2), y[-1, -kept:]]) for y in found]

    def by_platform(*arrays: jax.Array) -> list[jax.Array]:
        return lax.platform_dependent(*arrays, cpu=chunked, default=whole)

    # A gradient must keep every chunk's tensors, so there a loop would only copy them.
    run = derivatives.with_jvp(by_platform, lambda *args: derivatives.partial_jvp(whole, *args))
    return run(*(to_device(inputs[position]) for position in traced))
