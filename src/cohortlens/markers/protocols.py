"""Where the published procedure and the default one differ."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Protocol:
    """One way to run `markers`. The study and the report both read it."""

    complete_cases: bool  # or else takes visits with half of the features
    leaves_one_out: bool  # or else deals subjects into folds
    n_quick_repeats: int
    predicted_class_only: bool  # a visit's vector holds one class's SHAP values, not all classes'
    visits_as_independent: bool  # in tests between groups, and in clustering
    tests_against_twins: bool  # subgroups must beat made-up cohorts that have none
    reverts_at_any_visit: bool  # or else only a course's two ends count
    adjusts_for_elapsed_time: bool  # a longer follow-up leaves more time to drift
    robust_errors: bool
    corrects_sign_flips: bool  # over all scores and courses
    is_published: bool


PROTOCOLS = {
    "default": Protocol(
        complete_cases=False,
        leaves_one_out=False,
        n_quick_repeats=4,
        predicted_class_only=False,
        visits_as_independent=False,
        tests_against_twins=True,
        reverts_at_any_visit=True,
        adjusts_for_elapsed_time=True,
        robust_errors=True,
        corrects_sign_flips=True,
        is_published=False,
    ),
    "paper": Protocol(
        complete_cases=True,
        leaves_one_out=True,
        n_quick_repeats=2,
        predicted_class_only=True,
        visits_as_independent=True,
        tests_against_twins=False,
        reverts_at_any_visit=False,
        adjusts_for_elapsed_time=False,
        robust_errors=False,
        corrects_sign_flips=False,
        is_published=True,
    ),
}
