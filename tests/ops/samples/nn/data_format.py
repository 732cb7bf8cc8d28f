from tests.ops.sample import i32, integers, sample

VOLUMES = {"src_format": "NDHWC", "dst_format": "WCNDH"}

SAMPLES = [
    sample("DataFormatDimMap", i32([[-4, -3, -2, -1], [0, 1, 2, 3]])),
    sample("DataFormatDimMap", i32([-5, -1, 0, 1, 2, 3, 4]), **VOLUMES),
    sample("DataFormatDimMap", i32(0), src_format="NHWC", dst_format="NHWD", raises=True),
    sample("DataFormatVecPermute", i32([5, 6, 7, 8])),
    sample("DataFormatVecPermute", i32([5, 6]), dst_format="WCNH"),
    sample("DataFormatVecPermute", integers(5, 2), **VOLUMES),
    sample("DataFormatVecPermute", integers(3, 2), **VOLUMES),
    sample("DataFormatVecPermute", integers(3), raises=True),
]
