"""`tf2jax check`."""

from __future__ import annotations

import argparse
import dataclasses
import json
import traceback

from tf2jax._check import entry
from tf2jax._check.files import check_outputs, replacing
from tf2jax._check.report import Report
from tf2jax._check.settings import Settings
from tf2jax._cli import array_files, html_report, junit_report, terminal
from tf2jax._cli.arguments import load_options

_EXIT_STATUS = {"match": 0, "mismatch": 1}


def _compare(arguments: argparse.Namespace) -> Report:
    settings = Settings(
        **{name: getattr(arguments, name) for name in ("grad", "nodes", "rtol", "atol", "seed")},
        record=arguments.record,
        against=arguments.against,
        survey=arguments.html is not None,
        lay_out=array_files.as_arguments,
    )
    unnamed, named = array_files.read_inputs(arguments.inputs or ())
    options = load_options(arguments)
    if arguments.mixed_precision:
        options["mixed_precision"] = True
    report = entry.run(arguments.model, unnamed, named, options, settings)
    return dataclasses.replace(report, notes=tuple(map(terminal.with_flags, report.notes)))


def main(arguments: argparse.Namespace) -> int:
    pages = [(arguments.junit, junit_report.render), (arguments.html, html_report.render)]
    pages = [(path, render) for path, render in pages if path is not None]
    read = array_files.paths_of(arguments.inputs or ())
    read += filter(None, [arguments.against])
    check_outputs([*(path for path, _ in pages), arguments.record], arguments.model, read)
    try:
        report = _compare(arguments)
        if not arguments.json:
            terminal.say(str(report))
    except BrokenPipeError:
        raise
    except Exception as error:
        # A CI job reads the files whatever happened, and must not find those of an earlier run.
        if arguments.verbose:
            traceback.print_exc()
        terminal.complain(reason := terminal.describe(error))
        report = Report(arguments.model, "unchecked", notes=(reason,))
    for path, render in pages:
        with replacing(path) as draft:
            draft.write_text(render(report), encoding="utf-8")
    if arguments.json:
        terminal.say(json.dumps(report.to_dict(), indent=2))
    return _EXIT_STATUS.get(report.status, terminal.COULD_NOT)
