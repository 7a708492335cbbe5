"""What the author still has to weigh: this run's caveats, and the TRIPOD+AI items."""

import pandas as pd

from cohortlens.report.document import Bullets, Grid, Section
from cohortlens.report.words import protocol_of
from cohortlens.results import MarkersResults, PaperResults, Results, SelectResults
from cohortlens.vocabulary.scores import score_named


def caveats(results: Results) -> Section:
    items = []
    if any(
        (score := score_named(name)) and score.worse and name != "APOE4"
        for name in results.cohort_tables.features["feature"]
    ):
        items.append(
            "Cognitive scores may also have informed the diagnosis, which makes them look more "
            "predictive than they are."
        )
    if results.cohort.cohort == "ADNI":
        items.append(
            "In ADNI, phase, scanner and FreeSurfer version go together with follow-up and "
            "outcome. The table of characteristics shows how far they do here."
        )
    if None in results.cohort.class_rows:
        items.append("A class has fewer than five people, so little can be learned about it.")
    elif (fewest := min(count or 0 for count in results.cohort.class_rows)) < 100:
        items.append(
            f"The smallest class has {fewest} rows, so the intervals are wide and calibration is "
            "rough."
        )
    if results.kind == "value":
        items.append(
            "These values have seen every label. Removing low-valued subjects and scoring the "
            "rest would overstate the gain; the select command tests removal on held-out folds."
        )
    if results.kind == "select":
        items.append(
            "A removed subject is not proven wrong: they may be rare, hard or a late converter. "
            "Performance is measured against the recorded labels, errors included."
        )
        if not results.external:
            items.append(
                "There was no external cohort, so nothing here shows how the model fares elsewhere."
            )
    if results.kind == "markers":
        items.append(
            "Only visits with every feature are analysed, also for judging conversion. Balanced "
            "training skews the probabilities; use the calibrated risks."
        )
    if isinstance(results, PaperResults) or (
        isinstance(results, MarkersResults) and protocol_of(results).is_published
    ):
        items.append(
            "This run follows the published protocol, known weaknesses included. Prefer the "
            "default protocol for new claims."
        )
    return Section("Caveats", [Bullets(items)])


def tripod(results: Results) -> Section:
    selecting = isinstance(results, SelectResults)
    by_group = isinstance(results, SelectResults) and len(results.tables.subgroups) > 0
    rows = [
        ("1-4 Title, abstract, background, objectives", "", "All"),
        (
            "5-6 Data and participants",
            "Eligibility rules (Cohort)",
            "Source, dates, setting, treatments",
        ),
        (
            "7, 11 Preparation and missing data",
            "Cohort, Methods",
            "Quality checks before the download",
        ),
        (
            "8-9 Outcome and predictors",
            "Their definition and selection (Cohort, Methods)",
            "Who assessed them, and blinding",
        ),
        (
            "10 Sample size",
            "The smallest detectable gain" if selecting else "",
            "How the size was arrived at",
        ),
        ("12 Analytical methods", "Methods", ""),
        (
            "13 Class imbalance",
            "No resampling; risks are calibrated"
            if selecting
            else "Balanced under-sampling, then calibration",
            "",
        ),
        (
            "14 Fairness",
            "Removal and performance by subgroup" if by_group else "",
            "Groups that the data does not record" if by_group else "All",
        ),
        (
            "15 Model output",
            "Calibrated risks. The predicted class, accuracy and recalls follow the model's "
            "uncalibrated output",
            "Any clinical threshold",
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
        ("20-21 Participants and numbers analysed", "Flow and characteristics (Cohort)", ""),
        (
            "22 Model specification",
            "The run's model folder, for the built-in models",
            "How others can obtain it",
        ),
        ("23 Performance", "Discrimination and calibration, with intervals", "Clinical utility"),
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
            )
        ],
    )
