"""The sizes at which tf2jax takes another path, read from its source."""

import importlib

# Numbers of elements, which tensors of any op are given.
OF_TENSORS = (
    "_api.arrays._MAX_FLAG_SIZE",
    "_eval.partial_eval.MAX_PARTIAL_SIZE",
    "_eval.numpy_primitives._MAX_GATHER_INDICES",
    "_eval.rule_calls._MAX_KEY_SIZE",
    "_values.tensors._LARGE_CONSTANT_SIZE",
    "_eval.partial_eval.MAX_HOST_SIZE",
)
# Each of these has a recipe that aims at it.
OF_RECIPES = (
    "_ops.image.taps._MOST_UNROLLED_TAPS",
    "_passes.optimizations.thin_products._FEW_ROWS",
    "_passes.optimizations.thin_products._MANY_WEIGHTS",
    "_ops.math.binning._FEW_EDGES",
    "_ops.nn.cpu_convolution._COLOURS",
    "_ops.nn.cpu_convolution._FEW_EXAMPLES",
    "_ops.nn.cpu_convolution._FEW_FILTERS",
    "_ops.nn.cpu_convolution._LARGE_INPUT",
    "_ops.nn.cpu_convolution._MANY_CHANNELS",
    "_ops.nn.cpu_convolution._MANY_CHANNELS_FOR_WINOGRAD",
    "_ops.nn.cpu_convolution._MAX_POSITIONS_FOR_PATCHES",
    "_ops.nn.cpu_convolution._MAX_TAPS",
    "_passes.optimizations.cpu_pooling._MAX_WIDTH",
    "_eval.control.compiled_loops._MAX_FOLLOWED_STEPS",
    "_eval.control.counting.MAX_SIMULATED_STEPS",
    "_eval.control.loops._MAX_UNROLLED_STEPS",
    "_eval.control.loops._STEPS_WORTH_A_COMPILATION",
    "_eval.control.projections._MAX_ELEMENTS",
    "_eval.edge.intervals._MAX_CONSTANT_SIZE",
    "_values.lists._MAX_ITEMS",
)


def _read(path):
    module, _, name = path.rpartition(".")
    value = getattr(importlib.import_module(f"tf2jax.{module}"), name)
    return name, sorted(set(value.values())) if isinstance(value, dict) else [value]


# By the constant's name. A few have a value for each case.
THRESHOLDS = dict(map(_read, OF_TENSORS + OF_RECIPES))
TENSOR_SIZES = list(THRESHOLDS)[: len(OF_TENSORS)]
