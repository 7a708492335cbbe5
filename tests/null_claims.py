"""What `markers` claims on a simulated cohort, for its tests and its benchmark."""

from made_up import CLASSES, cohort

import cohortlens as cl
from cohortlens.execution import Executor
from cohortlens.markers.study import MarkerStudy
from cohortlens.settings import MarkerSettings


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
        study = MarkerStudy(visits, MarkerSettings(budget=20, quick=True, seed=seed), executor)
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
