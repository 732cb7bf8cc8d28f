"""A program that reads StableHLO modules, so that a crash of the reader ends only this process.

It gets a line with a size and a time limit, then that many bytes, and answers with a line: an
empty one, or the reason for which the module is refused. It imports neither tf2jax nor JAX, which
would take several times as long.
"""

import contextlib
import faulthandler
import importlib
import sys
from typing import Any

from jaxlib import _jax
from jaxlib.mlir import ir
from jaxlib.mlir._mlir_libs import _jax_mlir_ext

_IDLE_SECONDS = 30
_SPARE_MEMORY = 2**31


def _cap_memory(size: int) -> None:
    with contextlib.suppress(ImportError, ValueError):
        resource = importlib.import_module("resource")
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        resource.setrlimit(resource.RLIMIT_DATA, (_SPARE_MEMORY + 8 * size, hard))


def _context() -> ir.Context:
    """With the dialects that JAX's own has."""
    context, registry = ir.Context(), ir.DialectRegistry()
    context.enable_multithreading(False)
    _jax_mlir_ext.register_dialects(registry)
    context.append_dialect_registry(registry)
    context.load_all_available_dialects()
    for name in ("sdy", "mpmd", "mhlo", "chlo", "stablehlo"):
        with contextlib.suppress(ImportError):
            dialect = importlib.import_module(f"jaxlib.mlir.dialects.{name}")
            (getattr(dialect, "register_dialect", None) or dialect.register_mhlo_dialect)(context)
    return context


def _touch(module: ir.Operation) -> None:
    """Reaches what the caller will. The bindings abort on a name that is not UTF-8."""
    module.get_asm(binary=True, large_elements_limit=64, print_generic_op_form=True)
    pending: list[Any] = [module]
    while pending:
        item = pending.pop()
        if isinstance(item, ir.Operation):
            blocks = (block for region in item.regions for block in region.blocks)
            pending += (view.operation for block in blocks for view in block.operations)
            for name in item.attributes:
                with contextlib.suppress(TypeError):  # As for a tensor of complex numbers.
                    pending.append(item.attributes[name])
        elif isinstance(item, ir.DictAttr):
            pending += {entry.name: entry.attr for entry in item}.values()
        elif isinstance(item, ir.ArrayAttr):
            pending += item


def _refusal(data: bytes) -> str:
    diagnostics: list[str] = []

    def note(diagnostic: object) -> bool:
        # The bindings raise this for text that is not UTF-8.
        with contextlib.suppress(RuntimeError):
            diagnostics.append(str(diagnostic))
        return True

    with _context() as context, context.attach_diagnostic_handler(note):
        try:
            module = _jax.mlir.deserialize_portable_artifact(data, context)
        except (RuntimeError, ValueError, MemoryError):
            return next(filter(str.strip, diagnostics), "It cannot be read.")
        with contextlib.suppress(RuntimeError, TypeError, ValueError):
            _touch(module.operation)
    return ""


def _answer(refusal: str) -> None:
    sys.stdout.buffer.write(" ".join(refusal[:300].split()).encode(errors="replace") + b"\n")
    sys.stdout.buffer.flush()
    faulthandler.dump_traceback_later(_IDLE_SECONDS, exit=True)


def main() -> None:
    _answer(_refusal(b"module {}"))
    while line := sys.stdin.buffer.readline():
        size, seconds = map(int, line.split())
        # This timer needs no help from Python, which a reader that hangs would not give.
        faulthandler.dump_traceback_later(seconds, exit=True)
        _cap_memory(size)
        _answer(_refusal(sys.stdin.buffer.read(size)))


if __name__ == "__main__":
    main()
