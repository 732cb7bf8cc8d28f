"""One op as a JAX function that goes through the passes, without TensorFlow."""

import numpy as np

from tf2jax._eval.context import Context
from tf2jax._eval.edge import boundary
from tf2jax._eval.interpreter import Interpreter
from tf2jax._graph.ir import Function, Node, Tensor
from tf2jax._passes.pipeline import prepare


def one_op(op, **attrs):
    attrs = {name: x.encode() if isinstance(x, str) else x for name, x in attrs.items()}

    def run(*arrays):
        args = tuple(Tensor(f"x{position}") for position in range(len(arrays)))
        node = Node("y", op, args, attrs=attrs, dtypes=(np.dtype(np.float32),))
        function, interpreter = (
            Function(op, args, (node,), (node.output,)),
            Interpreter(prepare),
        )
        return interpreter.run_whole(Context(interpreter), function, arrays)[0]

    return lambda *arrays: boundary.call(run, *arrays, needs_x64=False)
