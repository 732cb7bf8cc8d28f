"""Seeded mutations of files that TensorFlow writes. tests/fuzzing has those of stored files."""

import random

import numpy as np
import pytest

from tests.formats.support import assert_same, read_all, read_table, sample, save, write_table
from tests.fuzzing.mutations import mutate
from tf2jax._formats.model_files import read_model
from tf2jax._formats.tensors import decode_tensor
from tf2jax.errors import Tf2JaxError

tf = pytest.importorskip("tensorflow")

ROUNDS = 300


@pytest.fixture(params=[1, 2])
def prefix(request, tmp_path):
    table = sample(np.float32, (4, 2))
    shards = [
        [("words", "", sample(object, (3,))), ("table", "4 2 0,1:-", table[:1])],
        [("step", "", np.int64(7)), ("table", "4 2 1,3:-", table[1:])],
    ]
    return save(tf, request.param, tmp_path / "c", shards)


def test_damage_never_gives_a_wrong_value(prefix):
    rng, want, refused = random.Random(0), read_all(prefix), 0
    originals = {path: path.read_bytes() for path in sorted(prefix.parent.iterdir())}
    for _ in range(ROUNDS):
        path = rng.choice(list(originals))
        path.write_bytes(mutate(originals[path], rng))
        try:
            got = read_all(prefix)
        except Tf2JaxError as error:
            assert path.name in str(error)
            refused += 1
        else:
            assert got.keys() == want.keys()
            for name in want:
                assert_same(got[name], want[name])
        path.write_bytes(originals[path])
    assert refused > ROUNDS // 2


@pytest.mark.parametrize("compressed", [False, True])
def test_nonsense_with_valid_checksums_gives_our_errors(prefix, compressed):
    rng, refused = random.Random(1), 0
    path = max(prefix.parent.iterdir())  # The index, or the last V1 shard.
    records = read_table(path)
    for _ in range(ROUNDS):
        write_table(
            path, records, compressed, lambda b: mutate(b, rng) if rng.random() < 0.2 else b
        )
        try:
            read_all(prefix)
        except Tf2JaxError as error:
            assert str(prefix) in str(error)
            refused += 1
    assert refused > ROUNDS // 4


@pytest.mark.filterwarnings("ignore:invalid (octal )?escape sequence")
@pytest.mark.parametrize("text", [False, True])
def test_damaged_graphs_give_our_errors(tmp_path, text):
    with tf.Graph().as_default() as graph:
        for dtype in (np.float32, np.float16, np.complex64, np.int8, object):
            tf.constant(sample(dtype, (2,)))
            tf.constant(sample(dtype, ()))
    proto = graph.as_graph_def()
    original = str(proto).encode() if text else proto.SerializeToString(deterministic=True)
    rng, path, refused = random.Random(2), tmp_path / "graph", 0
    for _ in range(ROUNDS):
        path.write_bytes(mutate(original, rng))
        try:
            for node in read_model(path).meta_graphs[0].graph_def.node:
                decode_tensor(node.attr["value"].tensor)
        except Tf2JaxError:
            refused += 1
    assert refused > ROUNDS // 2
