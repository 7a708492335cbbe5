"""A fitted predictor as JSON and plain arrays. Reading one runs no code from the files."""

import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cohortlens.errors import CohortError
from cohortlens.kernels.trees import LEAF, Trees
from cohortlens.learners.base import Model
from cohortlens.learners.encoding import Encoder
from cohortlens.learners.foreign import CheckedModel
from cohortlens.learners.forest import ForestModel
from cohortlens.learners.logistic import LogisticModel
from cohortlens.learners.predictor import Predictor
from cohortlens.stats.calibration import Calibrator

_ENCODER_ARRAYS = ("fill", "centre", "spread")


@dataclass(frozen=True, eq=False)
class StoredModel:
    """A predictor, and the facts about its training data that new rows are checked against."""

    predictor: Predictor
    about: dict[str, Any]


def model_files(stored: StoredModel) -> dict[str, bytes]:
    """Return the files of `model/`. A scikit-learn estimator has no safe format, and gets none."""
    predictor, files = stored.predictor, {}
    model: Any = predictor.model
    arrays: dict[str, Any] = {
        "background": predictor.background,
        "offsets": predictor.calibrator.offsets,
    }
    if isinstance(model, ForestModel):
        kind, arrays = "forest", arrays | model.trees._asdict()
    elif isinstance(model, LogisticModel):
        kind, arrays["coefficients"] = "logistic", model.coefficients
    elif hasattr(model.model, "booster"):
        kind = "xgboost"
        files["model/booster.json"] = bytes(model.model.booster.save_raw("json"))
    else:
        return {}
    encoder: Any = predictor.transform
    np.savez_compressed(
        packed := io.BytesIO(),
        **arrays,
        **{name: getattr(encoder, name) for name in _ENCODER_ARRAYS},
    )
    description = {
        "kind": kind,
        "categories": encoder.categories,
        "slope": predictor.calibrator.slope,
        "about": stored.about,
    }
    return files | {
        "model/arrays.npz": packed.getvalue(),
        "model/model.json": json.dumps(description, indent=1).encode(),
    }


def _checked_trees(arrays: dict[str, Any], n_features: int, n_classes: int) -> Trees:
    """The kernels do not check bounds, so a damaged file must not reach them."""
    trees = Trees(*(arrays[name] for name in Trees._fields))
    nodes, inner = np.arange(len(trees.feature)), trees.feature != LEAF
    children = np.concatenate([trees.left[inner], trees.right[inner]])
    if (
        [array.dtype.str[1:] for array in trees] != ["i4", "i4", "f4", "i4", "i4", "b1", "f8"]
        or any(array.shape != nodes.shape for array in trees[1:-1])
        or trees.value.shape != (nodes.size, n_classes)
        or not np.array_equal(np.sort(np.concatenate([trees.roots, children])), nodes)
        or np.any(children <= np.tile(nodes[inner], 2))
        or np.any((trees.feature < LEAF) | (trees.feature >= n_features))
    ):
        raise ValueError("its trees are not well formed")
    return trees


def read_model(folder: Path) -> StoredModel:
    if not (folder / "model/model.json").is_file():
        raise CohortError(
            f"{str(folder)!r} holds no model. Only finished select and markers runs do, with the "
            "forest, logistic or XGBoost model."
        )
    try:
        description = json.loads((folder / "model/model.json").read_bytes())
        with np.load(folder / "model/arrays.npz", allow_pickle=False) as packed:
            arrays = dict(packed)
        encoder = Encoder(description["categories"], *(arrays[name] for name in _ENCODER_ARRAYS))
        n_features, n_classes = encoder.column_of_output.size, arrays["offsets"].size
        if any(arrays[name].shape[-1] != n_features for name in (*_ENCODER_ARRAYS, "background")):
            raise ValueError("its arrays do not match its features")
        model: Model
        if description["kind"] == "forest":
            model = ForestModel(_checked_trees(arrays, n_features, n_classes))
        elif description["kind"] == "logistic":
            model = LogisticModel(arrays["coefficients"].reshape(n_features + 1, -1))
        else:
            from cohortlens.learners.boosting import BoostingModel

            model = CheckedModel(
                BoostingModel.from_json((folder / "model/booster.json").read_bytes()),
                np.arange(n_classes),
                n_classes,
                "xgboost",
            )
        calibrator = Calibrator(float(description["slope"]), arrays["offsets"])
        return StoredModel(
            Predictor(list(encoder.categories), encoder, model, calibrator, arrays["background"]),
            description["about"],
        )
    except Exception as error:  # zip, zlib, JSON, NumPy and XGBoost each have errors of their own
        raise CohortError(f"The model in {str(folder)!r} is damaged: {error}") from error
