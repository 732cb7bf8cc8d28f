"""Telling which library a model or a file comes from."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tf2jax._formats.files import open_file
from tf2jax._trees.features import Feature
from tf2jax._trees.forest import Forest
from tf2jax._trees.sources import lightgbm, sklearn, xgboost
from tf2jax._trees.sources.ydf import read_ydf
from tf2jax._trees.sources.ydf_files import prefixes_in
from tf2jax.errors import InputError, ModelFormatError, UnsupportedError

# The features are None for a model that takes its columns by position.
Source = tuple[Forest, Sequence[Feature] | None]
_LIBRARIES = {"lightgbm", "sklearn", "xgboost", "ydf"}


def _named(names: Sequence[str] | None) -> Sequence[Feature] | None:
    return None if names is None else [Feature(str(n), start=i) for i, n in enumerate(names)]


def _from_folder(path: Path) -> Source:
    found = [(folder, p) for folder in (path, path / "assets") for p in prefixes_in(folder)]
    if len(found) != 1:
        raise ModelFormatError(f"{path} holds {len(found)} YDF models, and should hold one.")
    if found[0][0] != path:
        raise InputError(
            f"{path} is a SavedModel, whose graph may prepare the features: use tf2jax.load. For"
            f" its bare forest, pass {path / 'assets'}."
        )
    model = read_ydf(*found[0], by_value=True)
    return model.forest, model.features


def _from_path(path: Path) -> Source:
    if os.path.isdir(path):
        return _from_folder(path)
    with open_file(path) as file:
        data = file.read()
    if data.lstrip().startswith(b"{") and b"learner" in data:
        return xgboost.from_bytes(data), _named(xgboost.feature_names(data))
    if data.startswith((b"tree\n", b"tree\r\n")):
        return lightgbm.from_text(data.decode(errors="replace")), None
    if data.startswith(b"\x80") or path.suffix in (".pkl", ".pickle", ".joblib"):
        raise UnsupportedError(
            f"{path} is a pickle, and reading one can run any code. If you trust it, load it"
            " yourself and pass the model."
        )
    raise ModelFormatError(
        f"{path} is not an XGBoost model in JSON or UBJSON, nor a LightGBM model in text."
    )


def _check_predicts_as_its_library(kind: type) -> None:
    for method in ("predict", "predict_proba", "decision_function"):
        owner = next((cls for cls in kind.__mro__ if method in vars(cls)), None)
        if owner is not None and owner.__module__.partition(".")[0] not in _LIBRARIES:
            raise UnsupportedError(
                f"{owner.__name__} has a {method} of its own, which the trees alone may not give."
                " Pass a model of the library's own class."
            )


def read(model: Any) -> Source:
    if isinstance(model, str | os.PathLike):
        return _from_path(Path(model))
    packages = {cls.__module__.partition(".")[0] for cls in type(model).__mro__}
    if hasattr(type(model), "__sklearn_is_fitted__") and not model.__sklearn_is_fitted__():
        raise InputError(f"This {type(model).__name__} is not fitted.")
    if packages & _LIBRARIES:
        _check_predicts_as_its_library(type(model))
    if "xgboost" in packages and (hasattr(model, "save_raw") or hasattr(model, "get_booster")):
        forest, names = xgboost.from_object(model)
        return forest, _named(names)
    if "lightgbm" in packages and hasattr(type(model), "predict"):
        return lightgbm.from_object(model), None
    if "ydf" in packages and hasattr(model, "save"):
        with tempfile.TemporaryDirectory() as folder:
            model.save(folder)
            return _from_folder(Path(folder))
    if family := sklearn.family_of(model):
        return sklearn.from_object(model, family), _named(getattr(model, "feature_names_in_", None))
    raise UnsupportedError(
        f"{type(model).__name__} is not supported. Pass a fitted tree, forest or boosted model of"
        " scikit-learn, XGBoost, LightGBM or YDF, or the path of a saved one."
    )
