"""Decoding images. As in TensorFlow, the bytes decide the format, whatever the op is called."""

from __future__ import annotations

import functools
import io
from typing import Any

import numpy as np

from tf2jax._eval.registry import Static, host_op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.strings.common import library, scalar
from tf2jax.errors import InvalidArgumentError, Tf2JaxError, UnsupportedError

_FORMATS = {b"\xff\xd8\xff": "JPEG", b"\x89PNG\r\n\x1a\n": "PNG", b"GIF8": "GIF", b"BM": "BMP"}
_PNG_DEPTH, _PNG_COLOURS, _BMP_DEPTH = 24, 25, 28
_START_OF_SCAN = 0xDA
# libpng's weights for red, green and blue, out of 2**15.
_GRAY_WEIGHTS = (9797, 19234, 3737)
_UINT8, _UINT16 = np.dtype(np.uint8), np.dtype(np.uint16)
_LIMITS = (
    "Refused: a CMYK or truncated JPEG; a ratio for one of a few pixels; a 16-bit colour PNG as"
    " uint16; making a PNG with a gamma gray; a GIF whose first frame is transparent or whose"
    " frames are disposed of."
)
_decoder = functools.partial(host_op, frees_gil=True, limits=_LIMITS)


def _has_its_end(data: bytes) -> bool:
    """A thumbnail before the first scan has an end of its own, and anything may follow the end."""
    position = 2
    while 0 <= (position := data.find(b"\xff", position)) < len(data) - 1:
        marker = data[position + 1]
        if marker == _START_OF_SCAN:
            return data.rfind(b"\xff\xd9") >= position
        length = int.from_bytes(data[position + 2 : position + 4], "big")
        position += 2 + length if 0xC0 <= marker < 0xFF and not 0xD0 <= marker <= 0xD9 else 1
    return False


def _jpeg(data: bytes, channels: int, ratio: int, is_fast: bool, is_smooth: bool) -> np.ndarray:
    expect(channels in (0, 1, 3), f"A JPEG cannot be decoded to {channels} channels.")
    codec = library("simplejpeg")
    height, width, colours, _ = codec.decode_jpeg_header(data, strict=False)
    if colours in ("CMYK", "YCCK"):
        raise UnsupportedError("A CMYK JPEG is not supported.")
    expect(_has_its_end(data), "The JPEG is truncated.")
    is_gray = channels == 1 or (channels == 0 and colours == "Gray")
    shape = (-(-height // ratio), -(-width // ratio))
    # The decoder is told a size, from which it must be able to tell the scale.
    scaled = ((-(-height * n // 8), -(-width * n // 8)) for n in range(1, 9))
    if ratio > 1 and list(scaled).count(shape) > 1:
        raise UnsupportedError(f"A JPEG of {height}x{width} is too small for the ratio {ratio}.")
    smallest = {"min_height": shape[0], "min_width": shape[1]} if ratio > 1 else {}
    image: np.ndarray = codec.decode_jpeg(
        data, "GRAY" if is_gray else "RGB", is_fast, not is_smooth, strict=False, **smallest
    )
    return image


def _opened(data: bytes, kind: str) -> Any:
    return library("PIL.Image").open(io.BytesIO(data), formats=[kind])


def _png(data: bytes, channels: int, dtype: np.dtype) -> np.ndarray:
    image = _opened(data, "PNG")
    is_deep, is_colour = data[_PNG_DEPTH] == 16, bool(data[_PNG_COLOURS] & 2)
    has_alpha = bool(data[_PNG_COLOURS] & 4) or (image.mode == "P" and "transparency" in image.info)
    channels = channels or (3 if is_colour else 1) + has_alpha
    if image.mode == "I;16":
        gray = np.asarray(image)[..., None]
        alpha = np.where(gray == image.info.get("transparency", -1), 0, 65535)
        pixels = np.concatenate([gray, gray, gray, alpha], -1) >> (8 if dtype == _UINT8 else 0)
    elif is_deep and (dtype != _UINT8 or (is_colour and channels < 3)):
        raise UnsupportedError("A 16-bit PNG of several channels can only be decoded to uint8.")
    else:
        pixels = np.asarray(image.convert("RGBA")).astype(np.int32)
    if data[_PNG_DEPTH] < 8 and "transparency" not in image.info:
        # TensorFlow adds an alpha that is opaque only at the file's own depth.
        pixels[..., 3] = 2 ** data[_PNG_DEPTH] - 1
    if is_colour and channels < 3:
        if {"gamma", "srgb", "chromaticity"} & image.info.keys():
            raise UnsupportedError("A colour PNG with a gamma cannot be decoded to gray.")
        pixels[..., 0] = pixels[..., :3] @ _GRAY_WEIGHTS >> 15
    pixels = pixels[..., {1: [0], 2: [0, 3], 3: [0, 1, 2], 4: [0, 1, 2, 3]}[channels]]
    return (pixels * 257 if dtype == _UINT16 and not is_deep else pixels).astype(dtype)


def _gif(data: bytes, channels: int, is_animated: bool) -> np.ndarray:
    expect(channels in (0, 3), f"A GIF cannot be decoded to {channels} channels.")
    image, frames = _opened(data, "GIF"), []
    for index in range(image.n_frames if is_animated else 1):
        image.seek(index)
        frames.append(np.asarray(image.convert("RGBA")))
        is_disposed = image.disposal_method > 1 and index < image.n_frames - 1 and is_animated
        if is_disposed or not frames[0][..., 3].all():
            raise UnsupportedError(
                "TensorFlow draws such a GIF in its own way; it is not supported."
            )
    return np.stack(frames)[..., :3]


def _bmp(data: bytes, channels: int) -> np.ndarray:
    """TensorFlow takes the stored bytes as they are, without a palette."""
    start, width, height = (
        int.from_bytes(data[i : i + 4], "little", signed=True) for i in (10, 18, 22)
    )
    own = int.from_bytes(data[_BMP_DEPTH : _BMP_DEPTH + 2], "little") // 8
    expect(own in (1, 3, 4) and width > 0 and height != 0 and start >= 0, "The BMP is not valid.")
    row = (own * width + 3) // 4 * 4
    expect(
        0 <= start + row * abs(height) - len(data) < 4, "The BMP's size does not fit its header."
    )
    rows = np.frombuffer(data[start:].ljust(row * abs(height), b"\0"), np.uint8).reshape(-1, row)
    pixels = rows[:: -1 if height > 0 else 1, : own * width].reshape(-1, width, own)
    opaque = np.full_like(pixels[..., :1], 255)
    pixels = np.concatenate([pixels, opaque], -1)[..., [0, 0, 0, 1] if own == 1 else [2, 1, 0, 3]]
    if channels == 1 and own > 1:
        raise UnsupportedError("A colour BMP cannot be decoded to gray.")
    return pixels[..., : channels or own]


def _decoded(
    contents: np.ndarray, op: str, channels: int = 0, dtype: np.dtype = _UINT8, *,
    is_animated: bool = True, jpeg: tuple[int, bool, bool] = (1, True, True),
) -> np.ndarray:  # fmt: skip
    data = scalar(contents, "contents")
    kind = next((kind for magic, kind in _FORMATS.items() if data.startswith(magic)), None)
    expect(kind is not None, f"The bytes {data[:12]!r}... are not a JPEG, PNG, GIF or BMP.")
    expect(channels in (0, 1, 3, 4), f"channels must be 0, 1, 3 or 4, not {channels}.")
    expect(op == "any" or (op == "BMP") == (kind == "BMP"), f"The image is a {kind}, not a {op}.")
    try:
        if kind == "PNG":
            image = _png(data, channels, _UINT8 if dtype == _UINT8 else _UINT16)
        elif kind == "GIF":
            image = _gif(data, channels, is_animated)
        else:
            image = _jpeg(data, channels, *jpeg) if kind == "JPEG" else _bmp(data, channels)
    except Tf2JaxError:
        raise
    except Exception as error:
        raise InvalidArgumentError(f"The {kind} image is damaged: {error}") from None
    if kind == "GIF" and (op in ("JPEG", "PNG") or not is_animated):
        expect(len(image) == 1, "The GIF has several frames, and this op returns one.")
        image = image[0]
    elif op == "GIF" and kind != "GIF":
        image = image[None]
    if dtype.kind == "f":
        return image.astype(dtype) * (dtype.type(1) / dtype.type(np.iinfo(image.dtype).max))
    return image if image.dtype == dtype else image.astype(dtype) << 8


@_decoder("DecodeJpeg", ignore=["try_recover_truncated", "acceptable_fraction"])
def decode_jpeg(
    contents: Static, *, channels: int, ratio: int, fancy_upscaling: bool, dct_method: str
) -> np.ndarray:
    expect(ratio in (1, 2, 4, 8), f"ratio must be 1, 2, 4 or 8, not {ratio}.")
    expect(dct_method in ("", "INTEGER_FAST", "INTEGER_ACCURATE"), f"{dct_method!r} is no method.")
    options = (ratio, dct_method != "INTEGER_ACCURATE", fancy_upscaling)
    return _decoded(contents, "JPEG", channels, jpeg=options)


@host_op("ExtractJpegShape")
def jpeg_shape(contents: Static) -> np.ndarray:
    height, width, colours, _ = library("simplejpeg").decode_jpeg_header(
        scalar(contents, "contents")
    )
    return np.array([height, width, {"Gray": 1, "CMYK": 4, "YCCK": 4}.get(colours, 3)])


@_decoder("DecodePng")
def decode_png(contents: Static, *, channels: int, dtype: np.dtype) -> np.ndarray:
    return _decoded(contents, "PNG", channels, dtype)


@_decoder("DecodeGif")
def decode_gif(contents: Static) -> np.ndarray:
    return _decoded(contents, "GIF", 3)


@host_op("DecodeBmp", limits="A colour image is not made gray.")
def decode_bmp(contents: Static, *, channels: int) -> np.ndarray:
    return _decoded(contents, "BMP", channels)


@_decoder("DecodeImage")
def decode_image(
    contents: Static, *, channels: int, dtype: np.dtype, expand_animations: bool
) -> Any:
    return _decoded(contents, "any", channels, dtype, is_animated=expand_animations)
