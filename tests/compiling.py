"""Cheaper compilation, for runs in which compiling is most of the cost."""

import os
from unittest import mock

import jax


def compile_cheaply():
    """Call this before JAX first computes. Results then differ from the usual ones by rounding."""
    # The variable is for child processes.
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "true"
    jax.config.update("jax_disable_most_optimizations", True)
    flags = [os.environ.get("XLA_FLAGS", ""), "--xla_cpu_parallel_codegen_split_count=1"]
    if jax.__version_info__ < (0, 11):
        flags.append("--xla_cpu_use_fusion_emitters=false")
    # JAX reads the flags once. TensorFlow's own XLA would abort on one that it does not know.
    with mock.patch.dict(os.environ, XLA_FLAGS=" ".join(flags)):
        jax.numpy.zeros(2).block_until_ready()
