"""One family of layers to a file. The search imports each file that it finds here.

A pattern is given each node with one of its ops, and yields what it could be, the best match first:

    @pattern("LRN")
    def local_response_norm(graph: Graph, node: Node) -> Matches:
        y, scale = applied(graph, "Mul", node.output, axes=[3])
        yield Match("local_response_norm", node.inputs[0], y, {"scale": scale}, dict(node.attrs))

The search takes the first match whose nodes read no other data, leak no other result, and cut no
earlier layer in two, so a pattern need not check these. A pattern of a later `Stage` may be made of
earlier layers. The tools are in the parent package: `graph.py` finds producers, readers and
weights, `arithmetic.py` finds factors and polynomials, and `spellings.py` and `modules.py` give one
op for each operation, in graphs and in StableHLO.

Test a pattern in `tests/with_tf/layers/test_patterns.py`. There `only(function, *inputs)` returns
the one layer of a TensorFlow function, `found` all of them, and `kinds` their kinds. These check
that renaming the nodes changes nothing, and compare each layer with the function of its kind in
`reference.py`. For a new kind, pass `reference=function`. It is called as
`function(config, weights, x=x)`, without the weights that the match gave as None.
"""
