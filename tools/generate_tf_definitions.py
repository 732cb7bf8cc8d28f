"""Writes TensorFlow's message and op definitions to tf2jax/_formats/data.

Run it with the newest TensorFlow that tf2jax supports:

    python tools/generate_tf_definitions.py
"""

import importlib
import zlib
from pathlib import Path

from google.protobuf import descriptor_pb2
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session

DATA = Path(__file__).resolve().parents[1] / "tf2jax" / "_formats" / "data"

PROTO_MODULES = [
    "core.example.example",
    "core.example.feature",
    "core.framework.function",
    "core.framework.graph",
    "core.framework.op_def",
    "core.framework.variable",
    "core.protobuf.control_flow",
    "core.protobuf.meta_graph",
    "core.protobuf.saved_model",
    "core.protobuf.saved_object_graph",
    "core.protobuf.saver",
    "core.protobuf.struct",
    "core.protobuf.tensor_bundle",
    "core.protobuf.trackable_object_graph",
    "core.util.saved_tensor_slice",
    "python.training.checkpoint_state",
]


def descriptor_set():
    """The .proto files, each after those that it imports."""
    files = {}

    def add(file):
        if file.name not in files:
            for dependency in file.dependencies:
                add(dependency)
            files[file.name] = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)

    for module in PROTO_MODULES:
        add(importlib.import_module(f"tensorflow.{module}_pb2").DESCRIPTOR)
    return descriptor_pb2.FileDescriptorSet(file=files.values())


def op_list():
    """Every registered op, hidden ones too, by name and without its documentation."""
    # Importing this module registers the Xla* ops.
    importlib.import_module("tensorflow.compiler.tf2xla.python.xla")
    registered = pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
    ops = sorted(op_def_pb2.OpList.FromString(registered).op, key=lambda op: op.name)
    for op in ops:
        op.ClearField("summary")
        for part in (op, *op.input_arg, *op.output_arg, *op.attr):
            part.ClearField("description")
    return op_def_pb2.OpList(op=ops)


def write(name, data):
    print(f"{name}: {(DATA / name).write_bytes(zlib.compress(data, 9))} bytes")


def main():
    for name, message in {"protos.pb.zlib": descriptor_set(), "ops.pb.zlib": op_list()}.items():
        write(name, message.SerializeToString(deterministic=True))


if __name__ == "__main__":
    main()
