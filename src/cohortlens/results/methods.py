"""How a run was computed, as far as its settings and tables do not say."""

from cohortlens.results.summaries import Record


class Methods(Record, frozen=True):
    """Stored under `methods`. The defaults are those of 0.2.0, which stored none of this."""

    resamples: int = 1000  # behind an interval
    site_loss_percent: float = 25  # of the lead over chance, from which site is blamed
    # Of `value` and `select`. For the three texts of 0.2.0, see `report/older_runs.py`.
    model: str | None = None
    valuation: str | None = None
    removal_rule: str | None = None
    calibrates_itself: bool = False
    curve_resamples: int = 300  # behind the removal curve's bands
    background_rows: int = 1000
    kernel_samples: int = 3000
    kernel_background_rows: int = 20
    tmc_runs: int = 4
    # Of `markers`.
    folds: int = 10
    tree_counts: tuple[int, ...] = (25, 50, 100)
    tuning_folds: int = 3
    systematic_share: float = 0.9
    most_clusters: int = 20
    references: int = 19
    sign_flips: int = 1000
    forecast_folds: int = 5
