"""The rules of StableHLO's ops. They share a table with TensorFlow's, under names with a dot."""

import importlib
import pkgutil

from tf2jax._eval.registry import RULES

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)

# Unlike a user's rule, each of these accounts for every attribute that it may meet.
BUILT_IN = frozenset(rule for name, rule in RULES.items() if "." in name)
