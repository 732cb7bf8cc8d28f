"""Which layers `train_mode` changes, and with which momentum or rate."""

from __future__ import annotations

import dataclasses
import numbers
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tf2jax._api.binding import suggestion
from tf2jax._api.layer_handles import leaving_tensor
from tf2jax._api.patterns import matches
from tf2jax._api.tensor_names import TensorNames
from tf2jax._graph.ir import Closure, Tensor
from tf2jax._passes import train_mode
from tf2jax._passes.layers import scopes
from tf2jax._passes.layers.keras_configs import KerasConfig, agreed, named_as
from tf2jax._passes.layers.records import Layer
from tf2jax._passes.train_mode import BatchStatistics, Dropout
from tf2jax._values.precision import kind_of
from tf2jax.errors import InputError, InputTypeError, UnsupportedError

Pattern = str | re.Pattern[str]
# One number for all, or a number for each pattern of layers. The last pattern that matches holds.
Setting = float | Mapping[Pattern, float | None] | None

_MOST_LISTED = 6
_OTHER_ALGORITHMS = ("renorm", "virtual_batch_size", "adjustment")
_MOVING_MEAN = re.compile(r"(.+?)[/.]moving_mean\b.*")
_NO_MOMENTUM = (
    "The model does not record the momentum of the batch norms {}. Pass momentum=, as one number"
    " or by pattern. Keras's default is 0.99, which its ResNets and EfficientNets use; its"
    " MobileNetV2 and V3 use 0.999, and PyTorch's 0.1 is 0.9 here."
)
_NO_RATE = (
    "The model does not record a plain dropout's rate for {}. Pass dropout=, as one number or by"
    " pattern; 0 turns it off. Transformers mostly use 0.1, and classifiers' heads 0.2 to 0.5."
)


def few(names: Collection[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" * (len(names) > _MOST_LISTED)
    return ", ".join(map(repr, list(names)[:_MOST_LISTED])) + more


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def checked(setting: Any, what: str) -> Setting:
    """A copy, with plain floats."""

    def number(value: Any) -> float | None:
        if isinstance(value, np.ndarray | jax.Array) and not value.ndim:
            value = value.item()
        if not (value is None or _is_number(value)):
            raise InputTypeError(f"{what}= takes a number or a dict of them, not {value!r}.")
        if not (value is None or 0 <= value < 1 or (value, what) == (1, "momentum")):
            raise InputError(f"{what}= takes numbers between 0 and 1, not {value!r}.")
        return None if value is None else float(value)

    if not isinstance(setting, Mapping):
        return number(setting)
    for pattern in setting:
        if not isinstance(pattern, str | re.Pattern):
            raise InputTypeError(f"A pattern is a string or a compiled regex, not {pattern!r}.")
    return {pattern: number(value) for pattern, value in setting.items()}


def _by_name(setting: Setting, paths: Mapping[str, str], what: str) -> dict[str, float | None]:
    """For each name that a pattern matches. A layer's own name means its calls, and no other."""
    found: dict[str, float | None] = {}
    for pattern, value in setting.items() if isinstance(setting, Mapping) else ():
        ends = {
            name: ["/".join(path.split("/")[i:]) for i in range(path.count("/") + 1)]
            for name, path in paths.items()
        }
        chosen = (
            [name for name in paths if pattern in (name, name.partition("@")[0])]
            or [name for name in paths if pattern in ends[name]]
            or [name for name in paths if any(matches(end, pattern) for end in ends[name])]
        )
        if not chosen:
            raise InputError(
                f"The pattern {pattern!r} matches no {what}.{suggestion(pattern, paths)}"
                + (f" They are {few(paths)}." if paths else " The model has none.")
            )
        found |= dict.fromkeys(chosen, value)
    return found


@dataclasses.dataclass
class Chooser:
    """For one trace, whose function is inlined."""

    closure: Closure
    layers: Sequence[Layer]
    configs: Sequence[KerasConfig]
    # The keys of params that are not trained, beyond those that the model marks.
    frozen: Collection[str]

    def __post_init__(self) -> None:
        self._variables = {variable.key: variable for variable in self.closure.variables}
        self._trained = {key for key, v in self._variables.items() if v.trainable} - {*self.frozen}
        self._parts = {part.name: part for layer in self.layers for part in layer.walk()}
        self._norms = [layer for layer in self._parts.values() if layer.kind == "batch_norm"]
        # The names of the batch norms that keep their stored statistics.
        self.kept: list[str] = []
        # The recorded layers that have been accounted for.
        self.used: set[tuple[str, ...]] = set()

    def _recorded(self, layer: Layer) -> list[KerasConfig]:
        norms = [config for config in self.configs if config.is_batch_norm]
        own = layer.path.partition("@")[0].split("/")
        return named_as(norms, own) or named_as(norms, scopes.place_of(layer))

    def _is_frozen(self, layer: Layer, recorded: Sequence[KerasConfig]) -> bool | None:
        """None if nothing tells, as for a layer that has no weights to train."""
        flag = agreed(config.settings.get("trainable") for config in recorded)
        keys = [x.key for role, x in layer.weights.items() if role in ("scale", "bias") and x.key]
        if flag is False or keys:
            return flag is False or self._trained.isdisjoint(keys)
        if flag or not (key := layer.weights["mean"].key):
            return not flag and bool(self._trained)  # It normalises with fixed numbers.
        others = (x for x in self._parts.values() if x.params and x.kind != "batch_norm")
        is_any_frozen = any(self._trained.isdisjoint(other.params) for other in others)
        return None if is_any_frozen or not _MOVING_MEAN.fullmatch(key) else False

    def _unrecognised(self) -> dict[str, str]:
        """The scopes that have a moving mean and a trained param, and are no layer of ours."""
        read = {key for layer in self._norms for key in layer.params}
        found = (_MOVING_MEAN.fullmatch(key) for key in self._variables if key not in read)
        names = [match[1] for match in found if match]
        return {name: name for name in names if any(matches(key, name) for key in self._trained)}

    def batch_norms(self, setting: Setting, is_training: bool) -> Iterator[BatchStatistics]:
        if is_training:
            if setting is not None:
                raise InputError(
                    "This function has a training graph of its own, with the momentum built in."
                    " Leave out momentum=, or load a signature."
                )
            return
        strays, lacking = self._unrecognised(), []
        given = _by_name(setting, {x.name: x.path for x in self._norms} | strays, "batch norm")
        if names := [name for name in strays if given.get(name, 0) is not None]:
            raise UnsupportedError(
                f"{few(names)} have a moving mean, but are not computed as a batch norm is. To keep"
                f" their stored statistics, pass momentum={{{names[0]!r}: None, ...}}."
            )
        for layer in self._norms:
            recorded, name = self._recorded(layer), layer.name
            self.used.update(config.path for config in recorded)
            is_frozen = self._is_frozen(layer, recorded)
            if is_frozen or given.get(name, 0) is None:
                self.kept.append(name)
                continue
            self._check_trainable(layer, recorded, is_frozen is None and name not in given)
            stored = agreed(config.settings.get("momentum") for config in recorded)
            momentum = given.get(name, setting if isinstance(setting, float) else stored)
            if momentum is not None and _is_number(momentum):
                yield BatchStatistics(layer, momentum, self._variables)
            else:
                lacking.append(name)
        if lacking:
            raise InputError(_NO_MOMENTUM.format(few(lacking)))

    def _check_trainable(self, layer: Layer, recorded: Sequence[KerasConfig], asks: bool) -> None:
        keep = f"momentum={{{layer.name!r}: None}} keeps its stored statistics."
        if not (layer.weights["mean"].key and layer.weights["variance"].key):
            raise InputError(
                f"The statistics of the batch norm {layer.name!r} are constants. Load the model"
                f" with lift_constants=True; or else {keep}"
            )
        for option in _OTHER_ALGORITHMS:
            if any(config.settings.get(option) for config in recorded):
                raise UnsupportedError(f"The batch norm {layer.name!r} uses {option}. {keep}")
        if asks:
            raise InputError(
                f"The batch norm {layer.name!r} has no scale or bias, so nothing shows whether it"
                f" was frozen. Give its momentum by pattern; or else {keep}"
            )

    def _traces(self) -> Iterator[tuple[Dropout, str]]:
        """The dropouts of which an Identity is left, each with its path."""
        configs = [config for config in self.configs if not config.is_batch_norm]
        names = {config.path[-1] for config in configs if config.is_plain_dropout}
        listed = {(x.within, x.anchor): x for x in self._parts.values() if x.kind == "dropout"}
        # In a training graph, the result of a dropout passes through such a node too.
        active = {scopes.place_of(x) for x in listed.values() if x.config["training"]}
        for within, function in train_mode.bodies(self.closure.function):
            traces = scopes.dropout_traces(function, names)
            for node in (node for node in function.nodes if node.name in traces):
                scope, dtype = scopes.scope_of(node.name), np.dtype((node.dtypes or [bool])[0])
                if scope in active or kind_of(dtype) != "f":
                    continue
                layer, path = listed.get((within, node.name)), "/".join(scope)
                recorded = named_as(configs, scope)
                rates = (x.settings.get("rate") if x.is_plain_dropout else None for x in recorded)
                found = agreed(zip(rates, (x.noise_shape for x in recorded), strict=True))
                self.used.update(config.path for config in recorded)
                is_unique = len([x for x in configs if x.path[-1:] == scope[-1:]]) == 1
                name, y = layer.name if layer else scope[-1] if is_unique else path, node.output
                yield Dropout(name, within, y, y, dtype, *found or ()), path

    def _after(self, layer: Layer, names: TensorNames) -> Dropout:
        """In the place of a dropout, or after any other layer."""
        if layer.dtype is None or kind_of(layer.dtype) != "f":
            raise InputError(f"The layer {layer.name!r} gives no floats, so it takes no dropout.")
        if layer.kind == "dropout":
            shared, rank = layer.config["broadcast_axes"], len(layer.output_shape)
            shape = tuple(1 if axis in shared else None for axis in range(rank))
            return Dropout(
                layer.name, layer.within, layer.inputs["x"], layer.output, layer.dtype, 0, shape
            )
        y: Tensor = leaving_tensor(names, layer) or layer.output
        dtype = layer.dtype if layer.within else names.dtypes.get(y, layer.dtype)
        return Dropout(layer.name, layer.within, y, y, dtype)

    def dropouts(self, setting: Setting, is_training: bool) -> Iterator[Dropout]:
        traces = list(self._traces())
        paths = {name: layer.path for name, layer in self._parts.items()}
        paths |= {trace.name: paths.get(trace.name, path) for trace, path in traces}
        given, lacking = _by_name(setting, paths, "layer"), dict[str, None]()
        if isinstance(setting, float):
            stored = [name for name, layer in self._parts.items() if layer.kind == "dropout"]
            given = dict.fromkeys([*stored, *(trace.name for trace, _ in traces)], setting)
            if setting and not given:
                raise InputError(
                    "The model keeps no trace of a dropout; Keras 3's exports never do. Name the"
                    f" layers that one follows, as in dropout={{'pool': {setting}}}."
                )
        for trace, _ in traces:
            rate = given.get(trace.name, 0 if is_training else trace.rate)
            if trace.name not in given and not (_is_number(rate) and 0 <= rate < 1):  # type: ignore[operator]
                lacking[trace.name] = None
            elif rate:
                yield dataclasses.replace(trace, rate=rate)
        if lacking:
            raise InputError(_NO_RATE.format(few(lacking)))
        rest = given.keys() - {trace.name for trace, _ in traces}
        names = TensorNames(self.closure)
        for layer in (layer for name, layer in self._parts.items() if name in rest):
            is_stored = layer.kind == "dropout" and layer.config["training"]
            if is_stored or (given[layer.name] and layer.kind != "dropout"):
                yield dataclasses.replace(self._after(layer, names), rate=given[layer.name] or 0)
