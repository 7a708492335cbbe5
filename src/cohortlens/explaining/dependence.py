"""How a feature's SHAP value changes with its own value, summed up over groups of people."""

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats, Ints

N_FEATURES_TRACED = 6
MOST_GROUPS = 20
_PEOPLE_PER_GROUP = 12
_MOST_LEVELS = 8
MISSING = "missing"


def is_number(column: pd.Series) -> bool:
    return column.dtype.kind in "fiub"


def leading(shap: Floats, count: int) -> Ints:
    """Return the places of the features with the largest mean effect, if they have any."""
    sizes = np.abs(shap).mean(axis=0)
    order = np.argsort(-sizes, kind="stable")[:count]
    return order[sizes[order] > 1e-9 * sizes.max()]


def _groups(column: pd.Series, n_groups: int) -> pd.DataFrame:
    """Return each row's `level`, which is blank for a number, and the `step` that it falls in."""
    if not is_number(column):
        text = column.astype("str").fillna(MISSING)
        common = text.value_counts().index[:_MOST_LEVELS]
        return pd.DataFrame({"level": text.where(text.isin(common)), "step": 0, "value": np.nan})
    numbers = column.astype(float)
    # Equal values have one rank, and so stay together.
    share = (numbers.rank() - 0.5) / max(1, numbers.count())
    step = numbers if numbers.nunique() <= max(n_groups, 5) else np.floor(share * n_groups)
    level = np.where(numbers.isna(), MISSING, "")
    return pd.DataFrame({"level": level, "step": step.fillna(0), "value": numbers})


def _inner_mean(values: pd.Series) -> float:
    """Return the mean of the middle half. Unlike a median, it quotes no one's measurement."""
    ordered = np.sort(values.to_numpy())
    inner = ordered[len(ordered) // 4 : len(ordered) - len(ordered) // 4]
    return float(inner[0] if inner[0] == inner[-1] else inner.mean())


def trace(
    column: pd.Series, shap: Floats, subjects: Ints, most_groups: int = MOST_GROUPS
) -> pd.DataFrame:
    """Return a row per group: its `level` or `value`, and the middle half of its SHAP values."""
    n_groups = int(np.clip(np.unique(subjects).size // _PEOPLE_PER_GROUP, 2, most_groups))
    rows = _groups(column.reset_index(drop=True), n_groups).assign(shap=shap, subject=subjects)
    groups = rows.groupby(["level", "step"])
    table = pd.DataFrame(
        {
            "value": groups["value"].agg(_inner_mean),
            "people": groups["subject"].nunique(),
            "shap": groups["shap"].agg(_inner_mean),
            "shap_low": groups["shap"].quantile(0.25),
            "shap_high": groups["shap"].quantile(0.75),
        }
    ).reset_index()
    table.insert(0, "feature", str(column.name))
    return table.drop(columns="step").assign(level=table["level"].where(table["level"] != ""))


def dependence(shap: Floats, features: pd.DataFrame, subjects: Ints) -> pd.DataFrame | None:
    """Trace the leading features of `shap` (n_rows, n_features)."""
    places = leading(shap, N_FEATURES_TRACED)
    parts = [trace(features.iloc[:, place], shap[:, place], subjects) for place in places]
    return pd.concat(parts, ignore_index=True) if parts else None


def _sides(column: pd.Series) -> pd.Series:
    """Name each row's half of a number's range, or its level if that is a common one."""
    if not is_number(column):
        text = column.astype("str")
        return text.where(text.isin(text.value_counts().index[:3]))
    numbers = column.astype(float)
    middle = numbers.median()
    splits = numbers > middle, numbers >= middle  # ties may go either way
    higher = min(splits, key=lambda above: abs(above.sum() - numbers.count() / 2))
    return higher.map({True: "higher", False: "lower"}).where(numbers.notna())


def trace_by(column: pd.Series, other: pd.Series, shap: Floats, subjects: Ints) -> pd.DataFrame:
    """Trace `column` apart for each `side` of the feature that it is set `against`."""
    sides = _sides(other)
    parts = [
        trace(column[own], shap[own], subjects[own], MOST_GROUPS // 2).assign(
            against=str(other.name), side=side
        )
        for side in sorted(sides.dropna().unique())
        for own in [(sides == side).to_numpy()]
    ]
    return pd.concat(parts, ignore_index=True)
