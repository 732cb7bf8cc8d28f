"""The model as TensorFlow itself runs it. Importing these modules imports TensorFlow."""

from tf2jax._optional import require

require("tensorflow", "Comparing with TensorFlow")
