"""Modules for other platforms, for several, and with calls that have no rule."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.lax import linalg

import tf2jax
from tests.stablehlo.support import assert_same, load_module, normal, reimported, text_of
from tf2jax import errors
from tf2jax._eval.registry import RULES

X = normal(2, 5, 3)
LAX = {"xlacallmodule_strict_checks": False}


@pytest.fixture(autouse=True)
def restored_rules():
    tf2jax.supported_ops()
    before = dict(RULES)
    yield
    RULES.clear()
    RULES.update(before)


def algebra(x):
    """Only results that do not depend on a choice of signs."""
    square = x.mT.conj() @ x + jnp.eye(3)
    q, r = jnp.linalg.qr(x, "complete")
    w, v = linalg.eigh(square, lower=False)
    bands = square[:, 0] / 9, square[:, 1] + 9, square[:, 2] / 9
    return [
        *(abs(q), abs(r), w, abs(v), linalg.cholesky(square), linalg.lu(x)),
        linalg.triangular_solve(square, x, transpose_a=True, conjugate_a=True),
        linalg.tridiagonal_solve(
            bands[0].at[:, 0].set(0), bands[1], bands[2].at[:, -1].set(0), x.mT
        ),
    ]


@pytest.mark.parametrize(
    ("platform", "dtype"),
    [("cpu", np.complex64), ("cuda", np.complex64), ("rocm", np.float32), ("tpu", np.float32)],
)
def test_linear_algebra_moves(platform, dtype):
    x = normal(*X.shape, dtype=dtype)
    assert_same(reimported(algebra, x, platforms=[platform])(x), jax.jit(algebra)(x), 32)


@pytest.mark.parametrize("algorithm", ["QR", "JACOBI", "POLAR"])
def test_each_gpu_svd_moves(algorithm):
    def decompose(x, algorithm=None):
        found = [linalg.svd(y, full_matrices=False, algorithm=algorithm) for y in (x, x.mT)]
        return [(s, u @ vt) for u, s, vt in found], linalg.svd(
            x, compute_uv=False, algorithm=algorithm
        )

    x, chosen = normal(*X.shape, dtype=np.complex64), linalg.SvdAlgorithm[algorithm]
    moved = reimported(lambda x: decompose(x, chosen), x, platforms=["cuda"])
    assert_same(moved(x), jax.jit(decompose)(x), 32)


def test_rarer_gpu_routines_move():
    def rare(x):
        square = x[0, :3]
        packed, taus = jnp.linalg.qr(x, "raw")
        return [
            linalg.tridiagonal(square, lower=False),
            linalg.cholesky_update(jnp.triu(square) + 5 * jnp.eye(3), x[1, 0]),
            jnp.tril(linalg.symmetric_product(x[1, :3, :2], square, alpha=2.0, beta=0.5)),
            linalg.ormqr(packed.mT, taus, x, transpose=True),
            linalg.qr(x, pivoting=True),
            linalg.eig(square),
            linalg.eig(square + 1j, compute_left_eigenvectors=False),
            linalg.tridiagonal_solve(*square, square, perturb_singular=True),
        ]

    assert_same(reimported(rare, X, platforms=["cuda"])(X), jax.jit(rare)(X), 32)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_random_bits_and_rankings_move(platform):
    def draw(x, key):
        bits = jax.random.bits(jax.random.fold_in(jax.random.wrap_key_data(key), 3), (3, 4))
        return bits, lax.approx_min_k(x, 2, 1), lax.top_k(x, 2), x.cumsum(1), jnp.fft.rfft(x)

    key = np.uint32([2**32 - 1, 7])
    assert_same(reimported(draw, X, key, platforms=[platform])(X, key), jax.jit(draw)(X, key))


def test_routines_take_constants():
    def function():
        return jnp.linalg.qr(X), jnp.linalg.svd(X, compute_uv=False)

    assert_same(reimported(function)(), function())


def test_a_failed_factorization_is_nan_as_in_jax():
    x = -np.eye(3, dtype=np.float32)
    assert_same(reimported(linalg.cholesky, x, platforms=["cuda"])(x), linalg.cholesky(x))


def test_an_algorithm_that_the_cpu_lacks_runs_in_full_precision():
    moved = reimported(
        lambda x: jnp.dot(x, x.T, precision="TF32_TF32_F32"), X[0], platforms=["cuda"]
    )
    assert_same(moved(X[0]), X[0] @ X[0].T)


def native(target, x, **attrs):
    return jax.ffi.ffi_call(target, jax.ShapeDtypeStruct(x.shape, x.dtype))(x, **attrs)


@pytest.mark.parametrize(
    ("platforms", "factor"),
    [(["tpu", "cuda", "cpu"], 2), (["tpu", "cuda"], 3), (["cuda", "rocm"], 3)],
)
def test_a_module_for_several_platforms_runs_the_first_part_that_can(platforms, factor):
    def step(_, x):
        return lax.platform_dependent(
            x, cpu=lambda x: 2 * x, tpu=lambda x: native("kernel", x), default=lambda x: 3 * x
        )

    function = reimported(lambda x: lax.fori_loop(0, 2, step, x), X, platforms=platforms)
    assert_same(function(X), X * factor**2)


def test_all_unknown_calls_are_named_at_load_and_can_get_rules():
    def function(x):
        return native("shift", native("scale", x, by=np.float32(3), mode="up"))

    with pytest.raises(errors.UnsupportedError) as caught:
        reimported(function, X, platforms=["tpu"])
    for part in ("custom_call.scale: 1 node", "custom_call.shift", "xlacallmodule_strict_checks"):
        assert part in str(caught.value)
    tf2jax.register_op("custom_call.scale")(lambda x, *, by, mode: x * {"up": by}[mode])
    tf2jax.register_op("custom_call.shift")(lambda x: x + 1)
    assert_same(reimported(function, X, platforms=["tpu"])(X), X * 3 + 1)


def test_a_composite_runs_its_decomposition_until_it_has_a_rule():
    double = lax.composite(lambda x, *, by: by * x, "my.scale")
    function = reimported(lambda x: double(x, by=2.0), X)
    assert_same(function(X), 2 * X)
    tf2jax.register_op("composite.my.scale")(lambda x, *, by: x + by)
    assert_same(function(X), X + 2)


def test_an_op_without_a_meaning_here_can_get_one():
    module = text_of("""func.func @main(%t: !stablehlo.token) -> (<2xf32>, !stablehlo.token) {
        %r:2 = "stablehlo.infeed"(%t) : (!stablehlo.token) -> (<2xf32>, !stablehlo.token)
        return %r#0, %r#1 : <2xf32>, !stablehlo.token }""")
    with pytest.raises(errors.UnsupportedError, match=r"stablehlo\.infeed: 1 node"):
        load_module(module, [], [np.float32])
    tf2jax.register_op("stablehlo.infeed")(
        lambda token, *, result_shape: (jnp.ones(result_shape), token)
    )
    assert_same(load_module(module, [], [np.float32])(), np.ones(2, np.float32))


def test_without_strict_checks_the_backend_gets_an_unknown_call():
    square = X[0].T @ X[0]
    want = linalg.cholesky(square)
    del RULES["custom_call.lapack_spotrf_ffi"]
    with pytest.raises(errors.UnsupportedError, match="lapack_spotrf_ffi"):
        reimported(linalg.cholesky, square)
    assert_same(reimported(linalg.cholesky, square, options=LAX)(square), want)


def test_a_python_callback_is_never_passed_on():
    with pytest.raises(errors.UnsupportedError, match="xla_ffi_python_cpu_callback"):
        reimported(lambda x: native("xla_ffi_python_cpu_callback", x), X, options=LAX)
