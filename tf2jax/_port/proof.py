"""Recording what `fn` gives, and running the written source against that in a fresh process."""

from __future__ import annotations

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

from tf2jax import _config
from tf2jax._api.padded_outputs import Padded, trim
from tf2jax._check import tolerance
from tf2jax._check.calls import cotangent
from tf2jax._port.cores import Core
from tf2jax._port.double_precision import with_float64_params
from tf2jax._port.module import Module, template
from tf2jax._port.syntax import text, unique
from tf2jax.errors import PortError, Tf2JaxError

_PATTERN = cotangent(np.empty(1009), 0)
_EPSILON = float(np.finfo(np.float32).eps)
_GRADIENT_TOLERANCE = 1e-2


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
    # Whether the gradients were computed with float64 params.
    is_double: bool = False
    # The same case in float64, if rounding in float32 decides the gradients.
    twin: Case | None = None


def _is_float(x: Any) -> bool:
    return jnp.issubdtype(x.dtype, jnp.floating)


def values(core: Core, inputs: Sequence[np.ndarray]) -> Case:
    outputs, written = core.run(core.params, inputs)
    return Case(inputs, list(map(np.asarray, trim(outputs))), written)


def _nudged(arrays: Mapping[Any, Any], trial: int) -> dict[Any, Any]:
    """The small ones are enough, as every layer has some."""
    return {
        key: x if x.size > 1 << 20 else tolerance.nudged(np.asarray(x), _EPSILON, trial, salt)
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
    """Or only the values, if the model has no gradient."""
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
    try:
        gradients, (outputs, written) = differentiate(floats, moving)
        outputs, gradients = list(map(np.asarray, trim(outputs))), jax.device_get(gradients)
        # The two move opposite ways, so one of them flips any ReLU that is near its kink.
        nudges = ((_nudged(floats, way), _nudged(moving, 2 + way)) for way in (0, 1))
        noise = max(_noise(gradients, differentiate(*nudge)[0]) for nudge in nudges)
    except (Tf2JaxError, ValueError, NotImplementedError, jax.errors.JaxRuntimeError) as error:
        reason = str(error).split("\n")[0]
        return dataclasses.replace(values(core, inputs), why_no_gradients=reason)
    case = Case(inputs, outputs, written, weights, gradients[0], gradients[1])
    if noise < _GRADIENT_TOLERANCE / 3:
        return case
    try:
        with _config.overridden({"optimize": False}):
            gradient = jax.grad(lambda *args: loss(*args)[0], (0, 1))
            exact = jax.device_get(with_float64_params(gradient, floats, moving))
    except NotImplementedError:
        return case
    twin = Case(inputs, outputs, written, weights, exact[0], exact[1], is_double=True)
    return dataclasses.replace(case, twin=twin)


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
        if case.is_double:
            data[f"{number}/in float64"] = np.array(True)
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


class SourceError(PortError):
    """The source does not run."""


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
        raise SourceError(f"The ported source does not run, so nothing was written.\n{end}")
    found = list(map(_worst, zip(*json.loads(done.stdout.splitlines()[-1]), strict=True)))
    kinds = PortError, GradientMismatchError
    for worst, limit, kind in zip(found, limits, kinds, strict=True):
        if worst and worst[0] > limit:
            raise kind(
                f"The ported source differs from the model, so nothing was written. The error in"
                f" {worst[1]!r} is {worst[0]:.2g}, and {limit:g} is allowed."
            )
    return found[0][0] if found[0] else 0.0, found[1][0] if found[1] else None
