"""Recognised layers as Flax's own, wherever those compute the same thing."""

from __future__ import annotations

import ast
import dataclasses
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from tf2jax._passes.layers import scopes
from tf2jax._passes.layers.keras_configs import KerasConfig, agreed, named_as
from tf2jax._passes.layers.records import Layer
from tf2jax._port import recurrent
from tf2jax._port.activations import activated
from tf2jax._port.parts import Entry, Part, Stock
from tf2jax._port.syntax import Code, call, py, short, text

Inputs = Mapping[str, ast.expr]
_FLOAT32 = np.dtype(np.float32)
_SCORE_STEPS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
# The source of an attention function, from after its name.
_BIASED = '''(query, key, value, *, mask, **options):
    """Flax's attention, but the `mask` is a bias that is added to the scores."""
    return nnx.dot_product_attention(query, key, value, bias=mask, **options)'''
_CUSTOM = '''(query, key, value, *, mask, dropout_rng, dropout_rate, deterministic, **_):
    """For `nnx.MultiHeadAttention`, which hands on whatever it is given as the `mask`."""'''


def _same(values: Sequence[Any]) -> Any:
    """One number, if Flax may repeat it."""
    return values[0] if len(set(values)) == 1 else tuple(values)


def _from_end(axes: Sequence[int], layer: Layer) -> Any:
    counted = tuple(axis - len(layer.output_shape) for axis in axes)
    return counted[0] if len(counted) == 1 else counted


def _channels_last(layer: Layer, compute: Callable[[ast.expr], ast.expr]) -> Any:
    if not layer.config.get("channels_first"):
        return lambda xs: compute(xs["x"])
    return lambda xs: py("jnp.moveaxis({}, -1, 1)", compute(py("jnp.moveaxis({x}, 1, -1)", **xs)))


def _spans(config: Mapping[str, Any]) -> list[tuple[int, int]]:
    """For each axis of a convolution: how far its window reaches, and its stride."""
    axes = zip(config["kernel_size"], config["dilation"], config["strides"], strict=True)
    return [((size - 1) * dilation + 1, stride) for size, dilation, stride in axes]


def _transposed_padding(config: Mapping[str, Any]) -> Any:
    """ "SAME" if that is what `lax.conv_transpose` would choose."""
    starts = [(k - 1 if s >= k else (k + s - 1) // 2, k + s - 2) for k, s in _spans(config)]
    is_same = tuple(map(tuple, config["padding"])) == tuple((a, n - a) for a, n in starts)
    return "SAME" if is_same else config["padding"]


class Planner:
    """Chooses the spelling of each layer. A param belongs to one part at most."""

    def __init__(
        self, params: Mapping[str, Any], configs: Sequence[KerasConfig], loose: Collection[str]
    ) -> None:
        """No layer may own one of the params `loose`."""
        self._params, self._configs, self._loose = params, configs, loose
        self.owners: dict[str, Part] = {}
        # The source of each attention function that Flax lacks, and its name.
        self.functions: dict[str, str] = {}
        self.lacks_rates = False

    def plan(self, layers: Sequence[Layer], keeps_gradients: bool) -> Iterator[Stock]:
        for layer in layers:
            is_custom = layer.config.get("custom_gradient") and keeps_gradients
            spell = None if is_custom else getattr(self, f"_{layer.kind}", None)
            stock = spell(layer) if spell and layer.dtype is not None else None
            if stock and self._claim(stock):
                yield stock
            else:
                yield from self.plan(list(layer.layers.values()), keeps_gradients)

    def _claim(self, stock: Stock) -> bool:
        keys = [
            (weight.key, part)
            for part in stock.parts
            for entry in part.entries.values()
            for weight in entry.weights
            if weight.key
        ]
        settings = jax.tree.leaves([part.settings for part in stock.parts])
        if any(map(jax.export.is_symbolic_dim, settings)) or any(
            key in self._loose or self.owners.get(key, part) is not part for key, part in keys
        ):
            return False
        if len(dict(keys)) < len(set(keys)):
            return False
        self.owners.update(keys)
        return True

    def _recorded(self, layer: Layer, setting: str) -> Any:
        is_norm = setting == "momentum"
        configs = [x for x in self._configs if (x.is_batch_norm if is_norm else x.is_plain_dropout)]
        own = layer.path.partition("@")[0].split("/")
        found = named_as(configs, own) or named_as(configs, scopes.place_of(layer))
        value = agreed(x.settings.get(setting) if x.noise_shape is None else None for x in found)
        return float(value) if isinstance(value, int | float) and 0 <= value <= 1 else None

    def part(
        self,
        layer: Layer,
        template: str,
        arguments: dict[str, Any],
        options: dict[str, tuple[Any, Any]],
        entries: dict[str, Entry] | None = None,
        suffix: str = "",
    ) -> Part:
        """That of an earlier call, if the layer has been called before."""
        if entries is None:
            entries = {role: Entry.of(weight) for role, weight in layer.weights.items()}
        weights = [weight for entry in entries.values() for weight in entry.weights]
        if weights:
            stored = {(self._params[w.name] if w.key else w.constant).dtype for w in weights}  # type: ignore[union-attr]
            widest = max(stored, key=lambda dtype: (dtype.itemsize, dtype.name))
            options = options | {
                "dtype": (layer.dtype, _FLOAT32),
                "param_dtype": (widest, _FLOAT32),
            }
        names = layer.name + suffix, layer.path + suffix
        new = Part(layer.kind, names[0], template, arguments, options, entries, names[1])

        def described(part: Part) -> Any:
            return part.template, part.settings, {k: x.weights for k, x in part.entries.items()}

        old = next((self.owners[w.name] for w in weights if w.key in self.owners), new)
        return old if described(old) == described(new) else new

    def _simple(self, layer: Layer, part: Part) -> Stock:
        return Stock(layer, [part], lambda xs: activated(layer.config, call(part, xs["x"])))

    def _activation(self, layer: Layer) -> Stock | None:
        if layer.weights:
            return None
        return Stock(layer, [], lambda xs: activated(layer.config, xs["x"]))

    def _dense(self, layer: Layer) -> Stock | None:
        ins, outs = layer.config["in_features"], layer.config["out_features"]
        kernel = layer.weights["kernel"]
        table = self.owners.get(kernel.name)
        if table and table.kind == "embedding" and len(layer.weights) == 1:
            is_tied = table.entries["embedding"].weights[0].transposed((1, 0)) == kernel
            if is_tied and layer.dtype == _FLOAT32:
                attend = py("{}.attend", table)
                return Stock(layer, [], lambda xs: activated(layer.config, call(attend, xs["x"])))
        if not (ins and outs):
            return None
        options: dict[str, Any] = {"use_bias": ("bias" in layer.weights, True)}
        if len(ins) == len(outs) == 1:
            name, ins, outs = "Linear", ins[0], outs[0]
        else:
            name, options["axis"] = "LinearGeneral", (tuple(range(-len(ins), 0)), (-1,))
        template = f"nnx.{name}({{in_features}}, {{features}}, rngs=rngs)"
        sizes = {"in_features": ins, "features": outs}
        return self._simple(layer, self.part(layer, template, sizes, options))

    def _conv(self, layer: Layer) -> Stock:
        config, weights = layer.config, dict(layer.weights)
        window, pointwise = tuple(config["kernel_size"]), weights.pop("pointwise_kernel", None)
        ones, groups = (1,) * len(window), config.get("groups", 1)
        is_transposed, padding = bool(config.get("transposed")), config["padding"]
        sizes = {"in_features": config["in_features"], "features": config["out_features"]}
        later = {"bias": weights.pop("bias")} if pointwise and "bias" in weights else {}
        if pointwise:
            sizes["features"] = weights["kernel"].shape[-1]
        if window == ones and padding == "VALID" and not is_transposed:
            padding = "SAME"
        if is_transposed and not isinstance(padding, str):
            padding = _transposed_padding(config)
        name = "ConvTranspose" if is_transposed else "Conv"
        start = f"nnx.{name}({{in_features}}, {{features}}"
        # These two tell one kind of block from another, so they never become arguments.
        template = f"{start}, {ones if window == ones else '{kernel_size}'}"
        template += ", feature_group_count={in_features}" * (groups == sizes["in_features"] > 1)
        options = {
            "strides": (_same(config["strides"]), 1),
            "padding": (padding, "SAME"),
            "kernel_dilation": (_same(config["dilation"]), 1),
            "feature_group_count": (1 if groups == sizes["in_features"] else groups, 1),
            "transpose_kernel": (is_transposed, False),
            "use_bias": ("bias" in weights, True),
        }
        arguments = sizes | ({} if window == ones else {"kernel_size": window})
        entries = {role: Entry.of(weight) for role, weight in weights.items()}
        parts = [self.part(layer, f"{template}, rngs=rngs)", arguments, options, entries)]
        if pointwise:
            sizes = {"in_features": sizes["features"], "features": config["out_features"]}
            later["kernel"] = pointwise.reshaped(*ones, *sizes.values())
            entries = {role: Entry.of(weight) for role, weight in later.items()}
            biased: dict[str, Any] = {"use_bias": ("bias" in later, True)}
            template = f"{start}, {ones}, rngs=rngs)"
            parts.append(self.part(layer, template, sizes, biased, entries, "/pointwise"))

        def compute(x: ast.expr) -> ast.expr:
            for part in parts:
                x = call(part, x)
            return activated(config, x)

        return Stock(layer, parts, _channels_last(layer, compute))

    def _pool(self, layer: Layer) -> Stock | None:
        config = layer.config
        if config["window"] is None:
            kept = {"keepdims": True} if config["keepdims"] else {}
            name, axes = f"jnp.{config['reduction']}", tuple(config["axes"])
            axes = axes[0] if len(axes) == 1 else axes
            return Stock(layer, [], _channels_last(layer, lambda x: call(name, x, axes, **kept)))
        is_max, is_valid = config["reduction"] == "max", config["padding"] == "VALID"
        options: dict[str, Any] = {"strides": tuple(config["strides"])}
        if not is_valid:
            options |= {"padding": config["padding"]} | (
                {} if is_max else {"count_include_pad": False}
            )
        name, window = "nnx.max_pool" if is_max else "nnx.avg_pool", tuple(config["window"])
        return Stock(layer, [], _channels_last(layer, lambda x: call(name, x, window, **options)))

    def _embedding(self, layer: Layer) -> Stock:
        rows = layer.config["num_embeddings"]
        sizes = {"num_embeddings": rows, "features": layer.config["features"]}
        part = self.part(layer, "nnx.Embed({num_embeddings}, {features}, rngs=rngs)", sizes, {})
        ids = f"jnp.clip({{x}}, 0, {rows - 1})" if layer.config.get("clips") else "{x}"
        return Stock(layer, [part], lambda xs: call(part, py(ids, **xs)))

    def _rate(self, dropout: Layer) -> float:
        rate = self._recorded(dropout, "rate")
        self.lacks_rates |= rate is None
        return rate or 0.0

    def _dropout(self, layer: Layer) -> Stock | None:
        # In a loop or a branch of `lax`, a module cannot advance its random stream.
        if layer.config["training"] or layer.within:
            return None
        part = self.part(layer, "nnx.Dropout({rate}, rngs=rngs)", {"rate": self._rate(layer)}, {})
        return self._simple(layer, part)

    def _norm(self, layer: Layer, name: str, options: dict[str, Any], features: Any) -> Stock:
        has = {f"use_{role}": (role in layer.weights, True) for role in ("scale", "bias")}
        if name == "RMSNorm":
            del has["use_bias"]
        default = 1e-5 if name == "BatchNorm" else 1e-6
        options = {"epsilon": (short(float(layer.config["epsilon"])), default)} | has | options
        entries = {k.replace("variance", "var"): Entry.of(w) for k, w in layer.weights.items()}
        template = f"nnx.{name}({{features}}, rngs=rngs)"
        part = self.part(layer, template, {"features": features}, options, entries)
        return self._simple(layer, part)

    def _batch_norm(self, layer: Layer) -> Stock | None:
        if layer.config["training"]:
            return None
        momentum = self._recorded(layer, "momentum")
        options = {
            "axis": (_from_end([layer.config["axis"]], layer), -1),
            "momentum": (0.99 if momentum is None else momentum, 0.99),
        }
        return self._norm(layer, "BatchNorm", options, layer.weights["mean"].shape[0])

    def _layer_norm(self, layer: Layer, name: str = "LayerNorm") -> Stock | None:
        axes = layer.config["feature_axes"] if layer.weights else (len(layer.output_shape) - 1,)
        if len(axes) != 1:
            return None
        options: dict[str, Any] = {
            "reduction_axes": (_from_end(layer.config["axes"], layer), -1),
            "feature_axes": (_from_end(axes, layer), -1),
            # Flax's default loses digits where the mean is large.
            "use_fast_variance": (name == "RMSNorm", True),
        }
        return self._norm(layer, name, options, layer.output_shape[axes[0]])

    def _rms_norm(self, layer: Layer) -> Stock | None:
        return None if "bias" in layer.weights else self._layer_norm(layer, "RMSNorm")

    def _group_norm(self, layer: Layer) -> Stock:
        options = {"num_groups": (layer.config["groups"], None), "use_fast_variance": (False, True)}
        return self._norm(layer, "GroupNorm", options, layer.output_shape[-1])

    def _attention_source(self, layer: Layer, operands: Sequence[str]) -> str | None:
        """None if Flax's own function will do."""
        config = layer.config
        is_usual = math.isclose(config["scale"] ** 2 * config["key_depth"], 1, rel_tol=1e-6)
        names = [step for step, *_ in config["steps"]]
        if is_usual and names in (["softmax"], ["softmax", "dropout"]):
            return None
        is_biased = names in (["add", "softmax"], ["add", "softmax", "dropout"])
        if is_usual and is_biased and operands and layer.dtype == _FLOAT32:
            return _BIASED
        scale = " / query.shape[-1] ** 0.5" if is_usual else f" * {text(short(config['scale']))}"
        scale = "" if config["scale"] == 1 else scale
        lines = [f"{', '.join(operands)} = mask"] if operands and operands != ["mask"] else []
        lines.append(f'scores = jnp.einsum("bthd,bshd->bhts", query, key){scale}')
        for step, *given in config["steps"]:
            given = [x if isinstance(x, str) else text(x) for x in given]
            if step == "softmax":
                lines.append("scores = nnx.softmax(scores)")
            elif step == "dropout":
                dropout = "nnx.Dropout(dropout_rate, deterministic=deterministic)"
                lines.append(f"scores = {dropout}(scores, rngs=dropout_rng)")
            elif step == "where":
                lines.append(f"scores = jnp.where({given[0]}, scores, {given[1]})")
            elif step in _SCORE_STEPS:
                lines.append(f"scores = scores {_SCORE_STEPS[step]} {given[0]}")
            else:
                lines.append(f"scores = jnp.{step}({', '.join(['scores', *given])})")
        lines.append('return jnp.einsum("bhts,bshd->bthd", scores, value)')
        return "\n    ".join([_CUSTOM, *lines])

    def _named(self, function: str) -> Code:
        number = f"_{len(self.functions) + 1}" * bool(self.functions)
        return Code(self.functions.setdefault(function, f"attention{number}"))

    def _attention(self, layer: Layer) -> Stock | None:
        config, weights, dropout = layer.config, layer.weights, layer.layers.get("dropout")
        biases = sum(role.endswith("_bias") for role in weights)
        if not weights or biases not in (0, 4) or (dropout and dropout.config["training"]):
            return None
        (ins, heads, depth), outs = (
            weights["query_kernel"].shape,
            weights["output_kernel"].shape[-1],
        )
        if weights["key_kernel"].shape != weights["value_kernel"].shape:
            return None
        operands = [role for role in layer.inputs if role not in ("query", "key", "value")]
        function, memory = self._attention_source(layer, operands), weights["key_kernel"].shape[0]
        rate = self._rate(dropout) if dropout and not layer.within else 0.0
        options = {
            "qkv_features": (None if heads * depth == ins else heads * depth, None),
            "out_features": (None if outs == ins else outs, None),
            "in_kv_features": (None if memory == ins else memory, None),
            "use_bias": (bool(biases), True),
            "dropout_rate": (rate, 0.0),
            "broadcast_dropout": (function not in (None, _BIASED) or not rate, True),
            "attention_fn": (function and self._named(function), None),
        }
        entries = {
            k.replace("output", "out").replace("_", "."): Entry.of(w) for k, w in weights.items()
        }
        sizes = "num_heads={num_heads}, in_features={features}"
        template = f"nnx.MultiHeadAttention({sizes}, decode=False, rngs=rngs)"
        part = self.part(layer, template, {"num_heads": heads, "features": ins}, options, entries)
        sources = [layer.inputs[role] for role in ("query", "key", "value")]
        count = 3 if sources[1] != sources[2] else 2 if sources[0] != sources[1] else 1

        def operand(role: str, x: ast.expr) -> ast.expr:
            rank = len(layer.graph.types[layer.inputs[role]].shape or ())
            return py("{}[:, None]", x) if config["scores"] == "bts" and rank == 3 else x

        def compute(xs: Inputs) -> ast.expr:
            mask = tuple(operand(role, xs[role]) for role in operands)
            given = {"mask": mask if len(mask) > 1 else mask[0]} if mask else {}
            return call(part, *[xs["query"], xs["key"], xs["value"]][:count], **given)

        return Stock(layer, [part], compute)

    def _rnn(self, layer: Layer) -> Stock | None:
        return recurrent.spelled(layer, self.part)


def with_padding(stock: Stock, padding: Sequence[tuple[int, int]], shape: Sequence[Any]) -> bool:
    """Make a convolution pad its input with zeros, if it pads nothing yet."""
    if stock.layer.kind != "conv" or stock.layer.config.get("transposed"):
        return False
    part, config = stock.parts[0], stock.layer.config
    batch, *space, channels = padding
    if config.get("channels_first") or config["padding"] != "VALID" or any((*batch, *channels)):
        return False
    sizes = [size for pair in space for size in pair]
    chosen: Any = sizes[0] if len(set(sizes)) == 1 else tuple(space)
    if not any(map(jax.export.is_symbolic_dim, shape[1:-1])):
        window, strides = zip(*_spans(config), strict=True)
        same = lax.padtype_to_pads(shape[1:-1], window, strides, "SAME")
        chosen = "SAME" if list(same) == space else chosen
    part.options = part.options | {"padding": (chosen, "SAME")}
    stock.layer = dataclasses.replace(stock.layer, config={**config, "padding": tuple(space)})
    return True
