import jax
import numpy as np
import pytest
from numpy.lib.recfunctions import append_fields

from tests.trees.support import (
    FEW,
    MANY,
    STRATEGIES,
    assert_close,
    check,
    edge_rows,
    labels,
    make_data,
)
from tf2jax import errors, trees

ensemble, tree = pytest.importorskip("sklearn.ensemble"), pytest.importorskip("sklearn.tree")
pytest.importorskip("treelite")
X, Y = make_data()
FULL_X, FULL_Y = make_data(missing=False)
SMALL = {"n_estimators": 4, "max_depth": 4, "random_state": 0}
HISTOGRAM = {"max_iter": 4, "max_depth": 4, "min_samples_leaf": 3, "random_state": 0}


@pytest.fixture(autouse=True)
def one_thread():
    with pytest.importorskip("threadpoolctl").threadpool_limits(1):
        yield


def predictor(model):
    return getattr(model, "predict_proba", model.predict)


def test_every_strategy():
    model = ensemble.RandomForestClassifier(**SMALL).fit(X, labels(Y, "classes"))
    check(model, model.predict_proba, X, strategies=STRATEGIES, leaves=model.apply)


@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("number", tree.DecisionTreeRegressor(random_state=0)),
        ("binary", tree.DecisionTreeClassifier(random_state=0, class_weight={0: 1, 1: 3})),
        ("classes", tree.ExtraTreeClassifier(random_state=0)),
        ("numbers", ensemble.RandomForestRegressor(**SMALL)),
        ("number", ensemble.ExtraTreesRegressor(**SMALL)),
        ("binary", ensemble.HistGradientBoostingClassifier(**HISTOGRAM)),
        ("classes", ensemble.HistGradientBoostingClassifier(**HISTOGRAM)),
        ("positive", ensemble.HistGradientBoostingRegressor(**HISTOGRAM, loss="poisson")),
        ("positive", ensemble.HistGradientBoostingRegressor(**HISTOGRAM, loss="gamma")),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_models_that_take_missing_values(kind, model):
    check(model.fit(X, labels(Y, kind)), predictor(model), X)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("number", {"loss": "huber"}),
        ("number", {"n_estimators": 200, "n_iter_no_change": 1, "tol": 0.2}),
        ("binary", {"loss": "exponential"}),
        ("binary", {"init": "zero"}),
        ("classes", {}),
    ],
    ids=str,
)
def test_gradient_boosting(kind, options):
    is_number = kind == "number"
    make = ensemble.GradientBoostingRegressor if is_number else ensemble.GradientBoostingClassifier
    model = make(**SMALL | options).fit(FULL_X, labels(FULL_Y, kind))
    fn, params, rows = check(model, predictor(model), FULL_X, (), leaves=model.apply)
    if not is_number:
        assert_close(fn(params, rows, output="margin")[0], model.decision_function(rows))


def test_categories_of_any_value_and_unknown_ones():
    x = X.copy()
    x[:, FEW] = x[:, FEW] * 1.5 - 0.5
    model = ensemble.HistGradientBoostingRegressor(**HISTOGRAM, categorical_features=[FEW, MANY])
    check(model.fit(x, Y), model.predict, x, strategies=STRATEGIES)


needs_categories = pytest.mark.skipif(
    "categorical_features" not in tree.DecisionTreeRegressor().get_params(),
    reason="Trees take categories from scikit-learn 1.10 on.",
)


@needs_categories
@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("number", tree.DecisionTreeRegressor(max_depth=5, ccp_alpha=0.01, random_state=0)),
        ("binary", ensemble.RandomForestClassifier(**SMALL)),
        ("classes", ensemble.ExtraTreesClassifier(**SMALL)),
    ],
    ids=["tree", "sets of bits", "hashes"],
)
def test_trees_with_categories(kind, model):
    x = X.copy()
    x[:, FEW] = x[:, FEW] * 1.5 - 0.5
    model.set_params(categorical_features=[FEW, MANY]).fit(x, labels(Y, kind))
    check(model, predictor(model), x, leaves=model.apply)
    for member in getattr(model, "estimators_", ())[:1]:
        with pytest.raises(errors.UnsupportedError, match="Only its forest"):
            trees.from_model(member)


@needs_categories
def test_categories_are_told_apart_before_features_are_rounded():
    x = X.astype(float)
    x[:, FEW], x[:, MANY] = x[:, FEW] / 10, x[:, MANY] + 2**25
    model = ensemble.RandomForestRegressor(**SMALL, categorical_features=[FEW, MANY]).fit(x, Y)
    with jax.enable_x64():
        fn, params = trees.from_model(model)
        rows = edge_rows(fn, x, dtype=np.float64)
        assert_close(fn(params, rows)[0], model.predict(rows))


def test_a_forest_that_saw_one_class():
    model = ensemble.RandomForestClassifier(**SMALL).fit(X, np.zeros(len(X), int))
    check(model, model.predict_proba, X)


def test_the_fitted_trees_and_link_count_whatever_the_parameters_say_now():
    forest = ensemble.RandomForestRegressor(**SMALL).fit(X, Y).set_params(n_estimators=9)
    check(forest, forest.predict, X)
    boosted = ensemble.HistGradientBoostingRegressor(**HISTOGRAM, loss="poisson")
    boosted.fit(X, labels(Y, "positive")).set_params(loss="squared_error")
    check(boosted, boosted.predict, X)


def test_what_a_newer_library_adds_is_refused():
    model = ensemble.HistGradientBoostingRegressor(**HISTOGRAM).fit(X, Y)
    first = model._predictors[0][0]
    first.nodes = append_fields(first.nodes, "slope", np.ones(len(first.nodes)), usemask=False)
    with pytest.raises(errors.UnsupportedError, match="the field 'slope'"):
        trees.from_model(model)

    class Smooth(tree.DecisionTreeRegressor):
        __module__ = tree.DecisionTreeRegressor.__module__

        def __init__(self, smoothing=0):
            super().__init__()
            self.smoothing = smoothing

    trees.from_model(Smooth().fit(X, Y))
    with pytest.raises(errors.UnsupportedError, match="the parameter 'smoothing'"):
        trees.from_model(Smooth(1).fit(X, Y))


def test_a_subclass_that_predicts_in_its_own_way():
    class Doubling(tree.DecisionTreeRegressor):
        def predict(self, x):
            return 2 * super().predict(x)

    with pytest.raises(errors.UnsupportedError, match="Doubling has a predict of its own"):
        trees.from_model(Doubling().fit(X, Y))


def test_refusals():
    with pytest.raises(errors.InputError, match="not fitted"):
        trees.from_model(ensemble.RandomForestRegressor())
    with pytest.raises(errors.UnsupportedError, match="IsolationForest"):
        trees.from_model(ensemble.IsolationForest(n_estimators=2).fit(FULL_X))
    with pytest.raises(errors.UnsupportedError, match="several outputs"):
        trees.from_model(tree.DecisionTreeClassifier().fit(X, labels(Y, "flags")))
    model = ensemble.GradientBoostingRegressor(**SMALL, init=tree.DecisionTreeRegressor())
    with pytest.raises(errors.UnsupportedError, match="init"):
        trees.from_model(model.fit(FULL_X, FULL_Y))


def test_a_float64_column_keeps_its_digits_beside_a_column_on_the_device():
    frame = pytest.importorskip("pandas").DataFrame({"a": np.ones(50), "b": 1e9 + np.arange(50)})
    model = ensemble.HistGradientBoostingRegressor(max_iter=1).fit(frame, np.arange(50))
    fn, params = trees.from_model(model)
    got, _ = fn(params, {"a": jax.numpy.ones(50), "b": frame["b"].to_numpy()})
    assert_close(got, model.predict(frame))
