"""Decoding sound."""

from __future__ import annotations

import io
import wave
from typing import Any

import numpy as np

from tf2jax._eval.registry import Static, host_op
from tf2jax._ops.arrays.arguments import expect
from tf2jax._ops.strings.common import scalar
from tf2jax.errors import InvalidArgumentError


@host_op("DecodeWav")
def decode_wav(contents: Static, *, desired_channels: int, desired_samples: int) -> list[Any]:
    try:
        with wave.open(io.BytesIO(scalar(contents, "contents"))) as file:
            form, data = file.getparams(), file.readframes(file.getnframes())
    except (EOFError, RuntimeError, wave.Error) as error:
        raise InvalidArgumentError(f"The bytes are not a PCM WAV file: {error}") from None
    expect(form.sampwidth == 2, f"The samples must have 16 bits, not {8 * form.sampwidth}.")
    expect(len(data) == 2 * form.nframes * form.nchannels, "The WAV file is truncated.")
    samples = np.frombuffer(data, "<i2").reshape(-1, form.nchannels) / np.float32(2**15)
    count = form.nframes if desired_samples == -1 else desired_samples
    channels = np.arange(form.nchannels if desired_channels == -1 else desired_channels)
    samples = np.pad(samples[:count], [(0, max(count - form.nframes, 0)), (0, 0)])
    # Channels that the file lacks repeat its last one.
    return [samples.take(channels, 1, mode="clip"), np.int32(form.framerate)]
