"""`port`: from a stored model to a folder of Flax source that has been proved."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tf2jax import _config
from tf2jax._api.params import used_params
from tf2jax._check import progress, subjects
from tf2jax._check.calls import Call, default_call, input_specs
from tf2jax._check.report import printable
from tf2jax._eval.support import check_supported
from tf2jax._formats.dtypes import STRING
from tf2jax._optional import require
from tf2jax._passes.layers.search import find_layers
from tf2jax._port import cores, module, proof, staged
from tf2jax._port.cores import Arrays, Core
from tf2jax._port.module import Module
from tf2jax._port.shapes import Shapes, most_open
from tf2jax._save import staging
from tf2jax.errors import InputError, PortError, TargetExistsError, Tf2JaxError, UnsupportedError

# By how many steps the open dimensions grow for the second example, in the order of trying.
_GROWTHS = ((2, 3, 5, 7, 11), (2, 8, 16, 24, 32), (2,), ())


@dataclasses.dataclass(frozen=True, repr=False)
class Summary:
    """What `port` wrote and proved. It prints as a few lines.

    Attributes:
        folder: Where the source is.
        lines: The length of `model.py`.
        stock_share: The share of the floating-point weights that lie in Flax's own layers.
        error: The largest error of an output, as a share of that output's largest value.
        gradient_error: That of a gradient, as a share of its norm; None if none was compared.
        omitted_checks: The message of each run-time check that the source leaves out.
        notes: Whatever else a reader should know.
    """

    folder: Path
    lines: int
    stock_share: float
    error: float
    gradient_error: float | None
    omitted_checks: tuple[str, ...]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        gradients = (
            "" if self.gradient_error is None else f", {self.gradient_error:.1e} in gradients"
        )
        lines = [
            f"wrote {self.folder}",
            f"  model.py: {self.lines} lines, {self.stock_share:.1%} of weights in stock layers",
            f"  largest error: {self.error:.1e} in values{gradients}",
            *(f"  check left out: {message}" for message in self.omitted_checks),
            *(f"  note: {note}" for note in self.notes),
        ]
        return "\n".join(map(printable, lines))


def _formatted(source: str) -> str:
    command = [sys.executable, "-P", "-m", "ruff", "format", "--isolated", "--line-length=100", "-"]
    done = subprocess.run(command, input=source, capture_output=True, encoding="utf-8", check=False)
    if done.returncode:
        raise PortError(f"ruff could not format the source. {done.stderr}")
    return done.stdout


def _second(call: Call, core: Core, shapes: Shapes, first: Arrays) -> proof.Case:
    """With gradients, and at other sizes if the model takes any."""
    arrays = [first[name] for name in core.inputs]
    for sizes in dict.fromkeys(tuple(shapes.resized(arrays, growth)) for growth in _GROWTHS):
        by_name = dict(zip(core.inputs, sizes, strict=True))
        for inputs in cores.made_up(call, core.params, 1, by_name):
            try:
                case = proof.with_gradients(core, [inputs[name] for name in core.inputs])
            except Tf2JaxError:
                continue
            if all(np.isfinite(x).all() for x in case.outputs):
                return case
    return proof.with_gradients(core, arrays)


def _weights(core: Core, written: Module) -> tuple[dict[str, np.ndarray], float]:
    """The file's arrays, and the share of them that is in stock layers."""
    params = {key: np.asarray(value) for key, value in core.params.items()}
    arrays, counts = {}, {True: 0, False: 0}
    for key, (part, entry) in written.entries.items():
        array = np.asarray(entry.read(params))
        arrays[key] = np.array(array, part.settings.get("param_dtype"), order="C", copy=None)
        counts[part.is_layer] += array.size * jax.dtypes.issubdtype(array.dtype, np.floating)
    return arrays, counts[True] / (sum(counts.values()) or 1)


def _notes(written: Module, cases: Sequence[proof.Case], has_stages: bool) -> list[str]:
    is_one_size = all(a.shape == b.shape for a, b in zip(*(x.inputs for x in cases), strict=True))
    reason = cases[1].why_no_gradients
    notes = {
        "model.py is the numeric core. stages.py does the rest, and needs tf2jax.": has_stages,
        "Importing model.py turns on JAX's 64-bit mode.": written.is_x64,
        "The model draws random numbers, so a call takes a key as rng=.": written.takes_rng,
        "The data decide the size of an output, so the model runs outside `jit`.": written.trims,
        "It was compared at one size of the inputs only.": is_one_size,
        f"Gradients were not compared. {reason}": bool(reason),
    }
    return [*written.notes, *(note for note, holds in notes.items() if holds)]


def _write_and_prove(
    out: Path, core: Core, written: Module, cases: Sequence[proof.Case], others: Mapping[str, Any]
) -> Summary:
    limits = proof.tolerances(written)
    test = proof.test_source(core, written, limits)
    sources = {"model.py": written.source, "test_model.py": test}
    files = {
        k: _formatted(x).encode() if isinstance(x, str) else x
        for k, x in {**sources, **others}.items()
    }
    arrays, share = _weights(core, written)
    files["weights.safetensors"] = require("safetensors.numpy", "port").save(arrays)
    with staging.staged(out, overwrite=False) as folder:
        folder.mkdir()
        for name, contents in files.items():
            (folder / name).write_bytes(contents)
        np.savez(folder / "test_data.npz", **proof.recording(core, written, cases))  # type: ignore[arg-type]
        progress.announce("running the source in a fresh process")
        errors = proof.run(folder, limits)
    notes = _notes(written, cases, bool(others))
    lines = files["model.py"].count(b"\n")
    return Summary(out, lines, share, *errors, tuple(written.checks), tuple(notes))


def _port(call: Call, params: Mapping[str, Any], given: Arrays | None, out: Path) -> Summary:
    check_supported(call.trace.closure.function)
    params = used_params(call.trace.closure.variables, params)
    if strings := [x.key for x in call.trace.closure.variables if x.dtype == STRING]:
        raise UnsupportedError(f"The variables {strings[:5]} hold strings, which Flax cannot.")
    progress.announce("running the model")
    first = given or cores.first_made_up(call, params)
    declared = {name: spec.shape for name, spec in input_specs(call.trace).items()}
    if call.trace.has_strings:
        texts = staged.more_examples(call, params, first)
        call, core, examples = staged.core_of(call, params, texts)
    else:
        core, examples = cores.whole(call, params), [first]
    cases = [proof.values(core, [examples[0][name] for name in core.inputs])]
    progress.announce("finding the layers")
    with _config.overridden({"optimize": False}):
        shapes = most_open(core, declared, examples)
        layers = find_layers(shapes.graph, params, len(core.names))
    progress.announce("computing the gradients")
    if call.trace.has_strings:
        last = examples[-1] if shapes.origins else examples[0]
        cases.append(proof.with_gradients(core, [last[name] for name in core.inputs]))
    else:
        cases.append(_second(call, core, shapes, first))

    def attempt(second: proof.Case, keeps_gradients: bool) -> Summary:
        with _config.overridden({"optimize": False}):
            written = module.write(core, shapes, layers, keeps_gradients)
        others = {}
        if call.trace.has_strings:
            tried = [texts[0], texts[-1]] if shapes.origins else texts[:1]
            others = staged.files(call, core, tried, written.takes_rng)
        return _write_and_prove(out, core, written, [cases[0], second], others)

    def prove(second: proof.Case) -> Summary:
        with contextlib.suppress(proof.GradientMismatchError):
            return attempt(second, keeps_gradients=False)
        # Some op's gradient is not JAX's own, so all that may differ are written out.
        return attempt(second, keeps_gradients=True)

    if twin := cases[1].twin:
        # Source that is not made of layers may refuse float64 params.
        with contextlib.suppress(proof.SourceError):
            return prove(twin)
    return prove(cases[1])


def refuse_existing(out: Path) -> None:
    try:
        staging.refuse_existing(out)
    except TargetExistsError:
        raise TargetExistsError(
            f"{out} exists, and may have been edited. Choose another."
        ) from None


def run(
    path: str | os.PathLike[str], out: Path, lay_out: Any, options: Mapping[str, Any]
) -> Summary:
    """`lay_out` gives the arguments of an example call of a program, if there is one."""
    refuse_existing(out)
    for package in ("flax.nnx", "safetensors.numpy", "ruff"):
        require(package, "port")
    if options.get("mixed_precision"):
        raise InputError("mixed_precision is not ported. Give Flax's layers a dtype instead.")
    progress.announce("loading the model")
    with jax.enable_x64(True):
        subject = subjects.open_stored(path, {**options, "pad_features": False})
        program = subject.program
        call, given = (
            Call.of(program, *lay_out(program)) if lay_out else (default_call(program), None)
        )
        with _config.overridden(program.options):
            return _port(call, subject.params, given, out)


def port(
    path: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    example: Any = None,
    **options: Any,
) -> Summary:
    """Write a stored model as Flax source, prove that against the model, and print a summary.

    Args:
        path: Anything that `load` takes.
        out: The folder to write. It must not exist, unless it is empty.
        example: An input, a tuple of them or a dict by name. It is needed if no made-up input
            suits the model, and it gives the rank where the signature does not.
        **options: What else `load` takes, such as `signature` or `outputs`.

    Raises:
        PortError: If the source differs from the model. Then no folder is written.
    """
    args = example if isinstance(example, tuple) else (example,)
    summary = run(path, Path(out), None if example is None else lambda _: (args, {}), options)
    print(summary)
    return summary
