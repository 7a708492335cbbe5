"""Write the part of a run that may be passed on."""

from pathlib import Path
from typing import Any

from cohortlens.api.runs import Run
from cohortlens.api.trained import trained_model
from cohortlens.errors import CohortError
from cohortlens.learners.registry import learner_for
from cohortlens.results import Results
from cohortlens.results.stored import stored_summary
from cohortlens.results.summaries import HEADLINES
from cohortlens.sharing.description import naming_conditions, shared_settings, shared_training
from cohortlens.sharing.predictor import TrainingRows, shared_predictor
from cohortlens.store.exports import export_files
from cohortlens.store.files import write_new_files
from cohortlens.store.models import StoredModel, model_files
from cohortlens.store.sheets import to_csv

_SUMMARY_KEYS = (
    "cohort", "simulated", "outcome", "outcome_name", "classes", "horizons", "n_subjects",
    "n_features",
)  # fmt: skip


def export(run: Run | str | Path, out: str | Path) -> Path:
    """Write what may be shared of a run, as `cohortlens export` does.

    Args:
        run: A `select` or `markers` run, or its folder.
        out: A new or empty folder.

    Returns:
        That folder. `predict` and `validate` take it in place of the run, and its
        `model_card.html` says what it holds. It is no formal guarantee of privacy.

    Raises:
        CohortError: If the run holds no model that can be stored, or `out` holds other files.

    Example:
        >>> import cohortlens as cl, numpy as np, pandas as pd
        >>> table = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=[*"abc"])
        >>> table["ill"] = table.pop("c") + table["a"] > 0
        >>> run = cl.run_selection(table, label="ill", model="logistic", budget=200, quick=True)
        >>> len(cl.predict(cl.export(run, "shared"), table.head(3)).predictions)
        3
    """
    write_export(run, Path(out))
    return Path(out)


def write_export(run: Run | str | Path, out: Path) -> list[str]:
    """Return the opening of the model card."""
    from cohortlens.report import exported, model_card

    trained = trained_model(run)
    if (results := trained.results()) is None:
        raise CohortError(f"{str(run)!r} is an export already. Pass on the folder as it is.")
    predictor, outcome, rules = trained.predictor, trained.training.outcome, trained.settings
    try:
        learner = learner_for(trained.model_name, outcome.task)
    except CohortError:
        raise CohortError("Only a built-in model can be exported, and not an estimator.") from None

    rows = TrainingRows.of(results, predictor, trained.training.profile)
    training = shared_training(trained.training, rows.features, rows.people, rules)
    shared = shared_predictor(predictor, rows, training.profile, outcome, learner.describes_no_one)
    table_one = results.cohort_tables.characteristics
    described = [*training.profile, *(() if table_one is None else table_one["variable"])]
    withheld = naming_conditions(rules, described, results.cohort.n_subjects)

    report = exported.ExportedReport(results, withheld)
    card = model_card.Card(report, learner, training.profile, shared, bool(withheld))
    summary = _summary(results, report.has_score) | {
        "model": learner.name,
        "largest_difference": card.largest_difference,
    }
    files = {f"tables/{name}.csv": to_csv(table) for name, table in report.tables().items()}
    files |= report.files() | {model_card.FILE: card.page()}
    model = model_files(StoredModel(shared.predictor, training.stored()), learner)
    files |= export_files(results.kind, shared_settings(rules, withheld), summary, model)
    write_new_files(out, files)
    return card.opening


def _summary(results: Results, with_score: bool) -> dict[str, Any]:
    names = [*HEADLINES, *(f"within_site_{name}" for name in HEADLINES)] if with_score else []
    scores = [f"{name}{end}" for name in names for end in ("", "_interval")]
    whole = stored_summary(results)
    return {name: whole[name] for name in (*_SUMMARY_KEYS, *scores) if name in whole}
