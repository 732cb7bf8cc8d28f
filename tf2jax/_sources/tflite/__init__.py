"""Translating a TFLite model to a graph of TensorFlow's ops."""
