import shutil

import numpy as np
import pandas as pd
import pytest

import cohortlens as cl
from cohortlens.cohort.freesurfer.collect import merge_named, scans_at
from cohortlens.vocabulary.regions import CORTEX, VOLUMES

ASEG = "Measure:volume,Left-Hippocampus,EstimatedTotalIntraCranialVol"
PEOPLE = pd.DataFrame(
    {"id": ["01", "02", "03", "04"], "dx": ["CN", "AD", "CN", "AD"], "score": [1.0, 2, 3, 4]}
)


def scans(*paths):
    found = merge_named(scans_at(list(paths)))
    return found.measured.set_axis(found.about["name"]), found


def plain_parse(folder):
    """Read the files line by line, with fixed column positions."""
    values = {}
    for line in (folder / "stats/aseg.stats").read_text().splitlines():
        if line.startswith("# Measure"):
            values[line.split(", ")[1].replace("CorticalWhite", "CerebralWhite")] = float(
                line.split(", ")[-2]
            )
        elif not line.startswith("#"):
            values[
                line.split()[4]
                .replace("Thalamus-Proper", "Thalamus")
                .replace("Thalamus", "Thalamus-Proper")
            ] = float(line.split()[3])
    for side in ("lh", "rh"):
        rows = [
            line.split()
            for line in (folder / f"stats/{side}.aparc.stats").read_text().splitlines()
            if line[0] != "#"
        ]
        values |= {f"{side}_{row[0]}_volume": float(row[3]) for row in rows}
    return values


@pytest.mark.parametrize(("version", "count"), [("v5.3", 2), ("v6", 2), ("v7", 1)])
def test_real_subject_folders_give_the_103_volumes(public, version, count):
    volumes, found = scans(public / "freesurfer" / version)
    assert volumes.shape == (count, 103)
    assert set(found.about["version"]) == {version[1]}
    for name, row in volumes.iterrows():
        expected = plain_parse(public / "freesurfer" / version / name)
        assert row.to_dict() == {volume: expected[volume] for volume in VOLUMES}


def test_real_tables_read_as_pandas_reads_them(public):
    volumes, _ = scans(public / "freesurfer/v6_tables")
    for name in ("aseg", "aparc"):
        table = pd.read_csv(
            public / f"freesurfer/v6_tables/{name}.volume.table", sep=r"\s+", index_col=0
        )
        shared = table.columns.intersection(VOLUMES)
        assert len(shared) >= 32
        assert (
            volumes.loc[table.index, shared].to_numpy().tolist()
            == table[shared].to_numpy().tolist()
        )


def test_abide_joins_to_its_tables_and_loses_its_leaks(public):
    cohort = cl.load_cohort(
        public / "abide/Phenotypic_V1_0b_preprocessed1.csv",
        id="SUB_ID",
        label="DX_GROUP",
        volumes=public / "abide",
    )
    aseg = pd.read_csv(public / "abide/aseg_table.tsv", sep="\t", index_col=0)
    possible = aseg["IntraCranialVol"].between(8e5, 2.6e6) & aseg.filter(like="Hippocampus").apply(
        lambda side: side.between(500, 8000)
    ).all(axis=1)
    assert len(cohort.subjects) == possible.sum()
    assert len(cohort.volumes) == 103
    first = cohort.features[cohort.subjects == "51456"].iloc[0]
    assert first["Left-Hippocampus"] == 4239 / aseg.loc["Caltech_0051456", "IntraCranialVol"]
    assert not [
        name
        for name in cohort.features
        if name.startswith(("DSM", "ADI_", "ADOS", "Unnamed", "FILE"))
    ]


def stats(folder, name, hemisphere=None, rows=(), measures=()):
    header = "StructName NumVert GrayVol" if hemisphere else "Index Volume_mm3 StructName"
    lines = [f"# Measure {key}, {key}, Some words, {value}, mm^3" for key, value in measures] + [
        f"# ColHeaders {header}"
    ]
    lines += [
        f"{structure} 1 {value}" if hemisphere else f"1 {value} {structure}"
        for structure, value in rows
    ]
    (folder / "stats").mkdir(parents=True, exist_ok=True)
    (folder / "stats" / name).write_text("\n".join(lines) + "\n")


def subject(folder, atlas="aparc", hippocampus=3000):
    stats(
        folder,
        "aseg.stats",
        rows=[("Left-Hippocampus", hippocampus)],
        measures=[("sTIV", 0), ("eTIV", 1.5e6), ("BrainSegVol-to-eTIV", 0.7)],
    )
    for side in ("lh", "rh"):
        stats(folder, f"{side}.{atlas}.stats", side, [("entorhinal", 1500)])
        stats(folder, f"{side}.aparc.pial.stats", side, [("entorhinal", 9)])


def test_failed_runs_are_excluded_and_counted(tmp_path):
    for name in ("sub-01", "sub-02", "sub-03"):
        subject(tmp_path / name)
    (tmp_path / "sub-03/stats/rh.aparc.stats").write_text("# cut short")
    (tmp_path / "sub-04/mri").mkdir(parents=True)
    cohort = cl.load_cohort(PEOPLE, id="id", label="dx", volumes=tmp_path)
    assert cohort.flow.reasons == dict.fromkeys(
        ("03", "04"), "Scan failed or has impossible volumes"
    )
    assert cohort.features.loc[
        0, ["lh_entorhinal_volume", "Left-Hippocampus", "eTIV"]
    ].tolist() == [0.001, 0.002, 1.5e6]


def test_fastsurfer_gives_dkt_and_is_not_mixed_with_desikan(tmp_path):
    subject(tmp_path / "a", "aparc.DKTatlas.mapped")
    stats(
        tmp_path / "b",
        "aseg+DKT.VINN.stats",
        rows=[("Left-Hippocampus", 1), ("ctx-lh-entorhinal", 1600), ("ctx-rh-entorhinal", 1)],
        measures=[("eTIV", 1e6)],
    )
    volumes, found = scans(tmp_path)
    assert found.atlas == "DKT"
    assert volumes["lh_entorhinal_volume"].tolist() == [1500, 1600]
    subject(tmp_path / "c")
    with pytest.raises(cl.CohortError, match="mix atlases"):
        scans(tmp_path)


def test_longitudinal_folders_and_their_templates_are_skipped(tmp_path):
    for name, size in (("t1", 3000), ("t1.long.base", 3100), ("base", 3200)):
        subject(tmp_path / name, hippocampus=size)
    assert scans(tmp_path)[0]["Left-Hippocampus"].to_dict() == {"t1": 3000}


def test_synthseg_names_are_mapped_and_its_csf_left_out(write):
    volumes, found = scans(
        write(
            "v.csv",
            "subject,total intracranial,left hippocampus,left ventral DC,left cerebral "
            "cortex,brain-stem,csf,ctx-rh-bankssts | "
            "sub-01_T1w.nii.gz,1500000,3000,4000,200000,20000,300000,2000",
        )
    )
    expected = {
        "eTIV": 1.5e6,
        "Left-Hippocampus": 3000,
        "Left-VentralDC": 4000,
        "lhCortexVol": 2e5,
        "Brain-Stem": 2e4,
        "rh_bankssts_volume": 2000,
    }
    assert volumes.loc["sub-01_T1w"].to_dict() == expected
    assert found.tool == "SynthSeg"


def test_a_thalamus_split_over_two_columns_is_one_volume(write):
    volumes, _ = scans(
        write(
            "a.tsv",
            f"{ASEG},Left-Thalamus-Proper,Left-Thalamus | a,3000,1e6,6000,0 | b,3000,1e6,0,6500".replace(
                ",", "\t"
            ),
        )
    )
    assert volumes["Left-Thalamus-Proper"].tolist() == [6000, 6500]


def test_transposed_tables_are_turned_back(write):
    volumes, _ = scans(
        write(
            "a.txt",
            "Measure:volume a b | Left-Hippocampus 3000 3100 | EstimatedTotalIntraCranialVol 1e6 "
            "2e6",
        )
    )
    assert volumes.loc["b"].to_dict() == {"eTIV": 2e6, "Left-Hippocampus": 3100}


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (["lh.aparc.area,lh_bankssts_area | 01,900"], "holds area"),
        (["lh.aparc.a2009s.volume,lh_G_cuneus_volume | 01,900"], "the atlas aparc.a2009s"),
        ([f"{ASEG} | 01,0.2,100"], "percentages of eTIV"),
        ([f"{ASEG} | 01,3.1,1500"], "too small to be in mm3"),
        ([f"{ASEG} | 0,3000,1e6 | 1,3000,1e6"], "only numbered"),
        (["lh.aparc.volume,lh_bankssts_volume | 01,2000"], "without eTIV"),
        (
            [
                "lh.aparc.volume,lh_cuneus_volume | 01,2000",
                "rh.aparc.DKTatlas.volume,rh_cuneus_volume | 01,2000",
            ],
            "mix atlases",
        ),
        ([f"{ASEG} | 01,3000,1e6", f"{ASEG} | 01,3300,1e6"], "stands twice"),
        ([f"{ASEG} | nobody,3000,1e6"], "None of the 1 scans matches"),
    ],
)
def test_other_measures_units_and_atlases_are_refused(tables, message, write):
    with pytest.raises(cl.CohortError, match=message):
        cl.load_cohort(
            PEOPLE,
            id="id",
            label="dx",
            volumes=[write(f"{n}.csv", text) for n, text in enumerate(tables)],
        )


@pytest.mark.parametrize(
    "form",
    [
        "sub-ADNI{site}S{rid}_ses-M000",
        "{site}_S_{rid}_bl",
        "ADNI_{site}_S_{rid}_MR_S1_I{image}",
        "{site}_S_{rid}_{date}",
        "{rid}",
    ],
)
def test_adni_scans_are_matched_by_any_usual_name(form, simulated, tmp_path):
    merged = shutil.copy(next((simulated / "adni").glob("ADNIMERGE*")), tmp_path)
    visits = pd.read_csv(merged).dropna(subset="IMAGEUID")
    visits = visits[(visits["M"] == 0) | ("{image}" in form or "{date}" in form)]
    names = [
        form.format(site=row.PTID[:3], rid=row.PTID[6:], image=int(row.IMAGEUID), date=row.EXAMDATE)
        for row in visits.itertuples()
    ]
    pd.DataFrame(
        {
            "Measure:volume": names,
            "Left-Hippocampus": 2000 + visits["RID"] / 10 + visits["M"],
            "IntraCranialVol": 1e6,
        }
    ).to_csv(tmp_path / "aseg.csv", index=False)
    cohort = cl.load_cohort(merged, volumes=tmp_path / "aseg.csv")
    rid = np.array([int(name.split("-")[1]) for name in cohort.subjects])
    assert len(rid) > 100
    np.testing.assert_allclose(cohort.features["Left-Hippocampus"] * 1e6, 2000 + rid / 10)


def test_the_vocabulary_has_the_papers_count():
    assert (len(VOLUMES), len(CORTEX)) == (103, 34)
