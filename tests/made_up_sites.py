"""Made-up cohorts whose measures depend on the site."""

import numpy as np
import pandas as pd

from cohortlens.execution import Executor
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.registry import learner_for
from cohortlens.learners.site_check import check_sites
from cohortlens.outcomes import outcome_kind
from cohortlens.seeds import Seed
from cohortlens.selection.valuing import held_out_outputs
from cohortlens.stats.events import event_times
from cohortlens.stats.performance import Predictions
from cohortlens.valuation.game import Problem

MEASURES = [f"m{number}" for number in range(6)]


def at_sites(sizes=(60, 50, 40, 30), seed=0, ill_shares=None):
    """Illness raises `m0`, unless `ill_shares` makes it depend on the site alone."""
    rng, n = np.random.default_rng(seed), sum(sizes)
    site = np.repeat(np.arange(len(sizes)), sizes)
    age, male = rng.uniform(55, 85, n).round(1), rng.random(n) < 0.5
    ill = rng.random(n) < (0.5 if ill_shares is None else np.array(ill_shares)[site])
    shift, scale = rng.normal(0, 2, (len(sizes), 6)), rng.uniform(0.7, 1.4, (len(sizes), 6))
    values = 20 - 0.05 * age[:, None] + 0.5 * male[:, None] + shift[site]
    values += scale[site] * rng.normal(size=(n, 6))
    values[:, 0] += 1.5 * ill if ill_shares is None else 0
    return pd.DataFrame(values, columns=MEASURES).assign(
        id=[f"p{seed}-{number}" for number in range(n)],
        site=np.array([f"clinic {number}" for number in range(len(sizes))])[site],
        age=age,
        sex=np.where(male, "M", "F"),
        ill=np.where(ill, "yes", "no"),
    )


def site_findings(kind, between_sites, signal, seed):
    """Check the linear model in a cohort of 100 to 400 subjects, at 2 to 20 uneven sites."""
    rng = np.random.default_rng(seed)
    n, n_sites = rng.integers(100, 401), rng.integers(2, 21)
    site = rng.choice(n_sites, n, p=rng.dirichlet(np.full(n_sites, 3)))
    true = rng.normal(size=(n, 10))
    features = pd.DataFrame(true + rng.normal(size=(n_sites, 10))[site]).add_prefix("m")
    cause = signal * true[:, 0] + between_sites * np.linspace(-1.5, 1.5, n_sites)[site]
    onset, leaving = rng.exponential(np.exp(-cause)), rng.exponential(2, n)
    outcome, labels = outcome_kind(kind).of(
        {
            "class": cause + rng.logistic(size=n) > 0,
            "number": cause + rng.normal(size=n),
            "time": event_times(np.minimum(onset, leaving), onset < leaving),
        }[kind],
        "y",
    )
    data = Dataset(features, labels, np.arange(n), np.ones(n), outcome)
    learner = learner_for(outcome.linear_model, outcome.task)
    with Executor(1) as executor:
        problem = Problem(data, None, learner, outcome.headline, Seed(seed))
        outputs = held_out_outputs(problem, executor)
    sites = pd.Series(site).astype("str")
    return check_sites(data, Predictions(outputs, outputs), sites, Seed(seed))[0]["sites"]
