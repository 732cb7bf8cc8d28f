"""XGBoost's boosters, estimators, and JSON and UBJSON files."""

from __future__ import annotations

import dataclasses
import json
import re
import struct
from typing import Any

import numpy as np

from tf2jax._trees.forest import Forest, Head, Reading
from tf2jax._trees.sources import treelite
from tf2jax._trees.sources.unknown import check_known
from tf2jax.errors import UnsupportedError

# The names of a data frame's categories, which Treelite refuses. The trees test only their codes.
_ENCODER = re.compile(
    rb'"cats"\s*:\s*\{.*?(?="gbtree_model_param")'
    rb"|L\0{7}\x04cats\{.*?(?=L\0{7}\x12gbtree_model_param)",
    re.DOTALL,
)
# What an unbiased ranker learnt of positions, which Treelite refuses. Only training uses it.
_POSITION_BIAS = re.compile(
    rb',\s*"t(?:i\+|j-)"\s*:\s*\[[^\]]*\]|L\0{7}\x03ti\+\[.*?(?=\}\}L\0{7}\x07version)', re.DOTALL
)
_OBJECTIVES = {
    *("reg:squarederror", "reg:linear", "reg:squaredlogerror", "reg:pseudohubererror"),
    *("reg:absoluteerror", "reg:quantileerror", "reg:logistic", "reg:gamma", "reg:tweedie"),
    *("binary:logistic", "binary:logitraw", "binary:hinge", "multi:softmax", "multi:softprob"),
    *("count:poisson", "survival:cox", "survival:aft", "rank:pairwise", "rank:ndcg", "rank:map"),
}
# The margins of the probabilities 1e-6 and 1 - 1e-6 in float32.
_LOGIT_LIMITS = -np.log(1 / np.array([1e-6, 1 - 1e-6], np.float32) - 1)


def _strings(data: bytes, key: bytes) -> list[str]:
    """The strings under a key that Treelite does not pass on, in JSON or in UBJSON."""
    if _is_json(data):
        found = re.findall(rb'"%s"\s*:\s*"((?:[^"\\]|\\.)*)"' % key, data)
    else:
        marks = re.finditer(re.escape(bytes([len(key)]) + key) + rb"SL(.{8})", data, re.DOTALL)
        found = [data[m.end() : m.end() + int.from_bytes(m[1])] for m in marks]
    return [text.decode(errors="replace") for text in found]


def _is_json(data: bytes) -> bool:
    return re.match(rb'\s*\{\s*"', data) is not None


def feature_names(data: bytes) -> list[str] | None:
    if _is_json(data):
        found = re.search(rb'"feature_names"\s*:\s*(\[(?:[^"\]]|"(?:[^"\\]|\\.)*")*\])', data)
        return (json.loads(found[1]) or None) if found else None
    found = re.search(rb"\x0dfeature_names\[#L(.{8})", data, re.DOTALL)
    names: list[str] = []
    end = found.end() if found else 0
    while found and len(names) < int.from_bytes(found[1]) and data.startswith(b"SL", end):
        start = end + 10
        end = start + int.from_bytes(data[start - 8 : start])
        names.append(data[start:end].decode(errors="replace"))
    return names or None


def _version(data: bytes) -> tuple[int, ...]:
    """Of the XGBoost that wrote this."""
    if _is_json(data):
        found = re.findall(rb'"version"\s*:\s*\[\s*(\d+)\s*,\s*(\d+)', data)
        return tuple(map(int, found[-1])) if found else ()
    found = re.findall(rb"\x07version\[#L.{8}i(.)i(.)", data, re.DOTALL)
    return tuple(map(ord, found[-1])) if found else ()


def _without_weights(data: bytes) -> tuple[bytes, list[float]]:
    """The model with a weight of 1 for each tree, and the weights that dropout gave them.

    Treelite applies them only to leaves that are scalars.
    """
    if _is_json(data):
        if not (found := re.search(rb'"weight_drop"\s*:\s*(\[[^\]]*\])', data)):
            return data, []
        (start, stop), weights = found.span(1), json.loads(found[1])
        ones = json.dumps([1.0] * len(weights)).encode()
    else:
        if not (found := re.search(rb"\x0bweight_drop\[(\$d)?#L(.{8})", data, re.DOTALL)):
            return data, []
        # An array states the type of its items once, or else before each.
        mark, count, start = b"" if found[1] else b"d", int.from_bytes(found[2]), found.end()
        items = np.frombuffer(data, [("mark", f"S{len(mark)}"), ("value", ">f4")], count, start)
        if (items["mark"] != mark).any():
            raise ValueError("the weights of its trees are not float32")
        weights, stop = items["value"].tolist(), start + items.nbytes
        ones = (mark + struct.pack(">f", 1)) * count
    return data[:start] + ones + data[stop:], weights


def _corrected(head: Head, objectives: list[str], version: tuple[int, ...]) -> Head:
    if "reg:quantileerror" in objectives and version >= (3, 4):
        return dataclasses.replace(head, link="sorted")
    if head.link == "sigmoid" and version >= (3, 2):
        return dataclasses.replace(head, base=np.clip(head.base, *_LOGIT_LIMITS))
    return head


def _saved_role(data: bytes) -> str:
    marks = "".join(_strings(data, b"scikit_learn"))
    return "booster" if not marks else "classifier" if "classifier" in marks else "regressor"


def from_bytes(data: bytes, role: str | None = None, missing: float = np.nan) -> Forest:
    """`role` is "classifier", "regressor" or "booster". A file says which one saved it."""
    names, role = _strings(data, b"name"), role or _saved_role(data)
    if "gblinear" in names:
        raise UnsupportedError("XGBoost's booster 'gblinear' has no trees.")
    objectives = [name for name in names if ":" in name]
    check_known("This XGBoost model", "objective", objectives, _OBJECTIVES)
    with treelite.reading("this XGBoost model") as library:
        frontend = library.frontend
        parse = frontend.from_xgboost_json if _is_json(data) else frontend.from_xgboost_ubjson
        plain, weights = _without_weights(_POSITION_BIAS.sub(b"", _ENCODER.sub(b"", data, 1)))
        model = parse(plain)
        trees, head = treelite.trees_of(model), treelite.head_of(model)
        for tree, weight in zip(trees, weights or [1] * len(trees), strict=True):
            tree.values = tree.values * np.float32(weight)
        # An estimator predicts with the trees up to the best round, and a Booster with all.
        if role != "booster" and (best := _strings(data, b"best_iteration")):
            parallel = max(map(int, _strings(data, b"num_parallel_tree")))
            trees = trees[: (int(best[0]) + 1) * parallel * len({tree.group for tree in trees})]
    is_classifier = "binary:logistic" in names if role == "booster" else role == "classifier"
    head = dataclasses.replace(
        _corrected(head, objectives, _version(data)), is_classifier=is_classifier
    )
    missing = float(np.float32(missing))
    for tree in trees:
        tree.has_missing_range[:] = not np.isnan(missing)
    reading = Reading(model.num_feature, rounding="floor", missing_range=(missing, missing))
    return Forest(trees, reading, head)


def from_object(model: Any) -> tuple[Forest, list[str] | None]:
    """The forest, and the names of its features if it has them."""
    if not hasattr(model, "get_booster"):
        return from_bytes(bytes(model.save_raw("ubj")), "booster"), model.feature_names
    booster, role = (
        model.get_booster(),
        "classifier" if hasattr(model, "predict_proba") else "regressor",
    )
    missing = np.nan if model.missing is None else model.missing
    return from_bytes(bytes(booster.save_raw("ubj")), role, missing), booster.feature_names
