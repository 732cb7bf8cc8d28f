"""One comparison, from the user's arguments to the report."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
from pathlib import Path
from typing import Any

from tf2jax._check import (
    devices,
    examples,
    progress,
    recordings,
    sources,
    subjects,
)
from tf2jax._check.calls import (
    Arrays,
    Call,
    default_call,
    has_literal,
)
from tf2jax._check.comparison import Comparison
from tf2jax._check.examples import Example
from tf2jax._check.files import check_outputs
from tf2jax._check.report import Report
from tf2jax._check.settings import Settings
from tf2jax._check.subjects import Subject
from tf2jax._formats.local_copy import local_copy
from tf2jax.errors import InputError


@dataclasses.dataclass(frozen=True)
class _Stored:
    path: Path
    name: str  # As the user gave it.


def _open(
    model: Any, args: Any, kwargs: Arrays, options: Arrays, settings: Settings
) -> tuple[Subject, Call, Example | None]:
    """The model, the call to make of it, and its inputs unless they are yet to be made."""
    is_given = bool(args or kwargs)
    if isinstance(model, _Stored):
        subject = dataclasses.replace(subjects.open_stored(model.path, options), name=model.name)
    else:
        subjects.require_tensorflow("Comparing a live model")
        from tf2jax._check.tensorflow import objects

        args, kwargs = objects.as_example((args, dict(kwargs)))
        is_given &= not objects.has_specs((args, kwargs))
        subject = objects.open_live(model, args, kwargs, options)
    program = subject.program
    # Keywords that are all literals, such as training=True, only choose a trace.
    chosen = [t for t in program.traces if all(has_literal(t, *item) for item in kwargs.items())]
    if not is_given or (chosen and not args):
        return subject, default_call(program, chosen), None
    call, inputs = Call.of(program, *settings.lay_out(program, args, kwargs))
    notes = {name: examples.describe(x, "as given") for name, x in inputs.items()}
    return subject, call, Example(inputs, notes)


def _with_recorded_selection(options: Arrays, recording: recordings.Recording) -> dict[str, Any]:
    recorded = recording.origin.selection
    for name in subjects.SELECTORS:
        value = json.loads(json.dumps(options.get(name), default=sorted))
        if None not in (value, recorded.get(name)) and value != recorded[name]:
            raise InputError(
                f"{recording.path} was made with {name}={recorded[name]!r}, not {value!r}."
            )
    kept = {name: recorded[name] for name in subjects.SELECTORS if name in recorded}
    return {**options, **kept}


def _against_recording(
    model: Any, args: Any, kwargs: Arrays, options: Arrays, settings: Settings
) -> Report:
    assert settings.against is not None
    with recordings.reading(settings.against) as recording:
        origin = recording.origin
        subject, call, given = _open(
            model, args, kwargs, _with_recorded_selection(options, recording), settings
        )
        call, reference = sources.recorded(subject, recording, given, settings.grad)
        comparison = Comparison(subject, call, settings)
        if origin.mixed_precision and not comparison.is_mixed:
            raise InputError(
                f"{recording.path} was made with mixed_precision, and has its wider tolerances."
                " Turn that on, or record the model without it."
            )
        if comparison.is_mixed and not origin.mixed_precision:
            comparison.notes.append(
                "The recording lacks the noise of mixed_precision, so rounding may look like a"
                " fault. Record with that option."
            )
        comparison.targets_for(reference.inputs)
        return comparison.report(reference, origin.input_notes, None)


def run(model: Any, args: Any, kwargs: Arrays, options: Arrays, settings: Settings) -> Report:
    progress.announce("loading the model")
    if not isinstance(model, str | os.PathLike):
        return _run(model, args, kwargs, options, settings)
    check_outputs([settings.record], model)
    with local_copy(model, options) as copy:
        report = _run(_Stored(copy.path, os.fspath(model)), args, kwargs, options, settings)
        return dataclasses.replace(report, notes=tuple(map(copy.as_named_by_user, report.notes)))


def _run(model: Any, args: Any, kwargs: Arrays, options: Arrays, settings: Settings) -> Report:
    with devices.same_arithmetic():
        if settings.against is not None:
            return _against_recording(model, args, kwargs, options, settings)
        subject, call, given = _open(model, args, kwargs, options, settings)
        comparison = Comparison(subject, call, settings)
        try:
            with contextlib.ExitStack() as stack:
                writer = None
                if settings.record is not None:
                    writer = stack.enter_context(recordings.writing(settings.record))
                source = stack.enter_context(
                    sources.opened(subject, call, comparison.float_outputs(), settings.original)
                )
                example, values = source.run(subject, call, given, settings.seed)
                reference = source.reference(
                    example, values, comparison.targets_for(example.inputs)
                )
                report = comparison.report(reference, example.notes, writer)
                if writer is not None:
                    comparison.finish_recording(writer, reference, example.notes)
                return report
        except sources.NoReference as reason:
            return Report(subject.name, reason.status, notes=(str(reason),))
