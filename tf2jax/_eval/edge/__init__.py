"""Where a function meets JAX: 64-bit types, and errors from compiled code."""
