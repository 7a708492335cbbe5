"""What `markers` claims on a simulated cohort, for its tests and its benchmark."""

from made_up import CLASSES, cohort, with_gaps

import cohortlens as cl
from cohortlens.execution import Executor
from cohortlens.markers.study import MarkerStudy
from cohortlens.settings import MarkerSettings


def claims(kind, seed, n_subjects=240, gaps=None):
    """Return which families of tests rejected; NaN where one could not run.

    `gaps` names what missing scores depend on, as in `with_gaps`.
    """
    options = {
        "id": "id",
        "time": "month",
        "label": "dx",
        "classes": list(CLASSES),
        "covariates": "age",
    }
    table = cohort(kind, seed, n_subjects)
    table = with_gaps(table, gaps, seed) if gaps else table
    visits = cl.load_cohort(table, "markers", features="score*", **options)
    with Executor(1) as executor:
        study = MarkerStudy(visits, MarkerSettings(budget=20, quick=True, seed=seed), executor)
        explained, viewed, references = study.classify()
        study.compare(explained, references)
        study.follow(viewed, visits.months)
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
    if "subgroups" in tables:
        found["subgroups"] = (tables["subgroups"]["k"] > 1).any()
    if "forecast" in tables:
        found["forecast gain"] = tables["forecast"]["low"].iloc[-1] > 0
    return found
