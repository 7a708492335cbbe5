"""Simulate both cohorts, and record the truth about each subject."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.cohort.readers.mapping import SIMULATED
from cohortlens.cohort.source import DAYS_PER_MONTH
from cohortlens.seeds import Seed
from cohortlens.simulation import adni, aibl
from cohortlens.simulation.course import (
    ADNI,
    AIBL,
    ELIGIBLE,
    Design,
    draw_endings,
    draw_subjects,
    draw_visits,
)
from cohortlens.simulation.measures import draw_scores, draw_surfaces, draw_volumes
from cohortlens.vocabulary.regions import ETIV

PAPER_SIZE = sum(ADNI.fates.values())
_NOTICE = b"SIMULATED DATA, made up by cohortlens. No row describes a real person.\n"


def simulate_visits(design: Design, layout: Any, n_subjects: int, seed: Seed) -> pd.DataFrame:
    """Return every visit with its subject's details, scores and brain measures."""
    generator = seed.generator()
    visits = draw_visits(
        layout.enrol(draw_subjects(design, n_subjects, generator), generator), design, generator
    )
    baseline = visits["month"] == 0
    visits["scanned"] = np.where(
        baseline, visits["fate"] != "no scan", generator.random(len(visits)) < 0.6
    )
    visits["scan_failed"] = baseline & (visits["fate"] == "failed scan")
    visits = pd.concat(
        [visits, draw_scores(visits, generator), draw_volumes(visits, generator)], axis=1
    )
    return pd.concat([visits, draw_surfaces(visits, generator)], axis=1)


def _truth(visits: pd.DataFrame, endings: pd.DataFrame, design: Design) -> pd.DataFrame:
    first = visits[visits["month"] == 0].set_index("person")
    eligible = first["fate"].isin(ELIGIBLE)
    return pd.DataFrame(
        {
            "subject": f"{design.name}-" + first["RID"].astype(str),
            "cohort": design.name,
            "RID": first["RID"],
            "baseline_diagnosis": first["diagnosis"],
            "label": first["recorded"].where(eligible),
            "true_label": first["course"].where(eligible),
            "excluded": first["fate"]
            .replace({"CN": "not MCI", "Dementia": "not MCI"})
            .mask(eligible),
            "wrong_label": first["wrong_label"],
            "reverter": first["fate"] == "reverted",
            "failed_segmentation": first["scan_failed"],
            "unnoticed_failure": first["unnoticed_failure"],
            "site": first["site"],
            "site_effect": first["site_effect"],
            "conversion_month": first["turning"].where(eligible & (first["recorded"] == "pMCI")),
            "drop_out_month": first["last"],
            "severity": first["severity"],
            **{
                name: first[name]
                for name in (
                    "age",
                    "APOE4",
                    "MMSE",
                    "LIMMTOTAL",
                    "LDELTOTAL",
                    "Left-Hippocampus",
                    ETIV,
                )
            },
            "onset_month": endings["onset_month"].round(3),
            "death_month": (endings["death_day"] / DAYS_PER_MONTH).round(3),
            "death_recorded": adni.reports_death(endings) & (design is ADNI),
        }
    )


def _encoded(path: str, table: pd.DataFrame) -> bytes:
    if path.endswith(".csv"):
        table = table.assign(**{SIMULATED: 1})
    whole = {
        name: "Int64"
        for name, column in table.items()
        if column.dtype.kind == "f" and not (column.dropna() % 1).any()
    }
    return (
        table.astype(whole)
        .to_csv(index=False, sep="," if path.endswith(".csv") else "\t", lineterminator="\n")
        .encode()
    )


def download_files(n_subjects: int, seed: Seed) -> Iterator[tuple[str, bytes]]:
    """Yield each file's path and content. AIBL keeps its size, as it has few eligible subjects."""
    truths = []
    for design, layout, size in ((ADNI, adni, n_subjects), (AIBL, aibl, sum(AIBL.fates.values()))):
        folder = design.name.lower()
        visits = simulate_visits(design, layout, size, seed / design.name)
        yield f"{folder}/SIMULATED.md", _NOTICE
        tables = layout.tables(visits, (seed / design.name / "files").generator())
        # Deaths have a stream of their own, so that no other table depends on them.
        generator = (seed / design.name / "deaths").generator()
        endings = draw_endings(visits, generator)
        if design is ADNI:  # AIBL's extract records none
            tables |= adni.death_tables(endings, generator)
        for path, table in tables.items():
            yield f"{folder}/{path}", _encoded(path, table)
        truths.append(_truth(visits, endings, design))
    yield "truth.csv", _encoded("truth.csv", pd.concat(truths))
