"""Opening a serialized module, and saying why if that fails."""

from __future__ import annotations

import contextlib
import re

import jaxlib
from jax.extend import mlir
from jax.interpreters.mlir import make_ir_context
from jaxlib.mlir.dialects import stablehlo

from tf2jax._stablehlo.parsing.operations import read_module
from tf2jax._stablehlo.records import Module
from tf2jax.errors import ModelFormatError, Tf2JaxError, UnsupportedError

_HEADER = re.compile(rb"ML\xefR.StableHLO_v(\d+\.\d+\.\d+)\0", re.DOTALL)


def _numbers(version: str) -> list[int]:
    return list(map(int, version.split(".")))


def _explain(data: bytes, diagnostics: list[str]) -> Tf2JaxError:
    header, newest = _HEADER.match(data), stablehlo.get_current_version()
    if header and _numbers(version := header[1].decode()) > _numbers(newest):
        return UnsupportedError(
            f"The module is StableHLO {version}, and jaxlib {jaxlib.__version__} reads up to"
            f" StableHLO {newest}. Upgrade jax and jaxlib, or export with an older JAX."
        )
    return ModelFormatError(" ".join(["The StableHLO module is damaged.", *diagnostics[:1]]))


def parse(data: bytes) -> Module:
    """A portable artifact, or a module as text. A newer one is read if it uses nothing new."""
    diagnostics: list[str] = []

    def note(diagnostic: object) -> bool:
        # The bindings raise this for text that is not UTF-8.
        with contextlib.suppress(RuntimeError):
            diagnostics.append(str(diagnostic)[:300])
        return True

    with make_ir_context() as context, context.attach_diagnostic_handler(note):
        # In a forked process, MLIR would wait for threads that only the parent has.
        context.enable_multithreading(False)
        try:
            return read_module(mlir.deserialize_portable_artifact(data, context))
        except Tf2JaxError:
            raise
        except (RuntimeError, UnicodeError) as error:
            raise _explain(data, diagnostics) from error
