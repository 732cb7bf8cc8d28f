import tensorflow as tf

from tests.ops.retired import retired
from tests.ops.sample import INF, NAN, f32, i32, i64, normal, sample

X = normal(2, 3, 4)
SPECIAL = f32([[1, NAN, INF], [-INF, 2, NAN], [NAN, INF, 3]])

SAMPLES = [
    sample("MatrixDiag", f32([[1, NAN], [INF, 2]])),
    sample("MatrixDiag", normal(2, 0)),
    sample("MatrixDiagV2", X, [-1, 1], -1, 5, f32(9)),
    sample("MatrixDiagV3", X, 2, -1, -1, f32(9)),
    sample("MatrixDiagV3", X, [-3, -1], 6, 4, f32(9), align="RIGHT_RIGHT"),
    sample("MatrixDiagV3", X, 0, 3, 3, f32(0), raises=True),
    sample("MatrixDiagV3", X, 0, 5, 5, f32(0), raises=True),
    sample("MatrixDiagPart", SPECIAL),
    sample("MatrixDiagPart", normal(2, 0, 3)),
    sample("MatrixDiagPartV2", X, [-2, 1], f32(9)),
    sample("MatrixDiagPartV3", X, [-1, 3], f32(9), align="RIGHT_LEFT"),
    sample("MatrixDiagPartV3", X, -3, f32(0), raises=True),
    sample("MatrixSetDiag", SPECIAL, f32([NAN, 5, 6])),
    sample("MatrixSetDiagV2", X, normal(2, 2, 2), [-2, -1]),
    sample("MatrixSetDiagV2", X, normal(2, 2, 3), [1, 2], grad="TF's takes the alignment of V3"),
    sample("MatrixSetDiagV3", X, normal(2, 4, 3), [-2, 1], align="LEFT_RIGHT"),
    sample("MatrixSetDiagV3", X, normal(3), 0, raises=True),
    sample("MatrixBandPart", SPECIAL, 0, -1),
    sample("MatrixBandPart", X, i64(1), i64(2)),
    sample("MatrixBandPart", X, i32(4), i32(0), raises=True),
    retired(sample("BatchMatrixDiag", X), tf.linalg.diag),
    retired(sample("BatchMatrixDiagPart", X), tf.linalg.diag_part),
    retired(sample("BatchMatrixSetDiag", X, normal(2, 3)), tf.linalg.set_diag),
    retired(sample("BatchMatrixBandPart", X, i64(0), i64(1)), tf.linalg.band_part),
    sample("Diag", f32([[1, NAN, 3], [INF, 5, 6]])),
    sample("DiagPart", normal(2, 3, 2, 3)),
    sample("DiagPart", normal(2, 3), raises=True),
    sample("MatrixDiagV3", normal(3, 1), [0, 2], -1, -1, f32(9), grad="TF's refuses this band"),
]
