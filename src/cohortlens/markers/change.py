"""How each subject's explanation changes from their first visit to their last."""

import numpy as np
import pandas as pd
from scipy import stats

from cohortlens.arrays import Floats, Ints
from cohortlens.learners.encoding import Encoder
from cohortlens.markers.explained import Explained, quantiles
from cohortlens.markers.gaps import Views, comparable, pattern_columns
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


def distances_from_first(explained: Explained, views: Views) -> Floats:
    """`explained` has a row per view, and the pairs of `views` join each visit to the first."""
    distances = cosine_distance(explained.vectors[views.later], explained.vectors[views.earlier])
    return np.where(views.usable, distances, np.nan)


def courses(explained: Explained, views: Views, months: Floats) -> pd.DataFrame:
    """Return each subject's stages, course and distances, by number.

    `visit` is their first, and `first` and `last` are the views of their two ends.
    """
    visits = in_time_order(
        explained.subjects[: len(months)], explained.labels[: len(months)], months
    )
    visits["reverted"] = visits["stage"] < visits.groupby("subject")["stage"].cummax()
    table = visits.groupby("subject").agg(
        visit=("row", "first"),
        last=("row", "last"),
        start=("stage", "first"),
        end=("stage", "last"),
        visits=("row", "size"),
        reverted=("reverted", "any"),
    )
    table = table[table["visits"] >= LEAST_VISITS]
    ends = table["last"].to_numpy()
    first, last = views.earlier[ends], views.later[ends]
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
        first=first,
        last=last,
        family=explained.families[last],
        pattern=explained.patterns[last],
        elapsed=months[ends] - months[table["visit"].to_numpy()],
        distance=distances_from_first(explained, views)[ends],
        raw_score_distance=cosine_distance(
            explained.standardised[first], explained.standardised[last]
        ),
        noise_floor=(explained.noise[first] + explained.noise[last]) / 2,
    )


def _jackknife_covariance(design: Floats, residuals: Floats, families: Ints) -> Floats:
    """Return that of least squares, leaving out each family. For single subjects it is HC3."""
    inverse, shifts = np.linalg.pinv(design), []
    for family in np.unique(families):
        own = families == family
        rest = np.eye(own.sum()) - design[own] @ inverse[:, own]
        shifts.append(inverse[:, own] @ np.linalg.pinv(rest, 1e-9) @ residuals[own])
    return np.asarray(np.transpose(shifts) @ shifts)


def ancova(
    subjects: pd.DataFrame, covariates: pd.DataFrame, sizes: Floats | None
) -> tuple[pd.DataFrame, pd.Series]:
    """Return tests of `distance` by `course`, and its means at equal covariates and gaps.

    With the courses' `sizes`, errors are robust to unequal spreads and to families.
    """
    codes, names = pd.factorize(subjects["course"])
    distance = subjects["distance"].to_numpy()
    gaps = pattern_columns(subjects["pattern"].to_numpy(), np.ones(len(codes)))
    design = np.hstack([np.eye(len(names))[codes], gaps])
    if covariates.shape[1]:
        for column in Encoder.fit(covariates, scale=True)(covariates).T:
            # A level that one or two subjects hold would fit them exactly, and so would a copy.
            if (
                np.sum(column != np.median(column)) > 2
                and np.linalg.matrix_rank(wider := np.column_stack([design, column]))
                > design.shape[1]
            ):
                design = wider
    effects, n = np.linalg.lstsq(design, distance)[0], len(names)
    residuals, left = distance - design @ effects, len(design) - design.shape[1]
    if sizes is None:
        covariance = np.linalg.inv(design.T @ design) * (residuals @ residuals) / left
        freedom = np.full(n, float(left))
    else:
        covariance = _jackknife_covariance(design, residuals, subjects["family"].to_numpy())
        freedom = np.minimum(sizes - 1.0, left)
    tests = contrasts.wald_tests(list(names), effects[:n], covariance[:n, :n], freedom)
    return contrasts.with_holm(tests), pd.Series(effects[:n], names)


def _course_changes(explained: Explained, members: pd.DataFrame) -> tuple[pd.DataFrame, Floats]:
    """Describe each score's change, toward the last class, in those who have it at both ends.

    Also return each family's total change, which is zero for a score that too few have.
    """
    rows = members[["first", "last"]].to_numpy().T
    toward = (
        explained.predicted[rows]
        if explained.protocol.predicted_class_only
        else members["end"].iloc[0]
    )
    first, last = map(pd.DataFrame, explained.measured_shap[rows, :, toward])
    changes, families = last - first, members["family"].to_numpy()
    n_families = changes.notna().groupby(families).any().sum()
    deviations = (changes - changes.mean()).groupby(families).sum()
    error = (deviations.pow(2).sum() * n_families / (n_families - 1)).pow(0.5) / changes.count()
    margin = stats.t.isf(contrasts.ALPHA / 2, n_families - 1) * error
    means = {"first": first.mean(), "last": last.mean(), "change": changes.mean()}
    means |= {"low": changes.mean() - margin, "high": changes.mean() + margin}
    enough = n_families >= LEAST_FOR_SIGN_FLIPS
    about = {
        "course": members["course"].iloc[0],
        "converts": members["end"].iloc[0] > members["start"].iloc[0],
        "feature": list(explained.features),
        "subjects": changes.count(),
    }
    table = pd.DataFrame(about | {name: mean.where(enough) for name, mean in means.items()})
    return table, (changes.groupby(families, sort=False).sum() * enough).to_numpy()


def _score_changes(explained: Explained, groups: list[pd.DataFrame], seed: Seed) -> pd.DataFrame:
    tables, totals = zip(*(_course_changes(explained, members) for members in groups), strict=True)
    plain, corrected = np.hstack(contrasts.sign_flip_tests(list(totals), seed))
    table = pd.concat(tables, ignore_index=True).assign(
        p=plain, p_adjusted=corrected if explained.protocol.corrects_sign_flips else plain
    )
    table.loc[table["change"].isna(), ["p", "p_adjusted"]] = np.nan
    return table


def change_over_time(
    explained: Explained, table: pd.DataFrame, covariates: pd.DataFrame, seed: Seed
) -> dict[str, pd.DataFrame]:
    """Return `courses`, and where groups are large enough `course_tests` and `score_changes`."""
    table = table.assign(converts=table["end"] > table["start"]).sort_values(
        ["reverted", "converts", "start", "end"], kind="stable"
    )
    onward = table[~table["reverted"]]
    patterns, families = onward[["pattern", "family"]].to_numpy().T
    kept, sizes = comparable(pd.factorize(onward["course"])[0], patterns, families, 1)
    part = onward[kept]
    summary = pd.DataFrame(
        [
            {
                "course": name,
                "converts": name != REVERTED and members["converts"].iloc[0],
                "subjects": len(members),
                "tested": part["course"].eq(name).any(),
                "tested_subjects": part["course"].eq(name).sum(),
                "mean": members["distance"].mean(),
                "sd": members["distance"].std(),
            }
            | quantiles(members["distance"].to_numpy())
            | members[["elapsed", "raw_score_distance", "noise_floor"]].mean().to_dict()
            for name, members in table.groupby("course", sort=False)
        ]
    )
    tables, protocol = {"courses": summary}, explained.protocol
    if sizes:
        adjust = covariates.take(part["visit"].to_numpy()).reset_index(drop=True)
        if protocol.adjusts_for_elapsed_time:
            adjust = adjust.assign(**{"elapsed time": part["elapsed"].to_numpy()})
        tables["course_tests"], means = ancova(
            part, adjust, np.array([*sizes.values()]) if protocol.robust_errors else None
        )
        summary["adjusted_mean"] = summary["course"].map(means)
    if large := [
        members
        for _, members in onward.groupby("course", sort=False)
        if members["family"].nunique() >= LEAST_FOR_SIGN_FLIPS
    ]:
        tables["score_changes"] = _score_changes(explained, large, seed)
    return tables
