"""Color spaces, and adjustments of contrast, hue and saturation."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import lax

from tf2jax._eval.registry import Array, op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.math.common import widened
from tf2jax._ops.nn.arithmetic import rounded
from tf2jax._ops.nn.common import check_rank


def _channels(images: Array, least_rank: int) -> tuple[Array, ...]:
    expect(
        images.ndim >= least_rank and images.shape[-1] == 3,
        f"Images need 3 channels and rank {least_rank} or more, not shape {images.shape}.",
    )
    return jnp.unstack(widened(images), axis=-1)


def _extremes(red: Array, green: Array, blue: Array) -> tuple[Array, Array]:
    """The least and the greatest channel. Of equals, the gradient goes to blue and to red."""
    low, high = jnp.where(red < green, red, green), jnp.where(green > red, green, red)
    return jnp.where(low < blue, low, blue), jnp.where(blue > high, blue, high)


def _ratio(part: Array, whole: Array) -> Array:
    return jnp.where(whole > 0, part / jnp.where(whole > 0, whole, 1), 0)


def _sextant(red: Array, green: Array, blue: Array) -> Array:
    """The hue, from 0 to 6."""
    low, high = _extremes(red, green, blue)
    offset = jnp.where(red == high, green - blue, jnp.where(green == high, blue - red, red - green))
    hue = _ratio(offset, high - low) + jnp.where(red == high, 0, jnp.where(green == high, 2, 4))
    return jnp.where(hue < 0, hue + 6, hue)


def _pure_color(sextant: Array) -> Array:
    ramps = [abs(sextant - 3) - 1, 2 - abs(sextant - 2), 2 - abs(sextant - 4)]
    return jnp.clip(jnp.stack(ramps, -1), 0, 1)


def _frozen_unless(condition: Array, x: Array) -> Array:
    return jnp.where(condition, x, lax.stop_gradient(x))


@op("RGBToHSV")
def rgb_to_hsv(images: Array) -> Array:
    channels = _channels(images, 1)
    low, high = _extremes(*channels)
    # TensorFlow's gradient leaves out the channels that are not positive.
    hue = _frozen_unless(high > 0, _sextant(*channels) / 6)
    return jnp.stack([hue, _ratio(high - _frozen_unless(low > 0, low), high), high], -1)


@op("HSVToRGB")
def hsv_to_rgb(images: Array) -> Array:
    # TensorFlow declares that no gradient flows through this op.
    hue, saturation, value = _channels(lax.stop_gradient(images), 1)
    saturation = saturation[..., None]
    return (1 - saturation + saturation * _pure_color(hue * 6)) * value[..., None]


@op("AdjustHue")
def adjust_hue(images: Array, delta: Array) -> Array:
    check_rank(delta, 0, "delta")
    channels = _channels(images, 3)
    low, high = (extreme[..., None] for extreme in _extremes(*channels))
    return low + (high - low) * _pure_color((_sextant(*channels) + rounded(delta * 6)) % 6)


@op("AdjustSaturation")
def adjust_saturation(images: Array, scale: Array) -> Array:
    check_rank(scale, 0, "scale")
    low, high = (extreme[..., None] for extreme in _extremes(*_channels(images, 3)))
    chroma = jnp.clip(_ratio(high - low, high) * scale, 0, 1) * high
    return high - chroma * _ratio(high - widened(images), high - low)


@op("AdjustContrastv2")
def adjust_contrast(images: Array, factor: Array) -> Array:
    expect(images.ndim >= 3, f"Images need rank 3 or more, not shape {images.shape}.")
    check_rank(factor, 0, "contrast_factor")
    images = widened(images)
    mean = images.mean((-3, -2), keepdims=True)
    return (images - mean) * factor + mean


@op("AdjustContrast")
def adjust_contrast_and_clip(images: Array, factor: Array, low: Array, high: Array) -> Array:
    check_rank(low, 0, "min_value")
    check_rank(high, 0, "max_value")
    return jnp.maximum(jnp.minimum(adjust_contrast(images.astype(np.float32), factor), high), low)
