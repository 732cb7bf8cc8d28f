"""Texts for tokenizers: many scripts, emoji, odd spaces, invalid UTF-8 and empty strings."""

# ruff: noqa: RUF001

import random

PROSE = [
    "The quick brown fox jumped over 12 lazy dogs, didn't it? It's a good day!",
    "Unbelievably bad service: $40.50 for a cold (and tiny) pizza... e-mail me@example.org",
    "Große Straßen führen nach Köln; ÇA VA très bien, señor İstanbul ǅ Việt Nam",
    "Съешь ещё этих мягких булок. ΟΔΟΣ τῆς ᾳδου ΐ",
    "今天天气很好。東京タワーへ行きます、ｶﾞｷﾞ ｆｕｌｌ 𠀀",
    "안녕하세요 세계 \u1112\u1161\u11ab\u1100\u1173\u11af",
    "مَرْحَبًا بِالْعَالَم، ﷺ שָׁלוֹם עולם",
    "नमस्ते दुनिया क़िला। বাংলা কোন தமிழ் கொடு สวัสดีน้ำ",
    "👍🏽 👨\u200d👩\u200d👧 🇯🇵 ❤\ufe0f ☃! wow😀wow",
    "ﬁ ½ ² ™ Å ㌔ e\u0301 a\u0323\u0307 a\u0307\u0323 soft\u00adhyphen “quoted” — …",
    "rule * *** ***** ***** *** = == ==== ==== == lines",
]  # fmt: skip
ODD = [
    *(b"", b" ", b"  two  spaces\t\r\n", b"a", b"##", b"##ing ###", b"[UNK] [unused1] <s>"),
    *(b"nul\0byte \x11 \x7f", b"a" * 120, b"good" * 6 + b"!"),
    *(b"\xff", b"bad\xc3 \xe3\x80day \xed\xa0\x80 \xf0\x9f\x98 \xc0\xaf \x80\xcc\x81 A\xe4\xbd"),
    "wide\u3000space\u00a0\u00a0no\u2028break\u0085\u200bzero\ufeff".encode(),
    # Several segmentations of a run are equally good.
    *(b"a %s fox %s" % (b"*" * n, b"=" * (n + 2)) for n in (7, 9, 13, 14, 19)),
    # Characters from Unicode 16, from 17, and from no version.
    "\U000105c9 \U0001ccd6 \ua7cb \ua7f1 \ua7ce a\u1acf\u0301 \u0378 \ue000 \U0010ffff".encode(),
]
TEXTS = [*(text.encode() for text in PROSE), *ODD]


def varied(count, seed=0):
    """Sentences of whole words, parts of words, any characters and stray bytes."""
    rng, words = random.Random(seed), [word for text in TEXTS for word in text.split(b" ")]

    def below(limit):
        return int(rng.random() * limit)  # Only `random` gives the same in every Python.

    def word():
        chosen, kind = words[below(len(words))], below(20)
        if kind < 3:
            points = (below([0x250, 0x3400, 0x20000][kind]) for _ in range(1 + below(4)))
            return "".join(map(chr, points)).encode(errors="surrogatepass")
        return (
            chosen[below(len(chosen)) :] if kind == 3 else chosen.upper() if kind == 4 else chosen
        )

    return [
        b"".join(word() + b" " * (below(8) > 0) for _ in range(below(16))) for _ in range(count)
    ]
