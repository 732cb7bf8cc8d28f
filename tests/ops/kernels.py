"""Which dtypes TensorFlow's kernels take, from its own registry."""

import functools
import itertools

import tensorflow as tf
from tensorflow.python.framework import dtypes, kernels, op_def_registry

SIGNED = (tf.int8, tf.int16, tf.int32, tf.int64)
UNSIGNED = (tf.uint8, tf.uint16, tf.uint32, tf.uint64)
INTEGERS = SIGNED + UNSIGNED
HALVES = (tf.float16, tf.bfloat16)
FLOATS = (*HALVES, tf.float32, tf.float64)
COMPLEX = (tf.complex64, tf.complex128)
NUMBERS = (tf.bool, *INTEGERS, *FLOATS, *COMPLEX)
QUANTIZED = (tf.qint8, tf.quint8, tf.qint16, tf.quint16, tf.qint32)
TINY = (
    *(dtypes.float8_e5m2, dtypes.float8_e4m3fn, dtypes.float4_e2m1fn),
    *(dtypes.int4, dtypes.uint4, dtypes.int2, dtypes.uint2),
)
# What a kernel that names no dtypes is held to. Resources and variants have no values to compare.
_ANY = (*NUMBERS, tf.string)
ALL = (*_ANY, *QUANTIZED, *TINY)


_NOT_A_TRUTH = (tf.uint16, tf.uint32, tf.uint64, *HALVES, *COMPLEX)
_KEYS, _VALUES = (tf.int32, tf.int64, tf.string), (tf.bool, tf.float32, tf.float64)
_TABLE_OPS = " ".join(
    [
        "InitializeTableV2",
        *(f"LookupTable{x}V2" for x in ["Export", "Find", "Import", "Insert", "Remove"]),
    ]
)
_GENERATOR_OPS = (
    "NonDeterministicInts StatefulStandardNormal StatefulStandardNormalV2 StatefulTruncatedNormal"
    " StatefulUniform StatefulUniformFullInt StatefulUniformInt"
)
# The registry promises these, and the kernels then raise, crash or write nothing.
_BROKEN = {
    ("Cast", "SrcT DstT"): [tf.string],
    ("ToBool If StatelessIf _If", "T Tcond"): _NOT_A_TRUTH,
    # These work on any table, and tables have only some dtypes.
    (_TABLE_OPS, "Tkey Tkeys Tin"): [d for d in _ANY if d not in _KEYS],
    (_TABLE_OPS, "Tval Tvalues Tout"): [d for d in _ANY if d not in (*_KEYS, *_VALUES)],
    (_GENERATOR_OPS, "shape_dtype"): [d for d in _ANY if d not in (tf.int32, tf.int64)],
    ("SymbolicGradient", "Tin Tout"): [tf.bool, tf.string, *INTEGERS, *COMPLEX],
    ("TileGrad", "T"): [tf.bool, tf.string],
    # No kernel puts these dtypes into a TensorArray or a variable, or takes them out again.
    ("TensorArrayConcat TensorArrayConcatV2 TensorArrayConcatV3", "dtype"): QUANTIZED,
    ("TensorArrayGather TensorArrayGatherV2 TensorArrayGatherV3", "dtype"): QUANTIZED,
    ("ResourceGather", "dtype"): QUANTIZED,
    ("StridedSliceAssign", "T"): TINY,
    # The page of ops lists this as refused.
    ("_FusedConv2D", "T"): [tf.int8, *QUANTIZED],
    # These never give a value.
    ("FakeParam PlaceholderV2", "dtype"): ALL,
    ("StatefulRandomBinomial", "S"): [tf.int64],
    ("ArgMax", "Tidx"): [tf.int16],
    ("XlaIf", "Tcond"): NUMBERS[1:],
    ("XlaConv XlaConvV2", "T LhsT preferred_element_type"): COMPLEX,
    ("_FusedConv2D", "T TArgs"): [tf.float16],
    ("Where", "T"): [tf.float16],
    ("Tile", "T"): [tf.uint16],
    ("SplitV", "Tlen"): [tf.int8],
    ("ParallelConcat", "T"): [tf.string],
    ("InplaceAdd InplaceSub", "T"): [tf.bool, tf.string],
    ("TensorStridedSliceUpdate ResourceStridedSliceAssign", "T"): QUANTIZED + TINY,
    ("StatelessRandomUniformFullInt", "Tseed"): UNSIGNED,
}
# These take only certain pairs of dtypes, which the registry does not say.
_TIED = {
    "RFFT RFFT2D RFFT3D RFFTND IRFFT IRFFT2D IRFFT3D IRFFTND": ("Tcomplex", "Treal", "real"),
    "Real Imag Angle ComplexAbs": ("T", "Tout", "real"),
    "Complex": ("Tout", "T", "real"),
    "SparseAdd": ("T", "Treal", "real"),
    "Eig": ("T", "Tout", "complex"),
    "_ArrayToList": ("T", "out_types", "same"),
    "_ListToArray": ("T", "Tin", "same"),
    "_FusedConv2D": ("T", "TArgs", "same"),
    "XlaDotV2 XlaConvV2": ("LhsT", "RhsT", "same"),
    "XlaIf": ("Tin", "Tout", "same"),
}
_RELATIONS = {
    "same": lambda dtype: dtype,
    "real": lambda dtype: dtype.real_dtype,
    "complex": lambda dtype: tf.complex64 if dtype.real_dtype == tf.float32 else tf.complex128,
}


def _type_attrs(op):
    return [attr for attr in op_def_registry.get(op).attr if attr.type in ("type", "list(type)")]


@functools.cache
def _register_xla_kernels():
    tf.function(lambda x: -x, autograph=False, jit_compile=True)(tf.constant(1))


@functools.cache
def signatures(op, xla=False):
    """For each of the op's kernels, the dtypes that it takes for each type attribute."""
    if xla:
        _register_xla_kernels()
    elif op.startswith("Xla"):
        return []  # What these register for the CPU only hands them to XLA.
    device = "XLA_CPU_JIT" if xla else "CPU"
    found = kernels.get_registered_kernels_for_op(op).kernel
    limits = [k.constraint for k in found if k.device_type == device and not k.label]
    made = [x for limit in limits for x in _signatures(op, limit, NUMBERS if xla else ALL)]
    return [taken for taken in made if all(taken.values())]


def declared(op):
    """The signatures that the op's definition allows, for an op without a kernel."""
    return [taken for taken in _signatures(op, [], NUMBERS) if all(taken.values())]


def _signatures(op, constraints, candidates):
    def dtypes_of(attr):
        limits = [attr, *(c for c in constraints if c.name == attr.name)]
        lists = [c.allowed_values.list.type for c in limits if c.allowed_values.list.type]
        return tuple(
            dtype
            for dtype in candidates
            if (all(dtype.as_datatype_enum in x for x in lists) if lists else dtype in _ANY)
            and not _is_broken(op, attr.name, dtype)
        )

    taken = {attr.name: dtypes_of(attr) for attr in _type_attrs(op)}
    for ops, (first, second, relation) in _TIED.items():
        if op in ops.split():
            pairs = [(dtype, _RELATIONS[relation](dtype)) for dtype in taken[first]]
            return [taken | {first: (a,), second: (b,)} for a, b in pairs if b in taken[second]]
    return [taken]


def _is_broken(op, attr, dtype):
    return any(
        op in ops.split() and attr in attrs.split() and dtype in dtypes
        for (ops, attrs), dtypes in _BROKEN.items()
    )


def types_of(node):
    """The dtypes that a NodeDef has for each type attribute."""
    attrs = {attr.name: node.attr[attr.name] for attr in _type_attrs(node.op)}
    return {
        name: [tf.as_dtype(x) for x in [*value.list.type, value.type] if x]
        for name, value in attrs.items()
    }


def uses_of(node):
    """Each (op, attribute, dtype) of a NodeDef."""
    if op_def_registry.get(node.op) is None:
        return []
    return [(node.op, attr, d) for attr, found in types_of(node).items() for d in found if d in ALL]


def has_kernel(node, xla=False):
    """False if the op has kernels, and none for this node's dtypes."""
    uses = uses_of(node)
    if not uses or not signatures(node.op, xla):
        return True
    return any(
        all(dtype in taken[attr] or taken[attr] == _ANY for _, attr, dtype in uses)
        for taken in signatures(node.op, xla)
    )


def other_types(types, choices):
    """For each dtype of each attribute, the fewest changes to `types` that a kernel takes."""
    found = {}
    for taken in choices:
        for attr, dtype in ((a, d) for a in types for d in taken[a] if d != types[a]):
            forced = {a: taken[a][0] for a in types if types[a] not in taken[a]} | {attr: dtype}
            found[attr, dtype] = min(found.get((attr, dtype), forced), forced, key=len)
    return [dict(x) for x in dict.fromkeys(tuple(sorted(c.items())) for c in found.values())]


def cpu_uses(op):
    """Each (op, attribute, dtype) for which TensorFlow has a CPU kernel."""
    if op_def_registry.get(op) is None:
        return set()
    entries = itertools.chain.from_iterable(taken.items() for taken in signatures(op))
    return {(op, attr, dtype) for attr, taken in entries for dtype in taken}
