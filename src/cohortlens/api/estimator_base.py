"""What our scikit-learn estimators share."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_random_state

from cohortlens.api.inputs import with_plain_gaps
from cohortlens.arrays import Floats
from cohortlens.errors import CohortError
from cohortlens.tables.frames import as_pandas, is_frame


def checked_weights(sample_weight: Any, n_rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise CohortError(
            f"sample_weight has the shape {weights.shape}. Give one weight for each of the "
            f"{n_rows} rows."
        )
    if weights.min() < 0 or weights.max() == 0:
        raise CohortError("sample_weight must hold no negative weight, and not be all zero.")
    return weights


def checked_count(name: str, value: Any) -> int:
    if not isinstance(value, Integral) or value < 1:
        raise CohortError(f"{name} must be a whole number of at least 1, not {value!r}.")
    return int(value)


class OwnEstimator(BaseEstimator):
    random_state: Any

    def _by_name(self, X: Any, reset: bool) -> Any:
        """Return any frame as a DataFrame, with its columns in the order of the fit."""
        if not is_frame(X):
            return X
        frame = with_plain_gaps(as_pandas(X))
        fitted = [] if reset else list(getattr(self, "feature_names_in_", ()))
        return frame[fitted] if set(fitted) == set(frame) else frame

    def _state(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
