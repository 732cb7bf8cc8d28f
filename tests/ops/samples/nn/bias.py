from tests.ops.sample import normal, sample

SAMPLES = [
    sample("BiasAdd", normal(2, 3, 4), normal(4)),
    sample("BiasAdd", normal(2, 3, 4), normal(3), data_format="NCHW"),
    sample("BiasAdd", normal(2, 3), normal(1), raises=True),
    sample("BiasAddV1", normal(0, 3), normal(3)),
    sample("BiasAddGrad", normal(2, 3, 4)),
    sample("BiasAddGrad", normal(2, 3, 2, 2, 4), data_format="NCHW"),
]
