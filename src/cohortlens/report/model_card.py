"""The page that goes with an exported model: what it is for, and what it holds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.cohort.comparison import Profile
from cohortlens.learners.base import Learner
from cohortlens.learners.registry import MODELS
from cohortlens.report.document import (
    Bullets,
    Document,
    Grid,
    Part,
    Section,
    capital,
    counted,
    sentences,
    series,
    significant,
)
from cohortlens.report.exported import ExportedReport
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.pages import report_files
from cohortlens.report.sections import checklists
from cohortlens.report.sections.cohort import description
from cohortlens.report.shareable import shareable
from cohortlens.report.titles import titles_of
from cohortlens.report.words import class_rule, gaps_treated, model_name
from cohortlens.results import SelectResults
from cohortlens.sharing.predictor import Shared
from cohortlens.vocabulary.regions import by_measure, head_size_sentence

FILE = "model_card.html"
NO_GUARANTEE = (
    "This is not a formal privacy guarantee. Any fitted model says something about the people who "
    "trained it, and someone who holds a person's measurements may be able to tell whether they "
    "took part. Check your data use agreement before you pass this on."
)
_ROUNDING_ERROR = 1e-9
_SHOWN = ("performance",)


@dataclass(frozen=True, eq=False)
class Card:
    report: ExportedReport
    learner: Learner
    known: Profile
    shared: Shared
    withholds_conditions: bool

    @property
    def largest_difference(self) -> float:
        """To two digits, since it is one person's."""
        largest = float(self.shared.changes.max())
        return float(f"{largest:.2g}") if largest > _ROUNDING_ERROR else 0.0

    @property
    def opening(self) -> list[str]:
        cohort = shareable(self.report.results).cohort
        presenter = presenter_of(cohort)
        return [
            f"{capital(model_name(self.learner.name))}, from {description(cohort)}"
            f"{f' of {cohort.cohort}' if cohort.cohort else ''}. {presenter.aim()}",
            self._sameness(),
            NO_GUARANTEE,
        ]

    def page(self) -> bytes:
        results, whole = self.report.results, self.report.document
        parts = (part for section in whole.sections for part in section.parts)
        scores = [part for part in parts if isinstance(part, Grid) and part.source in _SHOWN]
        found = [answer.text for answer in whole.answers[1:]] or whole.statements[:1]
        sections = [
            Section("Use", self._use()),
            Section("Performance", [*found, *scores, "The details are in report.html."]),
            Section("Features", [self._features()]),
            Section("Limits", checklists.caveats(shareable(results)).parts),
            Section("Privacy", self._privacy()),
        ]
        card = Document(
            "Model card", self.opening, sections, [], whole.cautions, whole.banners[:-1]
        )
        return report_files(card)["report.html"]

    def _use(self) -> list[Part]:
        results = self.report.results
        presenter = presenter_of(results.cohort)
        what = "the mean of several forests, each trained on equally common classes"
        if isinstance(results, SelectResults):
            what = MODELS[presenter.outcome.task][self.learner.name].description
        return [
            sentences(f"The model is {what}.", presenter.definition(), class_rule(results)),
            "It is for research, and not for decisions about a patient. Before you rely on it in "
            "another cohort, validate it there. Neither command needs the run or its data:",
            Bullets(
                [
                    "cohortlens validate THIS_FOLDER labelled.csv --out validation",
                    "cohortlens predict THIS_FOLDER new.csv --out predictions",
                ]
            ),
            "An export cannot tell who trained it, so make sure that no subject of a validation "
            "did. The rules for labels and eligibility are in config.toml."
            + (
                " A condition of eligibility that may name subjects is withheld, and not applied."
                if self.withholds_conditions
                else ""
            ),
        ]

    def _sameness(self) -> str:
        outcome = presenter_of(self.report.results.cohort).outcome
        are_risks = outcome.units != "prediction"
        what, rare = "risks" if are_risks else "predictions", ""
        if names := self.shared.blanked_features:
            rare = (
                f"Categories of {series(map(titles_of(self.report.results), names))} that fewer "
                "than five people held are withheld, and have lost their own effect."
            )
        if not self.largest_difference:
            return sentences(f"Its {what} equal those of the run's own model.", rare)
        scale, unit = (100, " percentage points") if are_risks else (1, "")
        largest, mean = (
            significant(scale * float(each), 0)
            for each in (self.largest_difference, np.mean(self.shared.changes))
        )
        return sentences(
            f"Its trees were pruned until each leaf holds five people, so its {what} differ from "
            f"the run's. Among the training rows, the largest difference is {largest}{unit}, and "
            f"the mean is {mean}. The scores here are those of the unpruned model.",
            rare,
        )

    def _features(self) -> Grid:
        results, title = self.report.results, titles_of(self.report.results)

        def expected(seen: dict[str, Any]) -> str:
            if "levels" in seen:
                return series(seen["levels"], 32) or "withheld"
            return "{low:g} to {high:g} (median {median:g})".format(**seen)

        cells = pd.DataFrame(
            [(name, title(name), expected(seen)) for name, seen in self.known.items()],
            columns=["Column", "Meaning", "In training"],
        )
        atlas = f" ({results.cohort.atlas})" if results.cohort.atlas else ""
        caption = sentences(
            f"Columns are matched by name, and a gap is {gaps_treated(results.cohort)}. Five "
            "people or more reach each end of a range, and hold each category.",
            "The model removes the effects of its training sites, so it also reads each row's "
            "site, age and sex. Rows from another site keep its effect, and get a caution."
            if self.shared.predictor.harmoniser
            else "",
            f"The scans were measured by {results.cohort.tool}{atlas}. "
            f"{head_size_sentence(by_measure(self.known))}"
            if results.cohort.tool
            else "",
        )
        return Grid(f"The model's {counted(len(cells), 'feature')}", caption, cells)

    def _privacy(self) -> list[Part]:
        n_points = len(self.shared.predictor.background)
        return [
            Bullets(
                [
                    "It holds no identifier or hash of one, no participant's row, no figure of "
                    "single subjects, and no path to a file.",
                    "Five training subjects or more fall in each leaf of any tree, also in the "
                    "refits behind the stability ranges. No cut equals a value that fewer hold. "
                    "Risks over time are stored on an even grid, and not at anyone's event.",
                    "Ranges are rounded inwards from the fifth lowest and highest person, so "
                    "predict flags more subjects as outside them than the run would.",
                    f"Explanations compare with {counted(n_points, 'point')}, each the mean of "
                    "five similar people or more. SHAP values so differ somewhat from the run's.",
                    "It does hold the model's coefficients, each feature's median, mean and SD, "
                    "the names of columns and of larger sites, and the counts of exclusions.",
                ]
            ),
            NO_GUARANTEE,
        ]
