"""The model of a run or of an export, with all that is known of its training."""

import re
from dataclasses import dataclass
from pathlib import Path

from cohortlens.api.runs import Run, load_run
from cohortlens.cohort.training import Training
from cohortlens.errors import CohortError
from cohortlens.learners.predictor import Predictor
from cohortlens.results import MarkersResults, SelectResults
from cohortlens.settings import Settings
from cohortlens.store.contents import SUMMARY, read_json, read_settings
from cohortlens.store.exports import is_export, read_export_settings
from cohortlens.store.models import ARRAYS, StoredModel, read_model


@dataclass(frozen=True, eq=False)
class Trained:
    """`stored_bytes` tell a stored model from any other. `run` is None for an export."""

    predictor: Predictor
    training: Training
    settings: Settings
    stored_bytes: bytes | None
    run: Run | Path | None

    @property
    def model_name(self) -> str:
        """An estimator's setting goes on with a hash of its parameters."""
        return re.split("[ (]", getattr(self.settings, "model", None) or "forest")[0]

    def results(self) -> SelectResults | MarkersResults | None:
        if self.run is None:
            return None
        results = (self.run if isinstance(self.run, Run) else load_run(self.run)).results
        assert isinstance(results, SelectResults | MarkersResults)
        return results


def trained_model(run: Run | str | Path) -> Trained:
    if isinstance(run, Run) and run.folder is None:
        if run.model is None:
            raise CohortError(f"A {run.kind} run holds no model. Only select and markers runs do.")
        return Trained(run.model.predictor, _training(run.model), run.settings, None, run)
    folder = Path(run.folder or "") if isinstance(run, Run) else Path(run)
    origin: Run | Path | None = run if isinstance(run, Run) else folder
    if is_export(folder):
        settings, origin = read_export_settings(folder), None
        stored = read_model(folder)
    else:
        stored = read_model(folder)
        settings = run.settings if isinstance(run, Run) else read_settings(folder)
        summary = read_json(folder, SUMMARY)  # older models do not hold these two
        about = {"cohort": summary.get("cohort"), "purpose": summary["kind"]} | stored.about
        stored = StoredModel(stored.predictor, about)
    content = (folder / ARRAYS).read_bytes()
    return Trained(stored.predictor, _training(stored), settings, content, origin)


def _training(stored: StoredModel) -> Training:
    return Training.restored(stored.about, stored.outcome)
