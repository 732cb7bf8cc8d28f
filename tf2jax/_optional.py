"""Importing an optional package, with an error that says why it cannot be had."""

from __future__ import annotations

import importlib
from typing import Any

from tf2jax.errors import MissingDependencyError

_EXTRA = "pip install '.[{}]' in a clone of tf2jax"
_HOST = "pip install {}. The extra [host] of tf2jax has all such packages"
# Each package's name, and how to get a version that works. TensorFlow and Flax need the bounds
# that their extras put on NumPy and JAX.
_PACKAGES = {
    "PIL": ("Pillow", _HOST.format("pillow")),
    "brotli": ("Brotli", "pip install 'brotli>=1.2'"),
    "farmhash": ("FarmHash", _HOST.format("pyfarmhash")),
    "flax": ("Flax", _EXTRA.format("train")),
    "fsspec": ("fsspec", "pip install fsspec"),
    "h5py": ("h5py", _EXTRA.format("keras")),
    "keras": ("Keras", _EXTRA.format("keras")),
    "re2": ("RE2", _HOST.format("google-re2")),
    "ruff": ("Ruff", _EXTRA.format("train")),
    "safetensors": ("safetensors", _EXTRA.format("train")),
    "sentencepiece": ("SentencePiece", _EXTRA.format("text")),
    "simplejpeg": ("simplejpeg", _HOST.format("simplejpeg")),
    "siphash24": ("SipHash", _HOST.format("siphash24")),
    "tensorflow": ("TensorFlow", _EXTRA.format("tensorflow")),
    "tf_keras": ("tf-keras", _EXTRA.format("keras")),
    "treelite": ("Treelite", "pip install 'treelite>=4.8'"),
    "unicodedata2": ("unicodedata2", _EXTRA.format("text")),
}


def require(module: str, purpose: str, otherwise: str = "") -> Any:
    """The module that `purpose` needs. `otherwise` is a sentence on how to do without it."""
    try:
        return importlib.import_module(module)
    except Exception as error:  # Beside a wrong NumPy or JAX, a package may raise anything.
        package = module.partition(".")[0]
        name, remedy = _PACKAGES[package]
        if isinstance(error, ModuleNotFoundError) and error.name == package:
            problem = f"{name}: {remedy}"
        else:
            problem = (
                f"{name}, which is installed but cannot be imported ({type(error).__name__}:"
                f" {error}). For versions that work together, {remedy}"
            )
        raise MissingDependencyError(f"{purpose} needs {problem}. {otherwise}".rstrip()) from error
