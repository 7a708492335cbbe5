"""How each subject's explanation changes from their first visit to their last."""

import numpy as np
import pandas as pd
from scipy import stats

from cohortlens.arrays import Floats, Ints
from cohortlens.learners.encoding import Encoder
from cohortlens.markers.groups import LEAST_SUBJECTS, Explained, quantiles
from cohortlens.seeds import Seed
from cohortlens.stats import contrasts
from cohortlens.stats.cosine import cosine_distance

LEAST_VISITS = 3
LEAST_FOR_SIGN_FLIPS = 8
REVERTED = "reverted"


def in_time_order(subjects: Ints, labels: Ints, months: Floats) -> pd.DataFrame:
    """Return `row, subject, stage, months`, the earliest visits first."""
    columns = {"row": range(len(months)), "subject": subjects, "stage": labels, "months": months}
    return pd.DataFrame(columns).sort_values("months", kind="stable")


def _course_name(start: str, end: str) -> str:
    return f"stable {start}" if start == end else f"{start} to {end}"


def courses(explained: Explained, months: Floats) -> pd.DataFrame:
    """Return each subject's `first` and `last` row, stages, course and distances, by number."""
    visits = in_time_order(explained.subjects, explained.labels, months)
    visits["reverted"] = visits["stage"] < visits.groupby("subject")["stage"].cummax()
    table = visits.groupby("subject").agg(
        first=("row", "first"),
        last=("row", "last"),
        start=("stage", "first"),
        end=("stage", "last"),
        visits=("row", "size"),
        reverted=("reverted", "any"),
    )
    table = table[table["visits"] >= LEAST_VISITS]
    first = table["first"].to_numpy()
    last = table["last"].to_numpy()
    names = explained.classes
    ends_lower = table["end"] < table["start"]
    reverted = table["reverted"] if explained.protocol.reverts_at_any_visit else ends_lower
    course = [
        REVERTED if back else _course_name(names[start], names[end])
        for start, end, back in zip(table["start"], table["end"], reverted, strict=True)
    ]
    return table.assign(
        course=pd.array(course, "str"),
        reverted=reverted,
        elapsed=months[last] - months[first],
        distance=cosine_distance(explained.vectors[first], explained.vectors[last]),
        raw_score_distance=cosine_distance(
            explained.standardised[first], explained.standardised[last]
        ),
        noise_floor=(explained.noise[first] + explained.noise[last]) / 2,
    )


def ancova(
    distance: Floats, group: pd.Series, covariates: pd.DataFrame, robust: bool
) -> tuple[pd.DataFrame, pd.Series]:
    """Return tests between the groups, and their means at the covariates' means."""
    from statsmodels.regression.linear_model import OLS

    codes, names = pd.factorize(group)
    design = np.eye(len(names))[codes]
    if covariates.shape[1]:
        for column in Encoder.fit(covariates, scale=True)(covariates).T:
            # A level that one or two subjects hold would fit them exactly, and so would a copy.
            if (
                np.sum(column != np.median(column)) > 2
                and np.linalg.matrix_rank(wider := np.column_stack([design, column]))
                > design.shape[1]
            ):
                design = wider
    fit = OLS(distance, design).fit(cov_type="HC3" if robust else "nonrobust")
    means, covariance = fit.params[: len(names)], fit.cov_params()[: len(names), : len(names)]
    freedom = (
        np.minimum(np.bincount(codes) - 1.0, fit.df_resid)
        if robust
        else np.full(len(names), fit.df_resid)
    )
    tests = contrasts.wald_tests(list(names), means, covariance, freedom)
    return contrasts.with_holm(tests), pd.Series(means, names)


def _mean_limits(changes: Floats) -> tuple[Floats, Floats]:
    margin = (
        stats.t.isf(contrasts.ALPHA / 2, len(changes) - 1)
        * changes.std(axis=0, ddof=1)
        / np.sqrt(len(changes))
    )
    return changes.mean(axis=0) - margin, changes.mean(axis=0) + margin


def _score_changes(
    explained: Explained, groups: dict[str, pd.DataFrame], seed: Seed
) -> pd.DataFrame:
    """Test each score's change in SHAP value, toward the class in which the subject ends."""
    ends = []
    for members in groups.values():
        rows = members[["first", "last"]].to_numpy().T
        toward = (
            explained.predicted[rows]
            if explained.protocol.predicted_class_only
            else members["end"].iloc[0]
        )
        ends.append(explained.shap[rows, :, toward])
    tests = contrasts.sign_flip_tests([last - first for first, last in ends], seed)
    tables = [
        pd.DataFrame(
            {
                "course": name,
                "converts": members["end"].iloc[0] > members["start"].iloc[0],
                "feature": list(explained.features),
                "first": first.mean(axis=0),
                "last": last.mean(axis=0),
                "change": (last - first).mean(axis=0),
                **dict(zip(("low", "high"), _mean_limits(last - first), strict=True)),
                "p": plain,
                "p_adjusted": corrected if explained.protocol.corrects_sign_flips else plain,
            }
        )
        for (name, members), (first, last), (plain, corrected) in zip(
            groups.items(), ends, tests, strict=True
        )
    ]
    return pd.concat(tables, ignore_index=True)


def change_over_time(
    explained: Explained, table: pd.DataFrame, covariates: pd.DataFrame, seed: Seed
) -> dict[str, pd.DataFrame]:
    """Return `courses`, and where groups are large enough `course_tests` and `score_changes`."""
    table = table.assign(converts=table["end"] > table["start"]).sort_values(
        ["reverted", "converts", "start", "end"], kind="stable"
    )
    groups = {str(name): members for name, members in table.groupby("course", sort=False)}
    tested = [
        name
        for name, members in groups.items()
        if name != REVERTED and len(members) >= LEAST_SUBJECTS
    ]
    summary = pd.DataFrame(
        [
            {
                "course": name,
                "subjects": len(members),
                "tested": name in tested,
                "mean": members["distance"].mean(),
                "sd": members["distance"].std(),
            }
            | quantiles(members["distance"].to_numpy())
            | members[["elapsed", "raw_score_distance", "noise_floor"]].mean().to_dict()
            for name, members in groups.items()
        ]
    )
    tables = {"courses": summary}
    if len(tested) > 1:
        part = table[table["course"].isin(tested)]
        adjust = covariates.take(part["first"].to_numpy()).reset_index(drop=True)
        if explained.protocol.adjusts_for_elapsed_time:
            adjust = adjust.assign(**{"elapsed time": part["elapsed"].to_numpy()})
        tables["course_tests"], means = ancova(
            part["distance"].to_numpy(), part["course"], adjust, explained.protocol.robust_errors
        )
        summary["adjusted_mean"] = summary["course"].map(means)
    if large := {
        name: members
        for name, members in groups.items()
        if name != REVERTED and len(members) >= LEAST_FOR_SIGN_FLIPS
    }:
        tables["score_changes"] = _score_changes(explained, large, seed)
    return tables
