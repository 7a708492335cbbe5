"""Choose how to explain a model, run that in blocks, and check that the parts add up."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats, Ints
from cohortlens.errors import FitError
from cohortlens.execution import Block, BlockOutput, Executor
from cohortlens.explaining import from_survival
from cohortlens.explaining.converted import among_all, predicting
from cohortlens.explaining.dispatch import convert, own_output
from cohortlens.explaining.estimated import kernel_shap, stacked
from cohortlens.explaining.forms import Form
from cohortlens.learners.encoding import Encoder
from cohortlens.learners.predictor import Predictor
from cohortlens.seeds import Seed

Explainer = Callable[[Any, Seed], Floats]

_LEAST_ROWS_PER_BLOCK, _MOST_ROWS_PER_BLOCK = 512, 4096
_ROWS_PER_ESTIMATE = 4
# The paper's setting. Each sample runs the model on every background row, so those are few.
KERNEL_SAMPLES, KERNEL_BACKGROUND = 3000, 20


@dataclass(frozen=True, eq=False)
class Attribution:
    """`base_values + values.sum(axis=1)` is the model's output, in `units`."""

    values: Floats  # (n_rows, n_players, n_outputs)
    base_values: Floats  # (n_outputs,)
    units: str
    exact: bool


def _explain_block(shared: tuple[Explainer, Any], seed: Seed, chosen: slice) -> BlockOutput:
    explain, rows = shared
    return {"values": explain(rows[chosen], seed)}


def _in_blocks(
    explain: Explainer,
    rows: Any,
    step: int,
    seed: Seed,
    executor: Executor,
    holds_gil: bool = False,
) -> Floats:
    if len(rows) <= step and not holds_gil:  # a worker would only add its own delay
        return explain(rows, seed)
    shared = (explain, rows)
    blocks = [
        Block(_explain_block, shared, seed / start, (slice(start, start + step),))
        for start in range(0, len(rows), step)
    ]
    return np.concatenate([result["values"] for result in executor.run_all(blocks, holds_gil)])


def _exactly(form: Form, background: Floats, player_of: Ints, rows: Floats, _: Seed) -> Floats:
    return form.shap(rows, background, player_of)


def _require_additive(attribution: Attribution, actual: Floats, scale: float) -> None:
    total = attribution.base_values + attribution.values.sum(axis=1)
    gap = np.abs(total - actual)
    if not gap.max() <= 1e-4 * max(1.0, scale):  # XGBoost sums in float32
        worst = np.unravel_index(gap.argmax(), gap.shape)
        raise FitError(
            f"The explanation of row {worst[0]} sums to {total[worst]:.6g}, but the model gives "
            f"{actual[worst]:.6g}. The model may not be deterministic, or may change its inputs."
        )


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
) -> Attribution:
    """Explain `rows` against all of `background`. `kernel_samples` forces an estimate."""
    converted = None if kernel_samples else convert(model, missing, times)
    player_of = np.arange(rows.shape[1]) if player_of is None else player_of
    both, n_rows = stacked(rows, background), len(rows)
    if converted:
        outputs, columns = converted.read(both)
        players, form_players = converted.players(player_of)
        explain = partial(_exactly, converted.form, columns[n_rows:], form_players)
        # Each block pays again for the background and for the leaves' tables.
        most = max(
            _LEAST_ROWS_PER_BLOCK, len(background) // 2, min(n_rows / 4, _MOST_ROWS_PER_BLOCK)
        )
        n_blocks = ceil(n_rows / most)
        values = _in_blocks(explain, columns[:n_rows], ceil(n_rows / n_blocks), seed, executor)
        values, units = among_all(values, players, player_of.max() + 1), converted.form.units
    else:
        output, units = own_output(model)
        with predicting():
            outputs = np.asarray(output(both), float).reshape(len(both), -1)
        estimate = partial(kernel_shap, output, background, player_of, kernel_samples)
        values = _in_blocks(estimate, rows, _ROWS_PER_ESTIMATE, seed, executor, holds_gil=True)
    attribution = Attribution(values, outputs[n_rows:].mean(axis=0), units, converted is not None)
    _require_additive(attribution, outputs[:n_rows], np.abs(outputs).max())
    return attribution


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
