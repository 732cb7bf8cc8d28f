"""Checks that need several devices. `test_sharding.py` runs each in processes of its own."""

import functools
import shutil
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import tf2jax
from tests.stored import KERAS_EXPORT, RECURRENT, SESSION, recorded
from tf2jax import errors
from tf2jax._demo.drawings import draw
from tf2jax._demo.show import MODEL

LABELS = np.arange(16) % 4
IMAGES = draw(LABELS, np.random.default_rng(0))


def assert_close(got, want):
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5), got, want)


def by_last_axis(mesh):
    def choose(name, shape):
        is_split = shape[-1] % mesh.size == 0
        return NamedSharding(mesh, P(*[None] * (len(shape) - 1), "devices" if is_split else None))

    return choose


def loss(fn, params, images, labels):
    scores = jax.nn.log_softmax(fn(params, images)[0]["logits"])
    return -(scores * jax.nn.one_hot(labels, 4)).sum(1).mean()


def trained(loss, params, *batch):
    @jax.jit
    def step(params, *batch):
        return jax.tree.map(lambda p, g: p - 0.01 * g, params, jax.grad(loss)(params, *batch))

    for _ in range(3):
        params = step(params, *batch)
    return params


def train_and_save(folder):
    fn, whole = tf2jax.load(MODEL)
    own_loss = functools.partial(loss, fn)
    want = trained(own_loss, whole, IMAGES[::-1], LABELS)
    assert not np.allclose(want["shapes/scores/bias"], whole["shapes/scores/bias"])
    for kind in (AxisType.Auto, AxisType.Explicit):
        mesh = jax.make_mesh((jax.device_count(),), ("devices",), (kind,))
        rows = NamedSharding(mesh, P("devices"))
        batch = [
            jax.make_array_from_callback(x.shape, rows, x.__getitem__)
            for x in (IMAGES[::-1], LABELS)
        ]
        mapped = jax.shard_map(
            lambda *args: jax.lax.pmean(own_loss(*args), "devices"),
            mesh=mesh,
            in_specs=(P(), P("devices"), P("devices")),
            out_specs=P(),
        )
        everywhere = NamedSharding(mesh, P())
        plans = [(own_loss, everywhere), (own_loss, by_last_axis(mesh)), (mapped, everywhere)]
        for index, (function, sharding) in enumerate(plans):
            params = trained(function, tf2jax.load(MODEL, sharding=sharding)[1], *batch)
            tf2jax.save(folder / f"{kind.name}{index}", params, like=MODEL)
            assert_close(tf2jax.load(folder / f"{kind.name}{index}")[1], want)
    with pytest.raises(errors.SaveError):
        tf2jax.save(folder / f"{kind.name}{index}", params, like=MODEL)


def sharded_reads(folder):
    mesh = jax.make_mesh((2,), ("devices",), devices=jax.devices()[:2])
    for path in (SESSION / "saved_model", SESSION / "v1", SESSION / "frozen.pb"):
        options = {"outputs": "probs", "lift_constants": path.suffix == ".pb"}
        whole = tf2jax.load(path, **options)[1]
        params = tf2jax.load(path, sharding=by_last_axis(mesh), **options)[1]
        for key, value in params.items():
            assert value.addressable_shards[0].data.shape[-1] == 1
            np.testing.assert_array_equal(value, whole[key])
    with pytest.raises(errors.InputError, match=r"'kernel/part_0' has the shape \(3, 2\)"):
        tf2jax.load(SESSION / "saved_model", sharding=NamedSharding(mesh, P("devices")))

    damaged = shutil.copytree(SESSION / "saved_model", folder / "damaged")
    (shard,) = damaged.glob("variables/*.data-*")
    shard.write_bytes(bytes(shard.stat().st_size))
    with pytest.raises(errors.ModelFormatError, match="checksum"):
        tf2jax.load(damaged, sharding=by_last_axis(mesh))


def loops_under_shard_map(_):
    mesh = jax.make_mesh((8,), ("devices",), (AxisType.Auto,))
    rnn, params = tf2jax.load(RECURRENT, function="__call__")
    halve, _ = tf2jax.load(RECURRENT, function="halve", max_loop_iterations=8)
    xs = np.random.default_rng(0).standard_normal((8, 5, 3)).astype(np.float32)

    def one(params, xs):
        states, after = rnn(params, xs)
        return (states**2).sum() + after["mean"].sum() + halve({}, jnp.abs(xs).sum())[0]

    def spread(params, xs):
        def total(params, xs):
            return jax.lax.psum(one(params, xs[0]), "devices")

        return jax.shard_map(total, mesh=mesh, in_specs=(P(), P("devices")), out_specs=P())(
            params, xs
        )

    def serial(params, xs):
        return jax.vmap(one, (None, 0))(params, xs).sum()

    got, want = (jax.jit(jax.value_and_grad(f, (0, 1)))(params, xs) for f in (spread, serial))
    assert_close(got, want)


def batch_statistics(_):
    (fn, params), want = tf2jax.load(KERAS_EXPORT), recorded(KERAS_EXPORT)
    train, image, split = fn.train_mode(0.99), want["image"], P("devices")

    def check(run, image):
        def loss(params):
            outputs, after = run(params, image)
            return (outputs["output_0"] ** 2).mean(), (outputs["output_0"], after)

        gradients, (logits, after) = jax.jit(jax.grad(loss, has_aux=True))(params)
        got = logits, gradients["conv/kernel"], after["norm/moving_variance"]
        assert_close(got, (want["logits"], want["gradient"], want["variance"]))

    for axis_type in (AxisType.Auto, AxisType.Explicit):
        with jax.set_mesh(mesh := jax.make_mesh((8,), ("devices",), (axis_type,))):
            check(train, jax.device_put(image, NamedSharding(mesh, split)))
    specs = {"mesh": mesh, "in_specs": (P(), split), "out_specs": (split, P())}
    with jax.set_mesh(mesh):
        for is_typed in (True, False):
            mapped = jax.shard_map(train, **specs, check_vma=is_typed)
            check(mapped, jax.device_put(image, NamedSharding(mesh, split)))
    outputs, _ = jax.pmap(train, in_axes=(None, 0))(params, image.reshape(8, 2, 6, 6, 1))
    assert_close(np.reshape(outputs["output_0"], (16, 2)), want["logits"])

    dropping = functools.partial(fn.train_mode(0.99, {"norm": 0.5}).apply, rng=jax.random.key(0))
    same = jax.pmap(dropping, in_axes=(None, 0))(params, np.stack([image[:2]] * 8))["output_0"]
    assert len(np.unique(same, axis=0)) == 8


if __name__ == "__main__":
    check, folder, *cluster = sys.argv[1:]
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2 if cluster else 8)
    if cluster:
        jax.distributed.initialize(
            cluster[0], 2, int(cluster[1]), coordinator_bind_address=cluster[0]
        )
    globals()[check](Path(folder))
