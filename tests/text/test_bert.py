"""A BERT classifier that takes raw text."""

import hashlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tf2jax
from tests.stored import assert_close
from tests.text.sentences import varied
from tests.text.stored import as_array


@pytest.fixture(scope="module")
def bert(models):
    return tf2jax.load(models / "bert")


@pytest.mark.slow
def test_ten_thousand_sentences_get_the_ids_of_tensorflow(bert, recorded):
    fn, params = bert
    ids = np.asarray(fn.apply(params, varied(10_000))["ids"], "<i4")
    assert hashlib.sha256(ids.tobytes()).hexdigest() == recorded["ids"]


def test_it_is_tuned_on_raw_text_saved_and_served(models, bert, recorded, tmp_path):
    (fn, params), texts = bert, varied(100)
    assert_close(fn.apply(params, texts)["logits"], as_array(**recorded["logits"]))
    features, labels = fn.preprocess(texts), np.array([len(text) > 60 for text in texts], int)

    @jax.jit
    @jax.value_and_grad
    def loss(params, features):
        scores = jax.nn.log_softmax(fn.core(params, features)[0]["logits"])
        return -jnp.take_along_axis(scores, labels[:, None], 1).mean()

    before, _ = loss(params, features)
    for _ in range(100):
        after, gradients = loss(params, features)
        params = {key: value - 0.5 * gradients[key] for key, value in params.items()}
    assert after < 0.7 * before

    tf2jax.save(tmp_path / "tuned", params, like=models / "bert")
    served, stored = tf2jax.load(tmp_path / "tuned")
    assert_close(served.apply(stored, texts)["logits"], fn.apply(params, texts)["logits"])
