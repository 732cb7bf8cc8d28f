import tensorflow as tf

from tests.ops.sample import INF, NAN, f32, normal, sample
from tests.ops.together import pairs

KINKS = f32([-90, -20, -1.5, -1e-4, -0.0, 0, 1e-4, 0.5, 6, 7, 20, 90])
SPECIAL = f32([NAN, INF, -INF, 1])
NAMES = ("Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign")

SAMPLES = [
    *(sample(name, KINKS) for name in NAMES),
    *(sample(name, SPECIAL) for name in NAMES),
    *(sample(f"{name}Grad", normal(12), KINKS) for name in NAMES),
    sample("LeakyRelu", KINKS, alpha=3.0),
    sample("LeakyRelu", KINKS, alpha=-0.5),
    sample("ReluGrad", normal(2, 3), normal(3), raises=True),
    *(sample(name, normal(4), SPECIAL) for name in ("EluGrad", "SeluGrad")),
    sample("SoftplusGrad", f32([2]), f32([20])),
    sample("SoftsignGrad", normal(2), f32([INF, -INF])),
    *(
        sample(f"{name}Grad", *pairs(0, -2, 7, INF, -INF, NAN))
        for name in ("Relu", "Relu6", "Softsign")
    ),
    *(sample(name, f32([-1, 0, 4]), post=tf.sqrt) for name in ("Relu", "Relu6")),
]
