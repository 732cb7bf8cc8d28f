import numpy as np

from tests.ops.sample import i32, i64, integers
from tests.ops.samples.host import on_host, text

DENSE = i32([[3, 1, 3], [0, 0, 0], [9, 2, -4]])
A = i64([[0, 1], [0, 3], [2, 0], [2, 2], [2, 3]]), i32([3, 7, 2, 2, 5]), i64([3, 4])
B = i64([[1, 0], [2, 0], [2, 1]]), i32([8, 5, 2]), i64([3, 2])
NONE = np.zeros((0, 2), np.int64), i32([]), i64([3, 0])
SHUFFLED = A[0][[1, 0, 2, 3, 4]], *A[1:]


def letters(rows):
    indices = [[i, 0, j] for i, row in enumerate(rows) for j in range(len(row))]
    return i64(indices), text(list("".join(rows))), i64([len(rows), 1, 9])


SAMPLES = [
    *(
        on_host(op, *inputs, set_operation=operation)
        for operation in ("a-b", "b-a", "intersection", "union")
        for op, inputs in (
            ("DenseToDenseSetOperation", (integers(2, 2, 5), integers(2, 2, 3))),
            ("DenseToSparseSetOperation", (DENSE, *A)),
            ("SparseToSparseSetOperation", (*A, *B)),
        )
    ),
    on_host(
        "DenseToDenseSetOperation", text([["b", "é"]]), text([["", "b"]]), set_operation="union"
    ),
    on_host("SparseToSparseSetOperation", *NONE, *NONE, set_operation="union"),
    on_host("DenseToSparseSetOperation", DENSE, *SHUFFLED, set_operation="union", raises=True),
    on_host(
        "DenseToSparseSetOperation", DENSE, *SHUFFLED, set_operation="a-b", validate_indices=False
    ),
    *(on_host("SetSize", *sparse) for sparse in (A, NONE, letters(["abba", "", "c"]))),
    *(
        on_host("EditDistance", *first, *second, normalize=normalize)
        for normalize in (False, True)
        for first, second in (
            (A, B),
            (letters(["kitten", "flaw", "", "a"]), letters(["sitting", "lawn", "", "bcab", "x"])),
        )
    ),
]
