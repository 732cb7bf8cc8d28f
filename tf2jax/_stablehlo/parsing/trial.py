"""Trying a module in another process first: MLIR's reader can crash or hang on damaged bytes.

One worker serves all modules. It ends by itself once it is idle, or when this process ends.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import subprocess
import sys
import threading
from pathlib import Path

from tf2jax._config import get_config
from tf2jax.errors import LimitError

_PROGRAM = Path(__file__).with_name("trial_worker.py")
_TIMED_OUT = 1


class _Worker:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        # An application that embeds Python has no interpreter to start.
        self._can_start = Path(sys.executable or "").name.lower().startswith("python")

    def _ask(self, *parts: bytes) -> bytes:
        """The worker's answer, which is empty if it has ended."""
        assert self._process and self._process.stdin and self._process.stdout
        try:
            self._process.stdin.writelines(parts)
            self._process.stdin.flush()
            return self._process.stdout.readline()
        except OSError:
            return b""
        except BaseException:
            self.stop()  # Its answer would be taken for that to the next module.
            raise

    def _start(self) -> None:
        paths = os.pathsep.join(str(path) for path in sys.path if path)
        with contextlib.suppress(OSError):
            self._process = subprocess.Popen(
                [sys.executable, "-P", _PROGRAM],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"},
            )
        self._can_start = self._process is not None and self._ask() == b"\n"

    def stop(self) -> int | None:
        """Returns the worker's exit status."""
        process, self._process = self._process, None
        if process is None:
            return None
        with contextlib.suppress(OSError), process:
            process.kill()
        return process.returncode

    def refusal(self, data: bytes, seconds: int) -> str:
        request = b"%d %d\n" % (len(data), seconds), data
        with self._lock:
            is_running = self._process is not None and self._process.poll() is None
            answer = self._ask(*request) if is_running else b""
            # An old worker may have ended for being idle, so only a new one's end counts.
            if not answer and self._can_start:
                self.stop()
                self._start()
                answer = self._ask(*request) if self._can_start else b""
            status = None if answer else self.stop()
        if answer or not self._can_start:
            return answer.decode().strip()
        if status == _TIMED_OUT:
            raise LimitError(
                f"The StableHLO module is damaged, or very large: jaxlib has not read it in"
                f" {seconds} s. If you trust the model, raise the option max_stablehlo_seconds."
            )
        return "It crashes jaxlib's reader."


_worker = _Worker()
atexit.register(_worker.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_worker.__init__)  # type: ignore[misc]


def refusal(data: bytes) -> str:
    """Why jaxlib cannot read this module. It is empty if it can, or if there was no trial."""
    seconds = get_config("max_stablehlo_seconds")
    return "" if seconds is None else _worker.refusal(data, seconds)
