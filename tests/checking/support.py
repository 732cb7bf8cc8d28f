import contextlib
import dataclasses
import functools

import jax
import jax.numpy as jnp

import tf2jax
from tests.stored import DATA
from tf2jax._cli import main
from tf2jax._eval.registry import RULES

# From `tf2jax check tests/data/recurrent --grad --nodes --record FILE`. It stands for what users
# have stored, so add another instead of writing it again.
RECORDING = DATA / "recurrent.recording"


@contextlib.contextmanager
def replaced_rule(op, function):
    tf2jax.supported_ops()
    rule = RULES.get(op)
    tf2jax.register_op(op)(function)
    try:
        yield
    finally:
        RULES.update({op: rule}) if rule else RULES.pop(op)


def planted(op, spoil=lambda x: x * 1.001):
    """The op's own rule, with a fault in its first result."""
    tf2jax.supported_ops()
    rule = RULES[op].function

    @functools.wraps(rule)
    def faulty(*args, **attrs):
        results = rule(*args, **attrs)
        first, *rest = results if isinstance(results, list | tuple) else [results]
        return [spoil(first) if jnp.issubdtype(first.dtype, jnp.floating) else first, *rest]

    return replaced_rule(op, faulty)


def with_steeper_slope(x):
    return x + 0.001 * (x - jax.lax.stop_gradient(x))


@dataclasses.dataclass
class Finished:
    status: int
    out: str
    err: str


def run_command(capsys, *arguments):
    try:
        status = main(list(map(str, arguments)))
    except SystemExit as stop:
        status = stop.code
    return Finished(status, *capsys.readouterr())
