"""Which changes bear on a study, and how the report words them."""

import pandas as pd
import pytest

import cohortlens as cl
from cohortlens.report.tables import changes_cells

PEOPLE = pd.DataFrame(
    {
        "dx": ["CN", "AD"] * 4,
        **{name: ["1.5", "NA", "2.5", "3.5", "4", "5", "6", "7"] for name in ("a", "b", "c")},
    }
)


def shown(cohort):
    return changes_cells(cohort.changes, details=False)[["Column", "Change"]].to_numpy().tolist()


def test_the_report_lists_used_and_dropped_columns_and_the_record_all():
    cohort = cl.load_cohort(PEOPLE, label="dx", drop="b,c", where="c > 2")
    missing = cohort.changes[cohort.changes["change"].str.startswith("made missing")]
    assert missing.set_index("column")["used"].to_dict() == {"a": True, "b": False, "c": True}
    assert [row for row in shown(cohort) if row[0] == "b"] == [
        ["b", "left out: is named in --drop"]
    ]


@pytest.mark.parametrize(
    ("features", "listed", "unlisted"),
    [
        ("FAQ,RAVLT_learning", {"FAQTOTAL", "RAVLT_learning"}, {"TOTSCORE", "brain volumes"}),
        ("ADAS11,volumes", {"TOTSCORE", "brain volumes"}, {"FAQTOTAL", "RAVLT_learning"}),
    ],
)
def test_a_downloads_columns_count_by_what_is_made_of_them(simulated, features, listed, unlisted):
    cohort = cl.load_cohort(simulated / "adni", features=features)
    columns = {column for column, _ in shown(cohort)}
    assert listed | {"DIAGNOSIS"} <= columns
    assert not unlisted & columns
    assert unlisted <= set(cohort.changes["column"])
    assert ["APOE4", "computed from other columns"] in shown(cohort)
