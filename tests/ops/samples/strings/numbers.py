import numpy as np
import tensorflow as tf

from tests.ops.kernels import COMPLEX, INTEGERS, UNSIGNED
from tests.ops.sample import INF, NAN, complex_normal, f32, graph, i32, i64, normal
from tests.ops.samples.host import WORDS, host_graph, on_host, text

FLOATS = f32([0.1, -2.5, 1e10, 1e-7, -0.0, 123456.7, INF, -INF, NAN, -NAN])
FORMATS = [
    {},
    {"precision": 2, "width": 9, "fill": "0"},
    {"scientific": True, "fill": "+"},
    {"shortest": True, "width": 12, "fill": "-"},
    {"precision": 0, "fill": "#"},
]
RAW = text([bytes(range(1, 17)), bytes(range(100, 116))])
FRACTIONS = ((tf.bool, *INTEGERS), "they have no fractions")

SAMPLES = [
    on_host(
        "StringToNumber",
        text(["1", " -2.5e3 ", ".5", "1.", "+7", "inf", "-Infinity", "NaN", "0x1A", "1e60"]),
        except_in=FRACTIONS,
    ),
    on_host(
        "StringToNumber",
        text(["0.1", "1e-320"]),
        out_type=tf.float64,
        x64=True,
        except_in=FRACTIONS,
    ),
    on_host(
        "StringToNumber",
        text([" 12", "-2147483648 ", "007", "+3"]),
        out_type=tf.int32,
        except_in=(UNSIGNED, "one is negative"),
    ),
    on_host(
        "StringToNumber",
        text("9223372036854775807"),
        out_type=tf.int64,
        x64=True,
        except_in=([tf.int32, tf.uint32], "it does not fit"),
    ),
    *(on_host("StringToNumber", text(bad), raises=True) for bad in ("", "1 2", "1_0", "e5")),
    *(
        on_host("StringToNumber", text(bad), out_type=tf.int32, raises=True)
        for bad in ("1.0", "2147483648", "0x1")
    ),
    *(
        on_host("AsString", FLOATS, **form, except_in=FRACTIONS if form else None)
        for form in FORMATS
    ),
    on_host(
        "AsString",
        i32([0, 1, 100]),
    ),
    on_host("AsString", i64([-5, 2**40]), width=6, fill="0", x64=True),
    on_host("AsString", np.array([True, False]), width=7),
    on_host("AsString", complex_normal(2), precision=3, except_in=FRACTIONS),
    on_host("AsString", text(["ab", ""]), width=4),
    on_host("AsString", i32([1]), precision=2, raises=True),
    graph(
        ("AsString", "StringToNumber"),
        lambda x: tf.strings.to_number(tf.as_string(x, precision=1)),
        normal(3),
        grad="strings have none",
        except_in=((tf.bool, tf.string, *INTEGERS, *COMPLEX), "the text is no float"),
    ),
    *(
        on_host("StringFormat", [x, text("s")], template="a %s b %s", summarize=edge)
        for x in (FLOATS, normal(3, 1, 5), i32(7), text(['a"b', ""]), np.array([True]))
        for edge in (1, -1)
    ),
    graph(
        "PrintV2", lambda x: [tf.print(x, output_stream="file:///dev/null"), x + 1][1], normal(2)
    ),
    *(
        on_host("DecodeRaw", RAW, out_type=dtype, little_endian=is_little)
        for dtype in (tf.uint8, tf.int16, tf.float32, tf.complex64)
        for is_little in (True, False)
    ),
    on_host("DecodeRaw", text(["", ""]), out_type=tf.int32),
    on_host("DecodeRaw", WORDS, out_type=tf.uint8, raises=True),
    *(
        on_host("DecodePaddedRaw", WORDS, 8, out_type=tf.int16, little_endian=e)
        for e in (True, False)
    ),
    *(on_host("EncodeBase64", WORDS, pad=pad) for pad in (True, False)),
    host_graph("DecodeBase64", lambda x: tf.io.decode_base64(tf.io.encode_base64(x)), WORDS),
    on_host("DecodeBase64", text(["-_8=", "QQ=="])),
    *(on_host("DecodeBase64", text(bad), raises=True) for bad in ("+/8=", "A", "QQ=")),
    on_host(
        "StringToNumber",
        text(["4294967295", " 7"]),
        out_type=tf.uint32,
        except_in=([tf.int32], "it does not fit"),
    ),
    on_host("StringFormat", [text(bytes(range(256))), complex_normal(2)], template="%s %s"),
]
