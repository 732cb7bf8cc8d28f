"""Write the TensorFlow Text models of the tests, and what TensorFlow computes with them.

Run, in an environment of its own with tensorflow-text and sentencepiece:
python -m tools.make_text_models
"""

import hashlib
import io
import json
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import sentencepiece
import tensorflow as tf
import tensorflow_text as text
from tensorflow_text.python.ops import bert_tokenizer, whitespace_tokenizer

from tests.text.sentences import PROSE, TEXTS, varied

TARGET = Path(__file__).parents[1] / "tests" / "text" / "data" / "models.tar.xz"
STRINGS = tf.TensorSpec([None], tf.string, "text")
WIDTH, LENGTH = 8, 24

# Tokenizers with one SentencePiece model share its options, so they must not run at the same time.
tf.config.threading.set_inter_op_parallelism_threads(1)


def vocabulary():
    basic = (bert_tokenizer.BasicTokenizer(lower_case=case) for case in (False, True))
    words = {w.decode() for b in basic for w in b.tokenize(PROSE).flat_values.numpy()}
    parts = {
        part for w in words for part in (w[:1], w[:3], f"##{w[1:3]}", f"##{w[3:]}", f"##{w[-1]}")
    }
    pieces = (parts | {"##a", "##good", "##ing", "#", "###", "[unused1]"}) - {"##"}
    return ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *sorted(pieces)]


def table(pieces):
    entries = tf.lookup.KeyValueTensorInitializer(pieces, tf.range(len(pieces), dtype=tf.int64))
    return tf.lookup.StaticVocabularyTable(entries, 1)


def trained(**options):
    file = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(PROSE * 3), model_writer=file, hard_vocab_limit=False,
        character_coverage=0.98, minloglevel=2, num_threads=1, **{"vocab_size": 300} | options,
    )  # fmt: skip
    return file.getvalue()


def wordpiece_cases(module):
    pieces = vocabulary()
    module.table = words = table(pieces)
    bert, spaces = text.BertTokenizer(words, lower_case=True), text.WhitespaceTokenizer()
    cased = text.BertTokenizer(
        words, token_out_type=tf.string, keep_whitespace=True, normalization_form="NFKC",
        preserve_unused_token=True, split_unknown_characters=True, max_chars_per_token=3,
    )  # fmt: skip
    bare = text.WordpieceTokenizer(words, "##", 20, None, tf.string, None)
    fast = text.FastBertTokenizer(
        pieces, lower_case_nfd_strip_accents=True, support_detokenization=True
    )
    odd = [*pieces, "\u2028", "##\u2028", "two  s"]
    fast_text = text.FastWordpieceTokenizer(odd, "##", 20, tf.string)
    fast_word = text.FastWordpieceTokenizer(pieces, "##", 20, tf.string, no_pretokenization=True)
    return {
        "bert": bert.tokenize_with_offsets,
        "bert_cased": cased.tokenize_with_offsets,
        "bert_detokenize": lambda x: bert.detokenize(bert.tokenize(x).merge_dims(1, 2)),
        "wordpiece": lambda x: bare.tokenize_with_offsets(spaces.tokenize(x)),
        "fast_bert": fast.tokenize_with_offsets,
        "fast_bert_detokenize": lambda x: fast.detokenize(fast.tokenize(x)[:, 1:]),
        "fast_wordpiece": fast_text.tokenize_with_offsets,
        "fast_wordpiece_of_words": lambda x: fast_word.tokenize_with_offsets(tf.strings.split(x)),
    }


def sentencepiece_cases(module):
    unigram = trained(user_defined_symbols=["[UNK]"])
    bpe = trained(
        model_type="bpe", byte_fallback=True, normalization_rule_name="identity", vocab_size=560
    )
    make = text.SentencepieceTokenizer
    module.tokenizers = t5, marked, by_bytes, best = [
        make(unigram, add_eos=True),
        make(unigram, tf.string, add_bos=True, add_eos=True, reverse=True),
        make(bpe),
        make(unigram, nbest_size=3, return_nbest=True),
    ]
    fast = text.FastSentencepieceTokenizer(unigram, add_bos=True)
    backwards = text.FastSentencepieceTokenizer(bpe, reverse=True, add_eos=True)

    def both_ways(tokenizer):
        return lambda x: (tokenizer.tokenize(x), tokenizer.detokenize(tokenizer.tokenize(x)))

    return {
        "sentencepiece": both_ways(t5),
        "sentencepiece_pieces": both_ways(marked),
        "sentencepiece_bpe": both_ways(by_bytes),
        "sentencepiece_offsets": lambda x: [
            tokenizer.tokenize_with_offsets(x) for tokenizer in (t5, marked, by_bytes)
        ],
        "sentencepiece_nbest": lambda x: (best.tokenize(x), best.tokenize_with_offsets(x)),
        "sentencepiece_vocabulary": lambda x: (
            t5.vocab_size(),
            t5.id_to_string(t5.tokenize(x)),
            t5.string_to_id(marked.tokenize(x)),
        ),
        "fast_sentencepiece": both_ways(fast),
        "fast_sentencepiece_reversed": backwards.tokenize,
    }


def never_empty(x):
    """Some kernels end the process if they have nothing to return."""
    return tf.concat([x, ["a"]], 0)


def splitting_cases():
    def in_code_points(x):
        points = tf.strings.unicode_decode(never_empty(x), "UTF-8")
        ops = tf.load_op_library(
            str(Path(whitespace_tokenizer.__file__).with_name("_whitespace_tokenizer.so"))
        )
        return list(ops.whitespace_tokenize_with_offsets(points.values, points.row_splits))

    def by_labels(x):
        x = tf.strings.unicode_transcode(x, "UTF-8", "UTF-8")
        labels = tf.strings.unicode_decode(x, "UTF-8") % 3
        logits = tf.one_hot(labels.to_tensor(), 2)
        return [
            text.SplitMergeTokenizer().tokenize_with_offsets(x, labels, False),
            text.SplitMergeFromLogitsTokenizer().tokenize_with_offsets(x, logits),
        ]

    def by_bytes(x):
        _, starts, ends = text.WhitespaceTokenizer().tokenize_with_offsets(x)
        splitter = text.ByteSplitter()
        return splitter.split_with_offsets(x), splitter.split_by_offsets(x, starts, ends)

    return {
        "whitespace": text.WhitespaceTokenizer().tokenize_with_offsets,
        "whitespace_in_code_points": in_code_points,
        "scripts": lambda x: [
            text.UnicodeScriptTokenizer(keeps).tokenize_with_offsets(x) for keeps in (False, True)
        ],
        "characters": text.UnicodeCharTokenizer().tokenize_with_offsets,
        "regex": lambda x: [
            text.RegexSplitter().split_with_offsets(x),
            text.regex_split_with_offsets(x, r"^\pL|\s+|\pP|\bd", r"[,.]|\pL"),
        ],
        "labels": by_labels,
        "bytes": by_bytes,
    }


def other_cases():
    words = text.WhitespaceTokenizer().tokenize

    def segments(x):
        points = tf.strings.unicode_decode(x, "UTF-8")
        return [points, points[::-1, :3], points[:, 5:12]]

    def trimmed(trimmer):
        return lambda x: (trimmer.trim(segments(x)), trimmer.generate_mask(segments(x)))

    def packed(x):
        ids, kinds = text.combine_segments(segments(x), 1, 2)
        return text.pad_model_inputs(ids, 16), kinds

    def ngrams(x):
        join = {"width": 2, "reduction_type": text.Reduction.STRING_JOIN}
        means = {"width": 3, "reduction_type": text.Reduction.SUM}
        dense = words(x).to_tensor(shape=[None, 3])
        return [
            *(text.ngrams(tokens, **join) for tokens in (words(x), words(words(x)), dense)),
            text.ngrams(segments(x)[0], **means),
        ]

    def source_offsets(x, form):
        result, maps = text.normalize_utf8_with_offsets_map(
            tf.strings.join([never_empty(x), "."]), form
        )
        _, starts, ends = text.regex_split_with_offsets(result, r"[ .]+", r"[ .]+")
        return result, [text.find_source_offsets(maps, offsets) for offsets in (starts, ends)]

    return {
        "source_offsets": lambda x: [source_offsets(x, form) for form in ("NFKC", "NFD")],
        "case_folding": text.case_fold_utf8,
        "normal_forms": lambda x: [
            text.normalize_utf8(x, f) for f in ("NFC", "nfd", "NFKC", "NFKD")
        ],
        "fast_normalizer": text.FastBertNormalizer().normalize_with_offsets,
        "round_robin": trimmed(text.RoundRobinTrimmer(14)),
        "waterfall": trimmed(text.WaterfallTrimmer(14)),
        "packed": packed,
        "ngrams": ngrams,
        "word_shapes": lambda x: text.wordshape(words(x).values, text.WordShape.HAS_TITLE_CASE),
    }


def cases(module):
    return wordpiece_cases(module) | sentencepiece_cases(module) | splitting_cases() | other_cases()


def traced(function):
    """With a flat list of plain tensors for a result."""
    flat = lambda x: tf.nest.flatten(function(x), expand_composites=True)  # noqa: E731
    return tf.function(flat, [STRINGS], autograph=False)


class Classifier(tf.Module):
    """BERT with one block, behind the preprocessing that TF Hub's models have."""

    def __init__(self, pieces):
        self.tokenizer = text.BertTokenizer(table(pieces), lower_case=True)
        self.table = self.tokenizer._wordpiece_tokenizer._vocab_lookup_table
        rng, square = np.random.default_rng(0), (WIDTH, WIDTH)
        shapes = {"words": (len(pieces) + 1, WIDTH), "places": (LENGTH, WIDTH), "head": (WIDTH, 2)}
        shapes |= dict.fromkeys(["query", "key", "value", "dense"], square)
        self.weights = {
            name: tf.Variable(rng.normal(0, 0.3, shape).astype(np.float32), name=name)
            for name, shape in shapes.items()
        }

    @tf.function(input_signature=[STRINGS], autograph=False)
    def serve(self, sentences):
        w, pieces = self.weights, self.tokenizer.tokenize(sentences).merge_dims(1, 2)
        packed, _ = text.combine_segments(text.RoundRobinTrimmer(LENGTH - 2).trim([pieces]), 2, 3)
        ids, mask = text.pad_model_inputs(packed, LENGTH)
        x = tf.gather(w["words"], ids) + w["places"]
        scores = tf.matmul(x @ w["query"], x @ w["key"], transpose_b=True)
        x += tf.nn.softmax(scores - 1e4 * tf.cast(1 - mask, tf.float32)[:, None]) @ (x @ w["value"])
        x += tf.nn.gelu(x @ w["dense"])
        return {"ids": ids, "logits": x[:, 0] @ w["head"]}


def write_frozen(path):
    """A graph that makes its tokenizer itself, and defines none of its ops. Returns its results."""
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        tokenizer = text.SentencepieceTokenizer(trained(normalization_rule_name="identity"))
        ids = tokenizer.tokenize(tf.compat.v1.placeholder(tf.string, [None], "text")).to_tensor()
        scores = tf.cast(ids, tf.float32) @ tf.ones([tf.shape(ids)[1], 3])
        best = tf.identity(tokenizer.detokenize(tf.cast(scores, tf.int32) % 50), "best")
        path.write_bytes(session.graph_def.SerializeToString())
        return session.run(best, {"text:0": TEXTS})


def as_json(tensor):
    array = np.asarray(tensor.numpy(), object if tensor.dtype == tf.string else None)
    items = [x.decode("latin-1") if isinstance(x, bytes) else x for x in array.ravel().tolist()]
    return {"dtype": array.dtype.name, "shape": array.shape, "items": items}


def write(folder):
    module, results = tf.Module(), {}
    for name, function in cases(module).items():
        setattr(module, name, traced(function))
        batches = [TEXTS, [b""], []]
        results[name] = [
            list(map(as_json, getattr(module, name)(tf.constant(x, tf.string)))) for x in batches
        ]
    sampler = module.sampler = text.SentencepieceTokenizer(trained(), nbest_size=-1)
    module.sampling = traced(sampler.tokenize)
    tf.saved_model.save(module, str(folder / "tokenizers"))

    classifier = Classifier(vocabulary())
    tf.saved_model.save(classifier, str(folder / "bert"), classifier.serve)
    outputs = classifier.serve(varied(10_000))
    digest = hashlib.sha256(outputs["ids"].numpy().astype("<i4").tobytes()).hexdigest()
    recorded = {"cases": results, "ids": digest, "logits": as_json(outputs["logits"][:100])}
    recorded["frozen"] = as_json(tf.constant(write_frozen(folder / "frozen.pb")))
    (folder / "recorded.json").write_text(json.dumps(recorded))


def main():
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder))
        with tarfile.open(TARGET, "w:xz") as archive:
            archive.add(folder, ".")
    print(f"{TARGET}: {TARGET.stat().st_size} bytes")


if __name__ == "__main__":
    main()
