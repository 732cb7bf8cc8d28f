"""The messages of xla_data.proto that Xla ops hold in their attributes."""

from __future__ import annotations

import functools
from typing import Any

from google.protobuf import unknown_fields

from tf2jax._formats import protos
from tf2jax._formats.message_specs import message_classes
from tf2jax._stablehlo.semantics import products
from tf2jax._stablehlo.sharding.tilings import Tiling, device_grid
from tf2jax.errors import UnsupportedError

# The integer fields of each message by number, under the names that StableHLO gives them.
_FIELDS = {
    "DotDimensionNumbers": {
        1: "lhs_contracting_dimensions",
        2: "rhs_contracting_dimensions",
        3: "lhs_batching_dimensions",
        4: "rhs_batching_dimensions",
    },
    "ConvolutionDimensionNumbers": {
        3: "kernel_input_feature_dimension",
        4: "kernel_output_feature_dimension",
        6: "kernel_spatial_dimensions",
        7: "input_batch_dimension",
        8: "input_feature_dimension",
        9: "output_batch_dimension",
        10: "output_feature_dimension",
        11: "input_spatial_dimensions",
        12: "output_spatial_dimensions",
    },
    "GatherDimensionNumbers": {
        1: "offset_dims",
        2: "collapsed_slice_dims",
        3: "start_index_map",
        4: "index_vector_dim",
        5: "operand_batching_dims",
        6: "start_indices_batching_dims",
    },
    "ScatterDimensionNumbers": {
        1: "update_window_dims",
        2: "inserted_window_dims",
        3: "scatter_dims_to_operand_dims",
        4: "index_vector_dim",
        5: "input_batching_dims",
        6: "scatter_indices_batching_dims",
    },
    "PrecisionConfig": {1: "operand_precision"},
    "OpSharding": {1: "type", 3: "shape", 4: "devices", 9: "iota", 10: "order"},
}
_PRECISIONS = {0: "DEFAULT", 1: "HIGH", 2: "HIGHEST"}
_REPLICATED, _MAXIMAL, _TILED = 0, 1, 3


@functools.cache
def _message_class(name: str) -> Any:
    # A single integer reads as a list of one.
    fields = ",".join(f"{number} *int64 {key}" for number, key in _FIELDS[name].items())
    return message_classes("xla", {name: fields})[name]


def decode(name: str, data: bytes) -> dict[str, Any]:
    """The fields that a message sets."""
    message = protos.parse(_message_class(name), data, "An attribute")
    if name != "OpSharding" and (unknown := unknown_fields.UnknownFieldSet(message)):
        raise UnsupportedError(f"Field {unknown[0].field_number} of {name} is not supported.")
    return {
        field.name: values[-1] if field.name.endswith(("_dim", "_dimension")) else tuple(values)
        for field, values in message.ListFields()
    }


def precision(data: bytes) -> Any:
    numbers = decode("PrecisionConfig", data).get("operand_precision", ())
    return products.precision_of([_PRECISIONS.get(number, str(number)) for number in numbers])


def is_whole(sharding: bytes) -> bool:
    """Whether each device that has a part of the array has all of it."""
    return decode("OpSharding", sharding).get("type", (_REPLICATED,))[0] in (_REPLICATED, _MAXIMAL)


def tiling(sharding: bytes, rank: int, open_axes: tuple[int, ...]) -> Tiling | None:
    fields = decode("OpSharding", sharding)
    if fields.get("type") != (_TILED,):
        return None
    grid = device_grid(*(fields.get(key, ()) for key in ("shape", "devices", "iota", "order")))
    return Tiling.of_grid(grid, rank, open_axes)
