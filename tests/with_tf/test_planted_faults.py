"""A fault of 0.1% in any one rule fails the check, which names a node of that op."""

import numpy as np
import pytest
import tensorflow as tf

from tests.checking.support import planted, replaced_rule, with_steeper_slope
from tests.stored import SESSION
from tf2jax._values.resources import Resource
from tf2jax.test_util import compare

OPS = """Conv2D BiasAdd FusedBatchNormV3 Relu MaxPool DepthwiseConv2dNative AvgPool ResizeBilinear
    Mean MatMul Sigmoid ResourceGather Tanh Mul AddV2 TensorListStack Erf ConcatV2 Exp
    Softmax""".split()  # noqa: SIM905


def weights(*shape):
    return tf.Variable(np.random.default_rng(shape).standard_normal(shape, np.float32) / 2)


class Network(tf.Module):
    def __init__(self):
        self.conv, self.depthwise = weights(3, 3, 2, 4), weights(2, 2, 4, 1)
        self.bias, self.dense, self.table = weights(4), weights(4, 4), weights(11, 4)

    @tf.function
    def see(self, image):
        x = tf.nn.bias_add(tf.nn.conv2d(image, self.conv, 1, "SAME"), self.bias)
        ones = tf.ones(4)
        x = tf.compat.v1.nn.fused_batch_norm(x, ones, ones, ones, ones, is_training=False)[0]
        x = tf.nn.max_pool2d(tf.nn.relu(x), 2, 2, "VALID")
        x = tf.nn.depthwise_conv2d(x, self.depthwise, [1] * 4, "SAME")
        x = tf.image.resize(tf.nn.avg_pool2d(x, 2, 1, "VALID"), [5, 5])
        return tf.sigmoid(tf.reduce_mean(x, [1, 2]) @ self.dense)

    @tf.function(input_signature=[tf.TensorSpec([2, 6, 6, 2]), tf.TensorSpec([3, 2], tf.int32)])
    def __call__(self, image, tokens):
        def step(state, token):
            row = tf.gather(self.table, token)
            return tf.cond(token[0] >= 0, lambda: tf.tanh(state * 0.9 + row), lambda: state)

        states = tf.scan(step, tokens, self.see(image))
        return tf.nn.softmax(tf.exp(tf.concat([tf.math.erf(states[-1]), states[0]], 1)))


@pytest.fixture(scope="module")
def network():
    return Network()


def test_no_false_alarm(network):
    report = compare(network, grad=True, nodes=True)
    assert report.passed and set(OPS) <= {node.op for node in report.nodes}


@pytest.mark.parametrize("op", OPS)
def test_fault_in_a_value(network, op):
    with planted(op):
        report = compare(network, jit=False)
    assert report.status == "mismatch"
    assert report.first_bad_node == next(node for node in report.nodes if node.op == op)
    assert {node.op for node in report.nodes if node.status == "mismatch"} == {op}


def test_the_chain_leads_through_a_branch_and_a_loop(network):
    with planted("Tanh"):
        inside, branch, loop = compare(network).first_bad_node.chain
    assert inside.startswith("in function 'scan_while_cond_true")
    assert branch.startswith("called from node 'scan/while/cond' (StatelessIf)")
    assert loop.startswith("in step 0 of node 'scan/while' (While) in '__call__'")


def test_fault_in_a_gradient(network):
    with planted("Sigmoid", with_steeper_slope):
        assert compare(network, jit=False)
        report = compare(network, grad=True, jit=False)
    assert (report.status, report.first_bad_node.op) == ("mismatch", "Sigmoid")


def test_fault_late_in_a_long_loop():
    def count(x):
        return tf.while_loop(lambda y: y < 60, lambda y: [tf.abs(y) + 1], [x])[0]

    with planted("Abs", lambda x: x * (1 + 0.001 * (x > 50))):
        report = compare(count, np.float32(0.3))
    assert report.first_bad_node.chain[1].startswith("in step 50 of")


def test_fault_in_a_session_graph():
    with planted("MatMul"):
        node = compare(SESSION / "saved_model").first_bad_node
    assert (node.name, node.attributes["transpose_a"]) == ("hidden", "False")


def test_fault_that_only_changes_a_variable():
    total = tf.Variable([1.5, 2.5])

    def accumulate(x):
        total.assign_add(x)
        return x

    def faulty(ctx, variable: Resource, value):
        ctx.write(variable, ctx.read(variable) + value * 1.001)

    with replaced_rule("AssignAddVariableOp", faulty):
        report = compare(accumulate, np.float32([3.3, 4.4]))
    assert [tensor.status for tensor in report.tensors] == ["match", "mismatch"]
    assert report.first_bad_node.op == "AssignAddVariableOp"


def test_a_rule_that_raises_is_a_mismatch():
    def broken(x):
        raise ValueError("no")

    with replaced_rule("Sin", broken):
        report = compare(tf.sin, np.float32([1]))
    assert (report.status, report.first_bad_node.op) == ("mismatch", "Sin")


def test_a_fault_cannot_hide_in_the_noise():
    def cancelling(x):
        return tf.tanh(tf.exp(x) - tf.exp(x * 1.00001))

    spec = tf.TensorSpec([300])
    assert compare(cancelling, spec)
    with planted("Tanh"):
        report = compare(cancelling, spec)
    assert [tensor.status for tensor in report.tensors] == ["match"]
    assert (report.status, report.first_bad_node.op) == ("mismatch", "Tanh")


def test_rounding_that_adds_up_is_no_fault():
    def chain(x):
        for _ in range(4):
            x = tf.abs(x)
        return x

    with planted("Abs", lambda x: x * (1 + 1e-5)):
        assert "as every node matches" in str(compare(chain, tf.TensorSpec([9])))
        assert not compare(chain, tf.TensorSpec([9]), rtol=2e-5, atol=0)


def test_nodes_finds_a_fault_that_the_outputs_hide():
    def best(x):
        return tf.argmax(tf.exp(x), output_type=tf.int32)

    with planted("Exp"):
        assert compare(best, np.float32([1, 3, 2]))
        assert compare(best, np.float32([1, 3, 2]), nodes=True).status == "mismatch"
