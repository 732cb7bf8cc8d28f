"""The command line. Nothing here imports JAX until a command runs."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Sequence

from tf2jax import _config
from tf2jax._cli import terminal
from tf2jax._cli.arguments import parser
from tf2jax.errors import MissingDependencyError

_INTERRUPTED = 130


def _import(name: str) -> None:
    terminal.show_progress(f"importing {name}")
    try:
        # `python -m tf2jax` looks in the current folder, and the script would not.
        if importlib.util.find_spec(name.partition(".")[0]) is None:
            sys.path.append(os.getcwd())
        importlib.import_module(name)
    except Exception as error:
        raise MissingDependencyError(
            f"Cannot import {name!r}. {type(error).__name__}: {error}"
        ) from error


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    try:
        with terminal.managed(arguments.verbose):
            terminal.show_progress("starting")
            import jax

            command = importlib.import_module(f"tf2jax._cli.{arguments.module}")
            with (
                jax.enable_x64(arguments.x64 or jax.config.read("jax_enable_x64")),
                _config.overridden(dict(arguments.limit or ())),
            ):
                for name in arguments.imports or ():
                    _import(name)
                status = command.main(arguments)
            sys.stdout.flush()
            return status
    except BrokenPipeError:
        # Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        if arguments.verbose:
            traceback.print_exc()
        terminal.complain(terminal.describe(error))
    return terminal.COULD_NOT
