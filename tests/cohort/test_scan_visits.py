"""Each scan's hippocampus says which visit it is from: 4,000 mm3, then 3,500, then 3,000."""

import pandas as pd
import pytest

import cohortlens as cl
from cohortlens.cohort.imaging import attach_scans
from cohortlens.cohort.readings import Readings
from cohortlens.cohort.recognition import read_source
from cohortlens.settings import Definition

SIZES = [4000, 3500, 3000]
PEOPLE = ["P1", "P2"]
DATES = ["2012-03-01", "2013-03-01", "2014-03-01"]
DXSUM = (
    "PHASE,RID,VISCODE,VISCODE2,EXAMDATE,DIAGNOSIS | ADNI2,4001,v03,bl,2012-03-01,2 | "
    "ADNI2,4001,v11,m12,2013-03-01,2 | ADNI3,4001,y1,m24,2014-03-01,3"
)
ARCHIVE = "ADNI_999_S_4001_MR_MPR__GradWarp__N3__Scaled_Br_20130215101010101_S9_I77"


@pytest.fixture
def matched(write):
    """Return each row's hippocampus (0 without a scan), and the cautions."""

    def matched(data, scans, **options):
        rows = " | ".join(f"{name},{size},1000000" for name, size in scans.items())
        volumes = write("aseg.csv", f"Measure:volume,Left-Hippocampus,eTIV | {rows}")
        source = read_source(data, Definition(volumes=[volumes], **options), Readings())
        attach_scans(source, source.scans, ["volume"])
        sizes = (source.columns["Left-Hippocampus"] * 1e6).round().fillna(0)
        return sizes.tolist(), " ".join(source.flow.cautions)

    return matched


def named(endings):
    pairs = list(zip(endings, SIZES, strict=False))[::-1]
    return {f"{person}{ending}": size for person in PEOPLE for ending, size in pairs}


def visits(times, column="visit"):
    return pd.DataFrame([(one, time) for one in PEOPLE for time in times], columns=["id", column])


SERIES = [
    "_v01 _v02 _v03",
    "_ses-01 _ses-02 _ses-03",
    "_ses-1_T1w _ses-2_T1w _ses-3_T1w",
    "_ses-M000 _ses-M012 _ses-M024",
    "_ses-baseline _ses-fu1 _ses-fu2",
    "_V1_T1 _V2_T1 _V3_T1",
    "_visit_1 _visit_2 _visit_3",
    "-tp1 -tp2 -tp3",
    ".wave1 .wave2 .wave3",
    "_T0 _T1 _T2",
    "_bl _y1 _y2",
    "_MR1 _MR2 _MR3",
    "_d0000 _d0365 _d0730",
    "_T1_20120301 _T1_20130301 _T1_20140301",
    "_ses-20120301 _ses-20130301 _ses-20140301",
    "_v1_recon_20140301 _v2_recon_20120301 _v3_recon_20130301",
    "_v1_20140301 _v2_20140301 _v3_20140301",
]


@pytest.mark.parametrize("endings", SERIES)
def test_a_table_without_visits_gets_the_first_session(endings, matched):
    sizes, _ = matched(pd.DataFrame({"id": PEOPLE}), named(endings.split()), id="id")
    assert sizes == [4000, 4000]


@pytest.mark.parametrize("endings", SERIES)
def test_sessions_go_to_dated_visits_in_order(endings, matched):
    sizes, _ = matched(visits(DATES), named(endings.split()), id="id", time="visit")
    assert sizes == SIZES * 2


@pytest.mark.parametrize("later", ["_v02", "_ses-02", "_fu1", "_m12", "_ses-final"])
def test_a_later_scan_is_no_baseline_even_if_it_is_the_only_one(later, matched):
    first = "_bl" if later in ("_fu1", "_m12") else later.replace("2", "1").replace("final", "bl")
    scans = {f"P1{first}": 4000, f"P2{later}": 3500}
    assert matched(pd.DataFrame({"id": PEOPLE}), scans, id="id")[0] == [4000, 0]


def test_numbered_sessions_match_numbered_visits_across_gaps(matched):
    scans = {"P1_v01": 4000, "P1_v03": 3000, "P2_v02": 3500}
    sizes, _ = matched(visits([1, 2, 3]), scans, id="id", time="visit")
    assert sizes == [4000, 0, 3000, 0, 3500, 0]


def test_a_table_of_later_visits_gets_their_own_scans(matched):
    sizes, _ = matched(visits([2, 3]), named(["_v1", "_v2", "_v3"]), id="id", time="visit")
    assert sizes == [3500, 3000] * 2


def test_one_day_on_everyones_scans_is_a_stamp(matched):
    rows = [(f"P{day}", f"{year}-03-{day}") for day in range(10, 22) for year in (2012, 2013)]
    scans = {f"P{day}_20130401": 4000 for day in range(10, 22)}
    with pytest.raises(cl.CohortError, match="when it was processed"):
        matched(pd.DataFrame(rows, columns=["id", "date"]), scans, id="id", time="date")


def test_sessions_that_do_not_tally_with_the_visits_give_only_the_baseline(matched):
    sizes, cautions = matched(visits(DATES), named(["_ses-1", "_ses-2"]), id="id", time="visit")
    assert sizes == [4000, 0, 0] * 2
    assert "2 scans were not used" in cautions


def test_a_column_of_sessions_settles_any_names(matched):
    table = visits(DATES).assign(session=["alpha", "beta", "gamma"] * 2)
    scans = named(["_ses-alpha", "_ses-beta", "_ses-gamma"])
    assert matched(table, scans, id="id", time="visit")[0] == SIZES * 2


def test_months_count_from_the_baseline_of_a_subject_who_lacks_that_row(matched):
    table = visits([0, 12, 24], "month").drop(index=3)
    sizes, _ = matched(table, named(["_bl", "_m12", "_m24"]), id="id", time="month")
    assert sizes == [*SIZES, 3500, 3000]


@pytest.mark.parametrize(
    ("times", "endings", "message"),
    [
        (None, ["_ses-alpha", "_ses-beta"], "which came first"),
        (DATES, ["", "_fu1"], "which came first"),
        (None, ["_fu1", "_fu2"], "no baseline"),
        (None, ["_v02"], "no baseline"),
        (None, ["_fs7_20240101", "_fs7_20240102"], "which came first"),
        (DATES, ["_fs7_20130301"], "when it was processed"),
        (DATES, ["_20130301101010101"], "when it was processed"),
        (DATES, ["_v2", "_v3"], "nothing says which"),
        ([0, 1, 2], ["_ses-01", "_ses-02"], "the first visit or the second"),
    ],
)
def test_a_doubt_about_the_visit_stops_the_run(times, endings, message, matched):
    table = visits(times) if times else pd.DataFrame({"id": PEOPLE})
    with pytest.raises(cl.CohortError, match=message):
        matched(table, named(endings), id="id", time="visit" if times else None)


@pytest.mark.parametrize("form", ["x/{}/{}/anat", "x/{1}/{0}", "{}/{}/freesurfer/"])
def test_subject_and_session_may_be_two_folders(form, matched):
    scans = {
        form.format(person, f"ses-0{number}"): size
        for person in PEOPLE
        for number, size in enumerate(SIZES, 1)
    }
    assert matched(visits(DATES), scans, id="id", time="visit")[0] == SIZES * 2


def test_the_archives_stamp_never_dates_a_scan(matched, write):
    with pytest.raises(cl.CohortError, match="image search export"):
        matched(write("adni/DXSUM.csv", DXSUM).parent, {ARCHIVE: 4000})


@pytest.mark.parametrize(
    "images",
    [
        "Image Data ID,Subject,Visit | I77,999_S_4001,v02",
        "Image Data ID,Subject,Visit,Acq Date | I77,999_S_4001,Unscheduled,3/05/2012",
        "RID,VISCODE2,IMAGEUID,ST10CV,ST29SV | 4001,scmri,77,1000000,1000",
    ],
)
def test_an_archive_scan_is_placed_by_its_image_number(images, matched, write):
    write("adni/images.csv", images)
    assert matched(write("adni/DXSUM.csv", DXSUM).parent, {ARCHIVE: 4000})[0] == [4000, 0, 0]


@pytest.mark.parametrize("row", ["999_S_4001,77,seen by Dr Ames", "999_S_4001,77,1/1/2012,Ames"])
def test_the_note_on_a_broken_list_of_images_quotes_no_cell(row, write):
    write("adni/images.csv", f"Subject,Image ID,Acq Date | 999_S_4002,78,1/1/2012 | {row}")
    source = read_source(write("adni/DXSUM.csv", DXSUM).parent, Definition(), Readings())
    (note,) = (note for note in source.flow.notes if "list of images" in note)
    assert "Ames" not in note


def test_adni_scans_may_carry_a_phases_own_codes(matched, write):
    scans = {"999_S_4001_v02": 4000, "999_S_4001_v11": 3500, "999_S_4001_y1": 3000}
    assert matched(write("adni/DXSUM.csv", DXSUM).parent, scans)[0] == SIZES
