"""Readable names for features and other variables."""

from collections import Counter
from collections.abc import Callable

from cohortlens import vocabulary
from cohortlens.results import Results
from cohortlens.vocabulary.regions import ETIV, VOLUME, by_measure

Titles = Callable[[str], str]
_START, _END = 38, 20  # long titles often differ only at their end
_CONTEXT = {
    "follow_up": "Follow-up",
    "event_months": "Months to conversion or last diagnosis",
    "phase": "Phase",
    "site": "Site",
    "field_strength": "Field strength",
    "freesurfer_version": "FreeSurfer version",
}


def known_title(name: str) -> str:
    return _CONTEXT.get(name) or vocabulary.title(name)


def _shortened(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _START + _END else f"{text[:_START]}\u2026{text[-_END:]}"


def titles_of(results: Results) -> Titles:
    """Prefer the user's titles. Variables that would share one also get their own name."""
    given = results.cohort.titles
    titles = {
        name: _shortened(given.get(name) or "") or known_title(name)
        for name in (*results.cohort_tables.features["feature"], *given)
    }
    measures = by_measure(titles)
    if len(measures) > 1:  # beside its thickness, a region's name alone no longer says enough
        volumes = set(measures.get(VOLUME, ())) - {ETIV, *given}
        titles |= {name: f"{titles[name]} volume" for name in volumes}
    uses = Counter(titles.values())
    titles |= {
        name: f"{title} ({name})"
        for name, title in titles.items()
        if uses[title] > 1 and title != name
    }
    return lambda name: titles.get(name) or known_title(name)
