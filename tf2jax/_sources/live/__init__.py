"""Live TensorFlow functions."""
