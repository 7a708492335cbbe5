"""The figures of `summary.json`, typed. A default is what a run without that key meant."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
from pydantic import BeforeValidator, SerializerFunctionWrapHandler

# The scores that can lead a report. Each is stored as `<name>` and `<name>_interval`.
HEADLINES = ("auc", "r2", "concordance")

Real = Annotated[float, BeforeValidator(lambda value: math.nan if value is None else value)]
Limits = tuple[Real, Real]


def plain(value: Any) -> Any:
    """Return JSON's own types. It has no NaN, so that becomes null."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Record(pydantic.BaseModel, frozen=True):
    """Some keys of `summary.json`. Those of other records, or of later versions, are ignored."""

    def stored(self) -> dict[str, object]:
        """Return the fields that were given, in JSON's types."""
        return dict(plain(self.model_dump(exclude_unset=True)))


class Provenance(Record, frozen=True):
    """What a run folder adds to a study's own figures."""

    format_version: int | None = None
    kind: str | None = None
    data_fingerprint: str | None = None
    versions: Mapping[str, str] = {}
    budget: int | None = None


class CohortFacts(Record, frozen=True):
    """What reading a cohort found out, beyond its rows."""

    simulated: bool
    time_in_months: bool
    visit_unit: str | None = None  # of the tables' `time`, unless that is a date
    outcome: str = "class"  # its kind
    outcome_name: str | None = None  # such as "MMSE change per year"
    horizons: tuple[float, ...] = ()  # this and the next two: of a time to an event
    event: str | None = None
    competing: str | None = None
    slope_from_baseline: bool = True  # False if each slope leaves out the baseline visit
    classes_ordered: bool = True  # whether later classes are known to be worse
    conversion: tuple[str, str] | None = None  # from one diagnosis to another
    deaths: int = 0  # of a conversion label's subjects who had not converted
    death_window: float | None = None  # months after the last diagnosis in which a death counted
    uncounted_deaths: int = 0  # censored, since they came later or have no usable date
    n_events: int = 0  # this and the next three: of a time to an event
    n_competing: int = 0
    n_censored: int = 0
    event_dating: Literal["given", "midpoint"] | None = None  # the latter between two visits
    atlas: str | None = None
    tool: str | None = None
    rows_as_subjects: bool = False  # no column named the subject
    n_families: int | None = None
    fixed_traits: tuple[str, ...] = ()  # this and the next two: of `markers`
    averages_gaps: bool = False  # its model does so, in place of imputing
    complete_cases: bool = False
    titles: Mapping[str, str] = {}
    units: Mapping[str, str] = {}  # of those variables whose units are known


class CohortSummary(CohortFacts, frozen=True):
    cohort: str | None  # the one that was recognised, or None for a plain table
    n_subjects: int
    n_rows: int
    n_features: int
    classes: tuple[str, ...]
    class_rows: tuple[int | None, ...]  # None only where the report withholds a count
    notes: tuple[str, ...]
    cautions: tuple[str, ...] = ()
    follow_up_range: Limits | None = None
    follow_up_limits: Limits | None = None  # the range that may be passed on
    horizon: float | None = None
    kaplan_meier_risk: tuple[Real, Real, Real] | None = None
    # Of a time to an event: the rows in each state at the last horizon, and each horizon's risk.
    state_rows: Mapping[str, int | None] = {}
    observed_risks: tuple[tuple[Real, Real, Real], ...] = ()


class Headline(Record, frozen=True):
    """The held-out score that leads a report, with its 95% interval."""

    name: str
    estimate: Real
    interval: Limits

    @property
    def with_limits(self) -> tuple[float, float, float]:
        return (self.estimate, *self.interval)


class SiteFindings(Record, frozen=True):
    """The headline score within sites and from site alone, each with its limits."""

    n_sites: int
    without_site: int  # subjects, who are in neither score
    within: tuple[Real, Real, Real]
    alone: tuple[Real, Real, Real]
    outcome_differs: bool
    owes_much: bool


class HarmonisingSummary(Record, frozen=True):
    """What harmonising took into account, and how well a forest tells held-out sites apart."""

    covariates: tuple[str, ...]
    details: tuple[str, ...]  # what split a site into batches
    site_auc_before: Real | None = None
    site_auc_after: Real | None = None
    site_auc_covariates: Real | None = None


class Scored(Record, frozen=True):
    headline: Headline
    sites: SiteFindings | None = None  # this and the rest: if several sites are known
    within_site_auc: Real | None = None
    within_site_auc_interval: Limits | None = None
    within_site_r2: Real | None = None
    within_site_r2_interval: Limits | None = None
    within_site_concordance: Real | None = None
    within_site_concordance_interval: Limits | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _gather_headline(cls, keys: Mapping[str, object]) -> Mapping[str, object]:
        for name in HEADLINES:
            if name in keys:
                score = {"name": name, "estimate": keys[name], "interval": keys[f"{name}_interval"]}
                return {**keys, "headline": score}
        return keys

    @pydantic.model_serializer(mode="wrap")
    def _spread_headline(self, dump: SerializerFunctionWrapHandler) -> dict[str, object]:
        score, keys = self.headline, dump(self)
        del keys["headline"]
        return {score.name: score.estimate, f"{score.name}_interval": score.interval, **keys}


class ValuationSummary(Record, frozen=True):
    """How the values were computed."""

    method: str
    metric: str
    evaluations: int
    stopped_by: Literal["exact", "precision", "budget", "cap"]
    noise_share: Real
    converged: bool


class ValueSummary(Scored, frozen=True):
    model: str
    valuation: ValuationSummary
    too_large_for_shapley: bool = False


class ShapSummary(Record, frozen=True):
    shap_units: str
    shap_exact: bool


class PredictSummary(ShapSummary, frozen=True):
    threshold: float | None = None


class ValidateSummary(Scored, PredictSummary, frozen=True):
    model: str
    names_compared: bool  # with those of the training subjects


class SelectSummary(ValueSummary, ShapSummary, frozen=True):
    """What both protocols of `select` find."""

    gain: Real
    gain_interval: Limits
    smallest_detectable_gain: Real
    verdict: Literal["helped", "harmed", "no detectable difference", "nobody removed"]
    n_seeds: int
    n_removed: int
    features_used: tuple[str, ...]
    decided_by: str  # a valuation, or "screen" for the removal rule
    panel_units: Mapping[str, str] = {}
    metric: str | None = None  # of the gain, if not the values' own
    valuation_model: str | None = None  # the model that the values belong to, if not `model`
    base_features: tuple[str, ...] | None = None  # None where the base was all but the volumes
    added_auc: Real | None = None  # the model's lead over the base model
    added_auc_interval: Limits | None = None
    added_r2: Real | None = None
    added_r2_interval: Limits | None = None
    added_concordance: Real | None = None
    added_concordance_interval: Limits | None = None

    @property
    def gain_metric(self) -> str:
        return self.metric or self.valuation.metric

    @property
    def gain_with_limits(self) -> tuple[float, float, float]:
        return (self.gain, *self.gain_interval)

    @property
    def decided_by_rule(self) -> bool:
        return self.decided_by == "screen"


class NestedSummary(SelectSummary, frozen=True):
    removed_per_fold: tuple[int, ...]
    noisy_folds: int = 0  # where the values were mostly noise, so that the removal rule chose
    n_resamples: int
    without_refits: bool = False  # a quick run of a slow model
    remove: Literal["auto", "never"] = "auto"
    threshold: float | None = None
    shapley_fits: int | None = None  # per fold, if removal by Shapley values was tested
    drop_out_concordance: Real | None = None  # how well the features predict who leaves early
    drop_out_concordance_interval: Limits | None = None
    harmonising: HarmonisingSummary | None = None
    within_new_sites: tuple[Real, Real, Real] | None = None  # the headline, within sites left out


class SplitSizes(Record, frozen=True):
    training: int
    validation: int
    test: int


class PaperSummary(SelectSummary, frozen=True):
    curve_step: int
    table_step: int
    split: SplitSizes


class ForecastSummary(Record, frozen=True):
    landmark: float
    horizon: float
    subjects: int
    converted: int
    censored: int
    deaths: int = 0  # unconverted, before the horizon
    traits: tuple[str, ...] = ()  # which every model knows, beside the features


class MarkersSummary(Scored, ShapSummary, frozen=True):
    skipped: Mapping[str, str]  # each step that could not run, and why
    noise_floor: Real
    n_repeats: int
    n_forests: int
    mtry_grid: tuple[int, ...]
    background_per_class: int
    rows_per_class: int
    covariates: tuple[str, ...] = ()
    unmatched_subjects: int = 0  # whose first and last visits share too few features
    forecast: ForecastSummary | None = None
