"""Encoding images."""

from __future__ import annotations

import io
import struct
import zlib

import numpy as np

from tf2jax._eval.registry import Static, host_op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.strings.common import library, scalar, vector
from tf2jax.errors import UnsupportedError

_JPEG_CHANNELS = {"": (1, 3), "grayscale": (1,), "rgb": (3,)}
_DENSITY_UNITS = {"in": 1, "cm": 2}
# In a JFIF file: where the density starts, and where the header ends.
_DENSITY, _HEADER = 13, 20
_XMP = b"http://ns.adobe.com/xap/1.0/\0"
# By the number of channels.
_PNG_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_PNG_FILTER_UP = 2


@host_op("EncodeJpeg", fixed_shapes=True)
def encode_jpeg(
    image: Static, *, format: str = "", quality: int = 95, progressive: bool = False,
    optimize_size: bool = False, chroma_downsampling: bool = True, density_unit: str = "in",
    x_density: int = 300, y_density: int = 300, xmp_metadata: bytes = b"",
) -> bytes:  # fmt: skip
    fits = image.ndim == 3 and image.size and image.shape[2] in _JPEG_CHANNELS.get(format, ())
    expect(fits, f"An image of shape {image.shape} cannot be a {format} JPEG.")
    expect(0 <= quality <= 100, f"The quality must be from 0 to 100, not {quality}.")
    expect(density_unit in _DENSITY_UNITS, f"{density_unit!r} is no unit of density.")
    expect(len(_XMP + xmp_metadata) < 0xFFFE, "The XMP metadata is too long.")
    is_gray, file = image.shape[2] == 1, io.BytesIO()
    try:
        library("PIL.Image").fromarray(image[..., 0] if is_gray else image).save(
            file, "JPEG", quality=quality, progressive=progressive, optimize=optimize_size,
            subsampling="4:2:0" if chroma_downsampling and not is_gray else "4:4:4",
        )  # fmt: skip
    except OSError as error:
        raise UnsupportedError(f"Pillow cannot encode this JPEG: {error}") from None
    data, densities = file.getvalue(), (x_density & 0xFFFF, y_density & 0xFFFF)
    density = struct.pack(">BHH2x", _DENSITY_UNITS[density_unit], *densities)
    xmp = struct.pack(">HH", 0xFFE1, len(_XMP + xmp_metadata) + 2) + _XMP + xmp_metadata
    return data[:_DENSITY] + density + (xmp if xmp_metadata else b"") + data[_HEADER:]


@host_op("EncodeJpegVariableQuality", fixed_shapes=True)
def encode_jpeg_at(image: Static, quality: Static) -> bytes:
    return encode_jpeg(image, quality=scalar(quality, "quality"))


def _png_chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def _png(image: np.ndarray, compression: int) -> bytes:
    """Pillow cannot write 16 bits in several channels."""
    height, width, channels = image.shape
    header = struct.pack(">IIBB3x", width, height, 8 * image.itemsize, _PNG_COLOUR_TYPES[channels])
    rows = image.astype(image.dtype.newbyteorder(">"), "C").view(np.uint8).reshape(height, -1)
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.uint8(0)), 0, _PNG_FILTER_UP, 1)
    chunks = {
        b"IHDR": header,
        b"IDAT": zlib.compress(filtered.tobytes(), compression),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(_png_chunk, chunks, chunks.values()))


@host_op("EncodePng", fixed_shapes=True, limits="The pixels are TensorFlow's, but not the bytes.")
def encode_png(images: Static, *, compression: int) -> np.ndarray:
    fits = images.ndim >= 3 and images.size and images.shape[-1] in _PNG_COLOUR_TYPES
    expect(fits, f"Images of shape {images.shape} cannot be PNGs.")
    expect(-1 <= compression <= 9, f"compression must be from -1 to 9, not {compression}.")
    listed = images.reshape(-1, *images.shape[-3:])
    return vector(_png(image, compression) for image in listed).reshape(images.shape[:-3])
