"""Making complex numbers and taking them apart."""

from __future__ import annotations

import jax.numpy as jnp
from jax import lax

from tf2jax._eval.registry import elementwise
from tf2jax._ops.math.common import with_tangents

elementwise(
    Complex=lambda real, imag: lax.complex(*jnp.broadcast_arrays(real, imag)),
    Real=jnp.real,
    Imag=jnp.imag,
    Conj=jnp.conj,
    Angle=with_tangents(jnp.angle, lambda t, _, z: jnp.imag(t * (1 / z))),
    ComplexAbs=with_tangents(lax.abs, lambda t, _, z: jnp.real(t * jnp.conj(lax.sign(z)))),
)
