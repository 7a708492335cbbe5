"""The tables of `quality`. The blend and its rule were designed on the development sets alone."""

import tempfile
from functools import partial
from pathlib import Path

import harness  # noqa: F401 - puts the tests' simulated tables on the path
import numpy as np
import pandas as pd
from made_up import PUBLIC_DATA, simulated_table
from sklearn import datasets

import cohortlens as cl


def public(path, label, **options):
    cohort = cl.load_cohort(PUBLIC_DATA / path, label=label, **options)
    return cohort.features, cohort.labels


def at_horizon(name):
    """Label events by the median time, and leave out those who were censored before it."""
    table = pd.read_csv(PUBLIC_DATA / "survival" / f"{name}.csv")
    if name == "mgus2":
        table = table.assign(event=table.pop("status") != "censored", time=table.pop("months"))
    event, time = table.pop("event") == 1, table.pop("time")
    happened = event & (time <= time.median())
    known = happened | (time >= time.median())
    return table[known].drop(columns="id", errors="ignore"), 1 * happened[known].to_numpy()


def abide():
    volumes = pd.read_csv(PUBLIC_DATA / "abide/aseg_table.tsv", sep="\t", index_col=0)
    people = pd.read_csv(PUBLIC_DATA / "abide/Phenotypic_V1_0b_preprocessed1.csv")
    return volumes, 2 - people.set_index("FILE_ID").loc[volumes.index, "DX_GROUP"].to_numpy()


def diabetes():
    measures, progression = datasets.load_diabetes(return_X_y=True)
    return measures, 1 * (progression > 140)


def simulated_adni():
    with tempfile.TemporaryDirectory() as folder:
        cohort = cl.load_cohort(cl.simulate(folder, subjects=6000, seed=7) / "adni")
        truth = pd.read_csv(Path(folder) / "truth.csv", index_col="subject")
    return cohort.features, 1 * (truth.loc[cohort.subjects, "true_label"] == "pMCI").to_numpy()


def simulated_sparse():
    """Six of 120 correlated features matter."""
    features, _ = simulated_table(3000, 120, separation=0)
    signal = features[:, :6] @ [1.2, -0.9, 0.7, -0.5, 0.4, 0.3]
    return features, 1 * (signal + np.random.default_rng(1).logistic(size=3000) > 1)


DEVELOPMENT = {
    "paquid": partial(public, "paquid/baseline.csv", "outcome", id="ID"),
    **{
        name: partial(at_horizon, name)
        for name in ("flchain", "mgus2", "trace", "veteran", "nki70", "wpbc")
    },
    "abide": abide,
    "diabetes": diabetes,
    "breast cancer": partial(datasets.load_breast_cancer, return_X_y=True),
    "phoneme": partial(public, "phoneme/phoneme.csv", "column_6"),
    "pol": partial(public, "pol/pol.csv", "binaryClass"),
    "simulated ADNI": simulated_adni,
    "simulated sparse": simulated_sparse,
}
REPORTED = {
    **{
        name: partial(at_horizon, name)
        for name in ("framingham", "leuksurv", "uis", "dataovarian1", "nwtco")
    },
    "ad_csf": partial(public, "ad_csf/ad_data.csv", "Class"),
    "wind": partial(public, "wind/wind.csv", "binaryClass"),
}
