"""Users store params by key, so these lists only ever get more rows."""

import pytest

import tf2jax
from tests.promises.support import TABULAR
from tests.stored import CLASSIFIER, DATA, SESSION

PARTS = ["kernel/part_0", "kernel/part_1", "bias"]
KEYS = {
    "a name, no name, and names that collide": (
        CLASSIFIER,
        {"function": "__call__"},
        ["dense/kernel", "encoder.bias", "heads.0", "calls"],
    ),
    "the other of two that collide": (
        CLASSIFIER,
        {"signature": "tokens"},
        ["dense/kernel", "encoder.bias", "heads.1"],
    ),
    "names that collide in a dict": (TABULAR, {}, ["weights.age", "weights.rooms"]),
    "a table": (TABULAR, {"signature": "visit"}, ["visits/keys", "visits/values"]),
    "a TF1 SavedModel": (SESSION / "saved_model", {}, PARTS),
    "a V1 checkpoint": (SESSION / "v1", {"inputs": "x", "outputs": "probs"}, PARTS),
    "lifted from a frozen graph": (SESSION / "frozen.pb", {"lift_constants": True}, PARTS),
    "lifted from functions": (
        DATA.parent / "stablehlo" / "data" / "tensorflow_ops",
        {"function": "call", "lift_constants": ["*fun_tf_383/Const", "*/scan/Const"]},
        ["__inference_converted_fun_tf_383/Const", "jax2tf_network_/scan/Const"],
    ),
    "a forest's leaves": (
        DATA.parent / "trees" / "data" / "forests",
        {"signature": "binary"},
        ["binary._compiled_model/leaves"],
    ),
}


@pytest.mark.parametrize("case", KEYS)
def test_keys(case):
    path, choice, keys = KEYS[case]
    assert sorted(tf2jax.load(path, **choice)[1]) == sorted(keys)
