"""Lay simulated visits out as ADNI's files."""

import numpy as np
import pandas as pd

from cohortlens.cohort.source import DIAGNOSES
from cohortlens.vocabulary.regions import ETIV, UCSF_COLUMNS, VOLUMES
from cohortlens.vocabulary.scores import MARKER_FEATURES

_DOWNLOADED = "27Jul2020"
_DAYS_IN_TOUCH = 3 * 365  # after a last visit
_PHASES = {
    "ADNI1": (0.36, 2, "2005-10-01"),
    "ADNI2": (0.41, 4000, "2011-03-01"),
    "ADNI3": (0.23, 6000, "2017-02-01"),
}
_MERGED_SUMS = {
    "Ventricles": "Lat",
    "Hippocampus": "Hippocampus",
    "WholeBrain": "Vol$|Cerebellum",
    "Entorhinal": "entorhinal",
    "Fusiform": "fusiform",
    "MidTemp": "middletemporal",
}


def enrol(subjects: pd.DataFrame, generator: np.random.Generator) -> pd.DataFrame:
    """Give each subject a phase, a number and a first day."""
    phase = pd.Series(
        generator.choice(
            list(_PHASES), len(subjects), p=[share for share, _, _ in _PHASES.values()]
        )
    )
    place = phase.groupby(phase).cumcount()
    # A phase has room for 1,900 numbers; larger simulations go on with five digits.
    number = np.where(
        place < 1900, phase.map(lambda name: _PHASES[name][1]) + place, 20_000 + subjects.index
    )
    first_day = pd.to_datetime(phase.map(lambda name: _PHASES[name][2])) + pd.to_timedelta(
        generator.integers(700, size=len(subjects)), "D"
    )
    return subjects.assign(phase=phase, RID=number, first_day=first_day)


def _with_gaps(visits: pd.DataFrame, generator: np.random.Generator) -> pd.DataFrame:
    visits = visits.copy()
    later = visits["month"] > 0
    for names in (["MOCA"], ["FAQ"], ["EcogPtTotal"], ["EcogSPTotal"], ["ADAS11", "ADAS13"]):
        visits.loc[
            generator.random(len(visits)) < 0.008 * (1 + 2 * visits["severity"].clip(0)), names
        ] = np.nan
    visits.loc[
        (visits["phase"] == "ADNI1") & (visits["month"] < 84),
        ["MOCA", "EcogPtTotal", "EcogSPTotal"],
    ] = np.nan
    visits.loc[later & (visits["month"] % 12 > 0), ["LIMMTOTAL", "LDELTOTAL"]] = np.nan
    visits.loc[
        (visits["month"] % 24 > 0) | (visits["RID"] % 10 < 3), ["ABETA", "TAU", "FDG", "AV45"]
    ] = np.nan
    return visits


def _merged(
    visits: pd.DataFrame, keys: pd.DataFrame, generator: np.random.Generator
) -> pd.DataFrame:
    first = visits[visits["month"] == 0].set_index("RID")
    entry = first["diagnosis"].replace({"MCI": "LMCI", "Dementia": "AD"})
    entry = entry.mask(
        (entry == "LMCI") & (first["severity"] < 0.35) & (first["phase"] != "ADNI1"), "EMCI"
    )
    usable = visits["scanned"] & ~visits["scan_failed"]
    merged = pd.DataFrame(
        {
            "RID": visits["RID"],
            "COLPROT": visits["phase"],
            "ORIGPROT": visits["phase"],
            "PTID": keys["PTID"],
            "SITE": visits["site"],
            "VISCODE": keys["VISCODE2"],
            "EXAMDATE": keys["VISDATE"],
            "DX_bl": visits["RID"].map(entry),
            "AGE": visits["age"].round(1),
            "PTGENDER": np.where(visits["female"], "Female", "Male"),
            "PTEDUCAT": visits["education"],
            "APOE4": visits["APOE4"],
            "FDG": visits["FDG"],
            "AV45": visits["AV45"],
            "ABETA": visits["ABETA"].astype(object).mask(visits["ABETA"] > 1700, ">1700"),
            "TAU": visits["TAU"].astype(object).mask(visits["TAU"] < 80, "<80"),
            **{
                name: visits[name]
                for name in ("CDRSB", *MARKER_FEATURES, "RAVLT_forgetting", "LDELTOTAL")
            },
            "FLDSTRENG": pd.Series(
                np.where(visits["phase"] == "ADNI1", "1.5 Tesla MRI", "3 Tesla MRI")
            ).where(usable),
            "FSVERSION": visits["phase"]
            .map({"ADNI1": "4.3", "ADNI2": "5.1", "ADNI3": "6.0"})
            .map("Cross-Sectional FreeSurfer (FreeSurfer Version {})".format)
            .where(usable),
            "IMAGEUID": visits["image"].where(usable),
            **{
                name: visits[list(VOLUMES)].filter(regex=parts).sum(axis=1).where(usable)
                for name, parts in _MERGED_SUMS.items()
            },
            "ICV": visits[ETIV].where(usable),
            # A few baseline rows lack DX, as they do in the real file.
            "DX": visits["diagnosis"].mask(
                (visits["month"] == 0) & (generator.random(len(visits)) < 0.01)
            ),
            **{
                f"{name}_bl": visits["RID"].map(first[name])
                for name in ("CDRSB", "ADAS13", "MMSE", "FAQ")
            },
            "LDELTOTAL_BL": visits["RID"].map(first["LDELTOTAL"]),
            "Years_bl": (visits["days"] / 365.25).round(6),
            "Month_bl": (visits["days"] / 30.5).round(4),
            "Month": visits["month"],
            "M": visits["month"],
        }
    )
    # Telephone checks between visits have a row with neither diagnosis nor scores.
    calls = (
        merged[(visits["month"] >= 24) & (visits["month"] < visits["last"])]
        .iloc[:, :12]
        .assign(M=merged["M"] + 6, Years_bl=merged["Years_bl"] + 0.5)
    )
    calls = calls.dropna(subset="RID").assign(
        VISCODE="m" + calls["M"].astype(str), EXAMDATE=calls["EXAMDATE"] + pd.Timedelta(days=183)
    )
    return pd.concat([merged, calls])


def _scans(
    visits: pd.DataFrame,
    keys: pd.DataFrame,
    screening: pd.DataFrame,
    generator: np.random.Generator,
) -> pd.DataFrame:
    table = keys.mask(visits["month"] == 0, screening).rename(columns={"VISDATE": "EXAMDATE"})
    table.loc[(visits["month"] == 0) & (visits["phase"] == "ADNI2"), ["VISCODE", "VISCODE2"]] = [
        "v02",
        "scmri",
    ]
    checked = generator.random(len(visits)) < 0.3
    # The other failures show only in their volumes.
    flagged = visits["scan_failed"] & (visits["RID"] % 2 == 0)
    table = table.assign(
        IMAGEUID=visits["image"],
        FIELD_STRENGTH=np.where(visits["phase"] == "ADNI1", "1.5T", "3T"),
        FSVER="7.4.1",
        STATUS=np.where(checked | flagged, "complete", "partial"),
        OVERALLQC=np.where(flagged, "Fail", np.where(checked, "Pass", "")),
    ).join(visits[list(UCSF_COLUMNS)].rename(columns=UCSF_COLUMNS))
    table.loc[visits["scan_failed"] & ~flagged, "ST10CV"] = 4_800_000
    table = table[visits["scanned"]]
    repeats = table.iloc[::25].assign(
        IMAGEUID=table["IMAGEUID"] + 500_000, OVERALLQC="Fail", ST29SV=900
    )
    return pd.concat([table, repeats.dropna(subset="RID")])


def _participant(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "PHASE": rows["phase"],
            "PTID": rows["site"].map("{:03d}_S_".format) + rows["RID"].map("{:04d}".format),
            "RID": rows["RID"],
        }
    )


def reports_death(endings: pd.DataFrame) -> pd.Series:
    """Mark the deaths of which the study hears."""
    return endings["death_day"] - endings["days"] <= _DAYS_IN_TOUCH


def death_tables(endings: pd.DataFrame, generator: np.random.Generator) -> dict[str, pd.DataFrame]:
    """Return the adverse events, fatal or not, and ADNI3's reasons for leaving, by file name."""
    n, keys, died = len(endings), _participant(endings), reports_death(endings)
    is_recent = endings["phase"] == "ADNI3"

    def date(days: pd.Series) -> pd.Series:
        return endings["first_day"] + pd.to_timedelta(days, "D")

    # Some deaths are known only as the reason for leaving, which is filed weeks later.
    fatal = died & ~(is_recent & (generator.random(n) < 0.2))
    filed = endings["death_day"].where(died, endings["days"]) + generator.integers(7, 60, n)
    has_event = fatal | (generator.random(n) < 0.3)
    death_date = date(endings["death_day"].where(fatal))
    files = {
        "RECADV": keys.assign(
            AEHDEATH=fatal.astype(int), AEHDTHDT=death_date.dt.strftime("%Y-%m-%d").fillna("-4")
        )[has_event & ~is_recent],
        "ADVERSE": keys.assign(
            AEOUTCOME=np.where(fatal, 5, 1), SAEDEATH=fatal.astype(int), AEHDTHDT=death_date
        )[has_event & is_recent],
        "STUDYSUM": keys.assign(SDPRIMARY=np.where(died, 1, 2), SDDATE=date(filed))[is_recent],
    }
    return {f"{name}_{_DOWNLOADED}.csv": table for name, table in files.items()}


def tables(visits: pd.DataFrame, generator: np.random.Generator) -> dict[str, pd.DataFrame]:
    """Return each file's table, by file name."""
    visits = _with_gaps(visits, generator).assign(image=10_000 + visits.index)
    month, baseline = visits["month"], visits["month"] == 0
    common = pd.Series(np.where(baseline, "bl", month.map("m{:02d}".format)))
    own = common.mask(
        visits["phase"] == "ADNI2", (10 + month // 6).map("v{:02d}".format).mask(baseline, "v03")
    )
    keys = _participant(visits).assign(
        VISCODE=own,
        VISCODE2=common,
        VISDATE=visits["first_day"] + pd.to_timedelta(visits["days"], "D"),
    )
    screening = keys.assign(
        VISCODE=np.where(visits["phase"] == "ADNI2", "v01", "sc"),
        VISCODE2="sc",
        VISDATE=keys["VISDATE"] - pd.Timedelta(days=21),
    )
    at_screening = keys.mask(baseline, screening)

    def coded(names: dict[str, str]) -> pd.DataFrame:
        """Older phases write -4 where newer ones leave a blank."""
        values = visits[list(names.values())].set_axis(list(names), axis=1)
        return values.where(values.notna() | (visits[["phase"]] == "ADNI3").to_numpy(), -4)

    trials = coded(
        {name: name for name in (*(f"AVTOT{trial}" for trial in range(1, 6)), "AVDEL30MIN")}
    )
    story = coded({name: name for name in ("LIMMTOTAL", "LDELTOTAL")})
    born = keys["VISDATE"] - pd.to_timedelta((visits["age"] * 365.25).round(), "D")
    diagnoses = keys.rename(columns={"VISDATE": "EXAMDATE"}).assign(
        DIAGNOSIS=visits["diagnosis"].map(dict(zip(DIAGNOSES, (1, 2, 3), strict=True)))
    )
    files = {
        "ADNIMERGE": _merged(visits, keys, generator),
        "DXSUM": diagnoses,
        "MMSE": at_screening.join(coded({"MMSCORE": "MMSE"})),
        "CDR": at_screening.join(coded({"CDGLOBAL": "CDGLOBAL", "CDRSB": "CDRSB"})),
        "NEUROBAT": pd.concat(
            [keys.join(trials).join(story[~baseline]), screening.join(story)[baseline]]
        ),
        "ADAS": keys.join(coded({"TOTSCORE": "ADAS11", "TOTAL13": "ADAS13"})),
        "FAQ": keys.join(coded({"FAQTOTAL": "FAQ"})),
        "MOCA": keys.join(visits["MOCA"]).dropna(),
        "ECOGPT": keys.join(visits["EcogPtTotal"]).dropna(),
        "ECOGSP": keys.join(visits["EcogSPTotal"]).dropna(),
        "APOERES": screening.drop(columns=["VISCODE2", "VISDATE"]).assign(
            GENOTYPE=visits["APOE4"].map({0: "3/3", 1: "3/4", 2: "4/4"})
        )[baseline],
        "PTDEMOG": screening.assign(
            PTGENDER=1 + visits["female"],
            PTDOB=born.dt.strftime("%m/%Y"),
            PTEDUCAT=visits["education"],
        )[baseline],
        "UCSFFSX7": _scans(visits, keys, screening, generator),
        "UCSFFSX7_DICT": pd.DataFrame(
            {"FLDNAME": map(UCSF_COLUMNS.get, VOLUMES), "TBLNAME": "UCSFFSX7", "TEXT": VOLUMES}
        ),
    }
    return {
        f"{name}_{_DOWNLOADED}.csv": table.iloc[generator.permutation(len(table))]
        for name, table in files.items()
    }
