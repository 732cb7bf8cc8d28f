from tests.ops.sample import INF, NAN, f32, sample, uniform

CORNERS = uniform(2, 12, 2, low=-0.4, high=1.1)
BOXES = CORNERS[..., [0, 1, 0, 1]] + uniform(2, 12, 4, low=-0.05, high=0.6) * f32([0, 0, 1, 1])
ODD = f32([[[NAN, 0.2, 0.5, 0.9], [0, 0, INF, 1], [-INF, -0.05, 0.3, 0.1], [0.9, 0.5, 0.9, 0.5]]])
NONE = "TensorFlow has none"

SAMPLES = [
    *(sample("DrawBoundingBoxes", uniform(2, 15, 11, n), BOXES, grad=NONE) for n in (1, 3, 4)),
    *(
        sample("DrawBoundingBoxesV2", uniform(len(boxes), 9, 12, 3), boxes, colours, grad=NONE)
        for boxes, colours in (
            (BOXES, uniform(5, 3)),
            (BOXES, uniform(0, 4)),
            (ODD, uniform(2, 4)),
            (BOXES[:, :0], uniform(2, 4)),
        )
    ),
    sample("DrawBoundingBoxes", uniform(2, 4, 4, 2), BOXES, raises=True),
]
