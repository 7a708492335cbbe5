"""Lay simulated visits out as AIBL's data extract, with a user's own FreeSurfer 7 tables."""

from itertools import product

import numpy as np
import pandas as pd

from cohortlens.cohort.source import DIAGNOSES
from cohortlens.vocabulary.regions import CORTEX, ETIV, MEASURES, VOLUMES


def enrol(subjects: pd.DataFrame, generator: np.random.Generator) -> pd.DataFrame:
    first_day = pd.Timestamp("2007-01-01") + pd.to_timedelta(
        generator.integers(900, size=len(subjects)), "D"
    )
    return subjects.assign(RID=subjects.index + 2, first_day=first_day)


def tables(visits: pd.DataFrame, generator: np.random.Generator) -> dict[str, pd.DataFrame]:
    """Return each file's table, by path."""
    baseline = visits["month"] == 0
    date = visits["first_day"] + pd.to_timedelta(visits["days"], "D")
    keys = pd.DataFrame(
        {
            "RID": visits["RID"],
            "SITEID": visits["site"] - 1,
            "VISCODE": np.where(baseline, "bl", "m" + visits["month"].astype(str)),
        }
    )
    dated = keys.assign(EXAMDATE=date.dt.strftime("%m/%d/%Y"))
    mmse = dated.assign(MMSCORE=visits["MMSE"])
    slip = (~baseline).idxmax()
    mmse.loc[slip, "EXAMDATE"] = date[slip].strftime("%m/%d/3013")
    codes = visits["diagnosis"].map(dict(zip(DIAGNOSES, (1, 2, 3), strict=True)))
    e4 = visits["APOE4"]
    extract = {
        "pdxconv": keys.assign(
            DXCURREN=codes.fillna(pd.Series(generator.choice([-4, -4, 7], len(visits))))
        ),
        "mmse": mmse,
        "cdr": dated.assign(
            EXAMDATE=dated["EXAMDATE"].mask(generator.random(len(visits)) < 0.03, "-4"),
            CDGLOBAL=visits["CDGLOBAL"],
        ),
        "neurobat": dated.join(visits[["LIMMTOTAL", "LDELTOTAL"]]),
        "apoeres": keys.assign(APGEN1=np.where(e4 > 0, 4, 3), APGEN2=np.where(e4 > 1, 4, 3))[
            baseline
        ],
        "ptdemog": keys.assign(
            PTGENDER=1 + visits["female"],
            PTDOB="/" + (date - pd.to_timedelta(visits["age"] * 365.25, "D")).dt.year.astype(str),
        )[baseline],
        "mri3meta": dated.assign(MMSMPRAGE=1)[visits["scanned"]],
    }
    files = {
        f"Data_extract_3.3.0/aibl_{name}_01-Jun-2018.csv": table for name, table in extract.items()
    }

    scans = visits[visits["scanned"]]
    names = "sub-AIBL" + scans["RID"].astype(str) + scans["month"].map("_ses-M{:03d}".format)
    deep = scans[[name for name in VOLUMES if not name.endswith("_volume")]]
    deep = deep.rename(
        columns=lambda name: name.removesuffix("-Proper").replace(
            ETIV, "EstimatedTotalIntraCranialVol"
        )
    )
    files["freesurfer/aseg.volume.tsv"] = pd.concat([names.rename("Measure:volume"), deep], axis=1)
    for side, measure in product(("lh", "rh"), MEASURES):
        cortex = scans[[*(f"{side}_{region}_{measure}" for region in CORTEX), ETIV]]
        files[f"freesurfer/{side}.aparc.{measure}.tsv"] = pd.concat(
            [names.rename(f"{side}.aparc.{measure}"), cortex], axis=1
        )
    return files
