"""Every rule against TensorFlow's definition of its op."""

import inspect

import pytest

import tf2jax
from tests.trees import stored
from tf2jax._eval.registry import RULES
from tf2jax._formats.op_defs import op_def


def _implied_attrs(definition):
    """Dtypes and list lengths, which the inputs show and the evaluator gives to the results."""
    args = [*definition.input_arg, *definition.output_arg]
    return {name for arg in args for name in (arg.type_attr, arg.type_list_attr, arg.number_attr)}


@pytest.mark.parametrize("name", tf2jax.supported_ops())
def test_rule_accounts_for_every_input_and_attribute(name):
    rule, definition = RULES[name], op_def(name) or stored.op_def(name)
    assert definition is not None, "Neither TensorFlow nor its Decision Forests has such an op"
    parameters = rule.parameters
    declared = {attr.name for attr in definition.attr}
    assert not parameters.takes_any_attr, "name each attribute, so that none is dropped unseen"
    assert declared - set(parameters.attrs) - set(rule.ignore) - _implied_attrs(definition) == set()
    # Raises if the rule cannot be called with exactly this op's inputs and attributes.
    inputs = [None] * (parameters.wants_context + len(definition.input_arg))
    inspect.signature(rule.function).bind(
        *inputs, **dict.fromkeys(declared & set(parameters.attrs))
    )
