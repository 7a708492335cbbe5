"""The names of visits."""

import re

import numpy as np

BASELINE = "bl"
_BASELINE_CODES = re.compile(r"(4_)?(bl|sc)|scmri|v0[123]|m0+|base(line)?|screening")
_MONTH_CODE = re.compile(r"m(?:onth)? ?(\d+)|(\d+) ?m(?:onths?)?(?: follow-?up)?")


def visit_code(spelling: str) -> str:
    """Put a visit's name on the scale `bl`, `m6`, `m12`. Screening counts as baseline."""
    code = spelling.strip().lower()
    if _BASELINE_CODES.fullmatch(code):
        return BASELINE
    month = _MONTH_CODE.fullmatch(code)
    return f"m{int(month[1] or month[2])}" if month else code


def nominal_month(code: str) -> float:
    return 0.0 if code == BASELINE else float(code[1:]) if re.fullmatch(r"m\d+", code) else np.nan
