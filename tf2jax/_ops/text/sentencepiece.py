"""SentencePiece, by the library that TensorFlow's kernels call."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tf2jax._eval.context import Context
from tf2jax._eval.registry import Static, host_op
from tf2jax._formats.dtypes import STRING
from tf2jax._formats.message_specs import message_classes
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.strings.common import each, flattened, library, scalar, splits_of, vector
from tf2jax._ops.text.common import check_ids, columns, rows_of
from tf2jax._values.resources import Resource
from tf2jax.errors import InvalidArgumentError, MissingDependencyError, UnsupportedError

MAKING_OP = "SentencepieceOp"
_NO_SAMPLING = "It does not sample: `nbest_size` is 0 or 1, unless `return_nbest` is set."
# Later ones round scores otherwise, and so choose another of several equally good segmentations.
_VERSIONS = ("0.2.0", "0.2.1")
_MESSAGES = message_classes(
    "sentencepiece",
    {
        "Piece": "1 bytes piece, 2 uint32 id, 4 uint32 begin, 5 uint32 end",
        "Text": "1 bytes text, 2 *Piece pieces",
        "Texts": "1 *Text texts",
    },
)


@host_op(MAKING_OP, ignore=["container", "shared_name", "use_node_name_sharing"])
def tokenizer(*, model: bytes) -> Resource:
    return Resource("a SentencePiece model", initial=model)


@functools.lru_cache(4)
def _parsed(model: bytes) -> Any:
    package = library("sentencepiece")
    if package.__version__ not in _VERSIONS:
        raise MissingDependencyError(
            f"SentencePiece {package.__version__} may split a text such as '******' otherwise than"
            f" TensorFlow does: pip install sentencepiece=={_VERSIONS[-1]}"
        )
    processor = package.SentencePieceProcessor()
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


def _segmented(processor: Any, texts: list[bytes], count: int) -> list[Any]:
    """A message for each text, or for each of its `count` best segmentations."""
    if not count:
        found = processor.encode(texts, out_type="serialized_proto")
        return list(map(_MESSAGES["Text"].FromString, found))
    found = [processor.nbest_encode(x, "serialized_proto", nbest_size=count) for x in texts]
    expect(all(found), "Only a unigram model has n-best segmentations.")
    return [text for data in found for text in _MESSAGES["Texts"].FromString(data).texts]


@host_op("SentencepieceTokenizeOp", "SentencepieceTokenizeWithOffsetsOp", limits=_NO_SAMPLING)
def tokenize(
    ctx: Context, handle: Resource, x: Static, nbest_size: Static, alpha: Static,
    add_bos: Static, add_eos: Static, reverse: Static, *, out_type: np.dtype, return_nbest: bool,
) -> list[np.ndarray]:  # fmt: skip
    processor, step = _processor(handle), -1 if scalar(reverse, "reverse") else 1
    first, last = _marks(processor, add_bos, add_eos)
    texts, count = x.ravel().tolist(), _count(nbest_size, return_nbest)
    has_offsets = "Offsets" in ctx.node.op
    if not (has_offsets or count or out_type == STRING):
        rows = [[*first, *row, *last][::step] for row in processor.encode(texts, out_type=int)]
        return [flattened(rows, out_type), splits_of(map(len, rows))]
    before, after = (
        [(processor.id_to_piece(i).encode(), i, 0, 0) for i in ids] for ids in (first, last)
    )
    tokens = [
        [*before, *((p.piece, p.id, p.begin, p.end) for p in text.pieces), *after][::step]
        for text in _segmented(processor, texts, count)
    ]
    splits, pieces, ids, *offsets = columns(tokens, (object, np.int32, np.int64, np.int64))
    return [pieces if out_type == STRING else ids, splits, *(offsets if has_offsets else ())]


def _as_text(piece: bytes) -> str:
    try:
        return piece.decode()
    except UnicodeDecodeError:
        raise UnsupportedError(f"The piece {piece!r} is not valid UTF-8.") from None


@host_op("SentencepieceDetokenizeOp")
def detokenize(
    handle: Resource, x: Static, splits: Static, add_bos: Static, add_eos: Static, reverse: Static
) -> np.ndarray:
    processor, step = _processor(handle), -1 if scalar(reverse, "reverse") else 1
    _marks(processor, add_bos, add_eos)  # They stand for no text.
    if x.dtype != STRING:
        check_ids(x, processor.vocab_size())
    rows = rows_of(each(_as_text, x) if x.dtype == STRING else x, splits)
    found = (processor.decode(row[::step], "serialized_proto") if row else b"" for row in rows)
    return vector(_MESSAGES["Text"].FromString(data).text for data in found)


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
