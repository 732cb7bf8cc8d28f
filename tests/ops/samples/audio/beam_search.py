import tensorflow as tf

from tests.ops.sample import i32, normal
from tests.ops.samples.host import on_host

IN_FLOAT32 = "TF adds probabilities with C's log1pf and expf, so float64 has float32's rounding"

SAMPLES = [
    on_host(
        "CTCBeamSearchDecoder",
        normal(14, 3, 5).astype("float64"),
        i32([14, 9, 2]),
        beam_width=4,
        top_paths=3,
        tolerance=(1e6, IN_FLOAT32),
        except_in=([tf.float32], "the tolerance is for float64"),
    ),
    *(
        on_host(
            "CTCBeamSearchDecoder",
            scale * normal(14, 3, 5, seed=width),
            i32([14, 9, 2]),
            beam_width=width,
            top_paths=min(width, 3),
            merge_repeated=merges,
            except_in=([tf.float64], IN_FLOAT32),
        )
        for width, scale, merges in ((1, 1, True), (3, 0.5, False), (4, 3, True), (40, 1, False))
    ),
    on_host("CTCBeamSearchDecoder", normal(3, 2, 2), i32([0, 3]), beam_width=2, top_paths=1),
    *(
        on_host(
            "CTCBeamSearchDecoder",
            normal(3, 1, 2),
            i32([n]),
            beam_width=4,
            top_paths=3,
            raises=True,
        )
        for n in (1, 4)
    ),
]
