"""What Keras recorded of the layers that act otherwise in training, which no graph shows."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tf2jax._pickles import stored

SETTINGS = (
    *("trainable", "momentum", "renorm", "virtual_batch_size", "adjustment"),
    *("rate", "noise_shape", "data_format", "dropout", "recurrent_dropout"),
)
_ACTS_IN_TRAINING = re.compile(r"BatchNorm|Drop|Noise|Stochastic|^Random(?!Fourier)")


@stored
class KerasConfig(NamedTuple):
    # The names of the layers around it, and then its own.
    path: tuple[str, ...]
    class_name: str
    settings: Mapping[str, Any]

    @property
    def is_batch_norm(self) -> bool:
        return "BatchNorm" in self.class_name

    @property
    def is_plain_dropout(self) -> bool:
        return re.fullmatch(r"Dropout|SpatialDropout\dD", self.class_name) is not None

    @property
    def noise_shape(self) -> tuple[int | None, ...] | None:
        """None in it stands for the input's size."""
        if spatial := re.fullmatch(r"SpatialDropout(\d)D", self.class_name):
            ones, is_first = (1,) * int(spatial[1]), self.settings.get("data_format")
            return (None, None, *ones) if is_first == "channels_first" else (None, *ones, None)
        shape = self.settings.get("noise_shape")
        return None if shape is None else tuple(shape)


def kept(layers: Iterable[KerasConfig]) -> tuple[KerasConfig, ...]:
    """Those that act otherwise in training."""
    return tuple(
        layer
        for layer in layers
        if _ACTS_IN_TRAINING.search(layer.class_name)
        or (layer.settings.get("dropout") and "Attention" not in layer.class_name)
        or layer.settings.get("recurrent_dropout")
    )


def named_as(configs: Sequence[KerasConfig], scope: Sequence[str]) -> list[KerasConfig]:
    """Those with the scope's last name that share the most of its outer names."""

    def shared(config: KerasConfig) -> int:
        return len({*config.path} & {*scope})

    found = [config for config in configs if config.path[-1:] == tuple(scope[-1:])]
    most = max(map(shared, found), default=0)
    return [config for config in found if shared(config) == most]


def agreed(values: Iterable[Any]) -> Any:
    """The one value that they all have, or else None."""
    listed = list(values)
    return listed[0] if listed and listed.count(listed[0]) == len(listed) else None
