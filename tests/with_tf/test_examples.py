"""The scripts in `examples/`, at small size."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import tf2jax

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_transfer_learning(tmp_path):
    main = runpy.run_path(str(EXAMPLES / "transfer_learning.py"))["main"]
    assert main(["--steps", "60", "--plot", str(tmp_path / "loss.png")]) > 0.9
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_a_new_head(tmp_path):
    assert runpy.run_path(str(EXAMPLES / "new_head.py"))["main"]([str(tmp_path)]) > 0.9
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_an_int8_tflite_model_is_ported_and_tuned(tmp_path):
    tf_keras.utils.set_random_seed(0)
    layers, image = tf_keras.layers, np.random.default_rng(0).random((1, 8, 8, 1), np.float32)
    stack = [layers.Conv2D(8, 3, activation="relu"), layers.Flatten(), layers.Dense(10, "softmax")]
    model = tf_keras.Sequential([tf_keras.Input((8, 8, 1), 1), *stack])
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: [[image]]
    (path := tmp_path / "m.tflite").write_bytes(converter.convert())
    main = runpy.run_path(str(EXAMPLES / "tflite_to_flax.py"))["main"]
    before, after = main([str(path), str(tmp_path / "flax"), "--brightest", "1", "--rate", "0.02"])
    assert before < 0.3 and after > 0.9


@pytest.mark.slow
def test_lora_on_a_tiny_model_of_minilms_architecture(tmp_path):
    import transformers

    script = EXAMPLES / "lora.py"
    words = sorted(set(re.findall("[a-z]+", script.read_text())))
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    (tmp_path / "vocab.txt").write_text("\n".join(vocabulary))
    transformers.BertTokenizer(tmp_path / "vocab.txt").save_pretrained(tmp_path)
    tf_keras.utils.set_random_seed(0)
    model = transformers.TFBertModel(transformers.BertConfig(len(vocabulary), 16, 1, 2, 32))
    model.build_in_name_scope()
    model.save_pretrained(tmp_path, safe_serialization=True)

    arguments = [str(tmp_path), "--model", str(tmp_path), "--rate", "0.02", "--steps", "100"]
    before, after, in_tensorflow = runpy.run_path(str(script))["main"](arguments)
    assert after < before - 0.3
    assert in_tensorflow == pytest.approx(after, rel=1e-5)


def test_a_resumed_data_parallel_run_ends_where_an_unbroken_one_does(tmp_path):
    def run(folder, steps):
        command = [sys.executable, EXAMPLES / "data_parallel.py", folder, "--steps", str(steps)]
        environment = os.environ | {"JAX_NUM_CPU_DEVICES": "8", "JAX_PLATFORMS": "cpu"}
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout, tf2jax.load(folder / "model")[1]

    _, halfway = run(tmp_path / "resumed", 3)
    printed, resumed = run(tmp_path / "resumed", 6)
    assert "Resuming after step 3" in printed
    jax.tree.map(np.testing.assert_array_equal, resumed, run(tmp_path / "unbroken", 6)[1])
    assert not np.array_equal(resumed["shapes/scores/bias"], halfway["shapes/scores/bias"])


@pytest.mark.slow
def test_a_recommender_learns_from_examples_that_workers_prepare(tmp_path):
    command = [sys.executable, EXAMPLES / "recommender.py", tmp_path, "--workers", "1"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert float(result.stdout.split()[-1]) > 0.95
