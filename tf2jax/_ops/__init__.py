"""The rules, one module per family of ops. Importing this package registers them all.

A rule is a function and its op's traits, recorded by `op` from `_eval/registry.py`:

    @op("Softsign", elementwise=True)
    def softsign(x: Array) -> Array:
        return x / (1 + jnp.abs(x))

Inputs come by position and attributes by keyword. An input's annotation says how it arrives:
`Array` as a JAX array, `Static` as NumPy at trace time, and `Value` as it is. A first parameter
`ctx` gives state and randomness.

Raise for an attribute value that the rule does not handle. `expect` (`arrays/arguments.py`) refuses
shapes as TensorFlow does, and `require` (`_values/checks.py`) refuses values. An op that is
`elementwise`, `moves_data` or `is_heavy` leaves shapes to JAX. Any other exception is a bug, and
keeps its type.

Other code asks the traits what an op does. `elementwise` and `reduces` let it take padded tensors,
`moves_data` lets it take strings, and `on_host`, `is_heavy` and `has_effect` place it in a stage.

Each rule needs a sample in `tests/ops/samples`, such as `sample("Softsign", normal(2, 3))`. A
sample's arrays are traced, so write a `Static` input as a Python value or as `const(array)`.
"""

import importlib
import pkgutil

_names = [module.name for module in pkgutil.walk_packages(__path__, f"{__name__}.")]
# Kernels for the host, and handlers for padded tensors, are added to the records of other rules.
_additions = (f"{__name__}.in_numpy", f"{__name__}.padded")
for _name in sorted(_names, key=lambda name: name.startswith(_additions)):
    importlib.import_module(_name)
