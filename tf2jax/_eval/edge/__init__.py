"""Where a function meets JAX: 64-bit types, and errors from compiled code.

Under a transformation, the whole graph is traced to a jaxpr, with x64 on if it has a 64-bit type,
and the equations are then applied again outside. On the way, `x64.py` wraps those that need 64
bits, `intervals.py` drops checks that cannot fail, `status.py` adds up the others, and `raising.py`
raises if one of them failed.
"""
