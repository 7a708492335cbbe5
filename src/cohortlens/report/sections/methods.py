"""The methods paragraph, written from the run's real settings."""

import re

from cohortlens.learners.base import Learner
from cohortlens.learners.registry import MODELS, learner_for
from cohortlens.report import words
from cohortlens.report.document import Bullets, Section, series
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.sections import sites
from cohortlens.report.sections.added_value import base_model
from cohortlens.report.sections.cohort import description
from cohortlens.results import (
    MarkersResults,
    NestedResults,
    PaperResults,
    Results,
    SelectResults,
    ValueResults,
)
from cohortlens.results.summaries import NestedSummary
from cohortlens.selection.removal_rule import describe_rule
from cohortlens.version import __version__
from cohortlens.vocabulary.regions import AREA, THICKNESS, head_size_sentence

_REFERENCES = (
    "Bloch and Friedrich, 2021. Data analysis with Shapley values for automatic subject "
    "selection in Alzheimer's disease data sets using interpretable machine learning. "
    "Alzheimer's Research & Therapy.",
    "Lombardi et al., 2022. A robust framework to investigate the reliability and stability of "
    "explainable artificial intelligence markers of Mild Cognitive Impairment and Alzheimer's "
    "Disease. Brain Informatics.",
    "Ghorbani and Zou, 2019. Data Shapley: equitable valuation of data for machine learning. ICML.",
    "Nadeau and Bengio, 2003. Inference for the generalization error. Machine Learning.",
    "Uno et al., 2011. On the C-statistics for evaluating overall adequacy of risk prediction "
    "procedures with censored survival data. Statistics in Medicine.",
    "Breiman, 2001. Random forests. Machine Learning.",
    "Lundberg and Lee, 2017. A unified approach to interpreting model predictions. NeurIPS.",
    "Hennig, 2007. Cluster-wise assessment of cluster stability. Computational Statistics & Data "
    "Analysis.",
    sites.REFERENCE,
)


def _valuation(results: ValueResults | SelectResults) -> str:
    valuation = results.summary.valuation
    fits = f", from {valuation.evaluations:,} model fits" if valuation.evaluations else ""
    return (
        f"Subjects were valued for the {words.model_name(words.valued_model(results))} by "
        f"{words.value_description(results)}{fits}."
    )


def _shap(results: SelectResults) -> str:
    summary = results.summary
    units = presenter_of(results.cohort).shap_units(summary.shap_units)
    how = (
        "exact interventional SHAP values, against up to 1,000 training rows"
        if summary.shap_exact
        else "Kernel SHAP, with 3,000 samples against 20 training rows"
    )
    return f"Predictions were explained in {units} by {how} (Lundberg and Lee, 2017)."


def _brain_measures(results: SelectResults) -> str:
    """Say how head size was treated, and whether the measures were filtered."""
    kinds, is_filtered = (
        set(results.cohort_tables.features["kind"]),
        results.tables.importance is not None,
    )
    kept = "were kept if their forest importance reached the mean."
    if not kinds & {THICKNESS, AREA}:
        return f" Brain volumes, divided by eTIV, {kept}" if is_filtered else ""
    said = f" {head_size_sentence(kinds)}"
    return f"{said} Brain measures {kept}" if is_filtered else said


def _selection(results: SelectResults) -> list[str]:
    summary = results.summary
    filtered = _brain_measures(results)
    prepared = (
        "Missing values were set to the training median and categories coded as "
        f"indicators.{filtered}"
    )
    if summary.model == "Pipeline":
        prepared = f"The pipeline did its own preprocessing.{filtered}"
    if isinstance(results, PaperResults):
        return [
            "Following Bloch and Friedrich, 2021, subjects were split 65/15/20 within each class "
            "into training, validation and test sets.",
            prepared,
            "Training subjects were valued at random, by leave-one-out, and by the mean of four "
            "runs of truncated Monte Carlo Shapley (Ghorbani and Zou, 2019), with logistic and "
            "forest base models and validation accuracy as the utility.",
            f"Forests and XGBoost were refitted with {summary.n_seeds} seeds after every "
            f"{results.summary.curve_step} removals. The final model, "
            f"{words.model_description(results)}, "
            "used the cutoff with the best validation accuracy and was calibrated on the "
            "validation set.",
        ]
    calibrated = (
        ""
        if _learner(results).is_calibrated
        else f"{presenter_of(results.cohort).wording.calibration_method} on held-out predictions "
        "from inner folds, for all training subjects."
    )
    return [
        f"We fitted {words.model_description(results)}.",
        "It was tested in five outer folds, stratified and split by subject; every fitted step was "
        "repeated inside each.",
        prepared,
        calibrated,
        *(_removal(results) if words.tests_removal(results) else ["Every subject was kept."]),
        _valuation(results),
    ]


def _learner(results: SelectResults) -> Learner:
    """A user's own estimator is calibrated and judged as the forest is."""
    name, task = results.summary.model, presenter_of(results.cohort).outcome.task
    return learner_for(name if name in MODELS[task] else "forest", task)


def _removal(results: SelectResults) -> list[str]:
    summary, presenter = results.summary, presenter_of(results.cohort)
    outcome = presenter.outcome
    found = [
        "Adapting Bloch and Friedrich, 2021, we tested removing training subjects against the same "
        "model on everyone.",
        describe_rule(_learner(results), outcome),
    ]
    if not summary.decided_by_rule:
        found.append(
            f"That fixed the number removed per {presenter.wording.stratum}, and the lowest "
            f"{words.method_title(summary.decided_by)} values chose who."
        )
    if isinstance(summary, NestedSummary) and summary.shapley_fits:
        found.append(
            "For comparison, each fold also removed everyone whose Shapley value for the "
            f"{words.model_name(outcome.linear_model)} was below zero, from "
            f"{summary.shapley_fits:,} model fits."
        )
    veto = ""
    if summary.metric and not results.settings.metric:
        veto = f", and a worse {outcome.error.title} ruled out a claim that removal helped"
    return [
        *found,
        f"The gain in {words.metric_title(summary.gain_metric)} decided the verdict{veto}.",
    ]


def _intervals(results: Results) -> list[str]:
    found = ["Intervals come from 1,000 Bayesian bootstrap resamples of subjects."]
    if isinstance(results, NestedResults):
        found.append(
            "That of the gain was widened to the corrected spread between folds where that was "
            "larger."
            if results.summary.metric is None
            else "Those of held-out differences between models were widened to the corrected t "
            "interval over folds where that was larger (Nadeau and Bengio, 2003)."
        )
    return found


def _markers(results: MarkersResults) -> list[str]:
    summary, protocol = results.summary, words.protocol_of(results)
    held_out = (
        "each subject was left out in turn"
        if protocol.leaves_one_out
        else "subjects were dealt afresh into ten folds"
    )
    vector = "its predicted class" if protocol.predicted_class_only else "all classes"
    sentences = [
        f"{'Following' if protocol.is_published else 'Adapting'} Lombardi et al., 2022, "
        f"{held_out} in each of "
        f"{summary.n_repeats} repeats, giving {summary.n_forests:,} random forests "
        "(Breiman, 2001).",
        f"Each was grown on about {summary.rows_per_class} visits per class, with 25, 50 or "
        "100 trees and an mtry of "
        f"{series(map(str, summary.mtry_grid)).replace(' and ', ' or ')} chosen by accuracy "
        "over three inner folds of subjects.",
        "Probabilities and exact interventional SHAP values (Lundberg and Lee, 2017), against up "
        f"to {summary.background_per_class} training visits per class, were averaged over the "
        "forests that never saw the subject.",
        f"A visit's vector held the values of {vector}.",
        "Groups were compared by ANOVA and Tukey tests."
        if protocol.visits_as_independent
        else "True classes were compared within each predicted class by Wald tests with a "
        "leave-one-subject-out jackknife covariance, doubled because subjects also train the "
        "forests.",
    ]
    if results.tables.subgroups is not None:
        sentences.append(
            "Subgroups were sought by k-medoids on cosine distance for k up to 20, with "
            "bootstrap Jaccard stability (Hennig, 2007)"
            + (
                "."
                if not protocol.tests_against_twins
                else ", and tested against 19 Gaussian-copula references that kept each subject's "
                "severity."
            )
        )
    if results.tables.courses is not None:
        sentences.append(
            "First-to-last distances were compared by "
            f"ANCOVA{' with HC3 errors' if protocol.robust_errors else ''}, and changes per "
            "score by 1,000 paired sign flips."
        )
    if results.tables.forecast is not None and results.cohort.classes_ordered:
        sentences.append(
            "Later conversion was forecast from a landmark by ridge logistic regression in five "
            "outer folds, weighted for censoring."
        )
    return sentences


def methods(results: Results) -> Section:
    simulated = "simulated data on " if results.cohort.simulated else ""
    version = results.provenance.versions.get("cohortlens", __version__)
    sentences = [
        f"We analysed {simulated}{description(results.cohort)} with cohortlens {version} (seed "
        f"{results.settings.seed})."
    ]
    sentences += presenter_of(results.cohort).methods()
    match results:
        case ValueResults():
            model = words.model_description(results)
            sentences += [f"The model was {model}.", _valuation(results)]
        case SelectResults():
            sentences += [
                *_selection(results),
                base_model(results),
                words.class_rule(results),
                _shap(results),
            ]
        case MarkersResults():
            sentences += _markers(results)
    sentences += sites.methods(results)
    if results.cohort.n_families:
        sentences.append(
            f"The subjects come from {results.cohort.n_families:,} families, and every split "
            "kept each family together."
        )
    paragraph = " ".join(filter(None, [*sentences, *_intervals(results)]))
    return Section(
        "Methods",
        [
            paragraph,
            Bullets(
                [entry for entry in _REFERENCES if re.split(r"(?<=\d)\.", entry)[0] in paragraph]
            ),
        ],
    )
