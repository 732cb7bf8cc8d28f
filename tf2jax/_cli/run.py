"""`tf2jax run`."""

from __future__ import annotations

import argparse

import numpy as np

from tf2jax._check import examples, jax_side, sources, subjects
from tf2jax._check.calls import Call, default_call, output_specs
from tf2jax._check.files import check_outputs
from tf2jax._check.report import printable
from tf2jax._cli import array_files, terminal
from tf2jax._cli.arguments import load_options
from tf2jax._eval.support import check_supported
from tf2jax._formats.dtypes import STRING, dtype_name
from tf2jax.errors import InputError

_SHOWN = 6


def _summary(array: np.ndarray) -> str:
    text = f"{dtype_name(array.dtype)}{list(array.shape)}"
    is_text = array.dtype == STRING
    items = [f"{x!r:.60}" if is_text else str(x) for x in array.ravel()[:_SHOWN]]
    if array.size <= _SHOWN:
        return f"{text} {' '.join(items)}"
    text += f" {' '.join(items)} ..."
    if is_text or array.dtype.kind == "c":
        return text
    numbers = array.astype(np.float64)
    finite = numbers[np.isfinite(numbers)]
    if finite.size:
        text += f" (min {finite.min():.6g}, mean {finite.mean():.6g}, max {finite.max():.6g})"
    return text + f" {array.size - finite.size} NaN or infinite" * (finite.size < array.size)


def main(arguments: argparse.Namespace) -> int:
    read = array_files.paths_of(arguments.inputs or ())
    check_outputs([arguments.output], arguments.model, read)
    unnamed, named = array_files.read_inputs(arguments.inputs or ())
    terminal.show_progress("loading the model")
    subject = subjects.open_stored(arguments.model, load_options(arguments))
    program = subject.program
    call, inputs = default_call(program), None
    if arguments.inputs:
        call, inputs = Call.of(program, *array_files.as_arguments(program, unnamed, named))
    check_supported(call.trace.closure.function)
    if arguments.output:
        array_files.check_output_path(arguments.output, list(output_specs(call.trace)))

    terminal.show_progress("running the model")
    runner = jax_side.converted(call, subject.params, arguments.seed, jit=False)
    if inputs is not None:
        results = runner.values(inputs, subject.params)
    else:
        made = examples.candidates(call, subject.params, arguments.seed)
        try:
            example, results = sources.first_valid(
                made, lambda e: runner.values(e.inputs, subject.params)
            )
        except sources.NoReference as reason:
            raise InputError(str(reason)) from reason
        for name, note in example.notes.items():
            terminal.say(printable(f"made-up input {name!r}: {note}"))

    outputs = {name: value for (kind, name), value in results.items() if kind == "output"}
    if arguments.output:
        array_files.write_outputs(arguments.output, outputs)
        terminal.say(f"wrote {list(outputs)} to {arguments.output}")
        return 0
    for (kind, name), value in results.items():
        terminal.say(printable(f"{kind} {name!r}: {_summary(value)}"))
    return 0
