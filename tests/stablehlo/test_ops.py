"""Ops and attributes that JAX does not write, in modules by hand."""

# ruff: noqa: E501 - a line of MLIR is one op

import dataclasses
import re

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax.extend.mlir.dialects import chlo, sdy, stablehlo

import tf2jax
from tests.stablehlo.support import assert_same, load_module, normal, reimported, text_of
from tf2jax import errors
from tf2jax._eval.registry import RULES

F3, F23, F234 = normal(3), normal(2, 3), normal(2, 3, 4)
INTS = np.int32([-3, -1, 0, 1, 2, 5])
ADD = "({ ^bb0(%p: <f32>, %q: <f32>): %s = add %p, %q : <f32>\n stablehlo.return %s : <f32> })"
CONV = (
    "dimension_numbers = #stablehlo.conv<[b, f, 0]x[o, i, 0]->[0, b, f]>,"
    " feature_group_count = 1 : i64, batch_group_count = 1 : i64"
)


def generic(op, args, results, attrs="", regions=""):
    return op, args, results, attrs, regions


# Each is one op on arguments, with its result types. XLA's own run of the module is the oracle.
ONE_OP = [
    generic("power", [INTS.repeat(6), np.tile(INTS, 6)], "<36xi32>"),
    generic("add", [INTS > 0, INTS < 2], "<6xi1>"),
    generic("multiply", [INTS > 0, INTS < 2], "<6xi1>"),
    generic("logistic", [F3], "<3xf32>"),
    generic("imag", [F3], "<3xf32>"),
    generic("convert", [normal(3, dtype=np.complex64)], "<3xf32>"),
    generic("broadcast", [F3], "<2x3xf32>", "broadcast_sizes = array<i64: 2>"),
    generic("broadcast_in_dim", [F23], "<3x4x2xf32>", "broadcast_dimensions = array<i64: 2, 0>"),
    generic("dot", [F23, F3], "<2xf32>"),
    generic("einsum", [F23, F234], "<4x2xf32>", 'einsum_config = "ab,abc->ca"'),
    generic("cholesky", [F23.T @ F23 + np.eye(3, dtype="f")], "<3x3xf32>", "lower = false"),
    generic(
        "dynamic_slice",
        [F23, np.uint8(200), np.uint8(1)],
        "<1x2xf32>",
        "slice_sizes = array<i64: 1, 2>",
    ),
    generic("dynamic_update_slice", [F234[0, 0], F3, np.int32(-5)], "<4xf32>"),
    generic("map", [F23, -2 * F23], "<2x3xf32>", "dimensions = array<i64: 0, 1>", ADD),
    generic("reduce", [F23, np.float32(0)], "<2xf32>", "dimensions = array<i64: 1>", ADD),
    generic(
        "convolution",
        [F234, normal(5, 3, 2)],
        "<3x2x5xf32>",
        f"{CONV}, window_reversal = array<i1: true>",
    ),
    generic(
        "torch_index_select",
        [F234, np.int32([[3, 0], [1, 1]])],
        "<2x3x2xf32>",
        "dim = 2 : i64, batch_dims = 1 : i64",
    ),
    *(
        generic(
            f"batch_norm_{name}", args, results, "epsilon = 0.01 : f32, feature_index = 1 : i64"
        )
        for name, args, results in [
            ("inference", [F234, F3, -F3, 2 * F3, abs(F3)], "<2x3x4xf32>"),
            ("training", [F234, F3, -F3], "<2x3x4xf32>, <3xf32>, <3xf32>"),
            ("grad", [F234, F3, -F3, abs(F3), F234**2], "<2x3x4xf32>, <3xf32>, <3xf32>"),
        ]
    ),
    generic(
        "triangular_solve",
        [normal(3, 3, dtype=np.complex64), normal(2, 3, dtype=np.complex64)],
        "<2x3xcomplex<f32>>",
        "left_side = false, lower = false, unit_diagonal = true,"
        " transpose_a = #stablehlo<transpose ADJOINT>",
    ),
    generic("chlo.broadcast_add", [F23, F3], "<2x3xf32>", "broadcast_dimensions = array<i64: 1>"),
    generic("chlo.broadcast_select", [F3 > 0, F23, np.float32(1)], "<2x3xf32>"),
    generic(
        "chlo.broadcast_compare",
        [F23, F3],
        "<2x3xi1>",
        "comparison_direction = #chlo<comparison_direction LT>",
    ),
    generic("chlo.constant_like", [F3], "<3xf32>", "value = 2.5 : f32"),
    generic("chlo.is_neg_inf", [np.float32([1, -np.inf, np.inf])], "<3xi1>"),
    generic("chlo.erfc", [F3], "<3xf32>"),
    generic("chlo.top_k", [F23], "<2x2xf32>, <2x2xi32>", "k = 2 : i64"),
]
_MLIR_NAMES = {
    "float32": "f32",
    "int32": "i32",
    "uint8": "ui8",
    "bool": "i1",
    "complex64": "complex<f32>",
}


def type_of(x):
    return f"<{''.join(f'{size}x' for size in x.shape)}{_MLIR_NAMES[x.dtype.name]}>"


def specs_of(results):
    dtypes = {text: name for name, text in _MLIR_NAMES.items()}
    found = re.findall(r"<((?:\d+x)*)(\w+(?:<\w+>)?)>", results)
    return [jax.ShapeDtypeStruct([*map(int, n.split("x")[:-1])], dtypes[t]) for n, t in found]


def module_of(args, results, body):
    """`body` has the arguments %a0, %a1 and so on, and leaves its results in %r."""
    listed = ", ".join(f"%a{i}: {type_of(x)}" for i, x in enumerate(args))
    returned = ", ".join(f"%r#{i}" for i in range(len(specs_of(results))))
    return text_of(
        f"func.func @main({listed}) -> ({results}) {{ {body}\n return {returned} : {results} }}"
    )


def one_op(op, args, results, attrs="", regions=""):
    name, operands = (
        op if "." in op else f"stablehlo.{op}",
        ", ".join(f"%a{i}" for i in range(len(args))),
    )
    types = f"({', '.join(map(type_of, args))}) -> ({results})"
    body = f'%r:{len(specs_of(results))} = "{name}"({operands}) {regions} {{{attrs}}} : {types}'
    return module_of(args, results, body)


def load(module, args, results):
    return load_module(module, [x.dtype for x in args], [spec.dtype for spec in specs_of(results)])


def in_xla(module, args, results):
    def blank(*args):
        return [jnp.zeros(spec.shape, spec.dtype) for spec in specs_of(results)]

    exported = jax.export.export(jax.jit(blank, keep_unused=True))(*args)
    return dataclasses.replace(exported, mlir_module_serialized=module.encode()).call(*args)


# Without its optimisations, XLA gives 0 for (-1) ** -1.
MARKS = {"power": pytest.mark.optimized}


@pytest.mark.parametrize(
    "case", [pytest.param(case, id=case[0], marks=MARKS.get(case[0], ())) for case in ONE_OP]
)
def test_op_agrees_with_xla(case):
    op, args, results = case[:3]
    got, want = (load(one_op(*case), args, results)(*args), in_xla(one_op(*case), args, results))
    # The other triangle of a Cholesky factor is not defined.
    assert_same(got, list(map(jnp.triu, want)) if op == "cholesky" else want)


BODIES = {
    "tuples_and_tokens": (
        """%t = "stablehlo.create_token"() : () -> !stablehlo.token
        %u = stablehlo.after_all %t, %t : !stablehlo.token
        %n = negate %a0 : <3xf32>
        %i = stablehlo.tuple %u, %n : tuple<!stablehlo.token, <3xf32>>
        %o = stablehlo.tuple %a0, %i : tuple<<3xf32>, tuple<!stablehlo.token, <3xf32>>>
        %j = get_tuple_element %o[1] : (tuple<<3xf32>, tuple<!stablehlo.token, <3xf32>>>) -> tuple<!stablehlo.token, <3xf32>>
        %r = get_tuple_element %j[1] : (tuple<!stablehlo.token, <3xf32>>) -> <3xf32>""",
        -F3,
    ),
    "dynamic_pad_and_conv": (
        f"""%one = constant dense<1> : <1xi32>
        %zero = constant dense<0.0> : <f32>
        %p = dynamic_pad %a0, %zero, %one, %one, %one : (<3xf32>, <f32>, <1xi32>, <1xi32>, <1xi32>) -> <7xf32>
        %x = reshape %p : (<7xf32>) -> <1x1x7xf32>
        %k = constant dense<1.0> : <1x1x3xf32>
        %by = constant dense<[[-1, -1]]> : <1x2xi32>
        %c = "stablehlo.dynamic_conv"(%x, %k, %by) {{{CONV}}} : (<1x1x7xf32>, <1x1x3xf32>, <1x2xi32>) -> <3x1x1xf32>
        %r = reshape %c : (<3x1x1xf32>) -> <3xf32>""",
        np.float32([F3[0] + F3[1], F3[1], F3[1] + F3[2]]),
    ),
    "quantized": (
        """%x = uniform_quantize %a0 : (<3xf32>) -> <3x!quant.uniform<i8<-5:5>:f32, 0.25:1>>
        %y = add %x, %x : (<3x!quant.uniform<i8<-5:5>:f32, 0.25:1>>, <3x!quant.uniform<i8<-5:5>:f32, 0.25:1>>) -> <3x!quant.uniform<i8<-5:5>:f32, 1.0>>
        %z = uniform_quantize %y : (<3x!quant.uniform<i8<-5:5>:f32, 1.0>>) -> <3x!quant.uniform<u8:f32:0, {0.5:9, 0.25:20, 1.0:3}>>
        %r = uniform_dequantize %z : (<3x!quant.uniform<u8:f32:0, {0.5:9, 0.25:20, 1.0:3}>>) -> <3xf32>""",
        np.round((np.round(4 * F3 + 1).clip(-5, 5) - 1) / 2),
    ),
    "chlo_along_a_first_axis": (
        """%m = constant dense<1.0> : <3x2xf32>
        %p = "chlo.broadcast_multiply"(%m, %a0) {broadcast_dimensions = array<i64: 0>} : (<3x2xf32>, <3xf32>) -> <3x2xf32>
        %v = constant dense<1.0> : <2xf32>
        %r = dot %p, %v : (<3x2xf32>, <2xf32>) -> <3xf32>""",
        2 * F3,
    ),
    "slices_and_sizes": (
        """%zero = constant dense<0> : <1xi32>
        %two = constant dense<2> : <1xi32>
        %three = constant dense<3> : <1xi32>
        %ends = real_dynamic_slice %a0, %zero, %three, %two : (<3xf32>, <1xi32>, <1xi32>, <1xi32>) -> <2xf32>
        %one = constant dense<1> : <i32>
        %first = set_dimension_size %a0, %one, dim = 0 : (<3xf32>, <i32>) -> <1xf32>
        %r = concatenate %ends, %first, dim = 0 : (<2xf32>, <1xf32>) -> <3xf32>""",
        F3[[0, 2, 0]],
    ),
    "asynchronous": (
        """%future = "stablehlo.async_start"(%a0) ({ ^bb0(%x: <3xf32>):
          %all = "stablehlo.all_gather"(%x) {all_gather_dim = 0 : i64, replica_groups = dense<0> : <1x1xi64>} : (<3xf32>) -> <3xf32>
          stablehlo.return %all : <3xf32>
        }) : (<3xf32>) -> !stablehlo.future<<3xf32>>
        %r = "stablehlo.async_done"(%future) : (!stablehlo.future<<3xf32>>) -> <3xf32>""",
        F3,
    ),
    "shardy": (
        """%two = sdy.constant dense<2.0> : <3xf32>
        sdy.sharding_group %a0 group_id=0 : <3xf32>
        %r = sdy.named_computation<"double">(%a0, %two) (%x: <3xf32>, %y: <3xf32>) {
          %p = multiply %x, %y : <3xf32>
          sdy.return %p : <3xf32>
        } : (<3xf32>, <3xf32>) -> <3xf32>""",
        2 * F3,
    ),
    "chlo_ragged_dot": (
        """%x = reshape %a0 : (<3xf32>) -> <3x1xf32>
        %w = constant dense<[[[2.0]], [[4.0]]]> : <2x1x1xf32>
        %sizes = constant dense<[1, 2]> : <2xi32>
        %p = "chlo.ragged_dot"(%x, %w, %sizes) {ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1], lhs_ragged_dimensions = [0], rhs_group_dimensions = [0]>} : (<3x1xf32>, <2x1x1xf32>, <2xi32>) -> <3x1xf32>
        %r = reshape %p : (<3x1xf32>) -> <3xf32>""",
        F3 * np.float32([2, 4, 4]),
    ),
    "chlo_scan": (
        """%one = constant dense<1.0> : <f32>
        %r, %last = "chlo.scan"(%a0, %one) <{dimension = 0 : i64, is_reverse = true, operandSegmentSizes = array<i32: 1, 1>, resultSegmentSizes = array<i32: 1, 1>}> ({ ^bb0(%x: <f32>, %c: <f32>):
          %d = subtract %x, %c : <f32>
          stablehlo.return %d, %x : <f32>, <f32>
        }) : (<3xf32>, <f32>) -> (<3xf32>, <f32>)""",
        F3 - np.float32([*F3[1:], 1]),
    ),
    "chlo_scan_of_sums": (
        """%one = constant dense<1.0> : <f32>
        %s, %last = "chlo.scan"(%a0, %one) <{dimension = 0 : i64, is_reverse = true, is_associative = true, operandSegmentSizes = array<i32: 1, 1>, resultSegmentSizes = array<i32: 1, 1>}> ({ ^bb0(%x: <f32>, %c: <f32>):
          %d = add %x, %c : <f32>
          stablehlo.return %d, %d : <f32>, <f32>
        }) : (<3xf32>, <f32>) -> (<3xf32>, <f32>)
        %r = "chlo.broadcast_multiply"(%s, %last) : (<3xf32>, <f32>) -> <3xf32>""",
        (np.cumsum(F3[::-1])[::-1] + 1) * (F3.sum() + 1),
    ),
    "one_device": (
        f"""%s = "stablehlo.all_reduce"(%a0) {ADD} {{replica_groups = dense<0> : <1x1xi64>}} : (<3xf32>) -> <3xf32>
        %c = "stablehlo.cross-replica-sum"(%s) {{replica_groups = dense<0> : <1x1xi64>}} : (<3xf32>) -> <3xf32>
        %r = "stablehlo.collective_broadcast"(%c) {{replica_groups = dense<0> : <1x1xi64>}} : (<3xf32>) -> <3xf32>""",
        F3,
    ),
}


def portable(text):
    return stablehlo.serialize_portable_artifact_str(text, stablehlo.get_current_version())


@pytest.mark.parametrize("name", BODIES)
def test_module_gives(name):
    body, want = BODIES[name]
    text = module_of([F3], "<3xf32>", body)
    # JAX knows quantized types only in a portable artifact, which holds no other dialect.
    assert_same(
        load(text if "chlo" in text or "sdy" in text else portable(text), [F3], "<3xf32>")(F3), want
    )


def test_branches_use_values_around_them_and_any_other_index_picks_the_last():
    args, yields = [F3, np.int32(0), np.True_], "stablehlo.return {} : <3xf32>".format
    body = f"""%n = negate %a0 : <3xf32>
        %i = "stablehlo.if"(%a2) ({{ {yields("%n")} }}, {{ %d = add %n, %n : <3xf32>
            {yields("%d")} }}) : (<i1>) -> <3xf32>
        %r = "stablehlo.case"(%a1) ({{ {yields("%a0")} }}, {{ {yields("%i")} }}) : (<i32>) -> <3xf32>"""
    function = load(module_of(args, "<3xf32>", body), args, "<3xf32>")
    (got,) = jax.vmap(function, (None, 0, 0))(F3, np.int32([0, 1, -1, 2]), np.arange(4) < 3)
    assert_same(got, np.stack([F3, -F3, -F3, -2 * F3]))


def test_rng_draws_from_the_key_of_the_call():
    body = """%shape = constant dense<4000> : <1xi64>
        %r = rng %a0, %a1, %shape, distribution = NORMAL : (<f32>, <f32>, <1xi64>) -> <4000xf32>"""
    args = [np.float32(5), np.float32(2)]
    function = load(module_of(args, "<4000xf32>", body), args, "<4000xf32>")
    (drawn,) = function(*args, rng=jax.random.key(0))
    np.testing.assert_allclose([drawn.mean(), drawn.std()], args, atol=0.1)
    with pytest.raises(errors.MissingInputError, match="rng="):
        function(*args)


@pytest.mark.parametrize("size", [1, 3, 200])
@pytest.mark.parametrize(
    "dtype", [np.complex64, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4, bool]
)
def test_constants_of_any_dtype_keep_their_bits(dtype, size):
    special = [np.nan, -0.0] if jnp.issubdtype(dtype, jnp.inexact) else []
    value = np.array([-2.3, *special, *3 * normal(size, dtype=np.float32).round(1)][:size]).astype(
        dtype
    )
    exported = jax.export.export(jax.jit(lambda: value))()
    (got,) = load_module(exported.mlir_module_serialized, [], [dtype])()
    assert np.asarray(got).tobytes() == value.tobytes()


@pytest.mark.skipif(not hasattr(stablehlo, "FmaOp"), reason="this jaxlib cannot read these ops")
def test_the_newest_ops():
    body = """%e = exp2 %a0 : <3xf32>
        %l = log2 %e : <3xf32>
        %r = "stablehlo.fma"(%l, %e, %a0) : (<3xf32>, <3xf32>, <3xf32>) -> <3xf32>"""
    assert_same(load(module_of([F3], "<3xf32>", body), [F3], "<3xf32>")(F3), F3 * 2**F3 + F3)


def test_a_demand_for_accuracy_is_passed_on():
    imported = reimported(lambda x: jax.lax.exp(x, accuracy=jax.lax.AccuracyMode.HIGHEST), F3)
    assert "HIGHEST" in str(jax.make_jaxpr(imported)(F3))
    assert_same(imported(F3), np.exp(F3))


def test_an_attribute_that_no_rule_reads_is_refused_at_load():
    with pytest.raises(errors.UnsupportedError, match=r"'saturate' of stablehlo\.negate"):
        load(one_op("negate", [F3], "<3xf32>", "saturate = true"), [F3], "<3xf32>")


WITHOUT_A_RULE = {
    "the parser resolves it": """stablehlo.return stablehlo.tuple stablehlo.get_tuple_element
        stablehlo.composite stablehlo.custom_call stablehlo.uniform_quantize
        stablehlo.uniform_dequantize sdy.return sdy.mesh sdy.manual_computation""",
    "it becomes a sharding constraint": """sdy.all_gather sdy.all_reduce sdy.all_slice
        sdy.all_to_all sdy.collective_permute sdy.data_flow_edge sdy.func_data_flow_edge
        sdy.reduce_scatter sdy.replicated_to_unreduced sdy.reshard sdy.sharded_to_unreduced
        sdy.sharding_constraint""",
    "it talks to another program": "stablehlo.infeed stablehlo.outfeed stablehlo.send stablehlo.recv",
    "an export holds only its decomposition": "chlo._asin_acos_kernel",
    "JAX does not write it": "stablehlo.collective_reduce",
}


@pytest.mark.parametrize("dialect", [stablehlo, chlo, sdy], ids=["stablehlo", "chlo", "sdy"])
def test_every_op_has_a_rule_or_a_reason(dialect):
    tf2jax.supported_ops()
    names = {getattr(item, "OPERATION_NAME", None) for item in vars(dialect).values()} - {None}
    assert names - set(RULES) - set(" ".join(WITHOUT_A_RULE.values()).split()) == set()


def test_a_cumulative_reduction_for_a_gpu_is_no_loop():
    def totals(x):
        return jnp.cumsum(x, 1), jax.lax.cummax(x, 0), jnp.cumprod(x, 2)

    imported = reimported(totals, F234, platforms=["cuda"], disabled_checks=["platform"])
    assert_same(imported(F234), totals(F234))
    assert not re.search("while|scan", str(jax.make_jaxpr(imported)(F234)))
