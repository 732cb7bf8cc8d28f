"""What the user sees: text that is safe to print, progress, and none of TensorFlow's noise."""

from __future__ import annotations

import contextlib
import faulthandler
import logging
import os
import re
import shutil
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from tf2jax import _limits
from tf2jax._check import progress
from tf2jax._check.report import printable
from tf2jax.errors import Tf2JaxError

COULD_NOT = 2
_FLAGS = {
    "signature": "--signature",
    "function": "--function",
    "tags": "--tags",
    "inputs": "--feed",
    "outputs": "--fetch",
    "against": "--against",
}


def _safe(text: str, stream: Any) -> str:
    lines = "\n".join(map(printable, text.split("\n")))
    encoding = getattr(stream, "encoding", None) or "utf-8"
    return lines.encode(encoding, "backslashreplace").decode(encoding)


def show_progress(step: str) -> None:
    """Replace the line of progress, if there is a terminal to hold one."""
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        line = _safe(printable(f"{step} ..."), sys.stderr) if step else ""
        sys.stderr.write(f"\r\x1b[K{line[: shutil.get_terminal_size().columns - 1]}")
        sys.stderr.flush()


def say(text: str) -> None:
    show_progress("")
    print(_safe(text, sys.stdout))


def complain(text: str) -> None:
    show_progress("")
    print(_safe(f"tf2jax: {text}", sys.stderr), file=sys.stderr)


def with_flags(message: str) -> str:
    """Errors name the keywords of `load`, for which the command line has flags."""
    message = re.sub(rf"\b({'|'.join(_limits.DEFAULTS)})=None", r"--limit \1=none", message)
    return re.sub(rf"(?<=\s)({'|'.join(_FLAGS)})=(?=[\s.,]|$)", lambda m: _FLAGS[m[1]], message)


def describe(error: Exception) -> str:
    if isinstance(error, Tf2JaxError):
        return with_flags(str(error))
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename else str(error)
    return f"unexpected {type(error).__name__}: {error}\nRun with --verbose for the traceback."


@contextlib.contextmanager
def _without_native_messages() -> Iterator[None]:
    """TensorFlow's C++ writes straight to descriptor 2, whatever its log level."""
    if sys.stderr is not sys.__stderr__ or sys.stderr is None:
        yield
        return
    sys.stderr.flush()
    with (
        open(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace") as kept,
        open(os.devnull, "w") as nowhere,
        contextlib.redirect_stderr(kept),
    ):
        os.dup2(nowhere.fileno(), 2)
        faulthandler.enable(kept)
        try:
            yield
        finally:
            faulthandler.disable()
            os.dup2(kept.fileno(), 2)


@contextlib.contextmanager
def managed(is_verbose: bool) -> Iterator[None]:
    # oneDNN replaces some of the kernels whose numbers we give.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    # TensorFlow and JAX would each take most of a GPU's memory.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    with contextlib.ExitStack() as stack:
        progress.listeners.append(show_progress)
        stack.callback(progress.listeners.remove, show_progress)
        if not is_verbose:
            os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
            stack.enter_context(_without_native_messages())
            stack.callback(logging.disable, logging.root.manager.disable)
            logging.disable(logging.ERROR)
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", module="tensorflow|keras|tf_keras|google")
            warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
        stack.callback(show_progress, "")
        yield
