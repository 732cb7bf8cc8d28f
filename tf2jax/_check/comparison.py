"""Running the JAX side against a reference, and putting the report together."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from tf2jax._check import (
    jax_side,
    layers,
    nodes,
    progress,
    recordings,
    references,
    traits,
    verdicts,
)
from tf2jax._check.calls import (
    Arrays,
    Call,
    Key,
    Results,
    is_same,
    output_specs,
)
from tf2jax._check.references import Reference, is_gradient
from tf2jax._check.report import Report, TensorResult
from tf2jax._check.settings import Settings
from tf2jax._check.subjects import Subject
from tf2jax._check.tolerance import NEAR_MISS, is_inexact
from tf2jax._eval.support import check_supported
from tf2jax._values.precision import canonical
from tf2jax.errors import InputError, Tf2JaxError

_NOISY = "This model magnifies rounding, in TensorFlow too."
_MIXED = "With mixed_precision, the results have the tolerance of bfloat16."


class Comparison:
    def __init__(self, subject: Subject, call: Call, settings: Settings) -> None:
        self.subject, self.call, self.settings = subject, call, settings
        self.params = {**subject.params, **(settings.params or {})}
        self.is_mixed = settings.jax_fn is None and call.has_mixed_precision
        self.traits = traits.traits_of(call, self.is_mixed)
        self.notes: list[str] = []
        self._may_be_rounding = False
        if settings.jax_fn is None:
            check_supported(call.trace.closure.function)
            self.runner = jax_side.converted(call, self.params, settings.seed, settings.jit)
        else:
            self.runner = jax_side.handwritten(call, settings.jax_fn, settings.jit)
        if settings.params and not settings.params.keys() & subject.params.keys():
            raise InputError(
                f"None of the params {list(settings.params)[:5]} is one of the model's, such as"
                f" {list(subject.params)[:5]}."
            )

    def float_outputs(self) -> list[str]:
        specs = output_specs(self.call.trace).items()
        return [name for name, spec in specs if is_inexact(spec.dtype) and self.settings.grad]

    def targets_for(self, inputs: Arrays) -> list[str]:
        """The outputs to differentiate, which leaves out those that these inputs make random."""
        self.traits = traits.settled(self.traits, self.call, self.params, inputs)
        return [x for x in self.float_outputs() if not self.traits["output", x].random_node]

    def _ours(self, reference: Reference) -> tuple[Results, bool]:
        """Our results, and whether one of our runs raised."""
        got: Results = {}
        wants_gradients = any(
            is_gradient(k) and x is not None for k, x in reference.results.items()
        )
        try:
            progress.announce("running the model in JAX")
            got |= self.runner.values(reference.inputs, self.runner.variables)
            shapes = [(got[k].shape, reference.results[k].shape) for k in got if k[0] == "output"]
            if wants_gradients and all(ours == theirs for ours, theirs in shapes):
                progress.announce("computing the gradients in JAX")
                cotangents = references.cotangents_for(reference.results, reference.targets)
                got |= self.runner.gradients(reference.inputs, self.runner.variables, cotangents)
        except Exception as error:
            if self.settings.jax_fn is not None or (
                isinstance(error, InputError) and not error._trail
            ):
                raise
            self.notes.append(f"JAX raised where TensorFlow did not. {error}")
            return got, True
        return got, False

    def _tensors(self, got: Results, reference: Reference) -> tuple[list[TensorResult], bool]:
        """The verdict on each tensor, and whether only the nodes can tell rounding from a fault."""
        want: Results = dict(reference.results)
        tables = [v.key for table in self.call.trace.closure.tables for v in table.variables]
        changed = [key for key in tables if got.pop(("state", key), None) is not None]
        if self.settings.jax_fn is not None:
            want = {key: x for key, x in want.items() if key[0] in ("output", "input gradient")}
        elif got and reference.has_state:
            verdicts.with_all_state(got, want, self.params, self.subject.params)
        rtol, atol = self.settings.rtol, self.settings.atol
        tensors = verdicts.judge(got, want, reference, self.traits, rtol, atol)
        is_open = rtol is None and atol is None and _status(tensors) != "mismatch"
        is_doubtful = is_open and (
            self.is_mixed or verdicts.could_hide_a_fault(got, want, tensors, self.traits)
        )
        reason = "TensorFlow keeps a lookup table in an order of its own"
        tensors += [
            TensorResult("not comparable", reason, kind="state", name=key) for key in changed
        ]
        return tensors, is_doubtful

    def _other_weights(self, reference: Reference) -> list[str]:
        theirs = reference.variables or self.subject.params
        pairs = {k: (np.asarray(self.params[k]), np.asarray(x)) for k, x in theirs.items()}
        return [
            key
            for key, (ours, x) in pairs.items()
            if ours.shape == x.shape and not is_same(ours, x)
            if not is_same(ours, x.astype(canonical(x.dtype)))
        ]

    def _with_nodes(
        self, report: Report, reference: Reference, writer: Any, is_doubtful: bool
    ) -> Report:
        settings, is_bad = self.settings, report.status == "mismatch"
        cause = _MIXED if self.is_mixed else _NOISY
        nodes_decide = settings.nodes or is_doubtful
        if not (is_bad or nodes_decide or settings.survey):
            return report
        if settings.jax_fn is not None or reference.kernels is None:
            if settings.nodes:
                raise InputError("The reference has no inner tensors to compare. Record them too.")
            if is_doubtful:
                self.notes.append(f"{cause} A small fault could hide in that.")
            elif settings.jax_fn is None:
                self.notes.append("To compare nodes, use TensorFlow or a recording that has them.")
            return report
        far_off = [tensor for tensor in report.tensors if tensor.ratio > NEAR_MISS]
        blames_gradients = is_bad and all("gradient" in tensor.kind for tensor in far_off)
        kernels = reference.kernels(settings.grad and (nodes_decide or blames_gradients))
        if writer is not None and settings.nodes:
            writer.kernels, kernels = kernels, writer
        call = self.call.in_full_precision() if self.is_mixed else self.call
        results, first_bad = nodes.compare_nodes(call, self.params, reference.inputs, kernels)
        report = dataclasses.replace(report, nodes=results, first_bad_node=first_bad)
        if is_doubtful:
            self.notes.append(f"{cause} So each node was compared as well, in its own dtype.")
        if first_bad is not None:
            return dataclasses.replace(report, status="mismatch") if nodes_decide else report
        if is_bad and results and not far_off and self._may_be_rounding:
            tensors = tuple(map(verdicts.excused, report.tensors))
            return dataclasses.replace(report, status="match", tensors=tensors)
        summed = [node.name for node in results if nodes.IN_FLOAT32 in node.detail]
        if is_bad and summed:
            self.notes.append(
                f"TensorFlow loses digits by summing in 16 bits in the nodes {summed[:8]}. Ours"
                " match its float32 kernel there, and no other node differs."
            )
        elif is_bad:
            self.notes.append(
                f"None of the {len(results)} nodes that TensorFlow can run alone differs when given"
                " TensorFlow's inputs. The cause lies in the weights, in control flow, in `jit`,"
                " or in rounding that adds up."
            )
        return report

    def _with_layers(self, report: Report, reference: Reference) -> Report:
        if not any(x.kind == "output" and x.status == "mismatch" for x in report.tensors):
            return report
        progress.announce("comparing the layers")
        want = {name: x for (kind, name), x in reference.results.items() if kind == "output"}
        try:
            name, finding = layers.first_bad_layer(
                self.call, self.params, self.runner.outputs, reference.inputs, want
            )
        except (Tf2JaxError, TypeError, ValueError) as error:
            cause = jax_side.first_line(error)
            name, finding = None, f"No layer was compared, which takes `jit` on both sides: {cause}"
        self.notes.append(finding)
        return dataclasses.replace(report, first_bad_layer=name)

    def report(self, reference: Reference, inputs: Mapping[str, str], writer: Any) -> Report:
        got, has_raised = self._ours(reference)
        tensors, is_doubtful = self._tensors(got, reference)
        status: Any = "mismatch" if has_raised else _status(tensors)
        if status == "unchecked":
            self.notes.append("No output could be compared.")
        is_ours = status == "mismatch" and self.settings.jax_fn is None
        if other := self._other_weights(reference) if is_ours else []:
            self.notes.append(
                f"{len(other)} params differ from TensorFlow's variables: {other[:8]}"
            )
        is_fixed = self.settings.rtol is not None or self.settings.atol is not None
        self._may_be_rounding = not (has_raised or other or is_fixed)
        where = f"{reference.description}; JAX {jax.__version__} on {jax.default_backend().upper()}"
        report = Report(self.subject.name, status, where, dict(inputs), tuple(tensors))
        report = self._with_nodes(report, reference, writer, is_doubtful)
        if self.settings.jax_fn is not None:
            report = self._with_layers(report, reference)
        gradients = [tensor for tensor in report.tensors if "gradient" in tensor.kind]
        if self.settings.grad and report.passed and _status(gradients) != "match":
            report = dataclasses.replace(report, status="unchecked")
            self.notes.append(
                "The outputs match, but no gradient could be compared. That takes a floating-point"
                " output that is not random, and TensorFlow's gradient of it for an input or a"
                " trainable variable. Leave out the gradients to check the outputs alone."
            )
        return dataclasses.replace(
            report, notes=(*reference.notes, *self.runner.notes, *self.notes)
        )

    def finish_recording(
        self, writer: Any, reference: Reference, inputs: Mapping[str, str]
    ) -> None:
        doubted: dict[Key, float] = {
            key: eps
            for key, value in reference.results.items()
            if value is not None and (eps := verdicts.precision_of(key, value, self.traits))
        }
        *_, noise = reference.measure(doubted)
        program = self.subject.program
        origin = recordings.Origin(
            self.subject.fingerprint(),
            self.subject.selection,
            list(program.traces).index(self.call.trace),
            self.settings.grad,
            inputs,
            self.subject.entry(),
            self.is_mixed,
        )
        writer.finish(origin, reference, noise)


def _status(tensors: list[TensorResult]) -> Any:
    if any(tensor.status == "mismatch" for tensor in tensors):
        return "mismatch"
    deciding = [tensor for tensor in tensors if tensor.kind == "output"] or tensors
    return "match" if any(tensor.status == "match" for tensor in deciding) else "unchecked"
