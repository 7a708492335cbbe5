"""Classes, as the pages show them."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from cohortlens.report.document import (
    INTERVAL,
    PERCENT,
    POINTS,
    WITHHELD,
    Plot,
    Style,
    capital,
    figure_in,
    number,
    series,
    with_limits,
)
from cohortlens.report.outcomes.base import Presenter, SubjectPage, Wording, informed_diagnosis
from cohortlens.stats.privacy import LEAST_PEOPLE, people_by, too_few, withheld

_STYLES = dict.fromkeys(("accuracy", "commonest_class", "recall"), PERCENT) | {
    "brier": Style(3),
    "mean_risk_error": POINTS,
}


class ClassPresenter(Presenter):
    wording = Wording(
        stratum="class",
        stratum_heading="class",
        estimate="risk",
        contradiction="clearly favour another class",
        mere_gain="favouring the commoner class",
        review_reasons={
            "label_disagrees": "a label that other subjects' data speaks against",
            "implausible_measurement": "an implausible measurement",
            "short_follow_up": "short follow-up",
        },
        scores={
            "auc": "AUC",
            "accuracy": "Accuracy",
            "commonest_class": "Accuracy of guessing the commonest class",
            "recall": "Recall",
            "brier": "Brier score",
            "calibration_slope": "Calibration slope",
            "mean_risk_error": "Mean risk less observed share (points)",
        },
        scores_caption="Recall is the share of a class that is predicted as such. A calibration "
        "slope of 1 is ideal, and one below 1 means that the risks are too extreme.",
        headline_meaning="The AUC is the chance that a member of a class gets a higher risk of it "
        "than a non-member does: 0.5 is guessing, and 1 is perfect.",
        error_meaning="The Brier score is the mean squared error of the risks, so lower is better.",
        subgroup_scores={"auc": "AUC", "brier": "Brier", "mean_risk_error": "Risk error (points)"},
        subgroups_caption="Risk error is the mean risk less the observed share. An AUC needs five "
        "people in each of two classes.",
        calibration_method="Risks were calibrated by Platt scaling",
        removal_caveat="A removed subject is not proven wrong: they may be rare, hard or a late "
        "converter. Performance is measured against the recorded labels, errors included.",
        ratio="odds ratio",
        events="subjects in the smallest class",
        precise="an overall risk that is known to 5 points",
        imbalance="No resampling; risks are calibrated",
        output="Calibrated risks, and how they give the predicted class (Methods)",
        performance="Discrimination and calibration, with intervals",
    )

    def composition(self) -> str:
        classes = series(
            f"a withheld number of class {name}" if count is None else f"{count:,} of class {name}"
            for name, count in zip(self.cohort.classes, self.cohort.class_rows, strict=True)
        )
        return f" ({classes})"

    def in_brief(self) -> str:
        classes = self.cohort.classes
        return f"The positive class is {classes[-1]}." if len(classes) == 2 else ""

    def aim(self) -> str:
        cohort = self.cohort
        if cohort.conversion is None:
            which = cohort.classes[-1] if len(cohort.classes) == 2 else "each class"
            return f"The model gives the risk of {which}."
        start, end = cohort.conversion
        when = f"within {cohort.horizon:g} months" if cohort.horizon else "at any time in follow-up"
        return f"The model gives the risk of converting from {start} to {end} {when}."

    def definition(self) -> str:
        cohort = self.cohort
        if cohort.conversion is None:
            return (
                f"{self.in_brief()} Risks are those of the label as recorded; no horizon was set, "
                "so they cover no fixed time."
            ).lstrip()
        start, end = cohort.conversion
        words = f"The positive class, {cohort.classes[-1]}, is conversion from {start} to {end}"
        if cohort.horizon:
            risk = (
                f" The {'Aalen-Johansen' if cohort.deaths else 'Kaplan-Meier'} risk is "
                f"{with_limits(cohort.kaplan_meier_risk, 1, 100, unit='%', lead=INTERVAL)}."
                if cohort.kaplan_meier_risk
                else ""
            )
            return (
                f"{words} within {cohort.horizon:g} months. Fits, metrics and calibration are "
                f"weighted for those who left earlier.{risk}"
            )
        span = ""
        if cohort.follow_up_limits and cohort.time_in_months:
            span = " (from {} to {} months, leaving out the four shortest and longest)".format(
                *(number(months, 0) for months in cohort.follow_up_limits)
            )
        return (
            f"{words} at any time in follow-up{span}, so the risks cover no fixed time, and a "
            "stable subject may be a late converter."
        )

    def table_groups(self, table: pd.DataFrame) -> tuple[Sequence[str], Sequence[int | None]]:
        return self.cohort.classes, self.cohort.class_rows

    def subject_groups(self, subjects: pd.DataFrame) -> tuple[pd.Series, Sequence[str]]:
        return subjects["label"], self.cohort.classes

    def too_few_to_score(self, rows: pd.DataFrame) -> bool:
        return bool(np.sum(people_by(rows, "label", self.cohort.classes) >= LEAST_PEOPLE) < 2)

    def withheld_outputs(self, rows: pd.DataFrame) -> Sequence[str]:
        """One small class is enough, since the others' figures would give its own back."""
        classes = self.cohort.classes
        return classes if too_few(people_by(rows, "label", classes)).any() else ()

    def average(self, name: str) -> tuple[str, bool]:
        return f"Share in class {name}", True

    def second_score(self, scores: pd.DataFrame) -> str:
        accuracy, guessing = (
            PERCENT.one(figure_in(scores, metric=name)[0])
            for name in ("accuracy", "commonest_class")
        )
        return (
            f"Accuracy is {accuracy}, where always guessing the commonest class gives {guessing}."
        )

    def style(self, metric: str, size: float) -> Style:
        return _STYLES.get(metric, Style())

    def known_outcomes(self) -> str:
        if len(self.cohort.classes) > 2:
            return "Each class is set against all the others."
        return "Figures are weighted for censoring." if self.cohort.horizon else ""

    def calibrated_column(self, name: str, output: str) -> str:
        return f"risk_{name}" if output == "risk" else f"p_{name}"

    def calibration_plot(self, curves: pd.DataFrame, who: str) -> Plot:
        # Imported here, since `inspect` need not wait for Matplotlib.
        from cohortlens.report.figures.performance import calibration

        caption = (
            f"{capital(who)} are grouped by prediction. Points on the diagonal mean that predicted "
            "and observed shares agree; bars are 95% intervals."
        )
        return Plot("calibration", "Calibration", caption, partial(calibration, curves))

    def predicted(self, rows: pd.DataFrame) -> str:
        classes = self.cohort.classes
        hidden = withheld(people_by(rows, "predicted", classes))
        return series(
            f"a {WITHHELD} number as {name}"
            if is_hidden
            else f"{(rows['predicted'] == name).sum():,} as {name}"
            for name, is_hidden in zip(classes, hidden, strict=True)
        )

    def toward(self) -> str:
        return self.cohort.classes[-1]

    def subject_page(self, predictions: pd.Series) -> SubjectPage:
        classes = self.cohort.classes
        shown = classes[1:] if len(classes) == 2 else classes
        return SubjectPage(
            headings={"label": "Label", "predicted": "Predicted", "risk": f"Risk of {classes[-1]}"},
            sources={"label": "label", "predicted": "predicted", f"risk_{classes[-1]}": "risk"},
            outputs=shown,
            estimates=[f"risk_{name}" for name in shown],
            digits=3,
            are_shares=True,
            quoted="Risk of {name}: {estimate}",
            recorded="Recorded as {label}, predicted as {predicted}.",
            unrecorded="Predicted as {predicted}.",
            waterfall="What moves the risk of {name}",
            waterfall_note="These SHAP values are on the model's own scale ({units}). The number "
            "to quote is the risk above.",
            over_time="Risk over time",
            trajectory="SHAP trajectory toward {name}",
            agreement="The label's agreement with other subjects' data is {share}, out of 1.",
            kept_by_rule="no other class leads clearly enough",
        )

    def methods(self) -> list[str]:
        if not self.cohort.horizon:
            return []
        return [
            "Subjects who left before the horizon were accounted for by inverse probability of "
            "censoring weights."
        ]

    def caveats(self, features: pd.Series) -> list[str]:
        items, counts = informed_diagnosis(features), self.cohort.class_rows
        if None in counts:
            items.append("A class has fewer than five people, so little can be learned about it.")
        elif (fewest := min(count or 0 for count in counts)) < 100:
            items.append(
                f"The smallest class has {fewest} rows, so the intervals are wide and calibration "
                "is rough."
            )
        return items
