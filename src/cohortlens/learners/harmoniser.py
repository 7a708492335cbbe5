"""Remove site effects from a table's measures, by what the training rows show.

A batch is a site, at one field strength and FreeSurfer version where those are known. A row whose
batch had fewer than five people in training gets only the average shift of its field strength and
version, if training had several. Otherwise it stays as it is: estimating its batch from the rows
to be predicted would take their illness for a site effect.
"""

from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, FiniteFloat

from cohortlens.arrays import Floats, Ints
from cohortlens.learners.base import Parts
from cohortlens.stats.combat import NO_BATCH, Combat, in_large_groups
from cohortlens.stats.privacy import LEAST_PEOPLE
from cohortlens.tables.cells import numbers_as_text
from cohortlens.tables.spelling import spelled_as

SITE, DETAILS = "site", ("field_strength", "freesurfer_version")
BY_SITE, BY_SCANNER, UNADJUSTED = "by site", "by field strength and version", "no"
_UNKNOWN = ""
# Shifting a value that many share would let trees read the site from it.
_LEAST_DISTINCT, _MOST_TIED = 11, 0.25


class NewRows(Protocol):
    """A cohort, as far as a fitted model reads it."""

    @property
    def name(self) -> str | None: ...
    @property
    def features(self) -> pd.DataFrame: ...
    @property
    def context(self) -> pd.DataFrame: ...


class Term(BaseModel, frozen=True):
    """A covariate's column: a number, or the indicator of a `level`."""

    name: str
    level: str | None
    centre: FiniteFloat = 0.0

    def __call__(self, context: pd.DataFrame) -> pd.Series:
        column = context.get(self.name, pd.Series(np.nan, context.index))
        if self.level is None:
            return pd.to_numeric(column, errors="coerce").astype(float) - self.centre
        text = _text(column, [self.level])
        return (text == self.level).astype(float).mask(text == _UNKNOWN) - self.centre


class Layout(BaseModel, frozen=True):
    """What the axes of a harmoniser's arrays stand for."""

    cohort: str | None  # the recognised one, within which a site's number has its meaning
    measures: tuple[str, ...]
    terms: tuple[Term, ...]
    details: dict[str, str]  # each with the value that an unknown one is taken to have
    batches: tuple[tuple[str, ...], ...] = ()  # a site, then its details

    def covariates(self, context: pd.DataFrame) -> Floats:
        """A missing one is the training mean."""
        columns = np.array([term(context) for term in self.terms], float)
        return np.nan_to_num(columns.reshape(len(self.terms), len(context)).T)

    def keys(self, context: pd.DataFrame) -> list[tuple[str, ...]]:
        context = context.reindex(columns=[SITE, *self.details])
        sites = _text(context[SITE], [batch[0] for batch in self.batches if batch[0]], False)
        details = (
            _text(context[name], []).replace(_UNKNOWN, usual)
            for name, usual in self.details.items()
        )
        return list(zip(sites, *details, strict=True))

    def places(self, context: pd.DataFrame) -> Ints:
        place = {batch: number for number, batch in enumerate(self.batches)}
        return np.array(
            [place.get(key, place.get(_any_site(key), NO_BATCH)) for key in self.keys(context)], int
        )


@dataclass(frozen=True, eq=False)
class Harmoniser:
    layout: Layout
    combat: Combat

    def __call__(self, features: pd.DataFrame, context: pd.DataFrame) -> pd.DataFrame:
        """Return the features, with those of its measures that are among them adjusted."""
        layout = self.layout
        values = features.reindex(columns=list(layout.measures)).to_numpy(float, na_value=np.nan)
        adjusted = self.combat(values, layout.covariates(context), layout.places(context))
        table = pd.DataFrame(adjusted, features.index, list(layout.measures))
        others = features.drop(columns=table.columns, errors="ignore")
        return pd.concat([others, table], axis=1)[features.columns]

    def context_of(self, rows: NewRows) -> pd.DataFrame:
        """Site 2 of one recognised cohort is not site 2 of another."""
        is_foreign = rows.name not in (None, self.layout.cohort)
        return rows.context.drop(columns=SITE, errors="ignore") if is_foreign else rows.context

    def treatment(self, context: pd.DataFrame) -> pd.Series:
        """Say how each row is harmonised."""
        ways = [BY_SITE if site else BY_SCANNER for site, *_ in self.layout.batches]
        return pd.Series(np.array([*ways, UNADJUSTED])[self.layout.places(context)], dtype="str")

    def pack(self) -> tuple[dict[str, Any], Parts]:
        return self.layout.model_dump(mode="json"), self.combat._asdict()

    @classmethod
    def unpack(cls, description: dict[str, Any], parts: Parts) -> Self:
        """Undo `pack`. Both come from files, so raise ValueError unless they are sound."""
        layout = Layout.model_validate(description)
        combat = Combat(*(np.asarray(parts[name], float) for name in Combat._fields))
        n, by_batch = len(layout.measures), (len(layout.batches), len(layout.measures))
        if not (
            [part.shape for part in combat] == [(n,), (len(layout.terms), n), by_batch, by_batch]
            and all(np.isfinite(part).all() for part in combat)
            and (combat.scale > 0).all()
            and all(len(batch) == 1 + len(layout.details) for batch in layout.batches)
        ):
            raise ValueError("its site effects are not well formed")
        return cls(layout, combat)


@dataclass(frozen=True)
class Harmonising:
    """The step before it is fitted. It is never shown the outcome."""

    candidates: tuple[str, ...]  # of these features, the continuous ones are harmonised
    covariates: tuple[str, ...]  # columns of the context whose effects are kept
    cohort: str | None = None

    def measures(self, features: pd.DataFrame) -> tuple[str, ...]:
        return tuple(name for name in self.candidates if _is_continuous(features[name]))

    def fit(self, features: pd.DataFrame, context: pd.DataFrame, subjects: Ints) -> Harmoniser:
        details = (name for name in DETAILS if name in context)
        layout = Layout(
            cohort=self.cohort,
            measures=self.measures(features),
            terms=tuple(t for name in self.covariates for t in _terms(context[name], subjects)),
            details={
                name: str(known.iloc[0]) if known.nunique() == 1 else _UNKNOWN
                for name in details
                for known in [numbers_as_text(context[name]).dropna()]
                if _people(context[name].notna(), subjects) >= LEAST_PEOPLE
            },
        )
        keys, covariates = layout.keys(context), layout.covariates(context)
        values = features[list(layout.measures)].to_numpy(float, na_value=np.nan)
        own = _common([key if key[0] else None for key in keys], subjects)
        layout = layout.model_copy(update={"batches": own})
        combat = Combat.fit(values, covariates, layout.places(context), subjects)
        fitted = Harmoniser(layout, combat)
        if len({key[1:] for key in keys}) == 1:
            return fitted
        return _with_scanners(fitted, values - combat.expected(covariates), keys, subjects)


def _with_scanners(
    fitted: Harmoniser, residuals: Floats, keys: list[tuple[str, ...]], subjects: Ints
) -> Harmoniser:
    """Add the average shift of each field strength and version, over all sites."""
    layout, combat = fitted.layout, fitted.combat
    scanners = _common([_any_site(key) if any(key[1:]) else None for key in keys], subjects)
    has_mean = (combat.scale != 1).any(axis=0) | (combat.shift != 0).any(axis=0)
    shift = np.zeros((len(scanners), residuals.shape[1]))
    for place, scanner in enumerate(scanners):
        rows = np.array([_any_site(key) == scanner for key in keys])
        own = pd.DataFrame(residuals[rows])
        people = own.notna().groupby(subjects[rows]).any().sum()
        shift[place] = own.mean().where((people >= LEAST_PEOPLE) & has_mean, 0)
    return replace(
        fitted,
        layout=layout.model_copy(update={"batches": layout.batches + scanners}),
        combat=combat._replace(
            shift=np.vstack([combat.shift, shift]),
            scale=np.vstack([combat.scale, np.ones_like(shift)]),
        ),
    )


def _any_site(key: tuple[str, ...]) -> tuple[str, ...]:
    return (_UNKNOWN, *key[1:])


def _common(keys: list[Any], subjects: Ints) -> tuple[Any, ...]:
    """Return, in order, the keys that at least five people have. None is no key."""
    codes, distinct = pd.factorize(pd.Series(keys, dtype=object))
    large = in_large_groups(codes, subjects, np.ones(len(keys), bool))
    return tuple(sorted(distinct[np.unique(codes[large])]))


def _people(rows: pd.Series, subjects: Ints) -> int:
    return np.unique(subjects[rows.to_numpy()]).size


def _text(column: pd.Series, levels: list[str], by_synonym: bool = True) -> pd.Series:
    text = numbers_as_text(column).astype("str")
    # A spreadsheet turns site 007 into 7.
    bare = [(str(int(level)), level) for level in levels if level.isdecimal()]
    spellings = [*bare, *zip(levels, levels, strict=True)]
    spelling = spelled_as(text.dropna().unique(), spellings, by_synonym)
    return text.replace(spelling).fillna(_UNKNOWN).astype("str")


def _terms(column: pd.Series, subjects: Ints) -> list[Term]:
    if _people(column.notna(), subjects) < LEAST_PEOPLE:
        return []
    levels = [None] if column.dtype.kind == "f" else _common(column.tolist(), subjects)[1:]
    terms = (Term(name=str(column.name), level=level) for level in levels)
    return [term.model_copy(update={"centre": term(column.to_frame()).mean()}) for term in terms]


def _is_continuous(column: pd.Series) -> bool:
    if column.dtype.kind != "f":
        return False
    values = column.to_numpy()
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    return bool(counts.size >= _LEAST_DISTINCT and counts.max() <= _MOST_TIED * counts.sum())
