"""Explain a fitted model's predictions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.api.layout import Layout, Rows
from cohortlens.arrays import Floats
from cohortlens.errors import CohortError
from cohortlens.execution import Block, BlockOutput, Executor
from cohortlens.explaining.attribution import attribute
from cohortlens.explaining.dispatch import convert
from cohortlens.explaining.exact import Attribution, Prepared
from cohortlens.seeds import Seed


@dataclass(frozen=True, eq=False)
class Explanation:
    """SHAP values, such that `base_values + values.sum(axis=1)` is the model's output.

    Attributes:
        values: Always (rows, features, outputs). Two-class log-odds have one output.
        base_values: The mean output on the background, (outputs,).
        output_names: The class, target or time of each output.
        units: "probability", "log-odds", "softmax input", "decision score", "prediction", "risk"
            or "log hazard".
        exact: False if the values are Kernel SHAP's estimates.
        interactions: If asked for, (rows, features, features, outputs). A pair's Shapley
            interaction index is split equally between its two cells, and the diagonal holds what
            is left of each feature's value, so that `interactions.sum(axis=2)` is `values`.
    """

    values: Floats
    base_values: Floats
    _rows: Rows
    output_names: list[str]
    units: str
    exact: bool
    interactions: Floats | None = None

    @cached_property
    def data(self) -> pd.DataFrame:
        """The rows explained, with their columns in the model's order."""
        return self._rows if isinstance(self._rows, pd.DataFrame) else self._rows()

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
        how += "" if self.interactions is None else ", with interactions"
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
    interactions: bool = False,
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
        interactions: Also split each value into pairs of features. This needs exact values.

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
    _require_fitted(model)
    layout = Layout(model, X, "X")
    (data, rows), (_, reference) = layout.own, layout.read(background, "background")
    among = np.arange(rows.shape[1]) if interactions else None
    with Executor(n_jobs) as executor:
        result = attribute(
            model, rows, reference, Seed(seed), executor, missing=missing, times=times, among=among
        )
    return _explanation(result, data, _output_names(model, result.values.shape[2], times))


class Explainer:
    """A model and a background, prepared once for many calls of `explain`.

    The arguments are those of `cohortlens.explain`. Threads may share an explainer. After the
    model is fitted again, make a new one.

    Example:
        >>> import cohortlens as cl, numpy as np
        >>> X = np.random.default_rng(0).normal(size=(40, 3))
        >>> model = cl.ForestClassifier(random_state=0).fit(X, X[:, 0] > 0)
        >>> cl.Explainer(model, background=X).explain(X[:1]).values.shape
        (1, 3, 2)
    """

    def __init__(
        self,
        model: Any,
        background: Any,
        seed: int = 0,
        n_jobs: int = -1,
        *,
        times: Any = None,
        missing: float | None = None,
    ) -> None:
        _require_fitted(model)
        self._model, self._seed, self._n_jobs = model, Seed(seed), n_jobs
        self._layout = Layout(model, background, "background")
        self._background, self._prepared = self._layout.own[1], None
        self._features = np.arange(self._background.shape[1])
        with Executor(n_jobs):
            if converted := convert(model, missing, times):
                reading = converted.read(self._background)
                self._prepared = Prepared(converted, reading, self._features, reused=True)
                self._outputs = _output_names(model, reading[0].shape[1], times)

    def explain(self, X: Any, *, interactions: bool = False, check: bool = True) -> Explanation:
        """Return what `cohortlens.explain` would for these rows.

        Args:
            X: The rows to explain.
            interactions: Also split each value into pairs of features.
            check: Have the model predict the rows, and require that the values add up to that.
                For one row, this can take most of the time. Without it, exact values are also
                given for rows that the model would refuse.

        Returns:
            The values, as rows x features x outputs, with the base values that they add to.
        """
        data, rows = self._layout.read(X, "X")
        among = self._features if interactions else None
        if self._prepared:
            result = self._prepared.attribute(rows, self._seed, self._run, among, check)
            return _explanation(result, data, list(self._outputs))
        with Executor(self._n_jobs) as executor:
            model = self._model
            result = attribute(model, rows, self._background, self._seed, executor, among=among)
        return _explanation(result, data, _output_names(model, result.values.shape[2], None))

    def _run(self, blocks: list[Block]) -> Iterator[BlockOutput]:
        """Start workers only when there are blocks to share, since one row takes less time."""
        with Executor(self._n_jobs) as executor:
            yield from executor.run(blocks)


def _require_fitted(model: Any) -> None:
    if hasattr(model, "fit") and hasattr(model, "__sklearn_tags__"):
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        try:
            check_is_fitted(model)
        except NotFittedError as error:
            raise CohortError(f"{type(model).__name__} is not fitted yet.") from error


def _output_names(model: Any, n_outputs: int, times: Any) -> list[str]:
    if times is not None:
        return [f"{time:g}" for time in np.atleast_1d(times).astype(float)]
    classes = list(getattr(model, "classes_", range(n_outputs)))
    return list(map(str, classes[-n_outputs:] if len(classes) >= n_outputs else range(n_outputs)))


def _explanation(result: Attribution, data: Rows, outputs: list[str]) -> Explanation:
    values, base = result.values, result.base_values
    return Explanation(values, base, data, outputs, result.units, result.exact, result.interactions)
