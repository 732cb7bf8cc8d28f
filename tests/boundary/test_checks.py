"""Where TensorFlow raises, so does compiled code, under every transformation."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify

from tests.boundary.graphs import BOOL, INT, LONG, TABLE, cast, gather, loaded, lookup
from tests.built import FLOAT
from tests.compiled import assert_raises_when_compiled
from tests.stablehlo.support import run_on_eight_devices
from tf2jax import errors

GOOD, BAD = np.int32([2, 0]), np.int32([2, 3])


def total(f):
    return lambda x, i: f(x, i).sum()


def scanned(f):
    return lambda x, i: lax.scan(lambda c, j: (c, f(c, j)), x, i)[1]


TRANSFORMATIONS = {
    "jit": jax.jit,
    "vmap": lambda f: jax.vmap(f, (None, 0)),
    "jit(vmap)": lambda f: jax.jit(jax.vmap(f, (None, 0))),
    "vmap(jit)": lambda f: jax.vmap(jax.jit(f), (None, 0)),
    "jit(grad)": lambda f: jax.jit(jax.grad(total(f))),
    "grad(jit)": lambda f: jax.grad(total(jax.jit(f))),
    "jit(grad(vmap))": lambda f: jax.jit(jax.grad(total(jax.vmap(f, (None, 0))))),
    "jit(jacfwd)": lambda f: jax.jit(jax.jacfwd(f)),
    "jit(grad(checkpoint))": lambda f: jax.jit(jax.grad(total(jax.checkpoint(f)))),
    "jit(grad(scan))": lambda f: jax.jit(jax.grad(total(scanned(f)))),
    "a slice of the result": lambda f: jax.jit(lambda x, i: f(x, i)[0]),
}


@pytest.mark.parametrize("index", [INT, LONG], ids=str)
@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_an_index_out_of_range_raises_and_names_the_node(name, index):
    ours = TRANSFORMATIONS[name](lookup(index=index))
    np.testing.assert_array_equal(
        ours(TABLE, GOOD), TRANSFORMATIONS[name](lambda x, i: jnp.asarray(x)[i])(TABLE, GOOD)
    )
    assert_raises_when_compiled(
        ours, TABLE, BAD, kind=errors.InvalidArgumentError, match=r"out of range.*'pick' \(GatherV2"
    )


def test_on_several_devices():
    run_on_eight_devices(Path(__file__).with_name("on_eight_devices.py"))


def test_the_option_turns_checks_off_in_compiled_code_only():
    fn = lookup(runtime_checks=False)
    assert "callback" not in jax.jit(fn).lower(TABLE, BAD).as_text()
    assert jax.jit(fn)(TABLE, BAD)[0] == 30
    with pytest.raises(errors.InvalidArgumentError):
        fn(TABLE, BAD)


def test_checkify_takes_the_place_of_raising():
    checked = jax.jit(checkify.checkify(lookup(index=LONG, enable_checkify_for_asserts=True)))
    assert checked(TABLE, GOOD)[0].get() is None
    assert "'pick'" in checked(TABLE, BAD)[0].get()


def largest(model):
    where = model.add("ArgMax", "x", model.const(0, INT), T=FLOAT, Tidx=INT, output_type=LONG)
    return gather(model, "x", where, LONG)


@pytest.mark.parametrize("build", [largest, lambda m: gather(m, "x", m.const([2, 0], INT))])
def test_a_check_that_cannot_fail_is_left_out(build):
    text = jax.jit(loaded(build)).lower(TABLE).as_text()
    assert "callback" not in text
    assert "i64>" not in text.replace("array<i64>", "")


def exported(fn, *args):
    return jax.export.export(jax.jit(fn))(*args)


def test_an_exported_function_marks_its_outputs():
    floats = exported(lookup(), TABLE, GOOD)
    assert floats.call(TABLE, GOOD).tolist() == [30, 10]
    assert np.isnan(floats.call(TABLE, BAD)).all()
    gradient = exported(jax.grad(total(lookup())), TABLE, GOOD)
    assert np.isnan(gradient.call(TABLE, BAD)).any()
    integers = exported(loaded(lambda m: cast(m, gather(m, "x", "i"), FLOAT, INT)), TABLE, GOOD)
    assert integers.call(TABLE, BAD).tolist() == [-(2**31)] * 2


@pytest.mark.parametrize("dtype", [BOOL, np.dtype(np.uint8)], ids=str)
def test_an_output_that_cannot_be_marked_is_exported_only_without_checks(dtype):
    def build(model):
        return cast(model, gather(model, "x", "i"), FLOAT, dtype)

    with pytest.raises(errors.UnsupportedError, match="runtime_checks=False"):
        exported(loaded(build), TABLE, GOOD)
    assert exported(loaded(build, runtime_checks=False), TABLE, GOOD).call(TABLE, GOOD).all()
