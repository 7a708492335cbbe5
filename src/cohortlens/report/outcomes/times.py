"""A time to an event, as the pages show it."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from cohortlens.report.document import (
    INTERVAL,
    POINTS,
    Plot,
    Style,
    capital,
    counted,
    figure_in,
    mean_and_sd,
    number,
    sentences,
    series,
)
from cohortlens.report.outcomes.base import Presenter, SubjectPage, Wording, informed_diagnosis
from cohortlens.stats.privacy import LEAST_PEOPLE, withheld

_RISK = Style(1, 100, unit="%")
_STYLES = {
    "brier": Style(3),
    "brier_at": Style(3),
    "observed_risk": _RISK,
    "mean_risk": _RISK,
    "mean_risk_error": POINTS,
}
_FEW_EVENTS = 100


class TimePresenter(Presenter):
    wording = Wording(
        stratum="state at the last horizon",
        stratum_heading="state",
        estimate="risk curve",
        contradiction="find their course very unlikely",
        mere_gain="risks that lie nearer the cohort's average",
        review_reasons={
            "label_disagrees": "a course far from those of similar subjects",
            "implausible_measurement": "an implausible measurement",
        },
        scores={
            "concordance": "Concordance (Uno)",
            "brier": "Brier score over time",
            "auc": "AUC",
            "brier_at": "Brier score",
            "observed_risk": "Observed risk",
            "mean_risk": "Mean predicted risk",
            "mean_risk_error": "Predicted less observed (points)",
            "calibration_slope": "Calibration slope",
        },
        scores_caption="Both scores run up to the last horizon.",
        headline_meaning="Concordance is the chance that, of two subjects, the one who has the "
        "event first gets the higher risk: 0.5 is guessing, and 1 is perfect.",
        error_meaning="The Brier score is the mean squared error of the risks, so lower is better.",
        subgroup_scores={
            "concordance": "Concordance",
            "brier": "Brier",
            "mean_risk_error": "Risk error (points)",
        },
        subgroups_caption="Risk error is the mean risk less the observed one, at the last horizon. "
        "A concordance needs five people with the event and five without.",
        calibration_method="Risks were calibrated by one slope in log-odds and an offset per time,",
        removal_caveat="A removed subject is not proven wrong: a very early or late event may be "
        "real. Performance is measured against the recorded times, errors included.",
        ratio="hazard ratio",
        events="events in the whole of follow-up",
        precise="an overall risk by the last horizon that is known to 5 points",
        imbalance="No resampling; risks are calibrated",
        output="Each subject's risk over time, as a cumulative incidence",
        performance="Concordance, and AUC, Brier score and calibration by horizon, with intervals",
    )

    @property
    def _last(self) -> float:
        return self.cohort.horizons[-1]

    @property
    def _event(self) -> str:
        return self.outcome.names[0]

    def _endings(self) -> dict[str, int]:
        cohort = self.cohort
        endings = {f"with {self._event}": cohort.n_events}
        if cohort.n_competing:
            endings[f"with {cohort.competing} first"] = cohort.n_competing
        return endings | {"censored": cohort.n_censored}

    def composition(self) -> str:
        if None in self.cohort.state_rows.values():  # these counts could give that one back
            return ""
        endings = self._endings()
        hidden = withheld(list(endings.values()))
        counts = (
            f"{'a withheld number' if hide else format(count, ',')} {name}"
            for (name, count), hide in zip(endings.items(), hidden, strict=True)
        )
        return f" ({series(counts)})"

    def in_brief(self) -> str:
        start = f" from {self.cohort.conversion[0]}" if self.cohort.conversion else ""
        competing = f", with {name} as a competing event" if (name := self.cohort.competing) else ""
        return f"The outcome is the time{start} to {self._event}{competing}."

    def aim(self) -> str:
        competing = f", allowing for {name}" if (name := self.cohort.competing) else ""
        return f"The model gives the risk of {self._event} by {self._horizons()}{competing}."

    def _horizons(self) -> str:
        return f"{series(f'{time:g}' for time in self.cohort.horizons)} {self.time_unit}"

    def cohort_terms(self) -> str:
        return (
            "A subject is censored if follow-up ended before any event. A horizon is a time by "
            "which a risk is given."
        )

    def definition(self) -> str:
        found = [self.in_brief(), f"Risks are given by {self._horizons()}."]
        if competing := self.cohort.competing:
            found.append(f"Those with {competing} first count as never having {self._event}.")
        if limits := self.cohort.follow_up_limits:
            shortest, longest = (number(time, 0) for time in limits)
            found.append(
                f"Follow-up ran from {shortest} to {longest} {self.time_unit}, leaving out the "
                "four shortest and longest."
            )
        return sentences(*found)

    def in_detail(self) -> list[str]:
        endings = series(f"{count:,} {name}" for name, count in self._endings().items())
        estimator = "Aalen-Johansen" if self.cohort.competing else "Kaplan-Meier"
        return [
            f"At the end of follow-up: {endings}.",
            *(
                f"{estimator} risk at {time:g} {self.time_unit}: "
                f"{_RISK.with_limits(risk, INTERVAL)}."
                for time, risk in zip(self.cohort.horizons, self.cohort.observed_risks, strict=True)
            ),
        ]

    def table_title(self) -> str:
        return f"Characteristics, by state at {self._last:g} {self.time_unit}"

    def table_groups(self, table: pd.DataFrame) -> tuple[Sequence[str], Sequence[int | None]]:
        rows = self.cohort.state_rows
        return list(map(capital, rows)), list(rows.values())

    @staticmethod
    def _cases(rows: pd.DataFrame, horizon: float) -> pd.Series:
        return rows["label"].eq("event") & (rows["months"] <= horizon)

    def too_few_to_score(self, rows: pd.DataFrame) -> bool:
        cases = self._cases(rows, self._last)
        return bool(min(cases.sum(), (~cases).sum()) < LEAST_PEOPLE)

    def withheld_outputs(self, rows: pd.DataFrame) -> list[str]:
        def fewest(horizon: float) -> int:
            cases = self._cases(rows, horizon)
            known = (rows["months"] >= horizon) | rows["label"].eq("competing event")
            return int(min(cases.sum(), (known & ~cases).sum()))

        return [f"{time:g}" for time in self.cohort.horizons if fewest(time) < LEAST_PEOPLE]

    def second_score(self, scores: pd.DataFrame) -> str:
        if (shown := scores["class"].dropna()).empty:
            return ""
        last = shown.iloc[-1]
        predicted, observed = (
            _RISK.one(figure_in(scores[scores["class"] == last], metric=name)[0])
            for name in ("mean_risk", "observed_risk")
        )
        return (
            f"By {last} {self.time_unit}, the mean predicted risk is {predicted}, and the observed "
            f"risk is {observed}."
        )

    def style(self, metric: str, size: float) -> Style:
        return _STYLES.get(metric, Style())

    def risk_of(self, name: str) -> str:
        return f"{self._event} by {name} {self.time_unit}"

    def average(self, name: str) -> tuple[str, bool]:
        return f"Risk of {self.risk_of(f'{self._last:g}')}", True

    def known_outcomes(self) -> str:
        competing = self.cohort.competing
        others = f", and those with {competing} first are not cases" if competing else ""
        return f"Figures are weighted for censoring{others}."

    def calibrated_column(self, name: str, output: str) -> str:
        return f"risk_{name}"

    def calibration_plot(self, curves: pd.DataFrame, who: str) -> Plot:
        # Imported here, since `inspect` need not wait for Matplotlib.
        from cohortlens.report.figures.times import calibration

        caption = (
            f"{capital(who)} are grouped by predicted risk. Points on the diagonal mean that it "
            "agrees with the observed risk; bars are 95% intervals."
        )
        draw = partial(calibration, curves, self.time_unit)
        return Plot("calibration", "Calibration", caption, draw)

    def predicted(self, rows: pd.DataFrame) -> str:
        risks = 100 * rows[f"risk_{self._last:g}"]
        return (
            f"a risk by {self._last:g} {self.time_unit} of "
            f"{mean_and_sd(risks.mean(), risks.std())}% (mean \u00b1 SD)"
        )

    def toward(self) -> str:
        return f"earlier {self._event}"

    def subject_page(self, predictions: pd.Series) -> SubjectPage:
        by, risk = f"by {self._last:g} {self.time_unit}", f"risk_{self._last:g}"
        return SubjectPage(
            headings={"label": "Ending", "months": capital(self.time_unit), "risk": f"Risk {by}"},
            sources={"label": "label", "months": "months", risk: "risk"},
            label_names={"event": self._event, "competing event": self.cohort.competing or ""},
            outputs=[self._event],
            estimates=[risk],
            digits=3,
            are_shares=True,
            quoted=f"Risk of {{name}} {by}: {{estimate}}",
            recorded=f"Follow-up ended after {{months}} {self.time_unit}: {{label}}.",
            unrecorded="",
            waterfall="What brings {name} earlier or later",
            waterfall_note="These SHAP values are on the model's own scale ({units}), and higher "
            "is earlier. The number to quote is the risk above.",
            over_time="Risk over time",
            trajectory="Effects on the risk over time",
            agreement="The course's agreement with other subjects' data is {share}, where 0.5 is "
            "usual and lower is worse.",
            kept_by_rule="models fitted without this subject find the course likely enough",
        )

    def _dating(self) -> list[str]:
        cohort = self.cohort
        if cohort.event_dating != "midpoint":
            return ["Times were taken as the data gave them."]
        found = [
            "An event was dated midway between the first visit that showed it and the diagnosis "
            "before. Without one, follow-up ended at the last diagnosis."
        ]
        if cohort.death_window:
            found.append(
                f"A death counted if it came within {cohort.death_window:g} months after the last "
                "diagnosis; otherwise the subject was censored at that diagnosis."
            )
        return found

    def methods(self) -> list[str]:
        competing = self.cohort.competing
        return [
            self.in_brief().replace(" is ", " was ", 1),
            *self._dating(),
            f"Risks were cumulative incidences, and in every score those with {competing} first "
            "remained known non-cases."
            if competing
            else "",
            "Censoring was taken to be independent of the outcome and the features, and scores "
            "were weighted by the inverse probability of remaining uncensored.",
            f"Concordance (Uno et al., 2011) counted events up to {self._last:g} {self.time_unit}.",
        ]

    def caveats(self, features: pd.Series) -> list[str]:
        cohort, items = self.cohort, informed_diagnosis(features)
        if not cohort.competing:
            items.append(
                "No competing event was recorded. If some subjects died first and count as "
                "censored, the risks are too high."
            )
        if cohort.event_dating == "midpoint":
            items.append(
                "An event is only known to lie between two visits, so risks over a time that is "
                "shorter than that gap are rough."
            )
        if cohort.n_events < _FEW_EVENTS:
            items.append(
                f"With fewer than {counted(_FEW_EVENTS, 'event')}, the intervals are wide and "
                "calibration is rough."
            )
        return items
