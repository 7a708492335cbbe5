"""How each feature's effect on a forest's risk grows and fades with time."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cohortlens.execution import Executor
from cohortlens.explaining.attribution import Attribution, explain_outputs, shap_table
from cohortlens.explaining.from_survival import risks_only
from cohortlens.learners.predictor import Predictor
from cohortlens.outcomes import Outcome
from cohortlens.seeds import Seed


def explain_over_time(
    predictor: Predictor, features: pd.DataFrame, seed: Seed, executor: Executor
) -> Attribution | None:
    """Explain the risks of the predictor's survival forest, if it holds one, before calibration."""
    if (forest := risks_only(predictor.model)) is None:
        return None
    return explain_outputs(replace(predictor, model=forest), features, seed, executor)


def over_time_tables(
    attribution: Attribution | None, keys: pd.DataFrame, outcome: Outcome, features: list[str]
) -> dict[str, pd.DataFrame]:
    """Return each row's SHAP values at each time, and their mean size over the rows."""
    if attribution is None or (times := outcome.times) is None:
        return {}
    names = tuple(f"{time:g}" for time in times)
    sizes = np.abs(attribution.values).mean(axis=0)
    leading = np.argsort(-sizes.mean(axis=1), kind="stable")
    effects = {
        "feature": np.repeat(np.array(features)[leading], times.size),
        "months": np.tile(times, len(features)),
        "mean_abs_shap": sizes[leading].ravel(),
    }
    return {
        "shap_over_time": shap_table(attribution, keys, names, features),
        "effects_over_time": pd.DataFrame(effects),
    }
