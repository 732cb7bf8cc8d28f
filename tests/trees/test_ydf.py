import jax
import numpy as np
import pytest

from tests.trees.support import FEW, MANY, STRATEGIES, assert_close, edge_rows, labels, make_data
from tf2jax import errors, trees

ydf = pytest.importorskip("ydf")
ydf.verbose(0)
X, Y = make_data()
Task, Boosted, Random = ydf.Task, ydf.GradientBoostedTreesLearner, ydf.RandomForestLearner
SMALL = {"num_trees": 4, "max_depth": 4}


def columns(x):
    """Numbers, a boolean, and categories as strings and as integers."""
    few = np.array(["" if np.isnan(value) else f"c{value}" for value in x[:, FEW]])
    many = np.nan_to_num(x[:, MANY]).astype(int) - 5
    return {f"x{i}": x[:, i] for i in range(4)} | {"few": few, "many": many, "flag": x[:, 1] == 0}


def with_sets(x):
    def items(row):
        return [f"w{value:.0f}" for value in row[[1, FEW]] if not np.isnan(value) and value]

    return {"x0": x[:, 0], "words": [items(row) for row in x]}


def fit(learner, kind, make=columns, extra=(), **options):
    task = Task.CLASSIFICATION if kind in ("binary", "classes") else Task.REGRESSION
    semantics = {"many": ydf.Semantic.CATEGORICAL, "words": ydf.Semantic.CATEGORICAL_SET}
    data = make(X)
    features = [(name, semantics[name]) if name in semantics else name for name in data]
    made = learner(label="y", features=features, num_threads=1, **{"task": task} | options)
    return made.train(data | {"y": labels(Y, kind)} | dict(extra))


def check(model, make=columns, strategies=("traversal",), is_binary=False, is_slow=False):
    for strategy in strategies:
        fn, params = trees.from_model(model, strategy)
        rows = edge_rows(fn, X)
        data = make(np.where(np.abs(rows) < 1e7, rows, np.nan))
        want = model.predict(data, use_slow_engine=is_slow)
        assert_close(fn(params, data)[0], np.stack([1 - want, want], 1) if is_binary else want)
    return fn, params, data


def test_every_strategy():
    model = fit(Boosted, "classes", **SMALL)
    fn, params, data = check(model, strategies=STRATEGIES)
    want = model.predict_leaves(data | {"y": np.zeros(len(data["x0"]), int)})
    np.testing.assert_array_equal(fn(params, data, output="leaves")[0], want)


def test_oblique_conditions():
    options = {"split_axis": "SPARSE_OBLIQUE", "sparse_oblique_weights": "CONTINUOUS"}
    check(fit(Boosted, "number", **SMALL, **options), strategies=STRATEGIES)


def test_sets():
    check(fit(Random, "number", with_sets, **SMALL), with_sets, STRATEGIES)


@pytest.mark.parametrize(
    ("learner", "kind", "options"),
    [
        (Boosted, "binary", {}),
        (Boosted, "binary", {"loss": "BINARY_FOCAL_LOSS"}),
        (Boosted, "classes", {"apply_link_function": False}),
        (Boosted, "classes", {"multinomial_initial_class_priors": True}),
        (Boosted, "positive", {"loss": "POISSON"}),
        (Boosted, "huge", {"loss": "POISSON"}),
        (Boosted, "number", {"loss": "MEAN_AVERAGE_ERROR"}),
        (Boosted, "number", {"forest_extraction": "DART"}),
        (Boosted, "number", {"discretize_numerical_columns": True}),
        (Boosted, "number", {"allow_na_conditions": True}),
        (Boosted, "number", {"missing_value_policy": "LOCAL_IMPUTATION"}),
        (Random, "binary", {}),
        (Random, "classes", {"winner_take_all": False}),
        (Random, "classes", {"max_depth": 20}),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_options(learner, kind, options):
    # YDF has no fast engine for these.
    is_slow = "missing_value_policy" in options or "allow_na_conditions" in options
    check(fit(learner, kind, **SMALL | options), is_binary=kind == "binary", is_slow=is_slow)


def test_cart():
    check(fit(ydf.CartLearner, "classes"))


def test_ranking_and_uplift():
    groups = {"group": np.arange(len(X)) // 20}
    check(fit(Boosted, "classes", extra=groups, task=Task.RANKING, ranking_group="group", **SMALL))
    treated = {"t": np.arange(len(X)) % 2}
    options = {"task": Task.NUMERICAL_UPLIFT, "uplift_treatment": "t"}

    def numbers(x):
        return {"x0": x[:, 0], "x2": x[:, 2]}

    check(fit(Random, "number", numbers, treated, **options, **SMALL), numbers)


def test_a_saved_model_under_jit_with_a_feature_of_several_columns(tmp_path):
    def make(x):
        return {"block": x[:, :4], "few": columns(x)["few"]}

    model = Boosted(label="y", task=Task.REGRESSION, **SMALL).train(make(X) | {"y": Y})
    model.save(str(tmp_path))
    fn, params = trees.from_model(tmp_path)
    assert fn.feature_names == model.input_feature_names()
    assert_close(jax.jit(fn)(params, fn.encode(make(X)))[0], model.predict(make(X)))
    with pytest.raises(errors.MissingInputError, match="'few'"):
        fn(params, {"block": X[:, :4]})


def test_isolation_forests_are_refused():
    model = ydf.IsolationForestLearner(num_trees=2).train({"x": X[:, 0]})
    with pytest.raises(errors.UnsupportedError, match="ISOLATION_FOREST"):
        trees.from_model(model)


def test_counts_without_their_link_function():
    check(fit(Boosted, "positive", **SMALL, loss="POISSON", apply_link_function=False))


@pytest.mark.parametrize(
    ("name", "field", "message"),
    [
        ("header.pb", b"\x82\x01\x02\x12\x00", "is calibrated"),
        ("header.pb", b"\xf8\x01\x01", "the field 'Model.31'"),
        ("gradient_boosted_trees_header.pb", b"\x78\x01", "the field 'BoostedTrees.15'"),
        ("data_spec.pb", b"\x0a\x02\x78\x01", "the field 'Column.15'"),
    ],
)
def test_a_postprocessor_or_a_field_of_a_newer_library_is_refused(name, field, message, tmp_path):
    fit(Boosted, "binary", **SMALL).save(str(tmp_path))
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes() + field)
    with pytest.raises(errors.UnsupportedError, match=message):
        trees.from_model(tmp_path)
