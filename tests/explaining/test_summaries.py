import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from cohortlens.explaining.summaries import directions


@pytest.mark.parametrize("share_missing", [0, 0.4])
def test_a_direction_is_spearmans_correlation_among_those_measured(share_missing):
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.normal(size=80), rng.integers([4, 2], size=(80, 2))])
    values[rng.random(values.shape) < share_missing] = np.nan
    shap = np.nan_to_num(values * [1, -1, 1] + rng.normal(size=values.shape)).round(1)
    features = pd.DataFrame(values, columns=["fine", "tied", "text"])
    features["text"] = features["text"].map({0: "no", 1: "yes"})
    expected = [
        spearmanr(*pair, nan_policy="omit").statistic for pair in zip(values.T, shap.T, strict=True)
    ]
    found = directions("", shap, features).sort_index()
    assert found["correlation"].tolist() == pytest.approx(expected)


def test_a_constant_or_text_of_three_values_has_no_direction():
    features = pd.DataFrame({"constant": 1.0, "ward": [*"abcabc"]})
    assert directions("", np.arange(12.0).reshape(6, 2), features)["correlation"].isna().all()
