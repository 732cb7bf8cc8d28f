import numpy as np

from tests.ops.sample import i32, i64, integers, normal, sample

X = normal(2, 3, 4)

SAMPLES = [
    sample("Gather", X, i64([[1, 1], [0, 1]])),
    sample("GatherV2", X, i32([3, 0, 3]), -1),
    sample("GatherV2", X, i32(2), 1),
    sample("GatherV2", normal(300), np.array([299, 0], np.int16), 0, grad="TF has none for int16"),
    sample("GatherV2", X, integers(2, 5, high=4), 2, batch_dims=1),
    sample("GatherV2", X, integers(2, 3, 2, high=4), 2, batch_dims=-1),
    sample("GatherV2", X, integers(2, high=3), 1, batch_dims=1),
    sample("GatherV2", X, i32([]), 1),
    sample("GatherV2", X, i32([-1, 3, 1]), 1, raises=True, xla=True),
    sample("GatherV2", X, integers(3, 1, high=3), 1, batch_dims=1, raises=True),
    sample("GatherNd", X, i32([[[1, 2], [0, 0]], [[1, 2], [1, 1]]])),
    sample("GatherNd", X, i64([1, 2, 3]), grad="TF's ScatterNd misreads a lone index vector"),
    sample("GatherNd", X, integers(2, 0), grad="TF's ScatterNd refuses empty index vectors"),
    sample("GatherNd", X, integers(0, 2)),
    sample("GatherNd", X, i32([[1, 3], [-1, 0]]), raises=True, xla=True),
    sample("GatherNd", X, i32([[1, 3], [1, 1], [-1, 0]]), bad_indices_policy="IGNORE"),
    sample("UnravelIndex", i32([0, 22, 41]), i32([7, 2, 3])),
    sample("UnravelIndex", i64(5), i64([2, 3])),
    sample("UnravelIndex", i32([6]), i32([2, 3]), raises=True),
    sample("UnravelIndex", i32([-1]), i32([2, 3]), raises=True),
]
