"""Derivatives other than those that JAX would work out.

`jax.custom_vjp` forbids forward mode. A stored gradient is therefore a `custom_jvp` whose tangent
is a primitive of ours, which evaluates as the function's own derivative and transposes to the
stored one.
"""
