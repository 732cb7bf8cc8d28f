"""Checking that a model gives TensorFlow's numbers in JAX, and finding the node at fault if not."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import sys
import unittest
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from absl.testing import parameterized

from tf2jax._api import structure
from tf2jax._check import devices, entry
from tf2jax._check.calls import named_leaves
from tf2jax._check.report import NodeResult, Report, TensorResult
from tf2jax._check.settings import Settings
from tf2jax.errors import Tf2JaxError

__all__ = [
    "MismatchError",
    "NodeResult",
    "Report",
    "TensorResult",
    "TestCase",
    "assert_equivalent",
    "compare",
    "same_arithmetic",
]


class MismatchError(Tf2JaxError, AssertionError):
    """A comparison did not pass. Its `report` says why."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def compare(
    model: Any,
    /,
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    grad: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    params: Mapping[str, Any] | None = None,
    jax_fn: Callable[..., Any] | None = None,
    original: Callable[..., Any] | None = None,
    record: str | os.PathLike[str] | None = None,
    against: str | os.PathLike[str] | None = None,
    nodes: bool = False,
    jit: bool = True,
    seed: int = 0,
    **options: Any,
) -> Report:
    """Run a model in TensorFlow and in JAX, and compare outputs, shapes, dtypes and state.

    Args:
        model: A path that `load` takes, or a live object that `convert` takes.
        *args: The model's inputs. Without any, seeded ones are made from its signature, or from
            the `tf.TensorSpec`s that are given in their place.
        kwargs: The model's keyword inputs, such as `{"training": True}`.
        grad: Also compare the gradients for floating-point inputs and trainable params. The
            check then passes only if at least one of them could be compared.
        rtol: With `atol`, replaces the default tolerance by `atol + rtol * abs(expected)`.
            Alone, it also allows `rtol` times the tensor's median size.
        atol: See `rtol`.
        params: Params for the JAX side, in place of the model's own. TensorFlow keeps its own.
        jax_fn: A JAX function of the same inputs, to check in place of the converted model.
        original: The JAX function that the model was exported from. It is the reference where
            TensorFlow cannot run the model here.
        record: Also write the inputs and TensorFlow's results to this file.
        against: Take the inputs and TensorFlow's results from this recording.
        nodes: Compare every node too, even if all outputs match; and record the inner tensors.
        jit: Run the JAX side under `jit` where it can be.
        seed: For the inputs that are made.
        **options: What else `load` takes, such as `signature` or `mixed_precision`.
    """
    settings = Settings(
        grad, rtol, atol, params, jax_fn, original, record, against, nodes, jit, seed
    )
    return entry.run(model, args, kwargs or {}, options, settings)


def _enforce(report: Report) -> Report:
    __tracebackhide__ = True
    if report.status == "skipped":
        raise unittest.SkipTest(" ".join(report.notes))
    if not report.passed:
        raise MismatchError(report)
    for tensor in report.tensors:
        if tensor.kind == "output" and tensor.status == "not comparable":
            warnings.warn(str(tensor), stacklevel=3)
    return report


def assert_equivalent(model: Any, /, *args: Any, **options: Any) -> Report:
    """Like `compare`, but raise `MismatchError`, an `AssertionError`, unless it passes.

    It raises `unittest.SkipTest` where this machine cannot run the reference, and warns of each
    output that could not be compared.
    """
    __tracebackhide__ = True
    return _enforce(compare(model, *args, **options))


@contextlib.contextmanager
def same_arithmetic() -> Iterator[None]:
    """Make JAX and TensorFlow comparable on any device, for a test's own computations.

    JAX multiplies matrices in full float32. TensorFlow, if it is imported, has TensorFloat-32
    off and runs on the device that matches JAX's, or on its CPU if it has no such device.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(devices.same_arithmetic())
        if "tensorflow" in sys.modules:
            from tf2jax._check.tensorflow import setup

            platform = devices.choose_platform(jax.default_backend(), setup.available_platforms())
            stack.enter_context(setup.on(platform or "CPU"))
        yield


class TestCase(parameterized.TestCase):
    """An absl test case, with parameters, whose tests run under `same_arithmetic`."""

    def setUp(self) -> None:
        super().setUp()
        self.enterContext(same_arithmetic())

    def assertEquivalent(self, model: Any, /, *args: Any, **options: Any) -> Report:
        """See `assert_equivalent`."""
        return _enforce(compare(model, *args, **options))

    def assertAllClose(self, a: Any, b: Any, *, rtol: float = 1e-5, atol: float = 1e-5) -> None:
        """Two nests of arrays have the same keys and shapes, close values and NaNs in place."""
        self.assertEqual(list(named_leaves(a)), list(named_leaves(b)))
        for (name, x), y in zip(named_leaves(a).items(), structure.leaves(b), strict=True):
            self.assertEqual(np.shape(x), np.shape(y), name)
            np.testing.assert_allclose(_as_numbers(x), _as_numbers(y), rtol, atol, err_msg=name)


def _as_numbers(x: Any) -> np.ndarray:
    array = np.asarray(x)
    return array.astype(np.float32) if array.dtype.kind in "Vb" else array


if importlib.util.find_spec("pytest") is not None:
    import pytest

    @pytest.fixture
    def equivalent(request: pytest.FixtureRequest) -> Iterator[Callable[..., Report]]:
        """`assert_equivalent`, in a test that runs under `same_arithmetic`.

        Each report goes into the test's properties, which `--junitxml` writes.
        """

        @functools.wraps(assert_equivalent)
        def check(model: Any, /, *args: Any, **options: Any) -> Report:
            __tracebackhide__ = True
            report = compare(model, *args, **options)
            request.node.user_properties.append(("tf2jax", str(report)))
            return _enforce(report)

        with same_arithmetic():
            yield check
