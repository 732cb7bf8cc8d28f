import numpy as np
import tensorflow as tf

from tests.ops.kernels import ALL
from tests.ops.sample import INF, NAN, const, f32, graph, i32, i64, normal, sample

SEED = i32([12, -34])
# The counter carries into each of its words within the first blocks.
KEY, COUNTER = const(np.uint64([0xFEDCBA9876543210])), const(np.uint64([2**64 - 2, 2**32 - 1]))
PHILOX, THREEFRY = (KEY, COUNTER, 1), (KEY, COUNTER, 2)
SHAPES = ([], [3, 5], [3, 4, 2], [1, 0])
IN_HALF = (5, "XLA rounds each step to float16, and we only the result")
HALF_APART = ([tf.float16], "the next sample has it, with its own tolerance")


def as_words(*tensors):
    """64-bit results with all of their bits, which int64 lacks while x64 is off."""
    return [tf.bitcast(x, tf.uint32) if x.dtype.size == 8 else x for x in tensors]


def _in_shapes(op, **settings):
    def function(seed):
        key, counter = tf.raw_ops.StatelessRandomGetKeyCounter(seed=seed)
        draw = getattr(tf.raw_ops, op)
        return [draw(shape=i32(shape), key=key, counter=counter, **settings) for shape in SHAPES]

    return function


def _under_xla(op, **options):
    """XLA scrambles a seed another way, so the key is a constant."""

    def function():
        named = {"key": KEY.value, "counter": COUNTER.value, "alg": 2}
        return [getattr(tf.raw_ops, op)(shape=i32(shape), **named) for shape in SHAPES[:3]]

    return graph(op, function, xla=True, **options)


def _floats(name, **options):
    each = {"dtype": tf.float32, **options}
    return [
        sample(name, [7], SEED, dtype=tf.float32, **options),
        graph(f"{name}V2", _in_shapes(f"{name}V2", alg=3), SEED, **options),
        sample(f"{name}V2", [41], *PHILOX, **each),
        sample(f"{name}V2", [3, 3], *THREEFRY, xla=True, **each, except_in=HALF_APART),
        sample(
            f"{name}V2",
            [9],
            *THREEFRY,
            xla=True,
            dtype=tf.half,
            tolerance=IN_HALF,
            except_in=(ALL, "above"),
            **options,
        ),
        _under_xla(f"{name}V2", **options),
    ]


def _split_and_fold(seed):
    seeds = tf.random.split(tf.random.fold_in(seed, 7), 3)
    return tf.random.stateless_uniform([3], tf.unstack(seeds)[2])


def _narrowed_doubles(seed):
    return tf.cast(tf.random.stateless_uniform([5], seed, dtype=tf.float64), tf.float32)


RATES = f32([0, 0.5, 3, 9.9, 10, 42.5, 1e4])
COUNTS, PROBS = f32([[0], [5], [40], [3000]]), f32([0, 0.02, 0.3, 0.5, 0.9, 1])
LOGITS = f32([[0, -INF, 2, NAN, 1], [-INF, -INF, 50, -INF, INF], [-INF] * 5])
# One column for each sampler: plain, uniform, exponential, and the same mirrored.
BOUNDS = f32([-3, 0.5, 2, -INF, -4, -0.5]), f32([2, 1.5, INF, -1, -3.5, 0.6])
MEANS, STDDEVS = f32([0.3, 0, 0.1, 0, -1, 0]), f32(1.25)
TO_ROUND = f32([-2.5, -1, 0.3, 0.7, 1.5, 300.5, -300.5, NAN, 5, 2.25, -0.75])

SAMPLES = [
    sample("StatelessRandomGetAlg"),
    sample("StatelessRandomGetKeyCounter", SEED, post=as_words),
    sample("StatelessRandomGetKeyCounter", i64([2**40 + 1, -(2**50)]), x64=True),
    sample("StatelessRandomGetKeyCounter", i32([1, 2, 3]), raises=True),
    sample("StatelessRandomGetKeyCounterAlg", const(i64([2**40, -3])), post=as_words),
    *_floats("StatelessRandomUniform", exact=True),
    *_floats("StatelessRandomNormal"),
    *_floats("StatelessTruncatedNormal"),
    sample("StatelessRandomUniformV2", [2], KEY, COUNTER, i32(7), raises=True),
    graph("StatelessRandomUniformV2", _narrowed_doubles, SEED),
    graph("StatelessRandomUniformV2", _split_and_fold, SEED, exact=True),
    graph("StatelessRandomUniformV2", _split_and_fold, i64([5, -6]), exact=True),
    *(
        graph(
            "StatelessRandomUniformV2",
            lambda seed, alg=alg: tf.random.stateless_uniform([5], seed, alg=alg),
            SEED,
            exact=True,
            xla=alg == "threefry",
        )
        for alg in ("philox", "threefry")
    ),
    sample("StatelessRandomUniformFullInt", [5], SEED, dtype=tf.int64, post=as_words),
    sample("StatelessRandomUniformFullIntV2", [2, 3], *PHILOX, dtype=tf.int32),
    sample(
        "StatelessRandomUniformFullIntV2", [3], *THREEFRY, dtype=tf.uint64, post=as_words, xla=True
    ),
    sample("StatelessRandomUniformInt", [9], SEED, i32(-(2**31)), i32(2**31 - 5)),
    sample("StatelessRandomUniformInt", [9], SEED, i64(-7), i64(1000)),
    sample("StatelessRandomUniformInt", [0], SEED, i32(3), i32(3)),
    sample("StatelessRandomUniformInt", [1], SEED, i32(3), i32(3), raises=True),
    sample("StatelessRandomUniformIntV2", [9], *PHILOX, i32(3), i32(10)),
    sample(
        "StatelessRandomUniformIntV2",
        [9],
        *PHILOX,
        const(i64(-(2**62))),
        const(i64(2**63 - 1)),
        post=as_words,
        except_in=([tf.int32], "the bounds do not fit"),
    ),
    sample(
        "StatelessRandomUniformIntV2",
        [9],
        *THREEFRY,
        i32(-3),
        i32(10),
        xla=True,
    ),
    sample("StatelessRandomGammaV2", [40, 5], SEED, np.float64([0.1, 0.9, 1, 1.1, 500])),
    sample(
        "StatelessRandomGammaV3",
        [40, 2, 2],
        *PHILOX,
        f32([[0.5, 1], [1.5, 50]]),
    ),
    sample("StatelessRandomGammaV3", [40], *PHILOX, f32(1e5), grad="TF's series stops too soon"),
    sample("StatelessRandomGammaV2", [2, 3], SEED, f32([1, 2]), raises=True),
    sample("StatelessRandomPoisson", [50, 7], SEED, RATES, dtype=tf.int32),
    sample(
        "StatelessRandomPoisson",
        [50, 2],
        SEED,
        np.float64([7, 1e12]),
        dtype=tf.float64,
        except_in=(ALL, "only float64 holds the numbers"),
    ),
    sample("StatelessRandomBinomial", [20, 4, 6], SEED, COUNTS, PROBS, dtype=tf.int32),
    sample(
        "StatelessRandomBinomial",
        [50, 3],
        SEED,
        np.float64(1e10),
        np.float64([0.6, 1e-10, NAN]),
        dtype=tf.float64,
        except_in=(ALL, "only float64 holds the numbers"),
    ),
    sample("StatelessMultinomial", LOGITS, 7, SEED),
    sample("StatelessMultinomial", normal(1, 300), 100, SEED, output_dtype=tf.int32),
    sample("StatelessMultinomial", normal(2, 0), 1, SEED, raises=True),
    sample(
        "StatelessParameterizedTruncatedNormal",
        [3, 6],
        SEED,
        MEANS,
        STDDEVS,
        *BOUNDS,
    ),
    sample(
        "StatelessParameterizedTruncatedNormal", [2], SEED, *map(f32, (0, 1, 2, 1)), raises=True
    ),
    sample("StatelessShuffle", normal(11, 2), *PHILOX),
    sample("StatelessShuffle", normal(), *PHILOX),
    sample(
        "StochasticCastToInt",
        TO_ROUND,
        *PHILOX,
        Tout=tf.int8,
        xla=True,
    ),
    sample("StochasticCastToInt", TO_ROUND, *THREEFRY, Tout=tf.int32, xla=True),
]
