"""Decision curves, thresholds and subgroups, for any rows that a model was scored on."""

from dataclasses import dataclass
from functools import partial

import pandas as pd

from cohortlens.report.document import (
    INTERVAL,
    PERCENT,
    WITHHELD,
    Grid,
    Part,
    Plot,
    Style,
    capital,
    people,
    sentences,
    series,
)
from cohortlens.report.figures.clinical_use import SHARE_TITLES, by_threshold, decision_curves
from cohortlens.report.outcomes.base import Presenter
from cohortlens.report.tables import with_remainders
from cohortlens.report.titles import Titles
from cohortlens.selection.audit import LEAST_GROUP
from cohortlens.stats.intervals import interval_columns

_LISTED = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_PER_HUNDRED = Style(1, 100)
_LEAST_STRETCH = 3  # thresholds in a row; among 99 intervals, a lone one proves nothing
_BEATS = "acting on the risks is clearly better than treating all or none"


@dataclass(frozen=True, eq=False)
class Scoring:
    """Whose predictions a table holds, and how to speak of them."""

    presenter: Presenter
    model: str  # such as "blend"
    who: str  # such as "held-out subjects"
    subjects: pd.Series  # of each row that was scored
    threshold: float | None = None
    prefix: str = ""  # of the tables' and figures' names


def _with_limits(rows: pd.DataFrame, name: str) -> list[list[float]]:
    return list(rows[interval_columns(name)].to_numpy(float).tolist())


def _percent(threshold: float) -> str:
    return f"{100 * threshold:g}%"


def _cells(rows: pd.DataFrame, presenter: Presenter) -> pd.DataFrame:
    cells = {
        "Risk of": list(map(presenter.risk_of, rows["class"])),
        "Threshold": list(map(_percent, rows["threshold"])),
    }
    for name, heading in SHARE_TITLES.items():
        cells[heading] = list(map(PERCENT.with_limits, _with_limits(rows, name)))
    cells["Net benefit per 100"] = list(
        map(_PER_HUNDRED.with_limits, _with_limits(rows, "net_benefit"))
    )
    return pd.DataFrame(cells)


def _at_threshold(own: pd.DataFrame, scoring: Scoring) -> list[str]:
    if not scoring.threshold:
        return []
    found = []
    for name, rows in own.groupby("class", sort=False):
        row = rows[rows["threshold"] == scoring.threshold]
        start = (
            f"At a {_percent(scoring.threshold)} risk of {scoring.presenter.risk_of(str(name))},"
        )
        if row.empty:
            found.append(f"{start} fewer than five people lie on one side, so no figure is given.")
        elif not row[["positive", "negative"]].all(axis=None):
            found.append(
                f"{start} {'everyone' if row['positive'].any() else 'nobody'} is positive."
            )
        else:
            shares = (
                f"{title if title.isupper() else share} "
                + PERCENT.with_limits(_with_limits(row, share)[0], "" if place else INTERVAL)
                for place, (share, title) in enumerate(SHARE_TITLES.items())
            )
            found.append(f"{start} the {scoring.model} has {series(shares)}.")
    return found


def _useful_range(rows: pd.DataFrame, of: str) -> str:
    """Say over which longest stretch of thresholds the model beats treating all and none.

    It beats none where the PPV is above the threshold, and all where the risk among negatives is
    below it. Unlike those of net benefit, their intervals allow for errors that were not seen.
    """
    better = (rows["ppv_low"] > rows["threshold"]) & (1 - rows["npv_low"] < rows["threshold"])
    stretches = [part for _, part in rows["threshold"][better].groupby((~better).cumsum())]
    longest = max(stretches, key=len, default=rows["threshold"][:0])
    if len(longest) < _LEAST_STRETCH:
        return f"For {of}, there is no range of thresholds at which {_BEATS}."
    low, high = _percent(longest.min()), _percent(longest.max())
    return f"For {of}, at thresholds from {low} to {high}, {_BEATS}."


def threshold_parts(table: pd.DataFrame | None, scoring: Scoring) -> list[Part]:
    """Present a shareable table of `thresholds`."""
    if table is None or (own := table[table["model"] == "selected"]).empty:
        return []
    presenter, prefix, chosen = scoring.presenter, scoring.prefix, scoring.threshold
    names = {name: presenter.risk_of(name) for name in own["class"].unique()}
    tables = {of: table[table["class"] == name] for name, of in names.items()}
    ranges = (_useful_range(own[own["class"] == name], of) for name, of in names.items())
    useful = sentences(*ranges)
    among = sentences(f"Among {scoring.who}, with 95% intervals.", presenter.known_outcomes())
    mark = "The dotted vertical line is this run's threshold." if chosen else ""
    benefit = sentences(
        "Net benefit is the true positives per 100 subjects, less the false ones weighted by the "
        "odds of the threshold: at 10%, one case found is worth nine false alarms. Higher is "
        "better. Choose a threshold by those costs, not by this curve.",
        among,
        mark,
    )
    shares = sentences(
        "Sensitivity is the share of cases who are positive, and specificity the share of the "
        "others who are negative. PPV is the share of positives who are cases, and NPV the share "
        "of negatives who are not; both change where the outcome is rarer or commoner.",
        among,
        mark,
    )
    parted = own[["positive", "negative"]].all(axis=1)
    listed = own[(own["threshold"].isin(_LISTED) & parted) | (own["threshold"] == chosen)]
    return [
        sentences(*_at_threshold(own, scoring), useful),
        Plot(
            f"{prefix}decision_curves",
            "Decision curves",
            benefit,
            partial(decision_curves, tables, capital(scoring.model), chosen),
        ),
        Plot(
            f"{prefix}thresholds",
            "Sensitivity, specificity and predictive values",
            shares,
            partial(by_threshold, tables, chosen),
        ),
        Grid(
            "Figures by threshold",
            f"{among} A threshold with fewer than five people on one side is left out.",
            _cells(listed, presenter),
            f"{prefix}thresholds",
            collapsed=True,
        ),
    ]


def subgroup_parts(
    table: pd.DataFrame | None, scoring: Scoring, title: Titles, heading: str
) -> list[Part]:
    """Present a shareable table of `subgroup_scores`. Each variable's rows cover everyone."""
    if table is None or table.empty:
        return []
    presenter, subjects = scoring.presenter, scoring.subjects
    groups = zip(table["variable"], table["group"].fillna("not recorded"), strict=True)
    cells = {
        "Group": [f"{capital(title(variable))}: {group}" for variable, group in groups],
        "Subjects": list(map(people, table["subjects"])),
    }
    size = table[presenter.outcome.error.name].median() / 10
    for name, column in presenter.wording.subgroup_scores.items():
        cells[column] = [
            WITHHELD if pd.isna(score[0]) else presenter.style(name, size).with_limits(score)
            for score in _with_limits(table, name)
        ]
    shown = with_remainders(pd.DataFrame(cells), table, subjects.nunique(), title)
    has_limits = table[f"{presenter.outcome.error.name}_low"].notna().any()
    caption = sentences(
        f"The {scoring.model} among {scoring.who}"
        + (", with 95% intervals." if has_limits else ". Intervals need a new run."),
        presenter.wording.subgroups_caption,
        f'"Not shown" counts those in groups of fewer than {LEAST_GROUP} or with one outcome only, '
        "and in groups that would give back a smaller one."
        if len(shown) > len(table)
        else "",
        ""
        if subjects.is_unique
        else "Whoever has visits in several groups counts in each, so the sums may differ.",
    )
    source = "subgroup_scores" if has_limits else "subgroups"
    return [Grid(heading, caption, shown, f"{scoring.prefix}{source}")]
