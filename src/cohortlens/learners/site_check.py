"""How much of a held-out score is owed to differences between sites."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats, Ints
from cohortlens.learners.dataset import Dataset
from cohortlens.outcomes import Outcome
from cohortlens.seeds import Seed
from cohortlens.stats.intervals import Interval, percentile_interval, resample_subjects
from cohortlens.stats.performance import Predictions, ScoredRows
from cohortlens.stats.privacy import LEAST_PEOPLE

MUCH = 0.25  # of the model's lead over chance
_N_FOLDS = 5
_PRIOR_PEOPLE = 5  # average subjects added to each site, so that a small one predicts little


def check_sites(
    data: Dataset, predictions: Predictions, sites: pd.Series | None, seed: Seed
) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Return what a summary and the tables gain. The arguments have one entry per held-out row."""
    if sites is None or sites.nunique() < 2:
        return {}, {}
    codes, names = pd.factorize(sites, sort=True)
    known, outcome = np.flatnonzero(codes >= 0), data.outcome
    rows, own, headline = data.scored.take(known), predictions.take(known), outcome.headline
    groups = _groups(codes[known])
    outputs = np.stack([own.scored_by(headline), _by_site_alone(data, codes, seed)[known]])
    score_within = within_sites(outcome, outputs[0], rows, codes[known])

    def scores(weights: Floats) -> Floats:
        within = score_within(weights)
        overall, alone = headline(outputs, rows.labels, weights)
        return np.column_stack([overall, alone, within, overall - within])

    draws = resample_subjects(scores, rows.clusters, rows.weights, seed)
    overall, alone, within, loss = map(percentile_interval, draws.T)
    differs = alone.low > outcome.chance
    found = {
        "n_sites": len(names),
        "without_site": data.n_subjects - rows.n_subjects(),
        "within": within,
        "alone": alone,
        "outcome_differs": differs,
        "owes_much": differs and _falls_within_sites(overall, within, loss, outcome.chance),
    }
    summary = within.stored(f"within_site_{headline.name}") | {"sites": found}
    return summary, {"sites": _by_site(data, rows, own, dict(zip(names, groups, strict=True)))}


def _falls_within_sites(overall: Interval, within: Interval, loss: Interval, chance: float) -> bool:
    """Say whether a real lead over chance is much smaller within sites, or is not shown there."""
    if not overall.low > chance:
        return False
    if np.isnan(within.estimate):
        return True
    is_large = loss.estimate >= MUCH * (overall.estimate - chance)
    return is_large and (loss.low > 0 or within.low <= chance)


def within_sites(
    outcome: Outcome, outputs: Floats, rows: ScoredRows, sites: Ints
) -> Callable[[Floats], Floats]:
    """Return the headline as a function of weights. It is NaN if it rests on too few people."""
    groups = _groups(sites)
    mixed = [group for group in groups if np.any(rows.labels[group] != rows.labels[group[0]])]
    if not mixed or outcome.fewest_in_a_group(rows.take(np.concatenate(mixed))) < LEAST_PEOPLE:
        return lambda weights: np.full(len(weights), np.nan)
    return lambda weights: outcome.headline_within(outputs, rows.labels, weights, groups)


def _groups(sites: Ints) -> list[Ints]:
    return [np.flatnonzero(sites == site) for site in np.unique(sites)]


def _by_site_alone(data: Dataset, codes: Ints, seed: Seed) -> Floats:
    """Predict each row by the outcomes of its site's subjects in the other folds."""
    outputs, constant = np.empty((len(codes), data.n_outputs)), data.outcome.constant
    for fold in data.folds(_N_FOLDS, seed / "site alone"):
        held = fold[data.subjects]
        outputs[held] = usual = constant(data.labels[~held], data.weights[~held])
        for code in np.intersect1d(codes[held], codes[~held]):
            seen = ~held & (codes == code)
            trust = 1 / (1 + _PRIOR_PEOPLE / np.unique(data.subjects[seen]).size)
            own = constant(data.labels[seen], data.weights[seen])
            outputs[held & (codes == code)] = trust * own + (1 - trust) * usual
    return outputs


def _by_site(
    data: Dataset, rows: ScoredRows, predictions: Predictions, groups: dict[str, Ints]
) -> pd.DataFrame:
    """Return each class's share at each site, or else the last output's mean, and the model's."""
    outcome, table = data.outcome, []
    for site, group in groups.items():
        part = rows.take(group)
        observed = outcome.constant(part.labels, part.weights)
        predicted = np.average(predictions.risks[group], axis=0, weights=part.weights)
        parts: list[tuple[str | None, int, int]] = [
            (name, n, part.n_subjects(n)) for n, name in enumerate(outcome.classes)
        ]
        for name, place, people in parts or [(None, -1, outcome.fewest_in_a_group(part))]:
            table.append((site, part.n_subjects(), name, people, observed[place], predicted[place]))
    columns = ["site", "subjects", "class", "people", "observed", "predicted"]
    return pd.DataFrame(table, columns=columns).astype({"site": "str", "class": "str"})
