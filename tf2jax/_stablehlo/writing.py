"""A module that JAX exported, in a form that older releases of TensorFlow run."""

from __future__ import annotations

import re
from typing import Any

from jax.extend import mlir
from jax.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir, passmanager

from tf2jax.errors import UnsupportedError

# The oldest TensorFlow that is to run a module, and the newest versions that it reads.
TENSORFLOW, STABLEHLO, CALLING_CONVENTION = "2.18", "1.7.0", 9
# XLA itself implements these. Any other target is a kernel of jaxlib's, or of the user's.
_IN_XLA = re.compile(r"shape_assertion|Sharding|ApproxTopK|(mhlo|stablehlo)\.\w+")


def _operations(module: Any) -> list[Any]:
    found = []

    def note(operation: Any) -> Any:
        found.append(operation)
        return ir.WalkResult.ADVANCE

    module.operation.walk(note)
    return found


def _simplify(operation: Any) -> None:
    if "result_accuracy" in operation.attributes:  # A wish that older releases cannot read.
        del operation.attributes["result_accuracy"]
    if operation.name == "stablehlo.composite":
        # They fix the open sizes in a function that is called, but not in a decomposition.
        with ir.InsertionPoint(operation), operation.location:
            types, callee = (
                [x.type for x in operation.results],
                operation.attributes["decomposition"],
            )
            call = ir.Operation.create(
                "func.call", types, [*operation.operands], {"callee": callee}
            )
        for old, new in zip(operation.results, call.results, strict=True):
            old.replace_all_uses_with(new)
        operation.erase()


def for_tensorflow(data: bytes) -> bytes:
    with make_ir_context() as context:
        context.enable_multithreading(False)
        module = mlir.deserialize_portable_artifact(data, context)
        operations = _operations(module)
        calls = (x for x in operations if x.name == "stablehlo.custom_call")
        targets = {call.attributes["call_target_name"].value for call in calls}
        if foreign := sorted(name for name in targets if not _IN_XLA.fullmatch(name)):
            raise UnsupportedError(
                f"The function calls the kernels {foreign}, which TensorFlow does not have. Most of"
                " `jnp.linalg` does; compute such a result beforehand, and pass it in params."
            )
        for operation in operations:
            _simplify(operation)
        # Locations hold the paths of the user's source files.
        passmanager.PassManager.parse("builtin.module(strip-debuginfo)").run(module.operation)
        try:
            return mlir.serialize_portable_artifact(module, STABLEHLO)
        except (RuntimeError, ValueError) as error:
            raise UnsupportedError(
                f"The function needs more than StableHLO {STABLEHLO}, which TensorFlow {TENSORFLOW}"
                f" reads: perhaps a sharding constraint, or a new op or dtype. {str(error)[:500]}"
            ) from None
