"""`tf2jax export`."""

from __future__ import annotations

import argparse
import contextlib
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tf2jax._api.open_dimensions import Shapes, most_general
from tf2jax._api.padded_outputs import Padded
from tf2jax._check import subjects
from tf2jax._check.calls import Arrays, Call, default_call, input_specs, output_specs
from tf2jax._check.files import replacing
from tf2jax._check.report import printable
from tf2jax._cli import array_files, export_shapes, terminal
from tf2jax._cli.arguments import load_options
from tf2jax._eval.support import check_supported
from tf2jax._formats.dtypes import STRING
from tf2jax._values.precision import canonical
from tf2jax.errors import InputError, MissingInputError, Tf2JaxError

FUNCTION_FILE, PARAMS_FILE = "function.jax", "params.npz"
_FLAGS = {
    "runtime_checks": "\nOn the command line, that is --no-checks.",
    "assume_32_bit_inputs": "\nOn the command line, pass --x64 or --assume-32-bit-inputs.",
}
_KEY_SPEC = jax.ShapeDtypeStruct((2,), np.uint32)


def _input_structs(call: Call, shapes: Shapes, constraints: Sequence[str]) -> Arrays:
    try:
        scope = jax.export.SymbolicScope(constraints)
        return {
            name: jax.ShapeDtypeStruct(
                jax.export.symbolic_shape(",".join(shapes[name]), scope=scope),
                canonical(spec.dtype),
            )
            for name, spec in input_specs(call.trace).items()
        }
    except (ValueError, TypeError) as error:
        raise InputError(f"A --shape or a --constraint is not valid: {error}") from None


def _flat(call: Call) -> Any:
    def model(params: Arrays, inputs: Arrays, key: Any = None) -> Any:
        rng = None if key is None else jax.random.wrap_key_data(key, impl="threefry2x32")
        outputs, params = call(params, inputs, rng)
        # JAX alone knows nothing of our class for an output whose size the data decide.
        padded = {name: x for name, x in outputs.items() if isinstance(x, Padded)}
        lengths = {f"{name}/length": x.length for name, x in padded.items()}
        return {**outputs, **{name: x.data for name, x in padded.items()}, **lengths}, params

    return jax.jit(model)


def exported(
    subject: subjects.Subject,
    platforms: Sequence[str],
    shapes: Sequence[str] = (),
    constraints: Sequence[str] = (),
) -> jax.export.Exported:
    """`(params, inputs) -> (outputs, params)` on dicts, with a key as well if it is random."""
    call, params = default_call(subject.program), dict(subject.params)
    check_supported(call.trace.closure.function)
    specs = input_specs(call.trace)
    for name, value in (*specs.items(), *output_specs(call.trace).items(), *params.items()):
        if value.dtype == STRING:
            raise InputError(
                f"{name!r} holds strings, which JAX cannot export. Choose the numeric part of the"
                " model with --feed and --fetch."
            )

    def traces(trial: Shapes) -> bool:
        terminal.show_progress("finding out which dimensions must be equal")
        with contextlib.suppress(Tf2JaxError), warnings.catch_warnings(action="ignore"):
            jax.eval_shape(_flat(call), params, _input_structs(call, trial, constraints), _KEY_SPEC)
            return True
        return False

    chosen = most_general(specs, export_shapes.given_shapes(shapes, specs), traces)
    inputs = _input_structs(call, chosen, constraints)
    export = jax.export.export(_flat(call), platforms=list(dict.fromkeys(platforms)))
    terminal.show_progress(f"lowering for {', '.join(platforms)}")
    try:
        try:
            return export(params, inputs)
        except MissingInputError:
            return export(params, inputs, _KEY_SPEC)
    except (Tf2JaxError, ValueError, NotImplementedError) as error:
        listed = "; ".join(f"{name}={','.join(map(str, x.shape))}" for name, x in inputs.items())
        is_open = any(jax.export.is_symbolic_dim(n) for x in inputs.values() for n in x.shape)
        advice = "\nFix dimensions with --shape, or bound them with --constraint." * is_open
        advice = next((text for name, text in _FLAGS.items() if name in str(error)), advice)
        raise InputError(f"The model does not export for {listed}. {error}{advice}") from error


def _check_target(out: Path, is_forced: bool) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. An export is a folder.")
    if not is_forced and any(os.path.lexists(out / name) for name in (FUNCTION_FILE, PARAMS_FILE)):
        raise InputError(f"{out} already holds an export. Pass --force to replace it.")


def _description(function: jax.export.Exported) -> list[str]:
    (_, inputs, *key), _ = jax.tree.unflatten(function.in_tree, function.in_avals)
    outputs, params = jax.tree.unflatten(function.out_tree, function.out_avals)
    widened = sum(array_files.is_widened(aval.dtype) for aval in params.values())
    advice = f", of which {widened} are stored as float32 and must be cast back" * bool(widened)
    return [
        f"  outputs, params = exported.call(params, inputs{', key_data' * len(key)})",
        *(f"  input {name!r}: {aval.str_short()}" for name, aval in inputs.items()),
        *(f"  output {name!r}: {aval.str_short()}" for name, aval in outputs.items()),
        f"  params: {len(params)} arrays{advice}",
    ]


def main(arguments: argparse.Namespace) -> int:
    out = Path(arguments.out)
    _check_target(out, arguments.force)
    terminal.show_progress("loading the model")
    options = load_options(arguments)
    options["runtime_checks"] = not arguments.no_checks
    options["assume_32_bit_inputs"] = arguments.assume_32_bit_inputs
    subject = subjects.open_stored(arguments.model, options)
    function = exported(subject, arguments.platforms, arguments.shape, arguments.constraint)
    terminal.show_progress("writing")
    try:
        serialized = function.serialize(vjp_order=int(arguments.grad))
    except ValueError as error:
        raise InputError(f"The function or its gradient does not export. {error}") from error
    out.mkdir(parents=True, exist_ok=True)
    with (
        replacing(out / FUNCTION_FILE, follows_link=False) as code,
        replacing(out / PARAMS_FILE, follows_link=False) as weights,
    ):
        code.write_bytes(serialized)
        array_files.write_npz(weights, {k: np.asarray(v) for k, v in subject.params.items()})
    head = f"wrote {out / FUNCTION_FILE} and {PARAMS_FILE} for {', '.join(function.platforms)}"
    terminal.say("\n".join(map(printable, [head, *_description(function)])))
    return 0
