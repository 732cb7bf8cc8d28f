"""Each tokenizer against what TensorFlow Text gave for the same texts."""

import pickle

import jax
import numpy as np
import pytest

import tf2jax
from tests.text.sentences import TEXTS
from tests.text.stored import as_array, text_ops
from tf2jax._formats.model_files import read_model
from tf2jax._ops.text import (
    fast_sentencepiece,
    fast_wordpiece,
    offset_maps,
    sentencepiece,
    sequences,
    splitting,
)
from tf2jax.errors import InvalidArgumentError, MissingDependencyError, UnsupportedError

QUICK = [
    "bert", "bytes", "case_folding", "fast_bert", "fast_bert_detokenize", "fast_sentencepiece",
    "fast_wordpiece", "fast_wordpiece_of_words", "labels", "ngrams", "normal_forms", "regex",
    "round_robin", "scripts", "sentencepiece", "sentencepiece_nbest", "sentencepiece_offsets",
    "sentencepiece_vocabulary", "source_offsets", "whitespace", "whitespace_in_code_points",
]  # fmt: skip
FURTHER = [
    "bert_cased", "bert_detokenize", "characters", "fast_normalizer", "fast_sentencepiece_reversed",
    "packed", "sentencepiece_bpe", "sentencepiece_pieces", "waterfall", "word_shapes", "wordpiece",
]  # fmt: skip


def check(models, name, batches, results):
    fn, params = tf2jax.load(models / "tokenizers", function=name)
    for texts, wanted in zip(batches, results, strict=True):
        for got, want in zip(fn.apply(params, texts), wanted, strict=True):
            np.testing.assert_array_equal(got, as_array(**want))
            assert list(got.shape) == want["shape"]


@pytest.mark.parametrize(
    "name", [*QUICK, *(pytest.param(x, marks=pytest.mark.slow) for x in FURTHER)]
)
def test_varied_texts(models, recorded, name):
    check(models, name, [TEXTS], recorded["cases"][name][:1])


@pytest.mark.slow
@pytest.mark.parametrize("name", QUICK + FURTHER)
def test_an_empty_text_and_an_empty_batch(models, recorded, name):
    check(models, name, [[b""], []], recorded["cases"][name][1:])


def test_every_rule_has_a_recorded_case(models, recorded):
    assert sorted(recorded["cases"]) == sorted(QUICK + FURTHER)
    functions = read_model(models / "tokenizers").meta_graphs[0].graph_def.library.function
    assert text_ops() - {node.op for f in functions for node in f.node_def} == set()


def test_a_tokenizer_is_pickled_with_its_function(models, recorded):
    fn, params = pickle.loads(
        pickle.dumps(tf2jax.load(models / "tokenizers", function="sentencepiece"))
    )
    assert fn.apply(params, TEXTS)[0].tolist() == recorded["cases"]["sentencepiece"][0][0]["items"]


def test_a_frozen_graph_uses_one_tokenizer_before_and_after_its_core(models, recorded):
    fn, params = tf2jax.load(models / "frozen.pb", inputs=["text"], outputs=["best"])
    results, _ = jax.jit(fn.core)(params, fn.preprocess(TEXTS))
    for got in (fn.postprocess(results), fn.apply(params, TEXTS)):
        np.testing.assert_array_equal(got["best"], as_array(**recorded["frozen"]))


def test_sampling_is_refused(models):
    fn, params = tf2jax.load(models / "tokenizers", function="sampling")
    with pytest.raises(UnsupportedError, match="nbest_size=0"):
        fn(params, ["a fox"])


def test_a_pattern_that_would_never_end_is_refused():
    x, pattern = np.array([b"ab"], object), np.array(b"( *)", object)
    with pytest.raises(InvalidArgumentError, match="empty delimiter"):
        splitting.regex_split(x, pattern, np.array(b"", object))


def test_trimming_takes_a_token_from_each_segment_in_turn():
    for lengths in np.random.default_rng(0).integers(0, 6, (100, 3)):
        for budget in range(12):
            turns = sorted((turn, i) for i, n in enumerate(lengths) for turn in range(n))[:budget]
            splits = [np.array([0, n]) for n in lengths]
            masks = sequences.round_robin_masks(
                np.array(budget), list(map(np.arange, lengths)), splits
            )
            assert [m.sum() for m in masks] == [sum(i == j for _, j in turns) for i in range(3)]


@pytest.mark.parametrize("size", [0, 3, 64, 4000])
def test_a_damaged_model_is_named(size):
    x, no = np.array([b"a fox"], object), np.array(False)
    model = np.random.default_rng(size).integers(0, 256, size, np.uint8)
    for rule, inputs in [
        (fast_wordpiece.tokenize, (x, model)),
        (fast_sentencepiece.tokenize, (model, x, 0, 0, no, no, no)),
    ]:
        with pytest.raises(InvalidArgumentError, match="model is damaged"):
            rule(*inputs)


def test_an_offset_that_only_icu_could_place_is_refused():
    places = offset_maps.OffsetMap("ﬁa\u0307\u0323!".encode(), "NFKC").in_source
    assert list(places([0, 1, 2, 7, 8])) == [0, 3, 3, 8, 9]
    with pytest.raises(UnsupportedError, match="inside a cluster"):
        list(places([5]))


def test_a_sentencepiece_that_breaks_ties_otherwise_is_refused(monkeypatch):
    monkeypatch.setattr("sentencepiece.__version__", "0.2.2")
    with pytest.raises(MissingDependencyError, match=r"pip install sentencepiece==0\.2\.1"):
        sentencepiece.vocab_size(sentencepiece.tokenizer(model=b"any"))
