"""WordPiece with a lookup table for its vocabulary: the longest match first."""

from __future__ import annotations

import itertools

import numpy as np

from tf2jax._eval.context import Context
from tf2jax._eval.registry import Forwarded, Static, host_op
from tf2jax._formats.dtypes import STRING
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.tables import rules, search
from tf2jax._ops.text.characters import CHARACTER
from tf2jax._ops.text.common import Tokens, tokenized

_NOT_FOUND = -1


def _vocabulary(ctx: Context, handle: Forwarded) -> tuple[set[bytes], int]:
    """The pieces, and the length of the longest."""
    keys, ids = rules.contents_of(ctx, handle)
    expect(keys.dtype == STRING and ids.dtype == np.int64, "The table must map strings to int64.")
    pieces, longest = search.as_set(keys)
    return pieces.difference(keys[ids == _NOT_FOUND]) if _NOT_FOUND in ids else pieces, longest


@host_op("WordpieceTokenizeWithOffsets")
def wordpiece(
    ctx: Context, words: Static, table: Forwarded, *,
    suffix_indicator: bytes, max_bytes_per_word: int, max_chars_per_token: int,
    use_unknown_token: bool, unknown_token: bytes, split_unknown_characters: bool,
    output_row_partition_type: str,
) -> list[np.ndarray]:  # fmt: skip
    partitions = ("row_lengths", "row_splits")
    expect(output_row_partition_type in partitions, f"The partition must be one of {partitions}.")
    vocabulary, longest = _vocabulary(ctx, table)
    reach = min(longest, max_chars_per_token) if max_chars_per_token > 0 else longest

    def unknown(text: bytes) -> bytes:
        return unknown_token if use_unknown_token else text

    def split(word: bytes) -> Tokens:
        if len(word) > max_bytes_per_word:
            # Here TensorFlow takes the end offset from the token, not from the word.
            return [(unknown(word), 0, len(unknown(word)))]
        if 0 < len(word) <= reach and word in vocabulary:
            return [(word, 0, len(word))]
        edges = [0, *itertools.accumulate(map(len, CHARACTER.findall(word)))]
        tokens, first = [], 0
        while (start := edges[first]) < len(word):
            prefix = suffix_indicator if start else b""
            for last in range(min(first + reach, len(edges) - 1), first, -1):
                if (piece := prefix + word[start : edges[last]]) in vocabulary:
                    break
            else:
                if not split_unknown_characters:
                    return [(unknown(word), 0, len(word))]
                last = first + 1
                piece = prefix + unknown(word[start : edges[last]])
            tokens.append((piece, start, edges[last]))
            first = last
        return tokens

    splits, pieces, starts, ends = tokenized(split, words.flat)
    partition = splits if output_row_partition_type == "row_splits" else np.diff(splits)
    return [pieces, partition, starts, ends]
