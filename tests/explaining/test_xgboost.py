from functools import partial

import numpy as np
import pytest
import xgboost
from awkward_rows import assert_enumerated, awkward_table

import cohortlens as cl

SMALL = {"n_estimators": 6, "max_depth": 4, "min_child_weight": 0, "n_jobs": 1}


def margin(model):
    return partial(model.predict, output_margin=True)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "options", [{}, {"max_cat_to_onehot": 50}, {"booster": "dart", "rate_drop": 0.5}]
)
def test_categories_equal_enumeration_in_any_order_of_their_levels(options, seed):
    X, y, new = awkward_table(seed, n_classes=2 + seed, categories=True)
    model = xgboost.XGBClassifier(**SMALL, **options, enable_categorical=True).fit(X, y)
    new["site"] = new["site"].cat.set_categories(new["site"].dropna().unique().tolist())
    explanation = assert_enumerated(model, margin(model), new, pairs=seed == 1)
    assert explanation.units == ("softmax input" if seed else "log-odds")


def test_early_stopping_keeps_the_categories_and_a_new_one_is_refused():
    X, y, new = awkward_table(0, categories=True)
    model = xgboost.XGBClassifier(n_jobs=1, early_stopping_rounds=3, enable_categorical=True)
    model.fit(X[:160], y[:160], eval_set=[(X[160:], y[160:])], verbose=False)
    new["sex"] = new["sex"].cat.reorder_categories(["M", "F"])
    assert_enumerated(model, margin(model), new)
    new["sex"] = new["sex"].cat.rename_categories({"F": "female"})
    with pytest.raises(cl.CohortError, match="female"):
        cl.explain(model, new, new)


def test_codes_that_are_new_negative_or_fractional():
    X, y, new = awkward_table(1, categories=True)
    X, new = (
        each.assign(site=each["site"].cat.codes + 1, sex=each["sex"].cat.codes).to_numpy(copy=True)
        for each in (X, new)
    )
    new[:8, 1], new[:3, 3] = [-0.5, 4.7, -1, 45, 1e9, np.nan, 0, 40], [-0.5, 0.5, 2]
    model = xgboost.XGBClassifier(**SMALL, feature_types=list("qcqcqq"), enable_categorical=True)
    assert_enumerated(model.fit(X, y), margin(model), new)


@pytest.mark.parametrize(
    "options",
    [
        {"multi_strategy": "multi_output_tree"},
        {"num_parallel_tree": 2, "subsample": 0.7},
        {"tree_method": "exact", "gamma": 2},  # pruning leaves unused nodes behind
    ],
)
def test_other_layouts_of_trees(options):
    X, y, new = awkward_table(0, n_classes=3)
    model = xgboost.XGBClassifier(**SMALL, **options).fit(X, y)
    assert_enumerated(model, margin(model), new)


def test_a_booster_is_told_its_missing_code():
    X, y, new = awkward_table(0)
    matrix = partial(xgboost.DMatrix, missing=-999)
    settings = {"objective": "binary:logistic", "nthread": 1}
    booster = xgboost.train(settings, matrix(X.fillna(-999), y), 6)
    new = new.fillna(-999)
    assert_enumerated(booster, lambda rows: margin(booster)(matrix(rows)), new, missing=-999)
    with pytest.warns(UserWarning, match="missing=-999"):
        cl.explain(booster, new, new)
    with pytest.raises(cl.CohortError, match="Only XGBoost"):
        cl.explain(cl.ForestClassifier(2).fit(X, y), new, new, missing=-999)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_linear_booster_with_early_stopping(n_classes):
    X, y, new = awkward_table(0, n_classes)
    model = xgboost.XGBClassifier(booster="gblinear", early_stopping_rounds=2, n_jobs=1)
    model.fit(X[:160], y[:160], eval_set=[(X[160:], y[160:])], verbose=False)
    assert_enumerated(model, margin(model), new)
