"""Single operators in the forms that today's converter seldom writes, against TFLite's kernels."""

import dataclasses

import jax
import numpy as np
import pytest
from flatbuffers import Builder
from tensorflow.lite.python import schema_py_generated as schema

import tf2jax
from tf2jax._cli import main
from tf2jax.errors import InvalidArgumentError, UnsupportedError
from tools.check_tflite import interpreted

pytestmark = pytest.mark.slow


@dataclasses.dataclass
class Tensor:
    kind: str
    shape: tuple = ()
    scale: object = None
    zero: int = 0
    role: str = "input"
    axis: int = 0
    values: object = None

    def drawn(self, seed):
        rng = np.random.default_rng(seed)
        if self.values is not None:
            return np.array(self.values, self.kind)
        if self.kind == "float32":
            return rng.normal(0.3, 1, self.shape).astype(self.kind)
        ranges = {"int4": (-7, 8), "int8": (-127, 128), "uint8": (0, 256)}
        low, high = ranges.get(self.kind, (-30000, 30000) if self.kind == "int16" else (-999, 999))
        return rng.integers(low, high, self.shape).astype(self.kind.replace("int4", "int8"))


def stored(*args, **settings):
    return Tensor(*args, role="constant", **settings)


def ints(*values):
    return stored("int32", np.shape(values), values=values)


def built(name, inputs, result, table=None, outside=None, **options):
    """A model and its inputs. With `outside`, weights go there, after 4096 bytes of flatbuffer."""
    model, graph, op, given = schema.ModelT(), schema.SubGraphT(), schema.OperatorT(), {}
    model.version, model.subgraphs, model.buffers = 3, [graph], [schema.BufferT()]
    graph.tensors, graph.inputs, graph.operators = [], [], [op]
    for at, x in enumerate([*filter(None, inputs), dataclasses.replace(result, role="result")]):
        record = schema.TensorT(x.shape, getattr(schema.TensorType, x.kind.upper()), name=f"t{at}")
        record.isVariable = x.role == "state"
        if x.scale is not None:
            scales = np.ravel(x.scale).tolist()
            record.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=[x.zero] * len(scales), quantizedDimension=x.axis
            )
        if x.role == "input":
            given[record.name] = x.drawn(at)
            graph.inputs.append(at)
        elif x.role == "constant":
            data, record.buffer = x.drawn(at).ravel().view(np.uint8), len(model.buffers)
            data = data[::2] & 15 | data[1::2] << 4 if x.kind == "int4" else data
            if outside is None:
                model.buffers.append(schema.BufferT(data))
            else:
                model.buffers.append(schema.BufferT(offset=4096 + len(outside), size=len(data)))
                outside += data.tobytes()
        graph.tensors.append(record)
    places = iter(range(at))
    op.inputs = [next(places) if x else -1 for x in inputs]
    op.outputs = graph.outputs = [at]
    if "LSTM" in name and result.scale:  # The last intermediate has the scale of the result.
        op.intermediates = list(range(at + 1, at + 6))
        graph.tensors += [schema.TensorT([0], record.type, 0, "gate", record.quantization)] * 5
    if table:
        op.builtinOptionsType = getattr(schema.BuiltinOptions, f"{table}Options")
        op.builtinOptions = getattr(schema, f"{table}OptionsT")(**options)
    code = getattr(schema.BuiltinOperator, name)
    model.operatorCodes = [schema.OperatorCodeT(min(code, 127), None, 1, code)]
    (builder := Builder()).Finish(model.Pack(builder), b"TFL3")
    data = bytes(builder.Output())
    return data.ljust(4096, b"\0") + outside if outside else data, given


def case(*args, **options):
    return args, options


IMAGE, STRIDES = (2, 7, 6, 8), {"strideH": 2, "strideW": 1}
REAL, SCALES = Tensor("float32", IMAGE), np.linspace(0.002, 0.004, 8)


def integer_cases(kind):
    unit, zero = {"uint8": (1, 128), "int8": (1, 0), "int16": (1 / 256, 0)}[kind]
    is_wide = kind == "int16"

    def t(scale, shift, shape=IMAGE, **settings):
        return Tensor(kind, shape, scale * unit, 0 if is_wide else zero + shift, **settings)

    def layer(*shape):
        w = stored(*(("uint8", shape, 0.003, 121) if zero else ("int8", shape, 0.003)))
        return [x, w, stored("int64" if is_wide else "int32", (8,), x.scale * 0.003)]

    x, other, y = t(0.043, -9), t(0.031, 14), t(0.057, 5)
    window = {"filterHeight": 3, "filterWidth": 2, **STRIDES}
    relu6, dilated = {"fusedActivationFunction": 3}, {"dilationWFactor": 2, **STRIDES}
    pads = ints([0, 0], [1, 0], [1, 1], [0, 0])
    cases = {
        "add": case("ADD", [x, other], y, "Add", potScaleInt16=False, **relu6),
        "add broadcast": case("ADD", [x, t(0.02, 3, (8,))], y, "Add", potScaleInt16=False),
        "sub": case("SUB", [x, other], y, "Sub", potScaleInt16=False),
        "mul": case("MUL", [x, other], t(0.11, 2), "Mul"),
        "conv": case("CONV_2D", layer(8, 3, 2, 8), y, "Conv2D", **dilated, **relu6),
        "grouped": case("CONV_2D", layer(8, 3, 2, 4), y, "Conv2D", **dilated),
        "a group each": case("CONV_2D", layer(8, 3, 2, 1), y, "Conv2D", **dilated),
        "depthwise": case(
            *("DEPTHWISE_CONV_2D", layer(1, 3, 2, 8), y, "DepthwiseConv2D"),
            **{"depthMultiplier": 1, **dilated},
        ),
        "transposed": case(
            "TRANSPOSE_CONV",
            [ints(2, 14, 6, 8), layer(8, 3, 2, 8)[1], x, layer()[2]],
            *(y, "TransposeConv"),
            **STRIDES,
        ),
        "dense": case("FULLY_CONNECTED", layer(8, 8), y, "FullyConnected"),
        "average": case("AVERAGE_POOL_2D", [x], x, "Pool2D", **window),
        "max": case("MAX_POOL_2D", [x], x, "Pool2D", **window, **relu6),
        "mean": case("MEAN", [x, ints(1, 2)], t(0.01, 4), "Reducer", keepDims=True),
        "mean in one scale": case("MEAN", [x, ints(3)], x, "Reducer"),
        "pad": case("PAD", [x, pads], x),
        "pad with": case("PADV2", [x, pads, t(0.043, -9, (1,))], x),
        "to batch": case("SPACE_TO_BATCH_ND", [x, ints(2, 2), ints([1, 0], [1, 1])], x),
        "maximum": case("MAXIMUM", [x, x], x),
        "reduce max": case("REDUCE_MAX", [x, ints(1)], x, "Reducer"),
        "nearest": case(
            *("RESIZE_NEAREST_NEIGHBOR", [x, ints(13, 11)], x, "ResizeNearestNeighbor"),
            alignCorners=True,
        ),
        "leaky": case("LEAKY_RELU", [x], y, "LeakyRelu", alpha=0.3),
        "relu": case("RELU", [x], y),
        "quantize": case("QUANTIZE", [REAL], y),
        "requantize": case("QUANTIZE", [x], y),
        "to int8": case("QUANTIZE", [x], Tensor("int8", IMAGE, 0.043, -9)),
        "dequantize": case("DEQUANTIZE", [x], REAL),
        "relu6": case("RELU6", [x], y),
    }
    if kind == "int8":
        every = t(0.0021, -128, (256,), values=range(-128, 128))
        cases |= {
            "rsqrt": case("RSQRT", [every], t(0.061, -128)),
            "log softmax": case("LOG_SOFTMAX", [t(0.043, -9, (4000, 40))], t(1 / 16, 127)),
            "steep log softmax": case("LOG_SOFTMAX", [t(0.31, 3, (4000, 5))], t(1 / 16, 127)),
            "log": case("LOG", [x], y),
            "elu": case("ELU", [x], y),
            "l2": case("L2_NORMALIZATION", [x], t(1 / 128, 0), "L2Norm"),
            "long l2": case("L2_NORMALIZATION", [t(1, -128, (2, 30000))], t(1 / 128, 0), "L2Norm"),
        }
        for step in (0.003, 0.0071, 0.013, 0.11):  # Squares give whole steps, or just less.
            squares = dataclasses.replace(every, scale=(16 * step) ** 2)
            cases[f"sqrt {step}"] = case("SQRT", [squares], t(step, -128))
        for scale in (7.9, 12, 17, 4e6):
            close = t(scale, 127, (3, 2), values=[[5, 5], [5, 4], [-128, 127]])
            cases[f"masked softmax {scale}"] = case(
                "SOFTMAX", [close], t(1 / 256, -128), "Softmax", beta=1.0
            )
    if kind != "uint8":
        cases["abs"] = case("ABS", [x], y)
        cases["corners"] = case(
            "RESIZE_BILINEAR", [x, ints(12, 5)], x, "ResizeBilinear", alignCorners=True
        )
    if not is_wide:
        for name in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
            cases[name] = case(name, [t(0.0004, 3), t(0.0003, -8)], Tensor("bool"))
        bytes_ = np.arange(256) + zero - 128
        divisors = t(0.031, 14, (255, 1), values=bytes_[bytes_ != zero + 14, None])
        for scale in (0.011, 0.21, 3.3):
            inputs = [t(0.043, -9, (256,), values=bytes_), divisors]
            cases[f"div {scale}"] = case("DIV", inputs, t(scale, 5), "Div")
        cases["each channel"] = case("QUANTIZE", [REAL], t(SCALES * 9, 0, axis=3))
        cases["coarse less"] = case("LESS", [t(0.9, 3), t(0.7, -8)], Tensor("bool"))
        cases |= {
            "sum": case("SUM", [x, ints(1, -1)], t(0.71, 4), "Reducer"),
            "sum in one scale": case("SUM", [x, ints(0)], x, "Reducer", keepDims=True),
            "concat": case("CONCATENATION", [x, other], y, "Concatenation", axis=3)
            if zero
            else case("CONCATENATION", [x, x], x, "Concatenation", axis=-1),
            "softmax": case("SOFTMAX", [x], t(1 / 256, -128), "Softmax", beta=0.7),
            "logistic": case("LOGISTIC", [x], t(1 / 256, -128)),
            "tanh": case("TANH", [x], t(1 / 128, 0)),
            "hard swish": case("HARD_SWISH", [x], y),
            "gelu": case("GELU", [x], y, "Gelu", approximate=True),
            "prelu": case("PRELU", [x, t(0.004, 7, (1, 1, 8), role="constant")], y),
            "relu 1": case("RELU_N1_TO_1", [x], y),
            "relu 0 to 1": case("RELU_0_TO_1", [x], y),
            "to uint8": case("QUANTIZE", [x], Tensor("uint8", IMAGE, 0.05, 100)),
            "to int16": case("QUANTIZE", [x], Tensor("int16", IMAGE, 0.0003)),
        }
    return {f"{kind} {key}": value for key, value in cases.items()}


def lstm(kind, **options):
    def kernels(depth):
        return [stored(kind, (8, depth), None if kind == "float32" else x) for x in SCALES[:4]]

    inputs = [Tensor("float32", (3, 3, 6)), *kernels(6), *kernels(8), *[None] * 3]
    inputs += [*[stored("float32", (8,))] * 4, None, None]
    inputs += [*[Tensor("float32", (3, 8), role="state")] * 2, *[None] * 4]
    name, table = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM"
    return case(name, inputs, REAL, table, fusedActivationFunction=4, **options)


def integer_lstm(power, **options):
    (name, inputs, _, table), options = lstm("int8", **options)
    y = Tensor("int8", (3, 8), 1 / 140, 6, "state")
    inputs[0], inputs[12:16] = Tensor("int8", (3, 3, 6), 0.02, -5), [stored("int32", (8,), 1.0)] * 4
    inputs[18:20] = y, Tensor("int16", (3, 8), 2.0**power, role="state")
    return case(name, inputs, y, table, **options)


def dynamic_range_cases(label, scale):
    def layer(*shape, axis=0, x=REAL, scale=scale):
        return [x, stored("int8", shape, scale, axis=axis), stored("float32", (8,))]

    # Some kernels need a scale for each channel, even if all are the same.
    each, rows = np.broadcast_to(scale, 8), Tensor("float32", (2, 6, 8))
    cases = {
        "conv": case("CONV_2D", layer(8, 3, 2, 8), REAL, "Conv2D", **STRIDES),
        "grouped": case("CONV_2D", layer(8, 3, 2, 4, scale=each), REAL, "Conv2D", **STRIDES),
        "depthwise": case(
            *("DEPTHWISE_CONV_2D", layer(1, 3, 2, 8, axis=3, scale=each), REAL, "DepthwiseConv2D"),
            **{"depthMultiplier": 1, **STRIDES},
        ),
        "transposed": case(
            "TRANSPOSE_CONV",
            [ints(2, 14, 6, 8), layer(8, 3, 2, 8)[1], REAL],
            *(REAL, "TransposeConv"),
            **STRIDES,
        ),
        "embedding": case("EMBEDDING_LOOKUP", [ints(3, 0, 7), layer(8, 6)[1]], REAL),
        "int4": case("DEQUANTIZE", [stored("int4", (8, 6), scale)], REAL),
    }
    for flag in (False, True):
        options = {"asymmetricQuantizeInputs": flag}
        cases[f"dense {flag}"] = case(
            "FULLY_CONNECTED", layer(8, 8), REAL, "FullyConnected", **options
        )
        for shape in ((8, 8), (2, 8, 8)):
            inputs = layer(*shape, axis=len(shape) - 1 - flag, x=rows)[:2]
            cases[f"matmul {flag} {len(shape)}"] = case(
                "BATCH_MATMUL", inputs, REAL, "BatchMatMul", adjY=flag, **options
            )
    return {f"{label} {key}": value for key, value in cases.items()}


CASES = {
    # With a step of one and a zero point of -100, each input lies between two steps.
    "ties": case(
        "FULLY_CONNECTED",
        [
            Tensor("float32", (1, 11), values=[[-28, 227, *np.arange(-4.5, 4)]]),
            stored("int8", (8, 11), 0.01),
        ],
        *(REAL, "FullyConnected"),
        asymmetricQuantizeInputs=True,
    ),
    # So many that the last bit of a step tips some of them.
    "many roundings": case(
        *("FULLY_CONNECTED", [Tensor("float32", (8192, 256)), stored("int8", (8, 256), 0.01)]),
        *(REAL, "FullyConnected"),
        asymmetricQuantizeInputs=True,
    ),
    "lstm": lstm("float32", timeMajor=True, cellClip=0.5),
    "dynamic-range lstm": lstm("int8"),
    "asymmetric lstm": lstm("int8", asymmetricQuantizeInputs=True, cellClip=10.0),
    "time-major lstm": lstm("int8", asymmetricQuantizeInputs=True, timeMajor=True),
    "integer lstm": integer_lstm(-12, cellClip=10.0),
    "clipped integer lstm": integer_lstm(-15, cellClip=0.5, timeMajor=True),
    "extreme products": case(
        "FULLY_CONNECTED",
        [
            Tensor("int8", (64, 999), 1.0, 127, values=np.tile([[-128], [127]], (32, 999))),
            stored("int8", (64, 999), 1.0, values=np.tile([[-127], [127]], (32, 999))),
        ],
        *(Tensor("int8", (), 3e5), "FullyConnected"),
    ),
    "weights outside": case("ADD", [REAL, stored("float32", (8,))], REAL, "Add", outside=b""),
    "l2 pool": case("L2_POOL_2D", [REAL], REAL, "Pool2D", filterHeight=3, filterWidth=2, **STRIDES),
    "div": case("DIV", [Tensor("int32", (99,)), ints(-7)], Tensor("int32"), "Div"),
    **dynamic_range_cases("one scale", 0.003),
    **dynamic_range_cases("many scales", SCALES),
    **integer_cases("uint8"),
    **integer_cases("int8"),
    **integer_cases("int16"),
}


@pytest.mark.parametrize("key", CASES)
def test_an_operator_matches_its_kernel(tmp_path, key):
    data, given = built(*CASES[key][0], **CASES[key][1])
    (path := tmp_path / "m.tflite").write_bytes(data)
    ((name, want),) = interpreted(path, given).items()
    fn, params = tf2jax.load(path)
    got = jax.jit(fn.apply)(params, **given)[name]
    assert np.ptp(want.astype(float)) > 0
    most = 1e-5 * abs(want).max() if want.dtype.kind == "f" else 0
    np.testing.assert_allclose(got, want, rtol=0, atol=most, strict=True)


def test_an_int8_sum_is_checked_with_a_kernel_that_works(tmp_path):
    arguments, options = CASES["int8 sum in one scale"]
    (path := tmp_path / "m.tflite").write_bytes(built(*arguments, **options)[0])
    assert main(["check", str(path)]) == 0


def test_the_root_of_a_negative_int8_raises(tmp_path):
    data, given = built("RSQRT", [x := Tensor("int8", (9,), 0.1, 50)], x)
    (path := tmp_path / "m.tflite").write_bytes(data)
    fn, params = tf2jax.load(path)
    with pytest.raises(InvalidArgumentError, match="negative"):
        fn(params, **given)


@pytest.mark.parametrize(
    ("name", "weights", "words"),
    [
        ("BATCH_MATMUL", stored("int8", (8, 8), 0.1), "more than one batch axis"),
        ("FULLY_CONNECTED", stored("int8", (8, 8), 0.1, 3), "a zero point"),
        ("FULLY_CONNECTED", stored("int16", (8, 8), 0.1), "INT16 weights"),
        ("FULLY_CONNECTED", stored("int4", (8, 8), 0.1), "INT4 weights"),
    ],
)
def test_a_dynamic_range_layer_is_refused_unless_dequantised(tmp_path, name, weights, words):
    data, given = built(name, [REAL, weights], REAL)
    (path := tmp_path / "m.tflite").write_bytes(data)
    with pytest.raises(UnsupportedError, match=f"{name} with .*{words}"):
        tf2jax.load(path)
    fn, params = tf2jax.load(path, dequantize=True)
    w = (weights.drawn(1) - float(weights.zero)) * weights.scale
    want = given["t0"] @ (w if name == "BATCH_MATMUL" else w.T)
    got = fn.apply(params, **given)["t2"].reshape(want.shape)
    np.testing.assert_allclose(got, want, atol=1e-5 * abs(want).max())
