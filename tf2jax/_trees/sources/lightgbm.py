"""LightGBM's boosters, estimators and text files."""

from __future__ import annotations

import dataclasses
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from tf2jax._trees.forest import Forest, Reading, Tree, above
from tf2jax._trees.sources import treelite
from tf2jax._trees.sources.unknown import check_known
from tf2jax.errors import ModelFormatError, UnsupportedError

# LightGBM reads any number of at most this size as zero.
_ZERO = float(np.float32(1e-35))
_IS_CATEGORICAL, _ZERO_IS_MISSING, _DEFAULT_IS_LEFT = 1, 1, 2
_FIELDS = {
    *("tree", "version", "num_class", "num_tree_per_iteration", "label_index", "max_feature_idx"),
    *("objective", "average_output", "feature_names", "monotone_constraints", "feature_infos"),
    *("tree_sizes", "Tree", "num_leaves", "num_cat", "split_feature", "split_gain", "threshold"),
    *("decision_type", "left_child", "right_child", "leaf_value", "leaf_weight", "leaf_count"),
    *("internal_value", "internal_weight", "internal_count", "cat_boundaries", "cat_threshold"),
    *("is_linear", "shrinkage"),
}
# One bit for categories, one for the side of missing values, and two for three ways to be missing.
_DECISIONS = set(map(str, range(12)))


def _lines(text: str, key: str) -> list[str]:
    return re.findall(rf"^{key}=(.*?)\r?$", text, re.MULTILINE)


def _words(text: str, key: str) -> list[str]:
    return " ".join(_lines(text, key)).split()


def _check_categories(tree: str, decisions: list[int]) -> None:
    bounds = list(map(int, _words(tree, "cat_boundaries"))) or [0]
    pairs = zip(_words(tree, "threshold"), decisions, strict=True)
    used = {float(threshold) for threshold, decision in pairs if decision & _IS_CATEGORICAL}
    if (
        _words(tree, "num_cat") != [str(len(bounds) - 1)]
        or not used.issubset(range(len(bounds) - 1))
        or sorted(bounds) != bounds
        or (bounds[0], bounds[-1]) != (0, len(_words(tree, "cat_threshold")))
    ):
        raise ValueError("its lists of categories do not fit its nodes")


def _structure(tree: str) -> list[list[int]]:
    """A tree's left children, right children and kinds of decision.

    Treelite hangs or reads out of bounds where they make no tree, so they are checked first.
    """
    leaves, keys = len(_words(tree, "leaf_value")), ("left_child", "right_child", "decision_type")
    lengths = {len(_words(tree, key)) for key in (*keys, "split_feature", "threshold")}
    if _words(tree, "num_leaves") != [str(leaves)] or lengths != {leaves - 1}:
        raise ValueError("its lists do not fit its number of leaves")
    left, right, decisions = (list(map(int, _words(tree, key))) for key in keys)
    if leaves > 1 and sorted([0, *left, *right]) != list(range(-leaves, leaves - 1)):
        raise ValueError("its nodes do not form a tree")
    _check_categories(tree, decisions)
    return [left, right, decisions]


def _correct(tree: Tree, left: list[int], right: list[int], decisions: list[int]) -> None:
    """Treelite numbers the leaves anew, and does not know that zero can mean missing."""
    pending = [(0, 0 if left else ~0)]
    while pending:
        ours, theirs = pending.pop()
        if theirs < 0:
            tree.leaf_id[ours] = ~theirs
            continue
        pending += [(tree.left[ours], left[theirs]), (tree.right[ours], right[theirs])]
        if ours in tree.special:
            tree.missing_goes_right[ours] = True
        elif decisions[theirs] >> 2 & 3 == _ZERO_IS_MISSING:
            tree.has_missing_range[ours] = True
            tree.missing_goes_right[ours] = not decisions[theirs] & _DEFAULT_IS_LEFT
    is_tiny = (tree.threshold > -_ZERO) & (tree.threshold <= _ZERO)
    moved = np.where(tree.threshold > 0, above(np.array(_ZERO)), -_ZERO)
    tree.threshold = np.where(is_tiny, moved, tree.threshold)


def _check_fields(text: str) -> None:
    subject = "This LightGBM model"
    check_known(subject, "field", re.findall(r"(?m)^[^=\r\n]+", text), _FIELDS)
    check_known(subject, "version", _words(text, "version"), ("v2", "v3", "v4"))
    options = (word.partition(":")[0] for word in _words(text, "objective")[1:])
    check_known(subject, "objective's option", options, ("num_class", "sigmoid", "sqrt"))
    check_known(subject, "decision", _words(text, "decision_type"), _DECISIONS)


def _with_named_objective(text: str) -> str:
    """Treelite reads several outputs only under one of LightGBM's own objectives."""
    if (count := " ".join(_words(text, "num_class"))) == "1":
        return text
    named = f"objective=multiclass num_class:{count}\nfeature_names="
    return re.sub(r"(?m)^objective=.*\n", "", text).replace("feature_names=", named, 1)


def from_text(text: str, is_classifier: bool | None = None) -> Forest:
    text, end, _ = text.partition("\nend of trees")
    if not end:
        raise ModelFormatError("The LightGBM model is truncated: it lacks 'end of trees'.")
    if "1" in _lines(text, "is_linear"):
        raise UnsupportedError("LightGBM's linear_tree is not supported.")
    objective = _words(text, "objective") or ["custom"]
    try:
        structures = list(map(_structure, re.split(r"(?m)^Tree=", text)[1:]))
    except ValueError as error:
        raise ModelFormatError(f"A tree of the LightGBM model is damaged: {error}.") from None
    _check_fields(text)
    is_custom = objective[0] == "custom"
    text = _with_named_objective(text) if is_custom else text
    with (
        treelite.reading("this LightGBM model") as library,
        tempfile.TemporaryDirectory() as folder,
    ):
        (path := Path(folder, "model.txt")).write_text(text + end + "\n", "utf-8")
        model = library.frontend.load_lightgbm_model(path)
        trees, head = treelite.trees_of(model), treelite.head_of(model)
    if len(trees) != len(structures):
        raise ModelFormatError("The LightGBM model is damaged: its trees cannot be told apart.")
    for tree, structure in zip(trees, structures, strict=True):
        _correct(tree, *structure)
    head = dataclasses.replace(
        head,
        link="signed_square" if "sqrt" in objective else "identity" if is_custom else head.link,
        is_classifier=objective[0] == "binary" if is_classifier is None else is_classifier,
    )
    return Forest(trees, Reading(model.num_feature, True, "trunc", (-_ZERO, _ZERO)), head)


def from_object(model: Any) -> Forest:
    """Like its predictions, a booster's text stops at the best iteration."""
    if hasattr(model, "model_to_string"):
        return from_text(model.model_to_string())
    stops_early = str(model.get_params().get("pred_early_stop")).lower() in ("true", "+")
    text = model.booster_.model_to_string()
    if stops_early and " ".join(_words(text, "objective")).startswith(("binary", "multiclass")):
        raise UnsupportedError(
            "With pred_early_stop, LightGBM skips some trees for some rows. To use them all, call"
            " set_params(pred_early_stop=False)."
        )
    # With an objective of the user's, `predict_proba` gives the margins.
    is_classifier = hasattr(model, "predict_proba") and not callable(model.objective)
    return from_text(text, is_classifier)
