"""A finished run: in memory, in a notebook, or read from its folder."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from cohortlens.api.options import Data, Names, PredictOptions, ValidateOptions, lists_options
from cohortlens.errors import CohortError, listing, worded
from cohortlens.results import Kind, Results
from cohortlens.results.stored import stored_summary, stored_tables
from cohortlens.settings import PredictSettings, Settings, ValidateSettings
from cohortlens.settings.formats import formats_named
from cohortlens.store.contents import ledger_of, read_results
from cohortlens.store.folder import locked
from cohortlens.store.models import StoredModel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from cohortlens.report.document import Document


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A study's results, with its findings and figures.

    Attributes:
        results: The same figures and tables as `summary` and `tables`, typed for the report.
        folder: Where it is stored, if anywhere.
        model: The fitted model of a run that was not stored.
    """

    results: Results
    folder: Path | None = None
    model: StoredModel | None = None

    @property
    def kind(self) -> Kind:
        """The command that made it."""
        return self.results.kind

    @property
    def settings(self) -> Settings:
        """Every setting."""
        return self.results.settings

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The headline figures, as in `summary.json`."""
        return stored_summary(self.results)

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table, under its file's name."""
        return stored_tables(self.results)

    @property
    def values(self) -> pd.DataFrame:
        """The rows of `values.csv`."""
        return self._table("values")

    @property
    def predictions(self) -> pd.DataFrame:
        """The rows of `predictions.csv`."""
        return self._table("predictions")

    @property
    def shap(self) -> pd.DataFrame:
        """The rows of `shap.csv`."""
        return self._table("shap")

    @property
    def findings(self) -> list[str]:
        """The report's opening statements, with the verdict first."""
        return [*map(worded, self._document.findings)]

    @property
    def conclusion(self) -> list[str]:
        """What the command prints: a `select` report's questions and answers, or the verdict."""
        return [worded(str(answer)) for answer in self._document.answers] or self.findings[:1]

    @property
    def banners(self) -> list[str]:
        """What to know first, such as that the data is simulated or that a file was edited."""
        edits = ledger_of(self.folder).notices() if self.folder else []
        return [*map(worded, self._document.banners), *edits]

    @property
    def figures(self) -> list[str]:
        """The names that `plot` takes."""
        return [plot.name for plot in self._document.plots]

    @lists_options(PredictSettings)
    def predict(
        self,
        data: Data,
        out: str | Path | None = None,
        *,
        n_jobs: int = -1,
        **options: Unpack[PredictOptions],
    ) -> "Run":
        """Apply this run's model to new subjects, as `cohortlens.predict` does.

        Args:
            data: A file, a download's folder or a table. Columns are matched by name.
            out: The folder to write. With None, nothing is written.
            n_jobs: Workers; -1 uses all cores.

        Returns:
            A run with a row per subject or visit in `predictions`, and their `shap`.
        """
        from cohortlens.api.prediction import predict

        return predict(self, data, out, n_jobs=n_jobs, **options)

    @lists_options(ValidateSettings)
    def validate(
        self,
        data: Data,
        out: str | Path | None = None,
        *,
        n_jobs: int = -1,
        **options: Unpack[ValidateOptions],
    ) -> "Run":
        """Score this run's model on labelled subjects, as `cohortlens.validate` does.

        Args:
            data: A file, a download's folder or a table, read by the rules of training.
            out: The folder to write. With None, nothing is written.
            n_jobs: Workers; -1 uses all cores.

        Returns:
            A run with the scores in `summary` and `tables`.
        """
        from cohortlens.api.validation import validate

        return validate(self, data, out, n_jobs=n_jobs, **options)

    def export(self, out: str | Path) -> Path:
        """Write what may be shared to a new folder, as `cohortlens.export` does."""
        from cohortlens.api.exporting import export

        return export(self, out)

    def plot(self, name: str) -> "Figure":
        """Draw one of the report's figures."""
        from cohortlens.report.figures.style import styled

        for plot in self._document.plots:
            if plot.name == name:
                with styled():
                    return plot.draw()
        raise CohortError(f"This run has no figure {name!r}. It has {listing(self.figures, 40)}.")

    @cached_property
    def _document(self) -> "Document":
        from cohortlens.report.pages import document_of

        return document_of(self.results)

    def _table(self, name: str) -> pd.DataFrame:
        if name not in self.tables:
            raise AttributeError(f"A {self.kind} run has no {name}.")
        return self.tables[name]

    def __repr__(self) -> str:
        return "\n".join([*self.banners, *map(worded, self._document.story)])

    def _repr_html_(self) -> str:
        from cohortlens.report.pages import TEMPLATES

        return TEMPLATES.get_template("notebook.html").render(document=self._document)


def load_run(folder: str | Path) -> Run:
    """Read a finished run as it was written, whatever has been edited. Nothing is executed.

    Raises:
        CohortError: If the folder is unfinished, damaged, or of a later format.
    """
    return Run(read_results(Path(folder)), Path(folder))


def write_report(results: Results, folder: Path, formats: frozenset[str]) -> None:
    """Render a finished run into its folder, which the caller has locked."""
    from cohortlens.report.pages import render

    ledger = ledger_of(folder)
    ledger.write(render(results, formats | ledger.formats()))


def render_report(folder: str | Path, formats: Names = ()) -> Run:
    """Write a run's pages and figures again from its stored results, without fitting.

    Args:
        folder: A finished run's.
        formats: Also write the figures as "pdf", "png" or "tiff", and with "docx" the whole
            report as `manuscript.docx`. Formats that the folder already holds are kept up to date.

    Returns:
        The run.

    Raises:
        CohortError: If a format is unknown, or the folder holds no finished run.
    """
    wanted, run = formats_named(formats), load_run(folder)
    with locked(Path(folder)):
        write_report(run.results, Path(folder), wanted)
    return run
