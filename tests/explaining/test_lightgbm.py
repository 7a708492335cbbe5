from functools import partial

import lightgbm
import numpy as np
import pytest
from awkward_rows import assert_enumerated, awkward_table
from numpy.testing import assert_allclose
from scipy.special import logit

import cohortlens as cl

SMALL = {"n_estimators": 8, "min_child_samples": 3, "min_data_per_group": 3, "cat_smooth": 1}
SMALL |= {"num_leaves": 12, "learning_rate": 0.5, "n_jobs": 1, "verbose": -1}


def raw(model):
    return partial(model.predict, raw_score=True)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "options", [{}, {"zero_as_missing": True}, {"use_missing": False}, {"boosting_type": "dart"}]
)
def test_values_equal_enumeration(options, seed):
    X, y, new = awkward_table(seed, n_classes=2 + seed % 2, categories=seed > 0)
    model = lightgbm.LGBMClassifier(**SMALL, **options).fit(X, y)
    explanation = assert_enumerated(model, raw(model), new, pairs=seed == 1)
    assert explanation.units == ("softmax input" if seed % 2 else "log-odds")


def test_rows_on_and_beside_each_threshold_are_routed_in_double_precision():
    X, y, _ = awkward_table(0, n_classes=0, gaps=False)
    model = lightgbm.LGBMRegressor(**SMALL).fit(X.to_numpy(), y)
    cuts = model.booster_.trees_to_dataframe()["threshold"].dropna().unique()
    cells = np.concatenate([cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)])
    assert_enumerated(model, raw(model), np.tile(cells[:, None], 4), n_rows=1)


def test_categories_match_by_name_and_may_be_new():
    X, y, new = awkward_table(0, categories=True)
    model = lightgbm.LGBMClassifier(**SMALL).fit(X, y)
    new["site"] = new["site"].astype(str).mask(new.index % 5 == 0, "a new site").astype("category")
    whole = assert_enumerated(model, raw(model), new)
    apart = [
        part.assign(site=part["site"].cat.remove_unused_categories())
        for part in (new[:5], new[12:])
    ]
    assert_allclose(cl.explain(model, *apart).values, whole.values[:5], atol=1e-12)
    with pytest.raises(cl.CohortError, match="fitted on 2 category columns, not 1"):
        cl.explain(model, *[new.astype({"site": str})] * 2)


def test_codes_that_are_negative_fractional_or_huge():
    X, y, new = awkward_table(1, categories=True)
    X, new = (
        each.assign(site=each["site"].cat.codes, sex=each["sex"].cat.codes).to_numpy(copy=True)
        for each in (X, new)
    )
    new[:8, 1] = [-0.5, 3.7, -1, 41, 1e6, np.nan, 0, 39]
    model = lightgbm.LGBMClassifier(**SMALL).fit(X, y, categorical_feature=[1, 3])
    assert_enumerated(model, raw(model), new)


def test_a_booster_stops_at_its_best_round_and_matches_columns_by_name():
    X, y, new = awkward_table(0)
    booster = lightgbm.train(
        SMALL | {"objective": "binary", "n_estimators": 50, "early_stopping_round": 3},
        lightgbm.Dataset(X[:160], y[:160]),
        valid_sets=[lightgbm.Dataset(X[160:], y[160:])],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.num_trees()
    straight = assert_enumerated(booster, raw(booster), new)
    turned = cl.explain(booster, new.iloc[:, ::-1], new.iloc[12:, [1, 0, 3, 2]])
    assert_allclose(turned.values, straight.values)
    assert turned.feature_names == ["total tau", "change", "memory", "speed"]
    with pytest.raises(cl.CohortError, match="lacks the feature 'speed'"):
        cl.explain(booster, new.iloc[:, :3], new)


def test_a_model_without_names_takes_a_frame_by_position():
    X, y, new = awkward_table(0)
    booster = lightgbm.train(SMALL, lightgbm.Dataset(X.to_numpy(), y))
    assert assert_enumerated(booster, raw(booster), new).feature_names == list(new)


def test_a_forest_is_the_mean_of_its_trees():
    X, y, new = awkward_table(0)
    model = lightgbm.LGBMClassifier(**SMALL, boosting_type="rf", colsample_bytree=0.6).fit(X, y)
    assert_enumerated(model, lambda rows: logit(model.predict_proba(rows)[:, 1]), new)


@pytest.mark.parametrize(
    ("options", "units"),
    [
        ({"objective": "huber"}, "prediction"),
        ({"objective": "poisson"}, "decision score"),
        ({"reg_sqrt": True}, "decision score"),
        ({"objective": "binary", "sigmoid": 2}, "decision score"),
        ({"objective": lambda y, score: (score - y, np.ones(y.size))}, "decision score"),
        ({"min_split_gain": 1e9}, "prediction"),  # a single leaf
    ],
)
def test_units_follow_the_objective(options, units):
    X, y, new = awkward_table(0)
    model = lightgbm.LGBMRegressor(**SMALL, **options).fit(X, y)
    assert assert_enumerated(model, raw(model), new, n_rows=1).units == units


def test_linear_leaves_are_estimated():
    X, y, new = awkward_table(0, gaps=False)
    model = lightgbm.LGBMRegressor(**SMALL, linear_tree=True).fit(X, y)
    assert cl.explain(model, new[:1], new[1:3], n_jobs=1).estimated
