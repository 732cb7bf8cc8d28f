"""Lists whose length is traced, as `map_fn`, `scan` and RNNs make of a padded tensor."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

from tf2jax._eval.padded_calls import PaddedCall, makes_padded, takes_padded
from tf2jax._eval.partial_eval import fits
from tf2jax._formats.dtypes import STRING
from tf2jax._ops.lists import bulk
from tf2jax._ops.padded.common import real_places
from tf2jax._values import padded, sizes
from tf2jax._values.checks import require
from tf2jax._values.lists import TensorList, is_traced_number
from tf2jax._values.resources import Resource
from tf2jax._values.tensors import known

_MAX_STACKED_ELEMENTS = 1 << 27


def _with_length(full: TensorList, length: Any) -> TensorList:
    return full.replace(length=length, bound=full.length, storage=full.stacked())


@takes_padded("TensorListFromTensor")
def from_tensor(call: PaddedCall) -> TensorList:
    call.only(0)
    call.expect(call.first.axis == 0)
    (full,) = call.run(call.first.harmless(), call.inputs[1])
    return _with_length(full, call.first.length)


@makes_padded("TensorListReserve", when=lambda call: known(call.inputs[1]) is None)
def reserve(call: PaddedCall) -> TensorList:
    size, bound = call.bounded(*sizes.sizes_in(call.inputs[1]))
    (full,) = call.run(call.inputs[0], np.asarray(bound, np.int32))
    return _with_length(full, jnp.asarray(sizes.value_of(size)))


def _has_traced_length(call: PaddedCall) -> bool:
    source = call.ctx.read(x) if isinstance(x := call.inputs[0], Resource) else x
    if not (isinstance(source, TensorList) and is_traced_number(source.length)):
        return False
    # A loop's own bound may be "infinite". Then only a plain call can run it, step by step.
    is_modest = all(fits(x.shape, _MAX_STACKED_ELEMENTS) for x in source.stacked().buffers)
    return is_modest and source.bound is not None and call.node.attrs.get("num_elements", -1) == -1


@makes_padded("TensorListStack", when=_has_traced_length)
def stack(call: PaddedCall) -> Any:
    source, shape = call.inputs
    rows = bulk.stack(source.replace(length=source.bound), bulk.partial_shape(shape))
    return padded.counted(rows, 0, jnp.clip(source.length, 0, len(rows)), call.origin)


@makes_padded("TensorListLength TensorArraySizeV3", when=_has_traced_length)
def length(call: PaddedCall) -> Any:
    source = call.ctx.read(x) if isinstance(x := call.inputs[0], Resource) else x
    return sizes.as_tensor([sizes.ranged(source.length, 0, source.bound)], (), np.int32)


@takes_padded("TensorListGather TensorArrayGatherV3")
def gather(call: PaddedCall) -> Any:
    call.only(1)
    source, indices, last = call.inputs
    is_array = isinstance(source, Resource)
    shape = call.node.attrs["element_shape"] if is_array else bulk.partial_shape(last)
    source = call.ctx.read(source) if is_array else source
    call.expect(isinstance(source, TensorList) and source.dtype != STRING)
    places = indices.filled(0)
    is_inside = (places >= 0) & (places < source.length)
    require(is_inside | ~real_places(indices), "An index is outside of the list.")
    # The padding reads the first element, even of an empty list.
    roomy = source.replace(length=source.stacked().capacity, storage=source.stacked())
    return indices.like(bulk.gather(roomy, places, shape))
