"""Opening a serialized module, and saying why if that fails."""

from __future__ import annotations

import re

import jaxlib
from jax.extend import mlir
from jax.interpreters.mlir import make_ir_context
from jaxlib.mlir.dialects import stablehlo

from tf2jax._stablehlo.parsing import trial
from tf2jax._stablehlo.parsing.operations import read_module
from tf2jax._stablehlo.records import Module
from tf2jax.errors import ModelFormatError, Tf2JaxError, UnsupportedError

_HEADER = re.compile(rb"ML\xefR.StableHLO_v(\d+\.\d+\.\d+)\0", re.DOTALL)


def _numbers(version: str) -> list[int]:
    return list(map(int, version.split(".")))


def _explain(data: bytes, reason: str) -> Tf2JaxError:
    header, newest = _HEADER.match(data), stablehlo.get_current_version()
    if header and _numbers(version := header[1].decode()) > _numbers(newest):
        return UnsupportedError(
            f"The module is StableHLO {version}, and jaxlib {jaxlib.__version__} reads up to"
            f" StableHLO {newest}. Upgrade jax and jaxlib, or export with an older JAX."
        )
    return ModelFormatError(f"The StableHLO module is damaged. {reason}")


def parse(data: bytes) -> Module:
    """A portable artifact, or a module as text. A newer one is read if it uses nothing new."""
    if reason := trial.refusal(data):
        raise _explain(data, reason)
    with make_ir_context() as context:
        # In a forked process, MLIR would wait for threads that only the parent has.
        context.enable_multithreading(False)
        try:
            return read_module(mlir.deserialize_portable_artifact(data, context))
        except Tf2JaxError:
            raise
        except (RuntimeError, LookupError, TypeError, ValueError) as error:
            raise _explain(data, str(error)[:300]) from error
