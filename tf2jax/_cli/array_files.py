"""Reading inputs from, and writing outputs to, .npy, .npz and JSON files."""

from __future__ import annotations

import base64
import collections
import json
import os
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf2jax._api.binding import NamedBinding
from tf2jax._api.program import Program
from tf2jax._check.calls import Arrays, default_call, input_specs
from tf2jax._check.files import replacing
from tf2jax._formats.dtypes import STRING
from tf2jax.errors import InputError

SUFFIXES = (".npy", ".npz", ".json")


def _suffix(path: str) -> str:
    if (suffix := Path(path).suffix.lower()) not in SUFFIXES:
        raise InputError(f"{path} must be a .npy, .npz or .json file.")
    return suffix


def _json_object(pairs: list[tuple[str, Any]]) -> Any:
    item = dict(pairs)
    if len(item) < len(pairs):
        ((key, _),) = collections.Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"it has the key {key!r} twice")
    return base64.b64decode(item["b64"], validate=True) if item.keys() == {"b64"} else item


def _read_file(path: str) -> Any:
    """One array, or a dict of them."""
    suffix = _suffix(path)
    try:
        if suffix == ".json":
            return json.loads(Path(path).read_bytes(), object_pairs_hook=_json_object)
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return dict(loaded)
    except (
        ValueError,
        TypeError,
        EOFError,
        RecursionError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        is_pickle = "pickle" in str(error)
        reason = "it is not NumPy's format, or holds pickled objects" if is_pickle else error
        raise InputError(f"Cannot read {path}: {reason}.") from None


def _name_and_path(item: str) -> tuple[str, str]:
    name, _, path = item.partition("=")
    # A shell leaves a tilde after "=" as it is.
    return (
        ("", item) if os.path.exists(item) or "=" not in item else (name, os.path.expanduser(path))
    )


def paths_of(items: Sequence[str]) -> list[str]:
    return [path for _, path in map(_name_and_path, items)]


def read_inputs(items: Sequence[str]) -> tuple[list[Any], dict[str, Any]]:
    """The inputs that come by position, and those that come by name."""
    unnamed, named = [], {}
    for name, path in map(_name_and_path, items):
        content = _read_file(path)
        if name and isinstance(content, dict):
            raise InputError(f"{path} holds named arrays, so pass it without {name}=.")
        if not name and not isinstance(content, dict):
            unnamed.append(content)
            continue
        for key, value in ({name: content} if name else content).items():
            if key in named:
                raise InputError(f"The input {key!r} was given twice.")
            named[key] = value
    return unnamed, named


def as_arguments(program: Program, unnamed: list[Any], named: Arrays) -> tuple[Any, Arrays]:
    """Names may be the function's own, or the paths into nested inputs that `inspect` shows."""
    if isinstance(program.binding, NamedBinding):
        return unnamed, named
    fitting = [trace for trace in program.traces if input_specs(trace).keys() == named.keys()]
    if fitting and not unnamed and not named.keys() <= fitting[0].inputs.keys():
        return default_call(program, fitting).arguments(named)
    return unnamed, named


def is_widened(dtype: np.dtype) -> bool:
    """Whether NumPy's files hold this dtype as float32."""
    return dtype.isbuiltin == 2


def _storable(array: np.ndarray, name: str) -> np.ndarray:
    """Without pickle, NumPy's format has neither bfloat16 nor strings of any length."""
    if array.dtype == STRING:
        if any(item.endswith(b"\0") for item in array.flat):
            raise InputError(f"{name!r} ends in NUL bytes, which NumPy's files drop. Write JSON.")
        return array.astype("S")
    return array.astype(np.float32) if is_widened(array.dtype) else array


def write_npz(path: Path, arrays: Arrays) -> None:
    """Unlike `np.savez`, this takes any name, such as "file"."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, _storable(array, name), allow_pickle=False)


def _to_json(item: Any) -> Any:
    if isinstance(item, complex):
        return [item.real, item.imag]
    try:
        return item.decode()
    except UnicodeDecodeError:
        return {"b64": base64.b64encode(item).decode()}


def check_output_path(path: str, names: Sequence[str]) -> None:
    if _suffix(path) == ".npy" and len(names) != 1:
        raise InputError(f"A .npy file holds one array, and the outputs are {names}. Write .npz.")


def write_outputs(path: str, outputs: Arrays) -> None:
    suffix = _suffix(path)
    with replacing(path) as draft:
        if suffix == ".npz":
            write_npz(draft, outputs)
        elif suffix == ".npy":
            ((name, array),) = outputs.items()
            with draft.open("wb") as file:
                np.save(file, _storable(array, name), allow_pickle=False)
        else:
            listed = {name: array.tolist() for name, array in outputs.items()}
            draft.write_text(json.dumps(listed, default=_to_json) + "\n")
