import numpy as np

from tests.ops.sample import f32, normal, sample

IMAGES = normal(2, 5, 6, 2)
TRANSFORMS = f32(
    [[1.7, -0.9, -6.3, 0.8, 2.1, -4.1, 0.01, -0.02], [0.9, 0.3, 7.7, -2.3, 0.8, 1.2, 0, 0]]
)
V3 = "ImageProjectiveTransformV3"

SAMPLES = [
    *(
        sample(
            V3, IMAGES, TRANSFORMS, [7, 8], np.float32(2), interpolation="BILINEAR", fill_mode=mode
        )
        for mode in ("REFLECT", "WRAP", "NEAREST")
    ),
    sample(
        V3,
        IMAGES,
        TRANSFORMS[:1],
        [7, 8],
        np.float32(2.5),
        interpolation="BILINEAR",
    ),
    sample(V3, IMAGES, f32([[1, 0, 0.5, 0, 1, -1.5, 0, 0]]), [5, 6], 0.0, interpolation="NEAREST"),
    sample(
        V3,
        IMAGES,
        f32([[1, 0, 0, 0, 1, 0, -0.5, 0]]),
        [3, 4],
        3.0,
        interpolation="NEAREST",
        fill_mode="REFLECT",
    ),
    sample(V3, IMAGES, normal(3, 8), [3, 4], 0.0, interpolation="NEAREST", raises=True),
    sample(
        "ImageProjectiveTransformV2",
        IMAGES,
        TRANSFORMS,
        [4, 9],
        interpolation="NEAREST",
        fill_mode="WRAP",
    ),
    *(
        sample(V3, IMAGES[:, :1], TRANSFORMS, [3, 4], 0.0, interpolation="BILINEAR", fill_mode=mode)
        for mode in ("WRAP",)
    ),
    sample(V3, IMAGES[:0], TRANSFORMS[:1], [3, 4], 0.0, interpolation="NEAREST"),
]
