"""Each layer imports only from those before it."""

import ast
from pathlib import Path

import pytest

import tf2jax

PACKAGE = Path(tf2jax.__file__).parent
LAYERS = [
    *("_version", "errors", "_optional", "_limits", "_config", "_formats", "_graph", "_runtime"),
    *("_stablehlo", "_trees", "trees", "_ops", "_passes"),
    *("_api", "_load", "_save", "nnx", "_convert", "experimental", "_check", "test_util"),
    *("_demo", "_cli", "__main__"),
]
MODULES = sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"})
# The only places that may import each of these.
CONFINED = {
    "tensorflow": ["_convert/", "_check/tensorflow/"],
    "tensorflow.python": ["_convert/tf_internals.py"],
    "tree": ["_convert/"],
    "jax._src": ["_runtime/jax_internals.py"],
    "jaxlib": ["_stablehlo/"],
    "jax.extend.mlir": ["_stablehlo/", "_runtime/jax_internals.py"],
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def faults(path):
    place = path.relative_to(PACKAGE)
    rank = LAYERS.index(place.parts[0].removesuffix(".py"))
    for name in imports(path):
        parts = [*name.split("."), ""]
        if parts[0] == "tf2jax" and parts[1] in LAYERS[rank + 1 :]:
            yield name
        if parts[0] == "jax" and rank <= LAYERS.index("_graph"):
            yield name
        for prefix, places in CONFINED.items():
            if f"{name}.".startswith(f"{prefix}.") and not place.as_posix().startswith(
                tuple(places)
            ):
                yield name


@pytest.mark.parametrize("layer", sorted({path.relative_to(PACKAGE).parts[0] for path in MODULES}))
def test_imports(layer):
    paths = [path for path in MODULES if path.relative_to(PACKAGE).parts[0] == layer]
    assert [f"{path.name}: {name}" for path in paths for name in faults(path)] == []
