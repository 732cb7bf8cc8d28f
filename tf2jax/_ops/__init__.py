"""The rules, one module per family of ops. Importing this package registers them all."""

import importlib
import pkgutil

_names = [module.name for module in pkgutil.walk_packages(__path__, f"{__name__}.")]
# Kernels for the host, and handlers for padded tensors, are added to the records of other rules.
_additions = (f"{__name__}.in_numpy", f"{__name__}.padded")
for _name in sorted(_names, key=lambda name: name.startswith(_additions)):
    importlib.import_module(_name)
