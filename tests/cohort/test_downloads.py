"""Downloads as they arrive, and what is said of the tables and scans that were not used."""

import pandas as pd
import pytest

import cohortlens as cl
from cohortlens.cohort.readings import Readings
from cohortlens.cohort.recognition import read_source
from cohortlens.settings import Definition
from cohortlens.tables.folders import tables_under

DXSUM = "PHASE,RID,VISCODE2,DIAGNOSIS | " + " | ".join(
    f"ADNI2,{rid},bl,2 | ADNI2,{rid},m12,{2 + rid % 2}" for rid in range(1, 5)
)
MMSE = "RID,VISCODE2,MMSCORE | 1,sc,24 | 2,sc,25 | 3,sc,26 | 4,sc,27"
QUOTED = '""RID"",""VISCODE2"",""MMSCORE"" | ""1"",""sc"",""24""'
PEOPLE = pd.DataFrame({"id": ["s1", "s2", "s3", "s4"], "dx": ["CN", "AD", "CN", "AD"]})


def scan(write, folder, head=1_500_000, hippocampus=3000):
    measure = f"# Measure EstimatedTotalIntraCranialVol, eTIV, Words, {head}, mm^3 | "
    rows = f"# ColHeaders Index Volume_mm3 StructName | 1 {hippocampus} Left-Hippocampus"
    return write(f"{folder}/stats/aseg.stats", (measure if head else "") + rows)


def test_tables_and_scans_are_found_at_any_depth(write, tmp_path):
    deep = "a/b/c/d/e/f/g/h"
    write(f"{deep}/mri/cdr.csv", "OASISID,days_to_visit,CDRTOT | OAS30001,0,0.5")
    write(f"{deep}/stats/demographics.csv", "OASISID,GENDER | OAS30001,2")
    scan(write, f"{deep}/x/OAS30001_MR_d0010")
    source = read_source(tmp_path, Definition(), Readings())
    assert source.columns.loc[0, ["diagnosis", "sex"]].tolist() == ["MCI", "female"]
    assert source.scans.about["name"].tolist() == ["OAS30001_MR_d0010"]


def test_links_are_followed_once_and_subject_folders_are_not_entered(write, tmp_path):
    table = write("download/a/DXSUM.csv", DXSUM)
    write("neighbour/other.csv", DXSUM)
    write("download/s1/scripts/log.txt", "a,b | 1,2")
    scan(write, "download/s1")
    (tmp_path / "download/a/loop").symlink_to(tmp_path / "download")
    (tmp_path / "download/a/up").symlink_to(tmp_path)
    (tmp_path / "download/again").symlink_to(table.parent)
    (tmp_path / "download/self").symlink_to(tmp_path / "download/self")
    assert list(tables_under(tmp_path / "download")[0]) == [table]


def test_every_table_that_was_passed_over_is_named(write, tmp_path):
    write("DXSUM.csv", DXSUM)
    write("MMSE.csv", MMSE)
    write("VITALS.csv", QUOTED)
    write("CDR.csv", "RID,VISCODE2,CDGLOBAL")
    write("MEDHIST.csv", "RID,VISCODE2,MH4CARD | 1,sc,0")
    write("qc_999_S_0001.csv", "a,b | 1,2")
    write("more.zip", "PK")
    write("search.csv", "Image ID,Subject ID,Study Date | 7,999_S_0001,soon")
    notes = "\n".join(cl.load_cohort(tmp_path).flow.notes)
    assert "VITALS.csv has doubled or stray quotes" in notes
    assert "A list of images was passed over" in notes
    assert "soon" not in notes
    assert "more.zip is packed" in notes
    assert "no rows: 'CDR.csv'" in notes
    assert "not needed: 'MEDHIST.csv', '<subject>.csv', 'search.csv'." in notes


@pytest.mark.parametrize("content", [QUOTED, "\0\1\2", "RID,RID,MMSCORE | 1,1,20"])
@pytest.mark.parametrize("features", [(), ("MMSCORE",)])
def test_an_unreadable_table_that_is_needed_stops_the_run(content, features, write, tmp_path):
    write("DXSUM.csv", DXSUM)
    write("All_Subjects_MMSE_01Jan2026.csv", content)
    with pytest.raises(cl.CohortError, match=r"needs 'MMS\w+', but All_Subjects_MMSE_01Jan2026"):
        cl.load_cohort(tmp_path, features=features)


def test_an_unreadable_table_of_the_other_paper_does_not(write, tmp_path):
    write("DXSUM.csv", DXSUM)
    write("MMSE.csv", MMSE)
    write("ECOGPT.csv", QUOTED)
    assert list(cl.load_cohort(tmp_path).features) == ["MMSE"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("MMSE.csv", MMSE, "ADNI tables.*Add DXSUM.*'MMSE.csv'"),
        ("DXSUM.csv", QUOTED, "ADNI tables.*DXSUM.csv has doubled"),
        ("mmse.csv", "RID,SITEID,VISCODE,MMSCORE | 1,1,bl,20", "AIBL tables.*Add pdxconv"),
        ("demo.csv", "OASISID,GENDER | OAS30001,1", "OASIS-3 tables.*Add OASIS3_UDSd1"),
        ("mri.csv", "NACCID,MRIYR | NACC01,2010", "NACC tables.*Add investigator"),
        ("DXSUM.csv", "PHASE,RID,VISCODE2,DIAGNOSIS", "no rows: 'DXSUM.csv'"),
    ],
)
def test_an_absent_table_of_diagnoses_is_named(name, text, message, write, tmp_path):
    write(name, text)
    with pytest.raises(cl.CohortError, match=message):
        cl.load_cohort(tmp_path)


def test_impaired_but_not_mci_is_a_reversion_in_oasis3_as_in_nacc(write):
    courses = {1: [3, 2, 3], 2: [3, 3, 3], 3: [3, 3, 4]}
    visits = [(one, year, code) for one in courses for year, code in enumerate(courses[one])]
    oasis = "OASISID,days_to_visit,age at visit,NORMCOG,IMPNOMCI,MCIAMEM,DEMENTED | " + " | ".join(
        f"OAS3000{one},{365 * year},{70 + one},0,{int(code == 2)},{int(code == 3)},{int(code == 4)}"
        for one, year, code in visits
    )
    nacc = "NACCID,VISITYR,VISITMO,NACCAGE,NACCUDSD | " + " | ".join(
        f"NACC0{one},{2010 + year},1,{70 + one},{code}" for one, year, code in visits
    )
    assert cl.load_cohort(write("o.csv", oasis)).flow.reasons == {"OAS30001": "Diagnosis reverted"}
    assert cl.load_cohort(write("n.csv", nacc)).flow.reasons == {"NACC01": "Diagnosis reverted"}


@pytest.fixture
def two_ecog_forms(write, tmp_path):
    write("DXSUM.csv", DXSUM)
    write("MMSE.csv", MMSE + "".join(f" | {rid},m12,20" for rid in range(1, 5)))
    for who, total in (("PT", "EcogPtTotal"), ("SP", "EcogSPTotal")):
        write(f"ECOG{who}.csv", f"RID,VISCODE2,{total} | 1,bl,1.5 | 2,bl,1.25")
        items = ",".join(f"ECOG{who}{number}" for number in range(1, 13))
        write(
            f"ECOG12{who}.csv",
            f"RID,VISCODE,VISCODE2,{items} | 1,4_m12,m12,{'4,' * 5}{'2,' * 5}9,9 | "
            f"2,4_bl,bl,{'4,' * 11}4 | 3,4_bl,bl,{'9,' * 7}{'1,' * 4}1 | "
            f"4,4_bl,bl,{'2- Questionable or occasionally worse,' * 11}2",
        )
    return tmp_path


def test_adni4_visits_are_kept_and_the_mix_of_ecog_forms_is_said(two_ecog_forms):
    cohort = cl.load_cohort(two_ecog_forms, "markers", covariates="ecog_form")
    assert cohort.features["EcogPtTotal"].tolist() == [1.5, 3, 1.25, 2]
    assert cohort.features["EcogSPTotal"].tolist() == [1.5, 3, 1.25, 2]
    assert cohort.context["ecog_form"].tolist() == ["39 items", "12 items"] * 2
    assert "12-item ECog at 2 visits and from the 39-item form at 2" in cohort.flow.cautions[0]


def test_a_study_without_ecog_hears_nothing_of_its_forms(two_ecog_forms):
    assert not [text for text in cl.load_cohort(two_ecog_forms).flow.cautions if "ECog" in text]


def test_a_joined_table_may_use_adnis_own_visit_codes(write):
    extra = write("extra.csv", "RID,VISCODE,score | 1,v03,5 | 2,4_sc,6 | 3,4_bl,7 | 4,v01,8")
    cohort = cl.load_cohort(write("adni/DXSUM.csv", DXSUM), join=[extra], features=["score"])
    assert cohort.features["score"].tolist() == [5, 6, 7, 8]


@pytest.mark.parametrize("whole_folder", [False, True])
def test_enigma_tables_are_read(whole_folder, write):
    table = write(
        "enigma/LandRvolumes.csv",
        "SubjID,LLatVent,Rthal,Lhippo,Rhippo,Raccumb,ICV | "
        + " | ".join(f"{name},9000,7000,3000,4000,500,1000000" for name in PEOPLE["id"]),
    )
    write("enigma/CorticalMeasuresENIGMA_ThickAvg.csv", "SubjID,L_cuneus_thickavg,ICV | s1,2,1e6")
    write("enigma/s1_check.csv", "a,b | 1,2")
    volumes = table.parent if whole_folder else table
    cohort = cl.load_cohort(PEOPLE, id="id", label="dx", volumes=volumes)
    assert cohort.features.iloc[0].to_dict() == {
        "Left-Lateral-Ventricle": 0.009,
        "Left-Hippocampus": 0.003,
        "Right-Thalamus-Proper": 0.007,
        "Right-Hippocampus": 0.004,
        "Right-Accumbens-area": 0.0005,
        "eTIV": 1e6,
    }
    assert "s1" not in " ".join(cohort.flow.notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SubjID,L_cuneus_thickavg,ICV | s1,2.1,1500000", "holds thickness"),
        ("SubjID,hc_l,hc_r,ICV | s1,3000,3000,1500000", "none of the known.*'hc_l'"),
        ("SubjID,Lhippo,ICV | s1,30000,1500000", "All 1 .* a hippocampus outside"),
        ("SubjID,Lhippo,ICV | ,mm3,mm3 | s1,3000,1500000", "Line 2 .* units"),
        ("SubjID,Lhippo,ICV | s1,3000,500000", "All 1 .* an eTIV outside"),
    ],
)
def test_unusable_volumes_say_why(text, message, write):
    with pytest.raises(cl.CohortError, match=message):
        cl.load_cohort(PEOPLE, id="id", label="dx", volumes=write("v.csv", text))


def test_scans_without_etiv_say_how_to_get_it(write, tmp_path):
    for name in PEOPLE["id"]:
        scan(write, name, head=None if name == "s4" else 1_500_000)
    flow = cl.load_cohort(PEOPLE, id="id", label="dx", volumes=tmp_path).flow
    assert flow.reasons == {"s4": "Scan has no eTIV"}
    assert "--tal_reg" in flow.cautions[0]


def test_folders_that_are_all_broken_say_so(write, tmp_path):
    write("s1/stats/aseg.stats", "# cut short")
    with pytest.raises(cl.CohortError, match="1 with missing or broken files"):
        cl.load_cohort(PEOPLE, id="id", label="dx", volumes=tmp_path)
