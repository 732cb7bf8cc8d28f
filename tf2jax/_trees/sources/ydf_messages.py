"""The fields of YDF's protobuf messages.

Enums are read as integers. A field that inference does not need has its number for a name, and is
listed so that one that we have never seen stands out.
"""

from __future__ import annotations

import functools
from typing import Any

from tf2jax._formats.message_specs import message_classes

_MESSAGES = {
    "Model": "1 bytes name, 2 int32 task, 3 int32 label_column, 5 *int32 input_features,"
    " 16 *Postprocessor postprocessors",
    "Postprocessor": "1 bool is_enabled=true",
    "DataSpec": "1 *Column columns, 3 *Unstacked unstacked",
    "Unstacked": "1 bytes name, 2 int32 first_column, 3 int32 size",
    "Column": "1 int32 type, 2 bytes name, 5 Numerical numerical, 6 Categorical categorical,"
    " 8 Discretized discretized, 12 int32 dtype",
    "Numerical": "1 double mean",
    "Categorical": "1 int64 most_frequent, 2 int64 size, 5 bool is_integerized, 7 *Item items",
    "Item": "1 bytes key, 2 Index value",
    "Index": "1 int64 index",
    "Discretized": "1 *float boundaries",
    "BoostedTrees": "1 int32 shards, 2 int64 trees, 3 int32 loss, 4 *float initial_predictions,"
    " 5 int32 trees_per_iteration=1, 7 bytes node_format=TFE_RECORDIO, 9 bool output_logits",
    "RandomForest": "1 int32 shards, 2 int64 trees, 3 bool winner_takes_all=true,"
    " 7 bytes node_format=TFE_RECORDIO",
    "Node": "1 Classifier classifier, 2 Regressor regressor, 3 Split split, 5 Uplift uplift",
    "Classifier": "1 int32 top_value, 2 Distribution distribution",
    "Distribution": "1 *double counts, 2 double sum",
    "Regressor": "1 float top_value",
    "Uplift": "4 *float treatment_effect",
    "Split": "1 bool missing_is_positive, 2 int32 column, 3 Condition condition",
    "Condition": "1 Empty is_missing, 2 Higher higher, 3 Empty is_true, 4 Contains contains,"
    " 5 Bitmap bitmap, 6 HigherBin higher_bin, 7 Oblique oblique, 8 bytes vector_sequence",
    "Empty": "",
    "Higher": "1 float threshold",
    "Contains": "1 *int32 elements",
    "Bitmap": "1 bytes bits",
    "HigherBin": "1 int32 threshold",
    "Oblique": "1 *int32 columns, 2 *float weights, 3 float threshold, 4 *float fills",
}
_UNUSED: dict[str, dict[str, tuple[int, ...]]] = {
    "Model": {"*bytes": (4, 7, 10, 11, 13), "int64": (6, 8, 9, 12, 14, 15)},
    "Postprocessor": {"bytes": (2,)},
    "DataSpec": {"int64": (2,)},
    "Unstacked": {"int64": (4,)},
    "Column": {"bytes": (4, 9, 10, 13), "int64": (3, 7, 11)},
    "Numerical": {"float": (2, 3), "double": (4,)},
    "Categorical": {"int64": (3, 4, 8)},
    "Index": {"int64": (2,)},
    "Discretized": {"int64": (2, 3, 4)},
    "BoostedTrees": {"float": (6,), "bytes": (8, 10), "int64": (11,)},
    "RandomForest": {"*bytes": (4, 5, 6), "int64": (8,)},
    "Node": {"int64": (4,), "bytes": (6,)},
    "Regressor": {"bytes": (2,), "double": (3, 4, 5)},
    "Uplift": {"double": (1,), "*double": (2, 3), "*int64": (5,)},
    "Split": {"int64": (4, 7), "double": (5, 8), "float": (6,)},
}


@functools.cache
def _classes() -> dict[str, Any]:
    listed = dict(_MESSAGES)
    for name, by_type in _UNUSED.items():
        listed[name] += "".join(f", {n} {kind} _{n}" for kind in by_type for n in by_type[kind])
    return message_classes("ydf", listed)


def message_class(name: str) -> Any:
    return _classes()[name]
