import tensorflow as tf

from tests.ops.retired import retired
from tests.ops.sample import complex_normal, normal, sample

Z, X = complex_normal(2, 3, 4, 5), normal(2, 3, 4, 6)
COMPLEX = {
    f"{inverse}FFT{rank}": getattr(tf.signal, f"{inverse}fft{rank}".lower())
    for inverse in ("", "I")
    for rank in ("", "2D", "3D")
}
CROPPED = "TF's gradient has the wrong shape when the input is cropped"

SAMPLES = [
    *(sample(op, Z) for op in COMPLEX),
    *(retired(sample(f"Batch{op}", Z), function) for op, function in COMPLEX.items()),
    sample("FFT", complex_normal(2, 0)),
    sample("FFT2D", complex_normal(3), raises=True),
    sample("RFFT", X, [6]),
    sample("RFFT", normal(5).astype("float64"), [5], Tcomplex=tf.complex128),
    sample("RFFT", X, [3], grad=CROPPED),
    sample("RFFT", normal(0, 4), [4]),
    sample("RFFT", X, [8], raises=True),
    sample("RFFT2D", X, [4, 6]),
    sample("RFFT3D", X, [2, 4, 5]),
    sample("IRFFT", Z, [8]),
    sample("IRFFT", Z.astype("complex128"), [9], Treal=tf.float64),
    sample("IRFFT", Z, [4], grad=CROPPED),
    sample("IRFFT", Z, [10], raises=True),
    sample("IRFFT2D", Z, [4, 8]),
    sample("IRFFT3D", Z, [3, 3, 7]),
    sample("FFTND", Z, [4, 5], [-2, -1], reference=tf.signal.fft2d),
    sample("IFFTND", Z, [5], [3], reference=tf.signal.ifft),
    sample("RFFTND", X, [4, 6], [2, 3], reference=tf.signal.rfft2d),
    sample("IRFFTND", Z, [4, 8], [2, 3], reference=tf.signal.irfft2d),
]
