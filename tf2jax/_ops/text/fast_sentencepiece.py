"""`FastSentencepieceTokenizer`: a unigram model on bytes, whose ids differ from the library's."""

from __future__ import annotations

import functools
import re

import numpy as np

from tf2jax._eval.registry import Static, host_op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.strings.common import flattened, scalar, splits_of, vector
from tf2jax._ops.text.common import check_ids, rows_of
from tf2jax._ops.text.compiled_models import Record, refusing_damage

_SPACE, _SPACES = re.compile(rb"[ \t\r\n]"), re.compile(rb"[ \t\r\n]{2,}")
_VISIBLE_SPACE = "\N{LOWER ONE EIGHTH BLOCK}".encode()


def _record(data: bytes) -> Record:
    record = Record(data)
    expect(record.number(0, "Int8") == 0, "The tokenizer's model has an unknown version.")
    return record


class _Encoder:
    def __init__(self, data: bytes) -> None:
        record = _record(data)
        self.bos, self.eos = record.number(1), record.number(2)
        self.unknown, self.first_id = record.number(3, default=-1), record.number(5)
        # Scores are added in float32, which decides between nearly equal segmentations.
        self.penalty = np.float32(record.number(4, "Float32"))
        self.pieces, self.scores = record.trie(6), list(record.array(7, "<f4"))
        self.trims, self.adds_space, self.escapes = (record.number(i, "Bool") for i in (8, 9, 10))
        self.replaced, self.replacements = record.trie(11), record.string(12)

    def _normalized(self, text: bytes) -> bytes:
        text, parts, start = b" " + text if text and self.adds_space else text, [], 0
        while start < len(text):
            end, at = max(self.replaced.prefixes(text, start), default=(start + 1, None))
            is_kept, pool = at is None, self.replacements
            parts.append(text[start:end] if is_kept else pool[at : pool.index(b"\0", at)])
            start = end
        text = b"".join(parts)
        if self.trims:
            text = _SPACES.sub(b" ", text).rstrip(b" \t\r\n")
        return _SPACE.sub(_VISIBLE_SPACE, text) if self.escapes else text

    def ids(self, text: bytes) -> list[int]:
        text = self._normalized(text)
        # For each end: the best score, and the last piece of that segmentation with its start.
        best = {0: (np.float32(0), -1, -1)}
        for start in range(len(text)):
            if start not in best:
                continue
            score, last, last_start = best[start]
            found = self.pieces.prefixes(text, start)
            steps = [(end, score + self.scores[piece], piece, start) for end, piece in found]
            if self.unknown >= 0:
                # Unknown bytes in a row make one piece.
                begin = last_start if last == self.unknown else start
                steps.insert(0, (start + 1, score + self.penalty, self.unknown, begin))
            for end, total, piece, begin in steps:
                if end not in best or best[end][0] < total:
                    best[end] = (total, piece, begin)
        ids, end = [], len(text) if len(text) in best else 0
        while end > 0:
            _, piece, end = best[end]
            ids.append(piece if piece == self.unknown else piece + self.first_id)
        return ids[::-1]


_encoder = functools.lru_cache(4)(_Encoder)


@host_op("TFText>FastSentencepieceTokenize")
@refusing_damage()
def tokenize(
    model: Static, x: Static, nbest_size: Static, alpha: Static,
    add_bos: Static, add_eos: Static, reverse: Static,
) -> list[np.ndarray]:  # fmt: skip
    encoder, step = _encoder(model.tobytes()), -1 if scalar(reverse, "reverse") else 1
    first = [encoder.bos] if scalar(add_bos, "add_bos") else []
    last = [encoder.eos] if scalar(add_eos, "add_eos") else []
    rows = [[*first, *encoder.ids(text), *last][::step] for text in x.flat]
    return [flattened(rows, np.int32), splits_of(map(len, rows))]


@functools.lru_cache(4)
def _decoder(data: bytes) -> tuple[list[bytes], int, bool]:
    record = _record(data)
    pieces = [piece.partition(b"\0")[0] for piece in record.strings(2)]
    return pieces, record.number(1), record.number(5, "Bool")


@host_op("TFText>FastSentencepieceDetokenize")
@refusing_damage()
def detokenize(model: Static, ids: Static, splits: Static) -> np.ndarray:
    pieces, first_id, removes_space = _decoder(model.tobytes())
    check_ids(ids - first_id, len(pieces))

    def joined(row: list[int]) -> bytes:
        first, *rest = [pieces[index] for index in row] or [b""]
        return b"".join([first.removeprefix(b" ") if removes_space else first, *rest])

    return vector(map(joined, rows_of(ids - first_id, splits)))
