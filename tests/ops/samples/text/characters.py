import numpy as np

from tests.ops.sample import i32
from tests.ops.samples.host import on_host

SAMPLES = [
    on_host("UnicodeScript", np.arange(-2, 0x110002, dtype=np.int32)),
    on_host("UnicodeScript", i32([[97, 0x4E2D], [2**31 - 1, -(2**31)]])),
]
