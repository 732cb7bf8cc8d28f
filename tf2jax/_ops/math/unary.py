"""Elementary functions of one tensor, and the ops that compute their gradients."""

from __future__ import annotations

import jax.numpy as jnp
from jax import lax

from tf2jax._eval.registry import RULES, Array, elementwise, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.math.common import (
    Function,
    is_complex,
    is_integer,
    rounding_once,
    with_slopes,
    with_tangents,
)
from tf2jax._ops.math.strong_zero import scale_unless_zero
from tf2jax.errors import UnsupportedError


def _with_pole(function: Function, slope: Function) -> Function:
    """A function whose gradient is zero, not NaN, at a pole that the loss does not use."""
    return with_tangents(function, lambda t, y, x: scale_unless_zero(t, slope(y)))


reciprocal = _with_pole(lambda x: lax.div(jnp.ones_like(x), x), lambda y: -y * y)


def _with_branch_cut(function: Function) -> Function:
    """The sign of a zero imaginary part says on which side of the cut it lies. XLA ignores it."""

    def mirrored(z: Array) -> Array:
        is_below = jnp.signbit(z.imag)
        result = function(jnp.where(is_below, jnp.conj(z), z))
        return jnp.where(is_below, jnp.conj(result), result)

    return lambda x: (mirrored if is_complex(x) else rounding_once(function))(x)


def _inverse_sine(function: Function, sign: int) -> Function:
    """On the cut, TensorFlow's slope is the same for either sign of zero."""

    def slope(_: Array, z: Array) -> Array:
        return sign * jnp.conj(lax.rsqrt(1 - jnp.square(jnp.conj(z))))

    value = _with_branch_cut(function)
    of_complex = with_slopes(value, slope)
    return lambda x: (of_complex if is_complex(x) else value)(x)


def _rsqrt(x: Array) -> Array:
    if is_complex(x):
        # Here it is TensorFlow that ignores the sign of a zero imaginary part.
        x = lax.complex(x.real, jnp.where(x.imag == 0, 0, x.imag))
    return lax.rsqrt(x)


def round_half_to_even(x: Array) -> Array:
    return x if is_integer(x) else lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN)


elementwise(
    Abs=with_slopes(jnp.abs, lambda y, x: lax.sign(x)),
    Neg=lax.neg,
    Sign=lax.sign,
    Inv=reciprocal,
    Reciprocal=reciprocal,
    Sqrt=_with_pole(lax.sqrt, lambda y: 0.5 / y),
    Rsqrt=_with_pole(_rsqrt, lambda y: -0.5 * y * y * y),
    Exp=lax.exp,
    Expm1=with_slopes(lax.expm1, lambda y, x: lax.exp(x)),
    Log=lax.log,
    Log1p=lax.log1p,
    Sigmoid=rounding_once(lax.logistic),
    Sin=lax.sin,
    Cos=lax.cos,
    Tan=lax.tan,
    Asin=_inverse_sine(lax.asin, 1),
    Acos=_inverse_sine(lax.acos, -1),
    Atan=lax.atan,
    Sinh=lax.sinh,
    Cosh=lax.cosh,
    Tanh=lax.tanh,
    Asinh=rounding_once(with_slopes(lax.asinh, lambda y, x: 1 / lax.cosh(y))),
    Acosh=_with_branch_cut(with_slopes(lax.acosh, lambda y, x: 1 / lax.sinh(y))),
    Atanh=_with_branch_cut(lax.atanh),
    Floor=lax.floor,
    Ceil=lax.ceil,
    Rint=round_half_to_even,
    Round=round_half_to_even,
    IsFinite=jnp.isfinite,
    IsInf=jnp.isinf,
    IsNan=jnp.isnan,
)
elementwise(Square=lambda x: x * x)


def _gradient_op(chain: Function, conjugates: bool = True) -> Function:
    """The op that turns a function's result and its gradient into the argument's gradient."""

    def rule(y: Array, dy: Array) -> Array:
        expect(y.shape == dy.shape, f"The shapes {y.shape} and {dy.shape} must be equal.")
        return chain(jnp.conj(y) if conjugates else y, dy)

    return rule


_through_sigmoid = with_slopes(
    lambda y, dy: dy * y * (1 - y), lambda _, y, dy: dy - 2 * dy * y, lambda _, y, dy: y * (1 - y)
)
_reciprocal_grad = _gradient_op(lambda y, dy: scale_unless_zero(dy, -y * y))

elementwise(
    {"broadcasts": False},
    InvGrad=_reciprocal_grad,
    ReciprocalGrad=_reciprocal_grad,
    SqrtGrad=_gradient_op(lambda y, dy: scale_unless_zero(dy, 0.5 / y)),
    RsqrtGrad=_gradient_op(lambda y, dy: scale_unless_zero(scale_unless_zero(dy, y), -0.5 * y * y)),
    SigmoidGrad=_gradient_op(_through_sigmoid, conjugates=False),
    TanhGrad=_gradient_op(lambda y, dy: dy * (1 - y * y), conjugates=False),
)


@op("_UnaryOpsComposition")
def unary_ops_composition(x: Array, *, op_names: tuple[str, ...]) -> Array:
    for name in op_names:
        if name not in RULES:
            raise UnsupportedError(f"The fused op {name} is not supported.")
        x = RULES[name].function(x)
    return x
