import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cohortlens.stats.characteristics import characteristics, compare_clustered

RNG = np.random.default_rng


def test_with_single_rows_it_is_close_to_the_usual_tests():
    rng, everyone = RNG(0), np.arange(3000)
    groups = everyone % 3
    numbers, levels = pd.Series(rng.normal(0.05 * groups)), pd.Series(rng.choice([*"abc"], 3000))
    by_ranks = stats.kruskal(*(numbers[groups == group] for group in range(3))).pvalue
    by_counts = stats.chi2_contingency(pd.crosstab(levels, groups)).pvalue
    assert compare_clustered(numbers, groups, everyone)[1] == pytest.approx(by_ranks, rel=0.15)
    assert compare_clustered(levels, groups, everyone)[1] == pytest.approx(by_counts, rel=0.15)


def test_it_holds_its_level_with_repeated_visits():
    subjects, p = np.arange(60).repeat(5), []
    for seed in range(200):
        values = RNG(seed).normal(size=60)[subjects] + 0.3 * RNG(-seed % 999).normal(size=300)
        p.append(compare_clustered(pd.Series(values), subjects % 3, subjects)[1])
    assert 0.01 < np.mean(np.array(p) < 0.05) < 0.08


def test_a_class_that_no_one_starts_in_is_tested_on_the_rows_of_its_mean():
    subjects, strata = np.arange(40).repeat(2), np.arange(80) % 2
    scores = pd.DataFrame({"score": RNG(0).normal(2 * strata)})
    table = characteristics(scores, strata, ("well", "ill"), subjects, subjects)
    assert table["p"].max() < 0.001
