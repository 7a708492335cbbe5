"""Choose how to explain a model, run that in blocks, and check that the parts add up."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats, Ints
from cohortlens.errors import CohortError
from cohortlens.execution import Block, BlockOutput, Executor
from cohortlens.explaining import from_survival
from cohortlens.explaining.converted import predicting
from cohortlens.explaining.dispatch import convert, own_output
from cohortlens.explaining.estimated import kernel_shap, stacked
from cohortlens.explaining.exact import Attribution as Attribution
from cohortlens.explaining.exact import attribute_once, require_additive
from cohortlens.learners.encoding import Encoder
from cohortlens.learners.predictor import Predictor
from cohortlens.seeds import Seed

_ROWS_PER_ESTIMATE = 4
_BACKGROUND_FOR_PAIRS = 100
# The paper's setting. Each sample runs the model on every background row, so those are few.
KERNEL_SAMPLES, KERNEL_BACKGROUND = 3000, 20


def _estimate_block(
    shared: tuple[Callable[[Any, Seed], Floats], Any], seed: Seed, chosen: slice
) -> BlockOutput:
    explain, rows = shared
    return {"values": explain(rows[chosen], seed)}


def _estimated(
    model: Any,
    rows: Any,
    background: Any,
    seed: Seed,
    executor: Executor,
    player_of: Ints,
    kernel_samples: int | None,
) -> Attribution:
    output, units = own_output(model)
    both, n_rows = stacked(rows, background), len(rows)
    with predicting():
        outputs = np.asarray(output(both), float).reshape(len(both), -1)
    shared = (partial(kernel_shap, output, background, player_of, kernel_samples), rows)
    blocks = [
        Block(_estimate_block, shared, seed / start, (slice(start, start + _ROWS_PER_ESTIMATE),))
        for start in range(0, n_rows, _ROWS_PER_ESTIMATE)
    ]
    values = np.concatenate([each["values"] for each in executor.run_all(blocks, holds_gil=True)])
    base = outputs[n_rows:].mean(axis=0)
    require_additive(values, base, outputs[:n_rows], np.abs(outputs).max())
    return Attribution(values, base, units, exact=False)


def attribute(
    model: Any,
    rows: Any,
    background: Any,
    seed: Seed,
    executor: Executor,
    player_of: Ints | None = None,
    kernel_samples: int | None = None,
    missing: float | None = None,
    times: Any = None,
    among: Ints | None = None,
) -> Attribution:
    """Explain `rows` against all of `background`. `kernel_samples` forces an estimate.

    The interactions of the players `among` all are added, which needs an exact form.
    """
    converted = None if kernel_samples else convert(model, missing, times)
    player_of = np.arange(rows.shape[1]) if player_of is None else player_of
    if converted:
        return attribute_once(converted, rows, background, player_of, seed, executor.run_all, among)
    if among is not None:
        raise CohortError(
            f"Interactions are computed only where values are exact, and those of this "
            f"{type(model).__name__} are estimated. Leave out interactions, or explain a model "
            "of trees or lines."
        )
    return _estimated(model, rows, background, seed, executor, player_of, kernel_samples)


def explain_predictor(
    predictor: Predictor,
    features: pd.DataFrame,
    seed: Seed,
    executor: Executor,
    by_kernel: bool = False,
) -> Attribution:
    """Explain a study's model against its background: one value per feature and class."""
    own = replace(predictor, model=from_survival.score_only(predictor.model))
    return explain_outputs(own, features, seed, executor, by_kernel)


def explain_outputs(
    predictor: Predictor,
    features: pd.DataFrame,
    seed: Seed,
    executor: Executor,
    by_kernel: bool = False,
) -> Attribution:
    """Like `explain_predictor`, for every output of a survival forest."""
    transform, background, samples = predictor.transform, predictor.background, None
    if by_kernel or convert(predictor.model) is None:
        background, samples = background[:KERNEL_BACKGROUND], KERNEL_SAMPLES
    player_of = transform.column_of_output if isinstance(transform, Encoder) else None
    result = attribute(
        predictor.model,
        transform(features[predictor.columns]),
        background,
        seed,
        executor,
        player_of,
        samples,
    )
    # The log-odds of one of two classes are minus those of the other.
    sides = np.array([-1, 1] if result.values.shape[2] < predictor.n_outputs == 2 else [1])
    values = np.zeros((*features.shape, max(sides.size, result.values.shape[2])))
    values[:, features.columns.get_indexer(pd.Index(predictor.columns))] = result.values * sides
    explained = predictor.calibrator.explained(values, result.base_values * sides)
    return Attribution(*explained, result.units, result.exact)


def explain_pairs(
    predictor: Predictor, features: pd.DataFrame, names: pd.Index, seed: Seed, executor: Executor
) -> tuple[Floats, Floats]:
    """Return the named features' interactions in the last output, and the other values' sum.

    The model must have an exact form. A feature that it lacks gets zeros.
    """
    transform, places = predictor.transform, pd.Index(predictor.columns).get_indexer(names)
    used = np.flatnonzero(places >= 0)
    result = attribute(
        from_survival.score_only(predictor.model),
        transform(features[predictor.columns]),
        predictor.background[:_BACKGROUND_FOR_PAIRS],
        seed,
        executor,
        transform.column_of_output if isinstance(transform, Encoder) else None,
        among=places[used],
    )
    assert result.interactions is not None
    own, _ = predictor.calibrator.explained(result.interactions, result.base_values)
    values, _ = predictor.calibrator.explained(result.values, result.base_values)
    pairs = np.zeros((len(features), len(names), len(names)))
    pairs[:, used[:, None], used] = own[..., -1]
    return pairs, np.delete(values[..., -1], places[used], axis=1).sum(axis=1)


def shap_table(
    attribution: Attribution, keys: pd.DataFrame, outputs: tuple[str, ...], features: list[str]
) -> pd.DataFrame:
    """Return the rows of `shap.csv`. The base values may differ by row."""
    n_rows, n_features, n_outputs = attribution.values.shape
    table = keys.loc[keys.index.repeat(n_outputs)].reset_index(drop=True)
    table["class"] = pd.array(np.tile(outputs, n_rows), "str")
    table["base_value"] = np.broadcast_to(attribution.base_values, (n_rows, n_outputs)).ravel()
    values = attribution.values.transpose(0, 2, 1).reshape(-1, n_features)
    values = values + 0.0  # no negative zeros
    return pd.concat([table, pd.DataFrame(values, columns=features)], axis=1)
