"""Clinical variables, under the names that every reader gives them."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Score:
    """`worse` is 1 if higher values go with disease and -1 if lower ones do."""

    title: str
    low: float
    high: float
    worse: int
    measures: str


SCORES = {
    "ADAS11": Score("ADAS-Cog 11", 0, 70, 1, "Memory, language and praxis, over 11 tasks"),
    "ADAS13": Score(
        "ADAS-Cog 13", 0, 85, 1, "ADAS-Cog 11, plus delayed word recall and number cancellation"
    ),
    "MMSE": Score(
        "MMSE", 0, 30, -1, "A brief screen of orientation, recall, attention and language"
    ),
    "MOCA": Score(
        "MoCA", 0, 30, -1, "A screen for mild impairment, with executive and visuospatial tasks"
    ),
    "FAQ": Score(
        "FAQ", 0, 30, 1, "Help needed with ten daily activities, as an informant reports it"
    ),
    "RAVLT_immediate": Score(
        "RAVLT immediate", 0, 75, -1, "Words recalled over five readings of a 15-word list"
    ),
    "RAVLT_learning": Score(
        "RAVLT learning", -15, 15, -1, "Words gained from the first reading to the fifth"
    ),
    "RAVLT_perc_forgetting": Score(
        "RAVLT % forgetting", -1400, 100, 1, "Share of the fifth reading's words lost after a delay"
    ),
    "EcogPtTotal": Score(
        "ECog (self)", 1, 4, 1, "Decline in everyday cognition, as the participant rates it"
    ),
    "EcogSPTotal": Score(
        "ECog (study partner)",
        1,
        4,
        1,
        "Decline in everyday cognition, as a study partner rates it",
    ),
    "EcogPt12": Score(
        "ECog-12 (self)", 1, 4, 1, "The ECog's short form, as the participant rates it"
    ),
    "EcogSP12": Score(
        "ECog-12 (study partner)", 1, 4, 1, "The ECog's short form, as a study partner rates it"
    ),
    "LIMMTOTAL": Score(
        "Logical memory (immediate)", 0, 25, -1, "Details of a story recalled at once"
    ),
    "LDELTOTAL": Score(
        "Logical memory (delayed)", 0, 25, -1, "Details of a story recalled after a delay"
    ),
    "CRAFTVRS": Score("Craft story (immediate)", 0, 44, -1, "Words of a story recalled at once"),
    "CRAFTDVR": Score(
        "Craft story (delayed)", 0, 44, -1, "Words of a story recalled after a delay"
    ),
    "CDRSB": Score(
        "CDR sum of boxes", 0, 18, 1, "A clinician's rating of six areas of cognition and function"
    ),
    "CDGLOBAL": Score("CDR global", 0, 3, 1, "A clinician's overall stage of dementia"),
    "APOE4": Score("APOE e4 alleles", 0, 2, 1, "Copies of the main genetic risk allele"),
    "age": Score("Age", 0, 120, 0, "Years, at the visit"),
    "education": Score("Education", 0, 36, 0, "Years of schooling"),
    "sex": Score("Sex", -math.inf, math.inf, 0, "As recorded"),
}

SELECTION_FEATURES = ("age", "sex", "APOE4", "MMSE", "LDELTOTAL", "LIMMTOTAL")
MARKER_FEATURES = tuple(SCORES)[:10]

_BY_FOLDED_NAME = {name.casefold(): score for name, score in SCORES.items()}


def score_named(name: str) -> Score | None:
    return _BY_FOLDED_NAME.get(name.casefold())
