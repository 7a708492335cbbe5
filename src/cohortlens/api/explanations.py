"""Explain a fitted model's predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.api.inputs import aligned, as_table
from cohortlens.arrays import Floats
from cohortlens.errors import CohortError
from cohortlens.execution import Executor
from cohortlens.explaining.attribution import attribute
from cohortlens.explaining.dispatch import features_of
from cohortlens.seeds import Seed
from cohortlens.tables.frames import as_pandas, is_frame


@dataclass(frozen=True, eq=False)
class Explanation:
    """SHAP values, such that `base_values + values.sum(axis=1)` is the model's output.

    Attributes:
        values: Always (rows, features, outputs). Two-class log-odds have one output.
        base_values: The mean output on the background, (outputs,).
        data: The rows explained, with their columns in the model's order.
        output_names: The class, target or time of each output.
        units: "probability", "log-odds", "softmax input", "decision score", "prediction", "risk"
            or "log hazard".
        exact: False if the values are Kernel SHAP's estimates.
    """

    values: Floats
    base_values: Floats
    data: pd.DataFrame
    output_names: list[str]
    units: str
    exact: bool

    @property
    def feature_names(self) -> list[str]:
        return list(self.data)

    @property
    def estimated(self) -> bool:
        return not self.exact

    def to_shap(self, output: int | None = None) -> Any:
        """Return a `shap.Explanation`. Most of shap's plots need one output: name it, or index."""
        import shap

        base = np.tile(self.base_values, (len(self.values), 1))
        common = {"data": self.data.to_numpy(), "feature_names": self.feature_names}
        if output is None and len(self.output_names) > 1:
            return shap.Explanation(self.values, base, output_names=self.output_names, **common)
        return shap.Explanation(self.values[..., output or 0], base[:, output or 0], **common)

    def __repr__(self) -> str:
        rows, features, outputs = self.values.shape
        how = "exact" if self.exact else "estimated"
        return (
            f"Explanation({rows} rows x {features} features x {outputs} outputs, {self.units}, "
            f"{how})"
        )


def explain(
    model: Any,
    X: Any,
    background: Any,
    seed: int = 0,
    n_jobs: int = -1,
    *,
    times: Any = None,
    missing: float | None = None,
) -> Explanation:
    """Return interventional SHAP values of a fitted model, against the whole background.

    They are exact for our models, scikit-learn's trees, forests, boosting and linear models,
    XGBoost, LightGBM, CatBoost and scikit-survival's trees, also inside a fitted search or a
    pipeline whose steps act on one column at a time. Any other model or function gets Kernel
    SHAP's estimate, drawn from `seed`.

    Args:
        model: A fitted classifier, regressor or survival model.
        X: The rows to explain. A pandas, polars or Arrow table's columns are matched by name.
        background: The rows that stand in for absent features, usually the training set.
        seed: Used only for estimates.
        n_jobs: Workers; -1 uses all cores.
        times: For a survival forest: explain its risk at each of these. Without them, a survival
            model's `predict` is explained.
        missing: For an XGBoost `Booster`, which does not remember it: the `missing` of the
            `DMatrix` that it was trained on, such as -999.

    Returns:
        The values, as rows x features x outputs, with the base values that they add to.

    Raises:
        CohortError: If a feature is missing, or the values do not add up to the model's output.

    Example:
        >>> import cohortlens as cl, numpy as np
        >>> X = np.random.default_rng(0).normal(size=(40, 3))
        >>> model = cl.ForestClassifier(random_state=0).fit(X, X[:, 0] > 0)
        >>> cl.explain(model, X[:5], background=X).values.shape
        (5, 3, 2)
    """
    if hasattr(model, "fit") and hasattr(model, "__sklearn_tags__"):
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        try:
            check_is_fitted(model)
        except NotFittedError as error:
            raise CohortError(f"{type(model).__name__} is not fitted yet.") from error
    X = as_pandas(X) if is_frame(X) else X
    rows, reference = as_table(X), as_table(background, "background")
    known, expected = features_of(model, rows.columns.tolist())
    names = rows.columns.tolist() if known is None else known
    rows = aligned(rows, names, "X", isinstance(X, pd.DataFrame))
    reference = aligned(reference, names, "background", is_frame(background))
    if expected not in (None, len(names)):
        raise CohortError(f"X has {len(names)} features, but the model was fitted on {expected}.")
    as_frames = known is not None or (isinstance(X, pd.DataFrame) and expected is None)
    labels = list(X) if as_frames and known is None else names  # a function expects X's own
    tables = [
        table.set_axis(labels, axis=1) if as_frames else table.to_numpy()
        for table in (rows, reference)
    ]
    with Executor(n_jobs) as executor:
        result = attribute(
            model, tables[0], tables[1], Seed(seed), executor, missing=missing, times=times
        )
    n_outputs = result.values.shape[2]
    classes = list(getattr(model, "classes_", range(n_outputs)))
    outputs = classes[-n_outputs:] if len(classes) >= n_outputs else range(n_outputs)
    if times is not None:
        outputs = [f"{time:g}" for time in np.atleast_1d(times).astype(float)]
    return Explanation(
        result.values, result.base_values, rows, list(map(str, outputs)), result.units, result.exact
    )
