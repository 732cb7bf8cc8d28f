from tests.ops.sample import const, i32, i64, normal, sample

OPS = ["SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN"]
DATA, GRAD = normal(5, 2, 2), normal(4, 2)
INDICES, IDS = i32([4, 0, 4, 1, 1, 3]), i32([0, 0, 0, 1, 1, 3])
UNSET = "TF's is uninitialized memory when there are no indices"

SAMPLES = [
    *(sample(op, DATA, INDICES, const(IDS)) for op in OPS),
    *(
        sample(f"{op}WithNumSegments", DATA, i64(INDICES), i64(IDS), 6, sparse_gradient=True)
        for op in OPS
    ),
    *(sample(f"{op}Grad", GRAD, INDICES, IDS, 6) for op in OPS),
    *(sample(f"{op}GradV2", GRAD, const(INDICES), IDS, 6) for op in OPS),
    sample("SparseSegmentMean", DATA, i32([]), const(i32([])), grad=UNSET),
    sample("SparseSegmentSumWithNumSegments", DATA, i32([]), i32([]), 2, grad=UNSET),
    sample("SparseSegmentSum", DATA, i32([5]), i32([0]), raises=True),
    sample("SparseSegmentSumWithNumSegments", DATA, INDICES, IDS, 3, raises=True),
    sample("SparseSegmentSumWithNumSegments", DATA, i32([0, 0]), i32([1, 0]), 3, raises=True),
]
