"""Derivatives other than those that JAX would work out."""
