import jax
import numpy as np
import pytest

from tests.trees.support import FEW, MANY, STRATEGIES, assert_close, check, labels, make_data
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


def test_a_float64_column_warns_beside_a_column_on_the_device():
    frame = pytest.importorskip("pandas").DataFrame({"a": np.arange(50.0), "b": np.ones(50)})
    model = ensemble.HistGradientBoostingRegressor(max_iter=1).fit(frame, frame["a"])
    fn, params = trees.from_model(model)
    assert fn.encode({"a": jax.numpy.ones(1), "b": np.full(1, 0.5)}).tolist() == [[1, 0.5]]
    with pytest.warns(errors.PrecisionWarning, match="x64") as caught:
        fn(params, {"a": jax.numpy.ones(1), "b": np.full(1, 0.1)})
    assert [warning.filename for warning in caught] == [__file__]
