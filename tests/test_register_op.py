"""Ops without a rule, and the rules that users add."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tf2jax
from tests.boundary.graphs import INT, LONG, cast, loaded
from tests.built import FLOAT
from tf2jax import errors
from tf2jax._eval.registry import RULES

GRAPH = """
node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }
node { name: 'n' op: 'Placeholder' attr { key: 'dtype' value { type: DT_INT32 } } }
node { name: 'once' op: 'Scale' input: 'x' attr { key: 'by' value { f: 3 } } }
node { name: 'twice' op: 'Scale' input: 'once' attr { key: 'by' value { f: 2 } } }
node { name: 'head' op: 'Head' input: 'twice' input: 'n' }
node { name: 'y' op: 'Neg' input: 'head' attr { key: 'T' value { type: DT_FLOAT } } }
node { name: 'z' op: 'Neg' input: 'x' attr { key: 'T' value { type: DT_FLOAT } } }
"""
X = np.float32([1, 2, 3])


@pytest.fixture
def path(tmp_path):
    tf2jax.supported_ops()
    before = dict(RULES)
    (tmp_path / "graph.pbtxt").write_text(GRAPH)
    yield tmp_path / "graph.pbtxt"
    RULES.clear()
    RULES.update(before)


def test_one_error_lists_every_unsupported_op(path):
    with pytest.raises(errors.UnsupportedError) as caught:
        tf2jax.load(path, outputs="y")
    for part in ("Scale: 2 nodes, such as 'once'", "Head: 1 node", "@tf2jax.register_op("):
        assert part in str(caught.value)


def test_only_what_the_outputs_need_must_be_supported(path):
    fn, params = tf2jax.load(path, outputs="z")
    np.testing.assert_array_equal(fn(params, X)[0]["z"], -X)


def test_rules_take_inputs_by_position_and_attributes_by_keyword(path):
    @tf2jax.register_op("Scale")
    def scale(x, *, by):
        return x * by

    @tf2jax.register_op("Head")
    def head(x, count: tf2jax.Static):
        return x[: int(count)]

    assert {"Scale", "Head"} <= set(tf2jax.supported_ops())
    fn, params = tf2jax.load(path, outputs="y")
    np.testing.assert_array_equal(jax.jit(lambda x: fn(params, x, 2))(X)[0]["y"], [-6, -12])
    with pytest.raises(errors.DynamicShapeError, match=r"count(.|\n)*'head' \(Head\)"):
        jax.jit(fn)(params, X, 2)


def test_a_rule_can_be_replaced_after_loading(path):
    fn, params = tf2jax.load(path, outputs="z")
    compiled = jax.jit(fn)
    fn(params, X), compiled(params, X), compiled(params, X)
    tf2jax.register_op("Neg")(lambda x: jnp.square(x))
    for call in (fn, compiled):
        np.testing.assert_array_equal(call(params, X)[0]["z"], X**2)


def positions(model):
    return model.add("Where", "x", T=FLOAT)


def test_a_rule_is_neither_passed_over_nor_given_padding(path):
    fn = loaded(lambda model: model.add("Neg", positions(model), T=LONG))
    tf2jax.register_op("Neg")(lambda x: x + len(x))
    assert fn(np.float32([1, 0, 3])).tolist() == [[2], [4]]
    with pytest.raises(errors.DynamicShapeError, match="registered for Neg"):
        jax.jit(fn)(X)


def test_a_rule_has_the_callers_default_dtypes_in_a_graph_with_64_bit_types(path):
    seen = []
    tf2jax.register_op("Neg")(lambda x: seen.append(jnp.ones(1).dtype) or x)
    jax.jit(loaded(lambda model: cast(model, model.floats("Neg", "x"), FLOAT, LONG)))(X)
    assert set(seen) == {np.dtype(np.float32)}


def test_an_elementwise_rule_takes_a_padded_tensor(path):
    fn = loaded(lambda model: model.add("Neg", positions(model), T=LONG))
    tf2jax.register_op("Neg", elementwise=True)(lambda x: x + 10)
    assert tf2jax.trim(jax.jit(fn)(np.float32([1, 0, 3]))).tolist() == [[10], [12]]


def test_a_reduction_is_given_padding_that_changes_nothing(path):
    fn = loaded(lambda m: m.add("Sum", positions(m), m.const(0, INT), T=LONG, Tidx=INT))

    @tf2jax.register_op("Sum", reduces=1)
    def product(x, axis: tf2jax.Static):
        return jnp.prod(x, int(axis))

    assert jax.jit(fn)(np.float32([0, 0, 1, 1, 0])).tolist() == [6]


def test_a_rule_on_the_host_takes_numpy_and_goes_to_a_stage(path):
    tf2jax.register_op("Neg", on_host=True)(lambda x: -np.unique(x))
    fn, params = tf2jax.load(path, outputs="z")
    x = np.float32([2, 1, 2])
    results, _ = jax.jit(fn.core)(params, fn.preprocess(x))
    assert fn.postprocess(results)["z"].tolist() == fn(params, x)[0]["z"].tolist() == [-1, -2]


def test_a_rule_that_moves_data_takes_strings(path):
    words = np.array([b"a", b"b"], object)
    fn = loaded(lambda m: m.add("Snapshot", m.const(words, words.dtype), T=words.dtype))
    tf2jax.register_op("Snapshot", moves_data=True)(lambda x: jnp.flip(x))
    assert fn(X).tolist() == [b"b", b"a"]


@pytest.mark.parametrize("call", [lambda fn: fn, jax.jit])
@pytest.mark.parametrize("kind", [KeyError, TypeError, ValueError, NotImplementedError])
def test_a_bug_in_a_rule_keeps_its_type_and_names_the_node(path, call, kind):
    @tf2jax.register_op("Neg", elementwise=True)
    def negated(x):
        raise kind("a bug")

    fn, params = tf2jax.load(path, outputs="z")
    with pytest.raises(kind) as caught:
        call(fn)(params, X)
    assert type(caught.value) is kind
    assert any("'z' (Neg)" in note for note in caught.value.__notes__)


def test_a_bug_in_a_rule_of_ours_is_not_taken_for_bad_input(path):
    RULES["Neg"] = dataclasses.replace(RULES["Neg"], function=lambda x: x.missing)
    fn, params = tf2jax.load(path, outputs="z")
    with pytest.raises(AttributeError, match="'z'"):
        fn(params, X)
