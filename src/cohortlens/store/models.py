"""A fitted predictor as JSON and plain arrays. Reading one runs no code from the files."""

import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cohortlens.errors import CohortError
from cohortlens.learners.base import Learner
from cohortlens.learners.encoding import Encoder
from cohortlens.learners.predictor import Predictor
from cohortlens.learners.registry import learner_for
from cohortlens.outcomes import Outcome, outcome_kind

_ENCODER_ARRAYS = ("fill", "centre", "spread")


@dataclass(frozen=True, eq=False)
class StoredModel:
    """A predictor, and the facts about its training data that new rows are checked against."""

    predictor: Predictor
    about: dict[str, Any]

    @property
    def outcome(self) -> Outcome:
        return _outcome_in(self.about)


def _outcome_in(about: dict[str, Any]) -> Outcome:
    names = about["classes"] or [about["outcome_name"]]
    return outcome_kind(about.get("outcome", "class"))(tuple(names))


def model_files(stored: StoredModel, learner: Learner) -> dict[str, bytes]:
    """Return the files of `model/`. A scikit-learn estimator has no safe format, and gets none."""
    predictor, encoder = stored.predictor, stored.predictor.transform
    if (parts := learner.pack(predictor.model)) is None or not isinstance(encoder, Encoder):
        return {}
    files = {name: part for name, part in parts.items() if isinstance(part, bytes)}
    arrays = {name: part for name, part in parts.items() if name not in files}
    arrays |= {name: getattr(encoder, name) for name in _ENCODER_ARRAYS}
    arrays |= {"background": predictor.background, "offsets": predictor.calibrator.offsets}
    np.savez_compressed(packed := io.BytesIO(), **arrays)
    description = {
        "kind": learner.name,
        "categories": encoder.categories,
        "slope": predictor.calibrator.slope,
        "about": stored.about,
    }
    files["arrays.npz"] = packed.getvalue()
    files["model.json"] = json.dumps(description, indent=1).encode()
    return {f"model/{name}": content for name, content in files.items()}


def read_model(folder: Path) -> StoredModel:
    if not (folder / "model/model.json").is_file():
        raise CohortError(
            f"{str(folder)!r} holds no model. Only finished select and markers runs do, with a "
            "built-in model."
        )
    try:
        files = {path.name: path.read_bytes() for path in folder.glob("model/*.json")}
        description = json.loads(files["model.json"])
        with np.load(folder / "model/arrays.npz", allow_pickle=False) as packed:
            arrays = dict(packed)
        encoder = Encoder(description["categories"], *(arrays[name] for name in _ENCODER_ARRAYS))
        n_features, n_outputs = encoder.column_of_output.size, arrays["offsets"].size
        if any(arrays[name].shape[-1] != n_features for name in (*_ENCODER_ARRAYS, "background")):
            raise ValueError("its arrays do not match its features")
        outcome = _outcome_in(description["about"])
        model = learner_for(str(description["kind"]), outcome.task).unpack(
            arrays | files, n_features, n_outputs
        )
        calibrator = outcome.calibrator(float(description["slope"]), arrays["offsets"])
        return StoredModel(
            Predictor(list(encoder.categories), encoder, model, calibrator, arrays["background"]),
            description["about"],
        )
    except Exception as error:  # zip, zlib, JSON, NumPy and XGBoost each have errors of their own
        raise CohortError(f"The model in {str(folder)!r} is damaged: {error}") from error
