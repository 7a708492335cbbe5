from functools import partial

import catboost
import numpy as np
import pytest
from awkward_rows import assert_enumerated, awkward_table
from numpy.testing import assert_allclose

import cohortlens as cl

SMALL = {"iterations": 10, "depth": 4, "learning_rate": 0.5, "thread_count": 1}
SMALL |= {"verbose": 0, "allow_writing_files": False}
POLICIES = ["SymmetricTree", "Depthwise", "Lossguide"]


def raw(model):
    return partial(model.predict, prediction_type="RawFormulaVal", thread_count=1)


def with_categories(seed, n_classes=2):
    """CatBoost refuses a missing category. The first column of categories is never split."""
    X, y, new = awkward_table(seed, n_classes, categories=True)
    X, new = (
        each.assign(site=each["site"].astype(str).fillna("none"), sex=each["sex"] == "F")
        for each in (X, new)
    )
    X.insert(0, "study", "A")
    new.insert(0, "study", "A")
    new.loc[::5, "site"] = "a new site"
    return X, y, new


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(("seed", "gaps"), [(0, "Min"), (1, "Max")])
def test_values_equal_enumeration(policy, seed, gaps):
    X, y, new = awkward_table(seed, n_classes=2 + seed)
    model = catboost.CatBoostClassifier(**SMALL, grow_policy=policy, nan_mode=gaps).fit(X, y)
    explanation = assert_enumerated(model, raw(model), new)
    assert explanation.units == ("softmax input" if seed else "log-odds")


@pytest.mark.parametrize("policy", POLICIES)
def test_one_hot_categories(policy):
    X, y, new = with_categories(0, n_classes=3)
    model = catboost.CatBoostClassifier(**SMALL, grow_policy=policy, one_hot_max_size=50)
    model.fit(X, y, cat_features=["study", "site", "sex"])
    sizes = np.abs(assert_enumerated(model, raw(model), new, pairs=True).values).sum(axis=(0, 2))
    assert sizes[4] > 0


def test_target_codes_are_exact_unless_they_combine_features():
    X, y, new = with_categories(1)
    fit = partial(catboost.CatBoostClassifier, cat_features=["study", "site", "sex"])
    model = fit(**SMALL, max_ctr_complexity=1).fit(X, y)
    assert assert_enumerated(model, raw(model), new).values[:, 2].any()
    model = fit(**SMALL | {"iterations": 200}, max_ctr_complexity=3).fit(X, y)
    assert cl.explain(model, new[:1], new[1:3], n_jobs=1).estimated


def test_a_stopped_scaled_and_reloaded_model_matches_columns_by_name(tmp_path):
    X, y, new = awkward_table(0, n_classes=0)
    X, new = (each.assign(unused=1.0).iloc[:, ::-1] for each in (X, new))
    model = catboost.CatBoostRegressor(**SMALL | {"iterations": 100}, early_stopping_rounds=3)
    model.fit(X[:160], y[:160], eval_set=(X[160:], y[160:])).set_scale_and_bias(0.5, [3])
    model.save_model(tmp_path / "model")
    model = catboost.CatBoostRegressor().load_model(tmp_path / "model")
    assert model.tree_count_ < 100
    straight = assert_enumerated(model, raw(model), new)
    assert straight.units == "prediction"
    assert_allclose(cl.explain(model, new.iloc[:, ::-1], new[12:]).values, straight.values)


def test_a_class_that_was_never_seen_is_estimated():
    X, y, new = awkward_table(0, n_classes=3)
    model = catboost.CatBoostClassifier(**SMALL, classes_count=4).fit(X, y)
    assert cl.explain(model, new[:1], new[1:3], n_jobs=1).estimated


def test_a_model_of_arrays():
    X, y, new = with_categories(0)
    model = catboost.CatBoostClassifier(**SMALL, cat_features=[0, 2, 4]).fit(X.to_numpy(), y)
    assert_enumerated(model, raw(model), new.to_numpy(), n_rows=1)
    with pytest.raises(cl.CohortError, match="cannot predict these rows"):
        cl.explain(model, *[new.assign(site=np.nan)] * 2)
