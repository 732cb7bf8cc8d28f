"""The commands and their flags."""

from __future__ import annotations

import argparse
from typing import Any, NoReturn

from tf2jax import _limits
from tf2jax._cli import terminal
from tf2jax._version import __version__

PLATFORMS = ("cpu", "cuda", "rocm", "tpu")


class _Parser(argparse.ArgumentParser):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        kwargs["allow_abbrev"] = False
        super().__init__(*args, **kwargs)

    def error(self, message: str) -> NoReturn:
        terminal.complain(f"{message}. See `{self.prog} --help`.")
        raise SystemExit(terminal.COULD_NOT)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _platforms(text: str) -> list[str]:
    if not _names(text) or not set(_names(text)) <= set(PLATFORMS):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(PLATFORMS)}, not {text!r}")
    return _names(text)


def _seed(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) < 2**32):
        raise argparse.ArgumentTypeError(f"it must be an integer from 0 to 2**32 - 1, not {text!r}")
    return int(text)


def _limit(text: str) -> tuple[str, int | None]:
    name, _, value = text.partition("=")
    if name not in _limits.DEFAULTS:
        raise argparse.ArgumentTypeError(f"choose from {', '.join(_limits.DEFAULTS)}, not {name!r}")
    if value.lower() == "none":
        return name, None
    if not (value.isascii() and value.isdigit() and int(value)):
        raise argparse.ArgumentTypeError(f"{name} takes a positive integer or none, not {value!r}")
    return name, int(value)


def _command(commands: Any, name: str, module: str, summary: str, more: str = "") -> Any:
    command = commands.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", epilog=more
    )
    command.set_defaults(module=module)
    command.add_argument(
        "model",
        metavar="MODEL",
        help="a SavedModel folder; a .pb, .meta, .tflite, .keras, .h5 or model.json file; or an"
        " archive or URL of one",
    )
    choice = command.add_argument_group("what to load")
    choice.add_argument(
        "--signature",
        metavar="NAME",
        help="use this signature (default: serving_default, or the only one)",
    )
    choice.add_argument(
        "--function",
        metavar="PATH",
        help="use a saved tf.function, such as __call__, instead of a signature",
    )
    choice.add_argument(
        "--tags",
        type=_names,
        metavar="A,B",
        help="use the graph with these tags, if a SavedModel has several",
    )
    choice.add_argument(
        "--feed",
        action="append",
        metavar="TENSOR",
        help="make this tensor or layer an input, and drop what computes it (repeatable)",
    )
    choice.add_argument(
        "--fetch",
        action="append",
        metavar="TENSOR",
        help="return this tensor or layer instead of the usual outputs (repeatable)",
    )
    choice.add_argument(
        "--dequantize", action="store_true", help="turn a quantised TFLite model into a float32 one"
    )
    command.add_argument(
        "--limit",
        type=_limit,
        action="append",
        metavar="OPTION=N",
        help="change a safety limit, as in max_nodes=1000 or max_nodes=none (repeatable)",
    )
    command.add_argument(
        "--import",
        dest="imports",
        action="append",
        metavar="MODULE",
        help="first import a Python module that registers ops (repeatable)",
    )
    command.add_argument("--x64", action="store_true", help="turn on JAX's 64-bit mode")
    command.add_argument(
        "--verbose", action="store_true", help="show tracebacks and TensorFlow's own messages"
    )
    return command


def _add_inputs(command: Any) -> None:
    command.add_argument(
        "--inputs",
        action="append",
        metavar="[NAME=]FILE",
        help="read inputs from a .npy, .npz or .json file (repeatable; default: random inputs"
        " that fit the model)",
    )
    command.add_argument(
        "--seed", type=_seed, default=0, help="the seed for random inputs and ops (default: 0)"
    )


def _add_check(commands: Any) -> None:
    exits = "Exits with 0 for a match, 1 for a mismatch, and 2 if it could not check."
    check = _command(commands, "check", "check", "check that JAX gives TensorFlow's numbers", exits)
    _add_inputs(check)
    check.add_argument("--grad", action="store_true", help="compare gradients too")
    check.add_argument(
        "--nodes", action="store_true", help="compare or record every inner node too"
    )
    check.add_argument(
        "--mixed-precision",
        action="store_true",
        help="run matrix products and convolutions in bfloat16 on the JAX side",
    )
    check.add_argument(
        "--rtol", type=float, help="use this relative tolerance instead of measuring one"
    )
    check.add_argument(
        "--atol", type=float, help="use this absolute tolerance instead of measuring one"
    )
    source = check.add_mutually_exclusive_group()
    source.add_argument(
        "--record", metavar="FILE", help="store the inputs and TensorFlow's results, for --against"
    )
    source.add_argument(
        "--against", metavar="FILE", help="compare with a file from --record, without TensorFlow"
    )
    check.add_argument("--json", action="store_true", help="print the report as JSON")
    check.add_argument("--junit", metavar="FILE", help="write the report as JUnit XML")
    check.add_argument(
        "--html", metavar="FILE", help="write the report as a web page that plots each node's error"
    )


def _add_export(commands: Any) -> None:
    export = _command(commands, "export", "export", "write a model as files that JAX alone can run")
    export.add_argument("out", metavar="OUT", help="the folder to write")
    export.add_argument(
        "--platforms",
        type=_platforms,
        default=["cpu"],
        metavar="A,B",
        help=f"export for any of {', '.join(PLATFORMS)}; they need not be present (default: cpu)",
    )
    export.add_argument(
        "--shape",
        action="append",
        default=[],
        metavar="NAME=DIMS",
        help="fix or name an input's dimensions, as in tokens=batch,16 (repeatable)",
    )
    export.add_argument(
        "--constraint",
        action="append",
        default=[],
        metavar="RULE",
        help="state a fact about named dimensions, as in 'length >= 4' (repeatable)",
    )
    export.add_argument(
        "--grad",
        action="store_true",
        help="include the gradient, so that jax.grad works on the export",
    )
    export.add_argument(
        "--no-checks",
        action="store_true",
        help="leave out run-time checks, such as that an index is in range",
    )
    export.add_argument(
        "--assume-32-bit-inputs",
        action="store_true",
        help="promise that the values of 64-bit inputs fit in 32 bits",
    )
    export.add_argument("--force", action="store_true", help="replace an earlier export in OUT")


def _add_port(commands: Any) -> None:
    port = _command(commands, "port", "port", "write a model as Flax source code")
    port.add_argument("out", metavar="OUT", help="the folder to write")
    port.add_argument(
        "--inputs",
        action="append",
        metavar="[NAME=]FILE",
        help="read example inputs from a .npy, .npz or .json file, if random ones do not suit the"
        " model (repeatable)",
    )


def parser() -> argparse.ArgumentParser:
    root = _Parser(
        "tf2jax",
        description="Run TensorFlow models in JAX.",
        epilog="Start with `tf2jax demo` or `tf2jax inspect MODEL`. Each command has a --help.",
    )
    root.add_argument("--version", action="version", version=f"tf2jax {__version__}")
    root.set_defaults(verbose=False, x64=False, limit=None, imports=None)
    commands = root.add_subparsers(required=True, metavar="COMMAND")

    inspect = _command(
        commands, "inspect", "inspect", "show a model's inputs and outputs, and whether it converts"
    )
    inspect.add_argument(
        "--tensors", action="store_true", help="list the tensors that --feed and --fetch can name"
    )
    inspect.add_argument(
        "--layers", action="store_true", help="list the layers, with their params and shapes"
    )
    inspect.add_argument(
        "--graph", action="store_true", help="print the optimised graph that JAX runs"
    )
    inspect.add_argument("--json", action="store_true", help="print everything as JSON")

    run = _command(commands, "run", "run", "run a model in JAX")
    _add_inputs(run)
    run.add_argument(
        "--output",
        "-o",
        metavar="FILE",
        help="write the outputs to a .npz, .npy or .json file (default: print a summary)",
    )

    _add_check(commands)
    _add_export(commands)
    _add_port(commands)
    demo = commands.add_parser("demo", help="run and differentiate a small built-in model")
    demo.set_defaults(module="demo")
    return root


def load_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The flags that choose what to load, as keywords of `load`."""
    options = {name: getattr(arguments, name) for name in ("signature", "function", "tags")}
    options |= {"inputs": arguments.feed, "outputs": arguments.fetch}
    options["dequantize"] = arguments.dequantize or None
    return {name: value for name, value in options.items() if value is not None}
