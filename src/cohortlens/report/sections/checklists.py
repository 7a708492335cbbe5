"""What the author still has to weigh: this run's caveats, and the TRIPOD+AI items."""

import pandas as pd

from cohortlens.report.document import Bullets, Grid, Section
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.sections.sample_size import shortfall
from cohortlens.report.words import has_gaps, protocol_of, tests_removal, visits_taken
from cohortlens.results import MarkersResults, NestedResults, PaperResults, Results, SelectResults


def _of_markers(results: MarkersResults) -> list[str]:
    items = ["Balanced training skews the probabilities; use the calibrated risks."]
    if (losses := results.cohort_tables.losses) is not None and losses.get(
        "excluded", losses["missing"]
    ).any():
        items.append(
            f"Only visits with {visits_taken(results)} are analysed, also for judging conversion."
        )
    if has_gaps(results):
        items.append(
            "Nothing makes up for a score that is missing because of what it would have shown, as "
            "when someone is too impaired to be tested."
        )
    return items


def caveats(results: Results) -> Section:
    presenter = presenter_of(results.cohort)
    items = presenter.caveats(results.cohort_tables.features["feature"])
    if results.cohort.cohort == "ADNI":
        items.append(
            "In ADNI, phase, scanner and FreeSurfer version go together with follow-up and "
            "outcome. The table of characteristics shows how far they do here."
        )
    if results.kind == "value":
        items.append(
            "These values have seen every label. Removing low-valued subjects and scoring the "
            "rest would overstate the gain; the select command tests removal on held-out folds."
        )
    if isinstance(results, SelectResults):
        items += filter(None, [shortfall(results)])
        if tests_removal(results):
            items.append(presenter.wording.removal_caveat)
        if not results.external:
            items.append(
                "There was no external cohort, so nothing here shows how the model fares elsewhere."
            )
    if isinstance(results, MarkersResults):
        items += _of_markers(results)
    if isinstance(results, PaperResults) or (
        isinstance(results, MarkersResults) and protocol_of(results).is_published
    ):
        items.append(
            "This run follows the published protocol, known weaknesses included. Prefer the "
            "default protocol for new claims."
        )
    return Section("Caveats", [Bullets(items)])


def tripod(results: Results) -> Section:
    selecting, wording = isinstance(results, SelectResults), presenter_of(results.cohort).wording
    by_group = isinstance(results, SelectResults) and len(results.tables.subgroups) > 0
    useful = isinstance(results, SelectResults) and results.tables.thresholds is not None
    sized = isinstance(results, NestedResults) and results.tables.sample_size is not None
    size = [
        *(["Events per parameter, Riley's criteria, a learning curve"] if sized else []),
        *(["The smallest detectable gain"] if tests_removal(results) else []),
    ]
    ratios = isinstance(results, SelectResults) and results.tables.ratios is not None
    rows = [
        ("1-4 Title, abstract, background, objectives", "", "All"),
        (
            "5-6 Data and participants",
            "Eligibility rules (Cohort)",
            "Source, dates, setting, treatments",
        ),
        (
            "7, 11 Preparation and missing data",
            "Cohort, Methods"
            + ("; gaps per feature" if selecting else "")
            + (", and complete cases" if sized else ""),
            "Quality checks before the download",
        ),
        (
            "8-9 Outcome and predictors",
            "Their definition and selection (Cohort, Methods)",
            "Who assessed them, and blinding",
        ),
        ("10 Sample size", ". ".join(size), "How the size was arrived at"),
        ("12 Analytical methods", "Methods", ""),
        (
            "13 Class imbalance",
            wording.imbalance if selecting else "Balanced under-sampling, then calibration",
            "",
        ),
        (
            "14 Fairness",
            "Performance by subgroup" if by_group else "",
            "Groups that the data does not record" if by_group else "All",
        ),
        (
            "15 Model output",
            wording.output,
            "Why the threshold suits its use"
            if results.cohort.classes
            else "Any clinical threshold",
        ),
        (
            "16 Training against evaluation data",
            "External check" if results.external else "The same cohort, split by subject",
            "",
        ),
        (
            "17-19 Ethics, open science, patient involvement",
            "Settings and versions (config.toml, summary.json)",
            "All else",
        ),
        (
            "20-21 Participants and numbers analysed",
            "Flow, characteristics and who was excluded (Cohort)",
            "",
        ),
        (
            "22 Model specification",
            "The run's model folder, for the built-in models"
            + (f"; shrunken {wording.ratio}s" if ratios else ""),
            "How others can obtain it",
        ),
        (
            "23 Performance",
            wording.performance + ("; decision curves and figures by threshold" if useful else ""),
            "" if useful else "Clinical utility",
        ),
        ("24 Model updating", "None was done", ""),
        ("25-27 Interpretation, limitations, usability", "Caveats, as a start", "All else"),
    ]
    cells = pd.DataFrame(rows, columns=["Items", "This run answers", "Left to the author"]).replace(
        "", "\u2013"
    )
    return Section(
        "TRIPOD+AI",
        [
            Grid(
                "Reporting checklist",
                "Items of the TRIPOD+AI statement (Collins et al., 2024, BMJ).",
                cells,
                collapsed=True,
            )
        ],
    )
