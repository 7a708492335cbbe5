"""How often the default tests of `markers` reject on simulated cohorts, with and without an effect.

Each cohort goes through the whole study, forests included, with a small budget.
"""

import sys

import numpy as np
import pandas as pd
from harness import show
from joblib import Parallel, delayed

import cohortlens as cl
from cohortlens.execution import Executor
from cohortlens.markers.study import Study
from cohortlens.settings import Settings

CLASSES = np.array(["mild", "moderate", "severe"])
N_SCORES, N_VISITS = 6, 4


def cohort(kind, seed, n_subjects=240):
    """Return visits whose scores are correlated within each subject.

    In "unrelated" cohorts the labels have nothing to do with the scores, so every null holds.
    A "continuum" has real signal on one scale of severity. "subtypes" adds two patterns to it.
    """
    rng, shape = np.random.default_rng(seed), (n_subjects, N_VISITS)
    severity = rng.uniform(-1, 1.7, (n_subjects, 1)) + rng.gamma(
        1.2, 0.12, (n_subjects, 1)
    ) * np.arange(N_VISITS)
    shown = rng.normal(size=(n_subjects, 1)) if kind == "unrelated" else 1.5 * severity
    scores = shown[..., None] * np.linspace(1, 0.5, N_SCORES) + 0.6 * rng.normal(
        size=(n_subjects, 1, N_SCORES)
    )
    scores = scores + 0.4 * rng.normal(size=(*shape, N_SCORES))
    if kind == "subtypes":  # the disease shows in one half of the scores or in the other
        half = (np.arange(N_SCORES) % 2 == rng.integers(2, size=(n_subjects, 1)))[:, None]
        scores = 0.6 * scores + half * 2.0 * (severity[..., None] + 1)
    table = pd.DataFrame(scores.reshape(-1, N_SCORES)).add_prefix("score")
    months = 12.0 * np.arange(N_VISITS) * rng.uniform(0.9, 1.1, (n_subjects, 1))
    return table.assign(
        id=np.arange(n_subjects).repeat(N_VISITS),
        month=months.ravel(),
        dx=CLASSES[np.digitize(severity.ravel(), (0, 1))],
        age=rng.normal(70, 6, n_subjects).repeat(N_VISITS),
    )


def claims(kind, seed, n_subjects=240):
    """Return which families of tests rejected; NaN where one could not run."""
    options = {
        "id": "id",
        "time": "month",
        "label": "dx",
        "classes": list(CLASSES),
        "covariates": "age",
    }
    visits = cl.load_cohort(cohort(kind, seed, n_subjects), "markers", **options)
    with Executor(1) as executor:
        study = Study(visits, Settings(budget=20, quick=True, seed=seed), executor)
        explained, references = study.classify()
        study.compare(explained, references)
        study.follow(explained, visits.months)
        if kind == "unrelated":
            study.look_ahead(visits.months)
    tables, found = study.tables, {"auc": study.summary["auc"]}
    families = {"course distance": tables.get("course_tests")}
    families |= (
        dict(list(tables["group_tests"].groupby("measure"))) if "group_tests" in tables else {}
    )
    for name, tests in families.items():
        if tests is not None:
            for level, rows in (
                ("omnibus", tests["first"].isna()),
                ("post hoc", tests["first"].notna()),
            ):
                found[f"{name}, {level}"] = (tests["p_adjusted"][rows] < 0.05).any()
    found["score changes"] = (tables["score_changes"]["p_adjusted"] < 0.05).any()
    found["subgroups"] = "subgroups" in tables and (tables["subgroups"]["k"] > 1).any()
    if "forecast" in tables:
        found["forecast gain"] = tables["forecast"]["low"].iloc[-1] > 0
    return found


def main(counts=(200, 200, 30)):
    shares = {}
    for kind, count in zip(("unrelated", "continuum", "subtypes"), counts, strict=True):
        found = Parallel(-1)(delayed(claims)(kind, seed) for seed in range(count))
        shares[f"{kind} ({count})"] = pd.DataFrame(found).astype(float).mean()
    show("null_tests", pd.DataFrame(shares).rename_axis("share of cohorts").reset_index())


if __name__ == "__main__":
    main(tuple(map(int, sys.argv[1:])))
