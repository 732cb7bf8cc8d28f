"""Kernels for the stages on the host. Each returns None where only the op's rule will do."""
