"""What each kind of layer computes from its record."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

ACTIVATIONS = {
    None: lambda x: x,
    "tanh": jnp.tanh,
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
    "gelu_tanh": functools.partial(jax.nn.gelu, approximate=True),
    "gelu_sigmoid": lambda x: x * jax.nn.sigmoid(1.702 * x),
    "hard_sigmoid_keras2": lambda x: jnp.clip(0.2 * x + 0.5, 0, 1),
}


def compute(layer, params, inputs, reference=None):
    """The outputs by role. A reference takes the config, the weights, and the inputs by keyword."""
    weights = {role: jnp.asarray(weight.read(params)) for role, weight in layer.weights.items()}
    assert {k: x.shape for k, x in weights.items()} == {
        k: x.shape for k, x in layer.weights.items()
    }
    config = dict(layer.config)
    if layer.kind == "attention" and "dropout" in layer.layers:
        config["dropout"] = layer.layers["dropout"].config
    found = globals().get(layer.kind, reference)(config, weights, **inputs)
    return found if isinstance(found, dict) else {"y": found}


def named(name):
    return ACTIVATIONS.get(name) or getattr(jax.nn, name)


def activated(config, x):
    slope = [config["negative_slope"]] if "negative_slope" in config else []
    return named(config["activation"])(x, *slope)


def spread(weight, x, axes):
    assert weight.shape == tuple(x.shape[axis] for axis in axes)
    return weight.reshape([size if axis in axes else 1 for axis, size in enumerate(x.shape)])


def activation(config, w, x):
    if config["activation"] == "prelu":
        return jnp.where(x > 0, x, x * spread(w["slope"], x, config["axes"]))
    return activated(config, x)


def scale(config, w, x):
    return x * spread(w["scale"], x, config["axes"])


def bias(config, w, x):
    return x + spread(w["bias"], x, config["axes"])


def dense(config, w, x):
    assert w["kernel"].shape == config["in_features"] + config["out_features"]
    return activated(
        config, jnp.tensordot(x, w["kernel"], len(config["in_features"])) + w.get("bias", 0)
    )


def convolve(config, kernel, x):
    space = "HWD"[: x.ndim - 2]
    options = {
        "rhs_dilation": config["dilation"],
        "dimension_numbers": (f"N{space}C", f"{space}IO", f"N{space}C"),
    }
    assert kernel.shape[:-2] == config["kernel_size"]
    given = x, kernel, config["strides"], config["padding"]
    if config.get("transposed"):
        return lax.conv_transpose(*given, transpose_kernel=True, **options)
    return lax.conv_general_dilated(*given, feature_group_count=config.get("groups", 1), **options)


def channels_last(compute):
    def wrapped(config, w, x):
        if config.get("channels_first"):
            return jnp.moveaxis(compute(config, w, jnp.moveaxis(x, 1, -1)), -1, 1)
        return compute(config, w, x)

    return wrapped


@channels_last
def conv(config, w, x):
    y = convolve(config, w["kernel"], x)
    if config.get("separable"):
        y = y @ w["pointwise_kernel"].reshape(y.shape[-1], -1)
    y += w.get("bias", 0)
    assert (x.shape[-1], y.shape[-1]) == (config["in_features"], config["out_features"])
    return activated(config, y)


@channels_last
def pool(config, w, x):
    if config["window"] is None:
        return getattr(jnp, config["reduction"])(x, config["axes"], keepdims=config["keepdims"])
    padding = config["padding"]
    window = (1, *config["window"], 1), (1, *config["strides"], 1)
    window += (padding if isinstance(padding, str) else ((0, 0), *padding, (0, 0)),)
    if config["reduction"] == "max":
        return lax.reduce_window(x, -np.inf, lax.max, *window)
    return lax.reduce_window(x, 0.0, lax.add, *window) / lax.reduce_window(
        jnp.ones_like(x), 0.0, lax.add, *window
    )


def embedding(config, w, x):
    assert w["embedding"].shape == (config["num_embeddings"], config["features"])
    assert config["wraps_negative"] or (x >= 0).all()
    return w["embedding"][x]


def dropout(config, w, x, noise=None):
    if not config["training"]:
        return x
    drawn = [1 if axis in config["broadcast_axes"] else size for axis, size in enumerate(x.shape)]
    return jnp.where(noise.reshape(drawn) >= config["rate"], x / (1 - config["rate"]), 0)


def normalized(config, w, x, mean, variance, axes):
    y = (x - mean) / jnp.sqrt(variance + config["epsilon"])
    y = y * spread(w["scale"], x, axes) if "scale" in w else y
    return y + spread(w["bias"], x, axes) if "bias" in w else y


def layer_norm(config, w, x):
    moments = (moment(x, config["axes"], keepdims=True) for moment in (jnp.mean, jnp.var))
    return normalized(config, w, x, *moments, config["feature_axes"])


def rms_norm(config, w, x):
    square = (x * x).mean(config["axes"], keepdims=True)
    return normalized(config, w, x, 0, square, config["feature_axes"])


def group_norm(config, w, x):
    groups = x.reshape(len(x), -1, config["groups"], x.shape[-1] // config["groups"])
    moments = (moment(groups, (1, 3), keepdims=True) for moment in (jnp.mean, jnp.var))
    full = (jnp.broadcast_to(moment, groups.shape).reshape(x.shape) for moment in moments)
    return normalized(config, w, x, *full, (x.ndim - 1,))


def batch_norm(config, w, x):
    axes = (config["axis"],)
    others = tuple(axis for axis in range(x.ndim) if axis not in axes)
    mean, variance = (
        (x.mean(others), x.var(others)) if config["training"] else (w["mean"], w["variance"])
    )
    found = {"y": normalized(config, w, x, spread(mean, x, axes), spread(variance, x, axes), axes)}
    if config["training"]:
        found |= {
            "batch_mean": mean,
            "batch_variance": x.var(others, ddof=int(config["unbiased_variance"])),
        }
    for role in ("mean", "variance") if config.get("momentum") is not None else ():
        found[role] = (
            config["momentum"] * w[role] + (1 - config["momentum"]) * found[f"batch_{role}"]
        )
    return found


def attention(config, w, query, key, value, **operands):
    layouts, heads = config.get("layouts", {}), config["heads"]

    def per_head(role, x):
        if w:
            return jnp.tensordot(x, w[f"{role}_kernel"], 1) + w.get(f"{role}_bias", 0)
        return x.swapaxes(1, 2) if layouts[role] == "bhtd" else x.reshape(*x.shape[:2], heads, -1)

    query, key, value = map(per_head, ("query", "key", "value"), (query, key, value))
    assert (key.shape[2:], value.shape[2:]) == (
        (heads, config["key_depth"]),
        (heads, config["value_depth"]),
    )
    scores = jnp.einsum("bthd,bshd->bhts", query, key) * config["scale"]
    full = scores.shape
    scores = scores[:, 0] if config["scores"] == "bts" else scores
    for step, *given in config["steps"]:
        given = [operands[x] if isinstance(x, str) else x for x in given]
        if step == "softmax":
            scores = jax.nn.softmax(scores)
        elif step == "dropout":
            scores = dropout(config["dropout"], {}, scores, operands.get("noise"))
        elif step == "where":
            scores = jnp.where(given[0], scores, given[1])
        else:
            scores = getattr(jnp, step)(scores, *given)
    y = jnp.einsum("bhts,bshd->bthd", scores.reshape(full), value)
    if w:
        return jnp.tensordot(y, w["output_kernel"], 2) + w.get("output_bias", 0)
    return {"bthd": y, "bhtd": y.swapaxes(1, 2), "btf": y.reshape(*y.shape[:2], -1)}[layouts["y"]]


def step(config, w, x, state):
    def part(prefix, gate, x):
        kernel, geometry = w[f"{prefix}kernel_{gate}"], config.get(f"{prefix}convolution")
        return (convolve(geometry, kernel, x) if geometry else x @ kernel) + w.get(
            f"{prefix}bias_{gate}", 0
        )

    def total(gate, c=0):
        return part("", gate, x) + part("recurrent_", gate, h) + w.get(f"peephole_{gate}", 0) * c

    act, gated = named(config["activation"]), named(config.get("gate_activation"))
    zeros = jnp.zeros_like(part("", {"lstm": "i", "gru": "r", "simple": "h"}[config["cell"]], x))
    assert zeros.shape[-1] == config["units"]
    h, c = (
        state.get("h", zeros @ w["projection"] if "projection" in w else zeros),
        state.get("c", zeros),
    )
    if config["cell"] == "simple":
        return {"h": h}, {"h": act(total("h"))}
    if config["cell"] == "gru":
        r, z = gated(total("r")), gated(total("z"))
        recurrent = (
            r * part("recurrent_", "n", h)
            if config["reset_after"]
            else part("recurrent_", "n", r * h)
        )
        z = z if config["update_keeps"] else 1 - z
        return {"h": h}, {"h": z * h + (1 - z) * act(part("", "n", x) + recurrent)}
    new = gated(total("f", c) + config["forget_bias"]) * c + gated(total("i", c)) * act(total("g"))
    new = jnp.clip(new, -config.get("cell_clip", np.inf), config.get("cell_clip", np.inf))
    y = gated(total("o", new)) * act(new)
    return {"h": h, "c": c}, {"h": y @ w["projection"] if "projection" in w else y, "c": new}


def rnn(config, w, x=None, mask=None, **inputs):
    def in_order(x):
        x = x if config["time_major"] else x.swapaxes(0, 1)
        return x[::-1] if config["reverse"] else x

    xs = [inputs.pop(f"x{t}") for t in range(config["steps"])] if config["steps"] else in_order(x)
    state, ys, cs = inputs, [], []
    for t, x in enumerate(xs):
        old, state = step(config, w, x, state)
        y = state["h"]
        if mask is not None:
            is_on = in_order(mask)[t].reshape(-1, *[1] * (y.ndim - 1))
            state = {role: jnp.where(is_on, state[role], old[role]) for role in state}
            y = jnp.where(is_on, y, ys[-1] if ys and config["masking"] == "repeat" else 0)
        ys.append(y)
        cs.append(state.get("c", y))
    axis = 0 if config.get("time_major") else 1
    each = {f"{k}{t}": x for k, xs in (("h", ys), ("c", cs)) for t, x in enumerate(xs)}
    return {"y": jnp.stack(ys, axis), "all_c": jnp.stack(cs, axis), "last": ys[-1], **state, **each}
