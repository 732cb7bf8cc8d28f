"""One sample for many elementwise ops, which costs one compilation in place of many."""

import collections
import dataclasses

import numpy as np

from tests.ops.sample import sample


def together(names, *inputs, **options):
    """Each of the ops (names with spaces between) on its own copy of `inputs`.

    The position in a failure's message is that of the op, among those that take the dtype.
    """
    return _joined([sample(op, *inputs, **options) for op in names.split()])


def _joined(parts):
    def function(*tensors):
        feed = iter(tensors)
        return [part.function(*(next(feed) for _ in part.args)) for part in parts]

    def retyped(nodes):
        alike = collections.defaultdict(list)
        for part in parts:
            for changes, other in part.retyped(nodes).items():
                alike[changes].append(other)
        return {changes: _joined(others) for changes, others in alike.items()}

    ops, args = (sum((getattr(part, name) for part in parts), ()) for name in ("ops", "args"))
    return dataclasses.replace(parts[0], ops=ops, function=function, args=args, retyped=retyped)


def pairs(*values, dtype=np.float32):
    """Two vectors that hold every pair of these values."""
    return [x.ravel() for x in np.meshgrid(*[np.array(values, dtype)] * 2)]
