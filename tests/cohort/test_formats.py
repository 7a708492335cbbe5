"""One small made-up file for each trap in the cohorts' formats."""

import numpy as np
import pytest

import cohortlens as cl
from cohortlens.cohort.imaging import attach_scans
from cohortlens.cohort.readings import Readings
from cohortlens.cohort.recognition import read_source
from cohortlens.settings import Definition

DXSUM = (
    "PHASE,RID,VISCODE,VISCODE2,EXAMDATE,DIAGNOSIS | ADNI2,4001,v03,bl,2011-05-20,2 | "
    "ADNI2,4001,v11,m12,2012-05-20,3"
)
MERGED = "RID,VISCODE,DX_bl,DX,AGE,Years_bl"


@pytest.fixture
def read(write, tmp_path):
    """Write the given tables into one folder, and return their visits."""

    def read(asked=(), **tables):
        for name, text in tables.items():
            write(f"download/{name}_3Aug2023.csv", text)
        source = read_source(tmp_path / "download", Definition(), Readings(list(asked)))
        scans = attach_scans(source, source.scans, ["volume"]) if source.scans else None
        rows = source.visits.join(source.columns.drop(columns="date", errors="ignore"))
        rows.attrs["flow"] = source.flow
        return rows if scans is None else rows.join(scans)

    return read


def same(column, expected):
    np.testing.assert_allclose(column.to_numpy(float), expected, atol=0.02)
    return True


def test_tables_are_recognised_by_columns_and_dictionaries_ignored(read):
    rows = read(
        All_Subjects_whatever=DXSUM.lower(), DXSUM_DICT="Phase,FLDNAME,TEXT | ADNI2,DIAGNOSIS,1=CN"
    )
    assert rows["diagnosis"].tolist() == ["MCI", "Dementia"]
    assert same(rows["months"], [0, 12.02])


def test_five_digit_rids_are_whole_and_id_is_not_the_subject(read):
    rows = read(
        DXSUM="PHASE,ID,RID,VISCODE2,DIAGNOSIS | ADNI4,7,10234,bl,1",
        MMSE="PTID,VISCODE2,MMSCORE | 941_S_10234,sc,29",
    )
    assert rows[["subject", "MMSE", "site"]].to_numpy().tolist() == [["ADNI-10234", 29, "941"]]


def test_the_entry_phase_follows_from_the_rid(read):
    rows = read(
        DXSUM="RID,VISCODE2,DIAGNOSIS | "
        + " | ".join(f"{rid},bl,1" for rid in (3, 2001, 5999, 6000, 10000))
    )
    assert rows["phase"].tolist() == ["ADNI1", "ADNIGO", "ADNI2", "ADNI3", "ADNI4"]


def test_a_phases_own_visit_codes_are_translated(read):
    assert same(
        read(DXSUM=DXSUM, FAQ="RID,VISCODE,FAQTOTAL | 4001,v11,9 | 4001,v03,2")["FAQ"], [2, 9]
    )


def test_months_sort_as_numbers_and_m0_is_baseline(read):
    rows = read(DXSUM="RID,VISCODE2,DIAGNOSIS | 1,m108,3 | 1,m12,2 | 1,m0,1 | 1,m06,1")
    assert same(rows["months"], [0, 6, 12, 108])


def test_unscheduled_visits_are_placed_by_date(read):
    rows = read(
        DXSUM=DXSUM + " | ADNI2,4001,uns1,uns1,2011-11-20,2 | ADNI2,4001,nv,nv,2013-05-20,3"
    )
    assert same(rows["months"], [0, 6.05, 12.02, 24.02])


def test_screen_failures_and_withdrawn_subjects_are_excluded(read):
    rows = read(
        DXSUM="RID,PTID,VISCODE2,DIAGNOSIS | 1,002_S_0001,bl,1 | 2,002_S_0002,sc,2 | "
        "3,002_S_0003,f,2 | 10001,381_S_10001,bl,2"
    )
    assert rows["subject"].tolist() == ["ADNI-1"]
    assert set(rows.attrs["flow"].reasons) == {"ADNI-2", "ADNI-3", "ADNI-10001"}


def test_each_column_takes_its_baseline_value_or_else_its_screening_value(read):
    rows = read(
        DXSUM=DXSUM, NEUROBAT="RID,VISCODE2,LIMMTOTAL,LDELTOTAL | 4001,sc,8,3 | 4001,bl,-4,5"
    )
    assert len(rows) == 2
    assert same(rows.loc[0, ["LIMMTOTAL", "LDELTOTAL"]], [8, 5])


def test_missing_codes_are_cleared_but_negative_derived_scores_stay(read):
    rows = read(
        ["RAVLT_forgetting", "TRABSCOR"],
        ADNIMERGE=f"{MERGED},MMSE,RAVLT_learning,RAVLT_forgetting,TRABSCOR | "
        "1,bl,CN,CN,70,0,-1,-1,-4,-1 | 1,m06,CN,CN,70,0.5,29,-4,-1,80",
    )
    assert same(
        rows[["MMSE", "RAVLT_learning", "RAVLT_forgetting", "TRABSCOR"]],
        [[np.nan, -1, -4, np.nan], [29, -4, -1, 80]],
    )


def test_dates_come_from_the_registry_and_never_from_data_entry(read):
    rows = read(
        DXSUM="RID,VISCODE2,USERDATE,DIAGNOSIS | 1,bl,2019-01-01,1 | 1,m06,2019-01-02,1",
        REGISTRY="RID;VISCODE2;EXAMDATE | 1;bl;15/01/2010 | 1;m06;15/08/2010",
    )
    assert same(rows["months"], [0, 6.97])


def test_adnimerge_age_is_the_baseline_age_and_dx_bl_fills_a_blank(read):
    rows = read(
        ADNIMERGE=f"{MERGED} | 1,m24,EMCI,Dementia,70,2.1 | 1,bl,EMCI,,70,0 | 1,m12,EMCI,,70,1 | "
        "2,bl,SMC,,60,0 | 3,bl,AD,MCI,80,0"
    )
    assert same(rows["age"], [70, 71, 72.1, 60, 80])
    assert rows["diagnosis"].fillna("").tolist() == ["MCI", "", "Dementia", "CN", "MCI"]


def test_the_r_export_has_dots_and_row_names(read):
    rows = read(
        adnimerge='"","RID","VISCODE","DX.bl","DX","AGE","Years.bl","RAVLT.perc.forgetting" | '
        '"1",1,"bl","LMCI",NA,70,0,50'
    )
    assert rows.loc[0, ["diagnosis", "RAVLT_perc_forgetting"]].tolist() == ["MCI", 50]


def test_censored_csf_values_read_as_their_bounds(read):
    assert same(
        read(
            ["abeta"],
            ADNIMERGE=f"{MERGED},ABETA | 1,bl,CN,CN,70,0,>1700 | 2,bl,CN,CN,70,0,<200 | "
            "3,bl,CN,CN,70,0,801.5",
        )["ABETA"],
        [1700, 200, 801.5],
    )


def test_tadpole_has_transitions_spaces_and_suffixed_volumes(read):
    suffix = "_UCSFFSX_11_02_15_UCSFFSX51_08_01_16"
    rows = read(
        TADPOLE_D1_D2=f"{MERGED},MMSE,ST10CV{suffix},ST29SV{suffix},ST29SV_UCSFFSL_02_01_16 | "
        "1,bl,CN,NL,70,0, ,1500000,3000,9 | 1,m12,CN,NL to MCI,70,1,28, , , "
    )
    assert rows["diagnosis"].tolist() == ["CN", "MCI"]
    assert same(rows["MMSE"], [np.nan, 28])
    assert rows.loc[0, "Left-Hippocampus"] == 0.002


def test_older_diagnosis_columns_are_coalesced(read):
    changes = " | ".join(f"ADNI2,{code},bl,,{code}," for code in range(1, 10))
    rows = read(
        DXSUM_PDXCONV_ADNIALL=f"Phase,RID,VISCODE2,DXCURREN,DXCHANGE,DIAGNOSIS | {changes} | ADNI1,10,bl,3,, | "
        "ADNI3,11,bl,,,2"
    )
    assert "".join(name[0] for name in rows["diagnosis"]) == "CMDMDDCMCDM"


def test_decoded_labels_are_accepted(read):
    rows = read(
        DXSUM="COLPROT,RID,VISCODE2,DIAGNOSIS | ADNI3,1,bl,Dementia",
        PTDEMOG="RID,VISCODE2,PTGENDER | 1,sc,Female",
    )
    assert rows.loc[0, ["diagnosis", "sex", "phase"]].tolist() == ["Dementia", "female", "ADNI3"]


def test_ravlt_scores_are_derived_from_the_trials(read):
    rows = read(
        DXSUM=DXSUM,
        NEUROBAT="RID,VISCODE2,AVTOT1,AVTOT2,AVTOT3,AVTOT4,AVTOT5,AVDEL30MIN,AVDELTOT | "
        "4001,bl,4,5,6,7,8,2,14 | 4001,m12,1,-1,2,1,0,0,9",
    )
    assert same(
        rows[["RAVLT_immediate", "RAVLT_learning", "RAVLT_perc_forgetting"]],
        [[30, 4, 75], [np.nan, -1, np.nan]],
    )


def test_faq_codes_are_scored_and_cdr_boxes_summed(read):
    faq = "RID,VISCODE2,FAQFINAN,FAQFORM,FAQSHOP,FAQGAME,FAQBEVG,FAQMEAL,FAQEVENT,FAQTV,FAQREM,FAQTRAVL | 4001,bl,0,1,2,3,4,5,0,0,0,1"
    cdr = "RID,VISCODE2,CDMEMORY,CDORIENT,CDJUDGE,CDCOMMUN,CDHOME,CDCARE | 4001,sc,0.5,0.5,1,0,0,0"
    assert same(read(DXSUM=DXSUM, FAQ=faq, CDR=cdr).loc[0, ["FAQ", "CDRSB"]], [7, 2])


@pytest.mark.parametrize(
    "table", ["RID,VISCODE,GENOTYPE | 4001,v02,3/4", "RID,APGEN1,APGEN2 | 4001,4,3"]
)
def test_apoe_joins_on_the_subject_alone(read, table):
    assert same(read(DXSUM=DXSUM, APOERES=table)["APOE4"], [1, 1])


@pytest.mark.parametrize(
    ("columns", "cells", "age"),
    [
        ("PTDOB", "05/1941", 70),
        ("PTDOBMM,PTDOBYY", "11,1940", 70.5),
        ("PTDOBYY", "1941-01-01", 69.88),
    ],
)
def test_age_follows_from_the_birth_in_any_layout(read, columns, cells, age):
    empty = "," * columns.count(",")
    assert same(
        read(DXSUM=DXSUM, PTDEMOG=f"RID,VISCODE2,{columns} | 4001,m12,{empty} | 4001,sc,{cells}")[
            "age"
        ],
        [age, age + 1],
    )


def test_adas_totals_have_other_names_in_each_phase(read):
    rows = read(
        DXSUM=DXSUM,
        ADAS="RID,VISCODE2,TOTSCORE,TOTAL13 | 4001,m12,11,17",
        ADASSCORES="RID,VISCODE,TOTAL11,TOTALMOD | 4001,bl,9.33,14.33",
    )
    assert same(rows[["ADAS11", "ADAS13"]], [[9.33, 14.33], [11, 17]])


def test_moca_is_scored_from_its_items(read):
    points = "TRAILS,CUBE,CLOCKCON,CLOCKNO,CLOCKHAN,LION,RHINO,CAMEL,DIGFOR,DIGBACK,REPEAT1,REPEAT2,ABSTRAN,ABSMEAS,DATE,MONTH,YEAR,DAY,PLACE,CITY"
    header = f"RID,VISCODE2,{points},DELW1,DELW2,DELW3,DELW4,DELW5,SERIAL1,SERIAL2,SERIAL3,SERIAL4,SERIAL5,LETTERS,FFLUENCY"
    rows = read(
        DXSUM=DXSUM,
        MOCA=f"{header} | 4001,bl,{'Correct,' * 20}{'1,' * 10}1,11 | "
        f"4001,m12,{'1,' * 19}0,1,2,3,0,1,1,1,1,0,0,2,10",
    )
    assert same(rows["MOCA"], [30, 19 + 2 + 2])


def test_ecog_is_the_mean_of_the_answered_items(read):
    items = [
        f"{stem}{n}"
        for stem, count in (
            ("MEMORY", 8),
            ("LANG", 9),
            ("VISSPAT", 8),
            ("PLAN", 5),
            ("ORGAN", 6),
            ("DIVATT", 4),
        )
        for n in range(1, count + 1)
    ]
    answers = ["9" if item == "LANG1" else "4" if item == "VISSPAT5" else "2" for item in items]
    rows = read(DXSUM=DXSUM, ECOGSP=f"RID,VISCODE2,{','.join(items)} | 4001,bl,{','.join(answers)}")
    assert same(rows["EcogSPTotal"], [2, np.nan])
    assert "EcogPtTotal" not in rows


UCSF = "RID,VISCODE,IMAGEUID,IMAGETYPE,OVERALLQC,ST10CV,ST29SV,ST88SV,ST130CV,ST19SV"


def test_the_best_of_a_visits_scans_is_used_and_unchecked_ones_count(read):
    rows = read(
        DXSUM=DXSUM,
        UCSFFSX51=f"{UCSF} | 4001,v02,1,Non-Accelerated T1,Fail,1000000,1000,1000,1,1 | "
        "4001,v02,2,Accelerated T1,Pass,1000000,2000,2000,1,1 | 4001,v02,3,Non-Accelerated "
        "T1,Pass,1000000,3000,4000,6000,200000 | 4001,v11,4,,,1000000,2900,3900,1,1",
    )
    assert rows.loc[
        0, ["Left-Hippocampus", "Right-Hippocampus", "rh_insula_volume", "lhCortexVol", "eTIV"]
    ].tolist() == [0.003, 0.004, 0.006, 0.2, 1e6]
    assert rows["failed"].tolist() == [False, False]
    assert rows["version"].tolist() == ["5", "5"]


def test_failed_and_impossible_scans_are_marked_and_the_longitudinal_stream_ignored(read):
    rows = read(
        DXSUM=DXSUM + " | ADNI2,4002,v03,bl,2011-05-20,2",
        UCSFFSX7=f"{UCSF} | 4001,sc,1,,Hippocampus Only,1400000,3000,3000,1,1 | "
        "4001,m12,2,,Pass,5160000,3000,3000,1,1 | 4002,sc,3,,Partial,1400000,3000,3000,1,1",
        UCSFFSL51=f"{UCSF} | 4001,sc,1,,Pass,1400000,3000,3000,1,1",
    )
    assert rows["failed"].tolist() == [True, True, False]


def test_aibl_has_its_own_codes_dates_and_subjects(read):
    rows = read(
        pdxconv="RID,SITEID,VISCODE,DXCURREN | 3,1,bl,2 | 3,1,m18,7 | 3,1,m36,3 | 3,1,m54,-4",
        mmse="RID,SITEID,VISCODE,EXAMDATE,MMSCORE | 3,1,bl,07/02/2010,27 | 3,1,m18,-4,-4 | "
        "3,1,m36,08/02/3013,22",
        cdr="RID,SITEID,VISCODE,EXAMDATE,CDGLOBAL | 3,1,m36,08/02/2013,1",
        ptdemog="RID,SITEID,VISCODE,PTGENDER,PTDOB | 3,1,bl,2,/1940",
        apoeres="RID,SITEID,VISCODE,APGEN1,APGEN2 | 3,1,bl,4,4",
        visits="VISCODE,VISNAME | bl,Baseline",
    )
    assert set(rows["subject"]) == {"AIBL-3"}
    assert same(rows["months"], [0, 18, 37.03, 54])
    assert rows["diagnosis"].fillna("").tolist() == ["MCI", "", "Dementia", ""]
    assert same(rows.loc[0, ["age", "APOE4", "MMSE"]], [70, 2, 27])


def test_aibl_scans_find_their_visit_through_the_image_export(read):
    rows = read(
        pdxconv="RID,SITEID,VISCODE,DXCURREN | 3,1,bl,2 | 3,1,m18,2",
        search="Subject ID,Visit,Image ID | 3,Baseline,501 | 3,18 Month follow-up,502",
        aseg="Measure:volume,Left-Hippocampus,EstimatedTotalIntraCranialVol | "
        "AIBL_3_MR_MPRAGE_S9_I502/,2800,1000000 | AIBL_3_MR_MPRAGE_S8_I501/,3000,1000000",
    )
    assert rows["Left-Hippocampus"].tolist() == [0.003, 0.0028]


def test_oasis2_uses_each_visits_cdr_and_converts_head_size(read):
    rows = read(
        oasis_longitudinal="Subject ID,MRI ID,Group,Visit,MR Delay,M/F,Age,MMSE,CDR,eTIV,nWBV | "
        "OAS2_0001,OAS2_0001_MR1,Converted,1,0,M,80,,0,1500,0.7 | "
        "OAS2_0001,OAS2_0001_MR2,Converted,2,487,M,81,26,0.5,1510,0.69"
    )
    assert rows["diagnosis"].tolist() == ["CN", "MCI"]
    assert same(rows["months"], [0, 16])
    assert rows["eTIV"].tolist() == [1.5e6, 1.51e6]
    assert same(rows["WholeBrain"], [0.7, 0.69])


def test_infinite_times_and_measurements_count_as_missing(read):
    rows = read(
        oasis_longitudinal="Subject ID,MRI ID,MR Delay,EDUC,CDR | OAS2_0001,a,0,12,0 | "
        "OAS2_0001,b,inf,12,1 | OAS2_0002,c,0,1e400,0.5"
    )
    assert rows["diagnosis"].tolist() == ["CN", "MCI"]
    assert rows["education"].count() == 1


def test_oasis3_joins_forms_and_scans_by_nearest_day(read):
    rows = read(
        demographics="OASISID,GENDER,AgeatEntry,APOE | OAS30001,2,65,34",
        d1="OASISID,days_to_visit,NORMCOG,DEMENTED,MCIAMEM | OAS30001,-10,1,, | "
        "OAS30001,731,0,0,1 | OAS30001,1461,0,1,",
        b4="OASISID,days_to_visit,MMSE,CDRTOT,CDRSUM | OAS30001,740,26,0.5,2",
        c1="OASISID,days_to_visit,LOGIMEM,MEMUNITS | OAS30001,720,9,96",
        fs="Subject,MR_session,FS QC "
        "Status,IntraCranialVol,Left-Thalamus-Proper_volume,lh_entorhinal_volume | "
        "OAS30001,OAS30001_MR_d0900,Passed,1000000,6000,1500 | "
        "OAS30001,OAS30001_MR_d2500,Passed,1000000,1,1",
    )
    assert rows["diagnosis"].tolist() == ["CN", "MCI", "Dementia"]
    assert rows["Left-Thalamus-Proper"].count() == 1
    assert rows.loc[
        1, ["age", "APOE4", "MMSE", "CDGLOBAL", "LIMMTOTAL", "Left-Thalamus-Proper"]
    ].tolist() == [67, 1, 26, 0.5, 9, 0.006]
    assert "LDELTOTAL" not in rows


def test_the_older_oasis3_export_has_days_in_its_identifier(read):
    rows = read(
        adrc="ADRC_ADRCCLINICALDATA ID,Subject,mmse,cdr,apoe,ageAtEntry | "
        "OAS30002_ClinicalData_d0000,OAS30002,28,0.5,44,70 | "
        "OAS30002_ClinicalData_d1461,OAS30002,20,2,44,70"
    )
    assert rows["diagnosis"].tolist() == ["MCI", "Dementia"]
    assert same(rows[["age", "APOE4"]], [[70, 2], [74, 2]])


def test_nacc_codes_differ_from_adnis(read):
    faq = "BILLS,TAXES,SHOPPING,GAMES,STOVE,MEALPREP,EVENTS,PAYATTN,REMDATES,TRAVEL"
    rows = read(
        investigator_nacc=(
            f"NACCID,VISITYR,VISITMO,VISITDAY,NACCUDSD,SEX,NACCNE4S,NACCAPOE,NACCMMSE,MOCATOTS,CRAFTVRS,CDRSUM,{faq}"
            f" | NACC01,2011,1,1,3,2,9,2,-4,22,97,99,8,{'1,' * 8}1 | "
            f"NACC01,2010,1,1,2,2,9,2,88,88,20,1,{'9,' * 9}0"
            f" | NACC01,2012,1,1,4,2,9,2,20,-4,-4,5,{'3,' * 9}3 | "
            f"NACC01,2013,1,1,8,9,9,2,95,99,-4,5,{'0,' * 9}0"
        )
    )
    assert rows["diagnosis"].fillna("").tolist() == ["Impaired, not MCI", "MCI", "Dementia", ""]
    nan = np.nan
    assert same(
        rows[["MMSE", "MOCA", "CRAFTVRS", "CDRSB", "FAQ", "APOE4"]],
        [
            [nan, nan, 20, 1, nan, 1],
            [nan, 22, nan, nan, 10, 1],
            [20, nan, nan, 5, 30, 1],
            [nan, nan, nan, 5, 0, 1],
        ],
    )


def test_a_folder_of_two_cohorts_or_none_is_refused(simulated, tmp_path):
    with pytest.raises(cl.CohortError, match="several cohorts"):
        cl.load_cohort(simulated)
    with pytest.raises(cl.CohortError, match="no table of diagnoses"):
        cl.load_cohort(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("RID,SITEID,VISCODE,DXCURREN", "headers but no rows"),
        ("NACCID,VISITYR,VISITMO,NACCUDSD", "headers but no rows"),
        ("Subject ID,MRI ID,MR Delay,CDR", "headers but no rows"),
        (
            "RID,SITEID,VISCODE,DXCURREN,EXAMDATE | ,1,bl,2,05/20/2010",
            "names both a subject and a visit",
        ),
        (
            "Subject ID,MRI ID,MR Delay,CDR,eTIV,nWBV | OAS2_0001,OAS2_0001_MR1,0,,1500,0.7",
            "no column 'diagnosis'",
        ),
    ],
)
def test_a_download_without_usable_rows_says_so(text, message, write):
    with pytest.raises(cl.CohortError, match=message):
        cl.load_cohort(write("table.csv", text))
