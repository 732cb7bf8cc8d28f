"""The update of each optimiser, with its operations in TensorFlow's order."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax import lax

from tf2jax._eval.registry import Array
from tf2jax._ops.updates.optimizer_ops import Updated, optimizer
from tf2jax._values.checks import require


@optimizer("GradientDescent", variables=1, has_sparse_form=False)
def gradient_descent(var: Array, lr: Array, grad: Array) -> Updated:
    return (var - grad * lr,)


@optimizer("Momentum", variables=2)
def momentum(
    var: Array, accum: Array, lr: Array, grad: Array, momentum: Array, *, use_nesterov: bool
) -> Updated:
    accum = accum * momentum + grad
    return var - (grad * lr + accum * momentum * lr if use_nesterov else accum * lr), accum


@optimizer("KerasMomentum", variables=2, has_reference_form=False)
def keras_momentum(
    var: Array, accum: Array, lr: Array, grad: Array, momentum: Array, *, use_nesterov: bool
) -> Updated:
    accum = accum * momentum - grad * lr
    return var + (accum * momentum - grad * lr if use_nesterov else accum), accum


def _averaged(average: Array, value: Array, decay: Array) -> Array:
    return average + (value - average) * (1 - decay)


@optimizer("Adam", variables=3, has_sparse_form=False)
def adam(
    var: Array, m: Array, v: Array, beta1_power: Array, beta2_power: Array, lr: Array,
    beta1: Array, beta2: Array, epsilon: Array, grad: Array, *, use_nesterov: bool,
) -> Updated:  # fmt: skip
    rate = lr * jnp.sqrt(1 - beta2_power) / (1 - beta1_power)
    m, v = _averaged(m, grad, beta1), _averaged(v, grad * grad, beta2)
    direction = grad * (1 - beta1) + beta1 * m if use_nesterov else m
    return var - direction * rate / (jnp.sqrt(v) + epsilon), m, v


@optimizer("AdamWithAmsgrad", variables=4, has_sparse_form=False, has_reference_form=False)
def amsgrad(
    var: Array, m: Array, v: Array, vhat: Array, beta1_power: Array, beta2_power: Array,
    lr: Array, beta1: Array, beta2: Array, epsilon: Array, grad: Array,
) -> Updated:  # fmt: skip
    rate = lr * jnp.sqrt(1 - beta2_power) / (1 - beta1_power)
    m, v = _averaged(m, grad, beta1), _averaged(v, grad * grad, beta2)
    vhat = jnp.maximum(vhat, v)
    return var - m * rate / (jnp.sqrt(vhat) + epsilon), m, v, vhat


@optimizer("AdaMax", variables=3, has_sparse_form=False)
def adamax(
    var: Array, m: Array, v: Array, beta1_power: Array, lr: Array, beta1: Array, beta2: Array,
    epsilon: Array, grad: Array,
) -> Updated:  # fmt: skip
    m, v = _averaged(m, grad, beta1), jnp.maximum(beta2 * v, jnp.abs(grad))
    return var - lr / (1 - beta1_power) * (m / (v + epsilon)), m, v


@optimizer("RMSProp", variables=3)
def rms_prop(
    var: Array, ms: Array, mom: Array, lr: Array, rho: Array, momentum: Array, epsilon: Array,
    grad: Array,
) -> Updated:  # fmt: skip
    ms = _averaged(ms, grad * grad, rho)
    mom = mom * momentum + grad * lr / jnp.sqrt(ms + epsilon)
    return var - mom, ms, mom


@optimizer("CenteredRMSProp", variables=4)
def centered_rms_prop(
    var: Array, mg: Array, ms: Array, mom: Array, lr: Array, rho: Array, momentum: Array,
    epsilon: Array, grad: Array,
) -> Updated:  # fmt: skip
    mg, ms = _averaged(mg, grad, rho), _averaged(ms, grad * grad, rho)
    mom = mom * momentum + grad * lr / jnp.sqrt(ms - mg * mg + epsilon)
    return var - mom, mg, ms, mom


@optimizer("Adadelta", variables=3)
def adadelta(
    var: Array, accum: Array, accum_update: Array, lr: Array, rho: Array, epsilon: Array,
    grad: Array,
) -> Updated:  # fmt: skip
    accum = accum * rho + grad * grad * (1 - rho)
    update = jnp.sqrt(accum_update + epsilon) * lax.rsqrt(accum + epsilon) * grad
    return var - update * lr, accum, accum_update * rho + update * update * (1 - rho)


@optimizer("Adagrad", variables=2)
def adagrad(var: Array, accum: Array, lr: Array, grad: Array, *, update_slots: bool) -> Updated:
    accum = accum + grad * grad if update_slots else accum
    return var - grad * lr * lax.rsqrt(accum), accum


@optimizer("AdagradV2", variables=2)
def adagrad_v2(
    var: Array, accum: Array, lr: Array, epsilon: Array, grad: Array, *, update_slots: bool
) -> Updated:
    accum = accum + grad * grad if update_slots else accum
    return var - grad * lr / (jnp.sqrt(accum) + epsilon), accum


def _shrunk(x: Array, l1: Array, scale: Array) -> Array:
    """`x` moved towards zero by `l1 * scale`, if `l1` is positive."""
    return jnp.where(l1 > 0, jnp.sign(x) * jnp.maximum(jnp.abs(x) - l1 * scale, 0), x)


@optimizer("AdagradDA", variables=3)
def adagrad_dual_averaging(
    var: Array, total: Array, squares: Array, grad: Array, lr: Array, l1: Array, l2: Array,
    global_step: Array,
) -> Updated:  # fmt: skip
    total, squares, steps = total + grad, squares + grad * grad, global_step.astype(var.dtype)
    return -lr * _shrunk(total, l1, steps) / (l2 * (steps * lr) + jnp.sqrt(squares)), total, squares


@optimizer("ProximalGradientDescent", variables=1)
def proximal_gradient_descent(var: Array, lr: Array, l1: Array, l2: Array, grad: Array) -> Updated:
    return (_shrunk(var - grad * lr, l1, lr) / (1 + l2 * lr),)


def _check_penalties(is_sparse: bool, *, lr: Array, l1: Array, l2: Array) -> None:
    require((lr > 0) & (l1 >= 0) & (l2 >= 0), "Needs lr > 0, l1 >= 0 and l2 >= 0.")


@optimizer("ProximalAdagrad", variables=2, check=_check_penalties)
def proximal_adagrad(
    var: Array, accum: Array, lr: Array, l1: Array, l2: Array, grad: Array
) -> Updated:
    accum = accum + grad * grad
    return *proximal_gradient_descent(var, lr * lax.rsqrt(accum), l1, l2, grad), accum


def _check_ftrl(
    is_sparse: bool, *, lr: Array, l1: Array, l2: Array, l2_shrinkage: Any = 0, lr_power: Array,
    multiply_linear_by_lr: bool,
) -> None:  # fmt: skip
    # TensorFlow's dense kernel takes any values.
    if is_sparse:
        require(lr >= 0 if multiply_linear_by_lr else lr > 0, "The learning rate must be positive.")
        require((l1 >= 0) & (l2 >= 0) & (l2_shrinkage >= 0), "A penalty is negative.")
        require(lr_power <= 0, "lr_power must not be positive.")


@optimizer("FtrlV2", variables=3, check=_check_ftrl)
def ftrl_v2(
    var: Array, accum: Array, linear: Array, grad: Array, lr: Array, l1: Array, l2: Array,
    l2_shrinkage: Array | None, lr_power: Array, *, multiply_linear_by_lr: bool, is_sparse: bool,
) -> Updated:  # fmt: skip
    new_accum = accum + grad * grad
    old, new = (jnp.where(lr_power == -0.5, jnp.sqrt(x), x**-lr_power) for x in (accum, new_accum))
    if l2_shrinkage is not None:
        grad = grad + 2 * l2_shrinkage * var
    if multiply_linear_by_lr:
        linear = linear + (grad * lr - (new - old) * var)
        l1, quadratic = l1 * lr, new + 2 * l2 * lr
    else:
        linear = linear + (grad - (new - old) / lr * var)
        quadratic = new / lr + 2 * l2
    if is_sparse:
        # Unlike the dense kernel, this one makes NaN of 0 / 0.
        return (jnp.clip(linear, -l1, l1) - linear) / quadratic, new_accum, linear
    var = jnp.where(jnp.abs(linear) > l1, (l1 * jnp.sign(linear) - linear) / quadratic, 0)
    return var, new_accum, linear


@optimizer("Ftrl", variables=3, check=_check_ftrl)
def ftrl(
    var: Array, accum: Array, linear: Array, grad: Array, lr: Array, l1: Array, l2: Array,
    lr_power: Array, *, multiply_linear_by_lr: bool, is_sparse: bool,
) -> Updated:  # fmt: skip
    inputs = var, accum, linear, grad, lr, l1, l2, None, lr_power
    return ftrl_v2(*inputs, multiply_linear_by_lr=multiply_linear_by_lr, is_sparse=is_sparse)


@optimizer("AddSign", variables=2, has_sparse_form=False)
def add_sign(
    var: Array, m: Array, lr: Array, alpha: Array, sign_decay: Array, beta: Array, grad: Array
) -> Updated:
    m = m * beta + grad * (1 - beta)
    return var - lr * (alpha + sign_decay * jnp.sign(grad) * jnp.sign(m)) * grad, m


@optimizer("PowerSign", variables=2, has_sparse_form=False)
def power_sign(
    var: Array, m: Array, lr: Array, logbase: Array, sign_decay: Array, beta: Array, grad: Array
) -> Updated:
    m = m * beta + grad * (1 - beta)
    return var - lr * jnp.exp(logbase * sign_decay * jnp.sign(grad) * jnp.sign(m)) * grad, m
