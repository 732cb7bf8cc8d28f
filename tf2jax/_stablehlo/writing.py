"""A module that JAX exported, in a form that older releases of TensorFlow run."""

from __future__ import annotations

import re
from typing import Any

from jax.extend import mlir
from jax.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import stablehlo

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


def _target(operation: Any) -> str | None:
    is_call = operation.name == "stablehlo.custom_call"
    return operation.attributes["call_target_name"].value if is_call else None


def _replace(operation: Any, name: str, operands: list[Any], **attributes: Any) -> None:
    with ir.InsertionPoint(operation), operation.location:
        types = [x.type for x in operation.results]
        other = ir.Operation.create(name, types, operands, attributes)
    for old, new in zip(operation.results, other.results, strict=True):
        old.replace_all_uses_with(new)
    operation.erase()


def _fill_with_zeros(operation: Any) -> None:
    element = ir.RankedTensorType(operation.results[0].type).element_type
    with ir.InsertionPoint(operation), operation.location:
        false = stablehlo.constant(ir.Attribute.parse("dense<false> : tensor<i1>"))
        zero = stablehlo.convert(ir.RankedTensorType.get([], element), false)
    no_axes = ir.DenseI64ArrayAttr.get([])
    _replace(operation, "stablehlo.broadcast_in_dim", [zero], broadcast_dimensions=no_axes)


def _simplify(operation: Any) -> None:
    if "result_accuracy" in operation.attributes:  # A wish that older releases cannot read.
        del operation.attributes["result_accuracy"]
    if operation.name == "stablehlo.composite":
        # They fix the open sizes in a function that is called, but not in a decomposition.
        callee = operation.attributes["decomposition"]
        _replace(operation, "func.call", [*operation.operands], callee=callee)
    elif _target(operation) == "AllocateBuffer":  # Uninitialised memory, as for a scan on a GPU.
        _fill_with_zeros(operation)


def for_tensorflow(data: bytes) -> bytes:
    with make_ir_context() as context:
        context.enable_multithreading(False)
        module = mlir.deserialize_portable_artifact(data, context)
        for operation in _operations(module):
            _simplify(operation)
        targets = set(filter(None, map(_target, _operations(module))))
        if foreign := sorted(name for name in targets if not _IN_XLA.fullmatch(name)):
            raise UnsupportedError(
                f"The function calls the kernels {foreign}, which TensorFlow does not have. Most of"
                " `jnp.linalg` does; compute such a result beforehand, and pass it in params."
            )
        # Locations hold the paths of the user's source files.
        passmanager.PassManager.parse("builtin.module(strip-debuginfo)").run(module.operation)
        try:
            return mlir.serialize_portable_artifact(module, STABLEHLO)
        except (RuntimeError, ValueError) as error:
            raise UnsupportedError(
                f"The function needs more than StableHLO {STABLEHLO}, which TensorFlow {TENSORFLOW}"
                f" reads: perhaps a sharding constraint, or a new op or dtype. {str(error)[:500]}"
            ) from None
