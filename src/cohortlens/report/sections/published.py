"""The first paper's removal curves and its tables of cutoffs."""

from functools import partial

import pandas as pd

from cohortlens.report.document import Grid, Part, Plot, Section, number, percent, with_limits
from cohortlens.report.figures.values import published_curves
from cohortlens.report.words import model_name, valuation_name
from cohortlens.results import PaperResults
from cohortlens.stats.intervals import interval_columns

_COHORTS = {"test": "test set", "external": "external cohort"}


def _at_fixed_counts(curves: pd.DataFrame, step: int) -> pd.DataFrame:
    shown = curves[curves["removed"].isin(range(0, 5 * step + 1, step))]
    shown = shown.assign(
        text=[
            f"{number(mean, 1, 100)} \u00b1 {number(sd, 1, 100)}"
            for mean, sd in shown[["accuracy", "accuracy_sd"]].to_numpy()
        ]
    )
    table = shown.pivot(index="values", columns="removed", values="text").reindex(
        shown["values"].unique()
    )
    return (
        table.fillna("\u2013")
        .rename(index=valuation_name)
        .rename_axis("Subjects removed")
        .reset_index()
    )


def _at_cutoffs(cutoffs: pd.DataFrame) -> pd.DataFrame:
    cutoffs = cutoffs[(cutoffs["cutoff"] != "none") | (cutoffs["values"] == "random")]
    names = [
        "Everyone kept" if row.cutoff == "none" else valuation_name(str(row.values))
        for row in cutoffs.itertuples()
    ]
    table = pd.DataFrame(
        {
            "Values": names,
            "Cutoff": list(cutoffs["cutoff"]),
            "n": list(cutoffs["removed"]),
            "F1": [number(f1, 1, 100) for f1 in cutoffs["f1"]],
        }
    )
    for name, heading in (
        ("accuracy", "Accuracy"),
        ("gain", "Gain"),
        ("against_clinical", "Against base model"),
    ):
        if cutoffs[name].isna().all():  # there is no base model
            continue
        table[heading] = [
            with_limits(row, 0, 100, sign=name != "accuracy")
            for row in cutoffs[interval_columns(name)].to_numpy()
        ]
    return table


def section(results: PaperResults) -> Section:
    summary, tables = results.summary, results.tables
    sizes, runs = summary.split, tables.valuations
    sampling = pd.DataFrame(
        {
            "Values": list(map(valuation_name, runs["values"])),
            "Model fits": [f"{count:,}" for count in runs["evaluations"]],
            "Ended by": runs["stopped_by"],
            "Sampling noise": list(map(percent, runs["noise_share"])),
        }
    )
    parts: list[Part] = [
        f"The split has {sizes.training:,} training, {sizes.validation:,} validation and "
        f"{sizes.test:,} test subjects. The same validation subjects set both the values and "
        "the cutoff, as in the paper.",
        Grid(
            "The five valuations",
            "Noise is the share of the values' variance that comes from sampling.",
            sampling,
            "valuations",
        ),
    ]
    for (model, cohort), curves in tables.removal_curves.groupby(["model", "cohort"], sort=False):
        if cohort not in _COHORTS:
            continue
        where = f"{model_name(str(model))} on the {_COHORTS[str(cohort)]}"
        cutoffs = tables.cutoffs
        names = {name: valuation_name(name) for name in curves["values"].unique()}
        rate = (
            "Always guessing the commonest class, the no-information rate, gives "
            f"{percent(curves['no_information_rate'].iloc[0], 1)}."
        )
        parts += [
            Plot(
                f"curves_{model}_{cohort}",
                f"Removal curves: {where}",
                f"Means over {summary.n_seeds} seeds as the lowest-valued subjects are "
                "removed. A useful valuation stays above the random one.",
                partial(published_curves, curves, names),
            ),
            Grid(
                f"Accuracy of the {where}",
                "Per cent, mean \u00b1 SD over seeds; that spread leaves out the luck of the "
                f"test subjects. {rate}",
                _at_fixed_counts(curves, summary.table_step),
                "removal_curves",
            ),
            Grid(
                f"Cutoffs for the {where}",
                "Per cent, with 95% intervals over subjects; n is the number removed. Gains are in "
                "points, on the same subjects, against keeping everyone unless the heading says "
                f"otherwise. Max test is chosen on the very subjects that score it. {rate}",
                _at_cutoffs(cutoffs[(cutoffs["model"] == model) & (cutoffs["cohort"] == cohort)]),
                "cutoffs",
            ),
        ]
    if "test" not in tables.removal_curves["cohort"].to_numpy():
        parts.append(
            "A class has fewer than five people in the test set, so its curves and cutoffs are "
            "only in tables/removal_curves.csv and tables/cutoffs.csv."
        )
    return Section("The published protocol", parts)
