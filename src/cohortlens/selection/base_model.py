"""The features of the base model, against which the others' added value is measured."""

from cohortlens.cohort.measure_words import spelled_out
from cohortlens.cohort.model import Cohort
from cohortlens.cohort.patterns import matching
from cohortlens.cohort.roles import DEMOGRAPHICS, has_usual_name
from cohortlens.errors import CohortError
from cohortlens.tables.table import match_name
from cohortlens.vocabulary.scores import SELECTION_FEATURES


def base_features(cohort: Cohort, named: tuple[str, ...]) -> tuple[str, ...]:
    """Return those named, else a cohort's clinical features or a table's demographics, if any."""
    features = list(cohort.features)
    if named:
        names = matching(named, features, required=True)
        base = {
            match_name(name, features, "feature", "the model, for --base")
            for name in spelled_out(names, cohort.brain_measures, features)
        }
        if len(base) == len(features):
            raise CohortError("--base names every feature, so none is left that could add value.")
    else:
        base = {
            name
            for name in features
            if (cohort.name and name in SELECTION_FEATURES)
            or any(has_usual_name(name, role) for role in DEMOGRAPHICS)
        }
    return tuple(name for name in features if name in base) if len(base) < len(features) else ()
