"""Writes a saved_model.cpb, which TensorFlow's public builds read but cannot write."""

import struct

from tests.formats.support import varint
from tf2jax._formats import protos
from tf2jax._formats.chunked import metadata_class

BLOCK = 1 << 16


class RecordFile:
    """A Riegeli file. Its hashes are zeros, unless `digest` is the real function."""

    def __init__(self, compress=None, digest=lambda data: 0):
        self.data, self._compress, self._digest = bytearray(), compress, digest
        self._add(b"s", b"", 0, 0)
        self.data[:8] = bytes.fromhex("83af70d10d884a3f")

    def _hashed(self, data):
        return struct.pack("<Q", self._digest(data)) + data

    def _add(self, kind, data, count, size):
        fields = struct.pack("<QQQQ", len(data), self._digest(data), count << 8 | kind[0], size)
        start, rest, blocks = len(self.data), self._hashed(fields) + data, []
        while rest or len(self.data) < start + count:
            if len(self.data) % BLOCK == 0:
                blocks.append(len(self.data))
                self.data += bytes(24)
            room = -len(self.data) % BLOCK
            self.data += rest[:room] or b"\0"
            rest = rest[room:]
        for block in blocks:
            distances = struct.pack("<QQ", block - start, len(self.data) - block)
            self.data[block : block + 24] = self._hashed(distances)
        return list(range(start, start + count))

    def add(self, records):
        """Writes one chunk, and returns the positions of its records."""
        sizes, values = b"".join(varint(len(record)) for record in records), b"".join(records)
        size, code = len(values), b"b" if self._compress else b"\0"
        if self._compress:
            sizes, values = (varint(len(part)) + self._compress(part) for part in (sizes, values))
        return self._add(b"r", code + varint(len(sizes)) + sizes + values, len(records), size)


def _tag(*steps):
    """Numbers are fields, lists are indices, and strings are keys."""
    kinds = {int: lambda n: {"field": n}, list: lambda i: {"index": i[0]}}
    return [kinds.get(type(step), lambda key: {"map_key": {"s": key}})(step) for step in steps]


def split(model):
    """Cuts as TensorFlow does: constants' bytes, whole functions, and runs of nodes."""
    model = protos.SavedModel.FromString(model.SerializeToString())
    graph, in_graph, parts = model.meta_graphs[0].graph_def, (2, [0], 2), []
    bodies = [((*in_graph, 1), graph.node)]
    for index, function in enumerate(graph.library.function):
        bodies.append(((*in_graph, 2, 1, [index], 3), function.node_def))
    for place, nodes in bodies:
        for index, node in enumerate(nodes):
            if node.op == "Const" and (tensor := node.attr["value"].tensor).tensor_content:
                parts.append((_tag(*place, [index], 5, "value", 8, 4), tensor.tensor_content))
                tensor.ClearField("tensor_content")
    for index, function in enumerate(graph.library.function):
        parts.append((_tag(*in_graph, 2, 1, [index]), function.SerializeToString()))
        function.Clear()
    for start in range(0, len(graph.node), 5):
        run = protos.GraphDef(node=graph.node[start : start + 5])
        parts.append((_tag(*in_graph), run.SerializeToString()))
    graph.ClearField("node")
    return model.SerializeToString(), parts


def chunked_bytes(model, edit=lambda metadata: None, **how):
    first, parts = split(model)
    chunks, file = [first, *(data for _, data in parts)], RecordFile(**how)
    offsets = [offset for i in range(0, len(chunks), 3) for offset in file.add(chunks[i : i + 3])]
    fields = [{"field_tag": p[0], "message": {"chunk_index": i}} for i, p in enumerate(parts, 1)]
    metadata = metadata_class()(
        chunks=[{"size": len(data), "offset": n} for data, n in zip(chunks, offsets, strict=True)],
        message={"chunk_index": 0, "chunked_fields": fields[::-1]},
    )
    edit(metadata)
    file.add([metadata.SerializeToString()])
    return bytes(file.data)
