"""Lists whose length is traced, as `map_fn`, `scan` and RNNs make of a padded tensor."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax._eval.padded_calls import PaddedCall, makes_padded, takes_padded
from tf2jax._ops.lists import bulk
from tf2jax._values import padded, sizes
from tf2jax._values.lists import TensorList, is_traced_number
from tf2jax._values.tensors import known


def _with_length(full: TensorList, length: Any) -> TensorList:
    return full.replace(length=length, bound=full.length, storage=full.stacked())


@takes_padded("TensorListFromTensor")
def from_tensor(call: PaddedCall) -> TensorList:
    call.only(0)
    call.expect(call.first.axis == 0)
    return _with_length(*call.run(call.first.harmless(), call.inputs[1]), call.first.length)


@makes_padded("TensorListReserve", when=lambda call: known(call.inputs[1]) is None)
def reserve(call: PaddedCall) -> TensorList:
    size, bound = call.bounded(*sizes.sizes_in(call.inputs[1]))
    (full,) = call.run(call.inputs[0], np.asarray(bound, np.int32))
    return _with_length(full, jnp.asarray(sizes.value_of(size)))


def _has_traced_length(call: PaddedCall) -> bool:
    source = call.inputs[0]
    is_open = call.node.attrs["num_elements"] == -1 and isinstance(source, TensorList)
    return is_open and is_traced_number(source.length) and source.bound is not None


@makes_padded("TensorListStack", when=_has_traced_length)
def stack(call: PaddedCall) -> Any:
    source, shape = call.inputs
    rows = bulk.stack(source.replace(length=source.bound), bulk.partial_shape(shape))
    return padded.counted(rows, 0, jnp.clip(source.length, 0, len(rows)), call.origin)
