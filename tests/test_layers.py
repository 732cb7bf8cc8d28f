"""The rules of docs/architecture.md that hold for the whole package."""

import ast
import graphlib
from pathlib import Path

import pytest

import tf2jax
from tf2jax._formats import op_defs

PACKAGE = Path(tf2jax.__file__).parent
LAYERS = [
    *(
        "_version",
        "errors",
        "_optional",
        "_limits",
        "_pickles",
        "_config",
        "_formats",
        "_graph",
        "_values",
    ),
    *("_eval", "_stablehlo", "_trees", "trees", "_ops", "_passes", "_api", "_sources", "_save"),
    *("nnx", "experimental", "_check", "test_util", "_port", "_demo", "_cli", "__main__"),
]
ENGINE = ("_graph", "_values", "_eval", "_api")
# The only places that may import each of these.
CONFINED = {
    "tensorflow": ["_sources.live.", "_check.tensorflow."],
    "tensorflow.python": ["_sources.live.tf_internals"],
    "tree": ["_sources.live."],
    "jax._src": ["_eval.jax_internals"],
    "jaxlib": ["_stablehlo."],
    "jax.extend.mlir": ["_stablehlo.", "_eval.jax_internals"],
}
TREES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): ast.parse(path.read_text())
    for path in sorted(PACKAGE.rglob("*.py"))
    if path != PACKAGE / "__init__.py"
}


def strings_in(module):
    constants = (node for node in ast.walk(TREES[module]) if isinstance(node, ast.Constant))
    return [node.value for node in constants if isinstance(node.value, str)]


def imports(module):
    """Also those inside functions, those for type checkers, and those of `import_module`."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
    yield from (
        text for text in strings_in(module) if text.removeprefix("tf2jax.") in TREES.keys() - {text}
    )


def faults(module):
    rank = LAYERS.index(module.split(".")[0])
    for name in imports(module):
        parts = [*name.split("."), ""]
        if parts[0] == "tf2jax" and parts[1] in LAYERS[rank + 1 :]:
            yield name
        if parts[0] == "jax" and rank <= LAYERS.index("_graph"):
            yield name
        for prefix, places in CONFINED.items():
            if f"{name}.".startswith(f"{prefix}.") and not module.startswith(tuple(places)):
                yield name


@pytest.mark.parametrize("layer", sorted({module.split(".")[0] for module in TREES}))
def test_each_layer_imports_only_from_those_before_it(layer):
    modules = [module for module in TREES if module.split(".")[0] == layer]
    assert [f"{module}: {name}" for module in modules for name in faults(module)] == []


def test_no_file_is_in_an_import_circle():
    def imported(module):
        for name in imports(module):
            if name.startswith("tf2jax."):
                name = name.removeprefix("tf2jax.")
                owner = name.rpartition(".")[0]
                found = (name, f"{name}.__init__", owner, f"{owner}.__init__")
                yield next((x for x in found if x in TREES), "")

    graph = {module: set(imported(module)) - {module} for module in TREES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(TREES)


def test_the_engine_names_no_op():
    def named(module):
        # Prose has words in lower case; a list of ops has none.
        lists = (text.split() for text in strings_in(module))
        words = (w for words in lists if all(w[:1].isupper() for w in words) for w in words)
        return [word for word in words if op_defs.op_def(word) is not None]

    found = {module: named(module) for module in TREES if module.startswith(ENGINE)}
    assert {module: ops for module, ops in found.items() if ops} == {}


def test_one_context_variable_is_left_and_the_recursion_limit_is_left_alone():
    used = [
        node.attr for tree in TREES.values() for node in ast.walk(tree) if hasattr(node, "attr")
    ]
    assert used.count("ContextVar") == 1 and "setrecursionlimit" not in used
