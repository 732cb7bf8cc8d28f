import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from tests.ops.sample import const, f32, i32, i64, normal, sample, uniform, variable

_SCALARS = {
    "lr": 0.3,
    "alpha": 0.4,
    "l1": 0.2,
    "l2": 0.1,
    "l2_shrinkage": 0.05,
    "lr_power": -0.5,
    "beta1": 0.8,
    "beta2": 0.9,
    "beta1_power": 0.5,
    "beta2_power": 0.7,
    "epsilon": 0.01,
    "rho": 0.85,
    "momentum": 0.6,
    "beta": 0.75,
    "sign_decay": 0.9,
    "logbase": 0.7,
}
_SIGNED_SLOTS = ("var", "m", "mom", "linear", "gradient_accumulator")


def _inputs(op, **changed):
    """A value for each input of `op`, chosen by the input's name."""
    values = {name: f32(value) for name, value in _SCALARS.items()}
    values |= {"indices": i32([2, 0, 2, 2]), "global_step": i64(3), "mg": uniform(4, 3, high=0.3)}
    values |= {"grad": normal(4, 3, seed=99), "delta": normal(4, 3, seed=99)} | changed
    for seed, arg in enumerate(op_def_registry.get(op).input_arg):
        slot = (
            normal(4, 3, seed=seed)
            if arg.name in _SIGNED_SLOTS
            else uniform(4, 3, low=0.5, seed=seed)
        )
        value = values.get(arg.name, slot)
        yield variable(value) if arg.type == tf.resource else value


def _step(name, changed=None, **settings):
    op = f"Resource{name}"
    return sample(op, *_inputs(op, **changed or {}), **settings)


_BOTH_FORMS = [
    *("Adadelta", "Adagrad", "AdagradDA", "AdagradV2", "CenteredRMSProp", "Ftrl", "FtrlV2"),
    *("Momentum", "ProximalAdagrad", "ProximalGradientDescent", "RMSProp"),
]
_WITH_REFERENCE_FORM = [
    *(f"Apply{name}" for name in ("AdaMax", "Adam", "AddSign", "GradientDescent", "PowerSign")),
    *(f"{form}{name}" for form in ("Apply", "SparseApply") for name in _BOTH_FORMS),
]
_FLAGS = {
    "use_nesterov": ["Adam", "Momentum", "KerasMomentum"],
    "update_slots": ["Adagrad", "AdagradV2"],
    "multiply_linear_by_lr": ["Ftrl", "FtrlV2"],
}
NOTHING_YET = {name: f32([[0] * 3] * 4) for name in ("accum", "linear", "grad")} | {"l2": f32(0)}

SAMPLES = [
    *(_step(name) for name in _WITH_REFERENCE_FORM),
    *(sample(op, *_inputs(op)) for op in _WITH_REFERENCE_FORM),
    *map(_step, ["ApplyKerasMomentum", "SparseApplyKerasMomentum", "ApplyAdamWithAmsgrad"]),
    *(
        _step(f"Apply{name}", **{flag: flag != "update_slots"})
        for flag, names in _FLAGS.items()
        for name in names
    ),
    _step("ApplyAdam"),
    _step("SparseApplyFtrlV2", {"lr_power": f32(-0.3)}, multiply_linear_by_lr=True),
    _step("ApplyFtrl", {"lr_power": f32(-0.3), "l1": f32(1)}),
    _step("ApplyAdagradDA", {"l1": f32(0)}),
    _step("ApplyProximalGradientDescent", {"l1": f32(-1)}),
    _step("SparseApplyAdagrad", {"indices": const(i64([3, 1])), "grad": normal(2, 3)}),
    _step("SparseApplyMomentum", {"indices": i32([]), "grad": normal(0, 3)}),
    _step("SparseApplyAdagrad", {"indices": i32([0, 1, 4, 2])}, raises=True),
    _step("ApplyMomentum", {"grad": normal(3)}, raises=True),
    _step("ApplyMomentum", {"lr": normal(3)}, raises=True),
    _step("SparseApplyFtrl", {"lr_power": f32(1)}, raises=True),
    _step("ApplyProximalAdagrad", {"lr": f32(0)}, raises=True),
    *(_step(f"{form}Ftrl", NOTHING_YET) for form in ("Apply", "SparseApply")),
]
