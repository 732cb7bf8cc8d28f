"""Tables that a graph makes for itself. `tests/with_tf/test_tables.py` has those of models."""

import dataclasses
import itertools

import numpy as np
import tensorflow as tf

from tests.ops import kernels
from tests.ops.sample import cast_array, f32, graph, i64

raw = tf.raw_ops
KEYS, VALUES = i64([7, -2, 40, 5]), f32([0.5, -1.5, 2.5, 9])
_names = itertools.count()


def using(maker, filler, key_dtype, value_dtype, value_shape):
    keys, wanted = cast_array(KEYS, key_dtype), cast_array(i64([40, 3, 7, -2]), key_dtype)
    values = cast_array(np.stack([VALUES, -VALUES], 1) if value_shape else VALUES, value_dtype)
    is_dense = "Dense" in maker
    attrs = {"value_shape": value_shape} if value_shape else {}
    if is_dense:
        attrs["empty_key"], attrs["deleted_key"] = cast_array(i64([0, 1]), key_dtype)
    else:
        attrs["key_dtype"] = key_dtype

    def function(wanted):
        shared = {} if maker.startswith("Anonymous") else {"shared_name": f"sample_{next(_names)}"}
        table = getattr(raw, maker)(value_dtype=value_dtype, **shared, **attrs)
        getattr(raw, filler)(table_handle=table, keys=keys, values=values)
        if "Insert" in filler:
            raw.LookupTableRemoveV2(table_handle=table, keys=keys[:1])
        results = [
            raw.LookupTableFindV2(table_handle=table, keys=wanted, default_value=values[-1]),
            raw.LookupTableSizeV2(table_handle=table),
        ]
        if not is_dense:
            exported = raw.LookupTableExportV2(
                table_handle=table, Tkeys=key_dtype, Tvalues=value_dtype
            )
            numbers = (
                tf.strings.to_number(exported.keys) if key_dtype == tf.string else exported.keys
            )
            results += [tf.gather(part, tf.argsort(numbers)) for part in exported]
        return results

    ops = [maker, filler, "LookupTableFindV2", "LookupTableSizeV2"]
    ops += ["LookupTableRemoveV2"] * ("Insert" in filler) + ["LookupTableExportV2"] * (not is_dense)
    return graph(ops, function, wanted)


def table(maker, filler, value_shape=()):
    """A table's two dtypes are no argument's, so it names its own variants."""

    def retyped(nodes):
        pairs = [(x["key_dtype"][0], x["value_dtype"][0]) for x in kernels.signatures(maker)]
        return {
            (("keys", tf.int64, k), ("values", tf.float32, v)): using(
                maker, filler, k, v, value_shape
            )
            for k, v in pairs
        }

    written = using(maker, filler, tf.int64, tf.float32, value_shape)
    return dataclasses.replace(written, retyped=retyped)


SAMPLES = [
    table("HashTableV2", "InitializeTableV2"),
    table("AnonymousHashTable", "LookupTableImportV2"),
    table("MutableHashTableV2", "LookupTableInsertV2"),
    table("AnonymousMutableHashTable", "LookupTableImportV2"),
    table("MutableHashTableOfTensorsV2", "LookupTableInsertV2", value_shape=[2]),
    table("AnonymousMutableHashTableOfTensors", "LookupTableInsertV2", value_shape=[2]),
    table("MutableDenseHashTableV2", "LookupTableInsertV2"),
    table("AnonymousMutableDenseHashTable", "LookupTableInsertV2", value_shape=[2]),
]
