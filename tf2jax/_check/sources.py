"""Choosing and running the reference for a call."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from tf2jax._check import devices, examples, jax_side, progress, references
from tf2jax._check.calls import Call, Results, Runner, input_specs, is_same, output_specs
from tf2jax._check.examples import Example
from tf2jax._check.recordings import Recording
from tf2jax._check.references import Reference
from tf2jax._check.subjects import Subject, require_tensorflow
from tf2jax._check.tolerance import is_inexact
from tf2jax.errors import InputError, ModelFormatError

_MOST_ATTEMPTS = 40


class NoReference(Exception):
    """There is nothing to compare with; `status` is that of the report."""

    def __init__(self, status: Any, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def _is_telling(values: Results) -> bool:
    outputs = [x for key, x in values.items() if key[0] == "output"]
    is_finite = all(np.isfinite(x).all() for x in outputs if is_inexact(x.dtype))
    return is_finite and (not outputs or any(x.size for x in outputs))


def first_valid(
    candidates: Iterator[Example], run: Callable[[Example], Results]
) -> tuple[Example, Results]:
    """The first inputs that give finite results; or else the first that give any."""
    fallback, errors = None, []
    for example in itertools.islice(candidates, _MOST_ATTEMPTS):
        try:
            values = run(example)
        except Exception as error:
            errors.append((example, error))
            continue
        if _is_telling(values):
            return example, values
        if fallback is not None:
            break
        fallback = example, values
    if fallback is not None:
        return fallback
    example, cause = errors[0]
    tried = "; ".join(f"{name}: {note}" for name, note in example.notes.items()) or "no inputs"
    advice = " No other made-up inputs ran either. Pass real ones." if len(errors) > 1 else ""
    reason = f"The model raised for {tried}. {references.summary(cause)}{advice}"
    raise NoReference("unchecked", reason) from cause


@dataclasses.dataclass(frozen=True)
class Source:
    """TensorFlow, or the original JAX function in its place, ready to run."""

    runner: Runner
    description: str
    is_tensorflow: bool
    has_state: bool = True

    def run(
        self, subject: Subject, call: Call, given: Example | None, seed: int
    ) -> tuple[Example, Results]:
        progress.announce("running the reference")
        runner = self.runner
        made = examples.candidates(call, subject.params, seed, runner.input_shapes)
        tried = iter([given]) if given else made
        return first_valid(tried, lambda example: runner.values(example.inputs, runner.variables))

    def reference(self, example: Example, values: Results, targets: list[str]) -> Reference:
        found = references.from_runner(
            self.description, self.runner, example.inputs, values, targets
        )
        if self.is_tensorflow:
            return dataclasses.replace(
                found, kernels=references.LiveKernels, has_state=self.has_state
            )
        return dataclasses.replace(found, has_state=False)


@contextlib.contextmanager
def opened(
    subject: Subject, call: Call, targets: list[str], original: Callable[..., Any] | None
) -> Iterator[Source]:
    if original is None:
        require_tensorflow("Running the reference")
    platform, modules = None, devices.module_platforms(call.trace.closure.function)
    if devices.has_tensorflow():
        from tf2jax._check.tensorflow import setup

        available = setup.available_platforms()
        platform = devices.choose_platform(jax.default_backend(), available, modules)
    if platform is None and original is not None:
        yield Source(jax_side.handwritten(call, original, True), "the original JAX function", False)
        return
    if platform is None:
        built_for = " and ".join(sorted({"/".join(sorted(names)) for names in modules}))
        raise NoReference(
            "skipped",
            f"The model holds an XlaCallModule built for {built_for}, and TensorFlow has only"
            f" {', '.join(available)} here. Compare with the original JAX function, or with a"
            " recording that was made on that platform.",
        )
    progress.announce("loading the model in TensorFlow")
    with contextlib.ExitStack() as stack:
        stack.enter_context(setup.on(platform))
        stack.enter_context(setup.without_tensor_float_32())
        try:
            runner = stack.enter_context(subject.in_tensorflow(call, targets))
        except InputError:
            raise
        except Exception as error:
            reason = f"TensorFlow cannot load the model. {references.summary(error)}"
            if "not registered" in str(error):
                reason += " Import the package that has the op first, as with --import MODULE."
            raise NoReference("unchecked", reason) from error
        # TFLite describes itself, and does not show its state.
        own = getattr(runner, "description", None)
        yield Source(runner, own or f"TensorFlow {setup.version} on {platform}", True, not own)


def recorded(
    subject: Subject, recording: Recording, given: Example | None, with_gradients: bool
) -> tuple[Call, Reference]:
    """The call that was recorded, and its results, if they are of this very model."""
    origin = recording.origin
    progress.announce("reading the recording")
    if origin.fingerprint != subject.fingerprint():
        raise InputError(
            f"{recording.path} is a recording of another model than {subject.name}: the graph or"
            " the weights differ. Record this model anew."
        )
    program, is_cut = subject.program, subject.selection.keys() & {"inputs", "outputs"}
    if origin.function != subject.entry() or is_cut - origin.selection.keys():
        raise InputError(
            f"{recording.path} is a recording of {origin.function or 'the graph'!r}, as a whole."
        )
    if with_gradients and not origin.with_gradients:
        raise InputError(f"{recording.path} holds no gradients. Record them too.")
    reference = recording.reference(with_gradients)
    outputs = {name for kind, name in reference.results if kind == "output"}
    trace = dict(enumerate(program.traces)).get(origin.trace)
    if trace is None or (input_specs(trace).keys(), output_specs(trace).keys()) != (
        reference.inputs.keys(),
        outputs,
    ):
        raise ModelFormatError(
            f"{recording.path} is damaged: it does not fit the model's signature."
        )
    if given and not (
        given.inputs.keys() == reference.inputs.keys()
        and all(is_same(x, reference.inputs[name]) for name, x in given.inputs.items())
    ):
        raise InputError(
            f"{recording.path} was made with other inputs. Leave them out to use its own."
        )
    return Call(program, trace), reference
