import json

import jax
import numpy as np
import pytest

from tests.trees.support import STRATEGIES, assert_close, check, labels, make_data
from tf2jax import errors, trees

xgb = pytest.importorskip("xgboost")
pytest.importorskip("treelite")
VERSION = tuple(map(int, xgb.__version__.split(".")[:2]))
X, Y = make_data()
SMALL = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1}
CATEGORICAL = {"enable_categorical": True, "feature_types": list("qqqqcc")}


@pytest.mark.parametrize("options", [{}, CATEGORICAL], ids=["numbers", "categories"])
def test_every_strategy(options):
    model = xgb.XGBClassifier(**SMALL, **options).fit(X, labels(Y, "classes"))
    specials = (np.nan, np.inf, -np.inf)
    fn, params, rows = check(model, model.predict_proba, X, specials, STRATEGIES)
    assert_close(fn(params, rows, output="margin")[0], model.predict(rows, output_margin=True))


def test_leaves_of_pruned_trees():
    model = xgb.XGBRegressor(**SMALL | {"max_depth": 5}, tree_method="exact", gamma=15).fit(X, Y)
    check(model, model.predict, X, leaves=model.apply)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("number", {"base_score": 3.0}),
        ("number", {"objective": "reg:absoluteerror"}),
        ("number", {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]}),
        ("number", {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55]}),
        ("number", {"booster": "dart", "rate_drop": 0.5}),
        ("number", {"missing": 0.0}),
        ("number", {"max_cat_to_onehot": 100, **CATEGORICAL}),
        ("positive", {"objective": "count:poisson"}),
        ("positive", {"objective": "reg:tweedie"}),
        ("positive", {"objective": "survival:cox"}),
        ("binary", {"objective": "reg:logistic"}),
        ("binary", {"objective": "binary:logistic"}),
        ("binary", {"objective": "binary:logitraw"}),
        ("binary", {"objective": "binary:hinge"}),
        ("numbers", {}),
        ("numbers", {"multi_strategy": "multi_output_tree"}),
    ],
    ids=str,
)
def test_regressors(kind, options):
    model = xgb.XGBRegressor(**SMALL, **options).fit(X, labels(Y, kind))
    check(model, model.predict, X)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("binary", {}),
        ("flags", {}),
        ("classes", {"objective": "multi:softmax"}),
        ("classes", {"num_parallel_tree": 2, "subsample": 0.5}),
        ("classes", {"multi_strategy": "multi_output_tree"}),
    ],
    ids=str,
)
def test_classifiers(kind, options):
    model = xgb.XGBClassifier(**SMALL, **options).fit(X, labels(Y, kind))
    check(model, model.predict_proba, X)


def check_with_files(model, folder):
    for suffix in (".json", ".ubj"):
        model.save_model(path := folder / f"model{suffix}")
        fn, params, rows = check(path, model.predict, X)
    assert_close(fn(params, rows, output="margin")[0], model.predict(rows, output_margin=True))


def test_an_unbiased_ranker(tmp_path):
    model = xgb.XGBRanker(**SMALL, lambdarank_unbiased=True)
    check_with_files(model.fit(X, labels(Y, "classes"), qid=np.arange(len(X)) // 20), tmp_path)


@pytest.mark.filterwarnings("ignore:.*booster=dart")
def test_dropout(tmp_path):
    # Before 3.4, dropout takes no leaves that are vectors.
    leaves = {"multi_strategy": "multi_output_tree"} if VERSION >= (3, 4) else {}
    model = xgb.XGBRegressor(**SMALL, **leaves, booster="dart", rate_drop=0.5, one_drop=1)
    check_with_files(model.fit(X, labels(Y, "numbers")), tmp_path)


def edited(model, folder, edit):
    document = json.loads(model.get_booster().save_raw("json"))
    edit(document)
    (path := folder / "edited.json").write_text(json.dumps(document))
    return path


@pytest.mark.parametrize(("version", "order"), [([3, 3, 0], np.asarray), ([3, 4, 0], np.sort)])
def test_quantiles_are_sorted_if_the_version_that_wrote_them_did(version, order, tmp_path):
    model = xgb.XGBRegressor(**SMALL, objective="reg:quantileerror", quantile_alpha=[0.48, 0.5])
    path = edited(model.fit(X, Y), tmp_path, lambda document: document.update(version=version))
    margins = model.predict(X, output_margin=True)
    assert (np.diff(margins) < 0).any()
    check(path, lambda x: order(model.predict(x, output_margin=True)), X)


def test_the_margin_of_a_classifier_that_saw_one_class():
    model = xgb.XGBClassifier(**SMALL).fit(X, np.zeros(len(X), int))
    fn, params = trees.from_model(model, output="margin")
    assert_close(fn(params, X)[0], model.predict(X, output_margin=True))


@pytest.mark.parametrize(
    "place",
    [
        "",
        "learner",
        "learner learner_model_param",
        "learner objective",
        "learner gradient_booster",
        "learner gradient_booster model",
        "learner gradient_booster model trees 0",
        "learner gradient_booster model trees 0 tree_param",
    ],
)
def test_a_field_of_a_newer_library_is_refused(place, tmp_path):
    def add_field(part):
        for key in place.split():
            part = part[int(key) if key.isdigit() else key]
        part["smoothing"] = "1"

    with pytest.raises(errors.UnsupportedError):
        trees.from_model(edited(xgb.XGBRegressor(**SMALL).fit(X, Y), tmp_path, add_field))


def test_an_objective_of_a_newer_library_is_named(tmp_path):
    def rename(document):
        document["learner"]["objective"]["name"] = "reg:expectileerror"

    with pytest.raises(errors.UnsupportedError, match="the objective 'reg:expectileerror'"):
        trees.from_model(edited(xgb.XGBRegressor(**SMALL).fit(X, Y), tmp_path, rename))


@pytest.mark.parametrize("suffix", [".json", ".ubj"])
def test_early_stopping_holds_for_estimators_and_their_files(tmp_path, suffix):
    y = labels(Y, "classes")
    options = {"n_estimators": 30, "early_stopping_rounds": 2, "num_parallel_tree": 2}
    model = xgb.XGBClassifier(**SMALL | options)
    model.fit(X, y, eval_set=[(X, np.roll(y, 1))], verbose=False)
    booster = model.get_booster()
    assert model.best_iteration + 1 < booster.num_boosted_rounds()
    model.save_model(path := tmp_path / f"model{suffix}")
    check(path, model.predict_proba, X)
    check(model, model.predict_proba, X)
    check(booster, booster.inplace_predict, X)


@pytest.mark.parametrize("suffix", [".json", ".ubj"])
def test_a_file_takes_its_features_by_name(tmp_path, suffix):
    names = ["z", 'quoted "a"', "é", "b", "c", "d"]
    booster = xgb.train({"nthread": 1}, xgb.DMatrix(X, Y, feature_names=names), 2)
    booster.save_model(path := tmp_path / f"model{suffix}")
    fn, params = trees.from_model(path)
    columns = dict(sorted(zip(names, X.T, strict=True)))
    assert_close(jax.jit(fn)(params, columns)[0], booster.inplace_predict(X))


@pytest.mark.parametrize("suffix", [".json", ".ubj"])
def test_a_data_frame_with_categories_is_given_as_codes(tmp_path, suffix):
    pandas = pytest.importorskip("pandas")
    kinds = pandas.Categorical(np.array(list("wxyz"))[np.digitize(Y, [-1, 0, 1])])
    frame = pandas.DataFrame({"a": X[:, 0], "kind": kinds})
    model = xgb.XGBRegressor(**SMALL, enable_categorical=True).fit(frame, Y)
    model.save_model(path := tmp_path / f"model{suffix}")
    fn, params = trees.from_model(path)
    assert_close(fn(params, frame.assign(kind=kinds.codes))[0], model.predict(frame))
    with pytest.raises(errors.InputTypeError, match=r"'kind'.*codes"):
        fn(params, frame)


def test_a_binary_booster_gives_both_classes():
    model = xgb.XGBClassifier(**SMALL).fit(X, labels(Y, "binary"))
    check(model.get_booster(), model.predict_proba, X)


def test_refusals(tmp_path):
    with pytest.raises(errors.UnsupportedError, match="gblinear"):
        trees.from_model(xgb.XGBRegressor(booster="gblinear", n_estimators=1).fit(X, Y))
    with pytest.raises(errors.InputError, match="not fitted"):
        trees.from_model(xgb.XGBRegressor())
    xgb.XGBRegressor(**SMALL).fit(X, Y).save_model(path := tmp_path / "model.json")
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(errors.Tf2JaxError, match="cannot read this XGBoost model"):
        trees.from_model(path)
