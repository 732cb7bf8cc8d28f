"""`tf2jax port`."""

from __future__ import annotations

import argparse
import functools
from pathlib import Path

from tf2jax._cli import array_files, terminal
from tf2jax._cli.arguments import load_options
from tf2jax._port import entry


def main(arguments: argparse.Namespace) -> int:
    unnamed, named = array_files.read_inputs(arguments.inputs or ())
    lay_out = functools.partial(array_files.as_arguments, unnamed=unnamed, named=named)
    given = lay_out if arguments.inputs else None
    terminal.say(
        str(entry.run(arguments.model, Path(arguments.out), given, load_options(arguments)))
    )
    return 0
