"""The passes over typed graphs, one to a file. Importing this package registers them all.

A pass has the name of its file, and its `Stage` says when it runs. A `graph_pass` rewrites a whole
function. Most passes map one node to the tensors that replace its outputs:

    @node_pass(Stage.REWRITE, "Neg")
    def double_negations(graph: Rewriter, node: Node) -> Replacement:
        inner = graph.producer(node.inputs[0], "Neg")
        return inner.inputs[0] if inner else None

`Rewriter` answers questions on types and producers, and adds nodes. A new node takes the origin of
the one that it replaces, so errors and random streams stay the same.

Test a pass in `tests/with_tf/passes/test_optimizations.py`. There `after(name, function, *inputs)`
verifies the graph, compares its numbers with TensorFlow's and returns it printed, and `ops_in`
lists the ops in that text. `tf2jax inspect --graph` prints the result of all passes.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
