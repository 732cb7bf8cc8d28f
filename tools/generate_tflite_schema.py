"""Writes TFLite's schema as JSON, from the readers that flatc made for the installed TensorFlow."""

import inspect
import json
import re
import zlib
from pathlib import Path

from tensorflow.lite.python import schema_py_generated as generated

TARGET = Path(__file__).parents[1] / "tf2jax/_formats/data/tflite.json.zlib"
SOURCE = inspect.getsource(generated)
CLASSES = dict(re.findall(r"^class (\w+)\(object\):\n(.*?)(?=^\S|\Z)", SOURCE, re.M | re.S))


def _method(table, name):
    found = re.search(rf"def {name}\(.*?(?=\n    def |\Z)", CLASSES[table], re.S)
    return found[0] if found else ""


def _field(table, name, stored, default):
    """Its kind, what it holds, and its default."""
    if stored != "UOffsetTRelative":
        return "scalar", stored, json.loads(default.lower())
    code = _method(table, name)
    if numbers := re.search(r"number_types\.(\w+)Flags, o\)", _method(table, f"{name}AsNumpy")):
        return "numbers", numbers[1], None
    if ".Union(" in code:
        field = name[0].lower() + name[1:]
        return "union", re.search(rf"self\.{field} = (\w+)Creator", CLASSES[f"{table}T"])[1], None
    if ".String(" in code:
        return "string", None, None
    return "tables" if "(self, j)" in code else "table", re.search(r"obj = (\w+)", code)[1], None


def schema():
    tables = {name: {} for name in CLASSES if f"{name}T" in CLASSES}
    adders = r"^def (\w+)\(builder, (\w+)\):\n +builder\.Prepend(\w+)Slot\((\d+), .*, (\S+)\)$"
    for adder, argument, stored, slot, default in re.findall(adders, SOURCE, re.M):
        table = adder[: -len(argument) - len("Add")]
        key = re.sub(r"(?=[A-Z])", "_", argument).lower()
        tables[table][key] = [int(slot), *_field(table, adder[-len(argument) :], stored, default)]
    enums = {
        name: {number: key for key, number in re.findall(r"^    (\w+) = (-?\d+)$", code, re.M)}
        for name, code in CLASSES.items()
        if "def " not in code
    }
    return {"tables": tables, "enums": enums}


if __name__ == "__main__":
    TARGET.write_bytes(zlib.compress(json.dumps(schema()).encode(), 9))
