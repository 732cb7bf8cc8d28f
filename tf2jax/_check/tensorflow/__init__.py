"""The model as TensorFlow itself runs it. Importing these modules imports TensorFlow."""

from tf2jax._optional import require

require(
    "tensorflow",
    "Checking a model",
    "Without it, a stored model can be checked against a recording, with against=.",
)
