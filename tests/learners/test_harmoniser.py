import numpy as np
import pytest
from made_up_sites import MEASURES, at_sites
from neuroCombat import neuroCombat
from numpy.testing import assert_allclose, assert_array_equal

from cohortlens.learners.harmoniser import BY_SCANNER, BY_SITE, UNADJUSTED, Harmoniser, Harmonising

TABLE = at_sites()


def fitted(table, measures=MEASURES, subjects=None):
    subjects = np.arange(len(table)) if subjects is None else subjects
    return Harmonising(tuple(measures), ("age", "sex")).fit(table, table, subjects)


def adjusted(harmoniser, table):
    return harmoniser(table, table)[list(harmoniser.layout.measures)]


def by_neurocombat(table, measures=MEASURES):
    known = table[["site", "sex", "age"]]
    return neuroCombat(table[measures].to_numpy().T, known, "site", ["sex"], ["age"])["data"].T


def test_values_match_neurocombat():
    assert_allclose(adjusted(fitted(TABLE), TABLE), by_neurocombat(TABLE), atol=1e-4)


def test_a_small_site_is_left_alone_and_changes_nothing_else():
    table = at_sites((60, 50, 40, 4))
    harmoniser = fitted(table)
    assert harmoniser.layout.batches == (("clinic 0",), ("clinic 1",), ("clinic 2",))
    assert_array_equal(adjusted(harmoniser, table)[150:], table[MEASURES][150:])
    assert_allclose(adjusted(harmoniser, table)[:150], by_neurocombat(table[:150]), atol=1e-4)


def test_a_site_is_small_by_its_people_and_not_its_visits():
    subjects = np.append(np.arange(150), 150 + np.arange(30) % 4)
    assert ("clinic 3",) not in fitted(TABLE, subjects=subjects).layout.batches


@pytest.mark.parametrize("site", ["elsewhere", None])
def test_a_new_or_missing_site_is_left_alone(site):
    rows = TABLE[:20].assign(site=site)
    assert_array_equal(adjusted(fitted(TABLE), rows), rows[MEASURES])
    assert set(fitted(TABLE).treatment(rows)) == {UNADJUSTED}


def test_rows_without_a_site_are_no_site_of_their_own():
    table = TABLE.assign(site=TABLE["site"].mask(TABLE["site"] == "clinic 3"))
    assert_array_equal(adjusted(fitted(table), table)[150:], table[MEASURES][150:])


def test_a_row_is_adjusted_alike_alone_and_in_other_spelling():
    row = TABLE[70:71].assign(site="Clinic 1", sex=TABLE["sex"].map({"M": "male", "F": "female"}))
    assert_allclose(adjusted(fitted(TABLE), row), adjusted(fitted(TABLE), TABLE)[70:71])


def test_a_site_that_lost_its_leading_zeros_is_still_known():
    padded = TABLE.assign(site=TABLE["site"].str.replace("clinic ", "00"))
    resaved = padded.assign(site=padded["site"].astype(float))
    assert_array_equal(adjusted(fitted(padded), resaved), adjusted(fitted(TABLE), TABLE))


def test_gaps_stay_gaps_and_four_values_give_no_parameter():
    table = TABLE.assign(
        m1=TABLE["m1"].mask(TABLE.index > 153), age=TABLE["age"].mask(TABLE.index < 9)
    )
    result = adjusted(fitted(table), table)
    assert_array_equal(result.isna(), table[MEASURES].isna())
    assert_allclose(result["m1"][150:154], table["m1"][150:154])
    assert result["m1"][:150].groupby(table["site"]).mean().std() < 0.2


def test_a_sex_of_four_people_is_not_stored():
    table = TABLE.assign(sex=TABLE["sex"].mask(TABLE.index < 4, "X"))
    assert [term.level for term in fitted(table).layout.terms] == [None, "M"]


def test_an_age_that_is_the_sites_own_gets_no_slope():
    table = TABLE.assign(age=TABLE.groupby("site")["age"].transform("mean"))
    assert not fitted(table).combat.slopes[0].any()


def test_one_measure_gets_equal_means_and_spreads():
    harmoniser = Harmonising(("m0",), ()).fit(TABLE, TABLE, np.arange(len(TABLE)))
    by_site = adjusted(harmoniser, TABLE)["m0"].groupby(TABLE["site"])
    assert_allclose(by_site.mean(), TABLE["m0"].mean())
    assert np.ptp(by_site.std()) < 0.01


def test_counts_and_values_that_many_share_are_no_measures():
    table = TABLE.assign(count=TABLE.index % 7.0, floor=TABLE["m0"].clip(TABLE["m0"].median()))
    assert fitted(table, ["count", "floor", "sex", "m1"]).layout.measures == ("m1",)


@pytest.mark.parametrize(
    ("detail", "old", "new", "unseen"),
    [("field_strength", "1.5 T", "3 T", "7 T"), ("freesurfer_version", "5", "7", "8")],
)
def test_a_change_of_scanner_or_software_is_a_batch_of_its_own(detail, old, new, unseen):
    changed = TABLE.index % 2 == 1
    table = TABLE.assign(**{detail: np.where(changed, new, old)})
    table.loc[changed, MEASURES] += 4
    harmoniser = fitted(table)

    def step(rows):
        return np.ptp(adjusted(harmoniser, rows).groupby(changed).mean(), axis=0).max()

    assert step(table) < 0.3
    assert step(elsewhere := table.assign(site="elsewhere")) < 0.3
    assert set(harmoniser.treatment(table)) == {BY_SITE}
    assert set(harmoniser.treatment(elsewhere)) == {BY_SCANNER}
    assert set(harmoniser.treatment(table.assign(**{detail: unseen}))) == {UNADJUSTED}
    assert set(harmoniser.treatment(table.drop(columns=detail))) == {UNADJUSTED}


def test_an_unstated_version_is_the_only_one_of_training():
    harmoniser = fitted(TABLE.assign(freesurfer_version="6"))
    assert set(harmoniser.treatment(TABLE)) == {BY_SITE}
    assert set(harmoniser.treatment(TABLE.assign(freesurfer_version="7"))) == {UNADJUSTED}


@pytest.mark.parametrize(
    "damage", [lambda part: part[1:], np.zeros_like, lambda part: part * np.nan]
)
def test_damaged_arrays_are_refused(damage):
    layout, parts = fitted(TABLE).pack()
    with pytest.raises(ValueError, match="not well formed"):
        Harmoniser.unpack(layout, parts | {"scale": damage(parts["scale"])})


def test_abide_matches_neurocombat(abide):
    table, measures = abide
    ours = adjusted(fitted(table, measures), table)
    assert_allclose(ours, by_neurocombat(table, measures), atol=1e-4)


def test_abide_loses_its_sites_and_keeps_its_ages(abide):
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.linear_model import Ridge
    from sklearn.metrics import roc_auc_score

    table, measures = abide
    train, test = table[table.index % 3 > 0], table[table.index % 3 == 0]
    harmoniser = fitted(train, measures)

    def site_auc(view):
        model = LinearDiscriminantAnalysis().fit(view(train), train["site"])
        return roc_auc_score(test["site"], model.predict_proba(view(test)), multi_class="ovr")

    def harmonised(rows):
        return adjusted(harmoniser, rows)

    ages = Ridge().fit(harmonised(train), train["age"])
    assert site_auc(lambda rows: rows[measures]) > 0.95
    assert site_auc(harmonised) <= site_auc(lambda rows: rows[["age", "sex"]])
    assert ages.score(harmonised(test), test["age"]) > 0.45
