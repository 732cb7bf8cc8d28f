"""`save_function`: a JAX function as a SavedModel.

The function and its VJP are exported as two StableHLO modules, with TensorFlow's functions around
them as `jax2tf` would write them. `checkify` turns the checks into one more result, which `Assert`s
read. A host stage is written back from our nodes, by TensorFlow's op definitions.
"""
