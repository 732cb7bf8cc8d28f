"""The rules, one module per family of ops. Importing this package registers them all."""

import importlib
import pkgutil

_names = [module.name for module in pkgutil.walk_packages(__path__, f"{__name__}.")]
# The handlers for padded tensors are added to the records of the other rules.
for _name in sorted(_names, key=lambda name: name.startswith(f"{__name__}.padded")):
    importlib.import_module(_name)
