"""Thickness and area, and FreeSurfer's tables in `--join`."""

import shutil

import numpy as np
import pandas as pd
import pytest

import cohortlens as cl
from cohortlens import vocabulary
from cohortlens.cohort.freesurfer.collect import merge_named, scans_at
from cohortlens.report.figures import brain
from cohortlens.selection.base_model import base_features

ALL = ("volume", "thickness", "area")
PEOPLE = pd.DataFrame({"id": [*"abcd"], "dx": ["CN", "AD"] * 2, "score": [1.0, 2, 3, 4]})
# Heads of 1 and 1.728 litres: to the power of 2/3, they are 10,000 and 14,400 mm2.
TABLES = {
    "aseg": "Measure:volume,Left-Hippocampus,eTIV | a,3000,1e6 | b,3456,1728000 | c,3000,1e6",
    "thickness": "lh.aparc.thickness,lh_cuneus_thickness,lh_MeanThickness_thickness | "
    "a,2.1,2.5 | b,1.8,2.4 | c,2.0,2.3",
    "area": "lh.aparc.area,lh_cuneus_area | a,1500 | b,1440 | c,1000",
}


def load(data=PEOPLE, **options):
    return cl.load_cohort(data, id="id", label="dx", **options)


@pytest.fixture
def sheets(write):
    return {name: write(f"fs/{name}.csv", text) for name, text in TABLES.items()}


@pytest.fixture
def folder(sheets):
    return sheets["aseg"].parent


@pytest.mark.parametrize("version", ["v5.3", "v6", "v7"])
def test_real_subject_folders_give_thickness_and_area(public, version):
    found = merge_named(scans_at([public / "freesurfer" / version], measures=ALL))
    assert found.measured.shape[1] == 103 + 2 * 68
    for place, name in found.about["name"].items():
        for side in ("lh", "rh"):
            path = public / "freesurfer" / version / name / f"stats/{side}.aparc.stats"
            rows = pd.read_csv(path, comment="#", sep=r"\s+", header=None, index_col=0)
            for measure, column in (("area", 2), ("volume", 3), ("thickness", 4)):
                ours = found.measured.loc[place, f"{side}_" + rows.index + f"_{measure}"]
                np.testing.assert_allclose(ours, rows[column])


def test_thickness_needs_only_the_cortical_files(public, tmp_path):
    shutil.copytree(
        public / "freesurfer/v7", tmp_path / "s", ignore=shutil.ignore_patterns("aseg*")
    )
    found = merge_named(scans_at([tmp_path / "s"], measures=["thickness"]))
    assert found.measured.count(axis=1).tolist() == [68]


@pytest.mark.parametrize("route", ["volumes", "join"])
def test_abides_thickness_is_read_as_it_stands_whatever_the_head_size(public, route):
    paths = sorted((public / "abide").glob("*thickness.tsv"))
    cohort = cl.load_cohort(
        public / "abide/Phenotypic_V1_0b_preprocessed1.csv",
        id="SUB_ID",
        label="DX_GROUP",
        features="thickness",
        **{"volumes": paths, "measures": "thickness"} if route == "volumes" else {"join": paths},
    )
    table = pd.concat([pd.read_csv(path, sep="\t", index_col=0) for path in paths], axis=1)
    table.index = table.index.str.slice(-5)
    ours = cohort.features.set_axis(cohort.subjects).dropna(how="all")
    assert ours.shape == (1035, 68)
    assert len(cohort.subjects) == (1035 if route == "volumes" else 1112)
    np.testing.assert_allclose(ours, table.loc[ours.index, ours.columns].replace(0, np.nan))


def test_each_measure_has_its_own_treatment_of_head_size(folder):
    cohort = load(volumes=folder, measures=ALL)
    expected = {
        "Left-Hippocampus": 0.002,
        "eTIV": 1728000,
        "lh_cuneus_thickness": 1.8,
        "lh_cuneus_area": 0.1,
    }
    assert cohort.features.iloc[1].to_dict() == pytest.approx(expected | {"score": 2})
    assert cohort.brain_measures == tuple(expected)
    assert cohort.volumes == ("Left-Hippocampus", "eTIV")
    assert cohort.changes.set_index("column")["cells"]["cortical areas"] == 3


@pytest.mark.parametrize(
    ("options", "features"),
    [
        ({}, ["Left-Hippocampus", "eTIV", "score"]),
        ({"measures": "area"}, ["lh_cuneus_area", "score"]),
        ({"measures": "Areas, thickness"}, ["lh_cuneus_thickness", "lh_cuneus_area", "score"]),
        ({"measures": ALL, "drop": "volumes,area"}, ["lh_cuneus_thickness", "score"]),
        (
            {"measures": "thickness", "features": "score,thickness"},
            ["score", "lh_cuneus_thickness"],
        ),
    ],
)
def test_options_choose_the_measures(folder, options, features):
    assert list(load(volumes=folder, **options).features) == features


def test_no_one_is_lost_to_scans_that_are_not_used(folder):
    assert len(load(volumes=folder, measures="thickness").subjects) == 3
    assert len(load(volumes=folder, measures="thickness", drop="thickness").subjects) == 4


def test_a_column_called_area_is_that_column(folder):
    table = PEOPLE.rename(columns={"score": "Area"})
    assert list(load(table, volumes=folder, measures="area", drop="area").features) == [
        "lh_cuneus_area"
    ]


def test_a_measure_that_features_leaves_out_is_pointed_out(folder):
    cohort = load(volumes=folder, measures="volume,thickness", features="volumes")
    assert "names none" in " ".join(cohort.flow.cautions)


def test_the_base_model_takes_the_words_and_by_default_no_brain_measure(folder):
    cohort = load(PEOPLE.assign(age=[61.5, 70, 66, 72]), volumes=folder, measures=ALL)
    assert base_features(cohort, ()) == ("age",)
    assert base_features(cohort, ("volumes",)) == ("Left-Hippocampus", "eTIV")
    assert base_features(cohort, ("thickness", "age")) == ("lh_cuneus_thickness", "age")


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["aseg"], {"measures": "volume,thickness"}, "asks for thickness"),
        (["thickness"], {"measures": "volume,thickness"}, "asks for volume"),
        ([], {"measures": "area"}, "asks for area"),
        (["area"], {"measures": "area"}, "areas come without eTIV"),
        (["aseg", "thickness"], {}, "holds thickness, but"),
        (["aseg"], {"features": "thickness"}, "needs thickness in"),
        (["aseg"], {"features": "lh_cuneus_area"}, "needs area in"),
        (["thickness"], {"measures": "thickness", "drop": "volumes"}, "needs volume in"),
        (["aseg"], {"measures": "curvature"}, "volume, thickness and area"),
    ],
)
def test_measures_that_are_absent_or_not_asked_for_stop_the_run(sheets, names, options, message):
    with pytest.raises(cl.CohortError, match=message):
        load(volumes=[sheets[name] for name in names], **options)


def test_an_impossible_thickness_is_a_failed_scan(write):
    sheet = write("t.csv", "lh.aparc.thickness,lh_cuneus_thickness | a,2 | b,2.1 | c,21 | d,0")
    cohort = load(volumes=sheet, measures="thickness")
    assert cohort.flow.reasons == dict.fromkeys("cd", "Scan failed or has impossible measures")


def test_enigmas_cortical_tables_are_read_in_both_spellings(write):
    write("e/Thick.csv", "SubjID,L_entorhil_thickavg,LThickness,ICV | a,3.1,2,1e6 | b,2.9,2,1e6")
    path = write(
        "e/Surf.csv", "RSurfArea,SubjID,R_entorhinal_surfavg,ICV | 9,a,400,1e6 | 9,b,300,1e6"
    )
    cohort = load(volumes=path.parent, measures="thickness,area", drop="score")
    assert cohort.features.iloc[0].to_dict() == pytest.approx(
        {"lh_entorhinal_thickness": 3.1, "rh_entorhinal_area": 0.04}
    )


def test_oasis3s_table_gives_its_thickness(write):
    write("o/d1.csv", "OASISID,days_to_visit,NORMCOG,DEMENTED | OAS30001,0,1,0 | OAS30002,0,0,1")
    path = write(
        "o/fs.csv",
        "Subject,MR_session,IntraCranialVol,lh_cuneus_thickness | "
        "OAS30001,OAS30001_MR_d0010,1e6,2.1 | OAS30002,OAS30002_MR_d0020,1e6,1.9",
    )
    cohort = cl.load_cohort(path.parent, "markers", measures="thickness")
    assert cohort.features["lh_cuneus_thickness"].tolist() == [2.1, 1.9]


def test_the_ucsf_table_gives_thickness_and_area(simulated):
    cohort = cl.load_cohort(simulated / "adni", measures="thickness,area")
    table = pd.read_csv(next((simulated / "adni").glob("UCSFFSX7_2*")), low_memory=False)
    table = table[table["VISCODE2"].isin(["sc", "scmri", "bl"]) & (table["OVERALLQC"] != "Fail")]
    table = table.set_axis("ADNI-" + table["RID"].astype(str)).loc[cohort.subjects]
    assert len(cohort.brain_measures) == 136
    np.testing.assert_allclose(cohort.features["rh_entorhinal_thickness"], table["ST83TA"])
    np.testing.assert_allclose(
        cohort.features["rh_insula_area"], table["ST130SA"] / np.cbrt(table["ST10CV"]) ** 2
    )


def test_joined_tables_are_corrected_and_lose_no_row(sheets):
    cohort = load(join=list(sheets.values()), keep="lh_MeanThickness_thickness")
    np.testing.assert_allclose(cohort.features["lh_cuneus_area"], [0.15, 0.1, 0.1, np.nan])
    np.testing.assert_allclose(
        cohort.features["lh_MeanThickness_thickness"], [2.5, 2.4, 2.3, np.nan]
    )
    assert len(cohort.brain_measures) == 4


def test_a_joined_table_adds_to_the_volumes(sheets):
    cohort = load(volumes=sheets["aseg"], join=sheets["thickness"])
    assert cohort.brain_measures == ("Left-Hippocampus", "eTIV", "lh_cuneus_thickness")


def test_joined_areas_without_head_size_are_unchanged_with_a_caution(sheets):
    cohort = load(join=sheets["area"])
    np.testing.assert_allclose(cohort.features["lh_cuneus_area"], [1500, 1440, 1000, np.nan])
    assert "not corrected for head size" in " ".join(cohort.flow.cautions)
    assert cohort.brain_measures == ()


def test_other_atlases_and_measures_are_joined_unchanged(write):
    paths = [
        write("d.csv", "lh.aparc.a2009s.area,lh_G_cuneus_area,eTIV | a,9,1e6 | b,8,1e6 | c,7,1e6"),
        write("mean.csv", "Measure:mean,Left-Hippocampus | c,71.5 | b,72.5 | a,70.5"),
    ]
    assert load(join=paths).features.iloc[0].to_dict() == {
        "score": 1,
        "lh_G_cuneus_area": 9,
        "mean.Left-Hippocampus": 70.5,
    }


@pytest.mark.parametrize(
    ("name", "title", "direction", "value", "text"),
    [
        ("lh_cuneus_thickness", "Left cuneus thickness", -1, 2.5, "2.50 mm"),
        ("rh_insula_area", "Right insula area", 0, 0.15, "15% of eTIV^(2/3)"),
        ("Left-Accumbens-area", "Left accumbens", -1, 0.0004, "0.04% of eTIV"),
    ],
)
def test_names_directions_and_units(name, title, direction, value, text):
    assert vocabulary.title(name) == title
    assert vocabulary.expected_direction(name) == direction
    assert vocabulary.value_text(name, value) == text


def test_the_brain_has_a_panel_per_measure_on_one_scale():
    values = pd.Series({"lh_cuneus_thickness": 1.0, "lh_cuneus_area": 0.5, "age": 9})
    panels = brain.regional_shap(values, "risk").axes[:2]
    assert [axes.get_title() for axes in panels] == ["Cortical thickness", "Surface area"]
    darkest = [axes.collections[0].get_facecolors().sum(axis=1).min() for axes in panels]
    assert darkest[0] < darkest[1]


def test_external_data_and_new_subjects_are_read_by_the_models_measures(simulated, tmp_path):
    features = ["MMSE", "lh_entorhinal_thickness", "rh_fusiform_area"]
    run = cl.run_selection(
        simulated / "adni",
        measures="thickness,area",
        features=features,
        external=simulated / "aibl",
        model="logistic",
        method="knn",
        quick=True,
        n_jobs=1,
    )
    aibl = cl.load_cohort(simulated / "aibl", measures="thickness,area", features=features)
    assert run.results.external.cohort.n_subjects == len(aibl.subjects)
    measured = cl.predict(run, simulated / "aibl", n_jobs=1).tables["measurements"]
    np.testing.assert_allclose(
        measured.set_index("subject").loc[aibl.subjects, features], aibl.features
    )


@pytest.mark.parametrize(("value", "text"), [(1981.0, "1981"), (19810.0, "19,810")])
def test_a_value_that_may_be_a_year_is_not_grouped(value, text):
    assert vocabulary.value_text("born", value) == text
