"""Below the limits, no model overflows the stack. Cycles and recursion are named."""

import concurrent.futures
import pickle
import sys

import jax
import numpy as np
import pytest

import tf2jax
from tests.built import FLOAT, Model, chain, nested
from tf2jax._graph.stack import stack_guard
from tf2jax.errors import LimitError, ModelFormatError, UnsupportedError

DEPTH = 500


def call_and_shift(nodes, x, inner):
    return nodes.floats("AddV2", nodes.call(inner, x), nodes.const([1]))


def constant_branch(nodes, x, inner):
    return nodes.branch(nodes.const(True, np.dtype(bool)), x, inner, "f0")


@pytest.fixture(autouse=True)
def the_recursion_limit_is_put_back():
    before = sys.getrecursionlimit()
    yield
    assert sys.getrecursionlimit() == before


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    model = Model()
    return model.tf2(tmp_path_factory.mktemp("deep"), nested(model, DEPTH, call_and_shift))


def test_nested_functions_run_compile_and_differentiate(deep):
    fn, params = tf2jax.load(deep)

    def y(x):
        return fn.apply(params, x)["y"][0]

    assert y(1.0) == pytest.approx(np.sin(1) + DEPTH)
    value, slope = jax.jit(jax.value_and_grad(y))(1.0)
    assert (value, slope) == pytest.approx((np.sin(1) + DEPTH, np.cos(1)))


def test_nested_functions_are_lifted_pickled_and_cut(deep):
    fn, params = tf2jax.load(deep, lift_constants=True)
    zeros = {key: np.zeros(1, FLOAT) for key in params}
    assert pickle.loads(pickle.dumps(fn)).apply(zeros, 1.0)["y"] == pytest.approx(np.sin(1))
    innermost = "/".join(["n0"] * (DEPTH + 1))
    fn, params = tf2jax.load(deep, outputs=innermost)
    assert fn.apply(params, 1.0)[innermost] == pytest.approx(np.sin(1))


def test_nested_branches_in_threads(tmp_path):
    model = Model()
    path = model.tf1(tmp_path, nested(model, DEPTH, constant_branch))

    def run(x):
        fn, params = tf2jax.load(path)
        return fn.apply(params, x)["y"]

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, [1.0, 2.0])) == pytest.approx(np.sin([1, 2]))


def test_the_end_of_the_stack_is_one_of_our_errors():
    def endless():
        endless()

    with pytest.raises(LimitError, match="Python's stack"), stack_guard():
        endless()


def test_a_long_chain(tmp_path):
    """benchmarks/scale.py has one of 200,000 nodes."""
    length = 3 * sys.getrecursionlimit()
    fn, params = tf2jax.load(Model().tf2(tmp_path, chain(length)))
    assert len(jax.make_jaxpr(fn)(params, np.float32(1)).eqns) >= length


@pytest.mark.parametrize("layout", ["frozen", "tf2"])
@pytest.mark.parametrize("edge", ["b", "^b"])
def test_a_cycle_is_named(tmp_path, layout, edge):
    def body(nodes, x):
        inputs = [edge, "^x"] if edge == "b" else [x, edge]
        return nodes.floats("Sin", nodes.floats("Sin", *inputs, name="a"), name="b")

    with pytest.raises(ModelFormatError, match="cycle that is not a loop: 'a' <- 'b' <- 'a'"):
        tf2jax.load(getattr(Model(), layout)(tmp_path, body))


def test_recursion_is_named(tmp_path):
    model = Model()
    model.function("even", lambda nodes, x: nodes.call("odd", x))
    model.function("odd", lambda nodes, x: constant_branch(nodes, x, "even"))
    model.function("f0", chain(1))
    with pytest.raises(UnsupportedError, match=r"Recursive .*: even -> odd -> even"):
        tf2jax.load(model.tf2(tmp_path, lambda nodes, x: nodes.call("even", x)))


def test_objects_may_refer_to_each_other(tmp_path):
    model = Model()
    model.tf2(tmp_path, chain(1))
    for node in model.meta.object_graph_def.nodes:
        node.children.add(node_id=0, local_name="root")
    (tmp_path / "saved_model.pb").write_bytes(model.saved.SerializeToString())
    fn, params = tf2jax.load(tmp_path, function="root.signatures.root.signatures.serving_default")
    assert fn.apply(params, 1.0)["y"] == pytest.approx(np.sin(1))


def test_a_structure_too_deep_for_protobuf(tmp_path):
    model = Model()
    model.tf2(tmp_path, chain(1))
    value = model.meta.object_graph_def.concrete_functions["serve"].output_signature
    for _ in range(200):
        value = value.list_value.values.add()
    (tmp_path / "saved_model.pb").write_bytes(model.saved.SerializeToString())
    with pytest.raises(ModelFormatError, match=r"saved_model\.pb"):
        tf2jax.load(tmp_path)


def test_a_model_cannot_name_our_own_ops(tmp_path):
    path = Model().frozen(tmp_path, lambda nodes, x: nodes.add("tf2jax.LiftedConstant", x))
    with pytest.raises(ModelFormatError, match="No model can have the op"):
        tf2jax.load(path)
