"""The quick ways of the host's stages, where they could differ from TensorFlow."""

import threading

import jax
import numpy as np
import pytest
import tensorflow as tf

import tf2jax
from tests.with_tf.support import assert_close
from tf2jax import errors
from tf2jax._ops.in_numpy import loops
from tf2jax._ops.parsing import columns, images

STRINGS = tf.TensorSpec([None], tf.string)
FEATURES = {
    "i": tf.io.RaggedFeature(tf.int64),
    "f": tf.io.FixedLenFeature([2], tf.float32, [7, 8]),
    "s": tf.io.FixedLenSequenceFeature([], tf.string, allow_missing=True),
}


def example(**values):
    record = tf.train.Example()
    for key, items in values.items():
        kind = {"i": "int64_list", "f": "float_list"}.get(key, "bytes_list")
        getattr(record.features.feature[key], kind).value.extend(items)
    return record.SerializeToString()


def parse(records):
    found = tf.io.parse_example(records, FEATURES)
    return found["i"].values, found["i"].row_splits, tf.bitcast(found["f"], tf.int32), found["s"]


PLAIN = example(i=[1, -2, 2**40], f=[0.5, -0.0], s=[b"", b"a\0"], other=[b"x"])
BATCHES = {
    "missing and empty": [PLAIN, b"", example(i=[], s=[]), PLAIN],
    "the last of two keys": [PLAIN + example(i=[5]), PLAIN],
    "unpacked integers": [b"\n\r\n\x0b\n\x01i\x12\x06\x1a\x04\x08\x05\x08\x06", PLAIN],
    "a value that is a mark": [example(i=[columns._MARKS["i"]], s=[columns._MARKS["O"]]), PLAIN],
    "alike": [PLAIN] * 3,
    "more than are read at once": [PLAIN] * 1024 + [example(i=[5]), PLAIN],
    "no records": [],
}


@pytest.mark.parametrize("name", BATCHES)
def test_examples_parse_in_bulk(name):
    batch = np.array(BATCHES[name], object)
    ours = tf2jax.convert_functional(parse, STRINGS)(batch)
    for got, want in zip(ours, parse(tf.constant(batch, tf.string)), strict=True):
        assert np.asarray(got).tolist() == want.numpy().tolist()


def test_a_record_that_is_cut_short_does_not_take_from_the_next():
    fn = tf2jax.convert_functional(parse, STRINGS)
    for end in range(1, len(PLAIN)):
        with pytest.raises(errors.InvalidArgumentError, match="Record 1 is not a valid"):
            fn([PLAIN, PLAIN[:end], PLAIN, PLAIN])


@pytest.mark.parametrize("rewrite", ["", "_"])
@pytest.mark.parametrize(
    "pattern", [r"[!\"#\-\[\\\]^a-c]", r"\s+", r"[^a]", r"[[:^alpha:]]", r"[\d\W]"]
)
def test_sets_of_characters_are_replaced_as_by_re2(pattern, rewrite):
    def replace(text):
        return tf.strings.regex_replace(text, pattern, rewrite)

    texts = [bytes(range(128)), "é,  \v日本-a".encode(), b"\xff#\x80", b""]
    assert (
        tf2jax.convert_functional(replace, STRINGS)(texts).tolist()
        == replace(texts).numpy().tolist()
    )


def test_slow_images_are_decoded_on_threads_and_stay_in_order(monkeypatch):
    def resized(data):
        return tf.image.resize(tf.io.decode_jpeg(data, 3), (5, 7))

    def model(batch):
        return tf.map_fn(resized, batch, fn_output_signature=tf.float32)

    threads, decode = set(), images._jpeg
    monkeypatch.setattr(loops, "_SECONDS_WORTH_A_THREAD", 0)
    monkeypatch.setattr(
        images, "_jpeg", lambda *x: threads.add(threading.get_ident()) or decode(*x)
    )
    random = np.random.default_rng(0)
    pixels = (random.integers(0, 256, (n, 20 - n, 3), np.uint8) for n in range(3, 12))
    batch = [tf.io.encode_jpeg(image).numpy() for image in pixels]
    fn = tf2jax.convert_functional(model, STRINGS)
    assert_close(fn(batch), model(tf.constant(batch)))
    assert len(threads) > 1
    with pytest.raises(errors.InvalidArgumentError, match="DecodeJpeg"):
        fn([*batch, b"no image"])


def test_a_loop_over_strings_may_carry_a_value():
    def model(words):
        return tf.scan(lambda text, word: tf.strings.substr(word + text, 0, 4), words, b"")

    words = ["ab", "", "cde", "f"]
    assert (
        tf2jax.convert_functional(model, STRINGS)(words).tolist()
        == model(tf.constant(words)).numpy().tolist()
    )


@pytest.mark.parametrize("step", [1, 2**40])
def test_unique_ids_close_together_and_far_apart(step):
    ids = np.random.default_rng(0).integers(-5, 5, 30) * step
    assert_close(tf2jax.convert_functional(lambda: tuple(tf.unique(ids)))(), tuple(tf.unique(ids)))


def counted_up(x):
    found = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[])
    step = lambda x, found: (x + 1, found.write(found.size(), x))  # noqa: E731
    return tf.while_loop(lambda x, _: x < 200, step, (x, found))[1].stack()


def test_a_list_grows_without_a_bound_in_a_plain_call():
    fn = tf2jax.convert_functional(counted_up, np.float32(0))
    for start in (199, 72, 71, 0, 200):
        assert fn(np.float32(start)).tolist() == list(range(start, 200))


def test_under_jit_it_takes_max_dynamic_size():
    with tf2jax.override_config("max_dynamic_size", 4):
        fn = jax.jit(tf2jax.convert_functional(counted_up, np.float32(0)))
    assert tf2jax.trim(fn(np.float32(196))).tolist() == [196, 197, 198, 199]
    with pytest.raises(Exception, match=r"outgrown|more than"):
        jax.block_until_ready(fn(np.float32(195)))
