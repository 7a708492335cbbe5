"""A number, such as a score or its yearly change, as the pages show it."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from cohortlens.report.document import (
    Plot,
    Style,
    capital,
    decimals,
    figure_in,
    mean_and_sd,
    number,
)
from cohortlens.report.outcomes.base import Presenter, SubjectPage, Wording
from cohortlens.stats.privacy import too_few

_IN_UNITS = ("rmse", "mae", "mean_error")
_FEW_SUBJECTS = 200


class NumberPresenter(Presenter):
    wording = Wording(
        stratum="fifth of the outcome",
        stratum_heading="outcome",
        estimate="prediction",
        contradiction="miss the outcome by far",
        mere_gain="predictions that lie nearer the outcome's centre",
        review_reasons={
            "label_disagrees": "an outcome far from those of similar subjects",
            "implausible_measurement": "an implausible measurement",
        },
        scores={
            "r2": "R\u00b2",
            "rmse": "Root mean squared error",
            "mae": "Mean absolute error",
            "calibration_slope": "Calibration slope",
            "mean_error": "Mean predicted less observed",
        },
        scores_caption="Errors are in the outcome's units. A calibration slope of 1 and a mean "
        "error of 0 are ideal.",
        headline_meaning="R\u00b2 is the share of the outcome's variance that is predicted: 0 is "
        "no better than the mean for everyone, and 1 is perfect.",
        error_meaning="The root mean squared error is in the outcome's units, and lower is better.",
        subgroup_scores={"r2": "R\u00b2", "rmse": "RMSE", "mean_error": "Mean error"},
        subgroups_caption="RMSE is the root mean squared error, and mean error is predicted less "
        "observed. R\u00b2 compares with the group's own mean, so it is lower in a group that "
        "varies little.",
        calibration_method="Predictions were calibrated by a straight line fitted",
        removal_caveat="A removed subject is not proven wrong: an extreme outcome may be real. "
        "Performance is measured against the recorded outcomes, errors included.",
        events="subjects",
        precise="a residual spread that is known to a tenth",
        imbalance="Does not apply: the outcome is a number",
        output="A calibrated prediction, in the outcome's units",
        performance="R\u00b2, error and calibration, with intervals",
    )

    @property
    def _name(self) -> str:
        return self.outcome.names[0]

    @property
    def _is_slope(self) -> bool:
        return self.outcome.labelled_by == "slope"

    def composition(self) -> str:
        return ""

    def in_brief(self) -> str:
        meaning = "; below zero, the measurement falls" if self._is_slope else ", as a number"
        return f"The outcome is {self._name}{meaning}."

    def definition(self) -> str:
        limits = self.cohort.follow_up_limits
        if not (self._is_slope and limits):
            return self.in_brief()
        shortest, longest = (number(months, 0) for months in limits)
        return (
            f"{self.in_brief()} Follow-up ran from {shortest} to {longest} months, leaving out the "
            "four shortest and longest. Short follow-up counts less in fits and scores."
        )

    def table_groups(self, table: pd.DataFrame) -> tuple[Sequence[str], Sequence[int | None]]:
        own = table[(table["variable"] == self._name) & table["class"].notna()]
        hidden = own.get("withheld", [False] * len(own))
        counts = [None if hide else int(n) for n, hide in zip(own["n"], hidden, strict=True)]
        return list(map(capital, own["class"])), counts

    def too_few_to_score(self, rows: pd.DataFrame) -> bool:
        return bool(too_few(rows["subject"].nunique()))

    def second_score(self, scores: pd.DataFrame) -> str:
        _, low, high = error = figure_in(scores, metric="mae")
        written = self.style("mae", high - low).with_limits(error)
        return f"The mean absolute error is {written} in {self._name}."

    def style(self, metric: str, size: float) -> Style:
        return Style(decimals(size, 0) if metric in _IN_UNITS else 2)

    def calibrated_column(self, name: str, output: str) -> str:
        return "predicted"

    def calibration_plot(self, curves: pd.DataFrame, who: str) -> Plot:
        # Imported here, since `inspect` need not wait for Matplotlib.
        from cohortlens.report.figures.performance import mean_calibration

        caption = (
            f"{capital(who)} are grouped by prediction. Points on the diagonal mean that a group's "
            "predicted and observed means agree; bars are 95% intervals."
        )
        draw = partial(mean_calibration, curves, self._name)
        return Plot("calibration", "Calibration", caption, draw)

    def predicted(self, rows: pd.DataFrame) -> str:
        predicted = rows["predicted"]
        return f"{mean_and_sd(predicted.mean(), predicted.std())} (mean \u00b1 SD)"

    def toward(self) -> str:
        return "a faster rise or a slower fall" if self._is_slope else f"higher {self._name}"

    def shap_units(self, stored: str) -> str:
        return f"units of {self._name}"

    def subject_page(self, predictions: pd.Series) -> SubjectPage:
        size = predictions.std() if predictions.nunique() > 1 else predictions.abs().max()
        return SubjectPage(
            headings={"label": "Observed", "group": "Fifth", "predicted": "Predicted"},
            sources={"label": "label", "predicted": "predicted"},
            outputs=[self._name],
            estimates=["predicted"],
            digits=min(decimals(size / 10, 0), 20),
            are_shares=False,
            quoted="{name}: {predicted} predicted",
            recorded="The observed value is {label}.",
            unrecorded="",
            waterfall="From the average to this prediction",
            waterfall_note="",
            over_time="Prediction over time",
            trajectory="SHAP trajectory",
            agreement=f"Agreement is {{share}}, which is {self.outcome.agreement_meaning}.",
            kept_by_rule="models fitted without this subject come close enough to the outcome",
        )

    def methods(self) -> list[str]:
        if not self._is_slope:
            return [f"The outcome was {self._name}."]
        visits = (
            "visits."
            if self.cohort.slope_from_baseline
            else "visits after the baseline. The baseline value was a feature, and was left out of "
            "the slope so that its own error could not predict it."
        )
        return [
            f"The outcome, {self._name}, was the least-squares slope through each "
            f"subject's {visits}",
            "Features were taken at baseline. In fits and scores, each slope was weighted by the "
            "inverse of its variance, which included the variance between subjects.",
        ]

    def caveats(self, features: pd.Series) -> list[str]:
        items = []
        if self._is_slope:
            items += [
                "A slope takes the change to be steady, which a floor or ceiling of the scale "
                "prevents. Its noise also keeps R\u00b2 low, even for a model that knows the true "
                "change.",
                "Subjects who leave early are left out or count less. If they decline faster, the "
                "model understates decline.",
            ]
        if self.cohort.n_subjects < _FEW_SUBJECTS:
            items.append(
                f"With fewer than {_FEW_SUBJECTS} subjects, the intervals are wide and calibration "
                "is rough."
            )
        return items
