"""Example strings of the kind that a model parses: text, numbers, images, audio or protos."""

from __future__ import annotations

import io
import math
import wave
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax._formats import protos
from tf2jax._graph.ir import Closure, Node
from tf2jax._optional import require
from tf2jax._passes.cuts import downstream
from tf2jax._passes.inline import inline_calls

_WORDS = b"the of and to in is it that was for on with as at by this from one good not".split()
_IMAGE_OPS = ("DecodeJpeg", "DecodePng", "DecodeImage", "DecodeAndCropJpeg")
_EXAMPLE_OPS = ("ParseExample", "ParseExampleV2", "ParseSingleExample")

Random = np.random.Generator
# From pixels, and whether a JPEG is wanted, to the bytes of a file.
Encoder = Callable[[np.ndarray, bool], bytes]


def parses(node: Node) -> bool:
    return node.op in (*_IMAGE_OPS, *_EXAMPLE_OPS, "DecodeWav", "StringToNumber")


def vocabulary(closure: Closure) -> list[bytes]:
    """Words from the model's lookup tables, so that not every one is unknown to it."""
    keys = (table.contents[0] for table in closure.tables if table.contents)
    return [word for known in keys if known.dtype == object for word in known.ravel()[:500] if word]


def _text(rng: Random, words: Sequence[bytes], count: int) -> bytes:
    return b" ".join(words[i] for i in rng.integers(0, len(words), count))


def _image(rng: Random, is_jpeg: bool, encode: Encoder) -> bytes:
    # Flat grey blocks, which all JPEG decoders agree on.
    blocks = rng.integers(0, 256, (6, 6, 1), np.uint8)
    return encode(blocks.repeat(8, 0).repeat(8, 1).repeat(3, 2), is_jpeg)


def _audio(rng: Random) -> bytes:
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(rng.integers(-8000, 8000, 16000).astype("<i2").tobytes())
    return buffer.getvalue()


def _features(node: Node, operands: Sequence[Any]) -> list[tuple[bytes, np.dtype, int]]:
    """The key, dtype and number of values of each feature that a parser reads."""
    attrs = node.attrs
    dtypes = [*attrs["sparse_types"], *attrs["Tdense"], *attrs.get("ragged_value_types", ())]
    counts = [2] * len(attrs["sparse_types"])
    counts += [math.prod(n or 2 for n in shape or ()) for shape in attrs["dense_shapes"]]
    counts += [2] * (len(dtypes) - len(counts))
    if node.op == "ParseSingleExample":
        keys = [*attrs["sparse_keys"], *attrs["dense_keys"]]
    else:
        lists = operands[2:5] if node.op == "ParseExampleV2" else operands[2 : 2 + len(dtypes)]
        keys = [key for listed in lists for key in np.ravel(listed)]
    return list(zip(keys, dtypes, counts, strict=False))


def _example(rng: Random, node: Node, operands: Sequence[Any], words: Sequence[bytes]) -> bytes:
    example = protos.Example()
    for key, dtype, count in _features(node, operands):
        feature = example.features.feature[key.decode(errors="replace")]
        if dtype.kind == "f":
            feature.float_list.value.extend(rng.standard_normal(count).tolist())
        elif dtype.kind == "i":
            feature.int64_list.value.extend(rng.integers(0, 2, count).tolist())
        else:
            feature.bytes_list.value.extend(_text(rng, words, 1) for _ in range(count))
    return example.SerializeToString(deterministic=True)


def _recipe(
    rng: Random, readers: dict[Node, Any], words: list[bytes], encode: Encoder | None
) -> tuple[Callable[[], bytes], str]:
    node, operands = next(iter(readers.items()), (None, None))
    if node is None:
        return lambda: _text(rng, words, rng.choice([1, 1, 6])), "words"
    if node.op in _IMAGE_OPS and encode:
        return lambda: _image(rng, "Jpeg" in node.op, encode), "encoded images"
    if node.op == "DecodeWav":
        return lambda: _audio(rng), "WAV files of noise"
    if node.op in _EXAMPLE_OPS:
        return lambda: _example(rng, node, operands or (), words), "serialized tf.Example protos"
    return lambda: b"%d" % rng.integers(1, 5), "numbers"


def make(
    rng: Random,
    shape: tuple[int, ...],
    readers: dict[Node, Any],
    words: list[bytes],
    encode: Encoder | None,
) -> tuple[np.ndarray, str]:
    """`readers` has the nodes that parse the strings, each with its operands if they are known."""
    one, how = _recipe(rng, readers, words or _WORDS, encode)
    return np.array([one() for _ in range(math.prod(shape))], object).reshape(shape), how


def _with_pillow(pixels: np.ndarray, is_jpeg: bool) -> bytes:
    image, buffer = require("PIL.Image", "Decoding images").fromarray(pixels), io.BytesIO()
    image.save(buffer, "JPEG" if is_jpeg else "PNG")
    return buffer.getvalue()


def parsable(closure: Closure, position: int, shape: tuple[int, ...]) -> np.ndarray:
    """Strings for an input, that suit the first parser after it."""
    function = inline_calls(closure.function)
    after = downstream(function.nodes, {function.args[position]})
    values = {node.output: node.attrs["value"] for node in function.nodes if node.op == "Const"}
    nodes = (node for node in function.nodes if node.name in after)
    inner = (x for n in nodes for x in [n, *(each for f in n.callees for _, each in f.walk())])
    readers = {node: [values.get(x, ()) for x in node.inputs] for node in inner if parses(node)}
    return make(np.random.default_rng(0), shape, readers, vocabulary(closure), _with_pillow)[0]
