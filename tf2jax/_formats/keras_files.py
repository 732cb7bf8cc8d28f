"""Reading what a Keras file declares, and refusing code in it, before Keras sees the file.

Keras imports the modules that a file names and calls their functions. So only known ones pass.
"""

from __future__ import annotations

import json
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tf2jax._formats import files, op_defs
from tf2jax._formats.budgets import Budget, enforce
from tf2jax._optional import require
from tf2jax.errors import ModelFormatError, Tf2JaxError, UnsupportedError

_WEIGHTS = "model.weights.h5"
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, OverflowError),
    *(ValueError, LookupError, TypeError, AttributeError, SystemError),
)
_HOLD_CODE = (
    *("Lambda", "__lambda__", "LambdaCallback", "TFSMLayer", "TorchModuleWrapper", "JaxLayer"),
    *("FlaxLayer", "InstanceMethod", "InstanceProperty", "ClassMethod"),
)
_CLASS_MODULES = re.compile(
    r"(tf_)?keras((\.src)?(\.legacy)?\.(layers|models|engine|initializers|regularizers|constraints"
    r"|activations|ops|dtype_policies|mixed_precision|optimizers|losses|metrics|applications)"
    r"(\.[a-z]\w*)*)?"
)
_FUNCTION_MODULES = re.compile(r"(tf_)?keras\.(activations|ops|ops\.nn|ops\.numpy|losses|metrics)")
# What Keras 2 may call in a TFOpLambda layer: functions of tensors alone.
_TF_FUNCTIONS = re.compile(
    r"(compat\.v1\.)?((math|nn|linalg|signal|image|bitwise|random|__operators__)\.[a-z]\w*"
    r"|argsort|boolean_mask|broadcast_to|cast|clip_by_(value|norm)|concat|convert_to_tensor|einsum"
    r"|ensure_shape|expand_dims|eye|fill|gather(_nd)?|identity|meshgrid|norm|one_hot|pad|range|rank"
    r"|(ones|zeros)(_like)?|realdiv|repeat|reshape|reverse|roll|scatter_nd|sequence_mask|shape|size"
    r"|slice|sort|split|squeeze|(un)?stack|stop_gradient|strided_slice|tensordot|tile|transpose"
    r"|where|(space_to_(batch|depth)|batch_to_space|depth_to_space)(_nd)?)"
)


class KerasFile(NamedTuple):
    path: Path
    version: str
    # The ending by which Keras knows its format.
    suffix: str
    config: Any

    @property
    def names(self) -> set[str]:
        found = (item.get("name") for item in _dicts_in(self.config))
        return {name for name in found if isinstance(name, str)}


def _dicts_in(config: Any) -> Iterator[dict[str, Any]]:
    pending = [config]
    while pending:
        if isinstance(item := pending.pop(), dict):
            yield item
            pending += item.values()
        elif isinstance(item, list):
            pending += item


def _check_hdf5(path: Path, file: Any, h5py: Any) -> None:
    """HDF5 can take its data from any other file, and declare data that it does not store."""
    declared = Budget("max_expanded_bytes")

    def fault(name: str, link: Any) -> str | None:
        if not isinstance(link, h5py.HardLink):
            return name
        if isinstance(item := file[name], h5py.Dataset):
            if item.external or item.is_virtual:
                return name
            size = max(item.nbytes - item.id.get_storage_size(), 0)
            declared.spend(size, "{} declares {} bytes that it does not store.", path)
        return None

    links: list[tuple[str, Any]] = []
    file.visititems_links(lambda *pair: links.append(pair))
    if name := next(filter(None, (fault(*pair) for pair in links)), None):
        raise ModelFormatError(f"{path} takes {name!r} from a link or from another file.")


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _read(path: Path, h5py: Any) -> KerasFile:
    if not files.read_head(path).startswith(b"PK"):
        with h5py.File(path, "r") as file:
            _check_hdf5(path, file, h5py)
            if "model_config" not in file.attrs:
                raise ModelFormatError(
                    f"{path} is an HDF5 file without a model. If it holds weights, build the model"
                    " in Keras, load them, and pass the model to tf2jax.convert."
                )
            config = json.loads(_text(file.attrs["model_config"]))
            return KerasFile(path, _text(file.attrs.get("keras_version", "2")), ".h5", config)
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        enforce("max_archive_members", len(members), "{} has {} members.", path)
        enforce("max_archive_bytes", sum(x.file_size for x in members), "{} holds {} bytes.", path)
        gain = sum(x.file_size - x.compress_size for x in members)
        enforce("max_expanded_bytes", gain, "{} expands by {} bytes.", path)
        if damaged := archive.testzip():
            raise zipfile.BadZipFile(f"the checksum of {damaged} is wrong")
        version = json.loads(archive.read("metadata.json"))["keras_version"]
        with archive.open(_WEIGHTS) as weights, h5py.File(weights, "r") as file:
            _check_hdf5(path, file, h5py)
        config = json.loads(archive.read("config.json"))
    config.pop("compile_config", None)  # Keras is told not to compile.
    return KerasFile(path, _text(version), ".keras", config)


def read_keras_file(path: Path) -> KerasFile:
    h5py = require("h5py", "Reading a Keras file")
    try:
        return _read(path, h5py)
    except Tf2JaxError:
        raise
    except _DAMAGE as error:
        raise ModelFormatError(
            f"{path} is a truncated or damaged Keras file ({str(error)[:200]})."
        ) from None


def _code_in(item: dict[str, Any], own: Collection[str]) -> str | None:
    """What an object of the configuration would run or read, if it is more than a layer."""
    kind, module, config = item.get("class_name"), item.get("module"), item.get("config")
    if isinstance(item.get("vocabulary"), str):
        return f"a layer that reads the file {item['vocabulary']!r}"
    if kind is None:
        return None
    settings = config if isinstance(config, dict) else {}
    if not isinstance(kind, str) or kind.rpartition(">")[2] in _HOLD_CODE:
        return f"the {kind} layer {settings.get('name')!r}"
    if kind.endswith("OpLambda") and not _TF_FUNCTIONS.fullmatch(str(settings.get("function"))):
        return f"a call of tf.{settings.get('function')}"
    if kind == "TensorFlowOpLayer" and op_defs.is_unsafe(op := str(settings["node_def"]["op"])):
        return f"the op {op}"
    is_function = kind == "function"
    name = str(config if is_function else kind)
    if (name if is_function else item.get("registered_name") or name) in own:
        return None
    modules = _FUNCTION_MODULES if is_function else _CLASS_MODULES
    is_known = modules.fullmatch(str(module)) or (module is None and not is_function)
    if is_known and re.fullmatch(r"([^>]*>)?\w+", name):
        return None
    return f"{name!r} from the module {module!r}, which is not in custom_objects="


def refuse_code(file: KerasFile, own: Collection[str]) -> None:
    """`own` are the names of the classes and functions that the user has supplied."""
    try:
        found = next(filter(None, (_code_in(item, own) for item in _dicts_in(file.config))), None)
    except (LookupError, TypeError) as error:
        raise ModelFormatError(f"{file.path} has a damaged configuration ({error}).") from None
    if found:
        raise UnsupportedError(
            f"{file.path} holds {found}. Loading a model never runs code from it. If you trust the"
            " file, open it with Keras and pass the model to tf2jax.convert."
        )
