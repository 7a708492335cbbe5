"""Make a cohort from a plain table."""

import numpy as np
import pandas as pd

from cohortlens.cohort import screening
from cohortlens.cohort.labels import ordered_classes
from cohortlens.cohort.model import Cohort, Flow
from cohortlens.errors import CohortError, listing
from cohortlens.limits import check_finite
from cohortlens.settings import Settings
from cohortlens.tables.table import Table


def assemble(table: Table, settings: Settings) -> Cohort:
    if settings.label is None:
        raise CohortError(
            f"Name the column to predict with --label. {table.source} has "
            f"{listing(table.names, 12)}."
        )
    flow = Flow()
    subjects = (
        table.text(settings.id)
        if settings.id
        else pd.Series(np.arange(1, len(table) + 1), table.lines).astype("str")
    )
    rows = pd.DataFrame({"subject": subjects, "label": table.words(settings.label)})
    flow.start(rows["subject"])
    classes = ordered_classes(rows["label"].rename(settings.label), settings)
    rows = flow.keep(rows, rows["label"].isin(classes), "No label")
    labels = pd.Index(classes).get_indexer(pd.Index(rows["label"]))
    taken = [
        table.find(name)
        for name in (
            settings.label,
            settings.id,
            settings.time,
            "simulated" if "simulated" in table else None,
            *settings.drop,
        )
        if name
    ]
    features = {}
    for name in map(table.find, settings.features or table.names):
        if name not in taken:
            column = table.column(name).loc[rows.index]
            if reason := screening.reason_to_omit(column, pd.factorize(rows["subject"])[0], labels):
                flow.notes.append(f"{name!r} {reason}.")
            if settings.features or not reason:
                features[name] = column
    frame = pd.DataFrame(features).reset_index(drop=True)
    check_finite(frame)
    return Cohort(
        rows["subject"].to_numpy(object),
        labels,
        tuple(classes),
        frame,
        None,
        flow,
        "simulated" in table,
    )
