"""`tf2jax inspect`."""

from __future__ import annotations

import argparse
import collections
import itertools
import json
import math
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tf2jax import _config
from tf2jax._api.binding import in_call_order
from tf2jax._api.layer_listing import list_layers
from tf2jax._api.structure import TensorSpec
from tf2jax._api.tensor_listing import list_tensors
from tf2jax._api.typed_graphs import typed_graph
from tf2jax._check import examples, subjects
from tf2jax._check.calls import Call, default_call, input_specs, output_specs
from tf2jax._check.report import printable
from tf2jax._check.traits import is_random
from tf2jax._cli import terminal
from tf2jax._cli.arguments import load_options
from tf2jax._eval.support import check_supported, unsupported_ops
from tf2jax._formats.dtypes import STRING, dtype_name
from tf2jax._formats.local_copy import LocalCopy, local_copy
from tf2jax._graph.ir import INTERNAL_PREFIX
from tf2jax._graph.printer import print_graph
from tf2jax._passes.inline import short_name
from tf2jax._passes.layers.records import Layer
from tf2jax._passes.pipeline import optimize
from tf2jax._sources.formats import keras_path, read_graphs
from tf2jax._sources.saved_model.model import Model
from tf2jax.errors import InputError, InvalidArgumentError, Tf2JaxError, UnsupportedError

_KINDS = {"saved_model": "SavedModel", "graph_def": "GraphDef", "tfjs": "TF.js", "tflite": "TFLite"}
_MOST_LISTED = 12
_MOST_SHAPES_TRIED = 12


def _specs(specs: Mapping[str, TensorSpec]) -> dict[str, Any]:
    return {k: {"dtype": dtype_name(x.dtype), "shape": x.shape} for k, x in specs.items()}


def _why_no_jit(subject: subjects.Subject, call: Call) -> str | None:
    for kind, specs in (("input", input_specs(call.trace)), ("output", output_specs(call.trace))):
        if texts := [name for name, spec in specs.items() if spec.dtype == STRING]:
            return f"The {kind} {texts[0]!r} holds strings, which `jit` cannot take or return."
    reasons = []
    made = examples.candidates(call, subject.params, 0)
    for example in itertools.islice(made, 0, 2 * _MOST_SHAPES_TRIED, 2):
        try:
            with warnings.catch_warnings(action="ignore"):
                examples.trace_shapes(call, subject.params, example.inputs)
            return None
        except InvalidArgumentError as error:
            reasons.append(f"No shapes that were tried for the unknown dimensions fit. {error}")
        except (Tf2JaxError, TypeError, ValueError) as error:
            return str(error)
    return reasons[0]


def _graph(subject: subjects.Subject, call: Call) -> str:
    """With symbolic sizes if the model allows them, and else with those of a made-up input."""
    specs, scope, reason = input_specs(call.trace), jax.export.SymbolicScope(), ""
    made = examples.candidates(call, subject.params, 0)
    tries = (list(x.inputs.values()) for x in itertools.islice(made, 0, 2 * _MOST_SHAPES_TRIED, 2))

    def symbolic(spec: TensorSpec) -> jax.ShapeDtypeStruct:
        names = (
            n if n is not None else f"n{i}" if i else "batch"
            for i, n in enumerate(spec.shape or ())
        )
        shape = jax.export.symbolic_shape(",".join(map(str, names)), scope=scope)
        return jax.ShapeDtypeStruct(shape, spec.dtype)

    is_plain = all(spec.shape is not None and spec.dtype != STRING for spec in specs.values())
    open_sizes: list[list[Any]] = [list(map(symbolic, specs.values()))] if is_plain else []
    for tensors in itertools.chain(open_sizes, tries):
        try:
            typed = typed_graph(subject.program, call.trace, subject.params, tensors)
            with _config.overridden(subject.program.options):
                return print_graph(optimize(typed), short_name)
        except Tf2JaxError as error:
            reason = str(error)
    return f"It has no typed graph, since `jit` cannot trace it. {reason}"


def _layer(layer: Layer) -> dict[str, Any]:
    return {
        **{key: getattr(layer, key) for key in ("kind", "params", "output_shape", "config")},
        "layers": {part.name: _layer(part) for part in layer.layers.values()},
    }


def _layers(subject: subjects.Subject, as_json: bool) -> dict[str, Any]:
    found = list_layers(subject.program, subject.params, (), {}, is_lenient=True)
    if not as_json:
        return {"layers": repr(found)}
    listed = {name: _layer(layer) for name, layer in found.items()}
    return {
        "layers": listed,
        "params_in_no_layer": found.other_params,
        "why_layers_are_partial": found.why_partial,
    }


def _stages(call: Call) -> dict[str, Any]:
    """The number of nodes in each stage, and the tensors that it hands on."""
    stages = call.program.stages(call.trace)
    parts = {
        "preprocess": (stages.parts.before, stages.feature_names),
        "core": (stages.parts.core, stages.result_names),
        "postprocess": (stages.parts.after, list(output_specs(call.trace))),
    }
    return {
        name: {"nodes": sum(1 for _ in function.walk()), "results": results}
        for name, (function, results) in parts.items()
        if function is not None
    }


def _entry(path: Path, options: dict[str, Any], arguments: argparse.Namespace) -> dict[str, Any]:
    subject = subjects.open_stored(path, options)
    call = default_call(subject.program)
    function = call.trace.closure.function
    nodes = [node for _, node in function.walk()]
    counts = collections.Counter(n.op for n in nodes if not n.op.startswith(INTERNAL_PREFIX))
    variables = {variable.key: variable for variable in subject.program.variables}
    entry: dict[str, Any] = {
        "name": subject.program.name,
        "inputs": _specs(in_call_order(input_specs(call.trace), subject.program.binding)),
        "outputs": _specs(output_specs(call.trace)),
        "params": {
            key: {
                "dtype": dtype_name(variables[key].dtype if key in variables else value.dtype),
                "shape": np.shape(value),
                "trainable": key in variables and variables[key].trainable,
            }
            for key, value in subject.params.items()
        },
        "ops": dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))),
        "unsupported_ops": sorted(unsupported_ops(function)),
        "random": any(map(is_random, nodes)),
    }
    if arguments.tensors:
        entry["tensors"] = _specs(list_tensors(subject.program, subject.params, (), {}))
    if arguments.layers:
        entry |= _layers(subject, arguments.json)
    try:
        check_supported(function)
    except UnsupportedError as error:
        return entry | {"converts": False, "jits": False, "reason": str(error)}
    reason = _why_no_jit(subject, call)
    if call.trace.has_strings:
        entry["stages"] = _stages(call)
    if arguments.graph:
        entry["graph"] = _graph(subject, call)
    return entry | {"converts": True, "jits": reason is None, "reason": reason}


def _survey(arguments: argparse.Namespace, copy: LocalCopy) -> dict[str, Any]:
    options = load_options(arguments)
    if keras_path(copy.path):
        survey = {"path": arguments.model, "kind": "Keras", "tensorflow_version": None}
        survey |= {key: [] for key in ("tags", "signatures", "functions")}
        return survey | {"entries": [_entry(copy.path, options, arguments)]}
    model = Model(read_graphs(copy.path, arguments.dequantize), arguments.tags)
    functions = model.objects.function_paths() if model.objects else []
    is_chosen = bool(options.keys() - {"tags", "dequantize"})
    choices = [] if is_chosen else [{"signature": name} for name in model.signatures]
    if not (is_chosen or choices):
        choices = [{"function": path} for path in functions if "." not in path]
    entries = []
    for choice in choices or [{}]:
        name = next(iter(choice.values()), model.files.path.stem)
        terminal.show_progress(f"inspecting {name}")
        try:
            entries.append(_entry(copy.path, options | choice, arguments))
        except (InputError, UnsupportedError) as error:
            if is_chosen and isinstance(error, InputError):
                raise
            reason = copy.as_named_by_user(str(error))
            entries.append({"name": name, "converts": False, "jits": False, "reason": reason})
    return {
        "path": arguments.model,
        "kind": _KINDS.get(model.files.kind, "MetaGraph"),
        "tensorflow_version": model.meta.meta_info_def.tensorflow_version or None,
        "tags": [sorted(meta.meta_info_def.tags) for meta in model.files.meta_graphs],
        "signatures": model.signatures,
        "functions": functions,
        "entries": entries,
    }


def _listing(title: str, specs: Mapping[str, Any], most: int | None = None) -> Iterator[str]:
    yield f"  {title}" if specs else f"  {title} none"
    for name, spec in itertools.islice(specs.items(), most):
        dims = (
            ["..."] if spec["shape"] is None else ["?" if n is None else n for n in spec["shape"]]
        )
        frozen = ", not trainable" * (spec.get("trainable") is False)
        yield f"    {name}: {spec['dtype']}[{', '.join(map(str, dims))}]{frozen}"
    if most is not None and len(specs) > most:
        yield f"    and {len(specs) - most} more, which --json lists"


def _entry_lines(entry: dict[str, Any]) -> Iterator[str]:
    yield from ("", entry["name"])
    yield f"  converts: {'yes' if entry['converts'] else 'no'}"
    yield f"  jits: {'yes' if entry['jits'] else 'no'}"
    yield from (f"    {x}" for x in terminal.with_flags(entry["reason"] or "").split("\n") if x)
    if "inputs" not in entry:
        return
    if entry["random"]:
        yield "  has random ops, which need rng="
    for name, stage in entry.get("stages", {}).items():
        yield f"  {name}: {stage['nodes']} nodes, giving {', '.join(stage['results'])}"
    yield from _listing("inputs:", entry["inputs"])
    yield from _listing("outputs:", entry["outputs"])
    params = entry["params"]
    numbers = sum(math.prod(spec["shape"]) for spec in params.values())
    title = f"params: {len(params)} arrays, {numbers:,} numbers" if params else "params:"
    yield from _listing(title, params, _MOST_LISTED)
    yield f"  ops: {sum(entry['ops'].values())} nodes"
    counts = [f"{op} {count}" for op, count in entry["ops"].items()]
    yield from (f"    {', '.join(counts[i : i + 5])}" for i in range(0, len(counts), 5))
    if "tensors" in entry:
        yield from _listing("tensors:", entry["tensors"])
    for title in (title for title in ("layers", "graph") if title in entry):
        yield f"  {title}:"
        yield from (f"    {line}".rstrip() for line in entry[title].split("\n"))


def _lines(survey: dict[str, Any]) -> Iterator[str]:
    version = survey["tensorflow_version"]
    yield f"{survey['path']}: {survey['kind']}" + f" from TensorFlow {version}" * bool(version)
    tags = [",".join(names) for names in survey["tags"] if names]
    for title, names in {
        "tags": tags,
        **{k: survey[k] for k in ("signatures", "functions")},
    }.items():
        more = f" and {len(names) - _MOST_LISTED} more" * (len(names) > _MOST_LISTED)
        if names:
            yield f"  {title}: {'; '.join(names[:_MOST_LISTED])}{more}"
    for entry in survey["entries"]:
        yield from _entry_lines(entry)


def main(arguments: argparse.Namespace) -> int:
    with local_copy(arguments.model) as copy:
        survey = _survey(arguments, copy)
    lines = map(printable, _lines(survey))
    terminal.say(json.dumps(survey, indent=2) if arguments.json else "\n".join(lines))
    return 0
