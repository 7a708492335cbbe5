"""How strongly held-out measures depend on the site, before and after harmonising."""

from typing import Any

import numpy as np
import pandas as pd

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.execution import Block, BlockOutput, Executor
from cohortlens.learners.base import Sample
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.encoding import Encoder
from cohortlens.learners.forest import Forest
from cohortlens.learners.harmoniser import SITE
from cohortlens.learners.steps import Steps
from cohortlens.seeds import Seed
from cohortlens.selection.nested import Fold
from cohortlens.stats.metrics import auc
from cohortlens.tables.cells import commonest_first

_FOREST = Forest(n_trees=100, min_leaf=5)
_LEAST_PER_SITE, _MOST_SITES, _MOST_SUBJECTS = 10, 30, 3000  # for the forest

Views = dict[str, pd.DataFrame]


def site_effects(
    data: Dataset, folds: list[Fold], steps: Steps, seed: Seed, executor: Executor
) -> tuple[dict[str, Any], pd.DataFrame]:
    """Return the summary's `harmonising`, and each measure's share of variance between sites.

    Each subject counts once, by their first row.
    """
    final = steps.harmonised(data).harmoniser
    assert final
    assert data.context is not None
    measures = list(final.layout.measures)
    features, context = (each.take(data.first_rows) for each in (data.features, data.context))
    sizes = commonest_first(context[SITE])
    large = sizes.index[sizes >= _LEAST_PER_SITE][:_MOST_SITES]
    sites = large.get_indexer(pd.Index(context[SITE]))
    sums, blocks = [], []
    for number, fold in enumerate(folds):
        harmoniser = fold.test.harmoniser
        assert harmoniser
        held, layout = np.isin(data.first_rows, fold.rows), harmoniser.layout
        covariates = layout.covariates(context)
        views = {"before": features[measures], "after": harmoniser(features[measures], context)}
        expected = pd.DataFrame(
            harmoniser.combat.expected(covariates), features.index, list(layout.measures)
        ).reindex(columns=measures, fill_value=0)
        sums.append(
            [_sums((view - expected)[held], context[SITE][held]) for view in views.values()]
        )
        if final.layout.terms:
            views["covariates"] = pd.DataFrame(final.layout.covariates(context)).rename(columns=str)
        blocks.append(Block(_name_sites, (views, sites, held), seed / number))
    within, within_df, total, total_df = np.sum(sums, axis=0).transpose(1, 0, 2)
    with np.errstate(invalid="ignore", divide="ignore"):  # a measure may be too sparse to judge
        before, after = (1 - within / within_df / (total / total_df)).clip(0)
    table = pd.DataFrame({"feature": measures, "before": before, "after": after})
    summary: dict[str, Any] = {
        "covariates": list(dict.fromkeys(term.name for term in final.layout.terms)),
        "details": list(final.layout.details),
    }
    if len(large) > 1:
        summary |= _areas(list(executor.run_all(blocks)), sites)
    return summary, table.sort_values("before", ascending=False, kind="stable", ignore_index=True)


def _sums(values: pd.DataFrame, sites: pd.Series) -> Floats:
    """Return the sums of squares within sites and in all, each with its degrees of freedom."""
    values = values[sites.notna()]
    by_site, n = values.groupby(sites), values.count()
    return np.array(
        [
            ((values - by_site.transform("mean")) ** 2).sum(),
            n - (by_site.count() > 0).sum(),
            ((values - values.mean()) ** 2).sum(),
            (n - 1).clip(lower=0),
        ]
    )


def _name_sites(shared: tuple[Views, Ints, Bools], seed: Seed) -> BlockOutput:
    """Give the held-out subjects a probability of each site, from each view of them."""
    views, sites, held = shared
    train = seed.generator().permutation(np.flatnonzero(~held & (sites >= 0)))[:_MOST_SUBJECTS]
    found: BlockOutput = {"subjects": np.flatnonzero(held & (sites >= 0))}
    for name, view in views.items():
        rows = Encoder.fit(view.take(train), scale=False)(view)
        sample = Sample(rows[train], sites[train], np.ones(len(train)), int(sites.max()) + 1)
        found[name] = _FOREST.fit(sample, seed.state()).predict(rows[found["subjects"]])
    return found


def _areas(results: list[BlockOutput], sites: Ints) -> dict[str, float]:
    joined = {name: np.concatenate([each[name] for each in results]) for name in results[0]}
    labels = sites[joined.pop("subjects")]
    return {
        f"site_auc_{name}": auc(own[None], labels, np.ones((1, len(labels)))).item()
        for name, own in joined.items()
    }
