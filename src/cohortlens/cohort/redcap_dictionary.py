"""A REDCap data dictionary as a codebook."""

import html
import math
import re

import pandas as pd

from cohortlens.tables.numbers import number_of
from cohortlens.tables.reading import Reading, Type
from cohortlens.tables.table import Table

_DICTIONARY = "REDCap dictionary"
# As the web page and the API head them.
_HEADINGS = {
    "name": ("Variable / Field Name", "field_name"),
    "type": ("Field Type",),
    "label": ("Field Label",),
    "choices": ("Choices, Calculations, OR Slider Labels", "select_choices_or_calculations"),
    "validation": ("Text Validation Type OR Show Slider Number",),
    "low": ("Text Validation Min",),
    "high": ("Text Validation Max",),
    "identifier": ("Identifier?", "identifier"),
}


def is_dictionary(table: Table) -> bool:
    return "Field Type" in table and any(name in table for name in _HEADINGS["name"])


def readings_in(table: Table) -> dict[str, Reading]:
    """Return each field's reading. The first field names the record."""
    rows = pd.DataFrame(
        {
            key: next((table.cells(name) for name in names if name in table), None)
            for key, names in _HEADINGS.items()
        },
        dtype="str",
    ).fillna("")
    readings = {}
    for place, row in enumerate(rows.to_dict("records")):
        title = " ".join(html.unescape(re.sub("<[a-zA-Z/][^>]*>", " ", row["label"])).split())
        kind, choices = row["type"].lower(), _choices(row["choices"])
        if kind == "checkbox":
            for code, choice in choices:
                name = f"{row['name']}___{re.sub('[^a-z0-9]', '_', code.lower())}"
                readings[name] = Reading(_DICTIONARY, title=f"{title}: {choice}")
            continue
        type_: Type | None = "text" if kind in ("notes", "file") else None
        has_choices = kind in ("radio", "dropdown")
        is_number = re.match("integer|number|float", row["validation"].lower())
        limits = (number_of(row[key]) for key in ("low", "high"))  # one may name another field
        low, high = (limit if is_number and math.isfinite(limit) else None for limit in limits)
        hidden = row["identifier"].lower() == "y"
        readings[row["name"]] = Reading(
            _DICTIONARY,
            type="category" if has_choices else type_,
            role="id" if place == 0 else "ignore" if hidden else None,
            categories=choices if has_choices else (),
            low=low,
            high=high,
            title=title or None,
        )
    return readings


def _choices(text: str) -> tuple[tuple[str, str], ...]:
    pairs = (choice.partition(",") for choice in text.split("|") if "," in choice)
    return tuple((code.strip(), label.strip()) for code, _, label in pairs)
