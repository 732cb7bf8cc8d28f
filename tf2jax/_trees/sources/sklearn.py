"""scikit-learn's trees, forests and gradient boosting."""

from __future__ import annotations

import copy
import dataclasses
import importlib
import inspect
from typing import Any

import numpy as np

from tf2jax._trees.forest import Categories, Forest, Head, Reading, Tree, above
from tf2jax._trees.sources import treelite
from tf2jax._trees.sources.unknown import check_known
from tf2jax.errors import InputError, UnsupportedError

_FAMILIES = (
    "DecisionTree",
    "RandomForest",
    "ExtraTrees",
    "GradientBoosting",
    "HistGradientBoosting",
)
_PARAMETERS = {
    *("alpha", "bootstrap", "categorical_features", "ccp_alpha", "class_weight", "criterion"),
    *("early_stopping", "init", "interaction_cst", "l2_regularization", "learning_rate", "loss"),
    *("max_bins", "max_depth", "max_features", "max_iter", "max_leaf_nodes", "max_samples"),
    *("min_impurity_decrease", "min_samples_leaf", "min_samples_split", "min_weight_fraction_leaf"),
    *("monotonic_cst", "n_estimators", "n_iter_no_change", "n_jobs", "oob_score", "quantile"),
    *("random_state", "scoring", "splitter", "subsample", "tol", "validation_fraction", "verbose"),
    "warm_start",
}
_NODE_FIELDS = {
    *("left_child", "right_child", "feature", "threshold", "impurity", "n_node_samples"),
    *("weighted_n_node_samples", "missing_go_to_left", "left_cat_bitset", "split_kind"),
}
_HISTOGRAM_FIELDS = {
    *("value", "count", "feature_idx", "num_threshold", "missing_go_to_left", "left", "right"),
    *("gain", "depth", "is_leaf", "bin_threshold", "is_categorical", "bitset_idx"),
}
_SPLIT_KINDS = _LEAF, _NUMERIC, _BITSET, _HASH = range(-1, 3)
# Our link for the class of each of theirs, and its scale.
_LINKS = {
    "IdentityLink": ("identity", 1),
    "LogLink": ("exp", 1),
    "LogitLink": ("sigmoid", 1),
    "HalfLogitLink": ("sigmoid", 2),
    "MultinomialLogit": ("softmax", 1),
}


def family_of(model: Any) -> str | None:
    ours = (c.__name__ for c in type(model).__mro__ if c.__module__.startswith("sklearn."))
    stems = (name.removesuffix("Classifier").removesuffix("Regressor") for name in ours)
    return next((stem for stem in stems if stem in _FAMILIES), None)


def _for_treelite(model: Any, family: str, is_classifier: bool) -> Any:
    """A stand-in that Treelite reads correctly."""
    if family == "DecisionTree":
        ensemble = importlib.import_module("sklearn.ensemble")
        shell = (
            ensemble.RandomForestClassifier if is_classifier else ensemble.RandomForestRegressor
        )(1)
        vars(shell).update({k: v for k, v in vars(model).items() if k.endswith("_")})
        shell.estimators_ = [model]
        return shell
    shell = copy.copy(model)
    if family == "HistGradientBoosting":
        # The link is ours to read, and Treelite knows only some losses.
        shell._preprocessor, shell.loss = None, "squared_error"
    else:
        # Early stopping leaves fewer trees than were asked for, and users add and remove some.
        shell.n_estimators = len(model.estimators_)
    return shell


def _nodes(model: Any, family: str) -> list[np.ndarray]:
    """The records of each tree's nodes."""
    if family == "HistGradientBoosting":
        return [predictor.nodes for step in model._predictors for predictor in step]
    estimators = [model] if family == "DecisionTree" else np.ravel(model.estimators_)
    return [estimator.tree_.__getstate__()["nodes"] for estimator in estimators]


def _check_fields(model: Any, nodes: list[np.ndarray], is_histogram: bool) -> None:
    subject = f"This {type(model).__name__}"
    kind = next(cls for cls in type(model).__mro__ if cls.__module__.startswith("sklearn."))
    changed = (
        name
        for name, parameter in inspect.signature(kind).parameters.items()
        if repr(getattr(model, name, parameter.default)) != repr(parameter.default)
    )
    check_known(subject, "parameter", changed, _PARAMETERS)
    for records in nodes:
        fields = records.dtype.names or ()
        check_known(subject, "field", fields, _HISTOGRAM_FIELDS if is_histogram else _NODE_FIELDS)
        if "split_kind" in fields:
            check_known(subject, "kind of split", set(records["split_kind"].tolist()), _SPLIT_KINDS)


def _categories(model: Any, step: str) -> list[np.ndarray]:
    """For each categorical feature, the value of each of its codes."""
    known = model._preprocessor.named_transformers_[step].categories_
    try:
        if any(isinstance(value, str | bytes) for values in known for value in values):
            raise ValueError
        return [values.astype(float) for values in known]
    except (TypeError, ValueError):
        raise UnsupportedError(
            "Categories such as strings, which are no numbers, are not supported. Fit on codes."
        ) from None


def _by_value(tree: Tree, node: int, values: np.ndarray, goes_right: np.ndarray) -> Categories:
    """A value that the model never saw goes where a missing one does."""
    default = bool(tree.missing_goes_right[node])
    return Categories(values[goes_right != default], not default)


def _undo_encoding(model: Any, trees: list[Tree]) -> None:
    """A histogram model's trees see the categorical features first, as codes."""
    order, known = np.argsort(~model.is_categorical_, kind="stable"), _categories(model, "encoder")
    for tree in trees:
        for node, condition in tree.special.items():
            assert isinstance(condition, Categories)
            values = known[tree.feature[node]]
            is_listed = np.isin(np.arange(len(values)), condition.listed)
            tree.special[node] = _by_value(
                tree, node, values, is_listed == condition.listed_go_right
            )
        tree.feature = order[np.maximum(tree.feature, 0)]


def _codes_going_left(record: np.void, count: int) -> np.ndarray:
    codes, words = np.arange(count, dtype=np.uint32), record["left_cat_bitset"]
    if record["split_kind"] == _BITSET:
        # Only a code for NaN can lie beyond the bits.
        return np.take(words, codes // 32, mode="clip") >> codes % 32 & 1 == 1
    # A random split takes the last bit of the "lowbias32" hash of its seed and the code.
    mixed = codes ^ words[0]
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        mixed = (mixed ^ mixed >> shift) * np.uint32(factor)
    return mixed & 1 == 1


def _before_rounding(threshold: np.ndarray) -> np.ndarray:
    """The least float64 that reaches each threshold once it is rounded to float32."""
    with np.errstate(over="ignore", under="ignore"):
        least = threshold.astype(np.float32)
        least = np.where(least < threshold, np.nextafter(least, np.inf), least)
        middle = (least.astype(float) + np.nextafter(least, -np.inf)) / 2
    return np.where(middle.astype(np.float32) == least, middle, above(middle))


def _add_categories(model: Any, trees: list[Tree], nodes: list[np.ndarray]) -> bool:
    """Treelite takes these splits for numerical ones. Returns whether they need float64."""
    columns = np.flatnonzero(model.is_categorical_).tolist()
    known = dict(zip(columns, _categories(model, "categorical"), strict=True))
    values = np.concatenate(list(known.values()))
    # Categories are told apart before the features are rounded to float32.
    is_float64 = bool((np.abs(values) >= 2**24).any()) or not np.array_equal(
        values.astype(np.float32), values, equal_nan=True
    )
    for tree, records in zip(trees, nodes, strict=True):
        for node in np.flatnonzero((records["split_kind"] > _NUMERIC) & (tree.left >= 0)).tolist():
            values = known[tree.feature[node]]
            goes_left = _codes_going_left(records[node], len(values))
            tree.special[node] = _by_value(tree, node, values, ~goes_left)
        if is_float64:
            tree.threshold = _before_rounding(tree.threshold)
    return is_float64


def _boosted_head(model: Any, head: Head, outputs: int, is_classifier: bool) -> Head:
    name = type(model._loss.link).__name__
    check_known(f"This {type(model).__name__}", "link", [name], _LINKS)
    return Head(head.base[:outputs], False, *_LINKS[name], is_classifier)


def from_object(model: Any, family: str) -> Forest:
    name, is_classifier = type(model).__name__, hasattr(model, "predict_proba")
    if not hasattr(model, "n_features_in_"):
        raise InputError(f"This {name} is not fitted.")
    if is_classifier and getattr(model, "n_outputs_", 1) > 1:
        raise UnsupportedError(f"A {name} with several outputs is not supported.")
    is_float64 = is_histogram = family == "HistGradientBoosting"
    _check_fields(model, nodes := _nodes(model, family), is_histogram)
    with treelite.reading(f"this {name}") as library:
        imported = library.sklearn.import_model(_for_treelite(model, family, is_classifier))
        trees, head = treelite.trees_of(imported), treelite.head_of(imported)
    has_encoder = getattr(model, "_preprocessor", None) is not None
    if has_encoder and is_histogram:
        _undo_encoding(model, trees)
    elif has_encoder:
        is_float64 = _add_categories(model, trees, nodes)
    elif not is_histogram and getattr(model, "is_categorical_", None) is not None:
        raise UnsupportedError(f"Only its forest knows the categories of this {name}. Pass that.")
    if family.endswith("Boosting"):
        head = _boosted_head(model, head, len({tree.group for tree in trees}), is_classifier)
    else:
        head = dataclasses.replace(head, has_class_axis=is_classifier)
    return Forest(trees, Reading(model.n_features_in_, is_float64), head)
