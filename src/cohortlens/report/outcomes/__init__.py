"""One presenter per task. A kind of outcome that shares a task needs none of its own."""

from cohortlens.outcomes import outcome_kind
from cohortlens.report.outcomes.base import Presenter
from cohortlens.report.outcomes.classes import ClassPresenter
from cohortlens.report.outcomes.numbers import NumberPresenter
from cohortlens.report.outcomes.times import TimePresenter
from cohortlens.results.summaries import CohortSummary

PRESENTERS: dict[str, type[Presenter]] = {
    "class": ClassPresenter,
    "number": NumberPresenter,
    "time": TimePresenter,
}


def presenter_of(cohort: CohortSummary) -> Presenter:
    kind = outcome_kind(cohort.outcome)
    return PRESENTERS[kind.task](
        cohort, kind(cohort.classes or (cohort.outcome_name or "the outcome",))
    )
