from tests.ops.sample import i32, i64
from tests.ops.samples.host import BROKEN, WORDS, on_host, text

GRID = text([[["a", "b"], ["c", ""]], [["é", "f"], ["g", "h"]]])
LONG = text(["héllo", "wörld!", "€€€"])
# Every script with capitals lies in the first two planes.
CASED = text(" ".join(chr(code) for code in range(1, 0x20000) if not 0xD800 <= code < 0xE000))
TOKENS, SPLITS = text(list("abcdef")), i64([0, 3, 3, 4, 6])


def ngrams(widths, pad, short=False, tokens=TOKENS, splits=SPLITS):
    return on_host(
        "StringNGrams", tokens, splits, separator="-", ngram_widths=widths, left_pad="<",
        right_pad=">", pad_width=pad, preserve_short_sequences=short,
    )  # fmt: skip


SAMPLES = [
    *(
        on_host("StringSplit", WORDS, delimiters, skip_empty=skip)
        for delimiters in ("", ",", "^];, -")
        for skip in (False, True)
    ),
    *(
        on_host("StringSplitV2", WORDS, separator, maxsplit=most)
        for separator in ("", ",", ", ")
        for most in (-1, 0, 1, 2)
    ),
    on_host("StringSplitV2", WORDS[:0], ""),
    on_host("StringSplitV2", GRID, "", raises=True),
    on_host("StringJoin", [GRID, text("\0"), GRID], separator=", "),
    on_host("StringJoin", [GRID, GRID[0]], raises=True),
    *(
        on_host("ReduceJoin", GRID, i32(axes), separator="|")
        for axes in ([0, 2], [-1, 0, 1], [], 1)
    ),
    on_host("ReduceJoin", GRID[:, :0], i32([1]), keep_dims=True),
    on_host("UnsortedSegmentJoin", GRID, i32([[2, 0], [2, 2]]), 4, separator="+"),
    on_host("UnsortedSegmentJoin", WORDS[:2], i32([0, 5]), 2, raises=True),
    *(
        on_host(op, words, encoding=encoding)
        for op in ("StringLower", "StringUpper")
        for encoding in ("", "utf-8")
        for words in (WORDS, BROKEN)
    ),
    on_host("StringStrip", text([" \t\n\v\f\ra b\0 ", "\x1c\xa0"])),
    *(on_host("StringLength", x, unit=u) for u in ("BYTE", "UTF8_CHAR") for x in (WORDS, BROKEN)),
    *(
        on_host("Substr", LONG, i32(start), i32(count), unit=unit)
        for unit in ("BYTE", "UTF8_CHAR")
        for start, count in ((1, 2), (-3, 9), (2, -1), ([[0], [-2]], [[1], [0]]))
    ),
    on_host("Substr", text(["abc", "abcd"]), 3, 1),
    on_host("Substr", text(["abc", "abcd"]), 3, 1, unit="UTF8_CHAR"),
    on_host("Substr", text(""), 0, 1, unit="UTF8_CHAR"),
    *(on_host("Substr", LONG, start, 1, raises=True) for start in (7, -7)),
    *(ngrams(widths, pad) for widths in ([2], [3, 1]) for pad in (0, 1, -1)),
    ngrams([5], 1, short=True),
    ngrams([2], -1, tokens=TOKENS[:0], splits=i32([0, 0, 0])),
    *(on_host(op, CASED, encoding="utf-8") for op in ("StringLower", "StringUpper")),
]
