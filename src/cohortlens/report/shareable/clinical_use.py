"""What may be said about thresholds and subgroups. Both tables count their own people."""

import pandas as pd

from cohortlens.stats.intervals import interval_columns
from cohortlens.stats.privacy import LEAST_PEOPLE, too_few, withheld


def thresholds(table: pd.DataFrame) -> pd.DataFrame:
    """Drop a threshold that leaves a few people on one side, and an outcome that few have."""
    few = table[["cases", "others"]].min(axis=1) < LEAST_PEOPLE
    return table[~(few | too_few(table[["positive", "negative"]]).any(axis=1))]


def subgroup_scores(table: pd.DataFrame, headline: str) -> pd.DataFrame:
    """Keep the groups that were scored, but for those that would give a small one back."""
    named = table[table["group"].notna()]
    hidden = named.groupby("variable")["subjects"].transform(withheld).astype(bool)
    shown = table.drop(named.index[hidden]).dropna(subset="second_class")
    # An AUC compares two classes, so it rests on the smaller.
    enough = shown["second_class"] >= LEAST_PEOPLE
    columns = interval_columns(headline)
    return shown.assign(**{name: shown[name].where(enough) for name in columns})
