"""Recurrent layers as `nnx.RNN` with one of Flax's cells."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tf2jax._passes.layers.records import Layer
from tf2jax._port.activations import as_function
from tf2jax._port.parts import Entry, Part, Stock
from tf2jax._port.syntax import call, py

_NOT_IN_FLAX = ("convolution", "cell_clip", "negative_slope", "peephole", "projection")


def _bias(layer: Layer, *roles: str, shift: float = 0.0) -> Entry:
    """The sum of those of the biases that the layer has."""
    terms = [Entry.of(layer.weights[role]) for role in roles if role in layer.weights]
    start = np.full(layer.config["units"], shift, np.float32)
    return Entry(
        tuple(term.weights[0] for term in terms),
        lambda params: sum((term.read(params) for term in terms), start),
        terms[0].gradient if terms else None,
    )


def _joined(*entries: Entry) -> Entry:
    gradients = [entry.gradient for entry in entries if entry.gradient]

    def gradient(params: Mapping[str, Any]) -> Any:
        return np.concatenate([read(params) for read in gradients])

    return Entry(
        tuple(weight for entry in entries for weight in entry.weights),
        lambda params: np.concatenate([entry.read(params) for entry in entries]),
        gradient if len(gradients) == len(entries) else None,
    )


def _cell(layer: Layer) -> tuple[str, dict[str, Entry]] | None:
    config, weights = layer.config, layer.weights
    if config["cell"] == "lstm":
        entries = {}
        for gate in "ifgo":
            shift, biases = config["forget_bias"] * (gate == "f"), ("bias", "recurrent_bias")
            entries[f"i{gate}{'_' * (gate == 'f')}.kernel"] = Entry.of(weights[f"kernel_{gate}"])
            entries[f"h{gate}.kernel"] = Entry.of(weights[f"recurrent_kernel_{gate}"])
            entries[f"h{gate}.bias"] = _bias(layer, *(f"{x}_{gate}" for x in biases), shift=shift)
        return "nnx.LSTMCell", entries
    gates = "h" if config["cell"] == "simple" else "rzn"
    entries = {
        "dense_i.kernel": Entry.of(*(weights[f"kernel_{gate}"] for gate in gates)),
        "dense_h.kernel": Entry.of(*(weights[f"recurrent_kernel_{gate}"] for gate in gates)),
    }
    if config["cell"] == "simple":
        return "nnx.SimpleCell", entries | {
            "dense_i.bias": _bias(layer, "bias_h", "recurrent_bias_h")
        }
    if not (config["reset_after"] and config["update_keeps"]):
        return None
    entries["dense_i.bias"] = _joined(*(_bias(layer, f"bias_{gate}") for gate in gates))
    if not any(role.startswith("recurrent_bias") for role in weights):
        return "nnx.GRUCell", entries
    entries["dense_h.bias"] = _joined(*(_bias(layer, f"recurrent_bias_{gate}") for gate in gates))
    return "GRUCell", entries


def _picks(layer: Layer) -> dict[str, str]:
    steps = layer.config["steps"]
    at = "{y}[%d]" if layer.config.get("time_major") and not steps else "{y}[:, %d]"
    picks = {"y": "{y}", "last": at % -1, "h": "{h}", "c": "{c}"}
    if steps:
        picks |= {f"h{t}": at % t for t in range(steps)} | {f"c{steps - 1}": picks["c"]}
        del picks["y"]
    return picks


def _step(layer: Layer, cell: Part, states: tuple[str, ...]) -> Stock:
    def compute(xs: Mapping[str, ast.expr]) -> ast.expr:
        carry = tuple(xs[role] for role in states)
        return call(cell, carry if len(carry) > 1 else carry[0], xs["x0"])

    picks = {role: "{c}" if role.startswith("c") else "{h}" for role in layer.outputs}
    return Stock(layer, [cell], compute, picks, (states if len(states) > 1 else "h", "y"))


def spelled(layer: Layer, make: Callable[..., Part]) -> Stock | None:
    config, picks = layer.config, _picks(layer)
    is_exotic = any(word in name for name in (*config, *layer.weights) for word in _NOT_IN_FLAX)
    if is_exotic or layer.dtype != np.float32 or not layer.outputs.keys() <= picks.keys():
        return None
    states = ("c", "h") if config["cell"] == "lstm" else ("h",)
    given = [role for role in states if role in layer.inputs]
    if (found := _cell(layer)) is None or ("mask" in layer.inputs and config["steps"]):
        return None
    cell, entries = found
    kernel = next(iter(entries.values())).weights[0]
    arguments = {"in_features": kernel.shape[0], "features": config["units"]}
    for name, role, default in (
        ("activation_fn", "activation", "tanh"),
        ("gate_fn", "gate_activation", "sigmoid"),
    ):
        if config.get(role, default) != default and (name, cell) != ("gate_fn", "nnx.SimpleCell"):
            arguments[name] = as_function(config[role])
    functions = "".join(f"{name}={{{name}}}, " for name in list(arguments)[2:])
    made = f"{cell}({{in_features}}, {{features}}, {functions}rngs=rngs)"
    # `nnx.RNN` cannot run in a loop or a branch of `lax`. Its cell can.
    if layer.within and "mask" not in layer.inputs:
        is_step = config["steps"] == 1 and len(given) == len(states)
        return _step(layer, make(layer, made, arguments, {}, entries), states) if is_step else None
    kind = "MaskedRNN" if "mask" in layer.inputs else "nnx.RNN"
    options = {
        name: (bool(config.get(name)) and not config["steps"], False)
        for name in ("time_major", "reverse")
    }
    options["repeats"] = ("mask" in layer.inputs and config["masking"] == "repeat", False)
    template = f"{kind}({made})"
    entries = {f"cell.{name}": entry for name, entry in entries.items()}
    part = make(layer, template, arguments, options, entries)
    picks = {role: picks[role] for role in layer.outputs}
    needs_carry = any(not pick.startswith("{y}") for pick in picks.values())

    def compute(xs: Mapping[str, ast.expr]) -> ast.expr:
        steps = [xs[f"x{t}"] for t in range(config["steps"] or 0)]
        keywords: dict[str, Any] = {"return_carry": True} if needs_carry else {}
        if given:
            carry = tuple(xs.get(role) or py("jnp.zeros_like({})", xs[given[0]]) for role in states)
            keywords["initial_carry"] = carry if len(carry) > 1 else carry[0]
        x = call("jnp.stack", steps, 1) if steps else xs["x"]
        return call(part, x, *([xs["mask"]] if "mask" in xs else []), **keywords)

    returns = (states if len(states) > 1 else "h", "y") if needs_carry else "y"
    return Stock(layer, [part], compute, picks, returns)
