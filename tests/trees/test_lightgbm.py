import jax
import numpy as np
import pytest

from tests.compiled import assert_raises_when_compiled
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

lgb = pytest.importorskip("lightgbm")
pytest.importorskip("treelite")
X, Y = make_data()
SMALL = {"n_estimators": 4, "num_leaves": 8, "max_depth": 4, "n_jobs": 1, "verbose": -1}
SMALL |= {"min_data_per_group": 2, "cat_smooth": 1, "min_child_samples": 3}
SPECIALS = (np.nan, np.inf, -np.inf, 1e-35, -1e-35)


@pytest.mark.parametrize("categories", [[FEW], [FEW, MANY]], ids=["few", "many"])
def test_every_strategy(categories):
    model = lgb.LGBMClassifier(**SMALL).fit(X, labels(Y, "classes"), categorical_feature=categories)
    fn, params, rows = check(
        model,
        model.predict_proba,
        X,
        SPECIALS,
        STRATEGIES,
        lambda x: model.predict(x, pred_leaf=True),
    )
    assert_close(fn(params, rows, output="margin")[0], model.predict(rows, raw_score=True))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("number", {"zero_as_missing": True}),
        ("number", {"use_missing": False}),
        ("number", {"reg_sqrt": True}),
        ("number", {"objective": "quantile"}),
        ("number", {"boosting_type": "dart"}),
        ("number", {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}),
        ("number", {"min_split_gain": 1e9}),
        ("positive", {"objective": "poisson"}),
        ("binary", {"objective": "cross_entropy"}),
        ("binary", {"objective": "cross_entropy_lambda"}),
    ],
    ids=str,
)
def test_regressors(kind, options):
    model = lgb.LGBMRegressor(**SMALL, **options).fit(X, labels(Y, kind), categorical_feature=[FEW])
    check(model, model.predict, X, SPECIALS)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("binary", {"sigmoid": 0.7}),
        ("classes", {"objective": "multiclassova", "sigmoid": 2.0}),
        ("classes", {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}),
    ],
    ids=str,
)
def test_classifiers_and_their_files(kind, options, tmp_path):
    model = lgb.LGBMClassifier(**SMALL, **options).fit(X, labels(Y, kind))
    check(model, model.predict_proba, X)
    model.booster_.save_model(path := tmp_path / "model.txt")
    check(path, model.predict_proba, X)


def test_several_classes_under_an_objective_of_the_users():
    def squares(y, margins):
        return margins - np.eye(3)[y.astype(int)], np.ones_like(margins)

    model = lgb.LGBMClassifier(**SMALL, objective=squares).fit(X, labels(Y, "classes"))
    check(model, model.booster_.predict, X)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("shrinkage=", "leaf_slope=1\nshrinkage=", "field 'leaf_slope'"),
        ("label_index=", "clip_output\nlabel_index=", "field 'clip_output'"),
        ("version=v4", "version=v5", "version 'v5'"),
        ("objective=regression", "objective=regression log", "option 'log'"),
        ("decision_type=", "decision_type=9", "decision '9"),
    ],
)
def test_what_a_newer_library_adds_is_refused(old, new, named, tmp_path):
    text = lgb.LGBMRegressor(**SMALL).fit(X, Y).booster_.model_to_string()
    (path := tmp_path / "model.txt").write_text(text.replace(old, new, 1))
    with pytest.raises(errors.UnsupportedError, match=named):
        trees.from_model(path)


def test_a_classifier_that_skips_trees_is_refused():
    model = lgb.LGBMClassifier(**SMALL, pred_early_stop=True).fit(X, labels(Y, "binary"))
    with pytest.raises(errors.UnsupportedError, match="pred_early_stop"):
        trees.from_model(model)
    check(model.set_params(pred_early_stop=False), model.predict_proba, X)


def test_ranker():
    model = lgb.LGBMRanker(**SMALL).fit(X, labels(Y, "classes"), group=[20] * 30)
    check(model, model.predict, X)


def test_early_stopping():
    train = lgb.Dataset(X, Y)
    booster = lgb.train(
        {"verbose": -1, "num_threads": 1, "num_leaves": 4, "early_stopping_round": 2},
        train,
        valid_sets=[lgb.Dataset(X, np.roll(Y, 1), reference=train)],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.num_trees()
    check(booster, booster.predict, X)


def test_float64_is_exact_with_x64_and_warns_without():
    model = lgb.LGBMRegressor(**SMALL).fit(X, Y, categorical_feature=[FEW])
    with jax.enable_x64():
        for strategy in STRATEGIES:
            fn, params = trees.from_model(model, strategy)
            rows = edge_rows(fn, X, dtype=np.float64)
            np.testing.assert_allclose(fn(params, rows)[0], model.predict(rows), atol=1e-12)
    fn, params = trees.from_model(model)
    want, compiled = model.predict(rows), jax.jit(fn)
    assert_close(fn(params, rows)[0], want)
    assert_close(compiled(params, fn.encode(rows))[0], want)
    narrow = rows[np.abs(rows).max(1) < 1e30].astype(np.float32)
    assert_close(compiled(params, fn.encode(narrow))[0], model.predict(narrow))
    assert_close(compiled(params, X.astype(np.float64))[0], model.predict(X))
    assert_raises_when_compiled(compiled, params, rows, kind=errors.PrecisionError, match="encode")
    times = np.full(X.shape, 1_700_000_000_000)
    assert_raises_when_compiled(compiled, params, times, match="large integers")


def test_refusals(tmp_path):
    model = lgb.LGBMRegressor(**SMALL, linear_tree=True).fit(X, Y)
    with pytest.raises(errors.UnsupportedError, match="linear_tree"):
        trees.from_model(model)
    (path := tmp_path / "model.txt").write_text(model.booster_.model_to_string()[:1500])
    with pytest.raises(errors.ModelFormatError, match="truncated"):
        trees.from_model(path)
