"""REDCap's exports and data dictionaries."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cohortlens as cl

CASES = Path(__file__).parents[1] / "cases" / "redcap"
FIELDS = [
    ("record_id", "text", "Record", "", "", "", "", ""),
    ("sex", "radio", "<b>Sex</b>", "1, Male | 2, Female", "", "", "", ""),
    ("dx", "dropdown", "Diagnosis", "1, Well | 2, Poorly | 3, Ill", "", "", "", ""),
    ("mmse", "text", "MMSE", "", "integer", "21", "[best]", ""),
    ("age", "text", "Age", "", "integer", "", "", "y"),
    ("race", "checkbox", "Race", "1, A | 2, B", "", "", "", ""),
]
WEB = (
    "Variable / Field Name;Field Type;Field Label;Choices, Calculations, OR Slider Labels;"
    "Text Validation Type OR Show Slider Number;Text Validation Min;Text Validation Max;Identifier?"
)
API = (
    "field_name;field_type;field_label;select_choices_or_calculations;"
    "text_validation_type_or_show_slider_number;text_validation_min;text_validation_max;identifier"
)


def export():
    return pd.read_csv(CASES / "export.csv")


def visits(data, **options):
    options = {"id": "record_id", "label": "dx", "time": "redcap_event_name"} | options
    return cl.load_cohort(data, **options).to_frame()


@pytest.mark.parametrize("time", ["redcap_event_name", "visit_date", None])
@pytest.mark.parametrize("name", ["export.csv", "enrolment.csv"])
def test_each_visit_has_the_fields_that_were_filled_in_once(name, time):
    found, raw = visits(CASES / name, time=time), export()
    assert not {"redcap_event_name", "visit_complete"} & set(found)
    assert found["age"].tolist() == raw["age"].ffill().tolist()
    assert found["mmse"].tolist() == raw["mmse"].tolist()


def test_a_row_of_totals_is_no_subject():
    table = export()
    table = pd.concat([table, table[["dx", "mmse"]].agg(["sum"]).assign(record_id="Total")])
    with pytest.raises(cl.CohortError, match="'Total', so it seems to sum up"):
        visits(table)


def test_events_are_times():
    assert visits(export())["time"].tolist() == [0, 12, 24] * 24


def test_a_field_of_one_later_event_costs_no_visit_and_reaches_no_other():
    table = export()
    table["csf"] = table["mmse"].mul(1.5).where(table["redcap_event_name"] == "month_12_arm_1")
    found = visits(table, keep=["csf"])
    assert found["csf"].notna().tolist() == [False, True, False] * 24


@pytest.mark.parametrize("n_instances", [1, 3])
def test_a_repeating_form_adds_no_visit(n_instances):
    forms = pd.DataFrame(
        {"record_id": record, "redcap_repeat_instance": number + 1, "dose": 2.5 * number + record}
        for record in range(1, 25)
        for number in range(n_instances)
    ).assign(redcap_event_name="month_12_arm_1", redcap_repeat_instrument="drugs")
    table = pd.concat([export(), forms]).sort_values("record_id", kind="stable")
    assert_frame_equal(visits(table, drop=["dose"]), visits(export()))


@pytest.mark.parametrize("headings", [WEB, API])
def test_a_data_dictionary_is_a_codebook(headings, tmp_path):
    pd.DataFrame(FIELDS, columns=headings.split(";")).to_csv(tmp_path / "d.csv", index=False)
    raw = export()
    cohort = cl.load_cohort(raw, label="dx", time="redcap_event_name", codebook=tmp_path / "d.csv")
    assert cohort.classes == ("Well", "Poorly", "Ill")
    assert cohort.to_frame()["subject"].nunique() == 24
    assert cohort.features["sex"][0] == "Female"
    assert "age" not in cohort.features
    assert cohort.features["mmse"].isna().sum() == np.sum(raw["mmse"] < 21)
