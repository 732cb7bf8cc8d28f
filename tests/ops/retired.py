"""Samples of ops that old graphs hold, and that TensorFlow no longer builds or runs."""

import dataclasses

import tensorflow as tf


def retired(old, reference):
    """The sample `old`, to be compared with `reference`, a function of its array arguments."""

    def function(*tensors):
        # A graph takes on the version of an older one that it imports.
        tf.graph_util.import_graph_def(tf.compat.v1.GraphDef(versions={"producer": 1}))
        return old.function(*tensors)

    def retyped(nodes):
        changed = old.retyped(nodes)
        return {changes: retired(other, reference) for changes, other in changed.items()}

    return dataclasses.replace(old, function=function, reference=reference, retyped=retyped)
