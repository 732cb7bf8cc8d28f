"""Recording what `fn` gives, and running the written source against that in a fresh process."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import string
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tf2jax._api.padded_outputs import Padded, trim
from tf2jax._check import tolerance
from tf2jax._check.calls import cotangent
from tf2jax._port.cores import Core
from tf2jax._port.module import Module, template
from tf2jax._port.syntax import text, unique
from tf2jax.errors import PortError, Tf2JaxError

_PATTERN = cotangent(np.empty(1009), 0)
_EPSILON = float(np.finfo(np.float32).eps)
_GRADIENT_TOLERANCE = 1e-2
# To leave a kink, the inputs move as if rounded to this precision, at most so many times.
_STEP, _MOST_STEPS = 1e-4, 6


@dataclasses.dataclass(frozen=True)
class Case:
    inputs: Sequence[np.ndarray]
    outputs: Sequence[np.ndarray]
    written: Mapping[str, Any]
    # By the position of an output.
    cotangents: Mapping[int, np.ndarray] = dataclasses.field(default_factory=dict)
    param_gradients: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    input_gradients: Mapping[int, Any] = dataclasses.field(default_factory=dict)
    why_no_gradients: str = ""


def _is_float(x: Any) -> bool:
    return jnp.issubdtype(x.dtype, jnp.floating)


def values(core: Core, inputs: Sequence[np.ndarray]) -> Case:
    outputs, written = core.run(core.params, inputs)
    return Case(inputs, list(map(np.asarray, trim(outputs))), written)


def _nudged(arrays: Mapping[Any, Any], share: float = _EPSILON, seed: int = 0) -> dict[Any, Any]:
    """The small ones are enough, as every layer has some."""
    return {
        key: x if x.size > 1 << 20 else tolerance.nudged(np.asarray(x), share, seed, salt)
        for salt, (key, x) in enumerate(arrays.items())
    }


def _noise(gradients: Any, others: Any) -> float:
    """The largest change of a gradient, as a share of its norm."""
    pairs = zip(jax.tree.leaves(gradients), jax.tree.leaves(others), strict=True)
    wide = ([np.asarray(x, np.float32) for x in pair] for pair in pairs)
    sizes = np.array([(np.linalg.norm(a), np.linalg.norm(a - b)) for a, b in wide]).reshape(-1, 2)
    norms, changes = sizes[np.isfinite(sizes).all(1)].T
    return float((changes / np.maximum(norms, 1e-3 * norms.max(initial=1e-9))).max(initial=0))


def with_gradients(core: Core, inputs: Sequence[np.ndarray]) -> Case:
    """Or only the values, if the model has no gradient.

    At a kink, as of a ReLU, the last digits decide the model's own gradient, so it proves nothing.
    The case is then at inputs nearby.
    """
    floats = {key: x for key, x in core.params.items() if _is_float(x)}
    moving = {position: x for position, x in enumerate(inputs) if _is_float(x)}
    weights: dict[int, np.ndarray] = {}

    def loss(floats: Any, moving: Any) -> Any:
        given = [moving.get(position, x) for position, x in enumerate(inputs)]
        outputs, written = core.run({**core.params, **floats}, given)
        for position, y in enumerate(outputs):
            if not isinstance(y, Padded) and _is_float(y):
                weights[position] = cotangent(np.empty(y.shape, np.float32), position)
        return sum((jnp.sum(outputs[i] * x) for i, x in weights.items()), 0.0), (outputs, written)

    differentiate = jax.jit(jax.grad(loss, (0, 1), has_aux=True))

    def at(moved: Mapping[int, Any]) -> tuple[float, Case]:
        gradients, (outputs, written) = differentiate(floats, moved)
        outputs, gradients = list(map(np.asarray, trim(outputs))), jax.device_get(gradients)
        noise = _noise(gradients, differentiate(_nudged(floats), _nudged(moved, seed=2))[0])
        given = [moved.get(position, x) for position, x in enumerate(inputs)]
        return noise, Case(given, outputs, written, weights, *gradients)

    try:
        least, case = at(moving)
    except (Tf2JaxError, ValueError, NotImplementedError, jax.errors.JaxRuntimeError) as error:
        reason = str(error).split("\n")[0]
        return dataclasses.replace(values(core, inputs), why_no_gradients=reason)
    for seed in range(1, 1 + _MOST_STEPS):
        if least < _GRADIENT_TOLERANCE / 3 or not moving:
            break
        with contextlib.suppress(jax.errors.JaxRuntimeError):  # The model refuses these inputs.
            other = at(_nudged(moving, _STEP, seed))
            least, case = min((least, case), other, key=lambda pair: pair[0])
    return case


def _storable(x: Any, is_x64: bool) -> np.ndarray:
    """NumPy's files know no bfloat16."""
    array = np.asarray(x)
    if array.dtype.kind == "V" or array.dtype == np.float16:
        return array.astype(np.float32 if _is_float(array) else np.int32)
    return array if is_x64 or array.dtype != np.float64 else array.astype(np.float32)


def _summaries(prefix: str, gradients: Mapping[str, Any]) -> Iterator[tuple[str, np.ndarray]]:
    for name, gradient in gradients.items():
        flat = np.asarray(gradient, np.float64).ravel()
        summary = np.array([np.linalg.norm(flat), flat @ np.resize(_PATTERN, flat.size)])
        if np.isfinite(summary).all():
            yield f"{prefix}/{name}", summary


def _is_param(key: str, template: str, kind: str) -> bool:
    if kind == "batch_norm":
        return not key.endswith((".mean", ".var"))
    return not template.startswith("nnx.Variable")


def recording(core: Core, module: Module, cases: Sequence[Case]) -> dict[str, np.ndarray]:
    data = {"pattern": _PATTERN}
    for number, case in enumerate(cases):
        groups: dict[str, Any] = {
            "input": zip(core.arguments, case.inputs, strict=True),
            "output": enumerate(case.outputs),
            "cotangent": case.cotangents.items(),
            "state": ((module.state[k], x) for k, x in case.written.items() if k in module.state),
        }
        for kind, items in groups.items():
            data |= {f"{number}/{kind}/{key}": _storable(x, module.is_x64) for key, x in items}
        if not case.cotangents:
            continue
        for key, (part, entry) in module.entries.items():
            known = all(x.key in case.param_gradients for x in entry.weights)
            if entry.gradient and known and _is_param(key, part.template, part.kind):
                data.update(
                    _summaries(f"{number}/gradient", {key: entry.gradient(case.param_gradients)})
                )
        by_name = {core.arguments[i]: x for i, x in case.input_gradients.items()}
        data.update(_summaries(f"{number}/input gradient", by_name))
    return data


def tolerances(module: Module) -> tuple[float, float]:
    """Rounding may flip a ReLU or a maximum, which moves a gradient far more than a value."""
    return (2e-2, 1e-1) if module.has_16_bits else (1e-4, _GRADIENT_TOLERANCE)


def test_source(core: Core, module: Module, limits: tuple[float, float]) -> str:
    return string.Template(template("test_model")).substitute(
        outputs=text(list(core.outputs)),
        tolerances="{}, {}".format(*limits),
        rng=f", {unique('rng', core.arguments)}=jax.random.key(0)" * module.takes_rng,
        jit="" if module.trims else "jax.jit",
    )


def _worst(errors: Sequence[Mapping[str, float]]) -> tuple[float, str] | None:
    pairs = ((np.inf if np.isnan(x) else x, name) for each in errors for name, x in each.items())
    return max(pairs, default=None)


class GradientMismatchError(PortError):
    """The values match."""


def run(folder: Path, limits: tuple[float, float]) -> tuple[float, float | None]:
    """The largest error of a value, and of a gradient."""
    script = "test_stages.py" if (folder / "stages.py").exists() else "test_model.py"
    done = subprocess.run(
        [sys.executable, "-B", script, "--errors"],
        cwd=folder,
        env={**os.environ, "JAX_ENABLE_X64": "0", "PYTHONSAFEPATH": ""},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode:
        end = "\n".join(done.stderr.strip().split("\n")[-12:])
        raise PortError(f"The ported source does not run, so nothing was written.\n{end}")
    found = list(map(_worst, zip(*json.loads(done.stdout.splitlines()[-1]), strict=True)))
    kinds = PortError, GradientMismatchError
    for worst, limit, kind in zip(found, limits, kinds, strict=True):
        if worst and worst[0] > limit:
            raise kind(
                f"The ported source differs from the model, so nothing was written. The error in"
                f" {worst[1]!r} is {worst[0]:.2g}, and {limit:g} is allowed."
            )
    return found[0][0] if found[0] else 0.0, found[1][0] if found[1] else None
