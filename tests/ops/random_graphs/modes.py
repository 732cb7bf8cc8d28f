"""The ways in which a graph is called."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Mode:
    name: str
    is_jitted: bool = False
    # "gradient", "vmap" or None.
    transformation: str | None = None
    # How 64-bit inputs get in while x64 is off. As "words" they are uint32, which the graph joins
    # with a Bitcast; as "features" they pass through `preprocess`; as "numpy" they are left alone.
    feeds: str = "words"
    # Whether fed values may decide shapes.
    is_dynamic: bool = False
    x64: bool = False

    def __str__(self):
        return self.name + ", x64" * self.x64

    @property
    def cuts_inputs(self):
        return self.is_jitted and self.feeds == "numpy" and not self.x64

    @property
    def is_traced(self):
        return self.is_jitted or self.transformation == "vmap"

    @property
    def shares_programs(self):
        """Whether many graphs run as one program, which saves most of the costs of compiling."""
        return self.is_jitted and not self.cuts_inputs and not self.is_dynamic


MODES = {
    mode.name: mode
    for mode in [
        # It runs op by op, where NumPy arguments let ops be folded.
        Mode("host", feeds="numpy", is_dynamic=True),
        Mode("plain"),
        Mode("plain gradient", transformation="gradient"),
        Mode("plain vmap", transformation="vmap"),
        Mode("jit", True),
        Mode("gradient", True, "gradient"),
        Mode("vmap", True, "vmap"),
        Mode("stages", True, feeds="features"),
        Mode("edge", True, feeds="numpy"),
        Mode("padded", True, is_dynamic=True),
        Mode("padded vmap", True, "vmap", is_dynamic=True),
    ]
}
