"""What convolutions and pools share: a window, and the ops that TensorFlow puts around one."""

from __future__ import annotations

import dataclasses
from typing import Any

from tf2jax._graph.ir import Node, Tensor
from tf2jax._ops.nn.windows import spatial_axes
from tf2jax._passes.layers.graph import Graph
from tf2jax._passes.layers.records import Dims


@dataclasses.dataclass(frozen=True)
class Window:
    """It slides over `x` and gives `y`. The tuples have an entry for each spatial axis."""

    x: Tensor
    y: Tensor
    size: Dims
    strides: Dims
    dilation: Dims
    # "SAME", "VALID", or a pair for each axis.
    padding: Any
    channels_first: bool

    @staticmethod
    def of(graph: Graph, node: Node, x: Tensor, size: Dims, strides: Any = None) -> Window:
        """By TensorFlow's attributes. `size` has the spatial axes, or all."""
        attrs, rank = node.attrs, len(graph.shape(x))
        axes = spatial_axes(rank, attrs.get("data_format", b"NHWC").decode())

        def spatial(values: Any) -> Dims:
            return tuple(values[axis] for axis in axes) if len(values) == rank else tuple(values)

        padding, flat = attrs["padding"].decode(), attrs.get("explicit_paddings", ())
        if padding == "EXPLICIT":
            padding = spatial(list(zip(flat[::2], flat[1::2], strict=True)))
        strides, rates = strides or attrs["strides"], attrs.get("dilations") or [1] * rank
        is_first = axes[0] == 2
        return Window(
            x, node.output, spatial(size), spatial(strides), spatial(rates), padding, is_first
        )

    def config(self) -> dict[str, Any]:
        is_valid = not isinstance(self.padding, str) and all(x == (0, 0) for x in self.padding)
        padding = "VALID" if is_valid else self.padding
        return {"strides": self.strides, "padding": padding, "channels_first": self.channels_first}

    def without_added_axis(self, graph: Graph) -> Window | None:
        """A window of fewer dimensions runs between an added axis and its removal."""
        before, after = graph.producer(self.x, "Reshape"), graph.reader(self.y, "Reshape")
        if not (before and after and len(self.size) > 1):
            return None
        pairs = [(self.x, before.inputs[0]), (self.y, after.output)]
        for i, size in enumerate(self.size):
            axis = i + 1 + self.channels_first
            shapes = ((graph.shape(inner), graph.shape(outer)) for inner, outer in pairs)
            if size == 1 and all(a == (*b[:axis], 1, *b[axis:]) for a, b in shapes):
                names = ("size", "strides", "dilation", "padding")
                fields = {name: getattr(self, name) for name in names}
                kept: dict[str, Any] = {
                    k: x[:i] + x[i + 1 :] for k, x in fields.items() if isinstance(x, tuple)
                }
                if isinstance(self.padding, str) or self.padding[i] == (0, 0):
                    return dataclasses.replace(self, x=before.inputs[0], y=after.output, **kept)
        return None
