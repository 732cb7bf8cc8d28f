"""No value of a random integer program lies outside of the interval that is worked out for it."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tf2jax._eval.edge import intervals

STEPS = [
    *(jnp.add, jnp.subtract, jnp.multiply, jnp.minimum, jnp.maximum, jnp.remainder, lax.rem),
    *(jnp.bitwise_and, jnp.less, jnp.equal, jnp.not_equal, jnp.greater_equal),
    lambda a, b: -a,
    lambda a, b: jnp.where(a > 3, a, b),
    lambda a, b: ~(a < b) & (a > 0) | (b == 2),
    lambda a, b: jnp.clip(a, -2, b),
    lambda a, b: jnp.argmax(a) + jnp.all(b > 0) + jnp.any(b > 0) + jnp.arange(len(a)),
    lambda a, b: a.at[b].get(mode="fill", fill_value=99),
    lambda a, b: a.astype(np.uint8),
    lambda a, b: lax.cond(a[0] > 1, lambda: a, lambda: b - 1),
    lambda a, b: lax.scan(lambda c, row: (jnp.minimum(c, row), c + a[1]), a[0], b)[1],
    lambda a, b: lax.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, c[1] + b), (0, a))[1],
]


@pytest.mark.parametrize("seed", range(12))
def test_random_programs(seed):
    draw = random.Random(seed)
    plan = [(draw.choice(STEPS), draw.randrange(n), draw.randrange(n)) for n in range(3, 15)]
    ends = [sorted(draw.choices([-100, -5, 0, 1, 2, 7, 100], k=2)) for _ in range(3)]

    def program(*values):
        for step, a, b in plan:
            values = (*values, step(values[a], values[b]).astype(np.int8))
        return values

    examples = [
        np.int8([[draw.randint(*end) for _ in range(4)] for _ in range(50)]) for end in ends
    ]
    found = intervals.of_jaxpr(
        jax.make_jaxpr(program)(*(x[0] for x in examples)), list(map(tuple, ends))
    )
    for (low, high), values in zip(found, jax.jit(jax.vmap(program))(*examples), strict=True):
        assert low <= values.min() <= values.max() <= high
