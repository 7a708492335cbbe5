"""Put each kind of run's sections in order, and render them as pages that need nothing else."""

import base64
import re
import warnings
from collections.abc import Collection
from dataclasses import replace

import jinja2

from cohortlens.errors import listing, worded
from cohortlens.report.document import (
    INTERVAL,
    SIGNED_FIGURE,
    Answer,
    Bullets,
    Document,
    Grid,
    Section,
    counted,
    needs_disarming,
    people,
    percent,
    sentences,
    with_limits,
)
from cohortlens.report.figures.files import Drawing
from cohortlens.report.older_runs import with_commonest_class, with_methods
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.sections import (
    added_value,
    audit,
    change,
    checklists,
    cohort,
    explanations,
    groups,
    methods,
    over_time,
    performance,
    published,
    removal,
    sample_size,
    sites,
    subgroups,
    validation,
    values,
    visits,
)
from cohortlens.report.shareable import shareable
from cohortlens.report.subjects import page_data
from cohortlens.report.tables import flow_cells
from cohortlens.report.titles import titles_of
from cohortlens.report.words import (
    assumption,
    class_rule,
    gaps_treated,
    metric_title,
    model_name,
    tests_removal,
)
from cohortlens.results import (
    MarkersResults,
    PaperResults,
    PredictResults,
    Results,
    SelectResults,
    ValidateResults,
    ValueResults,
)
from cohortlens.settings.formats import FIGURE_FORMATS
from cohortlens.stats.privacy import too_few
from cohortlens.tables.formulas import RISKY
from cohortlens.version import __version__

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("cohortlens.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals["version"] = __version__
TEMPLATES.globals["risky"], TEMPLATES.globals["signed_figure"] = RISKY, SIGNED_FIGURE
TEMPLATES.tests["risky"] = needs_disarming
TEMPLATES.filters["kind"] = lambda part: type(part).__name__
TEMPLATES.filters["worded"] = worded
TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def _value(results: ValueResults) -> Document:
    summary = results.summary
    negative = results.tables.values["value"] < 0
    how_many = people(negative.sum()) if too_few(negative.sum()) else percent(negative.mean())
    below = f", and {how_many} have a value below zero" if negative.any() else ""
    findings = [
        f"{counted(results.cohort.n_subjects, 'subject')} were valued{below}. "
        + values.precision(summary),
        f"On everyone, the {model_name(summary.model)} has a held-out "
        f"{metric_title(summary.headline.name)} of "
        f"{with_limits(summary.headline.with_limits, lead=INTERVAL)}"
        f"{assumption(results.cohort)}. {sites.finding(results)}".strip(),
    ]
    return Document(
        "What is each subject worth to the model?",
        findings,
        [
            cohort.section(results),
            sites.section(results),
            values.section(results),
            checklists.caveats(results),
            methods.methods(results),
        ],
    )


def _reliance(results: SelectResults | MarkersResults) -> str:
    return sentences(explanations.finding(results), sites.about_features(results))


def _select(results: SelectResults) -> Document:
    sections = [cohort.section(results), performance.section(results), over_time.censoring(results)]
    sections += [sites.section(results), performance.clinical_use(results)]
    if results.external:
        sections.append(validation.external_section(results, results.external))
    sections += [added_value.section(results), sample_size.section(results)]
    title = "How good is the model?"
    if tests_removal(results):
        title = "How good is the model, and does removal help?"
        sections += [removal.section(results), audit.section(results)]
    if isinstance(results, PaperResults):
        sections.append(published.section(results))
    sections += [
        values.section(results),
        explanations.section(results),
        checklists.caveats(results),
        methods.methods(results),
        checklists.tripod(results),
    ]
    answers = [
        cohort.answer(results),
        performance.answer(results),
        added_value.answer(results),
        *([removal.answer(results)] if tests_removal(results) else []),
        Answer("What does it rely on?", _reliance(results)),
    ]
    return Document.answering(title, answers, sections)


def _markers(results: MarkersResults) -> Document:
    who = cohort.section(results)
    return Document(
        "Can the explanations be trusted, and what do they track?",
        [*visits.findings(results), _reliance(results), *change.findings(results)],
        [
            Section(who.title, [*who.parts, *visits.score_meanings(results)]),
            visits.section(results),
            sites.section(results),
            explanations.section(results),
            groups.section(results),
            subgroups.section(results),
            change.section(results),
            checklists.caveats(results),
            methods.methods(results),
            checklists.tripod(results),
        ],
    )


def _predicted(results: PredictResults) -> list[str]:
    rows = results.tables.predictions
    n_left_out = len(results.cohort_tables.exclusions)
    left_out = (
        f"; {counted(n_left_out, 'subject')} could not be (see tables/exclusions.csv)"
        if n_left_out
        else ""
    )
    if too_few(results.cohort.n_subjects):
        return [
            f"{counted(len(rows), 'row')} predicted{left_out}. They come from fewer than five "
            "people, so this report says nothing about them."
        ]

    def flagged(column: str) -> str:
        subjects = rows["subject"][rows[column].notna()]
        return people(subjects.nunique(), "subject")

    counts = presenter_of(results.cohort).predicted(rows)
    return [
        f"{counted(len(rows), 'row')} predicted: {counts}{left_out}. Flagged as outside the "
        f"training range: {flagged('outside_training_range')}.",
        f"With a missing feature, {gaps_treated(results.cohort)}: {flagged('imputed')}. "
        + performance.feature_problems(
            results.tables.feature_check, "feature_check", titles_of(results)
        ),
    ]


def _predict(results: PredictResults) -> Document:
    presenter = presenter_of(results.cohort)
    findings = [
        *_predicted(results),
        sentences(presenter.definition(), class_rule(results)),
        f"Each subject's {presenter.wording.estimate} and waterfall are in subjects.html.",
    ]
    flow = Grid(
        "Who was predicted",
        "Each excluded subject's reason is in the table of exclusions.",
        flow_cells(results.cohort_tables.flow),
        "flow",
    )
    return Document(
        "Predictions for new subjects",
        findings,
        [Section("Subjects", [flow, *cohort.changes(results), Bullets(results.cohort.notes)])],
    )


def _content(results: Results) -> Document:
    match results:
        case ValueResults():
            return _value(results)
        case SelectResults():
            return _select(results)
        case MarkersResults():
            return _markers(results)
        case ValidateResults():
            return validation.document(results)
        case PredictResults():
            return _predict(results)
    raise TypeError(f"There is no report for {type(results).__name__}.")


def _cautions(results: Results) -> list[str]:
    external = results.external.cohort.cautions if results.external else ()
    return [
        *sites.cautions(results),
        *results.cohort.cautions,
        *(f"External cohort: {one}" for one in external),
    ]


def document_of(results: Results) -> Document:
    results = shareable(with_methods(with_commonest_class(results)))
    banners = []
    if results.cohort.simulated or (results.external and results.external.cohort.simulated):
        banners.append("Simulated data: nothing here is evidence about real people.")
    if results.settings.quick:
        banners.append("Quick run: every step had a small budget, so the results are rough.")
    content = _content(results)
    sections = [section for section in content.sections if section.parts]
    return replace(content, sections=sections, cautions=_cautions(results), banners=banners)


def _embedded(svg: bytes) -> dict[str, object]:
    points = float(re.findall(rb'width="([\d.]+)pt"', svg)[0])
    return {"data": base64.b64encode(svg).decode(), "points": points}


def report_files(
    document: Document, formats: Collection[str] = (), beside_subjects: bool = False
) -> dict[str, bytes]:
    """Return `report.html`, its figures and the files of `formats`."""
    files, images, pictures, illegible = {}, {}, {}, set()
    for plot in document.plots:
        drawing = Drawing(plot.draw)
        files[f"figures/{plot.name}.svg"], images[plot.name] = drawing.svg, _embedded(drawing.svg)
        for kind in FIGURE_FORMATS:
            if kind in formats:
                files[f"figures/{plot.name}.{kind}"] = drawing.file(kind)
        if "docx" in formats:
            pictures[plot.name] = drawing.picture()
        illegible |= drawing.illegible
    if illegible:
        warnings.warn(
            f"No installed font has every letter of {listing(sorted(illegible), 3)}, so only the "
            "SVG figures show them all. Install such a font, or give other names in a codebook.",
            stacklevel=2,
        )
    if "docx" in formats:
        from cohortlens.report.manuscript import manuscript

        files["manuscript.docx"] = manuscript(document, pictures)
    page = TEMPLATES.get_template("report.html").render(
        document=document, images=images, beside_subjects=beside_subjects
    )
    return files | {"report.html": page.encode()}


def subjects_page(results: Results, document: Document) -> bytes:
    page = TEMPLATES.get_template("subjects.html")
    return page.render(
        document=document, data=page_data(results), cautions=_cautions(results)
    ).encode()


def render(results: Results, formats: Collection[str] = ()) -> dict[str, bytes]:
    """Return both pages, the figures and the files of `formats`, by path within the run folder."""
    document = document_of(results)
    files = report_files(document, formats, beside_subjects=True)
    return files | {"subjects.html": subjects_page(results, document)}
