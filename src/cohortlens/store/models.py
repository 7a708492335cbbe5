"""A fitted predictor as JSON and plain arrays. Reading one runs no code from the files."""

import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cohortlens.errors import CohortError
from cohortlens.learners.averaging import AveragingForest
from cohortlens.learners.base import Learner, Model, Parts
from cohortlens.learners.encoding import Encoder
from cohortlens.learners.forest import ForestModel
from cohortlens.learners.harmoniser import Harmoniser
from cohortlens.learners.predictor import Predictor
from cohortlens.learners.registry import learner_for
from cohortlens.outcomes import Outcome, outcome_kind
from cohortlens.stats.calibration import Unchanged
from cohortlens.store.soundness import check_arrays, check_booster, check_description

ARRAYS, DESCRIPTION = "model/arrays.npz", "model/model.json"
_ENCODER_ARRAYS = ("fill", "centre", "spread")
_OF_HARMONISER = "harmoniser_"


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
    return outcome_kind(about.get("outcome", "class")).described_by(tuple(names), about)


def _replicate(number: int) -> str:
    return f"replicate_{number}_"


def model_files(stored: StoredModel, learner: Learner) -> dict[str, bytes]:
    """Return the files of `model/`. A scikit-learn estimator has no safe format, and gets none."""
    predictor, encoder = stored.predictor, stored.predictor.transform
    if (parts := learner.pack(predictor.model)) is None or not isinstance(encoder, Encoder):
        return {}
    files = {name: part.tobytes() for name, part in parts.items() if name.endswith(".json")}
    arrays = {name: part for name, part in parts.items() if name not in files}
    for number, model in enumerate(predictor.replicates):
        packed_replicate = learner.pack(model) or {}
        arrays |= {_replicate(number) + name: part for name, part in packed_replicate.items()}
    around = {name: getattr(encoder, name) for name in _ENCODER_ARRAYS}
    around |= {"background": predictor.background, "offsets": predictor.calibrator.offsets}
    layout, effects = predictor.harmoniser.pack() if predictor.harmoniser else (None, {})
    around |= {_OF_HARMONISER + name: part for name, part in effects.items()}
    np.savez_compressed(packed := io.BytesIO(), **arrays, **around)  # a name in both is an error
    description = {
        "kind": learner.name,
        "categories": encoder.categories,
        "slope": predictor.calibrator.slope,
        "threshold": predictor.threshold,
        "replicates": len(predictor.replicates),
        "harmoniser": layout,
        "keeps_gaps": encoder.keeps_gaps,
        "about": stored.about,
    }
    files["arrays.npz"] = packed.getvalue()
    files["model.json"] = json.dumps(description, indent=1).encode()
    return {f"model/{name}": content for name, content in files.items()}


def read_model(folder: Path) -> StoredModel:
    if not (folder / DESCRIPTION).is_file():
        raise CohortError(
            f"{str(folder)!r} holds no model. Only finished select and markers runs do, with a "
            "built-in model."
        )
    try:
        files = {path.name: path.read_bytes() for path in folder.glob("model/*.json")}
        description = json.loads(files["model.json"])
        check_description(description)
        with np.load(folder / ARRAYS, allow_pickle=False) as packed:
            arrays = dict(packed)
        encoder = Encoder(
            description["categories"],
            **{name: arrays[name] for name in _ENCODER_ARRAYS},
            keeps_gaps=bool(description.get("keeps_gaps")),
        )
        outcome = _outcome_in(description["about"])
        n_features, n_outputs = encoder.column_of_output.size, outcome.n_outputs
        check_arrays(arrays, n_features, n_outputs)
        learner = learner_for(str(description["kind"]), outcome.task)
        arrays |= {name: np.frombuffer(content, np.uint8) for name, content in files.items()}
        for name, content in arrays.items():
            if name.endswith(".json") and name != "model.json" and learner.name == "xgboost":
                check_booster(content.tobytes(), n_features)

        def parts(prefix: str) -> Parts:
            return {
                name.removeprefix(prefix): arrays[name]
                for name in arrays
                if name.startswith(prefix)
            }

        def model(prefix: str) -> Model:
            unpacked = learner.unpack(parts(prefix), n_features, n_outputs)
            if not encoder.keeps_gaps:
                return unpacked
            if not isinstance(unpacked, ForestModel):
                raise ValueError("only a forest can average over gaps")
            return AveragingForest(unpacked.trees, background=arrays["background"])

        calibrator = Unchanged if learner.is_calibrated else outcome.calibrator
        threshold, layout = description.get("threshold"), description.get("harmoniser")
        predictor = Predictor(
            list(encoder.categories),
            encoder,
            model(""),
            calibrator(float(description["slope"]), arrays["offsets"]),
            arrays["background"],
            None if threshold is None else float(threshold),
            tuple(model(_replicate(number)) for number in range(description.get("replicates", 0))),
            None if layout is None else Harmoniser.unpack(layout, parts(_OF_HARMONISER)),
        )
        return StoredModel(predictor, description["about"])
    except KeyError as error:
        raise CohortError(f"The model in {str(folder)!r} is damaged: it lacks {error}.") from error
    except Exception as error:  # zip, zlib, JSON, NumPy and XGBoost each have errors of their own
        raise CohortError(f"The model in {str(folder)!r} is damaged: {error}") from error
