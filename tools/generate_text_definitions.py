"""Writes the op definitions of TensorFlow Text, and its Unicode data, to tf2jax/_formats/data.

Run it in an environment that has tf2jax and the newest `tensorflow-text`:

    python tools/generate_text_definitions.py
"""

import json
import sys

import numpy as np
import tensorflow as tf
from generate_tf_definitions import op_list, write


def unicode_data(text):
    """What ICU knows and Python's `unicodedata` does not."""
    scripts = tf.strings.unicode_script(tf.range(sys.maxunicode + 1)).numpy()
    starts = np.flatnonzero(np.diff(scripts, prepend=-1))
    characters = [chr(c) for c in range(sys.maxunicode + 1) if not 0xD800 <= c <= 0xDFFF]
    folded = text.case_fold_utf8(characters).numpy()
    differs = folded != text.normalize_utf8(characters, "NFKC").numpy()
    return {
        "script_starts": starts.tolist(),
        "scripts": scripts[starts].tolist(),
        "case_folding": {characters[i]: folded[i].decode() for i in np.flatnonzero(differs)},
    }


def main():
    own = {op.name for op in op_list().op}
    import tensorflow_text as text

    ops = op_list()
    added = type(ops)(op=[op for op in ops.op if op.name not in own])
    write("text_ops.pb.zlib", added.SerializeToString(deterministic=True))
    write("unicode.json.zlib", json.dumps(unicode_data(text), ensure_ascii=False).encode())


if __name__ == "__main__":
    main()
