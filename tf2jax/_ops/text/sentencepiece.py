"""SentencePiece, by the library that TensorFlow's kernels call."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tf2jax._eval.registry import Static, host_op
from tf2jax._formats.dtypes import STRING
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.strings.common import each, flattened, library, scalar, splits_of, vector
from tf2jax._ops.text.common import Tokens, check_ids, columns, rows_of
from tf2jax._values.resources import Resource
from tf2jax.errors import InvalidArgumentError, UnsupportedError

MAKING_OP = "SentencepieceOp"
_NO_SAMPLING = "It does not sample: `nbest_size` is 0 or 1, unless `return_nbest` is set."


@host_op(MAKING_OP, ignore=["container", "shared_name", "use_node_name_sharing"])
def tokenizer(*, model: bytes) -> Resource:
    return Resource("a SentencePiece model", initial=model)


@functools.lru_cache(4)
def _parsed(model: bytes) -> Any:
    processor = library("sentencepiece").SentencePieceProcessor()
    try:
        processor.load_from_serialized_proto(model)
    except (RuntimeError, ValueError) as error:
        raise InvalidArgumentError(f"The SentencePiece model is not valid: {error}") from None
    return processor


def _processor(handle: Resource) -> Any:
    model = getattr(handle, "initial", None)
    expect(isinstance(model, bytes), f"A SentencePiece model is needed here, not {handle!r}.")
    return _parsed(model)


def _marks(processor: Any, add_bos: np.ndarray, add_eos: np.ndarray) -> list[list[int]]:
    """The ids that go before a text, and those that go after it."""
    first = [processor.bos_id()] if scalar(add_bos, "add_bos") else []
    last = [processor.eos_id()] if scalar(add_eos, "add_eos") else []
    expect(-1 not in first + last, "The model has no piece for the start or the end of a text.")
    return [first, last]


def _count(nbest_size: np.ndarray, return_nbest: bool) -> int:
    """How many segmentations of each text are asked for, or 0 for just the best."""
    if return_nbest:
        expect(scalar(nbest_size, "nbest_size") >= 1, "nbest_size must be at least 1.")
        return int(nbest_size)
    if not np.isin(nbest_size, (0, 1)).all():
        raise UnsupportedError(
            f"With nbest_size={nbest_size}, SentencePiece samples from a random generator that no"
            " key decides. Export the tokenizer with nbest_size=0."
        )
    return 0


def _encoded(processor: Any, x: np.ndarray, count: int, kind: Any) -> list[Any]:
    texts = x.ravel().tolist()
    if not count:
        return processor.encode(texts, return_type=kind)
    try:
        found = [processor.nbest_encode(text, nbest_size=count, return_type=kind) for text in texts]
    except (RuntimeError, ValueError) as error:
        raise InvalidArgumentError(f"The model gives no n-best segmentations: {error}") from None
    return [row for rows in found for row in (rows.nbests if kind == "proto" else rows)]


def _as_bytes(piece: str | bytes) -> bytes:
    return piece.encode() if isinstance(piece, str) else piece


@host_op("SentencepieceTokenizeOp", limits=_NO_SAMPLING)
def tokenize(
    handle: Resource, x: Static, nbest_size: Static, alpha: Static,
    add_bos: Static, add_eos: Static, reverse: Static, *, out_type: np.dtype, return_nbest: bool,
) -> list[np.ndarray]:  # fmt: skip
    processor, step = _processor(handle), -1 if scalar(reverse, "reverse") else 1
    first, last = _marks(processor, add_bos, add_eos)
    if out_type == STRING:
        first, last = ([processor.id_to_piece(i).encode() for i in ids] for ids in (first, last))
    kind = bytes if out_type == STRING else int
    found = _encoded(processor, x, _count(nbest_size, return_nbest), kind)
    rows = [[*first, *row, *last][::step] for row in found]
    return [flattened(rows, out_type), splits_of(map(len, rows))]


@host_op("SentencepieceTokenizeWithOffsetsOp", limits=_NO_SAMPLING)
def tokenize_with_offsets(
    handle: Resource, x: Static, nbest_size: Static, alpha: Static,
    add_bos: Static, add_eos: Static, reverse: Static, *, out_type: np.dtype, return_nbest: bool,
) -> list[np.ndarray]:  # fmt: skip
    processor, step = _processor(handle), -1 if scalar(reverse, "reverse") else 1
    first, last = _marks(processor, add_bos, add_eos)

    def tokens(text: Any) -> Tokens:
        found = [
            *((i, processor.id_to_piece(i), 0, 0) for i in first),
            *((p.id, p.piece, p.begin, p.end) for p in text.pieces),
            *((i, processor.id_to_piece(i), 0, 0) for i in last),
        ]
        return [(_as_bytes(p) if out_type == STRING else i, a, b) for i, p, a, b in found[::step]]

    rows = list(map(tokens, _encoded(processor, x, _count(nbest_size, return_nbest), "proto")))
    splits, values, starts, ends = columns(rows, (out_type, np.int64, np.int64))
    return [values, splits, starts, ends]


@host_op("SentencepieceDetokenizeOp")
def detokenize(
    handle: Resource, x: Static, splits: Static, add_bos: Static, add_eos: Static, reverse: Static
) -> np.ndarray:
    processor, step = _processor(handle), -1 if scalar(reverse, "reverse") else 1
    _marks(processor, add_bos, add_eos)  # They stand for no text.
    if x.dtype != STRING:
        check_ids(x, processor.vocab_size())
    rows = rows_of(x, splits)
    return vector(processor.decode(row[::step], return_type=bytes) if row else b"" for row in rows)


@host_op("SentencepieceVocabSizeOp")
def vocab_size(handle: Resource) -> int:
    return _processor(handle).vocab_size()


@host_op("SentencepieceIdToStringOp")
def id_to_string(handle: Resource, ids: Static) -> np.ndarray:
    processor = _processor(handle)
    check_ids(ids, processor.vocab_size())
    return each(lambda index: processor.id_to_piece(index).encode(), ids)


@host_op("SentencepieceStringToIdOp")
def string_to_id(handle: Resource, pieces: Static) -> np.ndarray:
    return each(_processor(handle).piece_to_id, pieces, dtype=np.int32)
