"""Compare the rules for TensorFlow Text with its kernels, on more texts than the tests record.

Run, in an environment that has tf2jax[text] and tensorflow-text:
python -m tools.check_text [SENTENCES] [CASE...]
"""

import sys
import time

import numpy as np
import tensorflow as tf

import tf2jax
from tests.text.sentences import TEXTS, varied
from tools.make_text_models import STRINGS, cases, traced

# These meet every code point as well.
BY_CHARACTER = ("bert", "case_folding", "fast_wordpiece", "normal_forms", "scripts")


def every_character():
    points = [c for c in range(1, sys.maxunicode + 1) if c < 0x34000 or c % 0x10000 < 0x1100]
    words = [f"a{chr(c)}\u0323".encode(errors="surrogatepass") for c in points]
    return [b" ".join(words[start : start + 64]) for start in range(0, len(words), 64)]


def compare(function, fn, texts):
    """Whether the results are equal, and the seconds that each side took."""
    start, want = time.perf_counter(), function(texts)
    middle, got = time.perf_counter(), fn(texts)
    is_same = all(np.array_equal(a, b.numpy()) for a, b in zip(got, want, strict=True))
    return is_same, middle - start, time.perf_counter() - middle


def culprit(function, fn, texts):
    while len(texts) > 1:
        half = texts[: len(texts) // 2]
        texts = texts[len(half) :] if compare(function, fn, half)[0] else half
    return texts[0]


def main(count="2000", *names):
    has_failed, sentences = False, varied(int(count), seed=1)
    for name, case in cases(tf.Module()).items():
        if names and name not in names:
            continue
        function = traced(case)
        fn = tf2jax.convert_functional(function, STRINGS)
        for texts in [TEXTS, *[every_character()] * (name in BY_CHARACTER), sentences]:
            is_same, theirs, ours = compare(function, fn, texts)
            if not is_same:
                print(f"{name} differs on {culprit(function, fn, texts)!r}")
                has_failed = True
        print(f"{name}: TensorFlow took {theirs:.3f} s, and tf2jax {ours:.3f} s", flush=True)
    return has_failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
