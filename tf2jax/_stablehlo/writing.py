"""A module that JAX exported, in a form that older releases of TensorFlow run."""

from __future__ import annotations

import re
from typing import Any

from jax.extend import mlir
from jax.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir

from tf2jax.errors import UnsupportedError

# The oldest TensorFlow that is to run a module, and the newest versions that it reads.
TENSORFLOW, STABLEHLO, CALLING_CONVENTION = "2.18", "1.7.0", 9
# XLA itself implements these. Any other target is a kernel of jaxlib's, or of the user's.
_IN_XLA = re.compile(r"shape_assertion|Sharding|ApproxTopK|(mhlo|stablehlo)\.\w+")


def _targets(module: Any) -> set[str]:
    found = set()

    def note(operation: Any) -> Any:
        if operation.name == "stablehlo.custom_call":
            found.add(operation.attributes["call_target_name"].value)
        return ir.WalkResult.ADVANCE

    module.operation.walk(note)
    return found


def for_tensorflow(data: bytes) -> bytes:
    with make_ir_context() as context:
        context.enable_multithreading(False)
        module = mlir.deserialize_portable_artifact(data, context)
        if foreign := sorted(name for name in _targets(module) if not _IN_XLA.fullmatch(name)):
            raise UnsupportedError(
                f"The function calls the kernels {foreign}, which TensorFlow does not have. Most of"
                " `jnp.linalg` does; compute such a result beforehand, and pass it in params."
            )
        try:
            return mlir.serialize_portable_artifact(module, STABLEHLO)
        except (RuntimeError, ValueError) as error:
            raise UnsupportedError(
                f"The function needs more than StableHLO {STABLEHLO}, which TensorFlow {TENSORFLOW}"
                f" reads: perhaps a sharding constraint, or a new op or dtype. {str(error)[:500]}"
            ) from None
