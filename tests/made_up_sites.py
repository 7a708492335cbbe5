"""A made-up cohort whose measures depend on age, sex, illness and site."""

import numpy as np
import pandas as pd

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
