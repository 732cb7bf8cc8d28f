"""Convert a zoo of models to TFLite in four forms, and compare each with TFLite's interpreter.

    python tools/check_tflite.py ZOO CACHE [NAME ...]

Each folder of ZOO holds a SavedModel and reference.npz, with inputs (`in/NAME`) and TensorFlow's
outputs (`out/NAME`). Converted files are kept in CACHE. Where a model's outputs differ, each
operator is run on the interpreter's own inputs. If all then agree, the cause is a float whose last
bit tipped a rounding to int8, and the verdict is "rounding". A loop counts as one operator, so
such a rounding inside of it is reported as a failure.
"""

import argparse
import collections
import contextlib
import copy
import multiprocessing
import os
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import tensorflow as tf
from flatbuffers import Builder
from tensorflow.lite.python import schema_py_generated as schema

import tf2jax
from tf2jax._check.tensorflow import lite
from tf2jax._formats.tflite import read_flatbuffer
from tf2jax._sources.tflite.subgraph import operator_name

FORMS = ("float32", "float16", "dynamic", "int8")
SIGNATURE = "serving_default"
# The interpreter has no Flex ops. Such a model is compared in float32 alone.
WITHOUT_INTERPRETER = " with TensorFlow, as the interpreter cannot run it"
# As shares of a tensor's largest value. Integers must be equal.
FOR_A_MODEL, FOR_AN_OPERATOR = 2e-4, 2e-5


def recorded(folder, side="in"):
    with np.load(folder / "reference.npz") as arrays:
        return {k.partition("/")[2]: arrays[k] for k in arrays if k.startswith(f"{side}/")}


def _convert(folder, form, with_flex, path):
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder), [SIGNATURE])
    if with_flex:
        converter.target_spec.supported_ops.add(tf.lite.OpsSet.SELECT_TF_OPS)
    converter.optimizations = [] if form == "float32" else [tf.lite.Optimize.DEFAULT]
    if form == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if form == "int8":
        converter.representative_dataset = lambda: [recorded(folder)]
    path.write_bytes(converter.convert())


def _reply(pipe, function, *args):
    # The converter prints whole graphs.
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    warnings.simplefilter("ignore")
    try:
        pipe.send(function(*args))
    except Exception as error:
        pipe.send(f"FAILED {_brief(error)}")


def _brief(error):
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def apart(function, *args):
    """Its result, from a process of its own, as TFLite crashes on some models."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tensorflow", "tf2jax._sources.load"])
    ours, theirs = context.Pipe(duplex=False)
    (worker := context.Process(target=_reply, args=(theirs, function, *args))).start()
    theirs.close()
    try:
        return ours.recv()
    except EOFError:
        worker.join()
        return f"FAILED with the status {worker.exitcode}"


def converted(folder, form, cache):
    """The model's file in this form. If there is none, the .txt file beside it says why."""
    cache.mkdir(parents=True, exist_ok=True)
    path = cache / f"{folder.name}.{form}.tflite"
    if not (path.exists() or path.with_suffix(".txt").exists()):
        for with_flex in (False, True) if form == "float32" else (False,):
            if not (failure := apart(_convert, folder, form, with_flex, path)):
                return path
        path.with_suffix(".txt").write_text(failure.removeprefix("FAILED "))
    return path


def _error(got, want, least=1e-6):
    got = np.asarray(got)
    if got.shape != want.shape:
        return np.inf
    if want.dtype.kind not in "fc":
        return np.inf if (got != want).any() else 0.0
    differs = (got != want) & ~(np.isnan(got) & np.isnan(want))
    largest = abs(want[np.isfinite(want)]).max(initial=least)
    return np.nan_to_num(abs(got - want)[differs] / largest, nan=np.inf).max(initial=0)


def _packed(model):
    (builder := Builder()).Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _with_unsigned_sums(data):
    """The reference kernel of SUM is wrong for int8, so the same values reach it in uint8."""
    model, kinds = schema.ModelT.InitFromPackedBuf(data), schema.TensorType
    codes, quantize = model.operatorCodes, schema.BuiltinOperator.QUANTIZE
    if all(code.builtinCode != schema.BuiltinOperator.SUM for code in codes):
        return data
    codes.append(schema.OperatorCodeT(quantize, None, 1, quantize))

    def unsigned(graph, index):
        graph.tensors.append(twin := copy.deepcopy(graph.tensors[index]))
        twin.type, twin.quantization.zeroPoint = kinds.UINT8, twin.quantization.zeroPoint + 128
        return len(graph.tensors) - 1

    def steps(graph, op):
        is_sum = codes[op.opcodeIndex].builtinCode == schema.BuiltinOperator.SUM
        if not is_sum or graph.tensors[op.inputs[0]].type != kinds.INT8:
            return [op]
        (x, axes), (y,) = op.inputs, op.outputs
        op.inputs, op.outputs = [unsigned(graph, x), axes], [unsigned(graph, y)]
        before = schema.OperatorT(len(codes) - 1, [x], op.inputs[:1])
        return [before, op, schema.OperatorT(len(codes) - 1, op.outputs, [y])]

    for graph in model.subgraphs:
        graph.operators = [step for op in graph.operators or () for step in steps(graph, op)]
    return _packed(model)


@contextlib.contextmanager
def _oracle(path):
    with tempfile.TemporaryDirectory() as folder:
        (mended := Path(folder, path.name)).write_bytes(_with_unsigned_sums(path.read_bytes()))
        with lite.opened(mended, SIGNATURE) as runner:
            yield runner


def interpreted(path, inputs):
    with _oracle(path) as runner:
        return {key: y for (_, key), y in runner.values(inputs, {}).items()}


def _ours(path, inputs):
    fn, params = tf2jax.load(path)
    return fn.apply(params, inputs)


def _largest_error(got, want):
    return max(_error(got[key], y) for key, y in want.items())


def _cut_apart(path, inputs):
    """A model in which each operator reads inputs of its own, their values, and whose they are."""
    with _oracle(path) as runner:
        interpreter = runner.interpreter(experimental_preserve_all_tensors=True)
    interpreter.get_signature_runner(SIGNATURE)(**inputs)
    model, record = schema.ModelT.InitFromPackedBuf(path.read_bytes()), read_flatbuffer(path)
    graph, values, makers, twins = model.subgraphs[0], {}, {}, {}
    computed = set(graph.inputs)
    model.signatureDefs, graph.inputs, graph.outputs = None, list(graph.inputs), []
    for index, tensor in enumerate(graph.tensors):
        tensor.name = f"t{index}"

    def feed(index, place):
        tensor = graph.tensors[place]
        values[tensor.name] = interpreter.get_tensor(index)
        tensor.shape, tensor.shapeSignature = list(values[tensor.name].shape), None

    for index in graph.inputs:
        feed(index, index)
    for op, stored in zip(graph.operators, record.subgraphs[0].operators, strict=True):
        is_computed = not computed.isdisjoint(op.inputs)
        op.inputs = [twins.get(index, index) for index in op.inputs]
        for index in op.outputs if is_computed else ():
            computed.add(index)
            tensor, kinds = graph.tensors[index], schema.TensorType
            # Other tensors, such as shapes, stay as they are.
            if tensor.type in (kinds.FLOAT32, kinds.INT8):
                makers[tensor.name] = (
                    operator_name(record, stored),
                    graph.tensors[op.inputs[0]].name,
                )
                twins[index] = len(graph.tensors)
                graph.tensors.append(copy.copy(tensor))
                graph.tensors[-1].name += "_given"
                feed(index, twins[index])
    graph.inputs, graph.outputs = [*graph.inputs, *twins.values()], list(twins)
    return _packed(model), values, makers


def _wrong_operators(path, inputs):
    data, values, makers = _cut_apart(path, inputs)
    with tempfile.TemporaryDirectory() as folder:
        (cut := Path(folder, "cut.tflite")).write_bytes(data)
        got = _ours(cut, values)
    for key, (name, first_input) in makers.items():
        # The terms of a mean can cancel, and leave nothing but their rounding errors.
        least = abs(values[first_input]).mean() if name == "MEAN" else 1e-6
        if (error := _error(got[key], values[f"{key}_given"], least)) > FOR_AN_OPERATOR:
            yield f"{name} {key} ({error:.1e})"


def _verdict(folder, path, want):
    inputs = recorded(folder)
    error = _largest_error(_ours(path, inputs), want or recorded(folder, "out"))
    if error <= FOR_A_MODEL:
        return f"match {error:.1e}" + (not want) * WITHOUT_INTERPRETER
    if wrong := list(_wrong_operators(path, inputs)):
        return f"FAILED {error:.1e}: {', '.join(wrong[:8])}"
    default = tf.lite.Interpreter(str(path)).get_signature_runner(SIGNATURE)(**inputs)
    spread = _largest_error(default, want)
    return f"rounding {error:.1e} (TFLite's default kernels differ by {spread:.1e})"


def verdict(folder, form, cache):
    if not (path := converted(folder, form, cache)).exists():
        return f"skipped by the converter, {path.with_suffix('.txt').read_text()}"
    if isinstance(want := apart(interpreted, path, recorded(folder)), str):
        if form != "float32":
            return f"skipped by the interpreter, {want.removeprefix('FAILED ')}"
        want = None
    return apart(_verdict, folder, path, want)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("zoo", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("names", nargs="*", help="by default, all that take no strings")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    options, counts = parser.parse_args(), collections.Counter()
    found = sorted(x.parent for x in options.zoo.glob("*/reference.npz"))
    for folder in [options.zoo / name for name in options.names] or found:
        if any(x.dtype.kind == "S" for x in recorded(folder).values()):
            continue
        for form in options.forms:
            text = verdict(folder, form, options.cache)
            counts[text.split()[0]] += 1
            print(f"{folder.name}, {form}: {text}", flush=True)
            if text.endswith(WITHOUT_INTERPRETER):
                break
    print(dict(counts))
    return bool(counts["FAILED"])


if __name__ == "__main__":
    sys.exit(main())
