"""One function per command. Each imports what it needs, so that none waits for the others."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cohortlens.api.display import progress_bars
from cohortlens.cli.terminal import say, show_table
from cohortlens.errors import CohortError
from cohortlens.settings.formats import FIGURE_FORMATS

if TYPE_CHECKING:
    from cohortlens.api.runs import Run
    from cohortlens.results.summaries import CohortSummary


def inspect(
    data: str,
    purpose: Any,
    export: Path | None,
    exclusions: Path | None,
    write_codebook: Path | None,
    why: str | None,
    **options: Any,
) -> None:
    from cohortlens.api.cohorts import draft_codebook, load_cohort
    from cohortlens.api.description import describe
    from cohortlens.report.document import counted, series, with_limits
    from cohortlens.report.outcomes import presenter_of
    from cohortlens.report.tables import (
        changes_cells,
        characteristics_cells,
        flow_cells,
        losses_cells,
    )
    from cohortlens.store.files import write_new_file
    from cohortlens.store.sheets import to_csv
    from cohortlens.vocabulary.regions import by_measure

    if write_codebook is None:
        cohort = load_cohort(data, purpose, **options)
    else:
        codebook, drafted = draft_codebook(data, purpose, options)
        write_new_file(write_codebook, to_csv(codebook))
        say(f"Wrote {write_codebook}. Correct it, and pass it to --codebook.")
        if isinstance(drafted, CohortError):
            return say(f"Still to settle: {drafted}")
        cohort = drafted
    if why is not None:
        return say(cohort.fate_of(why))
    described = describe(cohort)
    summary, tables = described.cohort, described.cohort_tables
    classes, features = summary.classes, tables.features
    say(
        f"{'Simulated ' if summary.simulated else ''}{cohort.name or 'table'}: "
        f"{counted(summary.n_subjects, 'subject')}, {counted(summary.n_rows, 'row')}, "
        f"{counted(len(features), 'feature')}. {presenter_of(summary).in_brief()}".rstrip()
    )
    say()
    show_table("Who is included", flow_cells(tables.flow))
    if tables.losses is not None:
        show_table("Missing features", losses_cells(tables.losses, classes))
    if tables.characteristics is not None:
        show_table(
            presenter_of(summary).table_title(),
            characteristics_cells(tables.characteristics, summary),
        )
    if tables.changes is not None and len(tables.changes):
        show_table("Changes to the data", changes_cells(tables.changes, details=True))
    listed = features["feature"][~features["feature"].isin(cohort.brain_measures)].tolist()
    for measure, names in by_measure(cohort.brain_measures).items():
        noun = {"volume": "brain volume", "thickness": "thickness measure", "area": "surface area"}
        listed.append(counted(len(names), noun[measure]))
    say(f"Features: {series(listed, 40)}.")
    gaps = features[features["missing"] > 0]
    say(
        "Missing values: "
        f"{series(f'{row.feature} ({row.missing})' for row in gaps.itertuples()) or 'none'}."
    )
    for line in presenter_of(summary).in_detail():
        say(line)
    if summary.kaplan_meier_risk:
        estimator = "Aalen-Johansen" if summary.deaths else "Kaplan-Meier"
        say(
            f"{estimator} risk at {summary.horizon:g} months: "
            f"{with_limits(summary.kaplan_meier_risk, lead='95% interval ')}."
        )
    if summary.deaths:
        say(f"Died unconverted, and so non-converters: {counted(summary.deaths, 'subject')}.")
    if summary.rows_as_subjects:
        say("Each row was taken for a different person, since no --id was given.")
    _remarks(summary)
    for path, table in ((export, cohort.to_frame()), (exclusions, tables.exclusions)):
        if path is not None:
            write_new_file(path, to_csv(table))
            say(f"Wrote {path}")
    return None


def simulate(folder: Path, subjects: int | None, seed: int) -> None:
    from cohortlens.api import cohorts

    cohorts.simulate(folder, subjects, seed)
    say(
        f"Wrote simulated downloads to {folder / 'adni'} and {folder / 'aibl'}. No row describes "
        "a real person."
    )


def _remarks(summary: "CohortSummary") -> None:
    for note in (note for note in summary.notes if note not in summary.cautions):
        say(f"Note: {note}")
    for caution in summary.cautions:
        say(f"Caution: {caution}")


def _conclude(run: "Run") -> None:
    from cohortlens.report.sections import sites
    from cohortlens.store.contents import ledger_of

    say()
    _remarks(run.results.cohort)
    for caution in sites.cautions(run.results):
        say(f"Caution: {caution}")
    for caution in run.results.external.cohort.cautions if run.results.external else ():
        say(f"Caution, for the external cohort: {caution}")
    for line in (*run.banners, *run.conclusion):
        say(line)
    if run.folder:
        formats = ledger_of(run.folder).formats()
        if for_figures := [kind.upper() for kind in FIGURE_FORMATS if kind in formats]:
            say(f"Figures ({', '.join(for_figures)}): {run.folder / 'figures'}")
        if "docx" in formats:
            say(f"Manuscript: {run.folder / 'manuscript.docx'}")
        say(f"Subjects: {run.folder / 'subjects.html'}")
        say(f"Report: {run.folder / 'report.html'}")


def _study(function: str, data: Any, out: Path, jobs: int, **options: Any) -> None:
    from cohortlens.api import studies

    with progress_bars() as progress:
        run = getattr(studies, function)(data, out, n_jobs=jobs, progress=progress, **options)
    _conclude(run)


value = partial(_study, "run_valuation")
select = partial(_study, "run_selection")
markers = partial(_study, "run_markers")


def predict(run: Path, data: str, out: Path, jobs: int, **options: Any) -> None:
    from cohortlens.api import prediction

    with progress_bars() as progress:
        result = prediction.predict(run, data, out, n_jobs=jobs, progress=progress, **options)
    _conclude(result)


def validate(run: Path, data: str, out: Path, jobs: int, **options: Any) -> None:
    from cohortlens.api import validation

    with progress_bars() as progress:
        result = validation.validate(run, data, out, n_jobs=jobs, progress=progress, **options)
    _conclude(result)


def export(run: Path, out: Path) -> None:
    from cohortlens.api.exporting import write_export
    from cohortlens.report.model_card import FILE

    for line in write_export(run, out):
        say(line)
    say(f"Model card: {out / FILE}")
    say(f"Report: {out / 'report.html'}")


def report(run: Path, formats: list[str]) -> None:
    from cohortlens.api.runs import render_report

    _conclude(render_report(run, formats))


def demo(out: Path, subjects: int | None, seed: int, **options: Any) -> None:
    from cohortlens.store.files import refuse_other_files

    refuse_other_files(out, ("simulated", "select", "markers"))
    simulate(data := out / "simulated", subjects, seed)
    select(data / "adni", out / "select", external=data / "aibl", seed=seed, **options)
    # A third of the default forests is plenty for a look.
    markers(
        data / "adni",
        out / "markers",
        seed=seed,
        budget=None if options["quick"] else 300,
        **options,
    )
