"""What the removal rule does to held-out R2 when the outcome is a number.

Slips are planted in the training outcomes only: a share of them moves by 3 to 6 SD. The strongest
simple alternative clips the training outcomes at their 2.5th and 97.5th percentiles.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from harness import show
from made_up import PUBLIC_DATA, number_table
from sklearn.datasets import load_diabetes

import cohortlens as cl
from cohortlens.api.inputs import training_data
from cohortlens.execution import Executor
from cohortlens.learners.registry import learner_for
from cohortlens.learners.steps import NO_STEPS
from cohortlens.seeds import Seed
from cohortlens.selection.procedure import Procedure
from cohortlens.selection.record import dataset_of

N_REPEATS = 2


def datasets():
    table = number_table(500, 12)
    yield "simulated", training_data(table.drop(columns="score"), table["score"], None, "number")[0]
    yield "diabetes", training_data(*load_diabetes(return_X_y=True), None, "number")[0]
    if not PUBLIC_DATA.is_dir():
        return
    paquid = {"id": "ID", "drop": "dem,agedem", "time": "age"}
    for name, path, options in (
        ("PAQUID, MMSE", "paquid/baseline.csv", {"id": "ID", "label": "MMSE", "drop": "outcome"}),
        ("PAQUID, slope", "paquid/paquid.csv", paquid | {"label": "MMSE", "outcome": "slope"}),
        ("ad_csf, tau", "ad_csf/ad_data.csv", {"label": "tau", "drop": "p_tau"}),
    ):
        options = {"outcome": "number"} | options
        yield name, dataset_of(cl.load_cohort(PUBLIC_DATA / path, **options))[0]


def held_out_r2(data, model, share, seed, executor):
    procedure = Procedure(learner_for(model, "number"), data.outcome.headline, NO_STEPS)
    predicted, removed = np.empty((3, len(data.labels), 1)), []
    for fold, held in enumerate(data.folds(5, seed)):
        train, rows = data.of_subjects(~held), data.rows_of(held)
        rng, n = (seed / fold).generator(), len(train.labels)
        slips = (rng.random(n) < share) * rng.uniform(3, 6, n) * rng.choice([-1, 1], n)
        train = replace(train, labels=train.labels + slips * train.labels.std())
        clipped = replace(
            train, labels=train.labels.clip(*np.quantile(train.labels, [0.025, 0.975]))
        )
        fitted, simple = (procedure.fit(each, seed / fold, executor) for each in (train, clipped))
        models = [
            *map(fitted.predictors.get, ("everyone", "selected")),
            simple.predictors["everyone"],
        ]
        predicted[:, rows] = [predict(data.features.take(rows)).risks for predict in models]
        removed.append(np.mean(~fitted.kept))
    return *data.outcome.headline(predicted, data.labels, data.weights[None])[:, 0], np.mean(
        removed
    )


def main():
    rows = []
    with Executor() as executor:
        for name, data in datasets():
            for model in ("forest", "ridge"):
                for share in (0, 0.05):
                    runs = [
                        held_out_r2(data, model, share, Seed(n), executor) for n in range(N_REPEATS)
                    ]
                    everyone, removal, clipping, removed = 100 * np.mean(runs, axis=0)
                    rows.append(
                        {
                            "set": name,
                            "model": model,
                            "slips": share,
                            "everyone": everyone,
                            "removal's gain": removal - everyone,
                            "clipping's gain": clipping - everyone,
                            "removed": removed,
                        }
                    )
    show("outliers", rows)
    gains = pd.DataFrame(rows).groupby("slips")[["removal's gain", "clipping's gain"]]
    print(gains.agg(["mean", "min", "max"]).round(2))


if __name__ == "__main__":
    main()
