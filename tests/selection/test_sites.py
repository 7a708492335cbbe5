from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from made_up_sites import at_sites, site_findings

import cohortlens as cl
from cohortlens.learners.site_check import check_sites
from cohortlens.report.document import Grid, Plot
from cohortlens.report.pages import document_of
from cohortlens.seeds import Seed
from cohortlens.selection.evaluation import SELECTED, Criterion, score_models
from cohortlens.selection.new_sites import SitesLeftOut
from cohortlens.selection.record import dataset_of
from cohortlens.stats.gains import Gains
from cohortlens.stats.performance import Predictions

BY_SITE = at_sites((60, 60, 50, 50, 12, 3), ill_shares=(0.8, 0.2, 0.8, 0.2, 0.15, 0.5))
CHEAP = {"id": "id", "method": "knn", "quick": True, "n_jobs": 1}
ALARM = "The result owes much to site."


@pytest.fixture(scope="module")
def run():
    return cl.run_selection(BY_SITE, label="ill", model="logistic", remove="never", **CHEAP)


def parts_about_sites(run):
    sections = document_of(run.results).sections
    return next(section.parts for section in sections if section.title == "Sites")


def rows_and_risks(table, risks):
    data = dataset_of(cl.load_cohort(table, label="ill", id="id"))[0]
    outputs = np.column_stack([1 - risks, risks])
    return data, Predictions(outputs, outputs)


def test_a_label_that_follows_the_site_is_caught_without_any_option(run):
    low, high = run.summary["within_site_auc_interval"]
    assert run.summary["auc"] > 0.7
    assert low < 0.5 < high
    assert "Much of that AUC is owed to site" in run.findings[0]
    assert run.findings[1].startswith(ALARM)
    assert run.findings[-1].endswith("may mark the site rather than the outcome.")


def test_the_outcome_by_site_is_the_tables_own(run):
    shares = run.tables["sites"].query("`class` == 'yes'").set_index("site")["observed"]
    assert shares.to_dict() == pytest.approx(
        BY_SITE["ill"].eq("yes").groupby(BY_SITE["site"]).mean().to_dict()
    )


def test_the_report_describes_no_site_with_a_small_group(run):
    sizes = pd.crosstab(BY_SITE["site"], BY_SITE["ill"])
    large = set(sizes.index[sizes.min(axis=1) >= 5])
    parts = parts_about_sites(run)
    shown = set([part for part in parts if isinstance(part, Grid)][-1].cells["Site"])
    (axes,) = next(part for part in parts if isinstance(part, Plot)).draw().axes
    assert shown < large  # one more goes, or the totals would give the small groups back
    assert {label.get_text() for label in axes.get_yticklabels()} == shown


@pytest.mark.parametrize(
    ("score", "options", "heading"),
    [
        ("r2", {"label": "months", "outcome": "number", "drop": "ill"}, "Mean months"),
        ("concordance", {"label": "ill", "duration": "months", "event": "yes"}, "Risk of ill by"),
    ],
)
def test_other_outcomes_have_their_counterpart(score, options, heading):
    noise = np.random.default_rng(7).uniform(1, 30, len(BY_SITE))
    table = BY_SITE.assign(months=noise + 15 * BY_SITE["site"].isin(["clinic 1", "clinic 3"]))
    model = {"r2": "ridge", "concordance": "cox"}[score]
    valued = cl.run_valuation(table, model=model, **options, **CHEAP)
    assert valued.summary[f"within_site_{score}"] < valued.summary[score] - 0.1
    assert valued.findings[1].startswith(ALARM)
    assert parts_about_sites(valued)[-1].cells.columns[-1].startswith(heading)


def test_a_downloads_own_sites_are_checked(simulated):
    valued = cl.run_valuation(simulated / "adni", model="logistic", **CHEAP | {"id": None})
    assert valued.summary["within_site_auc"] == pytest.approx(valued.summary["auc"], abs=0.1)
    assert not valued.summary["sites"]["owes_much"]


def test_unrelated_sites_rarely_raise_the_alarm():
    assert sum(site_findings("class", 0, 1, seed)["owes_much"] for seed in range(20)) <= 1


def test_sites_with_other_patients_are_no_alarm_if_the_model_finds_the_patients():
    noise = np.random.default_rng(7).random(len(BY_SITE))
    data, risks = rows_and_risks(BY_SITE, 0.3 * BY_SITE["ill"].eq("yes") + 0.7 * noise)
    found = check_sites(data, risks, BY_SITE["site"], Seed(0))[0]["sites"]
    assert found["outcome_differs"]
    assert not found["owes_much"]


def test_sites_of_one_class_each_cannot_be_told_from_the_outcome():
    table = at_sites(ill_shares=(1, 0, 1, 0))
    valued = cl.run_valuation(table, label="ill", model="logistic", **CHEAP)
    assert valued.summary["within_site_auc"] is None
    assert "cannot tell the outcome from the site" in valued.findings[1]


def test_subjects_without_a_site_are_counted_and_left_out():
    data, risks = rows_and_risks(BY_SITE, np.linspace(0, 1, len(BY_SITE)))
    summary, tables = check_sites(data, risks, BY_SITE["site"].mask(BY_SITE.index < 60), Seed(0))
    assert summary["sites"]["without_site"] == 60
    assert "clinic 0" not in set(tables["sites"]["site"])


def test_a_site_that_is_the_label_is_not_checked():
    valued = cl.run_valuation(at_sites(), label="site", model="logistic", **CHEAP)
    assert "sites" not in valued.summary


def test_intervals_at_sites_left_out_show_that_sites_differ():
    table = at_sites((40,) * 8)
    works = table["site"] < "clinic 4"
    data, risks = rows_and_risks(table, np.where(works, 0.1 + 0.8 * table["ill"].eq("yes"), 0.5))
    gains, criterion = Gains(data.scored, None, Seed(0)), Criterion(data.outcome, None)

    def width(tables):
        return tables["performance"].eval("high - low")[0]

    by_site = width(SitesLeftOut.of(data).scores({SELECTED: risks}, gains, criterion))
    assert by_site > 3 * width(score_models({SELECTED: risks}, gains, criterion, "new_sites"))


def test_harmonising_an_outcome_that_differs_by_site_is_said_to_remove_signal(run):
    settings = run.results.settings.model_copy(update={"harmonise": True})
    cautions = document_of(replace(run.results, settings=settings)).cautions
    assert "harmonising also removes real signal" in cautions[1]


def test_abide_with_labels_by_site_has_no_auc_within_sites(abide):
    table, _ = abide
    rng = np.random.default_rng(0)
    shares = dict(zip(sorted(set(table["site"])), rng.permutation([0.2, 0.8] * 10), strict=True))
    table = table.assign(ill=rng.random(len(table)) < table["site"].map(shares))
    valued = cl.run_valuation(table, label="ill", **CHEAP | {"id": None})
    assert valued.summary["auc"] > 0.65
    assert valued.summary["within_site_auc"] == pytest.approx(0.5, abs=0.06)
    assert valued.findings[1].startswith(ALARM)


def test_a_subjects_own_label_does_not_make_a_small_site_predictive():
    table = at_sites((6,) * 40)
    data, risks = rows_and_risks(table, np.linspace(0, 1, len(table)))
    found = check_sites(data, risks, table["site"], Seed(0))[0]["sites"]
    assert found["alone"].estimate < 0.6
