from tests.ops.sample import normal, sample

IMAGE = normal(2, 5, 7, 2)
ONES = [1, 1, 1, 1]

SAMPLES = [
    sample(
        "ExtractImagePatches",
        IMAGE,
        ksizes=[1, 2, 3, 1],
        strides=[1, 2, 3, 1],
        rates=ONES,
        padding="VALID",
    ),
    sample(
        "ExtractImagePatches",
        IMAGE,
        ksizes=[1, 2, 3, 1],
        strides=[1, 1, 2, 1],
        rates=[1, 3, 2, 1],
        padding="SAME",
    ),
    sample(
        "ExtractImagePatches",
        IMAGE,
        ksizes=[1, 6, 1, 1],
        strides=ONES,
        rates=ONES,
        padding="VALID",
        grad="the result is empty",
    ),
    sample(
        "ExtractVolumePatches",
        normal(1, 3, 4, 5, 2),
        ksizes=[1, 2, 3, 2, 1],
        strides=[1, 1, 2, 2, 1],
        padding="SAME",
    ),
    # These windows leave the far border unread.
    sample(
        "ExtractVolumePatches",
        normal(1, 4, 5, 6, 2),
        ksizes=[1, 1, 2, 1, 1],
        strides=[1, 4, 5, 3, 1],
        padding="SAME",
    ),
    sample(
        "ExtractImagePatches", IMAGE, ksizes=ONES, strides=[1, 5, 4, 1], rates=ONES, padding="SAME"
    ),
]
