"""What a result owes to sites, and what harmonising did."""

import math
from functools import partial

import pandas as pd

from cohortlens.report.document import (
    INTERVAL,
    OVER_SUBJECTS,
    PERCENT,
    Grid,
    Part,
    Plot,
    Section,
    Style,
    counted,
    decimals,
    number,
    people,
    percent,
    sentences,
    series,
    with_limits,
)
from cohortlens.report.figures.sites import paired_dots
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.titles import titles_of
from cohortlens.results import NestedResults, Results, SelectResults
from cohortlens.results.summaries import Scored, SiteFindings
from cohortlens.results.tables import SiteTables
from cohortlens.settings import ValuationSettings

REFERENCE = (
    "Johnson, Li and Rabinovic, 2007. Adjusting batch effects in microarray expression data using "
    "empirical Bayes methods. Biostatistics."
)
_REMOVES_SIGNAL = (
    "The outcome differs by site, so harmonising also removes real signal: it cannot tell a "
    "site's patients from its scanner."
)
_DETAILS = {"field_strength": "field strength", "freesurfer_version": "FreeSurfer version"}
_MOST_DRAWN, _FEW_SITES = 25, 10
_OVERCORRECTED = 0.45


def _found(results: Results) -> SiteFindings | None:
    return results.summary.sites if isinstance(results.summary, Scored) else None


def _is_harmonised(results: Results) -> bool:
    return isinstance(results.settings, ValuationSettings) and results.settings.harmonise


def _score_name(results: Results) -> str:
    return presenter_of(results.cohort).outcome.headline.title


def finding(results: Results) -> str:
    """Return what follows the headline score, if sites are known."""
    if not (found := _found(results)):
        return ""
    name, alone = _score_name(results), number(found.alone[0])
    within = with_limits(found.within, lead=INTERVAL)
    if math.isnan(found.within[0]):
        return (
            f"Too few subjects of one site differ in outcome to give the {name} within sites; "
            f"site alone gives {alone}."
        )
    if found.owes_much:
        return (
            f"Much of that {name} is owed to site: within sites it is {within}, and site alone "
            f"gives {alone}."
        )
    return f"Within sites the {name} is {within}; site alone gives {alone}."


def cautions(results: Results) -> list[str]:
    if not ((found := _found(results)) and found.outcome_differs):
        return []
    if not found.owes_much:
        return [_REMOVES_SIGNAL] if _is_harmonised(results) else []
    advice = f"Quote the {_score_name(results)} within sites, {number(found.within[0])}."
    if math.isnan(found.within[0]):
        advice = "These data cannot tell the outcome from the site."
    alarm = (
        "The result owes much to site. The outcome differs between sites, so a model can score "
        f"well just by recognising where a subject comes from. {advice}"
    )
    return [alarm, _REMOVES_SIGNAL] if _is_harmonised(results) else [alarm]


def about_features(results: Results) -> str:
    """Return what follows the names of the leading features."""
    is_doubtful = (found := _found(results)) and found.owes_much
    return "These features may mark the site rather than the outcome." if is_doubtful else ""


def within_those_left_out(results: SelectResults) -> str:
    """Return the clause that follows the score at sites left out."""
    score = results.summary.within_new_sites if isinstance(results, NestedResults) else None
    return f"; within them, {with_limits(score)}" if score and not math.isnan(score[0]) else ""


def resampling(results: SelectResults) -> str:
    """Describe the intervals at sites left out. Runs of 0.2.0 resampled only subjects."""
    if not (found := _found(results)):
        return OVER_SUBJECTS
    return sentences(
        "Estimates with 95% intervals that resample whole sites, or subjects where that is wider.",
        f"With only {found.n_sites} sites, they understate how far a new one may differ."
        if found.n_sites < _FEW_SITES
        else "",
    )


def _scores(results: Results, found: SiteFindings) -> list[Part]:
    assert isinstance(results.summary, Scored)
    name, chance = _score_name(results), presenter_of(results.cohort).outcome.chance
    scores = {
        "The model, over all subjects": results.summary.headline.with_limits,
        "The model, within sites": found.within,
        "Site alone": found.alone,
    }
    cells = pd.DataFrame({"Predictor": list(scores), name: map(with_limits, scores.values())})
    caption = sentences(
        "Within sites, subjects are compared only with others of their own site, so recognising a "
        "site cannot help. Site alone predicts a subject's outcome from those of the site's other "
        f"subjects. Chance is {chance:g}; intervals are 95%.",
        f"The last two rows leave out {people(found.without_site, 'subject')} without a site."
        if found.without_site
        else "",
    )
    verdict = (
        "The outcome differs between them."
        if found.outcome_differs
        else "Site alone does not detectably predict the outcome."
    )
    return [
        f"The held-out subjects come from {counted(found.n_sites, 'site')}. {verdict}",
        Grid("The score within sites", caption, cells),
    ]


def _outcomes(results: Results, table: pd.DataFrame, n_sites: int) -> list[Part]:
    hidden = n_sites - table["site"].nunique()
    rest = (
        f"{counted(hidden, 'site')} {'is' if hidden == 1 else 'are'} only in tables/sites.csv, so "
        "that no group of fewer than five people is described."
    )
    if table.empty:
        return [f"The outcome by site is withheld. {rest}"]
    presenter, classes = presenter_of(results.cohort), results.cohort.classes
    sizes = table.groupby("site", sort=False)["subjects"].first()
    cells = pd.DataFrame({"Site": sizes.index, "Subjects": map("{:,}".format, sizes)})
    shown = table[table["class"] != classes[0]] if len(classes) == 2 else table
    for name, rows in shown.groupby("class", sort=False, dropna=False):
        measure, are_shares = presenter.average(str(name))
        style = PERCENT if are_shares else Style(decimals(rows["observed"].abs().max() / 10, 1))
        cells[measure] = [
            f"{style.one(observed)} ({style.one(predicted)})"
            for observed, predicted in rows[["observed", "predicted"]].to_numpy()
        ]
    drawn = rows.nlargest(_MOST_DRAWN, "subjects").sort_values("observed", ascending=False)
    dots = drawn.set_index("site")[["observed", "predicted"]].rename(columns=str.capitalize)
    caption = "As observed, with the mean held-out prediction in brackets."
    parts: list[Part] = [
        Grid("The outcome by site", sentences(caption, rest if hidden else ""), cells, "sites")
    ]
    if len(dots) > 1:
        caption = sentences(
            "Predictions that follow the sites' outcomes show either that the sites' subjects "
            "differ or that the model recognises the site. The score within sites tells which.",
            f"The {_MOST_DRAWN} largest sites are drawn." if len(rows) > _MOST_DRAWN else "",
        )
        draw = partial(paired_dots, dots, measure, are_shares)
        parts.insert(0, Plot("sites", "Observed and predicted outcome by site", caption, draw))
    return parts


def _harmonising(results: NestedResults) -> list[Part]:
    if (about := results.summary.harmonising) is None or results.tables.harmonising is None:
        return []
    table, found = results.tables.harmonising.dropna(), _found(results)
    kept = series(about.covariates)
    text = sentences(
        f"Harmonising adjusted {counted(len(results.tables.harmonising), 'feature')}.",
        f"Among held-out subjects, site explains a median {percent(table['before'].median())} of "
        f"a feature's variance before, and {percent(table['after'].median())} after."
        if len(table)
        else "",
        f"A forest tells the sites apart with an AUC of {number(about.site_auc_before)} before, "
        f"and {number(about.site_auc_after)} after"
        + (f"; from {kept} alone, {number(about.site_auc_covariates)}." if kept else ".")
        if about.site_auc_before is not None
        else "",
        "An AUC below 0.5 shows that the effects of small sites were estimated with much noise."
        if about.site_auc_after is not None and about.site_auc_after < _OVERCORRECTED
        else "",
        _REMOVES_SIGNAL if found and found.outcome_differs else "",
    )
    if table.empty:
        return [text]
    dots = table.head(_MOST_DRAWN).set_index("feature").rename(titles_of(results))
    caption = sentences(
        "The share of each feature's variance that lies between sites, beyond chance"
        + (f" and the effects of {kept}," if kept else ",")
        + " in subjects who had no part in estimating the site effects.",
        f"The {_MOST_DRAWN} most affected features are drawn; all are in tables/harmonising.csv."
        if len(table) > _MOST_DRAWN
        else "",
    )
    draw = partial(
        paired_dots, dots.rename(columns=str.capitalize), "Variance explained by site", True
    )
    return [text, Plot("harmonising", "Site effects before and after harmonising", caption, draw)]


def _predates_the_check(results: SelectResults) -> bool:
    is_old = results.provenance.versions.get("cohortlens", "").startswith("0.2.")
    return is_old and bool(results.tables.audit["variable"].eq("site").any())


def section(results: Results) -> Section:
    parts: list[Part] = []
    if found := _found(results):
        assert isinstance(results.tables, SiteTables)
        assert results.tables.sites is not None
        parts += [
            *_scores(results, found),
            *_outcomes(results, results.tables.sites, found.n_sites),
        ]
        if found.owes_much and isinstance(results, NestedResults) and not _is_harmonised(results):
            parts.append(
                "--harmonise removes site effects from the measures, and --site also tests the "
                "model on sites left out."
            )
    elif isinstance(results, SelectResults) and _predates_the_check(results):
        parts.append("This run is older than the check of what a result owes to sites. Rerun it.")
    if isinstance(results, NestedResults):
        parts += _harmonising(results)
    return Section("Sites", parts)


def methods(results: Results) -> list[str]:
    found, written = _found(results), []
    if _is_harmonised(results):
        about = results.summary.harmonising if isinstance(results, NestedResults) else None
        batch = series(["site", *(_DETAILS[name] for name in about.details)]) if about else "site"
        kept = series(about.covariates) if about else ""
        written.append(
            f"Continuous measures were harmonised by {batch} with ComBat (Johnson, Li and "
            f"Rabinovic, 2007){f', keeping the effects of {kept}' if kept else ''}. It was fitted "
            "on the training subjects of each fold, without the outcome, and gave no parameters to "
            "a site with fewer than five of them."
        )
    if found:
        written.append(
            f"The {_score_name(results)} was also computed within the {found.n_sites} sites, and "
            "for site alone in five folds. A result was attributed to site if site alone beat "
            f"chance and at least {results.methods.site_loss_percent:g}% of the model's lead over "
            "chance was lost within sites."
        )
        if isinstance(results, NestedResults) and results.settings.site:
            written.append(
                "The procedure was repeated with whole sites left out, in up to five folds; those "
                "intervals also resampled sites."
            )
    return written
