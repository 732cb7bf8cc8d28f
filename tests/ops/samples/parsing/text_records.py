import numpy as np

from tests.ops.sample import f32, i32, i64
from tests.ops.samples.host import on_host, text

TWO = [text(["-"]), text(["-"])]
EXAMPLE = """{"features": {"feature": {
    "é": {"int64List": {"value": [1, "-2", 3.0, 9007199254740993]}},
    "a": {"float_list": {"value": [0.1, "NaN", 1e30]}},
    "c": {"bytes_list": {"value": ["YQ==", "_w", ""]}},
    "d": {}, "b": {"int64_list": {}}
}}}"""

SAMPLES = [
    on_host(
        "DecodeCSV",
        text([['1, 2.5 ,"a,""b""\n",7,0.1', "?,,,-8,1e400"], [',"3",é,0,?', '\n+4,inf,"",9,']]),
        [i32([5]), f32(-1), text(["none"]), i64([]), np.float64([2])],
        na_value="?",
    ),
    on_host("DecodeCSV", text(['a"|"b', "|"]), TWO, field_delim="|", use_quote_delim=False),
    on_host("DecodeCSV", text(['a,b,c,d,"e', "a,,c,"]), TWO, select_cols=[1, 3]),
    on_host("DecodeCSV", text(["a,\r\nb", '"a",""']), TWO),
    on_host("DecodeCSV", text([]), TWO),
    *(
        on_host("DecodeCSV", text([line]), TWO, raises=True)
        for line in ("", "a", "a,b,", "a,b\n", 'a,b"', 'a,"b', 'a,"b"c', 'a,"b""', "a,\n")
    ),
    *(on_host("DecodeCSV", text([x]), [i32([]), i32([])], raises=True) for x in ("1,", "1,2.0")),
    on_host("DecodeJSONExample", text([[EXAMPLE, "{}", '{"features": {}}']])),
    *(
        on_host("DecodeJSONExample", text(json), raises=True)
        for json in ("", "[]", '{"x": 1}', EXAMPLE.replace("YQ==", "Y!Q=="), b"\xff")
    ),
]
