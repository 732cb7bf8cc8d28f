"""The ops of TensorFlow Text. They run on the host, and keep the quirks of its kernels."""
